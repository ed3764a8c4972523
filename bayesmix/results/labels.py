"""The labels and partitions that any mixture's draws give, from each row's memberships under each draw."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, at_most, batch_size, draw_labels, evenly, take
from bayesmix.data.convert import is_dask
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.inference.runtime import generator
from bayesmix.posterior.partition import CredibleBall, Partition
from bayesmix.results.classification import Classification, entropies
from bayesmix.results.clusters import renamed
from bayesmix.results.modal import Modal

AVERAGING_WORK = 2e9  # operations, a fraction of a second; an average that would take more uses fewer draws
MIN_AVERAGED = 200  # draws, which give a membership to 0.035 at worst, and far better in a large table
MAX_COCLUSTERED = 10_000  # rows, whose matrix takes 800 MB
DRAWS_AT_ONCE = 100
# The labels that a partition is judged against: in all, and the least and the most draws of them.
LABELS_DRAWN = 2_000_000
LABEL_DRAWS = 50, 2000
DOUBTFUL = 0.9  # a row is doubtful if its label is less probable than this
FREE_OF_LABELS = "_of_fitted_rows", "_variables", "plausible", "_evidence", "_waic", "_loo"


class Indexed(Protocol):
    """Rows in whatever form a model computes with."""

    def __len__(self) -> int: ...

    def __getitem__(self, chosen: Any, /) -> Self: ...


class PlotSample(NamedTuple):
    positions: Array  # among the fitted rows
    rows: Rows
    cluster: Array  # a column of `membership`, or -1
    membership: Array

    @property
    def doubtful(self) -> Array:
        return self.membership.max(axis=1) < DOUBTFUL


def lazy_for_dask[F: Callable[..., Any]](method: F) -> F:
    """Make a method lazy for Dask rows. Without rows, a fit of a Dask collection predicts for that."""

    @wraps(method)
    def predict(self: Labels, X: Any = None, *, covariates: Any = None) -> Any:
        table = self.table
        fitted = table.distributed if X is None and covariates is None else None
        rows = fitted.source if fitted else X
        if not is_dask(rows):
            return method(self, X, covariates=covariates)

        from bayesmix.results.lazy import lazily, new_marks  # Dask is an extra

        marks = fitted.marks if fitted else new_marks(table, rows, covariates)
        return lazily(getattr(self, method.__name__), rows, table, marks)

    return cast(F, predict)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labels[R: Indexed](Modal, ABC):
    """Labels, and how sure they are. A subclass says how to evaluate its rows, R."""

    names: tuple[Any, ...] = ()  # of the clusters, if they were given any

    @property
    @abstractmethod
    def table(self) -> Table:
        """The rows that were fitted."""

    @property
    @abstractmethod
    def n_clusters(self) -> int: ...

    @property
    @abstractmethod
    def _n_outside(self) -> int:
        """The number of further columns of `membership`, whose rows get the label -1."""

    @property
    @abstractmethod
    def _own_rows(self) -> R: ...

    @abstractmethod
    def _new_rows(self, X: Any, covariates: Any) -> tuple[Table, R]: ...

    @abstractmethod
    def _work(self, rows: R) -> int:
        """Count the operations that these rows take for one draw."""

    @abstractmethod
    def _averaged(self, rows: R) -> tuple[Array, Array]:
        """Return the log predictive densities (rows,) and the mean memberships (rows, clusters)."""

    @abstractmethod
    def _each_draw(self, rows: R, draws: Params) -> Iterator[Array]:
        """Yield memberships (draws, clusters, rows), a block of rows at a time."""

    # Labels

    def _thinned_for(self, rows: R) -> Params:
        return at_most(self.draws, max(int(AVERAGING_WORK / self._work(rows)), MIN_AVERAGED))

    @cached_property
    def _thinned(self) -> Params:
        return self._thinned_for(self._own_rows)

    def table_and_rows(self, X: Any, covariates: Any) -> tuple[Table, R]:
        """Return new rows, or else the fitted ones."""
        if X is None and covariates is not None:
            raise InputError("covariates= goes with new rows. Give X too, or use weights_at.")
        return (self.table.in_memory("This"), self._own_rows) if X is None else self._new_rows(X, covariates)

    def _rows(self, X: Any, covariates: Any) -> R:
        return self.table_and_rows(X, covariates)[1]

    def _unlabelled(self, rows: R) -> R:
        """Return the rows without any known labels."""
        return rows

    def _codes(self, rows: R, density: Array, membership: Array) -> Array:
        """Return each row's column of `membership`, or -1 if it is in no cluster."""
        codes = membership.argmax(axis=1)
        return np.where(codes < self.n_clusters, codes, -1)

    @property
    def _own_codes(self) -> Array:
        return self._codes(self._own_rows, *self._averaged(self._own_rows))

    @property
    def classes(self) -> Array:
        """The label of each column of `membership`: any names or known classes, then numbers for the rest."""
        known = list(self.names or self.table.classes)
        numeric = all(type(name) is int for name in known)
        first = max(known) + 1 if known and numeric else len(known)
        others = [*range(first, first + self.n_clusters - len(known)), *[-1] * self._n_outside]
        return np.array(known + others, dtype=None if numeric else object)

    @property
    def _cluster_labels(self) -> list[Any]:
        """`classes`, without that of any noise."""
        return self.classes[: self.n_clusters].tolist()

    @property
    def titles(self) -> list[str]:
        """Each cluster as a heading or a legend shows it."""
        return [
            f"cluster {name}" if type(name) is int and name not in self.table.classes else str(name)
            for name in self._cluster_labels
        ]

    @property
    def component_names(self) -> list[Any]:
        """What tables call each component."""
        return list(self.names or range(self.n_clusters))

    def _finished(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table by component the components' names, and the note of its mode."""
        at = table.index.names.index("component")
        names = dict(enumerate(self.component_names))
        levels = table.index.levels[at].map(lambda each: names.get(each, each))
        return self._of_one_mode(table.set_axis(table.index.set_levels(levels, level=at)))

    def rename(self, names: Any) -> Self:
        """Return the same fit with other labels, which its tables, plots and predictions then use.

        Parameters
        ----------
        names
            A name for each cluster in order, or a dict from old labels to new ones.
        """
        return self._relabelled(names=renamed(self._cluster_labels, names))

    def _relabelled(self, **changes: Any) -> Self:
        """Return a copy with other names or groups, which keeps the results that are free of them."""
        fit = replace(self, **changes)
        vars(fit).update({name: value for name, value in vars(self).items() if name in FREE_OF_LABELS})
        return fit

    def _named(self, codes: Array) -> Array:
        return np.where(codes < 0, -1, self.classes[codes])

    @property
    def membership(self) -> Array:
        """Each row's posterior probability (n, K) of each component. Noise adds a last column."""
        return self.predict_proba(None)

    @property
    def labels(self) -> Array:
        """Each row's likeliest component (n,), from 0 or by its class. Noise and trimmed rows get -1."""
        return self.predict(None)

    @lazy_for_dask
    def predict_proba(self, X: Any, *, covariates: Any = None) -> Array:
        """Return `membership` (rows, K) for new rows. Columns that have names are matched by name.

        A model with formulas needs the rows' `covariates`, unless `X` holds those columns too.
        """
        return self._averaged(self._rows(X, covariates))[1]

    @lazy_for_dask
    def predict(self, X: Any, *, covariates: Any = None) -> Array:
        """Return `labels` (rows,) for new rows."""
        rows = self._rows(X, covariates)
        return self._named(self._codes(rows, *self._averaged(rows)))

    @lazy_for_dask
    def to_frame(self, X: Any = None, *, covariates: Any = None) -> pd.DataFrame:
        """Tabulate the labels and probabilities of new rows, or of the fitted ones, by the rows' names."""
        table, rows = self.table_and_rows(X, covariates)
        density, membership = self._averaged(rows)
        frame = pd.DataFrame(
            membership, table.index, [f"probability_{name}" for name in self.classes], copy=True
        )
        frame.insert(0, "label", self._named(self._codes(rows, density, membership)))
        return frame

    def plot_sample(self, count: int) -> PlotSample:
        """Choose at most this many of the fitted rows for a picture, at random but always alike."""
        table = self.table
        chosen = np.sort(generator(0).choice(table.n, min(count, table.n), replace=False))
        chosen = chosen[table.frequency[chosen] > 0]
        rows = self._own_rows[chosen]
        density, membership = self._averaged(rows)
        return PlotSample(chosen, table.observed[chosen], self._codes(rows, density, membership), membership)

    # Their uncertainty

    def membership_interval(self, X: Any = None, prob: float = 0.9, *, covariates: Any = None) -> Array:
        """Return the central interval (rows, K, 2) of each membership, for new rows or the fitted ones."""
        check_between("prob", prob, 0, 1)
        blocks = self._each_draw(self._rows(X, covariates), self._thinned)
        return np.concatenate(
            [np.quantile(block, [(1 - prob) / 2, (1 + prob) / 2], axis=0).T for block in blocks]
        )

    @lazy_for_dask
    def entropy(self, X: Any = None, *, covariates: Any = None) -> Array:
        """Return the entropy (rows,) of each row's membership, in nats: 0 for a sure label, at most log K."""
        return entropies(self.predict_proba(X, covariates=covariates))

    def classification(self, X: Any = None, *, covariates: Any = None) -> Classification:
        """Say how sure the labels of the fitted rows are, or those of new rows. Known labels are ignored.

        Returns
        -------
        Classification
            Its `table` has the average membership by assigned cluster, beside `sizes` and `relative_entropy`.

        References
        ----------
        Ramaswamy, DeSarbo, Reibstein and Robinson (1993), Marketing Science 12, 103-124.
        """
        table, rows = self.table_and_rows(X, covariates)
        rows = self._unlabelled(rows)
        density, membership = self._averaged(rows)
        trimmed = (self._codes(rows, density, membership) < 0) & (membership.argmax(axis=1) < self.n_clusters)
        counted = table.frequency * ~(trimmed | table.is_blank)
        if not counted.any():
            raise InputError("No row has a value to classify it by.")
        return Classification.of(membership, counted, self.classes)

    def coclustering(self, rows: Any = None) -> Array:
        """Return the probability (m, m) that two fitted rows share a cluster.

        `rows` are their positions, or a mask; by default, all.
        """
        self.table.in_memory("This")
        try:
            positions = np.atleast_1d(np.arange(self.table.n)[slice(None) if rows is None else rows])
        except IndexError:
            raise InputError(f"rows must be positions below {self.table.n}, or a mask.") from None
        if len(positions) > MAX_COCLUSTERED:
            raise InputError(f"Co-clustering takes at most {MAX_COCLUSTERED} rows. Choose some with rows=.")
        return np.where(positions[:, None] == positions, 1.0, self.together(positions))

    def together(self, positions: Array) -> Array:
        """Return `coclustering`, with each row taken as distinct from itself."""
        rows = self._own_rows[positions]
        together = np.zeros((len(rows),) * 2)
        count = batch_size(self._thinned)
        for start in range(0, count, DRAWS_AT_ONCE):
            some = take(self._thinned, slice(start, start + DRAWS_AT_ONCE))
            membership = np.concatenate([*self._each_draw(rows, some)], axis=2)
            membership = membership.reshape(-1, len(rows))
            together += membership.T @ membership
        return together / count

    @cached_property
    def _label_draws(self) -> Array:
        """Labels (draws, n), whose seed is fixed so that what follows from them is a property of the fit."""
        table = self.table.in_memory("A partition")
        rng = generator(0)
        params = evenly(self.draws, int(np.clip(LABELS_DRAWN // table.n, *LABEL_DRAWS)))
        blocks = self._each_draw(self._own_rows, params)
        return np.concatenate([draw_labels(block, rng).astype(np.int16) for block in blocks], axis=1)

    def partition(self, loss: str = "vi") -> Partition:
        """Find the clustering of least expected loss.

        Parameters
        ----------
        loss
            ``"vi"``, the variation of information, or ``"binder"``.

        Returns
        -------
        Partition
            Its `labels` (n,), which NumPy reads it as, their number and their expected loss.

        References
        ----------
        Wade and Ghahramani (2018), Bayesian cluster analysis, Bayesian Analysis 13, 559-626.
        """
        return Partition.best(self._label_draws, self.membership.argmax(axis=1), loss, self.table.frequency)

    def credible_ball(self, prob: float = 0.95, loss: str = "vi") -> CredibleBall:
        """Find the smallest ball about `partition` that holds `prob` of the posterior."""
        return self.partition(loss).credible_ball(prob)

    def occupied_components(self) -> pd.Series:
        """Return the posterior probability of each number of components that hold at least one row."""
        components = self.n_clusters
        weight = self.table.rows.frequency
        occupied = [
            np.count_nonzero(np.bincount(labels, weight)[:components]) for labels in self._label_draws
        ]
        shares = np.bincount(occupied, minlength=components + 1)[1:] / len(occupied)
        return pd.Series(shares, pd.RangeIndex(1, components + 1, name="occupied"), name="probability")
