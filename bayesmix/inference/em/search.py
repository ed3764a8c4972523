"""Maximum likelihood by accelerated EM: a race of fresh starts, then races of variations on the best."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmix._utils.arrays import Array, Params, by_component, concatenate, take
from bayesmix.data.canonical import as_given, canonical, in_units
from bayesmix.errors import FitError
from bayesmix.inference.em import starts
from bayesmix.inference.em.halving import HALVING_TOLERANCE, Optima, successive_halving, tolerance_on
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.rare import rare_starts
from bayesmix.inference.em.rivals import AS_GOOD, MAX_COMPARED, OTHER_CLUSTERING, moved_shares
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, affordable, subsample
from bayesmix.inference.optimise.lbfgs import LBFGS
from bayesmix.inference.optimise.repulsion import MAX_REPULSIONS, wider_repulsion
from bayesmix.inference.options import EMOptions
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem

APPROACH_SIZE = 150_000  # rows
GENERATIONS = 8
WORTHWHILE = 10  # times the tolerance: a gain in log-likelihood that earns another generation
FINALISTS = 3
RIVALS = 10  # other clusterings that are run to their end
WITHIN_REACH = 12  # in log-likelihood: what a start that was cut short may yet gain


@dataclass(frozen=True)
class Maximum:
    """The fits that EM found, best first, and how the best one ended."""

    candidates: Params
    behind: Array  # each one's log-likelihood below the best's; infinite if it is degenerate or unknown
    converged: bool
    degenerate: bool
    iterations: int

    @classmethod
    def of(
        cls, problem: Problem, candidates: Params, final: Optima, behind: Array, earlier: int
    ) -> "Maximum":
        order = problem.stable_order(candidates)
        ordered = candidates | take(by_component(candidates), (np.arange(len(order))[:, None], order))
        return cls(
            ordered,
            behind,
            bool(final.converged[0]),
            bool(final.degenerate[0]),
            int(final.evaluations[0] + earlier),
        )


def _with_rivals(
    objective: EMObjective, pool: Optima, varied: int, max_iter: int, rng: np.random.Generator
) -> Optima:
    """Run on the best starts that cluster the rows otherwise than the leader, which the races cut short.

    If none is then about as good, `varied` variations on them race.
    """
    near = np.flatnonzero(pool.behind < WITHIN_REACH)[: 2 * MAX_COMPARED]
    if len(near) < 2:
        return pool
    moved = moved_shares(objective.problem, objective.params(pool.position[near]))
    chosen = near[(moved > 2 * OTHER_CLUSTERING) & ~pool.converged[near]][:RIVALS]
    if not chosen.size:
        return pool
    optimiser = objective.optimiser(pool.position[chosen])
    every = np.arange(len(chosen))
    optimiser.run(every, max_iter, HALVING_TOLERANCE, pool.to_beat - AS_GOOD)
    found = Optima.of(objective, optimiser, every)
    if not varied or (found.log_likelihood > pool.to_beat - AS_GOOD).any():
        return pool.merged(found)
    parents = objective.params(found.position[rng.integers(len(chosen), size=varied)])
    variations = starts.varied(objective.problem, parents, rng)
    return pool.merged(
        found, successive_halving([objective] * 2, variations, max_iter, pool.to_beat - AS_GOOD)
    )


def _search(
    problem: Problem, rng: np.random.Generator, options: EMOptions, n_starts: int, hints: Params | None
) -> tuple[Params, Optima]:
    """Return the distinct fits that the races found, best first, as parameters and as they ended."""
    max_iter = options.max_iter
    trim = options.trim
    objective = EMObjective(problem, rows := problem.table.fitted, trim)
    few = subsample(rows, SAMPLE_SIZES[0], problem, rng)
    objectives = [objective if few is rows else EMObjective(problem, few, trim), objective]
    first = successive_halving(objectives, starts.fresh(problem, few, n_starts, rng), max_iter, -np.inf)
    worthwhile = WORTHWHILE * tolerance_on(objective)
    pool = first.merged(
        *([successive_halving([objective] * 2, hints, max_iter, first.to_beat)] if hints else [])
    )
    # Where several fresh starts did not agree on the best fit, the search has more patience.
    patience = left = 1 if (first.log_likelihood > pool.to_beat - worthwhile).sum() >= 3 else 2
    if not len(pool.position):
        raise FitError("No start had a finite likelihood.")
    for _ in range(GENERATIONS if n_starts > 1 else 0):
        best = pool.to_beat
        parents = pool.position[np.minimum(rng.geometric(0.6, n_starts), len(pool.position)) - 1]
        variations = starts.varied(problem, objective.params(parents), rng)
        pool = pool.merged(successive_halving(objectives, variations, max_iter, best))
        left = patience if pool.to_beat > best + worthwhile else left - 1
        if not left:
            break
    if few is rows and n_starts > 1:
        pool = _with_rivals(objective, pool, n_starts // 2 if patience > 1 else 0, max_iter, rng)
    return objective.params(pool.position), pool


def _finish(objective: EMObjective, optimiser: LBFGS, max_iter: int, tol: float) -> Optima:
    """Run the finalists to the end, behind a fence if the best needs one. Best first."""
    problem = objective.problem
    began = optimiser.position.copy()
    for _ in range(MAX_REPULSIONS * problem.n_components + 1):
        every = np.arange(len(optimiser.position))
        optimiser.run(every, max_iter, tol, Optima.of(objective, optimiser, every).to_beat)
        optimiser.run(
            Optima.of(objective, optimiser, every).order[:1], max_iter, tol
        )  # in case the leader collapsed
        order = Optima.of(objective, optimiser, every).order
        final = Optima.of(objective, optimiser, order)
        best = take(objective.params(final.position), 0)
        if (
            repulsion := wider_repulsion(problem.family, problem.table.fitted, best, objective.repulsion)
        ) is None:
            break
        objective = replace(objective, repulsion=repulsion)
        # A locked fit has drawn its other parameters to suit the peak, often to a singular `scale`.
        began = began[order[:1]]
        optimiser = objective.optimiser(objective.position(starts.relaxed(problem, objective.params(began))))
    return final


def _approach(objective: EMObjective, finalists: Params, rng: np.random.Generator, max_iter: int) -> LBFGS:
    """An ascent of all the rows. On a large table it has learnt the way and the curvature on fewer."""
    problem = objective.problem
    position = objective.position(finalists)
    if len(objective.rows) < APPROACH_SIZE:
        return objective.optimiser(position)
    rows = subsample(problem.table.fitted, min(APPROACH_SIZE, len(objective.rows) // 4), problem, rng)
    part = replace(objective, rows=rows)
    optimiser = part.optimiser(position)
    every = np.arange(len(position))
    optimiser.run(every, max_iter, HALVING_TOLERANCE)
    found = Optima.of(part, optimiser, every)
    behind = -np.diff(found.log_likelihood[found.order], prepend=np.inf)
    near = found.log_likelihood[found.order] > found.to_beat - np.sqrt(len(rows))
    kept = found.order[(behind > 1) & near | (every == 0)]  # the best, and distinct ones that may catch it
    return objective.optimiser(optimiser.position[kept]).with_curvature_of(
        optimiser, kept, len(objective.rows) / len(rows)
    )


def _with_rare_clusters(
    objective: EMObjective, final: Optima, rng: np.random.Generator, options: EMOptions
) -> Optima:
    """Move spare components to clusters that the starts' sample was too small to show, while that gains."""
    problem = objective.problem
    if objective.trim or len(objective.rows) <= SAMPLE_SIZES[0] or options.n_starts == 1:
        return final
    for _ in range(problem.n_components - 1):
        optimisers = (
            objective.optimiser(objective.position(start))
            for start in rare_starts(problem, objective.params(final.position[:1]), rng)
        )
        found = (_finish(objective, optimiser, options.max_iter, options.tol) for optimiser in optimisers)
        better = next((each for each in found if each.to_beat > final.to_beat + HALVING_TOLERANCE), None)
        if better is None:
            break
        final = better.merged(final)
    return final


