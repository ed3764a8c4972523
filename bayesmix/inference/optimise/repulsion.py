"""Keeping `loc` off the rows, for families whose density peaks sharply there.

The guard on W bounds that peak, but its height still grows with p. On a wide table with few rows, an
optimiser can gain tens of units by putting `loc` on one row. Where it has, it goes on under a
penalty that repels `loc` from the rows.
"""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows
from bayesmix.families.base import Family
from bayesmix.kernels.linalg.dense import whitener

LOCKED = 5  # `loc` is this many times nearer to one row than to any other: by chance, 1 in 5^p
MAX_ROWS = 100_000  # past which one row has no pull
MAX_REPULSIONS = 4  # tries for each component: once freed from one row, a fit may lock on to another


class Repulsion(NamedTuple):
    rows: Array
    whiteners: Array  # (K, p, p)
    squared_radius: Array  # (K,), 0 for a component that is not repelled

    def penalty(self, loc: Array) -> tuple[Array, Array, Array]:
        """Return what to add to the objective for a batch of `loc`, its gradient, and its curvature (S, K).

        The last is a bound, as a multiple of the inverse of the component's spread.
        """
        p = loc.shape[2]
        value = np.zeros(len(loc))
        gradient = np.zeros_like(loc)
        curvature = np.zeros(loc.shape[:2])
        for k in np.flatnonzero(self.squared_radius):
            white = (loc[:, k, None] - self.rows) @ self.whiteners[k].T
            distance = np.vecdot(white, white) + 1e-12
            depth = np.maximum(np.log(self.squared_radius[k] / distance), 0)
            value -= p * (depth**2).sum(axis=1)
            gradient[:, k] = 4 * p * np.vecmat(depth / distance, white) @ self.whiteners[k]
            curvature[:, k] = 4 * p * ((depth + 2) / distance).sum(axis=1, where=depth > 0)
        return value, gradient, curvature


def wider_repulsion(
    family: Family, given: Rows, params: Params, repulsion: Repulsion | None
) -> Repulsion | None:
    """Return a penalty that also frees the locked components of this fit, or None if there are none."""
    if not family.peaked or given.p < 3 or len(given) > MAX_ROWS:
        return None
    if "loc_slope" in params or "loc_shift" in params:  # `loc` is then no place among the rows
        return None
    rows = given.values[~np.isnan(given.values).any(axis=1)]
    whiteners = whitener(family.spread(params).matrix)
    radius = np.zeros(len(params["weight"]))
    for k, loc in enumerate(params["loc"]):
        white = (rows - loc) @ whiteners[k].T
        distance = np.vecdot(white, white)
        nearest = distance.min(initial=np.inf)
        second = distance.min(where=distance > (1 + 1e-6) * nearest, initial=np.inf)  # not a copy of it
        radius[k] = second / 4 if LOCKED**2 * nearest < second else 0
    if not radius.any():
        return None
    return Repulsion(rows, whiteners, np.maximum(radius, repulsion.squared_radius if repulsion else 0))
