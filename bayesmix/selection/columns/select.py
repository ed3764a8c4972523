"""`select_columns`: which columns carry the clusters."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Seed
from bayesmix.data.convert import as_frame, is_dask
from bayesmix.data.kinds import CONTINUOUS
from bayesmix.errors import InputError
from bayesmix.inference.runtime import Runtime
from bayesmix.mixture import Mixture
from bayesmix.model.hierarchy import DEFAULT_COUNT
from bayesmix.model.priors import Priors
from bayesmix.model.statement import Statement
from bayesmix.selection.columns.candidates import Candidates
from bayesmix.selection.columns.gaps import redrawn
from bayesmix.selection.columns.mixtures import Mixtures, Scored
from bayesmix.selection.columns.parts import Parts
from bayesmix.selection.columns.posterior import most_probable
from bayesmix.selection.columns.regressions import Regressions
from bayesmix.selection.columns.result import ColumnSelection
from bayesmix.selection.columns.stepwise import stepwise
from bayesmix.selection.columns.vscc import vscc
from bayesmix.selection.select import listed_covariances
from bayesmix.structures import Covariance, find_structure

# Each method's search, the name of the figure that it gives each column, and what it chooses by.
METHODS = {
    "posterior": (most_probable, "probability", "their approximate posterior probabilities"),
    "bic": (stepwise, "bic_gain", "a stepwise search on BIC"),
    "vscc": (vscc, "within_variance", "VSCC"),
}
MAX_SEARCHED = 300  # columns
COUNTS = np.arange(2, 10)  # of components, where their number is unknown
BY_COLUMN = "limits", "resolution", "transform"


def _check(X: Any, model: Any, method: Any) -> None:
    if not isinstance(model, Mixture):
        raise InputError(f"model must be a bayesmix.Mixture, not {type(model).__name__}.")
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"select_columns has no method {method!r}. Choose from {', '.join(METHODS)}.")
    if is_dask(X):
        raise InputError("select_columns takes rows that are in memory. Give it a sample of the collection.")
    if model.n_components == 1:
        raise InputError("One component has no clusters for columns to carry. Give more, or 'auto'.")
    if model.formulas or model.responses or model.n_traits or model.sparse or model.fixed:
        raise InputError(
            "select_columns takes no formulas, responses, traits, sparse or fixed. Add them afterwards."
        )


def _count_prior(model: Mixture, by_posterior: bool) -> dict[int, float]:
    if not model.is_auto:
        return {int(model.n_components): 0.0}
    masses = (model.priors.n_components or DEFAULT_COUNT).log_mass(COUNTS)
    if not np.isfinite(masses).any():
        raise InputError(
            f"select_columns tries {COUNTS[0]} to {COUNTS[-1]} components; the prior allows none."
        )
    return {int(k): float(mass) if by_posterior else 0.0 for k, mass in zip(COUNTS, masses) if mass > -np.inf}


def _candidates(
    model: Mixture, parts: Parts, covariances: list[Covariance], by_posterior: bool, rng: np.random.Generator
) -> Candidates:
    # The normal family stands for the others' priors, under which a needless skew or tail costs little.
    families = dict.fromkeys(["normal", model.family] if by_posterior else [model.family])
    # A background would reward any column that has outliers, so heavy tails on both sides take its place.
    robust = ["t"] if model.noise else []
    families |= dict.fromkeys(robust)
    plain = replace(model.given(2), priors=Priors(), noise=False)
    models: list[Statement] = [
        replace(
            plain,
            family=family,
            covariance=covariance,
            n_skews=model.n_skews if family == model.family else None,
        )
        for family in families
        for covariance in covariances
    ]
    # The power exponential law takes in flat columns, which a mixture would cut into pieces.
    laws = {model.family, *robust, *(["power_exponential"] if by_posterior else [])} - {"normal"}
    dense = by_posterior and not any(find_structure(each).low_rank for each in covariances)
    mixtures = Mixtures(parts, models, _count_prior(model, by_posterior), by_posterior, rng)
    return Candidates(mixtures, Regressions(parts, tuple(sorted(laws)), dense, rng))


def _roles(regressions: Regressions, chosen: Scored, names: pd.Index, figures: pd.Series) -> pd.DataFrame:
    """A column is redundant if it has a parent that chance would not give, among so many pairs."""
    hurdle = math.log(len(names) * max(len(chosen.columns), 1))
    rows = []
    for j in range(len(names)):
        relevant = j in chosen.columns
        parents = [] if relevant else sorted(regressions.parents(j, chosen.columns, hurdle=hurdle))
        role = "relevant" if relevant else "redundant" if parents else "noise"
        rows.append({"role": role, figures.name: figures[j], "explained_by": tuple(names[parents].tolist())})
    return pd.DataFrame(rows, names.to_flat_index().rename("column"))


def _on_columns(model: Mixture, kinds: dict[Any, str]) -> Mixture:
    """Keep those of a model's settings that are for the columns of these kinds."""
    settings = {name: getattr(model, name) for name in BY_COLUMN}
    kept: dict[str, Any] = {
        name: {column: value for column, value in given.items() if column in kinds}
        for name, given in settings.items()
        if isinstance(given, dict)
    }
    if CONTINUOUS not in kinds.values():
        kept["transform"] = None
    return replace(model, columns=kinds, **kept)


