"""Maximum likelihood by accelerated EM: a search on a sample of the rows, and then an ascent on all."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmix._utils.arrays import Array, Params, concatenate, take
from bayesmix._utils.progress import doing
from bayesmix.data.canonical import as_given, canonical, in_units
from bayesmix.inference.em import evident, stand_in, starts
from bayesmix.inference.em.generations import explore, explore_by_stand_in
from bayesmix.inference.em.halving import HALVING_TOLERANCE, Optima
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.rare import rare_starts
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, affordable, subsample
from bayesmix.inference.optimise.lbfgs import LBFGS
from bayesmix.inference.optimise.repulsion import MAX_REPULSIONS, wider_repulsion
from bayesmix.inference.options import EMOptions
from bayesmix.model.problem import Problem
from bayesmix.schema.parameters import by_component

# Starts. Skewed families have many maxima on small tables, and get more where a sweep is cheap.
STARTS = 32
SMALL_TABLE = 1000  # rows
STARTS_BY_WORK = (1e6, 160), (1e7, 64)
APPROACH_SIZE = 150_000  # rows, from which the curvature is learnt on a sample, of at most this many
APPROACH_SHARE = 4  # and at most this many times fewer than all
DEAR_SWEEP = 2e8  # operations, from which only the best fit is finished, by way of a stand-in
FINALISTS = 3  # that go on to the full tolerance, since the search's is too loose to rank near ties


@dataclass(frozen=True)
class Maximum:
    """The fits that EM found, best first, and how the best one ended."""

    candidates: Params
    behind: Array  # each one's log-likelihood below the best's; infinite if it is degenerate or unknown
    converged: bool
    degenerate: bool
    iterations: int

    @classmethod
    def of(cls, problem: Problem, candidates: Params, final: Optima, behind: Array, earlier: int) -> Maximum:
        order = problem.stable_order(candidates)
        ordered = candidates | take(by_component(candidates), (np.arange(len(order))[:, None], order))
        return cls(
            ordered,
            behind,
            bool(final.converged[0]),
            bool(final.degenerate[0]),
            int(final.evaluations[0] + earlier),
        )


@doing("EM: converging")
def _finish(objective: EMObjective, optimiser: LBFGS, max_iter: int, tol: float) -> Optima:
    """Run the finalists to the end, repelled from the rows if the best needs it. The best comes first."""
    problem = objective.problem
    began = optimiser.position.copy()
    for _ in range(MAX_REPULSIONS * problem.n_components + 1):
        every = np.arange(len(optimiser.position))
        optimiser.run(every, max_iter, tol, Optima.of(objective, optimiser, every).to_beat)
        # The leader may have collapsed, and left another in its place unfinished.
        optimiser.run(Optima.of(objective, optimiser, every).order[:1], max_iter, tol)
        order = Optima.of(objective, optimiser, every).order
        final = Optima.of(objective, optimiser, order)
        best = take(objective.params(final.position), 0)
        repulsion = wider_repulsion(problem.family, problem.table.fitted, best, objective.repulsion)
        if repulsion is None:
            break
        objective = replace(objective, repulsion=repulsion)
        # A locked fit has drawn its other parameters to suit the peak, often to a singular `scale`.
        began = began[order[:1]]
        optimiser = objective.optimiser(objective.position(starts.relaxed(problem, objective.params(began))))
    return final


def _is_dear(objective: EMObjective) -> bool:
    """Tell whether a sweep takes long because of the density, however few the rows are."""
    work = objective.problem.likelihood.work(objective.rows, objective.problem.n_components)
    return work > DEAR_SWEEP and stand_in.saves_time(objective.problem)


def _approach(objective: EMObjective, finalists: Params, rng: np.random.Generator, max_iter: int) -> LBFGS:
    """Begin an ascent of all the rows. Where that is dear, it has learnt the way and the curvature first."""
    problem = objective.problem
    position = objective.position(finalists)
    if len(objective.rows) >= APPROACH_SIZE:
        size = min(APPROACH_SIZE, len(objective.rows) // APPROACH_SHARE)
        rows = subsample(problem.table.fitted, size, problem, rng)
    elif _is_dear(objective) and stand_in.restricted(problem) is problem:
        rows = stand_in.completed(problem, take(finalists, slice(1)), rng).table.fitted
    else:
        return objective.optimiser(position)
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
    objective: EMObjective, final: Optima, rng: np.random.Generator, options: EMOptions, searched: bool
) -> Optima:
    """Move spare components to clusters that the starts' sample was too small to show, while that gains."""
    problem = objective.problem
    if objective.trim or problem.items or len(objective.rows) <= SAMPLE_SIZES[0] or options.n_starts == 1:
        return final
    for _ in range(problem.n_components - 1):
        optimisers = (
            objective.optimiser(objective.position(start))
            for start in rare_starts(problem, objective.params(final.position[:1]), searched, rng)
        )
        found = (_finish(objective, optimiser, options.max_iter, options.tol) for optimiser in optimisers)
        better = next((each for each in found if each.to_beat > final.to_beat + HALVING_TOLERANCE), None)
        if better is None:
            break
        final = better.merged(final)
    return final


