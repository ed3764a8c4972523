"""What follows from a batch of equally probable parameters: labels, densities and their uncertainty."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import check_between, check_integer
from bayesmix._utils.arrays import Array, Params, Seed, take
from bayesmix.data import heaps
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table, is_dask
from bayesmix.errors import InputError
from bayesmix.inference.runtime import generator
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import conditional_draws, draw_labels, simulate
from bayesmix.results.clusters import merged, owners
from bayesmix.results.imputation import Imputation
from bayesmix.results.partition import CredibleBall, Partition
from bayesmix.results.report import DOUBTFUL

if TYPE_CHECKING:
    import xarray as xr

AVERAGING_BUDGET = 2e8  # nanoseconds, roughly; an average that would take longer uses fewer draws
MIN_AVERAGED = 200
MAX_LATENTS = 500_000_000
MAX_IMPUTATIONS = 100_000
MAX_COCLUSTERED = 10_000
# that outlier scores are ranked among, and averaged over
REFERENCE_ROWS = 5000
REFERENCE_DRAWS = 100


class PlotSample(NamedTuple):
    rows: Rows
    cluster: Array  # a column of `membership`, or -1
    membership: Array

    @property
    def doubtful(self) -> Array:
        return self.membership.max(axis=1) < DOUBTFUL


def evenly(params: Params, count: int) -> Params:
    return take(params, np.arange(count) * len(params["weight"]) // count)


def at_most(params: Params, count: int) -> Params:
    """`evenly`, but with no draw repeated."""
    return evenly(params, min(count, len(params["weight"])))


def _lazy_for_dask[F: Callable[..., Any]](method: F) -> F:
    """Without rows, a fit of a Dask collection predicts for that."""

    @wraps(method)
    def predict(self: "Predictive", X: Any = None) -> Any:
        table = self.problem.table
        rows = table.distributed.source if X is None and table.distributed else X
        if not is_dask(rows):
            return method(self, X)
        from bayesmix.results.lazy import lazily  # Dask is an extra

        labels = table.distributed.labels if X is None and table.distributed else None
        return lazily(getattr(self, method.__name__), rows, table, labels)

    return cast(F, predict)


class Predictive(ABC):
    problem: Problem

    @property
    @abstractmethod
    def draws(self) -> Params:
        """Equally probable parameters from every mode, the draw first. A single point is a batch of one."""

    def _thinned_for(self, rows: Rows) -> Params:
        each = likelihood.cost(self.problem.family, rows, self.problem.n_components)
        return at_most(self.draws, max(int(AVERAGING_BUDGET / each), MIN_AVERAGED))

    @cached_property
    def _thinned(self) -> Params:
        return self._thinned_for(self.problem.table.rows)

    @property
    @abstractmethod
    def _least_density(self) -> float:
        """The log density below which a row counts as trimmed."""

    def _given(self, X: Any) -> tuple[Table, Rows]:
        """New rows, or else the fitted ones."""
        own = self.problem.table
        if X is None:
            return own, own.in_memory("This").rows
        if isinstance(X, Table):  # a block of the fitted collection, with its known labels
            return X, replace(own.as_rows(X.values), label=X.codes(own.classes).astype(float), span=own.span)
        table = own.matching(X)
        self.problem.family.check_rows(rows := own.as_rows(table.values, table.marked))
        return table, rows

    def _rows(self, X: Any) -> Rows:
        return self._given(X)[1]

    def _averaged(self, rows: Rows) -> tuple[Array, Array]:
        """The log densities, and the memberships of the clusters."""
        if rows is self.problem.table.rows:
            return self._of_own_rows
        draws = self._thinned_for(rows) if len(rows) > self.problem.table.n else self._thinned
        density, membership = likelihood.averaged(self.problem.family, rows, draws)
        return density, merged(membership, self.owners)

    @property
    def _of_own_rows(self) -> tuple[Array, Array]:
        return self._of_fitted_rows[0], merged(self._of_fitted_rows[1], self.owners)

    @cached_property
    def _of_fitted_rows(self) -> tuple[Array, Array]:
        """The log densities, and the memberships of the components."""
        density, membership = likelihood.averaged(self.problem.family, self.problem.table.rows, self._thinned)
        membership.flags.writeable = False
        return density, membership

    @cached_property
    def owners(self) -> Array:
        """For each component, and then any noise, its column of `membership`."""
        return owners(self.problem, self._thinned)

    @property
    def cluster_of(self) -> Array:
        """The label that each component's rows get. Only in a two-level mixture do components share one."""
        return self.classes[self.owners[: self.problem.n_components]]

    def _each_draw(self, rows: Rows, params: Params) -> Iterator[Array]:
        """Memberships (draws, clusters, rows), a block of rows at a time."""
        blocks = likelihood.all_draws(self.problem.family, rows, params)
        return (merged(membership, self.owners, 1) for _, membership in blocks)

    @property
    def membership(self) -> Array:
        """(n, K): each row's posterior probability of each component. Noise adds a last column."""
        return self.predict_proba(None)

    def _codes(self, rows: Rows, density: Array, membership: Array) -> Array:
        codes = membership.argmax(axis=1)
        if self._least_density > -np.inf:
            trimmed = density + self.problem.table.unseen_log_density(rows) < self._least_density
            codes[trimmed & ~np.isnan(rows.values).all(axis=1)] = self.problem.n_clusters
        codes[codes == self.problem.n_clusters] = -1
        return codes

    @property
    def _own_codes(self) -> Array:
        return self._codes(self.problem.table.rows, *self._of_own_rows)

    @property
    def classes(self) -> Array:
        """The label of each column of `membership`: the known classes, then numbers for the rest."""
        return self.problem.classes

    def plot_sample(self, count: int) -> PlotSample:
        """At most this many of the fitted rows, chosen at random but always alike, for pictures."""
        table = self.problem.table
        chosen = np.sort(generator(0).choice(table.n, min(count, table.n), replace=False))
        rows = table.observed[chosen[table.frequency[chosen] > 0]]
        density, membership = self._averaged(rows)
        return PlotSample(rows, self._codes(rows, density, membership), membership)

    def _named(self, codes: Array) -> Array:
        return np.where(codes < 0, -1, self.classes[codes])

    @property
    def labels(self) -> Array:
        """(n,): each row's likeliest component, from 0 or by its class. Noise and trimmed rows get -1."""
        return self.predict(None)

    @_lazy_for_dask
    def predict_proba(self, X: Any) -> Array:
        """`membership` for new rows. Columns that have names are matched by name."""
        return self._averaged(self._rows(X))[1]

    @_lazy_for_dask
    def predict(self, X: Any) -> Array:
        """(rows,): `labels` for new rows."""
        rows = self._rows(X)
        return self._named(self._codes(rows, *self._averaged(rows)))

    @_lazy_for_dask
    def score_samples(self, X: Any) -> Array:
        """(rows,): the log of the predictive density, in the data's units.

        A row that is a point mass gets the log of its probability.
        """
        rows = self._rows(X)
        mean = {"heap": self.draws["heap"].mean(axis=0, keepdims=True)} if "heap" in self.draws else {}
        return heaps.log_densities(self.problem.table, rows.values, mean, self._averaged(rows)[0][None])[0]

    @_lazy_for_dask
    def to_frame(self, X: Any = None) -> pd.DataFrame:
        """The label and the probabilities of new rows, or of the fitted ones, under the rows' own names."""
        table, rows = self._given(X)
        density, membership = self._averaged(rows)
        frame = pd.DataFrame(
            membership, table.index, [f"probability_{name}" for name in self.classes], copy=True
        )
        frame.insert(0, "label", self._named(self._codes(rows, density, membership)))
        return frame

    def sample(self, n: int = 1, seed: Seed = None) -> Any:
        """`n` independent predictive rows, in the form of the fitted data. They stop at the limits."""
        check_integer("n", n, 0, MAX_LATENTS // self.problem.table.p)
        return self.problem.table.like_input(simulate(self.problem, self.draws, n, generator(seed)))

    def impute(self, X: Any = None, draws: int = 400, prob: float = 0.9, seed: Seed = 0) -> Imputation:
        """New rows, or the fitted ones, with each missing cell filled in from its predictive distribution."""
        check_integer("draws", draws, 2, MAX_IMPUTATIONS)
        check_between("prob", prob, 0, 1)
        table, rows = self._given(X)
        return Imputation.of(self.problem, evenly(self.draws, draws), rows, table, prob, generator(seed))

    def latents(self, draws: int = 200, seed: Seed = None) -> "xr.Dataset":
        """Exact conditional draws of each row's ``label``, ``W`` and ``U``, those that the family has.

        A large W marks an outlier within its cluster, and a large U a row far out along the skew.
        Each draw uses another of the posterior's parameters, or else the fit's one set.
        """
        import xarray as xr

        check_integer("draws", draws, 1)
        table = self.problem.table.in_memory("latents()")
        dims = ("draw", "observation", "feature")
        if draws * table.values.size > MAX_LATENTS:
            raise InputError(f"draws times cells must be at most {MAX_LATENTS:,}. Ask for fewer draws.")
        found = conditional_draws(self.problem, evenly(self.draws, draws), table.rows, generator(seed))
        dataset = xr.Dataset({name: (dims[: value.ndim], value) for name, value in found.items()})
        coords = {
            "observation": table.index.to_flat_index().to_numpy(),
            "feature": self.problem.coords["feature"],
        }
        return dataset.assign_coords({dim: coords[dim] for dim in coords if dim in dataset.dims})

    def membership_interval(self, X: Any = None, prob: float = 0.9) -> Array:
        """(rows, K, 2): the central interval of each membership, for new rows or the fitted ones."""
        check_between("prob", prob, 0, 1)
        blocks = self._each_draw(self._rows(X), self._thinned)
        return np.concatenate(
            [np.quantile(block, [(1 - prob) / 2, (1 + prob) / 2], axis=0).T for block in blocks]
        )

    @_lazy_for_dask
    def entropy(self, X: Any = None) -> Array:
        """(rows,): of each row's membership, in nats. It is 0 for a sure label, and at most log K."""
        membership = self.predict_proba(X)
        return np.maximum(-np.vecdot(membership, np.log(membership + 1e-300)), 0)

    def outlier_score(self, X: Any = None) -> Array:
        """(rows,): the predictive probability of a row that is more typical, in density, than this one.

        It is uniform on 0 to 1 for rows from the model, and does not depend on the units.
        """
        table = self.problem.table
        draws = at_most(self.draws, REFERENCE_DRAWS)

        def typicality(values: Array) -> Array:
            rows = table.as_rows(values)
            return likelihood.averaged(self.problem.family, rows, draws)[0] + table.unseen_log_density(rows)

        values = self._rows(X).values
        simulated = simulate(self.problem, self.draws, REFERENCE_ROWS, generator(0))
        own = typicality(values)
        score = np.zeros(len(values))
        patterns, which = np.unique(np.isnan(values), axis=0, return_inverse=True)
        for number in np.flatnonzero(~patterns.all(axis=1)):  # each is ranked among rows like it
            reference = np.sort(typicality(np.where(patterns[number], np.nan, simulated)))
            density = own[which == number]
            below = np.interp(density, reference, np.arange(1, REFERENCE_ROWS + 1) / (REFERENCE_ROWS + 1))
            # Past the last draw the tail is taken to fall with the density, which keeps far rows in order.
            score[which == number] = 1 - below / (1 + np.maximum(reference[0] - density, 0))
        return score

    def coclustering(self, rows: Any = None) -> Array:
        """(m, m): the probability that two fitted rows share a component. `rows` are positions, or a mask."""
        try:
            positions = np.atleast_1d(np.arange(self.problem.table.n)[slice(None) if rows is None else rows])
        except IndexError:
            raise InputError(f"rows must be positions below {self.problem.table.n}, or a mask.") from None
        if len(positions) > MAX_COCLUSTERED:
            raise InputError(f"Co-clustering takes at most {MAX_COCLUSTERED} rows. Choose some with rows=.")
        return np.where(positions[:, None] == positions, 1.0, self.together(self._rows(None)[positions]))

    def together(self, rows: Rows) -> Array:
        """`coclustering` of any rows, each taken as distinct from itself."""
        together = np.zeros((len(rows),) * 2)
        count = len(self._thinned["weight"])
        for start in range(0, count, 100):
            some = take(self._thinned, slice(start, start + 100))
            membership = np.concatenate([*self._each_draw(rows, some)], axis=2)
            membership = membership.reshape(-1, len(rows))
            together += membership.T @ membership
        return together / count

    @cached_property
    def _label_draws(self) -> Array:
        """(draws, n). Their seed is fixed, so that what follows from them is a property of the fit."""
        table = self.problem.table.in_memory("A partition")
        rng = generator(0)
        params = evenly(self.draws, int(np.clip(2_000_000 // table.n, 50, 2000)))
        blocks = self._each_draw(table.rows, params)
        return np.concatenate([draw_labels(block, rng).astype(np.int16) for block in blocks], axis=1)

    def partition(self, loss: str = "vi") -> Partition:
        """The clustering of least expected loss: ``"vi"``, the variation of information, or ``"binder"``."""
        return Partition.best(
            self._label_draws, self.membership.argmax(axis=1), loss, self.problem.table.frequency
        )

    def credible_ball(self, prob: float = 0.95, loss: str = "vi") -> CredibleBall:
        """That of `partition`."""
        return self.partition(loss).credible_ball(prob)

    def occupied_components(self) -> pd.Series:
        """The posterior probability of each number of components that hold at least one row."""
        components = self.problem.n_clusters
        weight = self.problem.table.rows.frequency
        occupied = [
            np.count_nonzero(np.bincount(labels, weight)[:components]) for labels in self._label_draws
        ]
        shares = np.bincount(occupied, minlength=components + 1)[1:] / len(occupied)
        return pd.Series(shares, pd.RangeIndex(1, components + 1, name="occupied"), name="probability")
