"""What any mixture's draws give beside labels: outcomes, criteria, a tree for ArviZ, and a display."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, Seed, evenly
from bayesmix.errors import InputError
from bayesmix.inference.runtime import generator
from bayesmix.posterior import criteria
from bayesmix.results.estimate import describe_mode
from bayesmix.results.idata import MAX_POINTWISE
from bayesmix.results.labels import AVERAGING_WORK, Indexed, Labels
from bayesmix.results.outcomes import Outcomes, relation
from bayesmix.results.palette import colour

if TYPE_CHECKING:
    import xarray as xr

RELATED_DRAWS = 400, 2000  # the least and the most, which give an end of an interval to 0.1 and 0.05 sds
LARGEST_POINTWISE = 2_000_000_000  # draws times rows that are held on request


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Clustering[R: Indexed](Labels[R]):
    """The part of a result that does not depend on the model."""

    holds_log_likelihood: bool = False

    @abstractmethod
    def _log_likelihoods(self, draws: Params) -> Array:
        """Return the terms (draws, rows) of one copy of each row that has one."""

    @abstractmethod
    def _term_moments(self) -> criteria.TermMoments:
        """Summarise `_log_likelihoods` over all the draws, in bounded memory."""

    @abstractmethod
    def _tree(self, log_likelihood: Array | None) -> "xr.DataTree": ...

    @abstractmethod
    def log_evidence(self) -> criteria.Evidence:
        """Return the log marginal likelihood, in the data's units. Higher is better."""

    @property
    def _term_corrections(self) -> Array | float:
        """What to add to each row's log-likelihood, where that is a numerical integral."""
        return 0.0

    @property
    def has_pointwise(self) -> bool:
        """Whether there are draws of each row's log-likelihood, which WAIC and LOO need."""
        return self.posterior is not None and not self.table.distributed

    @property
    def other_data(self) -> str:
        """A digest of what the model explains beside `table`, if there is anything."""
        return ""

    @property
    def _mode_notes(self) -> list[str]:
        notes = [f"{self.mode_note}, is shown."] if self.mode_note else []
        leader, *rivals = self.modes
        for number, mode in enumerate(rivals, 1):
            moved = int((mode._own_codes != leader._own_codes).sum())
            notes.append(describe_mode(number, mode.probability, moved, mode.draws, leader.draws))
        return notes

    # Outcomes

    @property
    def plausible(self) -> Params:
        """Draws that show how sure the parameters are."""
        return self.draws

    def _with_outcome(self, outcome: Any) -> Iterator[tuple[R, Outcomes]]:
        """Yield the fitted rows in parts, each with its outcomes."""
        yield self._own_rows, Outcomes.of(self.table, outcome)

    def relate(self, outcome: Any, prob: float = 0.9, seed: Seed = 0) -> pd.DataFrame:
        """Estimate an outcome in each cluster, allowing for the doubt about who belongs to it.

        Parameters
        ----------
        outcome
            Numbers, booleans or categories, one for each fitted row. Rows without one are left out.

        Returns
        -------
        DataFrame
            Each cluster's ``"mean"`` or ``"proportion"``, and each pair's ``"difference"``, with an
            `estimate`, its `sd`, and a `prob` interval's `lower` and `upper`. The index is the quantity
            and the cluster, and then the level if the outcome is categories.
        """
        check_between("prob", prob, 0, 1)
        affordable = (
            AVERAGING_WORK
            / self._work(self._own_rows)
            * self.table.n
            / (self.table.distributed or self.table).n
        )
        draws = evenly(self.plausible, int(np.clip(affordable, *RELATED_DRAWS)))
        parts = ((self._each_draw(rows, draws), outcomes) for rows, outcomes in self._with_outcome(outcome))
        return relation(parts, self.classes, prob, generator(seed))

    # Criteria, and ArviZ

    @property
    def _frequency(self) -> Array:
        return self.table.frequency[self.table.scored]

    def waic(self) -> criteria.Elpd:
        """Return the expected log predictive density by WAIC (Watanabe 2010). Higher is better."""
        return self._waic

    @cached_property
    def _waic(self) -> criteria.Elpd:
        self._needing_draws()
        return criteria.waic(self._term_moments(), self._frequency, self._term_corrections)

    def loo(self) -> criteria.Elpd:
        """Return the same by Pareto-smoothed leave-one-out cross-validation (Vehtari et al. 2017)."""
        return self._loo

    @cached_property
    def _loo(self) -> criteria.Elpd:
        chains = self._needing_draws().chains if len(self.estimates) == 1 else 1
        self._check_terms(self.table.in_memory("LOO").n)
        terms = self._log_likelihoods(self.draws)
        return criteria.loo(terms, self.draws, chains, self._frequency, self._term_corrections)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The posterior for ArviZ. It may lack `log_likelihood`: see `with_log_likelihood`."""
        posterior = self._needing_draws()
        wanted = self.holds_log_likelihood or posterior.size * self.table.frequency.sum() <= MAX_POINTWISE
        possible = self.has_pointwise and self.table.has_frequencies
        tree = self._tree(self._log_likelihoods(posterior.params) if wanted and possible else None)
        if self.mode_note:
            tree.attrs["note"] = tree["posterior"].attrs["note"] = self.mode_note
        return tree

    def _check_terms(self, rows: float) -> None:
        if (terms := self._needing_draws().size * rows) > LARGEST_POINTWISE:
            raise InputError(
                f"The pointwise log-likelihood would take {8e-9 * terms:.0f} GB. Fit with fewer draws."
            )

    def with_log_likelihood(self) -> Self:
        """Return the same fit, whose `idata` has the `log_likelihood` group even if it is large."""
        table = self.table.in_memory("The pointwise log-likelihood")
        self._check_terms(table.frequency.sum())
        if not table.has_frequencies:
            raise InputError("ArviZ cannot weight the rows' terms by fractions. Use fit.loo() or fit.waic().")
        return replace(self, holds_log_likelihood=True)

    # Printing

    @property
    @abstractmethod
    def _description(self) -> display.Description: ...

    @property
    def _colours(self) -> list[str]:
        return [colour(cluster) for cluster in range(self.n_clusters)]

    def __repr__(self) -> str:
        return str(self._description)

    def _repr_html_(self) -> str:
        title, cells, notes, verdict = self._description
        good = self.diagnostics.ok and not self.fallback
        plain = self.diagnostics.in_plain_words if good else "Do not rely on this fit as it stands."
        return display.card(title, cells, notes, (good, plain, verdict), self._colours)
