"""The directions along which the components' centres and spreads differ most (GMMDR).

They solve ``M v = l S v``, with ``M = B S^-1 B + sum w (C - Cbar) S^-1 (C - Cbar)``. S is the total
covariance and B that of the centres, and each component has the weight w and the spread C.

References
----------
Scrucca (2010), Dimension reduction for model-based clustering, Statistics and Computing 20.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError
from bayesmix.model.simulation import overall_weights
from bayesmix.results.predictive import Predictive
from bayesmix.schema.algebra import eigen

NEGLIGIBLE = 1e-8  # an eigenvalue below it is rounding error


@dataclass(frozen=True, eq=False, repr=False)
class Directions:
    """A projection that shows the clusters.

    Attributes
    ----------
    eigenvalues
        For each direction, from the largest: how much the components differ along it.
    basis
        The coefficients (columns, directions), which give the mixture a spread of 1 along each.
    """

    eigenvalues: pd.Series
    basis: pd.DataFrame
    mean: Array
    covariance: Array
    fit: Predictive

    @classmethod
    def of(cls, fit: Predictive) -> Directions:
        problem = fit.problem
        params = fit.params
        table = problem.table
        if not table.p:
            raise InputError("Directions combine continuous columns, and the fit has none. Use importance().")
        weight = overall_weights(problem, params)[: problem.n_components]
        weight /= weight.sum()
        centre = problem.family.centre(params)
        gaps = centre - weight @ centre
        spread = problem.family.spread(params).matrix
        within = np.tensordot(weight, spread, 1)
        between = gaps.T * weight @ gaps
        total = within + between
        white = np.linalg.inv(np.linalg.cholesky(total))
        parts = white @ np.array([between, *(spread - within)]) @ white.T
        sizes, axes = eigen(np.tensordot([1, *weight], parts @ parts, 1))
        if not (count := int((sizes > NEGLIGIBLE).sum())):
            raise InputError("The fit has no components that differ, so it has no directions.")
        basis = white.T @ axes[:, :count]
        standard = basis * np.sqrt(np.diag(total))[:, None]
        basis *= np.sign(standard[np.abs(standard).argmax(axis=0), np.arange(count)])
        names = pd.RangeIndex(1, count + 1, name="direction")
        eigenvalues = pd.Series(sizes[:count], names, name="eigenvalue")
        return cls(eigenvalues, pd.DataFrame(basis, table.fitted_names, names), weight @ centre, total, fit)

    def scores(self, values: Array) -> Array:
        """Project rows (n, p) on their fitted scales. A missing cell takes its regression on the others."""
        gaps = values - self.mean
        missing = np.isnan(gaps)
        incomplete = np.flatnonzero(missing.any(axis=1))
        patterns = np.unique(missing[incomplete], axis=0, return_inverse=True)[1]
        for _, own in pd.Series(incomplete).groupby(patterns):
            rows = own.to_numpy()
            seen = ~missing[rows[0]]
            slopes = np.linalg.solve(self.covariance[np.ix_(seen, seen)], self.covariance[seen])
            gaps[rows] = gaps[np.ix_(rows, seen)] @ slopes
        return gaps @ self.basis.to_numpy()

    def project(self, X: Any = None, *, covariates: Any = None) -> pd.DataFrame:
        """Return the coordinates (rows, directions) of new rows, or by default of the fitted ones.

        What a `loc_formula` adds to a row is taken out first.
        """
        table, rows = self.fit.table_and_rows(X, covariates)
        return pd.DataFrame(self.scores(self.fit.adjusted(rows).values), table.index, self.basis.columns)

    def __repr__(self) -> str:
        shown = pd.concat([self.eigenvalues.to_frame().T, self.basis]).iloc[:, :8]
        return f"Directions, by how much the clusters differ along them:\n{shown.to_string(max_rows=30)}"
