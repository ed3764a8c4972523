"""Missing cells, filled in with their uncertainty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params, at_most, draw_labels, log_sum_exp
from bayesmix.data.convert import like_input
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import conditional_draws, draw_items

LEVEL_DRAWS = 50  # that a level's probability is averaged over
CELLS_AT_ONCE = 2**22


def _figures(draws: Array, quantiles: list[float], method: Any = "linear") -> Array:
    return np.array([*np.quantile(draws, quantiles, axis=0, method=method), draws.std(axis=0, ddof=1)])


def _of_values(
    problem: Problem,
    params: Params,
    rows: Rows,
    table: Table,
    quantiles: list[float],
    rng: np.random.Generator,
) -> Array:
    """Return the quantiles and the sd (4, n, p) of each continuous cell."""
    missing = np.isnan(rows.values)
    figures = np.array([table.given_values] * 3 + [np.zeros(missing.shape)])
    incomplete = np.flatnonzero(missing.any(axis=1))
    step = max(CELLS_AT_ONCE // (len(params["weight"]) * max(rows.p, 1)), 1)
    for start in range(0, len(incomplete), step):
        chosen = incomplete[start : start + step]
        draws = conditional_draws(problem, params, rows[chosen], rng, completed=True)["rows"]
        draws = table.in_given_units(np.clip(draws, *problem.table.ends))
        figures[:, chosen] = np.where(missing[chosen], _figures(draws, quantiles), figures[:, chosen])
    return figures


def _level_probabilities(problem: Problem, params: Params, rows: Rows, j: int, n_levels: int) -> Array:
    """Return the probability (levels, n) of each level of item j, from the densities with it filled in."""
    densities = []
    for level in range(n_levels):
        items = np.where(np.arange(rows.items.shape[1]) == j, level, rows.items)
        densities.append(
            problem.likelihood.averaged(replace(rows, items=items), at_most(params, LEVEL_DRAWS))[0]
        )
    return np.exp(densities - log_sum_exp(np.array(densities)))


def _of_item(
    problem: Problem, params: Params, rows: Rows, j: int, quantiles: list[float], rng: np.random.Generator
) -> Array:
    """Return the quantiles and the sd (4, n) of an item. Levels have no sd; unordered ones, no interval."""
    assert problem.items
    item = problem.items.schema.items[j]
    figures = np.array([rows.items[:, j]] * 3 + [np.zeros(len(rows))])
    missing = np.flatnonzero(np.isnan(rows.items[:, j]))
    n_draws = len(params["weight"])
    step = max(CELLS_AT_ONCE // (n_draws * problem.items.work), 1)
    for start in range(0, len(missing), step):
        chosen = missing[start : start + step]
        own = rows[chosen]
        if not item.levels:
            group = draw_labels(problem.likelihood.by_row(own, params)[1], rng)
            draw, row = np.indices(group.shape).reshape(2, -1)
            cells = draw_items(problem, params, draw, group.ravel(), own.design[row], rng)
            figures[:, chosen] = _figures(cells[:, j].reshape(group.shape), quantiles, "inverted_cdf")
            continue
        probability = _level_probabilities(problem, params, own, j, len(item.levels))
        figures[:, chosen] = np.nan
        if item.kind == "categorical":
            figures[0, chosen] = probability.argmax(axis=0)
        else:
            figures[:3, chosen] = [(probability.cumsum(axis=0)[:-1] < each).sum(axis=0) for each in quantiles]
    return figures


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
    ) -> Imputation:
        quantiles = [0.5, (1 - prob) / 2, (1 + prob) / 2]
        measured = _of_values(problem, params, rows, table, quantiles, rng)
        items: list[list[Any]] = [[], [], [], []]
        for j, item in enumerate(table.schema.items if table.schema else ()):
            *codes, sd = _of_item(problem, params, rows, j, quantiles, rng)
            for own, column in zip(items, [*map(item.decoded, codes), sd]):
                own.append(column)
        return cls(*(like_input(table, values, table.index, own) for values, own in zip(measured, items)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.filled, dtype=dtype)
