"""Bayes factors, and one table that compares fits of the same data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array
from bayesmix.data.table import Table
from bayesmix.errors import FitError, InputError
from bayesmix.posterior.criteria import BY_BIC, Elpd, Evidence, sum_error
from bayesmix.results.clustering import Clustering
from bayesmix.results.fit import Fit

# Each criterion's column. The first three are better when higher.
CRITERIA = {
    "evidence": "log_evidence",
    "waic": "elpd_waic",
    "loo": "elpd_loo",
    "bic": "bic",
    "icl": "icl",
    "aic": "aic",
    "sabic": "sabic",
    "caic": "caic",
}
NEEDING_DRAWS = ("waic", "loo")
FROM_EM = ("bic", "icl", "aic", "sabic", "caic")
BY_POSTERIOR = "best first; higher log_evidence + log_prior is better"
# Stacking is EM in the weights, which stops once a bound on what is left to gain is this small.
STACKING_TOLERANCE = 1e-4
STACKING_STEPS = 20_000
# Kass and Raftery's scale, in twice the log factor.
READINGS = {10: "very strong", 6: "strong", 2: "positive", 0: "not worth more than a bare mention"}


def check_criterion(criterion: str) -> None:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise InputError(f"There is no criterion {criterion!r}. Choose from {', '.join(CRITERIA)}.")


def _item_codes(table: Table) -> Array:
    """Number each discrete column's values as they come, whatever its kind and its place."""
    names = table.schema.names if table.schema else []
    return np.array([pd.factorize(table.items[:, j])[0] for j in np.argsort(list(map(str, names)))])


def _counts(table: Table) -> dict[Any, Array]:
    items = table.schema.items if table.schema else ()
    return {item.name: table.items[:, j] for j, item in enumerate(items) if not item.levels}


def _difference(one: Table, two: Table) -> str | None:
    """Name what makes likelihoods of the two tables incomparable, if anything does."""
    if len(one.all_columns) == len(two.all_columns) and one.p != two.p:
        return "discrete columns, whose probabilities cannot be compared with densities"
    if one.p != two.p or (one.size != two.size and (one.distributed or two.distributed)):
        return "data"
    one = one.scored_part
    two = two.scored_part
    named = one.named and two.named and set(one.columns) == set(two.columns)
    order = two.columns.get_indexer(one.columns) if named else np.arange(two.p)
    ours, theirs = map(_counts, (one, two))
    shared = ours.keys() & theirs.keys()
    pairs: dict[str, tuple[Any, Any]] = {
        "data": (one.given_values, two.given_values[:, order]),
        "discrete columns": (_item_codes(one), _item_codes(two)),
        "counts": ([ours[name] for name in shared], [theirs[name] for name in shared]),
        "limits": (one.given_limits, two.given_limits[:, order]),
        "weights": (one.frequency, two.frequency),
        "heaps": (one.rows.frequency, two.rows.frequency),
        "labels": (one.rows.label, two.rows.label),
    }
    return next((name for name, pair in pairs.items() if not np.array_equal(*pair, equal_nan=True)), None)


def _n_counted(fit: Clustering) -> float:
    """Count the observations in a fit's likelihood."""
    return fit.maximum.size if isinstance(fit, Fit) else fit.table.size


def check_comparable(fits: Mapping[Any, Clustering]) -> None:
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(fit, Clustering) for fit in fits.values())
    ):
        raise InputError("Give fits, by name: {'a name': model.fit(X), ...}.")
    (first, reference), *others = fits.items()
    for name, fit in others:
        difference = _difference(reference.table, fit.table)
        if reference.other_data != fit.other_data:
            difference = "other observed variables"
        if not (difference or math.isclose(_n_counted(reference), _n_counted(fit))):
            difference = "trimming"
        if difference:
            raise InputError(f"{first!r} and {name!r} cannot be compared: they differ in their {difference}.")


