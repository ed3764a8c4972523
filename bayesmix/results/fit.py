"""`Fit`: what every method returns."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, Seed, take
from bayesmix._utils.interrupts import interruptible
from bayesmix.data.columns import wide_columns
from bayesmix.inference.em.logs import gain_of_logs
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.runtime import generator
from bayesmix.model import point_masses
from bayesmix.model.priors import Priors
from bayesmix.model.simulation import overall_weights
from bayesmix.posterior import criteria, evidence
from bayesmix.posterior.counts import in_use
from bayesmix.posterior.diagnostics import JumpDiagnostics
from bayesmix.results import paragraph, pointwise, report
from bayesmix.results.columns import ByColumn
from bayesmix.results.directions import Directions
from bayesmix.results.figures import figures_table
from bayesmix.results.idata import log_likelihood_group, mixture_tree
from bayesmix.results.labels import DOUBTFUL
from bayesmix.results.laplace import Laplace, standard_error
from bayesmix.results.palette import colour
from bayesmix.results.posterior import MixturePosterior, Posterior
from bayesmix.results.replicates import Replicates, with_replicates
from bayesmix.results.sensitivity import sensitivity_table
from bayesmix.schema.scales import reported

if TYPE_CHECKING:
    import xarray as xr

FAR_BETTER = 10  # in log-likelihood, which is very strong evidence
FAR_BETTER_EACH = 0.02  # the same for each row, since the gain is estimated from a sample
SURE_ROWS = 3  # that make a small component a cluster, where one or two are outliers


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ByColumn):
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

    @property
    def averaged(self) -> Fit:
        """The fit whose draws predict new rows. It is this one, unless K is unknown."""
        return self

    @property
    def limits(self) -> dict[Any, tuple[float | None, float | None]]:
        """The limits at which cells were taken as censored, for the columns that have any."""
        pairs = zip(self.problem.table.columns, self.table.given_limits.T.tolist())
        return {
            name: (low if low > -math.inf else None, high if high < math.inf else None)
            for name, (low, high) in pairs
            if math.isfinite(low) or math.isfinite(high)
        }

    def directions(self) -> Directions:
        """Find the combinations of the continuous columns along which the components differ most.

        Returns
        -------
        Directions
            Its `eigenvalues` and `basis`, and `project` for rows.
        """
        return Directions.of(self)

    @cached_property
    def _scale_notes(self) -> list[str]:
        settled = self.table.transforms or self.table.distributed or self.model.fixed
        wide = [] if settled else wide_columns(self.table)
        if not wide or (gain := gain_of_logs([self.problem], wide)) < max(
            FAR_BETTER, FAR_BETTER_EACH * self.table.size
        ):
            return []
        given = dict.fromkeys(wide, "log") if len(wide) < self.table.p else "log"
        return [
            f"Logs would fit far better, by about {gain:.0f} in log-likelihood. Give transform={given!r}."
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, for `bayesmix.load` or ArviZ. If this fails, an older file stays whole."""
        from bayesmix.results.writing import write

        write(self, self.idata if self.posterior else None, self._further_arrays, Path(path))

    @property
    def _further_arrays(self) -> Params:
        """What a kind of fit has to save beside that which every fit has."""
        return {}

    @property
    def priors(self) -> Priors | None:
        """The priors that were used, defaults included. EM uses none."""
        return None if self.method == "em" else self.problem.prior.priors

    @property
    def log_likelihood(self) -> float:
        """The maximum of the log-likelihood, whatever the method. The criteria are that fit's too."""
        return self.maximum.log_likelihood

    @property
    def log_likelihood_error(self) -> float:
        """The error of numerical integration, in the unrestricted families and censored rows; else 0."""
        return self.maximum.error

    @property
    def n_parameters(self) -> int:
        """The number of parameters that were estimated, as the criteria count them."""
        return self.problem.n_parameters - self.maximum.n_shrunk

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion. Lower is better."""
        return self.n_parameters * math.log(self.maximum.size) - 2 * self.log_likelihood

    @property
    def sabic(self) -> float:
        """The sample-size-adjusted BIC of Sclove (1987), with (n + 2)/24 in place of n. Lower is better."""
        return self.n_parameters * math.log((self.maximum.size + 2) / 24) - 2 * self.log_likelihood

    @property
    def caic(self) -> float:
        """The consistent AIC of Bozdogan (1987), which is BIC plus the parameters. Lower is better."""
        return self.bic + self.n_parameters

    @property
    def icl(self) -> float:
        """BIC, less twice the log probability of the most probable labels. Lower is better."""
        return self.bic + 2 * self.maximum.doubt

    @property
    def laplace(self) -> Laplace | None:
        return self.estimates[0].laplace

    @property
    def _rival_notes(self) -> list[str]:
        return [str(self.rival)] if self.rival else self._mode_notes

    def log_evidence(self) -> criteria.Evidence:
        """Return the log marginal likelihood, in the data's units. Higher is better.

        Returns
        -------
        Evidence
            Its `value` and `error`, the `method` that gave it, and whether it is `reliable`.
        """
        return self._evidence

    @property
    def integral(self) -> evidence.LogIntegral:
        """The integral of the sampled density, which is the evidence but for constants of the table."""
        return self._integral(self._needing_draws())

    def _integral(self, posterior: Posterior) -> evidence.LogIntegral:
        if known := self._known_integral:
            return known
        target = MixtureDensity(self.problem.centred_on(self.params))
        positions = target.position(target.problem.coordinates.in_basis(posterior.values, self.problem.space))
        by_chain = positions.reshape(posterior.chains, -1, target.size)
        return evidence.of_lone_mode(target, by_chain, bool(posterior.statistics))

    @cached_property
    def _evidence(self) -> criteria.Evidence:
        if posterior := self.posterior:
            total = pointwise.corrected(self.problem, posterior.params, self._integral(posterior))
            return criteria.sampled_evidence(total, bool(posterior.statistics), self.diagnostics.ok)
        if self.laplace:
            value = (
                self.laplace.mass.log + point_masses.log_evidence(self.table) + self.table.total_log_jacobian
            )
            return criteria.Evidence(value, math.nan, "Laplace approximation", criteria.APPROXIMATION)
        return criteria.Evidence(-self.bic / 2, math.nan, criteria.BY_BIC, criteria.APPROXIMATION)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the parameters.

        Returns
        -------
        DataFrame
            Indexed by component, parameter and feature. A posterior gives the median as `estimate`, `sd`, the
            ends `lower` and `upper` of a central `prob` interval, and from NUTS, R-hat and the ESS.
        """
        check_between("prob", prob, 0, 1)
        table = self._finished(self._summary(prob))
        table.attrs["notes"] = report.data_notes(self.problem, self._own_draws, self.cluster_of, 0)
        table.attrs["notes"] += "".join(f"{note}\n" for note in self._rival_notes)
        return table

    def _summary(self, prob: float) -> pd.DataFrame:
        if self.laplace:
            index, values = report.quantities(
                self.problem, self._around_mode(self.laplace), self.laplace.values
            )
            return pd.DataFrame({"estimate": values[0], "sd": standard_error(values)}, index)
        posterior = self.posterior
        index, values = report.quantities(
            self.problem, self._own_draws, posterior.values if posterior else {}
        )
        return figures_table(
            index, values, posterior.chains if posterior and posterior.statistics else 0, prob
        )

    def _around_mode(self, laplace: Laplace) -> Params:
        return reported(self.problem.space.to_params(laplace.values))

    @property
    def standard_errors(self) -> Params:
        """The posterior's standard deviations of `params`, or Laplace's approximation to them."""
        if self.laplace:
            return {name: standard_error(value) for name, value in self._around_mode(self.laplace).items()}
        return {name: value.std(axis=0, ddof=1) for name, value in self._needing_draws().params.items()}

    @property
    def initvals(self) -> Params:
        """`params` as values of the PyMC model's free variables, to start a model of your own from.

        An EM fit is drawn back from a singular `scale`, where no sampler can start.
        """
        return take(self._point, 0)

    def _tree(self, log_likelihood: Array | None) -> "xr.DataTree":
        assert isinstance(self.posterior, MixturePosterior)
        terms = log_likelihood_group("y", "observation", log_likelihood, self._frequency)
        tree = mixture_tree(self.posterior, terms)
        return with_replicates(tree, self.posterior, self.replicates) if self.replicates else tree

    def with_predictive(self, draws: int | None = None, seed: Seed = 0) -> Self:
        """Return the same fit, whose `idata` has what ArviZ's prior and predictive checks need.

        The new groups are `prior`, `prior_predictive`, `posterior_predictive` and `log_prior`. The two
        predictive groups and `observed_data` have a variable for each column, in the data's units.

        Parameters
        ----------
        draws
            The number of simulated tables. By default there is one for each draw, up to ten million cells.
        """
        replicates = Replicates.of(self.table, self._needing_draws(), draws, generator(seed))
        return replace(self, replicates=replicates)

    @interruptible
    def prior_sensitivity(self, priors: Any = None) -> pd.DataFrame:
        """Check how far each parameter moves if the prior, or the likelihood, counts a little more.

        Parameters
        ----------
        priors
            The names of the priors to scale, such as ``["weight", "centre"]``. By default, all that do not
            depend on an unknown: in a hierarchy, those at its top.

        Returns
        -------
        DataFrame
            Indexed as `summary` is, with the sensitivity to the `prior` and to the `likelihood`, and a
            `diagnosis` where the first is 0.05 or more.

        References
        ----------
        Kallioinen, Paananen, Buerkner and Vehtari (2024), Detecting and diagnosing prior and likelihood
        sensitivity with power-scaling, Statistics and Computing 34, 57.
        """
        posterior = self._needing_draws()
        assert isinstance(posterior, MixturePosterior)
        self.table.in_memory("prior_sensitivity()")
        return self._finished(sensitivity_table(posterior, priors))

    def describe(self) -> str:
        """Write a methods paragraph: the data, model, priors, method, diagnostics and versions."""
        return paragraph.of(self, self.priors)

    @property
    def _sizes(self) -> Array:
        """Count each component's rows as the weights do: with their own weights, and without point masses."""
        table = self.table
        count = self.problem.n_components
        frequency = table.rows.frequency * ~table.is_blank
        return np.bincount(self._of_fitted_rows[1].argmax(axis=1), frequency, count)[:count]

    @property
    def in_use(self) -> Array:
        """Whether each component (K,) is the likeliest of many rows, or a posterior is sure of a few."""
        if self.table.distributed:
            return in_use(
                overall_weights(self.problem, self.params)[: self.problem.n_components] * self.table.size
            )
        if not self.posterior:  # one point is sure of any handful of rows that it fits closely
            return in_use(self._sizes)
        sure = self._of_fitted_rows[1][:, : self.problem.n_components] >= DOUBTFUL
        return in_use(self._sizes) | (sure.sum(axis=0) >= SURE_ROWS)

    @property
    def _fitted_by(self) -> str:
        return "reversible jumps" if isinstance(self.diagnostics, JumpDiagnostics) else self.method.upper()

    @property
    def _sparsity_notes(self) -> list[str]:
        if not self.problem.sparse:
            return []
        count = (self.problem.n_components - 1) * self.table.p
        return [
            f"Sparse centres: the LASSO set {self.maximum.n_shrunk} of their {count} differences to 0. "
            "The criteria are that fit's, and count only the rest."
        ]

    @property
    def _criteria_note(self) -> str:
        error = f" +- {self.maximum.error:.2f}" if self.maximum.error >= 0.005 else ""
        error += " (degenerate)" if self.maximum.degenerate else ""
        return (
            f"Maximum log-likelihood {self.log_likelihood:.2f}{error} with {self.n_parameters} parameters. "
            f"BIC {self.bic:.1f}, AIC {self.aic:.1f}, ICL {self.icl:.1f} (lower is better)."
        )

    @property
    def _description(self) -> display.Description:
        problem = self.problem
        table = self.problem.table
        draws = self._own_draws
        names = self.cluster_of
        titles = np.array(self.titles)[self.owners[: problem.n_components]]
        shown = self.leading_columns(report.MAX_PRINTED_COLUMNS, table.columns)
        cells, note = report.clusters(
            problem, draws, titles, self._sizes, self.in_use, self._of_own_rows[1], shown
        )
        notes = (
            note,
            *report.data_notes(problem, draws, names, int((self._own_codes < 0).sum())).splitlines(),
            *self._scale_notes,
            *self._rival_notes,
            *self._sparsity_notes,
            self._criteria_note,
        )
        classes = "latent classes" if problem.n_components > 1 else "latent class"
        columns = f"{len(table.all_columns)} columns" if len(table.all_columns) > 1 else "1 column"
        components = f"{problem.family} ({self.model.constraints})" if table.p else classes
        title = (
            f"Mixture of {problem.n_components} {components}, fitted by "
            f"{self._fitted_by} to {(table.distributed or table).n} rows and {columns}"
        )
        if self.grouping:
            title += f", and merged into {self.n_clusters} cluster{'s' if self.n_clusters > 1 else ''}"
        verdict = str(self.diagnostics) + (f"\nFALLBACK: {self.fallback}" if self.fallback else "")
        return display.Description(title, cells, list(notes), verdict)

    @property
    def _colours(self) -> list[str]:
        return [colour(cluster) for cluster in self.owners]
