"""Rough fits by EM, for screening many models."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.inference.em import starts
from bayesmix.inference.em.halving import Optima
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.search import Maximum
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, affordable, subsample
from bayesmix.inference.options import EMOptions
from bayesmix.model.problem import Problem

SCREENING_STARTS = 8  # a quarter of the whole search's, since the other structures' fits are starts too
SCREENING_ROUNDS = ((5, 2), (14, 1))  # evaluations so far, and the starts that go on
SCREENING_TOLERANCE = 5e-5  # of the log-likelihood, for each row


@np.errstate(all="ignore")
def rough_starts(problem: Problem, rng: np.random.Generator) -> Params:
    return starts.fresh(
        problem, subsample(problem.table.fitted, SAMPLE_SIZES[0], problem, rng), SCREENING_STARTS, rng
    )


@np.errstate(all="ignore")
def screening_fit(
    problem: Problem,
    rng: np.random.Generator,
    options: EMOptions,
    hints: Params,
    bonus: Callable[[Params], Array] | None = None,
) -> Maximum:
    """Run one short successive halving of the `hints`, to a loose tolerance.

    They are ranked by their log-likelihoods, plus any `bonus` of their parameters.
    """
    rows = problem.table.every_row
    objective = EMObjective(
        problem, subsample(problem.table.fitted, affordable(problem), problem, rng), options.trim
    )
    optimiser = objective.optimiser(objective.position(hints))
    chosen = np.arange(len(optimiser.position))
    tolerance = SCREENING_TOLERANCE * problem.table.size
    for evaluations, kept in SCREENING_ROUNDS:
        optimiser.run(chosen, min(evaluations, options.max_iter), tolerance)
        found = Optima.of(objective, optimiser, chosen)
        if bonus:
            found = found._replace(
                log_likelihood=found.log_likelihood + bonus(objective.params(found.position))
            )
        chosen = chosen[found.order[:kept]]
    if objective.rows is not rows:
        objective = replace(objective, rows=rows)
        optimiser = objective.optimiser(optimiser.position[chosen])
        chosen = np.arange(1)
    optimiser.run(chosen, options.max_iter, tolerance)
    final = Optima.of(objective, optimiser, chosen).required()
    return Maximum.of(problem, objective.params(final.position), final, final.behind, 0)