def select_columns(
    X: Any,
    model: Mixture,
    *,
    method: str = "posterior",
    covariances: Iterable[Covariance] | Covariance | None = None,
    seed: Seed = None,
    progress: bool | None = None,
    cores: int | None = None,
) -> ColumnSelection:
    """Find the columns that carry the clusters, and fit the model to those.

    Parameters
    ----------
    X
        A table of up to 300 columns, of any kinds.
    model
        The mixture of the relevant columns. Its number of components may be ``"auto"``.
    method
        ``"posterior"`` gives each column a probability of being relevant. ``"bic"`` is clustvarsel's stepwise
        search, and ``"vscc"`` is VSCC.
    covariances
        Structures that each set of columns may choose from, as for `select`. By default, the model's own.

    Returns
    -------
    ColumnSelection
        The relevant `columns`, a `table` of every column's role, and the fit `best`. That is by NUTS under
        ``"posterior"``, and else by EM.

    Examples
    --------
    >>> import bayesmix as bm
    >>> X = bm.datasets.load("faithful").assign(noise=np.random.default_rng(0).normal(size=272))
    >>> select_columns(X, bm.Mixture("normal", 2), method="bic", seed=1).table["role"]["noise"]
    'noise'
    """
    _check(X, model, method)
    runtime = Runtime.of(seed, cores, progress)
    search, figure, by = METHODS[method]
    by_posterior = search is most_probable
    table = model.table(X)
    names = table.all_columns
    if not 1 < len(names) <= MAX_SEARCHED:
        raise InputError(
            f"select_columns takes 2 to {MAX_SEARCHED} columns, and the data have {len(names)}. "
            "For a wider table, use Mixture(sparse=True)."
        )
    structures = listed_covariances(model.covariance if covariances is None else covariances)

    def work() -> tuple[Scored, pd.DataFrame]:
        candidates = _candidates(model, Parts.of(table, runtime.rng), structures, by_posterior, runtime.rng)
        chosen, figures = search(candidates)
        if parts := redrawn(candidates.regressions, chosen, runtime.rng):
            candidates = _candidates(model, parts, structures, by_posterior, runtime.rng)
            chosen, figures = search(candidates)
        return chosen, _roles(
            candidates.regressions, chosen, names, pd.Series(figures, name=figure).where(np.isfinite)
        )

    chosen, roles = runtime.run("Selecting columns", work)
    kept = names[sorted(chosen.columns)] if chosen.model else names
    if not chosen.model:
        model = replace(model.given(1), covariance="VVV" if table.n > 2 * table.p else "VVI")
    elif not (by_posterior and model.is_auto and chosen.model.is_unconstrained):
        model = replace(model.given(int(chosen.model.n_components)), covariance=chosen.model.covariance)
    model = replace(
        model, n_skews=model.n_skews and min(model.n_skews, max(table.columns.isin(kept).sum(), 1))
    )
    model = _on_columns(model, {name: table.kinds[name] for name in kept})
    fitted_by = "nuts" if by_posterior and chosen.model else "em"
    best = model.fit(as_frame(X)[0][kept], method=fitted_by, seed=runtime.rng, progress=progress, cores=cores)
    found = (
        f"These variables were chosen among {len(names)} by {by}."
        if chosen.model
        else "No variable showed clusters."
    )
    origin = best.origin.of_call(seed)._replace(choice=f"{found} {best.origin.choice}".strip())
    return ColumnSelection(roles, replace(best, origin=origin))
