"""The model of a column that does not carry the clusters: a regression on those that do."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import TINY, Array, take
from bayesmix.data.table import Table
from bayesmix.errors import FitError
from bayesmix.inference.em import starts
from bayesmix.inference.em.screening import screening_fit
from bayesmix.model.statement import Statement
from bayesmix.selection.columns.mixtures import ROUGH
from bayesmix.selection.columns.parts import Columns, Parts

QUARTERS = 4  # a count is regressed through its quartiles
LEAST_VARIANCE = 1e-12  # of a residual, over the column's own


def residuals(response: Array, regressors: Array) -> Array:
    return response - regressors @ np.linalg.lstsq(regressors, response, rcond=1e-9)[0]


def gain_of_regression(response: Array, regressors: Array) -> float:
    """Return what regressors gain in normal log-likelihood, for each row. All columns are centred."""
    floor = np.diag(LEAST_VARIANCE * np.vecdot(response.T, response.T) + TINY)
    before, after = (
        np.linalg.slogdet(each.T @ each + floor)[1] for each in (response, residuals(response, regressors))
    )
    return float(before - after) / 2


def _joined(features: list[Array], columns: Iterable[int]) -> Array:
    return np.hstack([features[0][:, :0], *(features[j] for j in sorted(columns))])


@dataclass(eq=False)
class Regressions:
    parts: Parts
    laws: tuple[str, ...]  # the families that a continuous column's errors may have, beside the normal
    dense: bool  # whether continuous columns all depend on one another, as they do within a component
    rng: np.random.Generator
    _gains: dict[tuple[int, Columns], float] = field(default_factory=dict)
    _margins: dict[int, float] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return self.parts.whole.n

    @property
    def penalty(self) -> float:
        """BIC's penalty for one parameter."""
        return math.log(self.n) / 2

    @cached_property
    def _reduced(self) -> list[Array]:
        """Features with the same cross products as the table's, in as few rows as columns."""
        features = self.parts.features
        root = np.linalg.qr(np.hstack(features), mode="r")
        return np.split(root, np.cumsum([own.shape[1] for own in features])[:-1], axis=1)

    def design(self, columns: Iterable[int]) -> Array:
        """Return some columns as standardised regressors (n, f)."""
        return _joined(self.parts.features, columns)

    def linear_gain(self, j: int, parents: Iterable[int]) -> float:
        """Return what a column gains in score by a linear regression with normal errors."""
        response = self._reduced[j]
        regressors = _joined(self._reduced, parents)
        return (
            self.n * gain_of_regression(response, regressors)
            - self.penalty * regressors.shape[1] * response.shape[1]
        )

    def parents(self, j: int, among: Columns, forced: Columns = frozenset(), hurdle: float = 0.0) -> Columns:
        """Choose a column's regressors stepwise. Each must gain `hurdle` beyond BIC's penalty."""

        def score(parents: Columns) -> float:
            return self.linear_gain(j, parents) - hurdle * len(parents)

        chosen = forced
        while (best := max([chosen, *(chosen ^ {i} for i in sorted(among - forced))], key=score)) != chosen:
            chosen = best
        return chosen

    @np.errstate(all="ignore")
    def _of_one_component(self, table: Table, family: str) -> float:
        """Score one component of a family."""
        problem = Statement(family, 1).problem(table)
        with suppress(FitError):
            found = screening_fit(problem, self.rng, ROUGH, starts.fresh(problem, table.fitted, 2, self.rng))
            sums = problem.likelihood.sums(table.fitted, take(found.candidates, slice(1)))
            return -math.inf if found.degenerate else problem.bic_score(sums.log_likelihood[0])
        return -math.inf

    def _normal(self, values: Array) -> float:
        return float(-self.n / 2 * np.log(2 * np.pi * np.e * values.var()) - 2 * self.penalty)

    def _margin(self, j: int) -> float:
        """Score a column by itself, as normal if it is continuous."""
        if j not in self._margins:
            discrete = j in self.parts.items
            self._margins[j] = (
                self._of_one_component(self.parts.table([j]), "normal")
                if discrete
                else self._normal(self.parts.cells(j))
            )
        return self._margins[j]

    def _gain_of_own_law(self, j: int, parents: Columns) -> float:
        """Return what a continuous column's errors gain by being other than normal."""
        cells = self.parts.cells(j)
        errors = residuals(cells - cells.mean(), self.design(parents))
        if not self.laws or errors.var() < LEAST_VARIANCE * cells.var():
            return 0.0
        table = replace(self.parts.table([j]), values=errors[:, None])
        return max(
            max(self._of_one_component(table, family) for family in self.laws) - self._normal(errors), 0.0
        )

    def _gain_of_logits(self, j: int, parents: Columns) -> float:
        """Return what a discrete column gains in score by a multinomial logistic regression."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        cells = self.parts.cells(j)
        if not self.parts.items[j].levels:
            cells = np.searchsorted(np.quantile(cells, np.arange(1, QUARTERS) / QUARTERS), cells)
        levels = pd.factorize(cells)[0]
        if not (parents and levels.max()):
            return 0.0
        design = self.design(parents)
        fitted = LogisticRegression(max_iter=1000).fit(design, levels).predict_proba(design)
        gain = np.log(fitted[np.arange(self.n), levels] * self.n / np.bincount(levels)[levels]).sum()
        return max(float(gain - self.penalty * design.shape[1] * levels.max()), 0.0)

    def score(self, j: int, given: Columns) -> float:
        """Return the approximate log evidence of a column, given others."""
        discrete = j in self.parts.items
        parents = self.parents(j, given)
        if (j, parents) not in self._gains:
            self._gains[j, parents] = (self._gain_of_logits if discrete else self._gain_of_own_law)(
                j, parents
            )
        score = self._margin(j) + self._gains[j, parents]
        if discrete:
            return score
        if self.dense:
            parents = self.parents(j, given, forced=given.difference(self.parts.items))
        return score + self.linear_gain(j, parents)

    def chain(self, columns: Columns, given: Columns) -> float:
        """Score some columns given others, each also given those before it."""
        ordered = sorted(columns)
        return sum(self.score(j, given.union(ordered[:at])) for at, j in enumerate(ordered))
