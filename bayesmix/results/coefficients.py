"""A model's coefficients, in the units of the data and of the covariates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.model.effects import Predictor
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.results.report import SHARED
from bayesmix.schema.scales import scale_of
from bayesmix.structures.conditional import slopes_of

type Entries = Iterator[tuple[tuple[str, int | str, str, str], Array]]
INTERCEPT = "Intercept"


def _listed(
    parameter: str, values: Array, terms: Sequence[str], features: Sequence[Any], skipped: int | None = None
) -> Entries:
    """Name each of the values (S, K, terms, features)."""
    for k, term, j in np.ndindex(values.shape[1:]):
        if k != skipped:
            yield (parameter, k, terms[term], str(features[j])), values[:, k, term, j]


def _with_intercept(predictor: Predictor, at_means: Array, params: Params) -> Array:
    """Return the coefficients (S, K, 1 + terms, features), given values at the terms' means."""
    slope = (
        params[predictor.slope].reshape(*at_means.shape[:2], -1, at_means.shape[2])
        if predictor.slope
        else at_means[:, :, None][:, :, :0]
    )
    return np.concatenate([(at_means - predictor.terms.mean @ slope)[:, :, None], slope], axis=2)


def _of_formulas(problem: Problem, params: Params, variables: Params, reference: int | None) -> Entries:
    columns = problem.table.fitted_names
    for predictor in problem.space.predictors:
        terms = [INTERCEPT, *predictor.terms.labels]
        if predictor.target == "weight":
            odds = _with_intercept(predictor, np.log(params["weight"] + 1e-300)[..., None], params)
            base = odds.mean(axis=1) if reference is None else odds[:, reference]
            yield from _listed("weight", odds - base[:, None], terms, [""], reference)
        elif predictor.target == "item":
            assert problem.items
            names = [item.name for item in problem.items.columns["item"]]
            at_means = problem.items.intercepts(params)
            for key, draws in _listed("loc", _with_intercept(predictor, at_means, params), terms, names):
                if not np.isnan(draws[0]):
                    yield key, draws
        else:
            yield from _listed("loc", _with_intercept(predictor, params["loc"], params), terms, columns)
        if predictor.shift:
            assert problem.table.coding
            term = f"sd({problem.table.coding.sample})"
            for at, sd in enumerate(variables[predictor.name("shift_sd")].T):
                yield (
                    ("weight", at, term, "")
                    if predictor.target == "weight"
                    else ("loc", SHARED, term, str(columns[at])),
                    sd,
                )


def of_responses(model: Statement, problem: Problem, params: Params, through: Array) -> Array:
    """Return a cluster-weighted model's lines (S, K, 1 + covariates, responses) through points (S, K, p)."""
    responses, covariates = model.columns_by_role(problem.table)
    slope = slopes_of(scale_of(params).matrix, responses, covariates).mT
    intercept = through[..., responses] - np.vecmat(through[..., covariates], slope)
    return np.concatenate([intercept[:, :, None], slope], axis=2)


def entries(
    model: Statement, problem: Problem, params: Params, variables: Params, reference: int | None
) -> dict[Any, Array]:
    """Return the draws (S,) of each coefficient, by its parameter, component, term and feature."""
    found = dict(_of_formulas(problem, params, variables, reference))
    if model.responses:
        names = np.array(problem.table.fitted_names)
        responses, covariates = (names[list(each)].tolist() for each in model.columns_by_role(problem.table))
        lines = of_responses(model, problem, params, params["loc"])
        found |= _listed("loc", lines, [INTERCEPT, *map(str, covariates)], responses)
    return found
