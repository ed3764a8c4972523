"""What starts need where there are covariates: partitions that heed them, and each part's regression."""

from typing import NamedTuple, Self

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.design import Design, Target
from bayesmix.data.rows import Rows
from bayesmix.inference.em.items import item_features
from bayesmix.inference.partitions import LLOYD_STEPS, k_means
from bayesmix.kernels.linalg.dense import inverse
from bayesmix.model.problem import Problem

RIDGE = 0.05  # on the slopes, in rows, so that a part without some level of a factor has a line
EMPTY = 1e-3  # rows that every part is given, at the origin


def standard_terms(problem: Problem, design: Design, target: Target, n: int) -> Array:
    """Return a formula's terms (n, terms) in their own units."""
    units = [each.terms.unit for each in problem.space.predictors if each.target == target and each.slope]
    return design.terms(target) / units[0] if units else np.empty((n, 0))


class Lines(NamedTuple):
    """The regressions of the parts of partitions. Without terms, they are the parts' means."""

    terms: Array  # (n, terms)
    intercept: Array  # (S, K, p)
    slope: Array  # (S, K, terms, p)

    @classmethod
    def fitted(cls, terms: Array, rows: Array, member: Array) -> Self:
        """Fit rows (n, p) by least squares within partitions (S, K, n)."""
        design = np.column_stack([np.ones(len(rows)), terms])
        gram = np.stack([member @ (design * column[:, None]) for column in design.T], axis=2)
        crossed = np.stack([member @ (rows * column[:, None]) for column in design.T], axis=2)
        found = inverse(gram + np.diag([EMPTY, *[RIDGE] * terms.shape[1]])) @ crossed
        return cls(terms, found[:, :, 0], found[:, :, 1:])

    def at(self, s: int, k: int, chosen: Array | slice = slice(None)) -> Array:
        return (
            self.intercept[s, k] + self.terms[chosen] @ self.slope[s, k]
            if self.slope.size
            else self.intercept[s, k]
        )


def _nearest_lines(terms: Array, rows: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Do as k-means does with lines for centres, from lines that each pass through a few random rows."""
    member = np.zeros((*shape, len(rows)))
    np.put_along_axis(member, rng.integers(len(rows), size=(*shape, terms.shape[1] + 2)), 1, axis=2)
    distance = np.empty(member.shape)
    for _ in range(LLOYD_STEPS):
        lines = Lines.fitted(terms, rows, member)
        for s in range(shape[0]):
            gaps = rows.T - lines.intercept[s, ..., None] - lines.slope[s].mT @ terms.T
            distance[s] = (gaps * gaps).sum(axis=1)
        member = (distance == distance.min(axis=1, keepdims=True)).astype(float)
    return member


def varied_partitions(
    problem: Problem, rows: Array, given: Rows, clusters: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return memberships (count, K, n) as `k_means` does, for the standardised rows of `given`.

    With terms, some are of one regression's residuals, some of those beside the terms, and some by lines.
    """
    of_loc, of_weight = (standard_terms(problem, given.design, each, len(rows)) for each in ("loc", "weight"))
    of_items = item_features(problem.items, given.items) if problem.items else rows[:, :0]
    if not (of_loc.size or of_weight.size):
        return k_means(np.hstack([rows, of_items]), given.label, clusters, count, rng)
    left = rows - Lines.fitted(of_loc, rows, np.ones((1, 1, len(rows)))).at(0, 0)
    left = np.hstack([left / (left.std(axis=0) + 1e-12), of_items])
    by_lines = count // 3 if of_loc.size and rows.size and not len(given.label) else 0
    beside = (count - by_lines) // 2
    found = [k_means(left, given.label, clusters, count - by_lines - beside, rng)]
    if beside:
        found.append(k_means(np.hstack([left, of_loc, of_weight]), given.label, clusters, beside, rng))
    if by_lines:
        found.append(_nearest_lines(of_loc, rows, (by_lines, len(clusters)), rng))
    return np.concatenate(found)


def first_effects(problem: Problem, design: Design, member: Array, lines: Lines) -> Params:
    """Return effects to start from: the parts' own slopes, a linear discriminant's, and no shifts."""
    layout = problem.space.em_layout
    found: Params = {}
    for predictor in problem.space.predictors:
        found |= {each.name: np.zeros((len(member), *layout.shape(each))) for each in predictor.em_variables}
        if predictor.slope == "loc_slope":
            found["loc_slope"] = lines.slope * predictor.unit / predictor.by_term(predictor.terms.unit)
        elif predictor.slope == "weight_slope":
            means = member @ design.weight / (member.sum(axis=2, keepdims=True) + 1)
            found["weight_slope"] = predictor.about_mean(means @ predictor.terms.precision)
    return found
