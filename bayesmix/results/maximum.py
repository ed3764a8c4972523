"""The figures of a maximum-likelihood fit that its criteria are made of."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data import heaps
from bayesmix.data.rows import Rows
from bayesmix.data.sources import each_block
from bayesmix.families.base import Family
from bayesmix.inference.em.objective import kept_share
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem
from bayesmix.results.clusters import merged, owners


def _terms(rows: Rows, family: Family, best: Params, owner: Array) -> Array:
    """Where the density is a numerical integral, by its finer rule."""
    (density,), (membership,) = likelihood.by_row(family.finer, rows, best)
    usual = likelihood.by_row(family, rows, best)[0][0] if likelihood.is_numerical(family, rows) else density
    count = rows.frequency
    doubt = -np.log(merged(membership, owner, 0).max(axis=0))
    gap = count * (density - usual)
    return np.array([(count * density).sum(), gap.sum(), (gap**2).sum(), (count * doubt).sum(), count.sum()])


class MaximumLikelihood(NamedTuple):
    log_likelihood: float
    error: float  # from numerical integration
    doubt: float  # minus the log probability of the most probable labels
    size: float  # the number of observations that it counts
    least_density: float  # in logs; rows below it were trimmed
    degenerate: bool

    @classmethod
    def at(cls, problem: Problem, best: Params, trim: float, degenerate: bool) -> "MaximumLikelihood":
        family = problem.family
        table = problem.table
        rows = problem.table.every_row
        least = -np.inf
        if trim:
            typical = likelihood.pointwise(family, table.fitted, best)[0] + table.unseen_log_density(
                table.fitted
            )
            share = kept_share(typical, table.fitted.frequency, trim)
            least = float(typical[share > 0].min() + typical[share == 0].max(initial=-np.inf)) / 2
            rows = table.fitted.reweighted(share)
        terms = each_block(rows, partial(_terms, family=family, best=best, owner=owners(problem, best)))
        total, gap, squares, doubt, size = np.sum(terms, axis=0).tolist()
        error = likelihood.integration_error(family, rows, gap, squares)
        return cls(total + heaps.log_likelihood(table), error, doubt, size, least, degenerate)
