"""Missing cells, filled in with their uncertainty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Params
from bayesmix.data.convert import like_input
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import conditional_draws


@dataclass(frozen=True, eq=False)
class Imputation:
    """Tables in the form of the input. A cell that was present keeps its value, and has an `sd` of 0."""

    filled: Any  # with predictive medians, which exist whatever the tails
    lower: Any
    upper: Any
    sd: Any

    @classmethod
    def of(
        cls, problem: Problem, params: Params, rows: Rows, table: Table, prob: float, rng: np.random.Generator
    ) -> "Imputation":
        missing = np.isnan(rows.values)
        figures = np.array([rows.values] * 3 + [np.zeros(missing.shape)])
        incomplete = np.flatnonzero(missing.any(axis=1))
        step = max(2**22 // (len(params["weight"]) * rows.p), 1)
        for start in range(0, len(incomplete), step):
            chosen = incomplete[start : start + step]
            draws = conditional_draws(problem, params, rows[chosen], rng, completed=True)["rows"]
            draws = np.clip(draws, *problem.table.ends)
            found = [
                *np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=0),
                draws.std(axis=0, ddof=1),
            ]
            figures[:, chosen] = np.where(missing[chosen], found, figures[:, chosen])
        return cls(*(like_input(table, figure, table.index) for figure in figures))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.filled, dtype=dtype)