def default_starts(problem: Problem) -> int:
    if not problem.family.skewed or problem.table.size > SMALL_TABLE:
        return STARTS
    work = problem.likelihood.work(problem.table.fitted, problem.n_components)
    return next((count for most, count in STARTS_BY_WORK if work <= most), STARTS)


def _from_one_start(problem: Problem, start: Params, rng: np.random.Generator, options: EMOptions) -> Maximum:
    objective = EMObjective(problem, problem.table.every_row, apart=True)
    optimiser = _approach(objective, starts.relaxed(problem, start), rng, options.max_iter)
    final = _with_rare_clusters(
        objective, _finish(objective, optimiser, options.max_iter, options.tol), rng, options, searched=False
    )
    return Maximum.of(problem, objective.params(final.position), final, final.behind, 0)


@np.errstate(all="ignore")
def climb(problem: Problem, rng: np.random.Generator, options: EMOptions, hints: Params) -> Maximum:
    """Find the maxima that these starts lead to, and look for no others."""
    objective = EMObjective(problem, problem.table.every_row, options.trim)
    optimiser = _approach(objective, hints, rng, options.max_iter)
    final = _finish(objective, optimiser, options.max_iter, options.tol).required()
    return Maximum.of(problem, objective.params(final.position), final, final.behind, 0)


@np.errstate(all="ignore")  # a start that fails shows as NaN, and is ranked last
def maximise(
    problem: Problem, rng: np.random.Generator, options: EMOptions, hints: Params | None = None
) -> Maximum:
    """Search for the maximum of the likelihood, on a sample of the rows and then on all.

    Parameters
    ----------
    hints
        A batch of further starts, such as the fits of another structure.

    Returns
    -------
    Maximum
        The distinct fits that were found, best first, each with its components in the stable order.

    References
    ----------
    Dempster, Laird and Rubin (1977), Maximum likelihood from incomplete data via the EM algorithm, JRSS B 39.
    """
    if not (options.n_starts or options.trim or hints) and evident.worth_a_look(problem):
        hints, is_evident = evident.first_look(problem, rng)
        if is_evident and not (found := _from_one_start(problem, hints, rng, options)).degenerate:
            return found
    return _by_search(problem, rng, options, hints)


@doing("EM: searching")
def _by_search(
    problem: Problem, rng: np.random.Generator, options: EMOptions, hints: Params | None
) -> Maximum:
    n_starts = options.n_starts or default_starts(problem)
    rows = subsample(problem.table.fitted, affordable(problem), problem, rng)
    sample, origin, unit = (canonical if problem.invariant else as_given)(problem.table, rows)
    searched = replace(problem, table=sample)
    # A component's rows lie about p/n apart near `loc`. A guard of that size leaves no peak to lock on to.
    blunt = problem.family.with_guard(
        max(problem.family.guard or 0, problem.table.p * problem.n_components / sample.size)
    )
    by_stand_in = n_starts > 1 and (stand_in.saves_time(searched) or stand_in.is_special_case(searched))
    found, pool = (explore_by_stand_in if by_stand_in else explore)(
        replace(searched, family=blunt),
        rng,
        options,
        n_starts,
        hints and in_units(hints, -origin / unit, 1 / unit),
    )
    if sample.n < len(problem.table.every_row):  # the rest is on all the rows, as they are
        searched = problem
        found = in_units(found, origin, unit)
        origin = np.zeros_like(origin)
        unit = np.ones_like(unit)
    objective = EMObjective(searched, searched.table.every_row, options.trim)
    n_finalists = 1 if _is_dear(objective) else FINALISTS
    finalists = take(found, slice(n_finalists))
    if searched is problem:  # an edge that fits the sample would trap the ascent on the other rows
        objective = replace(objective, apart=evident.stand_apart(problem, take(finalists, slice(1))))
        optimiser = _approach(objective, starts.relaxed(problem, finalists), rng, options.max_iter)
    else:
        optimiser = objective.optimiser(objective.position(finalists))
    final = _finish(objective, optimiser, options.max_iter, options.tol)
    final = _with_rare_clusters(objective, final, rng, options, searched=True)
    candidates = concatenate([objective.params(final.position), take(found, slice(n_finalists, None))])
    # How far a fit is behind on a sample says little of all the rows.
    others = np.where(searched is problem, np.inf, pool.behind[n_finalists:])
    return Maximum.of(
        problem,
        in_units(candidates, origin, unit),
        final,
        np.append(final.behind, others),
        pool.evaluations[0],
    )
