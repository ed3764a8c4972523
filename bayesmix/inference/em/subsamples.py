"""The rows that a search works on before it takes them all."""

import numpy as np

from bayesmix.data.rows import Rows
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem

SAMPLE_SIZES = (1500, 10_000)  # rows for a race's first heat and for its later ones
SWEEP_BUDGET = 2e7  # nanoseconds


def subsample(rows: Rows, size: int, problem: Problem, rng: np.random.Generator) -> Rows:
    """With a few rows of every known class, however rare."""
    size = max(size, 10 * problem.n_components * max(problem.rows_each, 10))
    if 1.5 * size >= len(rows):
        return rows
    classes = [np.flatnonzero(rows.label == k)[: 2 * rows.p + 5] for k in range(len(problem.table.classes))]
    return rows[np.unique(np.concatenate([rng.choice(len(rows), size, replace=False), *classes]))]


def affordable(problem: Problem) -> int:
    """The rows for a race's later heats: fewer where the density is slow."""
    rows = problem.table.fitted
    return int(
        np.clip(
            SWEEP_BUDGET * len(rows) / likelihood.cost(problem.family, rows, problem.n_components),
            *SAMPLE_SIZES,
        )
    )
