"""What a fit says of its columns, one at a time."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, Seed, at_most, take
from bayesmix._utils.display import quote
from bayesmix._utils.interrupts import interruptible
from bayesmix.data.table import named_columns
from bayesmix.errors import InputError
from bayesmix.inference.runtime import generator
from bayesmix.results.clusters import place_of
from bayesmix.results.dependence import dependence_table
from bayesmix.results.distributions import COARSE, FINE, SEARCHED_LEVELS, Distributions
from bayesmix.results.figures import about_estimate, figures_table
from bayesmix.results.importance import importances
from bayesmix.results.margins import SIMULATED_ROWS, has_formula
from bayesmix.results.moments import moments_table
from bayesmix.results.profiles import Row, as_cells, check_statistic, profile_rows
from bayesmix.results.regression import Regression

IMPORTANCE_DRAWS = 400
MAX_APPROXIMATED = 1500  # parameters, past which the curvature takes minutes
MOMENT_DRAWS = 1000  # enough for a 90% interval, and some families' moments are slow
MARGIN_DRAWS = 100, 1000  # the least and the most, which give an end of an interval to 0.2 and 0.07 sds
MARGIN_NODES = 2e7  # in all the draws, which take about half a second
MAX_POINTS = 100_000


def _numbers(name: str, given: Any) -> Array:
    try:
        numbers = np.atleast_1d(np.asarray(given, dtype=float))
    except TypeError, ValueError:
        numbers = np.array([np.nan])
    if numbers.ndim > 1 or np.isnan(numbers).any() or not 0 < len(numbers) <= MAX_POINTS:
        raise InputError(f"{name} must be a number, or a list of at most {MAX_POINTS:,} numbers.")
    return numbers


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ByColumn(Regression):
    """A fit that is one point has intervals by Laplace's approximation, up to 1,500 parameters."""

    @property
    def averaged(self) -> ByColumn:
        """The fit whose draws predict new rows. It is this one, unless K is unknown."""
        return self

    @property
    def kinds(self) -> dict[Any, str]:
        """What each column was taken for."""
        return self.table.kinds

    def _tabulated(
        self, figures: Callable[[Params], Array], draws: Params, count: int, prob: float | None
    ) -> pd.DataFrame:
        """Summarise figures (S, m) of up to `count` of a posterior's `draws`, or of the one point.

        Without `prob` there are only the estimates.
        """
        if prob is None:
            return pd.DataFrame({"estimate": np.median(figures(at_most(draws, count)), axis=0)})
        check_between("prob", prob, 0, 1)
        drawn = figures(at_most(draws, count))
        if self.posterior or self.collapsed or self.problem.n_parameters > MAX_APPROXIMATED:
            return figures_table(None, drawn, 0, prob)
        return about_estimate(None, drawn[0], figures(at_most(self.plausible, count)), prob)

    def _affordable(self, nodes: int) -> int:
        """Count the draws for a job that takes so many nodes of each component's margins."""
        if not has_formula(self.problem.family, self.params, [0]):
            nodes += SIMULATED_ROWS * self.table.p
        return int(np.clip(MARGIN_NODES / (self.problem.n_components * nodes + 1), *MARGIN_DRAWS))

    def _headed(self, table: pd.DataFrame, *notes: str) -> pd.DataFrame:
        """Say what a table's figures are of, in the name of its columns."""
        adjusted = "adjusted to the covariates' means" if "loc" in self.model.formulas else ""
        return table.rename_axis(columns="; ".join(filter(None, [*notes, adjusted])) or None)

    def _laws(self, draws: Params) -> Distributions:
        return Distributions(self.problem, draws, self.owners)

    # The clusters' profiles

    def profile_figures(
        self, columns: Any, statistic: Any, prob: float | None
    ) -> tuple[list[Row], pd.DataFrame]:
        """Return the rows of `profile` at `params`, and a line of figures for each row and cluster."""
        check_statistic(statistic)
        every = self.table.all_columns
        names = every.tolist() if columns is None else named_columns(columns, every)

        def figures(draws: Params) -> Array:
            return np.hstack([row.values for row in profile_rows(self._laws(draws), statistic, names)])

        rows = profile_rows(self._laws(take(self.params, None)), statistic, names)
        count = self._affordable(len(COARSE) * self.table.columns.isin(names).sum())
        return rows, self._tabulated(figures, self._own_draws, count, prob)

    @interruptible
    def profile(self, columns: Any = None, *, statistic: Any = "median", prob: float = 0.9) -> pd.DataFrame:
        """Describe each cluster in each column, in the data's units and with intervals.

        Parameters
        ----------
        columns
            The names of the columns to describe. By default, all.
        statistic
            For a continuous column: ``"median"``, the level of another quantile such as 0.25, ``"mean"`` or
            ``"sd"``. The last two are on the fitted scale. A discrete column has the probability of each
            level, or its mean if it is a count or a numeric rating.
        prob
            Of the central interval.

        Returns
        -------
        DataFrame
            A column for each cluster; a row for the clusters' shares, and then the rows of each of the data's
            columns. Each cell is an `Interval`, and ``.astype(float)`` gives the estimates.
        """
        rows, figures = self.profile_figures(columns, statistic, prob)
        name = statistic if isinstance(statistic, str) else f"{statistic:g} quantile"
        heading = (name if self.table.p else "estimate") + (
            f" [{100 * prob:g}% interval]" if "lower" in figures else ""
        )
        index = pd.Index([row.label for row in rows], tupleize_cols=False)
        table = pd.DataFrame(as_cells(figures, self.n_clusters), index, self.classes[: self.n_clusters])
        return self._headed(table, self.mode_note, heading)

    def moments(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the true `mean` and `sd` of each component and of the mixture, as medians with intervals.

        One that does not exist is infinite. They are those of the continuous columns, on their fitted
        scales, at the means of any covariates.
        """
        check_between("prob", prob, 0, 1)
        if not self.table.p:
            raise InputError(
                "This model has no continuous columns. summary() has the discrete ones' probabilities."
            )
        return self._finished(moments_table(self.problem, at_most(self._own_draws, MOMENT_DRAWS), prob))

    # One column's distribution

    def _place(self, column: Any) -> int:
        columns = self.table.columns
        if column is None and len(columns) == 1:
            return 0
        if column not in columns.tolist():
            choices = f"Give column=, one of {quote(columns, 30)}" if len(columns) else "The fit has none"
            raise InputError(f"This is for one continuous column. {choices}.")
        return int(columns.get_loc(column))

    def _of_law(
        self,
        figures: Callable[[Distributions, int | None], Array],
        cluster: Any,
        index: pd.Index,
        prob: float,
    ) -> pd.DataFrame:
        """Tabulate figures of one cluster, or of the whole mixture over all its modes and numbers."""
        fit = self.averaged if cluster is None else self
        place = None if cluster is None else place_of(cluster, self._cluster_labels)
        draws = fit.draws if cluster is None else fit._own_draws
        count = fit._affordable(len(FINE) + len(index))
        table = fit._tabulated(lambda some: figures(fit._laws(some), place), draws, count, prob).set_axis(
            index
        )
        return self._headed(table, "" if cluster is None and len(self.modes) > 1 else self.mode_note)

    @interruptible
    def cdf(self, values: Any, column: Any = None, *, cluster: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the share of the population that is at or below each of some values of one column.

        Under a `loc_formula`, it is that of the column once adjusted to the covariates' means.

        Parameters
        ----------
        values
            One number or several, in the data's units.
        column
            A continuous column's name, unless the fit has only one.
        cluster
            A cluster's label, for its own distribution in place of the mixture's.

        Returns
        -------
        DataFrame
            By value: an `estimate`, its `sd`, and a `prob` interval's `lower` and `upper`.
        """
        j = self._place(column)
        given = _numbers("values", values)
        transform = self.table.column_transforms[j]
        with np.errstate(divide="ignore"):
            points = transform.forward(np.clip(given, *transform.domain))
        return self._of_law(
            lambda laws, k: laws.cdf(j, k, points), cluster, pd.Index(given, name="value"), prob
        )

    @interruptible
    def quantile(
        self, levels: Any, column: Any = None, *, cluster: Any = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate the values of one column that these shares of the population are at or below.

        It inverts `cdf`, whose other arguments it takes, and whose columns it returns.
        """
        j = self._place(column)
        given = _numbers("levels", levels)
        if given.min() <= 0 or given.max() >= 1:
            raise InputError("levels must be between 0 and 1, as in [0.025, 0.975].")

        def figures(laws: Distributions, cluster: int | None) -> Array:
            return self.table.recorded(j, laws.quantiles(j, cluster, given))

        return self._of_law(figures, cluster, pd.Index(given, name="level"), prob)

    @interruptible
    def cutoffs(self, column: Any = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Find the values of one column at which each cluster gives way to the next as the likelier.

        The clusters are in the order of their medians. A cut-off allows for their sizes, and for no other
        column. It is NaN where one of the two is the likelier throughout.

        Returns
        -------
        DataFrame
            By the clusters `below` and `above`: an `estimate` in the data's units, its `sd`, a `prob`
            interval's `lower` and `upper`, and the probability that such a cut-off `exists`.
        """
        j = self._place(column)
        if self.n_clusters < 2:
            raise InputError("This fit has one cluster, and so no cut-offs.")
        quantiles = self._laws(take(self.params, None)).of_clusters(j, SEARCHED_LEVELS)[:, 0]
        pairs = list(map(list, itertools.pairwise(np.argsort(np.median(quantiles, axis=1)))))
        exists = np.empty(len(pairs))

        def figures(draws: Params) -> Array:
            laws = self._laws(draws)
            found = np.column_stack([laws.crossings(j, pair, quantiles[pair]) for pair in pairs])
            exists[:] = np.isfinite(found).mean(axis=0)
            return self.table.recorded(j, found)

        table = self._tabulated(figures, self._own_draws, self._affordable(len(FINE)), prob)
        index = pd.MultiIndex.from_arrays(self.classes[np.array(pairs).T], names=["below", "above"])
        return self._headed(table.assign(exists=exists).set_axis(index), self.mode_note)

    # Which columns matter

    @interruptible
    def importance(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate how well each column alone separates the clusters, from 0 (not at all) to 1 (perfectly).

        It is the mutual information of the column and the cluster, over the entropy of the cluster.

        Returns
        -------
        DataFrame
            By column, the most separating first: an `estimate`, its `sd`, and a `prob` interval's `lower` and
            `upper`. EM and MAP give the estimate alone for a model of over 1,500 parameters.
        """

        def figures(draws: Params) -> Array:
            return np.column_stack(list(importances(self.problem, draws, self.owners).values()))

        table = self._tabulated(figures, self._own_draws, IMPORTANCE_DRAWS, prob).set_axis(
            self._importance.index
        )
        return self._of_one_mode(table.sort_values("estimate", ascending=False, kind="stable"))

    @cached_property
    def _importance(self) -> pd.Series:
        found = importances(self.problem, take(self.params, None), self.owners)
        names = pd.Index(list(found), name="column", tupleize_cols=False)
        return pd.Series(np.concatenate(list(found.values())), names)

    def leading_columns(self, count: int, among: pd.Index) -> list[int]:
        """List the places of some columns; of only the most separating, if there are too many."""
        if len(among) <= count:
            return list(range(len(among)))
        return np.argsort(-self._importance[among.to_flat_index()].to_numpy(), kind="stable")[:count].tolist()

    @interruptible
    def dependence(self, seed: Seed = 0) -> pd.DataFrame:
        """Check which pairs of columns depend on one another more than the fit can explain.

        Returns
        -------
        DataFrame
            For each pair with a discrete column, worst first: Pearson's `statistic` of its two-way table,
            that over its mean in tables simulated from the fit as `ratio`, and the share `p_value` above it.
        """
        if not self.table.schema:
            raise InputError(
                "This model has no discrete columns, which are the ones that it takes as independent."
            )
        return dependence_table(self.problem, self.draws, generator(seed))
