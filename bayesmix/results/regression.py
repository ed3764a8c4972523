"""What a fit says of its covariates and its samples."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, Seed, at_most, evenly, take
from bayesmix._utils.display import quote
from bayesmix._utils.interrupts import interruptible
from bayesmix.data.convert import matching
from bayesmix.data.covariates import covariate_frame, matched, of_new_rows
from bayesmix.data.design import Design
from bayesmix.errors import InputError
from bayesmix.inference.runtime import generator
from bayesmix.model.centred import LONGEST_SLANT
from bayesmix.model.simulation import group_weights
from bayesmix.results import coefficients
from bayesmix.results.clusters import merged, place_of
from bayesmix.results.figures import about_estimate, in_given_order
from bayesmix.results.laplace import draws_about
from bayesmix.results.new_samples import NewSamples
from bayesmix.results.predictive import Predictive

APPROXIMATE_DRAWS = 2000  # about a fit that is one point
WEIGHT_DRAWS = 1000
NEW_SAMPLE_DRAWS = 200
CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regression(Predictive):
    """The intervals of a fit that is one point are Laplace's approximation to the posterior's."""

    @property
    def _own_draws(self) -> Params:
        return self.estimates[0].draws

    @property
    def _point(self) -> Params:
        """`params` as a batch of one set of the model's variables."""
        problem = self.problem
        (estimate, *_) = self.estimates
        longest = LONGEST_SLANT if self.method == "em" else math.inf
        values = problem.coordinates.values_near(take(self.params, None), longest)
        unreported = [each.name for each in (*problem.prior.hyperpriors, *problem.space.effect_variables)]
        if estimate.laplace:
            values |= {name: estimate.laplace.values[name][:1] for name in unreported}
        if estimate.posterior:
            drawn = estimate.posterior.values
            values |= {name: np.median(drawn[name], axis=0, keepdims=True) for name in unreported}
        return {name: values[name] for name in problem.coordinates.layout.names}

    @cached_property
    @interruptible
    def _variables(self) -> Params:
        """Draws of the model's variables, in its leading mode."""
        if self.posterior:
            return self.posterior.values
        rows = self.table.fitted
        if (least := self.maximum.least_density) > -np.inf:
            (density,) = self.problem.likelihood.pointwise(rows, self._own_draws)
            rows = rows[density + self.table.unseen_log_density(rows) >= least]
        return draws_about(self.problem, self._point, APPROXIMATE_DRAWS, self.method == "map", rows)

    @cached_property
    def plausible(self) -> Params:
        if self.posterior:
            return self.draws
        params = self.problem.space.to_params(self._variables)
        for predictor in self.problem.space.predictors:
            params = predictor.with_unknown_sd(params, generator(0))
        return params

    def effects(self, prob: float = 0.9, reference: Any = None) -> pd.DataFrame:
        """Tabulate the coefficients, in the units of the data and of the covariates.

        Parameters
        ----------
        reference
            The component that log odds are against. By default they are against the components' mean.

        Returns
        -------
        DataFrame
            Indexed by parameter (``"weight"`` or ``"loc"``), component, term and feature, with an `estimate`,
            its `sd`, and a `prob` interval's `lower` and `upper`.
        """
        check_between("prob", prob, 0, 1)
        if not (self.table.coding or self.model.responses):
            raise InputError(
                "This model has no effects. Give it a weight_formula, a loc_formula or responses."
            )
        if reference is not None:
            reference = place_of(reference, self.component_names)

        entries = partial(coefficients.entries, self.model, self.problem, reference=reference)
        drawn = entries(self._own_draws if self.posterior else self.plausible, self._variables)
        index = in_given_order(list(drawn), ["parameter", "component", "term", "feature"])
        draws = np.column_stack(list(drawn.values()))
        if self.posterior:
            estimate = np.median(draws, axis=0)
        else:
            middle = {
                name: np.median(value, axis=0, keepdims=True) for name, value in self._variables.items()
            }
            estimate = np.concatenate(list(entries(self._own_draws, middle).values()))
        table = about_estimate(index, estimate, draws, prob)
        return self._finished(table.iloc[np.lexsort(index.codes[::-1])])  # which pandas can slice

    def cluster_weights(self, design: Design, params: Params) -> Array:
        """Return the clusters' weights (S, n, clusters) at coded covariates, under a batch of parameters."""
        every = np.arange(len(params["weight"]))[:, None]
        return merged(group_weights(self.problem, params, every, design), self.owners)

    def weights_at(self, covariates: Any, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the clusters' shares among rows that have these covariates.

        Parameters
        ----------
        covariates
            A table with the columns of `weight_formula`. Without that of the samples, the shares are those
            of a typical sample.

        Returns
        -------
        DataFrame
            Indexed by the table's row and the cluster, with the columns of `effects`. Estimates sum to 1. The
            rows of a dict of one column are named by its values.
        """
        check_between("prob", prob, 0, 1)
        coding = self.table.coding
        if not (coding and "weight" in coding.formulas):
            raise InputError("This model's weights are the same for all rows. Give it a weight_formula.")
        frame = covariate_frame(covariates)
        if frame.empty:
            raise InputError("The covariates have no rows.")
        if isinstance(covariates, Mapping) and frame.shape[1] == 1:
            frame = frame.set_axis(pd.Index(frame.iloc[:, 0]))
        formula = coding.formulas["weight"]
        design = coding.design(frame, formula.sample in frame.columns, ["weight"])
        draws = at_most(self.plausible, WEIGHT_DRAWS)
        step = CELLS_AT_ONCE // (WEIGHT_DRAWS * len(self.classes) * (1 + design.weight.shape[1])) + 1
        names = [frame.index.name or "row", "cluster"]
        index = pd.MultiIndex.from_product([frame.index.to_flat_index(), self.classes], names=names)
        parts = []
        for start in range(0, len(frame), step):
            shape = min(step, len(frame) - start), len(self.classes)
            some = design[start : start + step]
            shares = np.broadcast_to(self.cluster_weights(some, draws), (len(draws["weight"]), *shape))
            estimate = shares.mean(axis=0) if self.posterior else self.cluster_weights(some, self.draws)[0]
            estimate = np.broadcast_to(estimate, shape).ravel()
            parts.append(about_estimate(None, estimate, shares.reshape(len(shares), -1), prob))
        return pd.concat(parts).set_axis(index)

    @interruptible
    def fit_new_samples(
        self, X: Any, *, covariates: Any = None, prob: float = 0.9, seed: Seed = 0
    ) -> NewSamples:
        """Fit samples that the model has not seen. Each gets its own shifts of the same clusters.

        Returns
        -------
        NewSamples
            The rows' `labels` and `membership`, and each sample's `weights` and `centres` with intervals.
        """
        check_between("prob", prob, 0, 1)
        coding = self.table.coding
        if not (coding and coding.sample):
            raise InputError("This model has no samples. Give one of its formulas a term such as (1|sample).")
        table = matching(self.table, X)
        frame = matched(table, of_new_rows(X, covariates, coding.formulas))
        samples = coding.new_samples(frame)
        if len(known := samples.categories.intersection(coding.samples)):
            raise InputError(f"The sample {quote(known)} was fitted. Use predict for its rows, or rename it.")
        rows = self.table.rows_of(table, coding.design(frame, by_sample=False))
        self.problem.family.check_rows(rows)
        variables = evenly(self._variables, NEW_SAMPLE_DRAWS)
        return NewSamples.fitted(self, variables, rows, samples, prob, generator(seed))
