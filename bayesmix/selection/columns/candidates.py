"""Comparing two sets of relevant columns as models of the whole table.

A candidate is a mixture of its columns, times a regression of each other column on those. Columns that
neither of two candidates has are modelled alike by both, given the rest, and so drop out of their odds.

References
----------
Raftery and Dean (2006), Variable selection for model-based clustering, JASA 101.
"""

import math
from dataclasses import dataclass

from bayesmix.selection.columns.mixtures import Mixtures, Scored
from bayesmix.selection.columns.parts import Columns
from bayesmix.selection.columns.regressions import Regressions


@dataclass(frozen=True, eq=False)
class Candidates:
    mixtures: Mixtures
    regressions: Regressions

    @property
    def every(self) -> Columns:
        return frozenset(range(len(self.mixtures.parts)))

    def log_factor(self, one: Scored, other: Scored) -> float:
        """Return the approximate log Bayes factor of one candidate over another."""
        if not math.isfinite(one.score) or not math.isfinite(other.score):
            return math.inf if math.isfinite(one.score) else -math.inf
        chain = self.regressions.chain
        ours = one.score + chain(other.columns - one.columns, one.columns)
        return ours - other.score - chain(one.columns - other.columns, other.columns)

    def toggled(self, current: Scored, j: int) -> Scored:
        """Score the candidate with one column more or fewer."""
        return self.mixtures.of(current.columns ^ {j}, current)
