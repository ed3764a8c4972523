"""The starts that a user's `init` stands for: an earlier fit, or a label for each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Params, concatenate, take
from bayesmix._utils.matching import best_orders
from bayesmix.data.supervision import coded_labels
from bayesmix.errors import InputError
from bayesmix.inference.em import starts
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.results.fit import Fit

SKEWED_STARTS = 4  # from one partition, which does not say which way each cluster leans


def _has_same_parameters(fit: Fit, model: Statement, problem: Problem) -> bool:
    """Tell whether a fit's parameters mean the same in this problem, whatever its rows."""
    ours = problem.table
    theirs = fit.table
    restated = replace(fit.model.given(problem.n_clusters), priors=model.priors, fixed=model.fixed)
    return (
        restated == model
        and fit.problem.n_components == problem.n_components
        and ours.columns.equals(theirs.columns)
        and ours.classes == theirs.classes
        and not (ours.coding or ours.schema or theirs.schema)
    )


def _from_labels(problem: Problem, labels: Any, rng: np.random.Generator) -> Params:
    table = problem.table
    count = problem.n_components
    codes, classes = coded_labels(table, labels, "init")
    rows = replace(table.rows, label=codes)[table.scored]
    rows = rows[(rows.label >= 0) & (rows.frequency > 0)]
    if (found := len(np.unique(rows.label))) != count or len(classes) != count:
        raise InputError(
            f"init gives the rows {found} different labels, and the model has {count} components."
        )
    rows = starts.unweighted(rows, rng)
    place = np.arange(count)
    if table.classes:  # each known class takes the parts that hold its rows
        both = (table.rows.label >= 0) & (codes >= 0)
        shared = np.zeros((len(table.classes) + 1, count))
        np.add.at(shared, (table.rows.label[both], codes[both]), 1)
        place = np.argsort(best_orders(shared[None, problem.known_class])[0])
    copies = SKEWED_STARTS if problem.family.skewed else 1
    return starts.of_labels(problem, rows, np.tile(place[rows.label], (copies, 1)), rng)


@np.errstate(all="ignore")
def initial_starts(
    init: Any, model: Statement, problem: Problem, X: Any, covariates: Any, rng: np.random.Generator
) -> Params:
    """Return a batch of starts. A fit of another model gives the labels that it predicts for these rows."""
    if isinstance(init, Fit) and _has_same_parameters(init, model, problem):
        own = take({name: value for name, value in init.params.items() if name != "heap"}, None)
        own = problem.space.fixed.matched(own, problem.table.unit, problem.known_class)
        pulled = starts.relaxed(problem, own)  # for new rows, which a sharp edge might trap
        return concatenate([pulled, own]) if pulled.keys() == own.keys() else pulled
    if problem.table.distributed:
        raise InputError("For a Dask collection, init must be a fit of the same model and columns.")
    if isinstance(init, Fit):
        if init.n_clusters != problem.n_components:  # its components may be as many as ours
            init = replace(init, grouping=tuple(range(init.problem.n_components)), names=())
        membership = init.predict_proba(X, covariates=covariates if init.model.formulas else None)
        init = membership[:, : init.n_clusters].argmax(axis=1)
    if np.ndim(init) == 0:
        raise InputError(f"init must be a fit, or a label for each row; not a {type(init).__name__}.")
    return _from_labels(problem, init, rng)
