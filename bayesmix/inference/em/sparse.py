"""EM under the LASSO, along a path of penalties, of which BIC chooses one."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix._utils.progress import doing
from bayesmix.inference import partitions
from bayesmix.inference.em import starts
from bayesmix.inference.em.halving import HALVING_TOLERANCE, Optima
from bayesmix.inference.em.lasso import Lasso, n_shrunk
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.search import FINALISTS, Maximum
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, subsample
from bayesmix.inference.options import EMOptions
from bayesmix.model.problem import Problem

# Each level, and the starts that go on from it. A strong penalty would flatten a poor start at once.
PATH = (1.5, 6), (2, 3), (2.5, 2), (3, 1), (3.5, 1), (4, 1), (5, 1), (6, 1)
PATH_STEPS = 40  # at each level
SCREENED = 2, 5, 15, 50  # numbers of columns that starts are made from
STARTS_EACH = 4
FINEST = 1e-3  # the least gain of a step that counts, since plain EM crawls towards a singular `scale`


class _OnPath(NamedTuple):
    sound: bool  # not degenerate
    score: float  # minus half of BIC, up to a constant
    objective: EMObjective
    position: Array


def _screened_starts(problem: Problem, rng: np.random.Generator) -> Params:
    """Start from the columns that are most correlated with another, as those that share clusters are."""
    given = starts.unweighted(subsample(problem.table.fitted, SAMPLE_SIZES[1], problem, rng), rng)
    rows = partitions.standardised(problem.table, given, rng)
    correlations = np.nan_to_num(np.corrcoef(rows.T)) - np.eye(rows.shape[1])
    order = np.argsort(-(correlations**4).sum(axis=1))
    clusters = problem.gate.clusters(problem.n_components)[: problem.n_components]
    member = [
        partitions.k_means(rows[:, order[:count]], given.label, clusters, STARTS_EACH, rng)
        for count in SCREENED
    ]
    return starts.of_partitions(problem, rows, given, np.concatenate(member), rng)


def _iterated(objective: EMObjective, position: Array, max_iter: int, tol: float) -> Optima:
    """Take plain steps, since the penalty has kinks. The log-likelihoods are without the penalty."""
    low, high = objective.problem.degeneracy.bounds(objective.layout)
    before = np.full(len(position), -np.inf)
    steps = 0
    moving = np.ones(len(position), dtype=bool)
    while moving.any() and steps < max_iter:
        point = objective(position)
        moving = (np.abs(point.value - before) > tol) & ~point.dead_end
        position = np.where(moving[:, None], np.clip(position + point.base_step, low, high), position)
        before = point.value
        steps += 1
    ended = objective.optimiser(position)
    return Optima(
        position, ended.point.value, ~moving, objective.degenerate(ended), np.full(len(position), steps)
    )


@doing("EM: shrinking the centres")
@np.errstate(all="ignore")
def shrink(problem: Problem, rng: np.random.Generator, options: EMOptions, plain: Maximum) -> Maximum:
    """Return the penalised fit with the best BIC, which counts only the differences that are not 0."""
    objective = EMObjective(problem, problem.table.every_row, options.trim)
    hints = starts.relaxed(problem, take(plain.candidates, slice(FINALISTS))), _screened_starts(problem, rng)
    position = np.vstack([objective.position(each) for each in hints])
    path = []
    for level, kept in PATH:
        lasso = Lasso(problem, level)
        objective = replace(objective, lasso=lasso)
        found = _iterated(objective, position, PATH_STEPS, HALVING_TOLERANCE)
        params = objective.params(found.position)
        order = found._replace(log_likelihood=found.log_likelihood - lasso.penalty(params)).order
        position = found.position[order[:kept]]
        scores = found.log_likelihood + n_shrunk(problem, params) * math.log(problem.table.size) / 2
        path.append(_OnPath(not found.degenerate[order[0]], scores[order[0]], objective, position[:1]))
    best = max(path, key=lambda each: (each.sound, each.score))
    final = _iterated(best.objective, best.position, options.max_iter, max(options.tol, FINEST)).required()
    return Maximum.of(problem, objective.params(final.position), final, final.behind, plain.iterations)