@dataclass(frozen=True)
class BayesFactor:
    """The log of the first model's evidence over the second's."""

    value: float
    error: float
    converged: bool
    method: str
    reason: str  # why it is not reliable, if it is not

    @property
    def reliable(self) -> bool:
        return not self.reason

    @property
    def reading(self) -> str:
        """The strength on Kass and Raftery's scale, for whichever model the sign of `value` favours."""
        return next(words for least, words in READINGS.items() if not 2 * abs(self.value) < least)

    def __str__(self) -> str:
        error = "" if math.isnan(self.error) else f" +- {self.error:.2f}"
        caveat = "" if self.converged else " A fit did NOT CONVERGE."
        if self.reason:
            caveat += f" It is not reliable: {self.reason}."
        return (
            f"log Bayes factor {self.value:.2f}{error}, by {self.method}. The evidence for the "
            f"{'first' if self.value >= 0 else 'second'} model is {self.reading}.{caveat}"
        )


def bayes_factor(a: Clustering, b: Clustering) -> BayesFactor:
    """Compare the evidences of two fits of the same data.

    Returns
    -------
    BayesFactor
        The log of `a`'s evidence over `b`'s as `value`, its `error`, and its `reading` in words.

    References
    ----------
    Kass and Raftery (1995), Bayes factors, JASA 90, 773-795.
    """
    check_comparable({"a": a, "b": b})
    one = a.log_evidence()
    two = b.log_evidence()
    if (one.method == BY_BIC) != (two.method == BY_BIC):
        raise InputError(
            "One fit is by EM, whose -BIC/2 can be a hundred from the log evidence. Fit both in one way."
        )
    reasons = [
        f"for the {which} model, {each.reason}"
        for which, each in (("first", one), ("second", two))
        if each.reason
    ]
    return BayesFactor(
        one.value - two.value,
        math.hypot(one.error, two.error),
        a.diagnostics.ok and b.diagnostics.ok,
        " and ".join(dict.fromkeys([one.method, two.method])),
        "; ".join(reasons),
    )


def _stacking(pointwise: Array, frequency: Array) -> Array:
    """Return the weights that maximise the summed log score of the mixed predictions, (models, n)."""
    density = np.exp(pointwise - pointwise.max(axis=0))
    weight = np.full(len(pointwise), 1 / len(pointwise))
    for _ in range(STACKING_STEPS):
        ratio = (density / (weight @ density)) @ frequency / frequency.sum()
        if (ratio.max() - 1) * frequency.sum() < STACKING_TOLERANCE:
            break
        weight *= ratio
    return weight


def _evidence(fit: Clustering) -> Evidence:
    try:
        return fit.log_evidence()
    except FitError as error:
        return Evidence(math.nan, math.nan, "not computed", str(error).removesuffix("."))


def _evidences(fits: Mapping[Any, Clustering]) -> list[Evidence]:
    """-BIC/2 can be a hundred from the log evidence, so it stands in only if every fit is by EM."""
    all_by_em = all(fit.method == "em" for fit in fits.values())
    unknown = Evidence(math.nan, math.nan, "not computed", "it was not computed")
    return [_evidence(fit) if all_by_em or fit.method != "em" else unknown for fit in fits.values()]


def other_criteria(fits: Mapping[Any, Clustering], criterion: str) -> tuple[pd.DataFrame, list[Elpd]]:
    """Tabulate the criteria but for the evidence. Any predictive scores are also returned whole."""
    table = pd.DataFrame(index=pd.Index(list(fits), name="model", tupleize_cols=False))
    scores: list[Elpd] = []
    if criterion in NEEDING_DRAWS or all(fit.has_pointwise for fit in fits.values()):
        scores = [fit.loo() if criterion == "loo" else fit.waic() for fit in fits.values()]
        table["elpd_loo" if criterion == "loo" else "elpd_waic"] = [score.elpd for score in scores]
        table["elpd_se"] = [score.se for score in scores]
        table["stacking_weight"] = _stacking(
            np.array([score.pointwise for score in scores]), scores[0].frequency
        )
    for name in (*FROM_EM, "log_likelihood", "n_parameters"):
        table[name] = [getattr(fit, name, math.nan) for fit in fits.values()]
    return table, scores


