"""Maximum likelihood by accelerated EM: a race of fresh starts, then races of variations on the best."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, by_component, concatenate, take
from bayesmix.data.canonical import as_given, canonical, in_units
from bayesmix.errors import FitError
from bayesmix.inference import starts
from bayesmix.inference.ascent import Ascent
from bayesmix.inference.fence import FENCES_EACH, wider_fence
from bayesmix.inference.options import EMOptions
from bayesmix.inference.race import RACE_TOLERANCE, Optima, race, tolerance_on
from bayesmix.inference.rare import rare_starts
from bayesmix.inference.rivals import AS_GOOD, MOST_COMPARED, OTHER_CLUSTERING, moved_shares
from bayesmix.inference.samples import SAMPLE_SIZES, affordable, subsample
from bayesmix.inference.surface import Surface
from bayesmix.problem import Problem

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
    surface: Surface, pool: Optima, varied: int, max_iter: int, rng: np.random.Generator
) -> Optima:
    """Run on the best starts that cluster the rows otherwise than the leader, which the races cut short.

    If none is then about as good, `varied` variations on them race.
    """
    near = np.flatnonzero(pool.behind < WITHIN_REACH)[: 2 * MOST_COMPARED]
    if len(near) < 2:
        return pool
    moved = moved_shares(surface.problem, surface.params(pool.position[near]))
    chosen = near[(moved > 2 * OTHER_CLUSTERING) & ~pool.converged[near]][:RIVALS]
    if not chosen.size:
        return pool
    ascent, every = surface.ascent(pool.position[chosen]), np.arange(len(chosen))
    ascent.run(every, max_iter, RACE_TOLERANCE, pool.to_beat - AS_GOOD)
    found = Optima.of(surface, ascent, every)
    if not varied or (found.log_likelihood > pool.to_beat - AS_GOOD).any():
        return pool.merged(found)
    parents = surface.params(found.position[rng.integers(len(chosen), size=varied)])
    variations = starts.varied(surface.problem, parents, rng)
    return pool.merged(found, race([surface] * 2, variations, max_iter, pool.to_beat - AS_GOOD))


def _search(
    problem: Problem, rng: np.random.Generator, options: EMOptions, n_starts: int, hints: Params | None
) -> tuple[Params, Optima]:
    """Return the distinct fits that the races found, best first, as parameters and as they ended."""
    max_iter, trim = options.max_iter, options.trim
    surface = Surface(problem, rows := problem.table.fitted, trim)
    few = subsample(rows, SAMPLE_SIZES[0], problem, rng)
    surfaces = [surface if few is rows else Surface(problem, few, trim), surface]
    first = race(surfaces, starts.fresh(problem, few, n_starts, rng), max_iter, -np.inf)
    worthwhile = WORTHWHILE * tolerance_on(surface)
    pool = first.merged(*([race([surface] * 2, hints, max_iter, first.to_beat)] if hints else []))
    # Where several fresh starts did not agree on the best fit, the search has more patience.
    patience = left = 1 if (first.log_likelihood > pool.to_beat - worthwhile).sum() >= 3 else 2
    if not len(pool.position):
        raise FitError("No start had a finite likelihood.")
    for _ in range(GENERATIONS if n_starts > 1 else 0):
        best = pool.to_beat
        parents = pool.position[np.minimum(rng.geometric(0.6, n_starts), len(pool.position)) - 1]
        variations = starts.varied(problem, surface.params(parents), rng)
        pool = pool.merged(race(surfaces, variations, max_iter, best))
        left = patience if pool.to_beat > best + worthwhile else left - 1
        if not left:
            break
    if few is rows and n_starts > 1:
        pool = _with_rivals(surface, pool, n_starts // 2 if patience > 1 else 0, max_iter, rng)
    return surface.params(pool.position), pool


def _finish(surface: Surface, ascent: Ascent, max_iter: int, tol: float) -> Optima:
    """Run the finalists to the end, behind a fence if the best needs one. Best first."""
    problem = surface.problem
    began = ascent.position.copy()
    for _ in range(FENCES_EACH * problem.n_components + 1):
        every = np.arange(len(ascent.position))
        ascent.run(every, max_iter, tol, Optima.of(surface, ascent, every).to_beat)
        ascent.run(Optima.of(surface, ascent, every).order[:1], max_iter, tol)  # in case the leader collapsed
        order = Optima.of(surface, ascent, every).order
        final = Optima.of(surface, ascent, order)
        best = take(surface.params(final.position), 0)
        if (fence := wider_fence(problem.family, problem.table.fitted, best, surface.fence)) is None:
            break
        surface = replace(surface, fence=fence)
        # A locked fit has drawn its other parameters to suit the peak, often to a singular `scale`.
        began = began[order[:1]]
        ascent = surface.ascent(surface.position(starts.relaxed(problem, surface.params(began))))
    return final


def _approach(whole: Surface, finalists: Params, rng: np.random.Generator, max_iter: int) -> Ascent:
    """An ascent of all the rows. On a large table it has learnt the way and the curvature on fewer."""
    problem, position = whole.problem, whole.position(finalists)
    if len(whole.rows) < APPROACH_SIZE:
        return whole.ascent(position)
    rows = subsample(problem.table.fitted, min(APPROACH_SIZE, len(whole.rows) // 4), problem, rng)
    part = replace(whole, rows=rows)
    ascent, every = part.ascent(position), np.arange(len(position))
    ascent.run(every, max_iter, RACE_TOLERANCE)
    found = Optima.of(part, ascent, every)
    behind = -np.diff(found.log_likelihood[found.order], prepend=np.inf)
    near = found.log_likelihood[found.order] > found.to_beat - np.sqrt(len(rows))
    kept = found.order[(behind > 1) & near | (every == 0)]  # the best, and distinct ones that may catch it
    return whole.ascent(ascent.position[kept]).knowing(ascent, kept, len(whole.rows) / len(rows))


def _with_rare_clusters(
    whole: Surface, final: Optima, rng: np.random.Generator, options: EMOptions
) -> Optima:
    """Move spare components to clusters that the starts' sample was too small to show, while that gains."""
    problem = whole.problem
    if whole.trim or len(whole.rows) <= SAMPLE_SIZES[0] or options.n_starts == 1:
        return final
    for _ in range(problem.n_components - 1):
        ascents = (
            whole.ascent(whole.position(start))
            for start in rare_starts(problem, whole.params(final.position[:1]), rng)
        )
        found = (_finish(whole, ascent, options.max_iter, options.tol) for ascent in ascents)
        better = next((each for each in found if each.to_beat > final.to_beat + RACE_TOLERANCE), None)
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
        searched, found, origin, unit = problem, in_units(found, origin, unit), 0 * origin, unit / unit
    whole = Surface(searched, searched.table.every_row, options.trim)
    finalists = take(found, slice(FINALISTS))
    if searched is problem:  # an edge that fits the sample would trap the ascent on the other rows
        ascent = _approach(whole, starts.relaxed(problem, finalists), rng, options.max_iter)
    else:
        ascent = whole.ascent(whole.position(finalists))
    final = _finish(whole, ascent, options.max_iter, options.tol)
    final = _with_rare_clusters(whole, final, rng, options)
    candidates = concatenate([whole.params(final.position), take(found, slice(FINALISTS, None))])
    # How far a fit is behind on a sample says little of all the rows.
    others = np.where(searched is problem, np.inf, pool.behind[FINALISTS:])
    return Maximum.of(
        problem,
        in_units(candidates, origin, unit),
        final,
        np.append(final.behind, others),
        pool.evaluations[0],
    )
