"""An outcome's mean in each cluster, where the outcome has had no part in the clustering.

If the outcome depends on a row's values only through its cluster, its expectation given those values is the
sum of the clusters' means, weighted by the row's memberships. So a regression on the memberships estimates
the means, whatever the outcome's law. Each draw of the parameters has its own memberships, and its own
weights of the rows from the Bayesian bootstrap.

References
----------
Bakk and Kuha (2018), Two-step estimation of models between latent classes and external variables,
Psychometrika 83, for the two steps. Rubin (1981), The Bayesian bootstrap, Annals of Statistics 9.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array
from bayesmix.data.objects import as_numbers
from bayesmix.data.supervision import one_a_row
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.results.figures import figures_table, in_given_order

MAX_LEVELS = 50
JEFFREYS = (
    0.5  # rows of each level that every cluster is given, so that a level that it lacks has an interval
)
TRACE = (
    1e-3  # rows of a numeric outcome that it is given, so that one without rows gets the outcome's own law
)


class Outcomes(NamedTuple):
    """The outcomes of some rows."""

    values: Array  # (n, 1) numbers, or (n, levels) of 0 and 1; 0 where there is none
    levels: list[Any]  # none, if they are numbers
    frequency: Array  # (n,), 0 for a row without an outcome
    are_copies: bool  # whether those count rows, and are no sampling weights
    sample: Array  # (n,), or empty
    n_samples: int

    @staticmethod
    def coded(outcome: pd.Series) -> tuple[Array, list[Any]]:
        """Return the outcomes as numbers, with NaN for none, and the levels that those stand for."""
        if not outcome.notna().any():
            raise InputError("The outcome has no values.")
        if outcome.dtype.kind in "mMc":
            raise InputError(f"The outcome holds {outcome.dtype}. Give numbers, booleans or categories.")
        outcome = as_numbers(outcome) if outcome.dtype == object else outcome
        if outcome.dtype.kind in "fiub":
            numbers = outcome.to_numpy(float, na_value=np.nan)
            if np.isinf(numbers).any():
                raise InputError("The outcome has an infinite value.")
            return numbers, [False, True] if np.isin(numbers[~np.isnan(numbers)], (0, 1)).all() else []
        factor = outcome.astype("category").cat.remove_unused_categories().cat
        if len(factor.categories) > MAX_LEVELS:
            raise InputError(
                f"The outcome has {len(factor.categories)} levels, and the limit is {MAX_LEVELS}. "
                "If it is a measurement, give it as numbers."
            )
        return np.where(factor.codes < 0, np.nan, factor.codes), factor.categories.tolist()

    @classmethod
    def of_rows(cls, table: Table, coded: Array, levels: list[Any]) -> Self:
        values = coded[:, None] == np.arange(len(levels)) if levels else np.nan_to_num(coded)[:, None]
        are_copies = table.weight is None or table.copies is not None
        n_samples = len(table.coding.samples) if table.coding else 0
        frequency = table.rows.frequency * ~np.isnan(coded)
        return cls(
            values.astype(float), levels, frequency, are_copies, table.design.sample.astype(int), n_samples
        )

    @classmethod
    def of(cls, table: Table, outcome: Any) -> Self:
        column = one_a_row(table, outcome, "outcome")
        if isinstance(dtype := getattr(outcome, "dtype", None), pd.CategoricalDtype):
            column = column.astype(dtype)
        return cls.of_rows(table, *cls.coded(column))


class _Regression:
    """The sums of each draw's weighted regression. Where rows come in samples, those are reweighted."""

    def __init__(self, draws: int, clusters: int, first: Outcomes, rng: np.random.Generator) -> None:
        self.rng = rng
        self.levels = first.levels
        self.gram = np.zeros((draws, clusters, clusters))
        self.crossed = np.zeros((draws, clusters, first.values.shape[1]))
        self.of_samples = rng.exponential(size=(draws, first.n_samples))
        self.sizes = np.zeros((max(first.n_samples, 1), clusters))
        self.squared_sizes = np.zeros(clusters)
        self.examples: list[Array] = []

    def add(self, membership: Array, outcomes: Outcomes, rows: slice) -> None:
        frequency = outcomes.frequency[rows]
        values = outcomes.values[rows]
        shape = len(membership), len(frequency)
        mean = membership.mean(axis=0)
        if outcomes.n_samples:
            weight = self.of_samples[:, outcomes.sample[rows]] * frequency
            np.add.at(self.sizes, outcomes.sample[rows], (mean * frequency).T)
        else:
            copies = outcomes.are_copies
            weight = (
                self.rng.gamma(frequency, size=shape) if copies else self.rng.exponential(frequency, shape)
            )
            self.sizes += mean @ frequency
            self.squared_sizes += mean @ (frequency if copies else frequency**2)
        weighted = membership * weight[:, None]
        self.gram += weighted @ membership.mT
        self.crossed += weighted @ values
        self.examples.append(values[frequency > 0])

    def _units(self) -> Array:
        """Count each cluster's independent rows or samples, as Kish does."""
        squares = (self.sizes**2).sum(axis=0) if self.of_samples.size else self.squared_sizes
        return self.sizes.sum(axis=0) ** 2 / (squares + 1e-300)

    def means(self) -> Array:
        """Return draws (S, clusters, levels or 1)."""
        rng = self.rng
        if self.levels:
            added = rng.gamma(JEFFREYS, size=self.crossed.shape)
            rows = added.sum(axis=2, keepdims=True)
        else:
            rows = np.full(self.crossed.shape, TRACE)
            added = rows * rng.choice(np.concatenate(self.examples)[:, 0], rows.shape)
        means = np.linalg.solve(self.gram + rows * np.eye(rows.shape[1]), self.crossed + added)
        if (
            self.of_samples.size or not self.levels
        ):  # the bootstrap of a few units is narrower than Student's t
            units = self._units()
            stretch = np.sqrt((units + 1) / rng.chisquare(np.maximum(units - 1, 1), means.shape[:2]))
            middle = np.median(means, axis=0)
            means = middle + (means - middle) * stretch[..., None]
        if self.levels:
            means = means.clip(0, 1)
            means /= means.sum(axis=2, keepdims=True)
        return means


def relation(
    parts: Iterable[tuple[Iterable[Array], Outcomes]], classes: Array, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Tabulate the means, from memberships (S, clusters, rows) in consecutive blocks of each part."""
    regression = None
    for blocks, outcomes in parts:
        start = 0
        for membership in blocks:
            regression = regression or _Regression(len(membership), len(classes), outcomes, rng)
            regression.add(membership, outcomes, slice(start, start := start + membership.shape[2]))
    assert regression
    means = regression.means()
    levels = regression.levels
    draws = {("proportion" if levels else "mean", name): means[:, k] for k, name in enumerate(classes)}
    for first, second in combinations(range(len(classes)), 2):
        draws["difference", f"{classes[second]} - {classes[first]}"] = means[:, second] - means[:, first]
    if not levels or levels == [False, True]:
        index = in_given_order(list(draws), ["quantity", "cluster"])
        return figures_table(index, np.column_stack([each[:, -1] for each in draws.values()]), 0, prob)
    index = in_given_order(
        [(*key, level) for key in draws for level in levels], ["quantity", "cluster", "level"]
    )
    return figures_table(index, np.hstack(list(draws.values())), 0, prob)
