"""The figures of a maximum-likelihood fit that its criteria are made of."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows
from bayesmix.inference.em.lasso import n_shrunk
from bayesmix.inference.em.objective import kept_share
from bayesmix.model import point_masses
from bayesmix.model.likelihood import Likelihood
from bayesmix.model.problem import Problem
from bayesmix.results.clusters import merged, owners


def _terms(rows: Rows, likelihood: Likelihood, best: Params, owner: Array) -> Array:
    """Sum a block's terms. Where the density is a numerical integral, its finer rule is used."""
    (density,), (membership,) = likelihood.finer.by_row(rows, best)
    usual = likelihood.by_row(rows, best)[0][0] if likelihood.is_numerical(rows) else density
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
    n_shrunk: int = 0  # differences between the centres that the LASSO set to 0

    @classmethod
    def at(cls, problem: Problem, best: Params, trim: float, degenerate: bool) -> MaximumLikelihood:
        likelihood = problem.likelihood
        table = problem.table
        rows = problem.table.every_row
        jacobian = table.total_log_jacobian
        least = -np.inf
        if trim:
            typical = likelihood.pointwise(table.fitted, best)[0] + table.unseen_log_density(table.fitted)
            share = kept_share(typical, table.fitted.frequency, trim)
            least = float(typical[share > 0].min() + typical[share == 0].max(initial=-np.inf)) / 2
            rows = kept = table.fitted.reweighted(share)
            jacobian = float(kept.frequency @ table.log_jacobian(kept))
        terms = rows.each(partial(_terms, likelihood=likelihood, best=best, owner=owners(problem, best)))
        total, gap, squares, doubt, size = np.sum(terms, axis=0).tolist()
        error = likelihood.integration_error(rows, gap, squares)
        total += jacobian + point_masses.log_likelihood(table)
        shrunk = int(n_shrunk(problem, best)[0]) if problem.sparse else 0
        return cls(total, error, doubt, size, least, degenerate, shrunk)
