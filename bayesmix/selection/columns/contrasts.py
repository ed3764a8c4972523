"""How far each column differs between a candidate's clusters, given its relevant columns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import Array, log_sum_exp
from bayesmix.selection.columns.mixtures import Scored
from bayesmix.selection.columns.regressions import Regressions, gain_of_regression, residuals


@dataclass(frozen=True, eq=False)
class Contrasts:
    """The figures come from regressions on the memberships, and so need no further fit."""

    regressions: Regressions
    scored: Scored

    @cached_property
    def _shares(self) -> Array:
        membership = self.scored.membership
        return (membership - membership.mean(axis=1, keepdims=True))[1:].T

    def _errors(self, j: int, values: Array) -> Array:
        return residuals(values, self.regressions.design(self.scored.columns - {j}))

    def _of_level(self, j: int) -> tuple[float, int]:
        """Return the log-likelihood that a column gains by a level for each cluster, and the parameters."""
        errors = self._errors(j, self.regressions.design([j]))
        gain = self.regressions.n * gain_of_regression(errors, self._errors(j, self._shares))
        return gain, self._shares.shape[1] * errors.shape[1]

    @cached_property
    def _of_relevant(self) -> dict[int, tuple[float, int]]:
        return {j: self._of_level(j) for j in self.scored.columns}

    def refund(self, j: int) -> float:
        """Return what BIC overcharges a column for its levels, in log evidence.

        BIC expects differences as large as the column's own spread. Given many others they are far smaller.
        So this column's are expected to be like those of any other relevant column, or as BIC has them.
        Each size is a g-prior, whose g is the variance of a difference over that of its estimate.
        """
        n = self.regressions.n
        gain, count = self._of_relevant.get(j) or self._of_level(j)
        others = [2 * own / size - 1 for i, (own, size) in self._of_relevant.items() if i != j]
        g = np.clip([*others, n], 1, n)
        log_factors = -count / 2 * np.log1p(g) - gain / (1 + g)
        return float(log_sum_exp(log_factors) - math.log(len(g)) - log_factors[-1])

    def rough_log_factor(self, j: int) -> float:
        """Guess the log Bayes factor of a column's relevance, from its level and its spread."""
        regressions = self.regressions
        gain, count = self._of_relevant.get(j) or self._of_level(j)
        charge = regressions.charge * count
        if j not in regressions.parts.items:
            sizes = np.abs(self._errors(j, regressions.design([j])))
            gain += max(regressions.n * gain_of_regression(sizes - sizes.mean(), self._shares) - charge, 0)
        return gain - charge + self.refund(j)
