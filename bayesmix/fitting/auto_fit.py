"""`AutoFit`: the result where the number of components is unknown. It can go on to fit any one number."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arguments import check_integer
from bayesmix._utils.arrays import Array, Params, Seed, concatenate, evenly
from bayesmix._utils.interrupts import interruptible
from bayesmix.fitting.methods import fit_from_jumps, maximum_likelihood, refine
from bayesmix.inference.jump.draws import Jumps
from bayesmix.inference.ladder import Ladder
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.runtime import Runtime, generator
from bayesmix.model import point_masses
from bayesmix.model.hierarchy import DEFAULT_COUNT
from bayesmix.model.priors import Priors
from bayesmix.posterior import criteria, evidence
from bayesmix.results.fit import Fit
from bayesmix.results.imputation import Imputation
from bayesmix.results.posterior import MixturePosterior, Posterior

AVERAGED_DRAWS = 4000  # as many as a fit of fixed K has
WORTH_PRINTING = 0.005  # the probability of another number of components
MAX_PRINTED = 6
SAVED_AS = "jumps."


def _fields_of(fit: Fit, **changes: Any) -> dict[str, Any]:
    return {each.name: getattr(fit, each.name) for each in fields(Fit)} | changes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AutoFit(Fit):
    """A mixture that was fitted with ``n_components="auto"``.

    `labels`, `membership`, `params`, `summary` and `idata` describe the clustering with the likeliest number
    of components. Densities, new rows, imputations, co-clustering, partitions, WAIC, LOO and the evidence
    average over every number.
    """

    jumps: Jumps | Ladder

    @classmethod
    def of(cls, fit: Fit, jumps: Jumps | Ladder) -> AutoFit:
        by = "reversible jumps" if isinstance(jumps, Jumps) else "the evidence of each number in turn"
        count = fit.problem.n_components
        choice = (
            f"The number of components was unknown, and its posterior was found by {by}. The likeliest was "
            f"{count}, with probability {jumps.frequencies['probability'][count]:.2f}."
        )
        return cls(
            **_fields_of(fit, origin=fit.origin._replace(choice=fit.origin.choice or choice)), jumps=jumps
        )

    @classmethod
    def restored(cls, fit: Fit, saved: Params) -> AutoFit:
        own = {name.removeprefix(SAVED_AS): saved[name] for name in saved if name.startswith(SAVED_AS)}
        return cls.of(fit, (Jumps if "counts" in own else Ladder).from_arrays(own))

    @property
    def _further_arrays(self) -> Params:
        return {SAVED_AS + name: value for name, value in self.jumps.arrays().items()}

    @property
    def priors(self) -> Priors:
        """The priors that were used, defaults included."""
        of_count = self.model.priors.n_components or DEFAULT_COUNT
        return Priors(n_components=of_count, **self.problem.prior.priors.laws)

    # The number of components

    @property
    def n_components_posterior(self) -> pd.Series:
        """The probability of each number of components, up to the most that was tried."""
        return self.jumps.frequencies["probability"].rename_axis("n_components")

    def occupied_components(self) -> pd.Series:
        """Return the probability of each number of components that hold at least one row."""
        return self.jumps.occupied_frequencies["probability"].rename_axis("occupied")

    def count_table(self) -> pd.DataFrame:
        """Tabulate both of those by the number, each with its Monte Carlo error."""
        parts = {"n_components": self.jumps.frequencies, "occupied": self.jumps.occupied_frequencies}
        named = [part.set_axis([name, f"{name}_error"], axis=1) for name, part in parts.items()]
        return pd.concat(named, axis=1).sort_index().fillna(0.0).rename_axis("number")

    @cached_property
    def _by_count(self) -> dict[int, Fit]:
        count = self.problem.n_components
        return {count: Fit(**_fields_of(self, model=self.model.given(count)))}

    def given(self, n_components: int) -> Fit:
        """Return the fit for a known number of components.

        The likeliest number has this fit's own draws. So has any other whose draws pass the diagnostics, and
        the rest are fitted now.
        """
        check_integer("n_components", n_components, 1)
        if n_components not in self._by_count:
            choice = f"{self.origin.choice} We report the fit for {n_components} in its place."
            origin = self.origin._replace(choice=choice)
            self._by_count[n_components] = replace(self._fitted(int(n_components)), origin=origin)
        return self._by_count[n_components]

    @interruptible
    def _fitted(self, count: int) -> Fit:
        model = self.model.given(count)
        model.checked(self.table)
        problem = replace(self.problem, n_components=count)
        runtime = Runtime.of(count, None, None)  # so that the result is a property of the fit
        options = NUTSOptions()
        if isinstance(self.jumps, Jumps) and count in self.jumps.draws:
            fit = fit_from_jumps(model, problem, self.jumps, options, runtime)
            if fit.diagnostics.ok:
                return fit
        return refine(maximum_likelihood(model, problem, options, runtime), "nuts", options, runtime, True)

    def merge(self, clusters: Any) -> Fit:  # type: ignore[override]
        """Merge the components of the likeliest number, whose fit the result is."""
        return self.given(self.problem.n_components).merge(clusters)

    # What is averaged over it

    @cached_property
    def averaged(self) -> Fit:
        """The draws of every number of components as one fit. Those with fewer have some of no weight."""
        total = sum(own.size for own in self.jumps.draws.values())
        share = min(AVERAGED_DRAWS / total, 1)
        sizes = {count: round(share * own.size) for count, own in self.jumps.draws.items()}
        problem = replace(self.problem, n_components=max(count for count in sizes if sizes[count]))
        each = np.arange(problem.n_components)
        parts = []
        for count in filter(sizes.get, sizes):
            values = evenly(self.jumps.draws[count].values, sizes[count])
            values = problem.coordinates.layout.permute(values, np.tile(each % count, (sizes[count], 1)))
            parts.append(values | {"weight": np.where(each < count, values["weight"], 0.0)})
        values = concatenate(parts) | point_masses.draw_shares(self.table, sum(sizes.values()), generator(0))
        estimate = replace(self.estimates[0], posterior=MixturePosterior(values, {}, problem=problem))
        return Fit(**_fields_of(self, problem=problem, estimates=(estimate,), names=()))

    def score_samples(self, X: Any, *, covariates: Any = None) -> Array:
        return self.averaged.score_samples(X, covariates=covariates)

    def sample(self, n: int = 1, seed: Seed = None, *, covariates: Any = None) -> Any:
        return self.averaged.sample(n, seed, covariates=covariates)

    def impute(
        self, X: Any = None, draws: int = 400, prob: float = 0.9, seed: Seed = 0, *, covariates: Any = None
    ) -> Imputation:
        return self.averaged.impute(X, draws, prob, seed, covariates=covariates)

    def outlier_score(self, X: Any = None, *, covariates: Any = None) -> Array:
        return self.averaged.outlier_score(X, covariates=covariates)

    def together(self, positions: Array) -> Array:
        return self.averaged.together(positions)

    @cached_property
    def _label_draws(self) -> Array:
        return self.averaged._label_draws

    def waic(self) -> criteria.Elpd:
        return self.averaged.waic()

    def loo(self) -> criteria.Elpd:
        return self.averaged.loo()

    def _integral(self, posterior: Posterior) -> evidence.LogIntegral:
        return self.jumps.integral(self.problem)

    # Printing

    @property
    def _criteria_note(self) -> str:
        table = self.jumps.frequencies
        count = self.problem.n_components
        probability, error = table.loc[count]
        others = table["probability"].drop(count).nlargest(MAX_PRINTED).sort_index()
        listed = [f"{k} ({share:.2f})" for k, share in others.items() if share >= WORTH_PRINTING]
        spread = f" +- {error:.2f}" if error >= WORTH_PRINTING else ""
        shown = f"{probability:.2f}{spread}" if probability < 1 - WORTH_PRINTING else "over 0.99"
        note = f"The number of components is {count} with probability {shown}."
        if listed:
            note += f" Others: {', '.join(listed)}."
        if count == len(self.jumps.log_mass) - 1 and math.isfinite(self.jumps.log_mass[count - 1]):
            note += " That is the most that the prior allows, and the data may want more."
        return note

    @property
    def _description(self) -> display.Description:
        description = super()._description
        return description._replace(title=f"{description.title}, with K unknown")
