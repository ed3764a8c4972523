"""The search among maxima: successive halving of fresh starts, then of generations of their variations."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Params, take
from bayesmix.data.rows import Rows
from bayesmix.inference.em import evident, stand_in, starts
from bayesmix.inference.em.halving import HALVING_TOLERANCE, Optima, successive_halving, tolerance_on
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.rivals import AS_GOOD, MAX_COMPARED, OTHER_CLUSTERING, moved_shares
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, subsample
from bayesmix.inference.options import EMOptions
from bayesmix.model.problem import Problem

AGREEING = 3  # fresh starts that reach the best fit, after which one idle generation ends the search, not two
OVERLAP_PATIENCE = 3  # idle generations, on a large table whose clusters overlap
GENERATIONS = 8  # at most; two or three are usual
BEST_PARENT = 0.6  # the chance that a variation is of the best fit; the next ones' chances fall geometrically
WORTHWHILE = 10  # times the tolerance: a gain in log-likelihood that earns another generation
EXACT_STARTS = 6  # in each round on a density so dear that the search has a stand-in
NESTED_STARTS = 3  # of a stand-in that is a special case, which go on from where they ended
ROUGH_EVALUATIONS = 30  # for the fit that draws the stand-in's cells
RIVALS = 10  # other clusterings that are run to their end
WITHIN_REACH = 12  # in log-likelihood: what a start that was cut short may yet gain


def _rounds(objective: EMObjective, few: Rows) -> list[EMObjective]:
    """Return the objectives for successive halving, the first of which has only these rows."""
    return [objective if few is objective.rows else replace(objective, rows=few), objective]


def _with_rivals(
    objective: EMObjective, pool: Optima, varied: int, max_iter: int, rng: np.random.Generator
) -> Optima:
    """Run on the best starts that cluster the rows otherwise than the leader, which halving cut short.

    If none is then about as good, `varied` variations on them are tried.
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


def explore(
    problem: Problem, rng: np.random.Generator, options: EMOptions, n_starts: int, hints: Params | None
) -> tuple[Params, Optima]:
    """Return the distinct fits that were found, best first, as parameters and as they ended."""
    max_iter = options.max_iter
    trim = options.trim
    objective = EMObjective(problem, rows := problem.table.fitted, trim)
    few = subsample(rows, SAMPLE_SIZES[0], problem, rng)
    first = successive_halving(
        _rounds(objective, few), starts.fresh(problem, few, n_starts, rng), max_iter, -np.inf
    )
    worthwhile = WORTHWHILE * tolerance_on(objective)
    pool = first.merged(
        *([successive_halving([objective] * 2, hints, max_iter, first.to_beat)] if hints else [])
    ).required()
    # Where several fresh starts did not agree on the best fit, the search has more patience. Those that began
    # on a sample often agree on a lesser one, if the clusters overlap; but not latent classes, unless skewed.
    agreed = (first.log_likelihood > pool.to_beat - worthwhile).sum() >= AGREEING
    are_classes = problem.items and not problem.family.skewed
    trusted = few is rows or are_classes or evident.stand_apart(problem, objective.params(pool.position[:1]))
    patience = left = (1 if agreed else 2) if trusted else OVERLAP_PATIENCE
    for _ in range(GENERATIONS if n_starts > 1 else 0):
        best = pool.to_beat
        parents = pool.position[np.minimum(rng.geometric(BEST_PARENT, n_starts), len(pool.position)) - 1]
        variations = starts.varied(problem, objective.params(parents), rng)
        others = subsample(rows, SAMPLE_SIZES[0], problem, rng)  # one sample may always favour a lesser fit
        pool = pool.merged(successive_halving(_rounds(objective, others), variations, max_iter, best))
        left = patience if pool.to_beat > best + worthwhile else left - 1
        if not left:
            break
    if few is rows and n_starts > 1:
        pool = _with_rivals(objective, pool, n_starts // 2 if patience > 1 else 0, max_iter, rng)
    return objective.params(pool.position), pool


def explore_by_stand_in(
    problem: Problem, rng: np.random.Generator, options: EMOptions, n_starts: int, hints: Params | None
) -> tuple[Params, Optima]:
    """Do as `explore` does, with the exact density only for a rough fit and for the best of what follows."""
    simpler = stand_in.restricted(problem)
    few = subsample(problem.table.fitted, SAMPLE_SIZES[0], problem, rng)
    rough = EMObjective(simpler, few, options.trim)
    first = starts.fresh(simpler, few, EXACT_STARTS, rng)
    best = successive_halving([rough] * 2, first, ROUGH_EVALUATIONS, -np.inf).merged().required()
    rough_fit = rough.params(best.position[:1])
    cheap = stand_in.completed(simpler, rough_fit, rng)
    found, _ = explore(cheap, rng, options, n_starts, rough_fit)
    given = stand_in.as_starts(problem, cheap, take(found, slice(EXACT_STARTS)), rng)
    objective = EMObjective(problem, problem.table.fitted, options.trim)
    objectives = _rounds(objective, few)
    pool = successive_halving(objectives, given, options.max_iter, -np.inf).merged()
    if stand_in.is_special_case(problem):  # so that the wider family ends no lower
        nested = stand_in.embedded(problem, take(found, slice(NESTED_STARTS)))
        pool = pool.merged(successive_halving([objective] * 2, nested, options.max_iter, pool.to_beat))
    if hints:
        pool = pool.merged(successive_halving(objectives, hints, options.max_iter, pool.to_beat))
    if len(pool.position):  # the exact density has its own ways to lean
        variations = starts.varied(problem, objective.params(pool.position[[0] * EXACT_STARTS]), rng)
        pool = pool.merged(successive_halving(objectives, variations, options.max_iter, pool.to_beat))
    return objective.params(pool.required().position), pool
