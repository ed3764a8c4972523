"""Modes of the posterior in the sampler's coordinates, and the curvature there."""

import numpy as np

from bayesmix.arrays import Array, Params, diagonal
from bayesmix.errors import FitError
from bayesmix.inference import starts
from bayesmix.inference.ascent import Ascent, Point
from bayesmix.inference.target import Target

MOST_STARTS = 8
WIDEST = 2.0  # the most that a free coordinate's sd is taken to be, where the surface is flat


def _counts_and_matrices(target: Target, positions: Array) -> tuple[Array, Array]:
    values = target.values(positions)
    return values["weight"] * target.problem.table.n + 1, target.problem.structure.matrices(values)


def _per_row(target: Target, count: Array, for_centre: Array) -> Array:
    """For each coordinate, 1 (or `for_centre`) over the number of rows that inform it."""
    shares = {}
    for name, dims, _ in target.layout.variables:
        own = dims[0] == "component" and name != "weight"
        rows = count if own else count.sum(axis=1)
        shares[name] = 1 / (rows if own and len(dims) == 1 else rows[..., None])
    return target.layout.join(shares | {"centre": shares["centre"] * for_centre})


def _rough_step(target: Target, positions: Array, gradient: Array) -> Array:
    """The gradient, times about the posterior's covariance if the labels were known."""
    count, matrices = _counts_and_matrices(target, positions)
    sigma, slot, step = target.centre_prior[1], target.layout.slot("centre"), gradient.copy()
    step[:, slot] = (np.matvec(matrices, step[:, slot].reshape(-1, *sigma.shape) / sigma) / sigma).reshape(
        len(step), -1
    )
    return step * _per_row(target, count, np.ones(1))


def climb(target: Target, positions: Array, max_iter: int = 1000, tolerance: float = 1e-6) -> Ascent:
    def objective(positions: Array) -> Point:
        value, gradient = target(positions)
        value[~np.isfinite(gradient).all(axis=1)] = np.nan
        return Point(
            value, gradient, _rough_step(target, positions, gradient), np.zeros(len(value), dtype=bool)
        )

    anywhere = np.full(target.size, np.inf)
    with np.errstate(all="ignore"):
        ascent = Ascent(objective, positions, np.ones(target.size), (-anywhere, anywhere))
        ascent.run(np.arange(len(positions)), max_iter, tolerance)
    return ascent


def highest_mode(target: Target, candidates: Params) -> Array:
    """The best of the modes that EM's best fits lead to."""
    family = target.problem.family
    with np.errstate(all="ignore"):
        sketches = starts.sketched(family, {name: value[:MOST_STARTS] for name, value in candidates.items()})
        ascent = climb(target, target.start(starts.completed(family, sketches)))
    if ascent.failed.all():
        raise FitError("The posterior density is not finite at any start. Check the priors against the data.")
    best = ascent.position[[np.nanargmax(ascent.point.value)]]
    return target.permuted(best, target.problem.stable_order(target.params(best)))[0]


def rough_sd(target: Target, position: Array) -> Array:
    """A guess at each coordinate's posterior sd."""
    count, matrices = _counts_and_matrices(target, position[None])
    return np.sqrt(_per_row(target, count, diagonal(matrices) / target.centre_prior[1] ** 2)[0])


def laplace_root(target: Target, position: Array) -> Array:
    """R such that ``position + z @ R`` follows Laplace's approximation for a standard normal z."""
    sd = rough_sd(target, position)
    steps = np.diag(1e-3 * sd)
    curvature = (target(position - steps)[1] - target(position + steps)[1]) * sd / 2e-3
    curvature = np.nan_to_num(curvature + curvature.T, posinf=0, neginf=0) / 2
    sizes, directions = np.linalg.eigh(curvature)
    root = directions.T * sd
    return root / np.sqrt(np.maximum(np.abs(sizes), np.vecdot(root, root) / WIDEST**2))[:, None]
