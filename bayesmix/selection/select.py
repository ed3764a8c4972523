"""Choosing the family, the structure and the number of components."""

import itertools
import warnings
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmix import likelihood, parallel
from bayesmix.arrays import Array, Seed
from bayesmix.data.settings import with_marks
from bayesmix.data.table import Table, as_table
from bayesmix.errors import BayesmixError, ConvergenceWarning, FitError, InputError
from bayesmix.inference.runtime import Runtime
from bayesmix.methods import Start, maximum_likelihood, method_options, refine
from bayesmix.mixture import Mixture
from bayesmix.priors.priors import Priors
from bayesmix.results.fit import Fit
from bayesmix.selection.compare import FROM_EM, NEEDING_DRAWS, check_criterion, ranking
from bayesmix.structures import Covariance, members

CONTENDING = 24.0  # in BIC, or AIC for WAIC and LOO; EM's criteria are only a rough guide to the others
MOST_CONTENDERS = 8
CLOSE = 0.75  # the best model's probability, below which the choice is called close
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

    def __repr__(self) -> str:
        shown = self.table[list(dict.fromkeys([self.table.columns[2], *SHOWN]))].rename_axis(
            index=None, columns=None
        )
        text = shown.to_string(float_format="{:.2f}".format, na_rep="")
        return f"{self.verdict}\nModels, {self.table.columns.name}:\n{text}"


def _listed(name: str, given: Any) -> list[Any]:
    values = (
        list(dict.fromkeys(given)) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not values:
        raise InputError(f"{name} is empty.")
    return values


class _Search:
    def __init__(
        self, table: Table, grid: dict[str, Mixture], method: str, options: Any, runtime: Runtime
    ) -> None:
        self.table, self.grid, self.method, self.options, self.runtime = table, grid, method, options, runtime
        self.entropy = int(runtime.rng.integers(2**62))
        self.starts: dict[str, Start] = {}
        self.refined: dict[str, Fit] = {}
        self.failures: dict[str, str] = {}

    def _runtime(self, name: str, stage: int) -> Runtime:
        """Each model's randomness depends on its name, and not on what else is in the grid."""
        return replace(
            self.runtime,
            rng=np.random.default_rng([self.entropy, zlib.crc32(name.encode()), stage]),
            progress=False,
        )

    def _screen(self, name: str, done: Callable[[], Any]) -> None:
        model = self.grid[name]
        try:
            model.problem(self.table).check_enough_rows()
            model = replace(model, priors=model.problem(self.table).applicable_priors)
            problem = model.checked(self.table)
            self.starts[name] = maximum_likelihood(model, problem, self.options, self._runtime(name, 0))
        except BayesmixError as error:
            self.failures[name] = f"failed: {error}"
        done()

    def screen(self) -> None:
        with self.runtime.bar("Screening", len(self.grid), " models") as bar:
            parallel.in_threads(partial(self._screen, done=bar.update), reversed(self.grid))
        self.starts = {name: self.starts[name] for name in self.grid if name in self.starts}
        if not self.starts:
            raise FitError(f"Every model {self.failures[next(iter(self.grid))]}")

    def refine(self, names: list[str], options: Any) -> None:
        def one(name: str) -> None:
            try:
                self.refined[name] = refine(
                    self.starts[name], self.method, options, self._runtime(name, 1), False
                )
            except FitError as error:
                self.failures[name] = f"failed: {error}"

        with self.runtime.bar(self.method.upper(), len(names), " models") as bar:
            for name in names:
                one(name)
                bar.update()

    def contenders(self, criterion: str) -> list[str]:
        guide = "aic" if criterion in NEEDING_DRAWS else "bic" if criterion == "evidence" else criterion
        score = {
            name: (start.fit.collapsed, getattr(start.fit, guide)) for name, start in self.starts.items()
        }
        names = sorted(score, key=score.__getitem__)[: 1 if criterion in FROM_EM else MOST_CONTENDERS]
        collapsed, least = score[names[0]]
        return [
            name
            for rank, name in enumerate(names)
            if rank < 2 or score[name] <= (collapsed, least + CONTENDING)
        ]

    def sample(self, names: list[str], criterion: str) -> None:
        """A model with a component to spare is slow to converge, and seldom wins.

        So each but EM's favourite gets one round of draws, and more only if it then leads.
        """
        adaptive = self.method == "nuts" and not self.options.draws and criterion not in FROM_EM
        tentative = names[1:] if adaptive else []
        self.refine([name for name in names if name not in tentative], self.options)
        self.refine(tentative, replace(self.options, draws=500, target_accept=0.85) if adaptive else None)
        while self.refined and (best := ranking(self.refined, criterion).index[0]) in tentative:
            tentative.remove(best)
            self.refine([best], self.options)

    def result(self, criterion: str) -> Selection:
        fits = {name: start.fit for name, start in self.starts.items()} | self.refined
        ranked = fits if self.method == "em" or criterion in FROM_EM else self.refined
        if not ranked:
            raise FitError(f"Every contender {list(self.failures.values())[-1]}")
        # One model's evidence by sampling is not comparable with the others' by BIC.
        table = ranking(
            {name: start.fit for name, start in self.starts.items()} if criterion in FROM_EM else ranked,
            criterion,
        )
        for name, fit in self.refined.items():
            table.loc[name, ["method", "converged"]] = fit.method, fit.diagnostics.ok
        rest = {name: fit for name, fit in fits.items() if name not in ranked}
        screened = (
            ranking(rest, "bic")[[*FROM_EM, "log_likelihood", "n_parameters", "method", "converged"]]
            if rest
            else None
        )
        heading, table = table.columns.name, pd.concat([table, screened])
        table = table.reindex([*table.index, *(name for name in self.grid if name not in fits)])
        table.insert(0, "n_components", [self.grid[name].n_components for name in table.index])
        table.insert(0, "family", [self.grid[name].family for name in table.index])
        table["covariance"] = [str(self.grid[name].covariance) for name in table.index]
        table["status"] = [
            self.failures.get(name)
            or ("degenerate" if fits[name].collapsed else "ranked" if name in ranked else "screened out")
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
        Whether to fit every model by EM, and only the contenders by `method`.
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
    table = next(iter(grid.values())).settled(with_marks(as_table(X), weights, labels, label_weight))
    search = _Search(table, grid, method, settings, runtime)
    with parallel.using(runtime.cores):
        search.screen()
        if method != "em":
            contenders = search.contenders(criterion)
            search.sample(
                contenders + [name for name in search.starts if not screen and name not in contenders],
                criterion,
            )
        selection = search.result(criterion)
    if not selection.best.diagnostics.ok:
        warnings.warn(
            f"The best model, {selection.table.index[0]}: {selection.best.diagnostics}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return selection
