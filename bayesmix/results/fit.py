"""`Fit`: what every method returns."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Params, concatenate, take
from bayesmix.data import heaps
from bayesmix.errors import FitError, InputError
from bayesmix.inference.diagnostics import Diagnostics
from bayesmix.inference.em.rivals import Rival
from bayesmix.model.centred import LONGEST_SLANT
from bayesmix.model.priors import Priors
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.results import criteria, report
from bayesmix.results.laplace import Laplace, standard_error
from bayesmix.results.maximum import MaximumLikelihood
from bayesmix.results.moments import moments_table
from bayesmix.results.palette import colour
from bayesmix.results.posterior import LARGEST_POINTWISE, MAX_POINTWISE, Posterior
from bayesmix.results.predictive import Predictive, at_most, evenly
from bayesmix.schema.scales import reported

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictive):
    """A fitted mixture.

    Attributes
    ----------
    model
        The `Mixture` that was fitted.
    method
        The method that gave this fit.
    params
        Arrays by name, component first and in the data's units, that together are one good fit. For
        a posterior it is the median in the sampler's coordinates.
    diagnostics
        Its `ok` says whether the fit converged, and its fields hold the figures.
    fallback
        Why the method that was asked for gave way to another, if it did.
    rival
        For EM and MAP, another clustering that is about as good, if the search met one.

    Where the posterior has several `modes`, `params`, `idata`, `summary` and `diagnostics` describe the
    leading one. Memberships, densities and criteria use them all.
    """

    model: Statement
    problem: Problem
    method: str
    params: Params
    maximum: MaximumLikelihood
    diagnostics: Diagnostics
    posterior: Posterior | None = None
    laplace: Laplace | None = None
    fallback: str | None = None
    several_modes: tuple["Fit", ...] = ()
    probability: float = 1.0
    holds_log_likelihood: bool = False
    rival: Rival | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", {name: np.array(value) for name, value in self.params.items()})
        for value in self.params.values():
            value.flags.writeable = False

    @property
    def _least_density(self) -> float:
        return self.maximum.least_density

    @property
    def limits(self) -> dict[Any, tuple[float | None, float | None]]:
        """The limits at which cells were taken as censored, for the columns that have any."""
        pairs = zip(self.problem.table.columns, self.problem.table.ends.T.tolist())
        return {
            name: (low if low > -math.inf else None, high if high < math.inf else None)
            for name, (low, high) in pairs
            if math.isfinite(low) or math.isfinite(high)
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, for `bayesmix.load` or ArviZ. If this fails, an older file stays whole."""
        from bayesmix.results.writing import write

        write(self, Path(path))

    @property
    def priors(self) -> Priors | None:
        """The priors that were used, defaults included. EM uses none."""
        return None if self.method == "em" else self.problem.priors

    @property
    def log_likelihood(self) -> float:
        """That of the maximum-likelihood fit, under every method; so are the criteria."""
        return self.maximum.log_likelihood

    @property
    def log_likelihood_error(self) -> float:
        """From numerical integration, in the unrestricted families and censored rows; otherwise 0."""
        return self.maximum.error

    @property
    def collapsed(self) -> bool:
        """Whether this is a point with a degenerate component, which no criterion may put first."""
        return getattr(self.diagnostics, "degenerate", False)

    @property
    def n_parameters(self) -> int:
        return self.problem.n_parameters

    @property
    def aic(self) -> float:
        """Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Lower is better."""
        return self.n_parameters * math.log(self.maximum.size) - 2 * self.log_likelihood

    @property
    def icl(self) -> float:
        """BIC, less twice the log probability of the most probable labels. Lower is better."""
        return self.bic + 2 * self.maximum.doubt

    @property
    def modes(self) -> tuple["Fit", ...]:
        """Each mode of the posterior as a fit of its own, with its `probability`, most probable first."""
        return self.several_modes or (self,)

    @property
    def mode_note(self) -> str:
        """What a table or picture must say if it shows one mode among several; else an empty string."""
        probability = self.modes[0].probability
        if not self.several_modes and probability == 1:
            return ""
        shown = f"{probability:.2g}" if probability < 0.99 else f"{probability:.3f}"
        return f"One mode of the posterior, with probability {shown}"

    def _of_one_mode(self, table: pd.DataFrame) -> pd.DataFrame:
        """The name of the columns is printed with the table and with any part of it."""
        return table.rename_axis(columns=self.mode_note) if self.mode_note else table

    @property
    def _rival_notes(self) -> list[str]:
        notes = [str(self.rival)] if self.rival else []
        leader = self.modes[0]
        for number, mode in enumerate(self.several_modes[1:], 1):
            moved = int((mode._own_codes != leader._own_codes).sum())
            notes.append(
                report.describe_mode(number, mode.probability, moved, mode._own_draws, leader._own_draws)
            )
        return [f"{self.mode_note}, is shown.", *notes] if self.mode_note else notes

    @property
    def _own_draws(self) -> Params:
        return self.posterior.params if self.posterior else take(self.params, None)

    @cached_property
    def draws(self) -> Params:
        if not self.several_modes:
            return self._own_draws
        total = len(self._own_draws["weight"])
        return concatenate(
            [evenly(mode.draws, max(round(total * mode.probability), 1)) for mode in self.modes]
        )

    def waic(self) -> criteria.Elpd:
        """The expected log predictive density by WAIC. Higher is better."""
        return self._waic

    @cached_property
    def _waic(self) -> criteria.Elpd:
        self._needing_draws()
        return criteria.waic(self.problem, self.draws)

    def loo(self) -> criteria.Elpd:
        """The same by ArviZ's Pareto-smoothed leave-one-out cross-validation."""
        return self._loo

    @cached_property
    def _loo(self) -> criteria.Elpd:
        chains = self._needing_draws().chains
        self._check_terms(self.problem.table.in_memory("LOO").n)
        return criteria.loo(self.problem, self.draws, 1 if self.several_modes else chains)

    def log_evidence(self) -> criteria.Evidence:
        """The log marginal likelihood, in the data's units. Higher is better."""
        return self._evidence

    @cached_property
    def _evidence(self) -> criteria.Evidence:
        if self.posterior:
            posteriors = [mode._needing_draws() for mode in self.modes]
            return criteria.sampled_evidence(self.problem, posteriors, self.params, self.diagnostics.ok)
        if self.laplace:
            value = self.laplace.mass.log + heaps.log_evidence(self.problem.table)
            return criteria.Evidence(value, math.nan, "Laplace approximation", criteria.APPROXIMATION)
        return criteria.Evidence(-self.bic / 2, math.nan, criteria.BY_BIC, criteria.APPROXIMATION)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """A row for each parameter. A posterior gives medians, central `prob` intervals and diagnostics."""
        check_between("prob", prob, 0, 1)
        table = self._of_one_mode(self._summary(prob))
        table.attrs["notes"] = report.data_notes(self.problem, self._own_draws, self.cluster_of, 0)
        table.attrs["notes"] += "".join(f"{note}\n" for note in self._rival_notes)
        return table

    def _summary(self, prob: float) -> pd.DataFrame:
        if self.laplace:
            return report.laplace_summary(self.problem, self._around_mode(self.laplace))
        return report.summary(
            self.problem,
            self._own_draws,
            self.posterior.chains if self.posterior and self.method == "nuts" else 0,
            prob,
        )

    def _around_mode(self, laplace: Laplace) -> Params:
        return reported(self.problem.to_params(laplace.values))

    @property
    def standard_errors(self) -> Params:
        """Of `params`: the posterior's standard deviations, or Laplace's approximation to them."""
        if self.laplace:
            return {name: standard_error(value) for name, value in self._around_mode(self.laplace).items()}
        return {name: value.std(axis=0, ddof=1) for name, value in self._needing_draws().params.items()}

    @property
    def initvals(self) -> Params:
        """`params` as values of the PyMC model's free variables, to start a model of your own from.

        An EM fit is drawn back from a singular `scale`, where no sampler can start.
        """
        problem = self.problem
        values = problem.from_params(
            take(self.params, None),
            LONGEST_SLANT if self.method == "em" else math.inf,
        )
        return {name: values[name][0] for name in problem.prior_layout.names}

    def _needing_draws(self) -> Posterior:
        if self.posterior is None:
            reason = (
                self.fallback
                or f"A fit by {self.method.upper()} is a single point; use method='nuts' or 'advi'."
            )
            raise FitError(f"This fit has no draws. {reason}")
        return self.posterior

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The posterior for ArviZ. It may lack `log_likelihood`: see `with_log_likelihood`."""
        posterior = self._needing_draws()
        table = self.problem.table
        small = posterior.size * table.frequency.sum() <= MAX_POINTWISE
        tree = posterior.tree(
            table.has_frequencies and not table.distributed and (small or self.holds_log_likelihood)
        )
        if self.mode_note:
            tree.attrs["note"] = tree["posterior"].attrs["note"] = self.mode_note
        return tree

    def _check_terms(self, rows: float) -> None:
        if (terms := self._needing_draws().size * rows) > LARGEST_POINTWISE:
            raise InputError(
                f"The pointwise log-likelihood would take {8e-9 * terms:.0f} GB. Fit with fewer draws."
            )

    def with_log_likelihood(self) -> "Fit":
        """The same fit, whose `idata` has the `log_likelihood` group even if it is large."""
        table = self.problem.table.in_memory("The pointwise log-likelihood")
        self._check_terms(table.frequency.sum())
        if not table.has_frequencies:
            raise InputError("ArviZ cannot weight the rows' terms by fractions. Use fit.loo() or fit.waic().")
        return replace(self, holds_log_likelihood=True)

    def moments(self, prob: float = 0.9) -> pd.DataFrame:
        """The true `mean` and `sd` of each component and of the mixture, as medians with intervals.

        One that does not exist is infinite.
        """
        check_between("prob", prob, 0, 1)
        return self._of_one_mode(moments_table(self.problem, at_most(self._own_draws, 1000), prob))

    @property
    def _description(self) -> report.Description:
        problem = self.problem
        table = self.problem.table
        draws = self._own_draws
        names = self.cluster_of
        error = f" +- {self.maximum.error:.2f}" if self.maximum.error >= 0.005 else ""
        error += " (degenerate)" * self.maximum.degenerate
        cells, note = report.clusters(problem, draws, names, self._of_fitted_rows[1], self._of_own_rows[1])
        notes = (
            note,
            *report.data_notes(problem, draws, names, int((self._own_codes < 0).sum())).splitlines(),
            *self._rival_notes,
            f"Maximum log-likelihood {self.log_likelihood:.2f}{error} with {self.n_parameters} parameters. "
            f"BIC {self.bic:.1f}, AIC {self.aic:.1f}, ICL {self.icl:.1f} (lower is better).",
        )
        title = (
            f"Mixture of {problem.n_components} {problem.family} ({self.model.constraints}), fitted by "
            f"{self.method.upper()} to {(table.distributed or table).n} rows and {table.p} columns"
        )
        verdict = str(self.diagnostics) + (f"\nFALLBACK: {self.fallback}" if self.fallback else "")
        return report.Description(title, cells, list(notes), verdict)

    def __repr__(self) -> str:
        return str(self._description)

    def _repr_html_(self) -> str:
        title, cells, notes, verdict = self._description
        good = self.diagnostics.ok and not self.fallback
        colours = [colour(cluster) for cluster in self.owners]
        plain = self.diagnostics.in_plain_words if good else "Do not rely on this fit as it stands."
        return display.card(title, cells, notes, (good, plain, verdict), colours)
