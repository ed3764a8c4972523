"""Choosing the family, the structure and the number of components."""

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmix._utils.arguments import MAX_COMPONENTS, one_or_several
from bayesmix._utils.arrays import Seed
from bayesmix.data.convert import is_dask
from bayesmix.data.supervision import Supervision
from bayesmix.data.table import Table
from bayesmix.errors import ConvergenceWarning, FitError, InputError
from bayesmix.families import find_family
from bayesmix.fitting.methods import check_suits, method_options
from bayesmix.inference.runtime import Runtime
from bayesmix.mixture import Mixture
from bayesmix.model.fixed import fixed_names, only_of, plain_fixed
from bayesmix.model.hierarchy import DEFAULT_COUNT
from bayesmix.model.priors import Priors
from bayesmix.selection.compare import FROM_EM, NEEDING_DRAWS, check_criterion, ranking
from bayesmix.selection.scales import with_logs
from bayesmix.selection.search import Search
from bayesmix.selection.selection import SCREENED_OUT, Selection, described, log_prior_of
from bayesmix.selection.survey import can_survey, survey
from bayesmix.structures import Covariance, members


def _listed(name: str, given: Any) -> list[Any]:
    values = list(dict.fromkeys(itertools.islice(one_or_several(given), MAX_COMPONENTS + 1)))
    if len(values) > MAX_COMPONENTS:
        raise InputError(f"{name} must have at most {MAX_COMPONENTS} entries.")
    if not values:
        raise InputError(f"{name} is empty.")
    return values


def listed_covariances(given: Any) -> list[Covariance]:
    """List some structures, with the members of any group in its place."""
    return _listed("covariances", [each for one in _listed("covariances", given) for each in members(one)])


