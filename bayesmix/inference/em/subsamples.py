"""The rows that a search works on before it takes them all."""

import numpy as np

from bayesmix.data.rows import Rows
from bayesmix.model.problem import Problem

SAMPLE_SIZES = (1500, 10_000)  # rows for the first round of halving, and for the later ones
SWEEP_BUDGET = 2e8  # operations in a sweep, of which a search makes thousands
# Each component gets this many times the rows that fix it, so that a small one still has enough.
ROWS_MARGIN = 10
MIN_ROWS_EACH = 10
ROWS_EACH_SHIFT = 15  # for each component in each sample, or their shifts would fit chance
WORTH_SAMPLING = 1.5  # a sample must be this many times smaller than the table to repay a second ascent


def subsample(rows: Rows, size: int, problem: Problem, rng: np.random.Generator) -> Rows:
    """Choose random rows, with a few rows of every known class, however rare."""
    size = max(size, ROWS_MARGIN * problem.n_components * max(problem.degeneracy.rows_each, MIN_ROWS_EACH))
    size = max(
        size, ROWS_EACH_SHIFT * problem.n_components * problem.space.em_layout.sizes.get("sample_id", 0)
    )
    if WORTH_SAMPLING * size >= len(rows):
        return rows
    classes = [np.flatnonzero(rows.label == k)[: 2 * rows.p + 5] for k in range(len(problem.table.classes))]
    return rows[np.unique(np.concatenate([rng.choice(len(rows), size, replace=False), *classes]))]


def affordable(problem: Problem) -> int:
    """Count the rows for the later rounds of halving: fewer where the density is slow."""
    rows = problem.table.fitted
    return int(
        np.clip(
            SWEEP_BUDGET * len(rows) / problem.likelihood.work(rows, problem.n_components),
            *SAMPLE_SIZES,
        )
    )
