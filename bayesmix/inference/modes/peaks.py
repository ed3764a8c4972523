"""Modes of the posterior in the sampler's coordinates, and the curvature there."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.errors import FitError
from bayesmix.inference.diagnostics import OptimiserDiagnostics
from bayesmix.inference.em import starts
from bayesmix.inference.optimise.lbfgs import LBFGS, Point
from bayesmix.inference.optimise.repulsion import MAX_REPULSIONS, Repulsion, wider_repulsion
from bayesmix.inference.target import Target
from bayesmix.model import likelihood
from bayesmix.schema.scales import Scale

MIN_STARTS = 4
MAX_STARTS = 32
CURVATURE_STEP = 0.02  # in sds; a shorter one would magnify the small jumps of a numerical density
REPULSION_TOLERANCE = 1e-3  # a fence's gradient is by finite differences, and too rough for less
WIDEST = 2.0  # the most that a free coordinate's sd is taken to be, where the surface is flat


def _rough_variance(target: Target, positions: Array, params: Params) -> tuple[Array, Scale]:
    """About each coordinate's posterior variance if the labels were known, and the components' spreads."""
    count = params["weight"] * target.problem.table.size + 1
    variances = {}
    spread = target.problem.family.spread(params)
    for name, dims, support, tied in target.layout.variables:
        own = dims[:1] == ("component",) and (len(dims) > 1 or support != "simplex")
        rows = count if own else count.sum(axis=1)
        variances[name] = 1 / (rows if len(dims) == own else rows[..., None])
        if name in target.problem.standardised:
            widths = spread.diagonal.mean(axis=1) if tied else spread.diagonal
            variances[name] = variances[name] * widths / target.problem.standardised[name][1] ** 2
    return 1 / (1 / target.layout.join(variances) + target.prior_curvature(positions)), spread


def _rough_step(target: Target, positions: Array, params: Params, gradient: Array) -> Array:
    variance, spread = _rough_variance(target, positions, params)
    white = gradient * np.sqrt(variance)
    if "centre" in target.layout.names:  # whose coordinates are correlated as the rows are
        slot = target.layout.slot("centre")
        sd = np.sqrt(spread.diagonal)[..., None]
        white[:, slot] = (spread.times(white[:, slot].reshape(sd.shape) / sd) / sd).reshape(len(white), -1)
    return white * np.sqrt(variance)


def _climb(target: Target, positions: Array, repulsion: Repulsion | None, max_iter: int, tol: float) -> LBFGS:
    def objective(positions: Array) -> Point:
        value, gradient = target(positions)
        for s in range(len(positions) if repulsion else 0):
            loc = target.params(positions[s] + 1e-7 * np.eye(target.size + 1, target.size, k=-1))["loc"]
            penalty, grad_loc, _ = repulsion.penalty(loc[:1])  # type: ignore[union-attr]
            value[s] += penalty[0]
            gradient[s] += ((loc[1:] - loc[0]) * grad_loc).sum(axis=(1, 2)) / 1e-7
        value[~np.isfinite(gradient).all(axis=1)] = np.nan
        params = target.params(positions)
        step = _rough_step(target, positions, params, gradient)
        return Point(value, gradient, step, target.problem.collapsed(params))

    optimiser = LBFGS(objective, positions, np.ones(target.size), target.problem.bounds(target.layout))
    optimiser.run(np.arange(len(positions)), max_iter, tol)
    return optimiser


class Peak(NamedTuple):
    position: Array
    log_density: float
    diagnostics: OptimiserDiagnostics

    def rank(self) -> tuple[bool, float]:
        return self.diagnostics.degenerate, -self.log_density


@np.errstate(all="ignore")
def find_peaks(target: Target, candidates: Params, max_iter: int = 2000, tol: float = 1e-6) -> list[Peak]:
    """The peaks that EM's fits lead to, highest first. Fits that are far behind the best are passed over."""
    family = target.problem.family
    each = likelihood.cost(target.problem.family, target.rows, target.problem.n_components)
    most = int(np.clip(4e6 / each, MIN_STARTS, MAX_STARTS))
    values = likelihood.sums(
        family, target.rows, candidates := take(candidates, slice(4 * most))
    ).log_likelihood
    spare = np.arange(len(values)) < (2 if each < 4e6 else 1)
    near = np.flatnonzero((values > values[0] - 15 - target.size / 2) | spare)
    # The best few, then a spread of the rest: neighbours in the ranking are often one mode.
    spread = np.linspace(MIN_STARTS, len(near) - 1, most - MIN_STARTS).astype(int)
    chosen = near[np.union1d(np.arange(MIN_STARTS), spread)] if len(near) > most else near
    return climb_from(
        target, target.start(starts.relaxed(target.problem, take(candidates, chosen))), max_iter, tol
    )


@np.errstate(all="ignore")
def climb_from(target: Target, positions: Array, max_iter: int = 2000, tol: float = 1e-6) -> list[Peak]:
    """Highest first, each with its components in the stable order."""
    problem = target.problem
    peaks = []
    found = _climb(target, positions, None, max_iter, tol)
    order = np.argsort(-found.point.value)
    for rank, start in enumerate(order[np.isfinite(found.point.value[order])].tolist()):
        optimiser = found
        s = start
        repulsion = None
        for _ in range(MAX_REPULSIONS * problem.n_components):
            params = take(target.params(optimiser.position[[s]]), 0)
            repulsion = wider_repulsion(problem.family, problem.table.fitted, params, repulsion)
            if repulsion is None or rank >= MIN_STARTS:
                break
            optimiser = _climb(
                target, optimiser.position[[s]], repulsion, max_iter, max(tol, REPULSION_TOLERANCE)
            )
            s = 0
        if repulsion and rank >= MIN_STARTS:  # a fenced climb is too slow to give to every start
            continue
        position = optimiser.position[[s]]
        diagnostics = OptimiserDiagnostics(
            bool(optimiser.converged[s]),
            bool(optimiser.failed[s] or problem.on_ties(target.params(position)).any()),
            int(optimiser.evaluations[s]),
        )
        ordered = target.permuted(position, problem.stable_order(target.params(position)))[0]
        peaks.append(Peak(ordered, float(optimiser.point.value[s]), diagnostics))
    if not peaks:
        raise FitError("the posterior density is not finite at any start; check the priors against the data")
    return sorted(peaks, key=Peak.rank)


def rough_sd(target: Target, position: Array) -> Array:
    """A guess at each coordinate's posterior sd."""
    return np.sqrt(_rough_variance(target, position[None], target.params(position[None]))[0][0])


def laplace_root(target: Target, position: Array) -> Array:
    """R such that ``position + z @ R`` follows Laplace's approximation for a standard normal z."""
    sd = rough_sd(target, position)
    steps = np.diag(CURVATURE_STEP * sd)
    curvature = (target(position - steps)[1] - target(position + steps)[1]) * sd / (2 * CURVATURE_STEP)
    curvature = np.nan_to_num(curvature + curvature.T, posinf=0, neginf=0) / 2
    sizes, directions = np.linalg.eigh(curvature)
    root = directions.T * sd
    return root / np.sqrt(np.maximum(np.abs(sizes), np.vecdot(root, root) / WIDEST**2))[:, None]
