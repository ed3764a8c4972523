"""`Fit`: what every method returns."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, Seed, take
from bayesmix.centred import from_params, to_params
from bayesmix.errors import FitError, InputError
from bayesmix.inference.diagnostics import Diagnostics
from bayesmix.inference.latents import conditional_draws
from bayesmix.inference.options import check_whole
from bayesmix.inference.runtime import generator
from bayesmix.priors.priors import Priors
from bayesmix.problem import Problem
from bayesmix.results import report
from bayesmix.results.laplace import Laplace, standard_error
from bayesmix.results.posterior import LARGEST_POINTWISE, MOST_POINTWISE, Posterior
from bayesmix.statement import Statement

if TYPE_CHECKING:
    import xarray as xr

AVERAGING_BUDGET = 2e8  # nanoseconds, roughly; an average that would take longer uses fewer draws
MOST_LATENTS = 500_000_000
FEWEST_AVERAGED = 200


class MaximumLikelihood(NamedTuple):
    log_likelihood: float
    error: float  # from numerical integration
    doubt: float  # minus the log probability of the most probable labels


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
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
    holds_log_likelihood: bool = False

    def __post_init__(self) -> None:
        for value in self.params.values():
            value.flags.writeable = False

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
        """From numerical integration, so 0 but for the unrestricted families. A criterion's is twice this."""
        return self.maximum.error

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
        return self.n_parameters * math.log(self.problem.table.n) - 2 * self.log_likelihood

    @property
    def icl(self) -> float:
        """BIC, less twice the log probability of the most probable labels. Lower is better."""
        return self.bic + 2 * self.maximum.doubt

    @property
    def _draws(self) -> Params:
        """A batch of equally probable parameters."""
        return self.posterior.params if self.posterior else take(self.params, None)

    def _averaged(self, values: Array) -> tuple[Array, Array]:
        each = likelihood.cost(self.problem.family, self.problem.table.values, self.problem.n_components)
        wanted = max(int(AVERAGING_BUDGET / each), FEWEST_AVERAGED)
        thinned = take(self._draws, slice(None, None, max(len(self._draws["weight"]) // wanted, 1)))
        return likelihood.averaged(self.problem.family, values, thinned)

    @cached_property
    def membership(self) -> Array:
        """(n, K): each row's probability of each component, averaged over the posterior."""
        membership = self._averaged(self.problem.table.values)[1]
        membership.flags.writeable = False
        return membership

    @property
    def labels(self) -> Array:
        """(n,): each row's most probable component, from 0."""
        return self.membership.argmax(axis=1)

    def predict_proba(self, X: Any) -> Array:
        """(rows, K): `membership` for new rows. Columns that have names are matched by name."""
        return self._averaged(self.problem.table.matching(X).values)[1]

    def predict(self, X: Any) -> Array:
        """(rows,): `labels` for new rows."""
        return self.predict_proba(X).argmax(axis=1)

    def score_samples(self, X: Any) -> Array:
        """(rows,): the log of the predictive density, in the data's units."""
        return self._averaged(self.problem.table.matching(X).values)[0]

    def sample(self, n: int = 1, seed: Seed = None) -> Any:
        """`n` independent rows from the predictive distribution, in the form of the fitted data."""
        check_whole("n", n, 0)
        rng, draws = generator(seed), self._draws
        weight = draws["weight"]
        chosen = np.unravel_index(rng.choice(weight.size, n, p=weight.ravel() / weight.sum()), weight.shape)
        pieces = np.array_split(np.array(chosen), 1 + n // 10_000, axis=1)
        rows = [self.problem.family.draw(take(draws, tuple(piece)), rng) for piece in pieces]
        return self.problem.table.like_input(np.concatenate(rows))

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """A row for each parameter. A posterior gives medians, central `prob` intervals and diagnostics."""
        if self.laplace:
            return report.laplace_summary(self.problem, self._around_mode(self.laplace))
        return report.summary(
            self.problem,
            self._draws,
            self.posterior.chains if self.posterior and self.method == "nuts" else 0,
            prob,
        )

    def _around_mode(self, laplace: Laplace) -> Params:
        return to_params(self.problem.family, self.problem.structure, laplace.values)

    @property
    def standard_errors(self) -> Params:
        """Of `params`: the posterior's standard deviations, or Laplace's approximation to them."""
        if self.laplace:
            return {name: standard_error(value) for name, value in self._around_mode(self.laplace).items()}
        return {name: value.std(axis=0, ddof=1) for name, value in self._needing_draws().params.items()}

    @property
    def initvals(self) -> Params:
        """`params` as values of the PyMC model's free variables, to start a model of your own from."""
        problem = self.problem
        values = from_params(problem.family, problem.structure, take(self.params, None))
        return {name: values[name][0] for name, _, _ in problem.prior_layout.variables}

    def latents(self, draws: int = 200, seed: Seed = None) -> "xr.Dataset":
        """Exact conditional draws of each row's ``label``, ``W`` and ``U``, those that the family has.

        A large W marks an outlier within its cluster, and a large U a row far out along the skew.
        Each draw uses another of the posterior's parameters, or else the fit's one set.
        """
        import xarray as xr

        check_whole("draws", draws, 1)
        if draws * self.problem.table.values.size > MOST_LATENTS:
            raise InputError(f"draws times cells must be at most {MOST_LATENTS:,}. Ask for fewer draws.")
        params = take(self._draws, np.arange(draws) * len(self._draws["weight"]) // draws)
        dims = ("draw", "observation", "feature")
        found = conditional_draws(self.problem, params, generator(seed))
        dataset = xr.Dataset({name: (dims[: value.ndim], value) for name, value in found.items()})
        return dataset.assign_coords(
            {dim: self.problem.coords[dim] for dim in dims[1:] if dim in dataset.dims}
        )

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
        """The posterior for ArviZ. It lacks `log_likelihood` if that is large: see `with_log_likelihood`."""
        posterior = self._needing_draws()
        return posterior.tree(
            self.holds_log_likelihood or posterior.size * self.problem.table.n <= MOST_POINTWISE
        )

    def with_log_likelihood(self) -> "Fit":
        """The same fit, whose `idata` has the `log_likelihood` group even if it is large."""
        if (terms := self._needing_draws().size * self.problem.table.n) > LARGEST_POINTWISE:
            raise InputError(
                f"The pointwise log-likelihood would take {8e-9 * terms:.0f} GB. Fit with fewer draws."
            )
        return replace(self, holds_log_likelihood=True)

    def __repr__(self) -> str:
        table, model = self.problem.table, self.model
        error = f" +- {self.maximum.error:.2f}" if self.maximum.error >= 0.005 else ""
        return (
            f"Mixture of {model.n_components} {model.family} ({model.covariance}), fitted by "
            f"{self.method.upper()} to {table.n} rows and {table.p} columns\n\n"
            f"{report.clusters(self.problem, self._draws, self.membership)}\n"
            f"Maximum log-likelihood {self.log_likelihood:.2f}{error} with {self.n_parameters} parameters. "
            f"BIC {self.bic:.1f}, AIC {self.aic:.1f}, ICL {self.icl:.1f} (lower is better).\n"
            f"{self.diagnostics}" + (f"\nFALLBACK: {self.fallback}" if self.fallback else "")
        )
