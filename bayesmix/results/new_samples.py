"""`NewSamples`: samples that were fitted against clusters that other samples had fixed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows
from bayesmix.inference.new_sample import draw_shifts
from bayesmix.model.simulation import group_weights
from bayesmix.results.clusters import merged
from bayesmix.results.figures import about_estimate, figures_table
from bayesmix.results.predictive import Predictive

AVERAGED_ROWS = 500  # of a sample, over whose covariates its weights are averaged


@dataclass(frozen=True, eq=False, repr=False)
class NewSamples:
    """The result of `Fit.fit_new_samples`.

    Attributes
    ----------
    labels, membership
        As a fit's, for the new rows.
    weights
        Each sample's share of each cluster, with its interval.
    centres
        Each component's centre in each sample and column, at the terms' means, with its interval.
    """

    labels: Array
    membership: Array
    weights: pd.DataFrame
    centres: pd.DataFrame

    @classmethod
    def fitted(
        cls,
        fit: Predictive,
        variables: Params,
        rows: Rows,
        samples: pd.Categorical,
        prob: float,
        rng: np.random.Generator,
    ) -> Self:
        problem = fit.problem
        membership = np.empty((len(rows), len(fit.classes)))
        weights = []
        centres = []
        for number in range(len(samples.categories)):
            chosen = np.flatnonzero(samples.codes == number)
            own = replace(rows[chosen], design=replace(rows.design[chosen], sample=np.zeros(len(chosen))))
            draws = draw_shifts(problem, variables, own.grouped, rng)
            membership[chosen] = merged(problem.likelihood.averaged(own, draws)[1], fit.owners)
            every = np.arange(len(draws["weight"]))[:, None]
            some = own.design[:: len(own) // AVERAGED_ROWS + 1]
            weights.append(merged(group_weights(problem, draws, every, some).mean(axis=1), fit.owners))
            centre = problem.family.centre(draws) + (
                draws["loc_shift"][:, :, 0] if "loc_shift" in draws else 0
            )
            centres.append(centre.reshape(len(centre), -1))
        shares = np.hstack(weights)
        by_cluster = pd.MultiIndex.from_product(
            [samples.categories, fit.classes], names=["sample", "cluster"]
        )
        levels = [samples.categories, fit.component_names, fit.table.columns.to_flat_index()]
        by_column = pd.MultiIndex.from_product(levels, names=["sample", "component", "feature"])
        return cls(
            fit.classes[membership.argmax(axis=1)],
            membership,
            about_estimate(by_cluster, shares.mean(axis=0), shares, prob),
            figures_table(by_column, np.hstack(centres), 0, prob),
        )

    def __repr__(self) -> str:
        shares = self.weights["estimate"].unstack().to_string(float_format="{:.4f}".format)
        return f"The clusters' weights in new samples, of {len(self.labels)} rows in all:\n{shares}"
