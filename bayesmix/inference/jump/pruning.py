"""Emptying the components that only share a cluster with another, at the end of a chain's warm-up.

On a large table such a pair holds next to none of the posterior, yet a chain would take thousands of
iterations to leave it: the two have adapted to each other, and no merge is near enough to be accepted.
"""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Params, strided, take
from bayesmix.inference.em.screening import screening_fit
from bayesmix.inference.options import EMOptions
from bayesmix.model.problem import Problem
from bayesmix.schema.parameters import by_component

OVERLAP = 0.1  # the share of a component's rows that another could have had, from which it may be needless
MIN_ROWS = 20  # a smaller component comes and goes by itself
MAX_ROWS = 5000  # that overlap is measured on
EMPTY = 0.1  # rows, the weight that an emptied component keeps


def _without_a_duplicate(problem: Problem, params: Params) -> Params | None:
    """Give the weight of the component that overlaps most to its partner, and leave it out."""
    count = problem.n_components
    rows = strided(problem.table.fitted, MAX_ROWS)
    membership = problem.likelihood.by_row(rows, params)[1][0, :count]
    overlap = (membership @ membership.T) / (membership.sum(axis=1, keepdims=True) + 1e-300)
    weight = params["weight"][0].copy()
    np.fill_diagonal(overlap, 0)
    overlap[(weight * problem.table.size < MIN_ROWS) | (np.arange(count) < problem.n_known)] = 0
    if overlap.max() < OVERLAP:
        return None
    gone, partner = np.unravel_index(overlap.argmax(), overlap.shape)
    weight[partner] += weight[gone]
    kept = slice(None), np.arange(count) != gone
    return params | take(by_component(params | {"weight": weight[None]}), kept)


@np.errstate(all="ignore")
def pruned(problem: Problem, values: Params, rng: np.random.Generator) -> Params | None:
    """Return a posterior draw's variables with such components emptied, or None if it has none.

    One is emptied if that costs under a unit of log-likelihood for each of its parameters, which is far less
    than the evidence charges for them.
    """
    count = len(values["weight"])
    problem = replace(problem, n_components=count)
    layout = problem.coordinates.layout
    params = problem.space.to_params(take(values, None))
    (level,) = problem.likelihood.sums(problem.table.fitted, params).log_likelihood
    while hint := _without_a_duplicate(problem, params):
        fewer = replace(problem, n_components=problem.n_components - 1)
        best = take(screening_fit(fewer, rng, EMOptions(), hint).candidates, slice(1))
        (highest,) = fewer.likelihood.sums(fewer.table.fitted, best).log_likelihood
        typical = highest - fewer.n_parameters / 2  # of a posterior draw
        if not typical > level - (problem.n_parameters - fewer.n_parameters):
            break
        problem = fewer
        params = best
        level = typical
    if problem.n_components == count:
        return None
    each = np.arange(count)
    repeated = layout.permute(problem.coordinates.values_near(params), each[None] % problem.n_components)
    weight = np.where(each < problem.n_components, repeated["weight"][0], EMPTY / problem.table.size)
    return take(repeated, 0) | {"weight": weight / weight.sum()}