def ranking(
    fits: Mapping[Any, Clustering], criterion: str, log_prior: pd.Series | None = None
) -> pd.DataFrame:
    """Do as `compare` does, for fits that are known to be comparable. The evidence may be given a prior."""
    table = pd.DataFrame(index=pd.Index(list(fits), name="model", tupleize_cols=False))
    evidences = _evidences(fits)
    table["log_evidence"], table["evidence_error"] = np.array(
        [(each.value, each.error) for each in evidences]
    ).T
    others, scores = other_criteria(fits, criterion)
    table = table.join(others).assign(method=[fit.method for fit in fits.values()])
    table["evidence_by"] = [each.method for each in evidences]
    table["converged"] = [fit.diagnostics.ok and not fit.fallback for fit in fits.values()]

    column = CRITERIA[criterion]
    loss = table[column].to_numpy() * (1 if criterion in FROM_EM else -1)
    log_odds = table["log_evidence"]
    if log_prior is not None:
        table["log_prior"] = log_prior
        log_odds = log_odds + table["log_prior"]
        loss = -log_odds.to_numpy()
    own_fits = [fit for fit in fits.values() if isinstance(fit, Fit)]
    collapsed = [fit.collapsed for fit in fits.values()]
    degenerate = [fit.maximum.degenerate for fit in own_fits] if criterion in FROM_EM else collapsed
    order = np.lexsort((loss, degenerate))
    if criterion in NEEDING_DRAWS:
        errors = np.array(
            [sum_error(score.pointwise - scores[order[0]].pointwise, score.frequency) for score in scores]
        )
        reasons = [score.reason for score in scores]
    else:
        own = (
            table["evidence_error"]
            if criterion == "evidence"
            else [2 * fit.log_likelihood_error for fit in own_fits]
        )
        errors = np.hypot(own, np.asarray(own)[order[0]]) * (np.arange(len(fits)) != order[0])
        unsettled = ["" if converged else "the fit did not converge" for converged in table["converged"]]
        reasons = [each.reason for each in evidences] if criterion == "evidence" else unsettled
    table["unreliable_because"] = reasons
    reliable = [not reason for reason in reasons]
    log_odds = log_odds.mask(np.array(collapsed))
    if criterion in FROM_EM and log_odds.isna().any():  # the fits' evidences cannot all be had
        log_odds = (-table["bic"] / 2).mask(np.array(degenerate))
    odds = np.exp(log_odds - log_odds.max())
    front = {column: table.pop(column), "difference": loss - loss[order[0]], "difference_error": errors}
    table = (
        pd.DataFrame(front | {"probability": odds / odds.sum(), "reliable": reliable}).join(table).iloc[order]
    )
    if log_prior is not None:
        return table.rename_axis(columns=BY_POSTERIOR)
    return table.rename_axis(
        columns=f"best first; {'lower' if criterion in FROM_EM else 'higher'} {column} is better"
    )


def compare(fits: Mapping[Any, Clustering], criterion: str | None = None) -> pd.DataFrame:
    """Rank fits of the same data.

    Parameters
    ----------
    fits
        Fits of the same data, by name.
    criterion
        What to rank by: ``"evidence"``, ``"waic"``, ``"loo"``, ``"bic"``, ``"icl"``, ``"aic"``, the
        sample-size-adjusted BIC ``"sabic"``, or the consistent AIC ``"caic"``. The default
        is the evidence if every fit has draws, and otherwise BIC.

    Returns
    -------
    DataFrame
        One row for each fit, best first, with the criterion, its difference from the best, and a probability.
    """
    check_comparable(fits)
    points = [name for name, fit in fits.items() if not fit.posterior]
    check_criterion(criterion := criterion or ("bic" if points else "evidence"))
    if points and criterion in NEEDING_DRAWS:
        raise InputError(f"{criterion} needs draws, and {points[0]!r} is a single point.")
    if criterion in FROM_EM and (sampled := [name for name, fit in fits.items() if not isinstance(fit, Fit)]):
        raise InputError(
            f"{criterion} needs a maximum of the likelihood, and {sampled[0]!r} is a PyMC model, which has "
            "none. Fit the others by NUTS, or give criterion='evidence'."
        )
    return ranking(fits, criterion)
