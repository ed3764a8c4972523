"""The LASSO's penalty on the distance of each centre from the column's mean, in the column's unit.

References
----------
Pan and Shen (2007), Penalized model-based clustering with application to variable selection, JMLR 8.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.model.problem import Problem
from bayesmix.schema.scales import LowRank

PROXIMAL_STEPS = 20  # in each M-step, where the columns are correlated; EM's next step goes on from there
TIED = 0.01  # in standard errors: centres so near are one, but for EM's tolerance


def n_shrunk(problem: Problem, params: Params) -> Array:
    """Count the centres' coordinates that equal another component's, for each set of a batch."""
    table = problem.table
    gaps = np.diff(np.sort(problem.family.centre(params), axis=1), axis=1)
    return (gaps < TIED * table.unit / np.sqrt(table.size / problem.n_components)).sum(axis=(1, 2))


@dataclass(frozen=True)
class Lasso:
    problem: Problem
    level: float  # the standard errors by which a centre must differ in a column of noise, to stay apart

    @property
    def strength(self) -> Array:
        table = self.problem.table
        return self.level * np.sqrt(table.size / self.problem.n_components) / table.unit

    def penalty(self, params: Params) -> Array:
        centre = self.problem.family.centre(params)
        return np.abs(centre - np.vecmat(params["weight"], centre)[:, None]).sum(axis=1) @ self.strength

    def pull(self, params: Params, free: Array, precision: Array) -> Array:
        """Return how far the penalty moves the centres (S, K, p) from where EM's step would put them.

        `precision` (S, K) is the sum of the rows' weights 1/W.
        """
        family = self.problem.family
        spread = family.spread(params).scaled(1 / (precision * family.size_arrays(params)[2]))
        mean = np.vecmat(precision / precision.sum(axis=1, keepdims=True), free)[:, None]
        solve: Callable[[Array], Array]
        if isinstance(spread, LowRank):
            curvature = 1 / spread.uniqueness
            steps = PROXIMAL_STEPS if spread.loadings.size else 1
            solve = spread.solve
        else:  # a diagonal matrix that is above the inverse, by Gershgorin's theorem
            sd = np.sqrt(spread.diagonal)
            inverse = spread.solve(np.eye(sd.shape[-1]))
            curvature = np.matvec(np.abs(inverse), sd) / sd
            steps = PROXIMAL_STEPS
            solve = partial(np.matmul, inverse)
        centre = family.centre(params)
        for _ in range(steps):
            gap = centre + solve((free - centre)[..., None])[..., 0] / curvature - mean
            centre = mean + np.sign(gap) * np.maximum(np.abs(gap) - self.strength / curvature, 0)
        return centre - free
