"""How well each column alone separates the clusters: the share of the labels' entropy that it explains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesmix._utils.arrays import TINY, Array, Params
from bayesmix.families.normal import NORMAL
from bayesmix.model.items import Items
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import overall_weights
from bayesmix.results.classification import entropies
from bayesmix.results.clusters import merged
from bayesmix.results.margins import has_formula, marginal_densities

STEPS = np.sinh(np.linspace(-3.5, 3.5, 41))  # in widths: each component's nodes, closest at its centre
COUNT_BINS = 200


def _of_continuous(problem: Problem, draws: Params) -> Iterator[Array]:
    """Yield each component's probability (S, K, cells) of small cells of each continuous column."""
    family = problem.family
    centre = family.centre(draws)
    spread = family.spread(draws)
    if not has_formula(family, draws, [0]):  # the normal law with the same centre and spread stands in
        family = NORMAL
        draws = {"weight": draws["weight"], "loc": centre} | spread._asdict()
    middles = np.median(centre, axis=0)
    widths = np.median(np.sqrt(spread.diagonal), axis=0)
    for j in range(problem.table.p):
        nodes = np.sort((middles[:, j, None] + widths[:, j, None] * STEPS).ravel())
        yield marginal_densities(family, draws, [j], nodes[:, None]) * np.gradient(nodes)


def _of_items(items: Items, draws: Params) -> Iterator[Array]:
    """Yield each component's probability (S, K, cells) of each item's levels, or of bins of its counts."""
    from scipy import stats  # slow to import

    if len(items.levels):
        yield from np.split(items.marginal_probability(draws), items.levels.starts[1:], axis=-1)
    dispersed = [item.name for item in items.columns["dispersed_count"]]
    for j, item in enumerate(items.columns["count"]):
        edges = np.unique(np.geomspace(1, item.size, COUNT_BINS).astype(int)) - 1
        rate = draws["rate"][..., j, None]
        if item.name in dispersed:
            size = 1 / draws["dispersion"][..., dispersed.index(item.name), None]
            below = stats.nbinom.cdf(edges, size, size / (size + rate))
        else:
            below = stats.poisson.cdf(edges, rate)
        yield np.diff(below, prepend=0, append=1).clip(0)


def _entropy(probability: Array) -> Array:
    return entropies(probability.reshape(len(probability), -1))


def importances(problem: Problem, draws: Params, owner: Array) -> dict[Any, Array]:
    """Return each column's mutual information with the cluster, over the cluster's entropy, by draw."""
    count = problem.n_components
    table = problem.table
    weight = overall_weights(problem, draws)[:, :count]
    weight /= weight.sum(axis=1, keepdims=True)

    def share(mass: Array) -> Array:
        joint = merged(weight[..., None] * mass / (mass.sum(axis=2, keepdims=True) + TINY), owner[:count], 1)
        of_clusters = _entropy(joint.sum(axis=2))
        information = of_clusters + _entropy(joint.sum(axis=1)) - _entropy(joint)
        return np.clip(information / np.maximum(of_clusters, 1e-6), 0, 1)

    found = dict(zip(table.columns, map(share, _of_continuous(problem, draws)))) if table.p else {}
    if problem.items:
        found |= dict(zip(problem.items.schema.names, map(share, _of_items(problem.items, draws))))
    return found
