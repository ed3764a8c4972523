"""How far each column differs between a candidate's clusters, given its relevant columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import TINY, Array, log_sum_exp
from bayesmix.selection.columns.mixtures import Scored
from bayesmix.selection.columns.parts import Columns
from bayesmix.selection.columns.regressions import Regressions, gain_of_regression, residuals


@dataclass(frozen=True, eq=False)
class Contrasts:
    """The figures come from regressions on the memberships, and so need no further fit."""

    regressions: Regressions
    scored: Scored

    @cached_property
    def _shares(self) -> Array:
        membership = self.scored.membership
        return (membership - membership.mean(axis=1, keepdims=True)).T

    def _errors(self, j: int, parents: Columns) -> tuple[Array, Array]:
        """Return a column and the memberships, less their regressions on its parents."""
        design = self.regressions.design(parents)
        return residuals(self.regressions.design([j]), design), residuals(self._shares, design)

    def _by_bic(self, response: Array, shares: Array) -> float:
        """Return the log Bayes factor of a mean for each cluster, as BIC has it."""
        count = (shares.shape[1] - 1) * response.shape[1]
        return len(response) * gain_of_regression(response, shares) - self.regressions.penalty * count

    def _conjugate(self, j: int, parents: Columns) -> float:
        """Return that factor exactly, for means that are normal with the errors' sd."""
        errors, shares = self._errors(j, parents)
        precision = np.eye(shares.shape[1]) + shares.T @ shares
        crossed = shares.T @ errors[:, 0]
        explained = crossed @ np.linalg.solve(precision, crossed) / (np.sum(errors**2) + TINY)
        return float(-len(errors) * np.log1p(-explained) - np.linalg.slogdet(precision)[1]) / 2

    def correction(self, j: int) -> float:
        """Return what BIC's log factor for a continuous column's means is out by.

        Where the other columns foretell the cluster, the rows say far less of this one's means than BIC takes
        them to, and it drops useful columns. Nor need a column depend on all the others: both hypotheses are
        averaged over its having no parents, a few, and all.
        """
        regressions = self.regressions
        if j in regressions.parts.items or not regressions.dense:
            return 0.0
        others = self.scored.columns - {j}
        choices = list({frozenset(), regressions.parents(j, others), others})
        alike = np.array([regressions.linear_gain(j, parents) for parents in choices])
        apart = alike + [self._conjugate(j, parents) for parents in choices]
        return float(log_sum_exp(apart) - log_sum_exp(alike)) - self._by_bic(*self._errors(j, others))

    def rough_log_factor(self, j: int) -> float:
        """Guess the log Bayes factor of a column's relevance, from its means and its spread."""
        errors, shares = self._errors(j, self.scored.columns - {j})
        factor = self._by_bic(errors, shares) + self.correction(j)
        if j in self.regressions.parts.items:
            return factor
        return factor + max(self._by_bic(np.abs(errors) - np.abs(errors).mean(), self._shares), 0)
