"""The peaks of one of the package's own posteriors, which are climbed to from EM's fits."""

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix._utils.progress import doing
from bayesmix.errors import FitError
from bayesmix.inference.em import starts
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.modes.peaks import Peak
from bayesmix.inference.optimise.lbfgs import LBFGS, Point
from bayesmix.inference.optimise.repulsion import MAX_REPULSIONS, Repulsion, wider_repulsion
from bayesmix.inference.options import MAPOptions
from bayesmix.posterior.diagnostics import OptimiserDiagnostics

# The starts share a budget of operations for each step. The best few are always tried.
MIN_STARTS = 4
MAX_STARTS = 32
STARTS_WORK = 4e7
DEAR_WORK = 2e8  # operations in a sweep, from which the last digits of a peak take many seconds
ROUGH_TOLERANCE = 0.2  # in log density, which leaves each of many coordinates a small part of an sd out
JUDGED_EACH = 4  # fits whose likelihood is looked at, for each start
PRIOR_SWAY = 15  # in log density: what the prior may make up, beside half a unit for each coordinate
LOC_STEP = 1e-7  # of the finite differences that carry the repulsion's gradient to the position
REPULSION_TOLERANCE = 1e-3  # those are too rough for less


def _rough_step(target: MixtureDensity, positions: Array, params: Params, gradient: Array) -> Array:
    variance, spread = target.rough_variance(positions, params)
    white = gradient * np.sqrt(variance)
    if "centre" in target.layout.names:  # whose coordinates are correlated as the rows are
        slot = target.layout.slot("centre")
        sd = np.sqrt(spread.diagonal)[..., None]
        white[:, slot] = (spread.times(white[:, slot].reshape(sd.shape) / sd) / sd).reshape(len(white), -1)
    return white * np.sqrt(variance)


def _repel(
    target: MixtureDensity, repulsion: Repulsion, positions: Array, value: Array, gradient: Array
) -> None:
    """Add the penalty to the density and to its gradient."""
    for s, position in enumerate(positions):
        loc = target.params(position + LOC_STEP * np.eye(target.size + 1, target.size, k=-1))["loc"]
        penalty, grad_loc, _ = repulsion.penalty(loc[:1])
        value[s] += penalty[0]
        gradient[s] += ((loc[1:] - loc[0]) * grad_loc).sum(axis=(1, 2)) / LOC_STEP


def _climb(
    target: MixtureDensity, positions: Array, repulsion: Repulsion | None, max_iter: int, tol: float
) -> LBFGS:
    def objective(positions: Array, _: Array) -> Point:
        value, gradient = target(positions)
        if repulsion:
            _repel(target, repulsion, positions, value, gradient)
        value[~np.isfinite(gradient).all(axis=1)] = np.nan
        params = target.params(positions)
        step = _rough_step(target, positions, params, gradient)
        return Point(value, gradient, step, target.problem.degeneracy.collapsed(params))

    low, high = zip(
        target.problem.degeneracy.bounds(target.layout), target.problem.prior.bounds(target.layout)
    )
    bounds = np.maximum(*low), np.minimum(*high)
    optimiser = LBFGS(
        objective, positions, np.ones(target.size), bounds, target.component_blocks(positions[0])
    )
    optimiser.run(np.arange(len(positions)), max_iter, tol)
    return optimiser


@np.errstate(all="ignore")
def nearest_peak(target: MixtureDensity, position: Array) -> Array:
    """Climb from one position, with the components in the order that they have."""
    tol = ROUGH_TOLERANCE if target.work > DEAR_WORK else REPULSION_TOLERANCE
    return _climb(target, position[None], None, MAPOptions.max_iter, tol).position[0]


@np.errstate(all="ignore")
def find_peaks(
    target: MixtureDensity,
    candidates: Params,
    max_iter: int = MAPOptions.max_iter,
    tol: float | None = None,
) -> list[Peak]:
    """Return the peaks that EM's fits lead to, highest first. Fits far behind the best are passed over.

    Without a `tol`, they are only as exact as a sampler's start must be.
    """
    tol = tol or (ROUGH_TOLERANCE if target.work > DEAR_WORK else MAPOptions.tol)
    most = int(np.clip(STARTS_WORK / target.work, MIN_STARTS, MAX_STARTS))
    candidates = take(candidates, slice(JUDGED_EACH * most))
    values = target.problem.likelihood.sums(target.rows, candidates).log_likelihood
    spare = np.arange(len(values)) < (2 if target.work < STARTS_WORK else 1)
    near = np.flatnonzero((values > values[0] - PRIOR_SWAY - target.size / 2) | spare)
    # The best few, then a spread of the rest: neighbours in the ranking are often one mode.
    spread = np.linspace(MIN_STARTS, len(near) - 1, most - MIN_STARTS).astype(int)
    chosen = near[np.union1d(np.arange(MIN_STARTS), spread)] if len(near) > most else near
    return _peaks_above(
        target, target.start(starts.relaxed(target.problem, take(candidates, chosen))), max_iter, tol
    )


@np.errstate(all="ignore")
@doing("Climbing to the posterior's peaks")
def _peaks_above(target: MixtureDensity, positions: Array, max_iter: int, tol: float) -> list[Peak]:
    """Return the peaks above these positions, highest first, each with its components in the stable order."""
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
        if repulsion and rank >= MIN_STARTS:  # a repelled climb is too slow to give to every start
            continue
        position = optimiser.position[[s]]
        diagnostics = OptimiserDiagnostics(
            bool(optimiser.converged[s]),
            bool(optimiser.failed[s] or problem.degeneracy.on_ties(target.params(position)).any()),
            int(optimiser.evaluations[s]),
        )
        ordered = target.permuted(position, problem.stable_order(target.params(position)))[0]
        peaks.append(Peak(ordered, float(optimiser.point.value[s]), diagnostics))
    if not peaks:
        raise FitError("the posterior density is not finite at any start; check the priors against the data")
    return sorted(peaks, key=Peak.rank)
