"""Choosing the family, the structure and the number of components."""

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix import display, likelihood, parallel
from bayesmix.arrays import Array, Seed
from bayesmix.data.table import is_dask
from bayesmix.errors import ConvergenceWarning, FitError, InputError
from bayesmix.inference.runtime import Runtime
from bayesmix.methods import check_suits, method_options
from bayesmix.mixture import Mixture
from bayesmix.priors.priors import Priors
from bayesmix.results.fit import Fit
from bayesmix.selection.compare import FROM_EM, NEEDING_DRAWS, check_criterion, ranking
from bayesmix.selection.search import Search
from bayesmix.structures import Covariance, members

CLOSE = 0.75  # the best model's probability, below which the choice is called close
MOST_DISPLAYED = 10
SHOWN = ["difference", "difference_error", "probability", "bic", "converged", "status"]


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """
    Attributes
    ----------
    table
        A row for each model, best first. Its `status` says which were screened out, and which failed.
    fits
        The fits, by the table's names. A model that was screened out has its EM fit.
    """

    table: pd.DataFrame
    fits: dict[str, Fit]

    @property
    def best(self) -> Fit:
        return self.fits[self.table.index[0]]

    @property
    def n_components_posterior(self) -> pd.Series:
        """The probability of each K, under a uniform prior over the grid."""
        return self.table.groupby("n_components")["probability"].sum()

    def score_samples(self, X: Any) -> Array:
        """The log predictive density, averaged over the models by their probabilities."""
        weights = self.table["probability"][self.table["probability"] > 1e-6]
        terms = [
            self.fits[name].score_samples(X) + np.log(weight / weights.sum())
            for name, weight in weights.items()
        ]
        return likelihood.log_sum_exp(np.array(terms))

    @property
    def verdict(self) -> str:
        (best, *others), column = self.table.index, self.table.columns[2]
        if not others or pd.isna(gap := self.table["difference"].iloc[1]):
            return f"Best: {best}."
        close = gap < max(
            2 * np.nan_to_num(self.table["difference_error"].iloc[1]), 2 if column in FROM_EM else 1
        )
        close |= column == "log_evidence" and self.table["probability"].iloc[0] < CLOSE
        return f"Best: {best}." + (
            f" The choice is close: {others[0]} is {abs(gap):.1f} behind." if close else ""
        )

    @property
    def _cells(self) -> pd.DataFrame:
        shown = self.table[list(dict.fromkeys([self.table.columns[2], *SHOWN]))].rename_axis(
            index=None, columns=None
        )
        return shown.map(
            lambda cell: "" if pd.isna(cell) else f"{cell:.2f}" if isinstance(cell, float) else str(cell)
        )

    def __repr__(self) -> str:
        return f"{self.verdict}\nModels, {self.table.columns.name}:\n{self._cells.to_string()}"

    def _repr_html_(self) -> str:
        hidden, diagnostics = len(self.table) - MOST_DISPLAYED, self.best.diagnostics
        notes = [f"The attribute table has {hidden} more."] if hidden > 0 else []
        verdict = diagnostics.ok, self.verdict, str(diagnostics)
        return display.card(
            f"Models, {self.table.columns.name}", self._cells[:MOST_DISPLAYED], notes, verdict
        )


