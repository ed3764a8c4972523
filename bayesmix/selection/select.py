"""Choosing the family, the structure and the number of components."""

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils import display, parallel
from bayesmix._utils.arguments import MAX_COMPONENTS
from bayesmix._utils.arrays import Array, Seed, log_sum_exp
from bayesmix._utils.interrupts import interruptible
from bayesmix.data.convert import is_dask
from bayesmix.data.supervision import Supervision
from bayesmix.errors import ConvergenceWarning, FitError, InputError
from bayesmix.fitting.methods import check_suits, method_options
from bayesmix.inference.runtime import Runtime
from bayesmix.mixture import Mixture
from bayesmix.model.priors import Priors
from bayesmix.results.fit import Fit
from bayesmix.selection.compare import FROM_EM, NEEDING_DRAWS, check_criterion, ranking
from bayesmix.selection.search import Search
from bayesmix.structures import Covariance, members

CLOSE = 0.75  # the best model's probability, below which the choice is called close
MAX_DISPLAYED = 10
SHOWN = ["difference", "difference_error", "probability", "bic", "converged", "status"]


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The models of a grid, ranked.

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
        """The probability of each K, among the models whose evidence was computed; NaN where none was."""
        return self.table.groupby("n_components")["probability"].sum(min_count=1)

    def score_samples(self, X: Any) -> Array:
        """Return the log predictive density, averaged over the models by their probabilities."""
        weights = self.table["probability"][self.table["probability"] > 1e-6]
        terms = [
            self.fits[name].score_samples(X) + np.log(weight / weights.sum())
            for name, weight in weights.items()
        ]
        return log_sum_exp(np.array(terms))

    @property
    def verdict(self) -> str:
        """The best model, and whatever makes that choice less than clear."""
        table = self.table
        criterion = self.table.columns[2]
        best = table.iloc[0]
        others = table.iloc[1:].dropna(subset="difference")
        sentences = [f"Best: {best.name}."]
        if len(sound := others[others["status"] != "degenerate"]):
            rival = sound.iloc[0]
            gap = rival["difference"]
            error = np.nan_to_num(rival["difference_error"])
            doubtful = criterion == "log_evidence" and best["probability"] < CLOSE
            if doubtful or gap < max(2 * error, 2 if criterion in FROM_EM else 1):
                spread = f" +- {error:.1f}" if error >= 0.05 else ""
                sentences.append(f"The choice is close: {rival.name} is {gap:.1f}{spread} behind.")
        if len(ahead := others[(others["status"] == "degenerate") & (others["difference"] < 0)]):
            sentences.append(f"{ahead.index[0]} scores better only because it is degenerate.")
        weighty = table[table["probability"] > 1 - CLOSE]
        for name, row in weighty[weighty["method"] != "em"].iterrows():
            if row["unreliable_because"] and criterion not in FROM_EM:
                sentences.append(f"The {criterion} of {name} is not reliable: {row['unreliable_because']}.")
        return " ".join(sentences)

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
        hidden = len(self.table) - MAX_DISPLAYED
        diagnostics = self.best.diagnostics
        notes = [f"The attribute table has {hidden} more."] if hidden > 0 else []
        verdict = diagnostics.ok, self.verdict, str(diagnostics)
        return display.card(f"Models, {self.table.columns.name}", self._cells[:MAX_DISPLAYED], notes, verdict)


def _listed(name: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(dict.fromkeys(itertools.islice(given, MAX_COMPONENTS + 1))) if several else [given]
    if len(values) > MAX_COMPONENTS:
        raise InputError(f"{name} must have at most {MAX_COMPONENTS} entries.")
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
    heading = table.columns.name
    table = pd.concat([table, screened])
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
    sampling_weights: bool | None = None,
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
    weights, sampling_weights, labels, label_weight, method, seed, progress, cores, **options
        As for `Mixture.fit`.

    Returns
    -------
    Selection
        Its `table` ranks the models, `best` is the first one's fit, and `fits` has them all.
    """
    check_criterion(criterion)
    settings = method_options(method, options)
    runtime = Runtime.of(seed, cores, progress)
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
    marks = Supervision(weights, labels, label_weight, sampling_weights)

    @interruptible
    def work() -> Selection:
        table = next(iter(grid.values())).table(X, marks)
        search = Search(table, grid, method, settings, runtime, criterion, executor)
        with parallel.using(runtime.cores):
            search.screen(roughly=screen)
            if method != "em":
                contenders = search.contenders()
                others = [] if screen else [name for name in search.starts if name not in contenders]
                search.sample(contenders + others)
            return _result(search, criterion)

    selection = work()
    if not selection.best.diagnostics.ok:
        warnings.warn(
            f"The best model, {selection.table.index[0]}: {selection.best.diagnostics}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return selection
