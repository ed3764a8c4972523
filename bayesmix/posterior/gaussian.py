"""A normal law over the sampler's coordinates."""

from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.kernels.special.elementary import LOG_2PI


class Gaussian(NamedTuple):
    """``mean + z @ root``, for a standard normal z. A metric may have no root: nutpie learns a diagonal."""

    mean: Array
    root: Any

    @classmethod
    def fitted(cls, positions: Array) -> "Gaussian":
        sd = positions.std(axis=0) + 1e-300
        correlation = np.cov((positions / sd).T) + 1e-10 * np.eye(len(sd))
        return cls(positions.mean(axis=0), np.linalg.cholesky(correlation).T * sd)

    @property
    def log_volume(self) -> float:
        """The negative log density at the mean."""
        return float(np.linalg.slogdet(self.root)[1] + len(self.mean) * LOG_2PI / 2)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.positions(rng.normal(size=(count, len(self.mean))))

    def positions(self, white: Array) -> Array:
        return self.mean + (white if self.root is None else white @ self.root)

    def white(self, positions: Array) -> Array:
        return (
            positions - self.mean if self.root is None else (positions - self.mean) @ np.linalg.inv(self.root)
        )

    def distance(self, positions: Array) -> Array:
        """Return the squared distance from the mean, in standard deviations."""
        white = self.white(positions)
        return np.vecdot(white, white)

    def log_density(self, positions: Array) -> Array:
        return -self.distance(positions) / 2 - self.log_volume

    def divergence(self, other: "Gaussian") -> float:
        """Return the symmetrised Kullback-Leibler divergence, for each coordinate."""
        pairs = (self, other), (other, self)
        total = sum(two.distance(np.vstack([two.mean + one.root, one.mean])).sum() for one, two in pairs)
        return float(total / (2 * len(self.mean)) - 1)