def _listed(name: str, given: Any) -> list[Any]:
    values = (
        list(dict.fromkeys(given)) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not values:
        raise InputError(f"{name} is empty.")
    return values


def _result(search: Search, criterion: str) -> Selection:
    fits = {name: start.fit for name, start in search.starts.items()} | search.refined
    ranked = fits if search.method == "em" or criterion in FROM_EM else search.refined
    if not ranked:
        raise FitError(f"Every contender {list(search.failures.values())[-1]}")
    # One model's evidence by sampling is not comparable with the others' by BIC.
    table = ranking(
        {name: start.fit for name, start in search.starts.items()} if criterion in FROM_EM else ranked,
        criterion,
    )
    for name, fit in search.refined.items():
        table.loc[name, ["method", "converged"]] = fit.method, fit.diagnostics.ok
    rest = {name: fit for name, fit in fits.items() if name not in ranked}
    screened = (
        ranking(rest, "bic")[[*FROM_EM, "log_likelihood", "n_parameters", "method", "converged"]]
        if rest
        else None
    )
    heading, table = table.columns.name, pd.concat([table, screened])
    table = table.reindex([*table.index, *(name for name in search.grid if name not in fits)])
    table.insert(0, "n_components", [search.grid[name].n_components for name in table.index])
    table.insert(0, "family", [search.grid[name].family for name in table.index])
    table["covariance"] = [str(search.grid[name].covariance) for name in table.index]
    table["status"] = [
        search.failures.get(name)
        or (
            "degenerate"
            if fits[name].collapsed
            else "rough"
            if name in search.rough and name in ranked
            else "ranked"
            if name in ranked
            else "screened out"
        )
        for name in table.index
    ]
    return Selection(table.rename_axis(index="model", columns=heading), fits)


def select(
    X: Any,
    families: Iterable[str] = ("normal", "t", "skew_normal", "skew_t"),
    n_components: Iterable[int] = range(1, 7),
    *,
    covariances: Iterable[Covariance] | Covariance = ("VVV",),
    equal_weights: bool = False,
    tied_shape: bool = False,
    n_subcomponents: int = 1,
    criterion: str = "evidence",
    method: str = "nuts",
    priors: Priors | None = None,
    limits: Any = "auto",
    resolution: Any = "auto",
    noise: bool = False,
    weights: Any = None,
    labels: Any = None,
    label_weight: float | None = None,
    screen: bool = True,
    executor: Any = None,
    seed: Seed = None,
    progress: bool | None = None,
    cores: int | None = None,
    **options: Any,
) -> Selection:
    """Fit a grid of models, and rank them.

    Parameters
    ----------
    covariances
        Structures, or groups of them: ``"eigen"``, ``"mixtrv"``, ``"bgmm"``, ``"cholesky"``, and with a rank
        ``"factor:2"`` or ``"subspace:2"``.
    criterion
        ``"evidence"``, ``"waic"``, ``"loo"``, ``"bic"``, ``"icl"`` or ``"aic"``.
    priors
        Each model uses those that apply to it.
    screen
        Whether to fit only the contenders by `method`, and in a large grid of structures only the leaders
        by EM's whole search.
    executor
        A Dask client or a `concurrent.futures` executor, which fits each model on one core.
    equal_weights, tied_shape, n_subcomponents, limits, resolution, noise
        As for `Mixture`.
    weights, labels, label_weight, method, seed, progress, cores, **options
        As for `Mixture.fit`.
    """
    check_criterion(criterion)
    settings, runtime = method_options(method, options), Runtime.of(seed, cores, progress)
    stated: dict[str, Any] = {
        "priors": priors or Priors(),
        "limits": limits,
        "resolution": resolution,
        "noise": noise,
        "equal_weights": equal_weights,
        "tied_shape": tied_shape,
        "n_subcomponents": n_subcomponents,
    }
    check_suits(X, method, settings)
    if executor is not None and (is_dask(X) or isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(
            "executor must be a Dask client or a concurrent.futures executor, for rows in memory."
        )
    if criterion in NEEDING_DRAWS and method in ("em", "map"):
        raise InputError(f"{criterion} needs draws, so use method='nuts' or 'advi'.")
    axes = (
        _listed("families", families),
        _listed(
            "covariances", [each for given in _listed("covariances", covariances) for each in members(given)]
        ),
        _listed("n_components", n_components),
    )
    grid = {
        f"{family} {f'{covariance} ' * (len(axes[1]) > 1)}K={k}": Mixture(
            family, k, covariance=covariance, **stated
        )
        for family, covariance, k in itertools.product(*axes)
    }
    table = next(iter(grid.values())).table(X, weights, labels, label_weight)
    search = Search(table, grid, method, settings, runtime, criterion, executor)
    with parallel.using(runtime.cores):
        search.screen(roughly=screen)
        if method != "em":
            contenders = search.contenders()
            search.sample(
                contenders + [name for name in search.starts if not screen and name not in contenders]
            )
        selection = _result(search, criterion)
    if not selection.best.diagnostics.ok:
        warnings.warn(
            f"The best model, {selection.table.index[0]}: {selection.best.diagnostics}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return selection
