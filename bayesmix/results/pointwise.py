"""Each row's log-likelihood under each draw."""

import math
from collections.abc import Iterator

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.data.rows import Rows
from bayesmix.model import point_masses
from bayesmix.model.problem import Problem
from bayesmix.posterior.evidence import LogIntegral

BLOCK = 2**21  # draws times rows that are held at once
CORRECTING_DRAWS = 8  # the finer rule is slow, and its difference barely changes from draw to draw


def scored_rows(problem: Problem) -> Rows:
    """Return the rows that have a term, with their own weights."""
    table = problem.table.in_memory("The pointwise log-likelihood")
    return table.observed[table.scored]


def log_likelihoods(problem: Problem, rows: Rows, draws: Params) -> Array:
    """Return the terms (draws, rows) of one copy of each row."""
    of_mixture = problem.likelihood.pointwise(rows, draws)
    if problem.table.transforms:
        of_mixture += problem.table.log_jacobian(rows)
    return point_masses.log_densities(problem.table, rows.values, draws, of_mixture)


def in_blocks(problem: Problem, rows: Rows, draws: Params) -> Iterator[Array]:
    """Yield `log_likelihoods` for consecutive blocks of rows."""
    step = max(BLOCK // len(draws["weight"]) // 32, 2) * 32
    return (
        log_likelihoods(problem, rows[start : start + step], draws) for start in range(0, len(rows), step)
    )


def integration_gaps(problem: Problem, draws: Params, rows: Rows) -> Array:
    """Return how far any finer rule's log density is above the usual one's, for a few draws (draws, n)."""
    likelihood = problem.likelihood
    if not likelihood.is_numerical(rows):
        return np.zeros((2, len(rows)))
    few = take(draws, np.linspace(0, len(draws["weight"]) - 1, CORRECTING_DRAWS).astype(int))
    return likelihood.finer.by_row(rows, few)[0] - likelihood.by_row(rows, few)[0]


def corrected(problem: Problem, draws: Params, total: LogIntegral) -> LogIntegral:
    """Add to the sampler's integral the point masses, the Jacobian, and what the finer rule would change."""
    table = problem.table
    rows = table.rows[table.scored]
    gaps = integration_gaps(problem, draws, rows) * rows.frequency * table.size / rows.frequency.sum()
    error = math.hypot(
        total.error,
        gaps.sum(axis=1).std(ddof=1) / math.sqrt(len(gaps)),
        problem.likelihood.integration_error(rows, gaps[0].sum(), gaps[0] @ gaps[0]),
    )
    value = (
        total.log
        + float(gaps.sum(axis=1).mean())
        + point_masses.log_evidence(table)
        + table.total_log_jacobian
    )
    return total._replace(log=value, error=error)