def default_starts(problem: Problem) -> int:
    """Skewed families have many maxima on small tables, where starts are also cheap."""
    sweep = likelihood.cost(problem.family, problem.table.fitted, problem.n_components)
    if not problem.family.skewed or problem.table.size > 1000 or sweep > 1e6:
        return 32
    return 64 if sweep > 1e5 else 160


@np.errstate(all="ignore")  # a start that fails shows as NaN, and is ranked last
def maximise(
    problem: Problem, rng: np.random.Generator, options: EMOptions, hints: Params | None = None
) -> Maximum:
    n_starts = options.n_starts or default_starts(problem)
    rows = subsample(problem.table.fitted, affordable(problem), problem, rng)
    sample, origin, unit = (canonical if problem.structure.invariant else as_given)(problem.table, rows)
    searched = replace(problem, table=sample)
    # A component's rows lie about p/n apart near `loc`. A guard of that size leaves no peak to lock on to.
    blunt = problem.family.with_guard(
        max(problem.family.guard or 0, problem.table.p * problem.n_components / sample.size)
    )
    found, pool = _search(
        replace(searched, family=blunt),
        rng,
        options,
        n_starts,
        hints and in_units(hints, -origin / unit, 1 / unit),
    )
    if sample.n < len(problem.table.every_row):  # the rest is on all the rows, as they are
        searched = problem
        found = in_units(found, origin, unit)
        origin = 0 * origin
        unit = unit / unit
    objective = EMObjective(searched, searched.table.every_row, options.trim)
    finalists = take(found, slice(FINALISTS))
    if searched is problem:  # an edge that fits the sample would trap the ascent on the other rows
        optimiser = _approach(objective, starts.relaxed(problem, finalists), rng, options.max_iter)
    else:
        optimiser = objective.optimiser(objective.position(finalists))
    final = _finish(objective, optimiser, options.max_iter, options.tol)
    final = _with_rare_clusters(objective, final, rng, options)
    candidates = concatenate([objective.params(final.position), take(found, slice(FINALISTS, None))])
    # How far a fit is behind on a sample says little of all the rows.
    others = np.where(searched is problem, np.inf, pool.behind[FINALISTS:])
    return Maximum.of(
        problem,
        in_units(candidates, origin, unit),
        final,
        np.append(final.behind, others),
        pool.evaluations[0],
    )
