"""Clusters that stand so far apart that no search is needed to find them."""

import numpy as np

from bayesmix._utils.arrays import Params, strided
from bayesmix.inference import partitions
from bayesmix.inference.em import starts
from bayesmix.inference.em.halving import Optima
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, subsample
from bayesmix.model.problem import Problem

MIN_WORK = 3e6  # of a sweep of the first sample, times K; below it the whole search takes about a second
MIN_DISTINCTNESS = 2  # where clusters merge, or one is cut in two, `by_ward` gives little over 1
# That compares the two nearest groups with the widest, so it falls as K grows. A few groups must reach more,
# since the likelihood may divide them otherwise than k-means does.
DISTINCTNESS_OF_ALL = 24
MAX_GAIN = 0.3  # from a cut: a heavy-tailed group gains up to about 0.2, and two that are 6 sds apart 0.45
TAILS = 0.03  # the share of the rows that a component for them starts with
MAX_DOUBT = 0.02  # the share of the rows that the fit expects to have mislabelled
EVALUATIONS = 12  # after which the memberships have settled
TOLERANCE = 1.0  # in log-likelihood
MIN_ROWS_EACH = 2  # times those that fix a component; with fewer, any partition is crisp


def worth_a_look(problem: Problem) -> bool:
    """Tell whether the search is dear, and the model one whose clusters k-means might find."""
    rows = problem.table.fitted
    work = problem.likelihood.work(rows, problem.n_components) * min(SAMPLE_SIZES[0] / len(rows), 1)
    plain = not problem.n_known and problem.gate.n_subcomponents == 1 and not problem.structure.ties_loc
    plain &= not (len(rows.design.loc) or problem.items or problem.space.fixed.kinds.any())
    return plain and problem.n_components > 1 and work * problem.n_components > MIN_WORK


def stand_apart(problem: Problem, params: Params) -> bool:
    """Tell whether one fit, a batch of one, doubts the cluster of hardly a row."""
    rows = strided(problem.table.fitted, SAMPLE_SIZES[0])
    (membership,) = problem.likelihood.by_row(rows, params)[1]
    return bool(1 - np.average(membership.max(axis=0), weights=rows.frequency) < MAX_DOUBT)


def first_look(problem: Problem, rng: np.random.Generator) -> tuple[Params, bool]:
    """Return one careful start, and whether its clusters are evident.

    They are if K is a natural number of groups for k-means, no group is itself two, and the model then doubts
    hardly a row. A family with light tails may do better by giving the tails a component, and tries that.
    """
    few = subsample(problem.table.fitted, SAMPLE_SIZES[0], problem, rng)
    given = starts.unweighted(few, rng)
    rows = partitions.standardised(problem.table, given, rng)
    member, distinctness = partitions.by_ward(rows, problem.n_components, rng)
    rows, member = partitions.filled_from_parts(rows, np.isnan(given.values), member, rng)
    least = MIN_ROWS_EACH * problem.degeneracy.rows_each
    natural = (
        distinctness > max(MIN_DISTINCTNESS, DISTINCTNESS_OF_ALL / problem.n_components)
        and member.sum(axis=1).min() > least
        and all(partitions.gain_of_a_cut(rows[own > 0], rng) < MAX_GAIN for own in member)
    )
    parts = [member]
    if natural and not problem.family.heavy_tailed:
        parts.append(partitions.with_a_part_for_the_tails(rows, member, max(least, int(TAILS * len(rows)))))
    start = starts.of_partitions(problem, rows, given, np.array(parts), rng, starts.CHANCE[:1])
    if not natural:
        return start, False
    objective = EMObjective(problem, few)
    optimiser = objective.optimiser(objective.position(start))
    every = np.arange(len(parts))
    optimiser.run(every, EVALUATIONS, TOLERANCE, Optima.of(objective, optimiser, every).to_beat)
    ends = Optima.of(objective, optimiser, every)
    best = ends.order[:1]
    found = objective.params(ends.position[best])
    return found, stand_apart(problem, found) and not ends.degenerate[best].any()
