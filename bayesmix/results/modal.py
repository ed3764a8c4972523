"""A result as one estimate for each mode of the posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from bayesmix._utils.arrays import Params
from bayesmix.errors import FitError
from bayesmix.posterior import evidence, modes
from bayesmix.posterior.diagnostics import Diagnostics
from bayesmix.results.estimate import Estimate
from bayesmix.results.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Modal:
    """A point fit counts as one mode.

    Where the posterior has several `modes`, `params`, `idata`, `summary` and `diagnostics` describe the
    leading one. Memberships, densities and criteria use them all.
    """

    estimates: tuple[Estimate, ...]  # one for each mode, the most probable first
    method: str
    fallback: str | None = None

    @property
    def params(self) -> Params:
        """Arrays by name that together are one good fit: of a posterior, the median in its coordinates."""
        return self.estimates[0].params

    @property
    def posterior(self) -> Posterior | None:
        return self.estimates[0].posterior

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Its `ok` says whether the fit converged, and its fields hold the figures."""
        return modes.overall([each.diagnostics for each in self.estimates], self._shares)

    @property
    def collapsed(self) -> bool:
        """Whether this is a point with a degenerate component, which no criterion may put first."""
        return getattr(self.diagnostics, "degenerate", False)

    @property
    def _shares(self) -> list[float]:
        return [each.probability for each in self.estimates]

    @property
    def probability(self) -> float:
        """The share of the posterior that this fit holds, which is 1 unless it is one of the `modes`."""
        return self._shares[0] if len(self.estimates) == 1 else 1.0

    @cached_property
    def _each_mode(self) -> tuple[Self, ...]:
        return tuple(replace(self, estimates=(each,)) for each in self.estimates)

    @property
    def modes(self) -> tuple[Self, ...]:
        """Each mode of the posterior as a fit of its own, with its `probability`, most probable first."""
        return self._each_mode if len(self.estimates) > 1 else (self,)

    @property
    def mode_note(self) -> str:
        """What a table or picture must say if it shows one mode among several; else an empty string."""
        if self._shares == [1]:
            return ""
        probability = self._shares[0]
        shown = f"{probability:.2g}" if probability < 0.99 else f"{probability:.3f}"
        return f"One mode of the posterior, with probability {shown}"

    def _of_one_mode(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put the note in the name of the columns, which is printed with any part of the table."""
        return table.rename_axis(columns=self.mode_note) if self.mode_note else table

    @cached_property
    def draws(self) -> Params:
        """Equally probable parameters from every mode, the draw first. A single point is a batch of one."""
        return modes.pooled([each.draws for each in self.estimates], self._shares)

    def _needing_draws(self) -> Posterior:
        if self.posterior is None:
            reason = (
                self.fallback
                or f"A fit by {self.method.upper()} is a single point; use method='nuts' or 'advi'."
            )
            raise FitError(f"This fit has no draws. {reason}")
        return self.posterior

    @property
    def _known_integral(self) -> evidence.LogIntegral | None:
        """The integral of the posterior density, if it was found in weighing the modes."""
        masses = [each.posterior.mass for each in self.estimates if each.posterior and each.posterior.mass]
        return evidence.combined(masses)[0] if masses else None
