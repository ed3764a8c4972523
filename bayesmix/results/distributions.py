"""One continuous column's law in each cluster and in the whole mixture, on its fitted scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import TINY, Array, Params, log_sum_exp
from bayesmix.model import point_masses
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import overall_weights
from bayesmix.results.margins import Margins, marginal_log_densities

# The nodes give a probability to about 0.0003 and 0.00003, and reach 1e5 and 1e8 widths into the tails.
COARSE = np.linspace(-16, 16, 1001)
FINE = np.linspace(-24, 24, 4001)
# A cut-off is sought between these quantiles of its two clusters, and at even steps between their medians.
SEARCHED_LEVELS = np.linspace(0.001, 0.999, 101)
SEARCHED_STEPS = 200


@dataclass(frozen=True, eq=False)
class Distributions:
    """Every result has a row for each of S draws."""

    problem: Problem
    draws: Params
    owner: Array  # each component's cluster

    @cached_property
    def weights(self) -> Array:
        """The shares (S, G) of all rows that the gate's groups hold."""
        return overall_weights(self.problem, self.draws)

    @cached_property
    def members(self) -> Array:
        """The same for each cluster's components (clusters, S, K), with 0 for the others."""
        own = self.owner[: self.problem.n_components]
        return (self.weights[:, : len(own)] + TINY) * (own == np.arange(own.max() + 1)[:, None])[:, None]

    @cached_property
    def within(self) -> Array:
        """Each component's share (clusters, S, K) of each cluster."""
        return self.members / self.members.sum(axis=2, keepdims=True)

    def margins(self, j: int, steps: Array = FINE) -> Margins:
        return Margins.of(self.problem.family, self.draws, j, steps)

    def _mixture(self, j: int, cluster: int | None) -> tuple[Margins, Array]:
        """Return the laws and weights of a cluster, or of the whole with its noise and point masses."""
        margins = self.margins(j)
        if cluster is not None:
            return margins, self.within[cluster]
        table = self.problem.table
        for law in self.problem.gate.outside(table.box):
            margins = margins.with_uniform(law.low[j], law.high[j])
        for value in table.heap_rows[:, j]:
            margins = margins.with_uniform(value, value)
        return margins, np.hstack([self.weights, point_masses.shares(self.draws)])

    def cdf(self, j: int, cluster: int | None, points: Array) -> Array:
        """Return the distribution function of the values as they are recorded, which stop at any limits."""
        margins, weights = self._mixture(j, cluster)
        low, high = self.problem.table.ends[:, j]
        return np.where(points < low, 0, np.where(points >= high, 1, margins.cdf(weights, points)))

    def quantiles(self, j: int, cluster: int | None, levels: Array) -> Array:
        margins, weights = self._mixture(j, cluster)
        return margins.quantiles(weights, levels)

    def of_clusters(self, j: int, levels: Array) -> Array:
        """Return every cluster's quantiles (clusters, S, levels), less finely."""
        margins = self.margins(j, COARSE)
        return np.array([margins.quantiles(weights, levels) for weights in self.within])

    def crossings(self, j: int, pair: list[int], quantiles: Array) -> Array:
        """Find where the first cluster gives way to the second as the likelier of the two; NaN if nowhere.

        `quantiles` (2, levels) are theirs at `SEARCHED_LEVELS`, under a typical draw.
        """
        medians = np.median(quantiles, axis=1)
        x = np.union1d(quantiles, np.linspace(medians[0], medians[1], SEARCHED_STEPS))
        logs = marginal_log_densities(self.problem.family, self.draws, [j], x[:, None]).swapaxes(0, 1)
        with np.errstate(all="ignore"):
            first, second = (log_sum_exp(logs + np.log(self.members[k].T[..., None])) for k in pair)
            odds = first - second
            places = x[:-1] + np.diff(x) * odds[:, :-1] / -np.diff(odds)
        places[~((odds[:, :-1] > 0) & (odds[:, 1:] <= 0))] = np.nan
        nearest = np.nan_to_num(abs(places - medians.mean()), nan=np.inf).argmin(axis=1)
        return places[np.arange(len(places)), nearest]
