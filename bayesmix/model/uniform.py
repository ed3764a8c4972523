"""The uniform law on a box, which is the block of a noise component."""

import math
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.data.rows import Rows


class Uniform(NamedTuple):
    low: Array  # (p,)
    high: Array

    @property
    def mean(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12

    @property
    def marginal_densities(self) -> Array:
        return 1 / (self.high - self.low)

    def log_density(self, rows: Rows) -> Array:
        """Return (n,), or (1,) if all cells are plain. A censored cell has the probability one half."""
        of_cells = np.log(self.marginal_densities)
        if not len(rows.limits):
            return of_cells.sum(keepdims=True)
        terms = np.where(rows.side, math.log(0.5), of_cells)
        return terms.sum(axis=1, where=~np.isnan(rows.values))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, size=(count, len(self.low)))
