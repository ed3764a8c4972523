"""Modes of the posterior in the sampler's coordinates, and the curvature there."""

from typing import NamedTuple

import numpy as np

from bayesmix.arrays import Array, Params, diagonal, take
from bayesmix.errors import FitError
from bayesmix.inference import starts
from bayesmix.inference.ascent import Ascent, Point
from bayesmix.inference.diagnostics import OptimiserDiagnostics
from bayesmix.inference.fence import Fence, wider_fence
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


def _climb(target: Target, positions: Array, fence: Fence | None, max_iter: int, tol: float) -> Ascent:
    def objective(positions: Array) -> Point:
        value, gradient = target(positions)
        for s in range(len(positions) if fence else 0):
            loc = target.params(positions[s] + 1e-7 * np.eye(target.size + 1, target.size, k=-1))["loc"]
            penalty, by_loc = fence.penalty(loc[:1])  # type: ignore[union-attr]
            value[s] += penalty[0]
            gradient[s] += ((loc[1:] - loc[0]) * by_loc).sum(axis=(1, 2)) / 1e-7
        value[~np.isfinite(gradient).all(axis=1)] = np.nan
        dead_end = target.problem.collapsed(target.params(positions))
        return Point(value, gradient, _rough_step(target, positions, gradient), dead_end)

    ascent = Ascent(objective, positions, np.ones(target.size), target.problem.bounds(target.layout))
    ascent.run(np.arange(len(positions)), max_iter, tol)
    return ascent


class Peak(NamedTuple):
    position: Array
    log_density: float
    diagnostics: OptimiserDiagnostics


@np.errstate(all="ignore")
def find_peaks(target: Target, candidates: Params, max_iter: int = 2000, tol: float = 1e-6) -> list[Peak]:
    """The modes that EM's best fits lead to, highest first, each with its components in the stable order."""
    problem, peaks = target.problem, []
    found = _climb(
        target,
        target.start(starts.relaxed(problem.family, take(candidates, slice(MOST_STARTS)))),
        None,
        max_iter,
        tol,
    )
    for s in np.flatnonzero(np.isfinite(found.point.value)).tolist():
        ascent, fence = found, None
        for _ in range(problem.n_components):
            params = take(target.params(ascent.position[[s]]), 0)
            if (fence := wider_fence(problem.family, problem.table.values, params, fence)) is None:
                break
            ascent, s = _climb(target, ascent.position[[s]], fence, max_iter, tol), 0
        position = ascent.position[[s]]
        diagnostics = OptimiserDiagnostics(
            bool(ascent.converged[s]), bool(ascent.failed[s]), int(ascent.evaluations[s])
        )
        ordered = target.permuted(position, problem.stable_order(target.params(position)))[0]
        peaks.append(Peak(ordered, float(ascent.point.value[s]), diagnostics))
    if not peaks:
        raise FitError("the posterior density is not finite at any start; check the priors against the data")
    return sorted(peaks, key=lambda peak: (peak.diagnostics.degenerate, -peak.log_density))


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