def _result(search: Search) -> Selection:
    criterion = search.criterion
    fits = {name: start.fit for name, start in search.starts.items()} | search.refined
    ranked = fits if search.method == "em" or criterion in FROM_EM else search.refined
    if not ranked:
        raise FitError(f"Every contender {list(search.failures.values())[-1]}")
    # One model's evidence by sampling is not comparable with the others' by BIC.
    table = ranking(
        {name: start.fit for name, start in search.starts.items()} if criterion in FROM_EM else ranked,
        criterion,
        search.log_prior,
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
    table["status"] = [
        search.failures.get(name)
        or (
            "degenerate"
            if fits[name].collapsed
            else "rough"
            if name in search.rough and name in ranked
            else "ranked"
            if name in ranked
            else SCREENED_OUT
        )
        for name in table.index
    ]
    return Selection(described(table, search.grid, heading), fits)


def select(
    X: Any,
    families: Iterable[str] = ("normal", "t", "skew_normal", "skew_t"),
    n_components: Iterable[int] = range(1, 10),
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
    weight_formula: str | None = None,
    loc_formula: str | None = None,
    responses: Any = (),
    tied_residual: bool = False,
    columns: Any = "auto",
    transform: Any = "auto",
    n_traits: int = 0,
    tied_traits: bool = False,
    n_skews: int | None = None,
    sparse: bool = False,
    fixed: Any = None,
    covariates: Any = None,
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
    """Rank a grid of models.

    By default each family is sampled with K unknown, which gives the evidence of every K that matters.
    Other criteria, methods and structures fit the models one by one.

    Parameters
    ----------
    covariances
        Structures, or groups of them: ``"eigen"``, ``"mixtrv"``, ``"bgmm"``, ``"cholesky"``, and with a rank
        ``"factor:2"`` or ``"subspace:2"``.
    criterion
        ``"evidence"``, ``"waic"``, ``"loo"``, ``"bic"``, ``"sabic"``, ``"icl"``, ``"aic"`` or ``"caic"``.
    priors, fixed
        Each model uses those that apply to it. The prior of `n_components`, by default ``Geometric(0.5)``,
        weighs the evidences.
    transform
        As for `Mixture`. With ``"auto"`` and the evidence, the grid is also tried on the logs of any positive
        columns that span orders of magnitude.
    screen
        Whether to spend little on models that are far behind. If not, each is fitted by `method`.
    executor
        A Dask client or a `concurrent.futures` executor, which fits each model on one core.
    equal_weights, tied_shape, n_subcomponents, limits, resolution, noise
        As for `Mixture`.
    weight_formula, loc_formula, responses, tied_residual, columns, n_traits, tied_traits, n_skews, sparse
        As for `Mixture`.
    covariates, weights, sampling_weights, labels, label_weight, method, seed, progress, cores, **options
        As for `Mixture.fit`.

    Returns
    -------
    Selection
        Its `table` ranks the models, `best` is the first one's fit, and `fits` has them all.
    """
    check_criterion(criterion)
    settings = method_options(method, options)
    runtime = Runtime.of(seed, cores, progress)
    priors = Mixture(priors=priors or Priors()).priors  # which checks them
    if priors.n_components and criterion != "evidence":
        raise InputError("A prior on n_components needs criterion='evidence'.")
    count_law = priors.n_components or DEFAULT_COUNT
    stated: dict[str, Any] = {
        "priors": priors.without("n_components"),
        "limits": limits,
        "resolution": resolution,
        "noise": noise,
        "equal_weights": equal_weights,
        "tied_shape": tied_shape,
        "n_subcomponents": n_subcomponents,
        "weight_formula": weight_formula,
        "loc_formula": loc_formula,
        "responses": responses,
        "tied_residual": tied_residual,
        "columns": columns,
        "transform": None if transform == "auto" else transform,
        "n_traits": n_traits,
        "tied_traits": tied_traits,
        "sparse": sparse,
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
        listed_covariances(covariances),
        _listed("n_components", n_components),
    )
    with_skews = [family for family in axes[0] if find_family(family).has_skew_matrix] or axes[0]
    grid = {
        f"{family} {f'{covariance} ' * (len(axes[1]) > 1)}K={k}": Mixture(
            family,
            k,
            covariance=covariance,
            n_skews=n_skews if family in with_skews else None,
            fixed=only_of(plain_fixed(fixed), find_family(family)),
            **stated,
        )
        for family, covariance, k in itertools.product(*axes)
    }
    used = {name for model in grid.values() for name in fixed_names(model.fixed)}
    if unused := fixed_names(plain_fixed(fixed)) - used:
        raise InputError(f"None of these families has {' or '.join(sorted(unused))} to hold fixed.")
    if any(model.is_auto for model in grid.values()):
        raise InputError("select takes a list of numbers as n_components. Leave it out to try 1 to 9.")
    if criterion == "evidence":
        log_prior_of(grid, count_law)  # which checks it
    marks = Supervision(weights, labels, label_weight, sampling_weights, covariates)

    def rank(table: Table, grid: dict[str, Mixture]) -> Selection:
        if screen and criterion == "evidence" and can_survey(table, grid, method, settings):
            return survey(table, grid, count_law, settings, runtime, executor)
        log_prior = log_prior_of(grid, count_law) if criterion == "evidence" else None
        search = Search(table, grid, method, settings, runtime, criterion, log_prior, executor)
        search.screen(roughly=screen)
        if method != "em":
            contenders = search.contenders()
            others = [] if screen else [name for name in search.starts if name not in contenders]
            search.sample(contenders + others)
        return _result(search)

    def work() -> Selection:
        first = next(iter(grid.values()))
        table = next((model for model in grid.values() if model.covariance != "VVV"), first).table(X, marks)
        models = grid
        if not table.p:  # so that the family and the structure mean nothing
            models = {f"K={k}": replace(first, n_components=k) for k in axes[2]}
        if transform == "auto" and criterion == "evidence" and method != "em" and not fixed:
            return with_logs(table, models, rank, screen)
        return rank(table, models)

    selection = runtime.run("Selecting", work).recorded(seed, label_weight)
    if not selection.best.diagnostics.ok:
        warnings.warn(
            f"The best model, {selection.ranks.index[0]}: {selection.best.diagnostics}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return selection
