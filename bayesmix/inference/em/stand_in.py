"""A cheap problem with the same clusters, for the search to work on where the density is a dear integral.

Its unseen cells are drawn once, and its family has one shift. Only starts come of it, so it biases no fit.
"""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Params
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.inference.em import starts
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import conditional_draws

MIN_WORK = 5e6  # of an exact sweep, below which the whole search takes a few seconds
MIN_SAVING = 15  # times; for less, the exact search is worth its time, since it ends higher now and then


def restricted(problem: Problem) -> Problem:
    name = problem.family.restricted
    return replace(problem, family=FAMILIES[name], given_values={}) if name else problem


def saves_time(problem: Problem) -> bool:
    rows = problem.table.fitted
    exact = problem.likelihood.work(rows, problem.n_components)
    plain = restricted(problem).likelihood.work(Rows(rows.values), problem.n_components)
    return exact > max(MIN_WORK, MIN_SAVING * plain)


def completed(problem: Problem, params: Params, rng: np.random.Generator) -> Problem:
    """Return the problem with each unseen cell drawn under one fit, a batch of one."""
    table = problem.table
    if not len(table.rows.limits):
        return problem
    (values,) = conditional_draws(problem, params, table.rows, rng, completed=True)["rows"]
    values = np.where(np.isfinite(values), values, table.origin)
    return replace(problem, table=replace(table, values=values, limits=None))


def is_special_case(problem: Problem) -> bool:
    """Tell whether the restricted family's fits are fits of this one too."""
    return problem.family.restricted in problem.family.contains


def embedded(problem: Problem, found: Params) -> Params:
    """Restate such fits in the wider family, whose further parameters are 0."""
    family = problem.family
    params = {shape.name: np.zeros(found["weight"].shape) for shape in family.shapes} | found
    if family.has_skew_matrix:
        params["skew"] = found["skew"][..., None] * (np.arange(family.most_shifts) == 0)
    return params


def as_starts(problem: Problem, stand_in: Problem, found: Params, rng: np.random.Generator) -> Params:
    """Turn the stand-in's fits into starts. Another family takes only their clusters."""
    if stand_in.family.name == problem.family.name:
        return starts.relaxed(problem, found)
    rows = stand_in.table.fitted
    membership = stand_in.likelihood.by_row(rows, found)[1]
    return starts.of_labels(problem, rows, membership.argmax(axis=1), rng)
