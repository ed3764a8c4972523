"""Each row's log-likelihood under each draw."""

from collections.abc import Iterator

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data import heaps
from bayesmix.data.rows import Rows
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem

BLOCK = 2**21  # draws times rows that are held at once


def scored_rows(problem: Problem) -> Rows:
    """Return the rows that have a term, with their own weights."""
    table = problem.table.in_memory("The pointwise log-likelihood")
    return table.observed[table.scored]


def log_likelihoods(problem: Problem, rows: Rows, draws: Params) -> Array:
    """Return the terms (draws, rows) of one copy of each row."""
    of_mixture = likelihood.pointwise(problem.family, rows, draws)
    return heaps.log_densities(problem.table, rows.values, draws, of_mixture)


def in_blocks(problem: Problem, rows: Rows, draws: Params) -> Iterator[Array]:
    """Yield `log_likelihoods` for consecutive blocks of rows."""
    step = max(BLOCK // len(draws["weight"]) // 32, 2) * 32
    return (
        log_likelihoods(problem, rows[start : start + step], draws) for start in range(0, len(rows), step)
    )


def for_arviz(problem: Problem, draws: Params) -> Array:
    """ArviZ knows no weights, so a row with a frequency has a term for each copy."""
    rows = scored_rows(problem)
    terms = log_likelihoods(problem, rows, draws)
    return np.repeat(terms, rows.weight.astype(int), axis=1) if len(rows.weight) else terms
