"""A normal law over the sampler's coordinates."""

from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.kernels.special.elementary import LOG_2PI

RIDGE = 1e-10
LARGEST_MATCHED = 1000  # coordinates, past which correlations cost too many draws and too much time
MAX_WHITE = 100.0  # so that a wild draw cannot make a matrix singular
MATCHING_PASSES = 3  # each shrinks towards the last, so strong correlations come through, and noise does not


def balanced_root(of_draws: Array, of_slopes: Array) -> Array:
    """Return a root of the geometric mean of the draws' covariance and the inverse of their gradients'.

    Both are the same for a normal law; where the width varies, the second minds the narrow parts.
    """
    factor = np.linalg.cholesky(of_draws)
    sizes, directions = np.linalg.eigh(factor.T @ of_slopes @ factor)
    return (factor @ directions * sizes**-0.25).T


class Gaussian(NamedTuple):
    """``mean + z @ root``, for a standard normal z. A metric may have no root: nutpie learns a diagonal."""

    mean: Array
    root: Any

    @classmethod
    def fitted(cls, positions: Array) -> Gaussian:
        sd = positions.std(axis=0) + 1e-300
        correlation = np.cov((positions / sd).T) + RIDGE * np.eye(len(sd))
        return cls(positions.mean(axis=0), np.linalg.cholesky(correlation).T * sd)

    @classmethod
    def matched(cls, positions: Array, gradients: Array) -> Gaussian:
        """Fit draws and the log density's gradients at them, which fix a normal law from far fewer draws."""
        count, size = positions.shape
        trust = count / (count + size)
        law = cls(positions.mean(axis=0), np.diag(np.sqrt(positions.std(axis=0) / gradients.std(axis=0))))
        for _ in range(MATCHING_PASSES if size <= LARGEST_MATCHED else 0):
            whitened = law.white(positions), gradients @ law.root.T
            shrunk = (
                trust * np.cov(each.clip(-MAX_WHITE, MAX_WHITE).T) + (1 - trust) * np.eye(size)
                for each in whitened
            )
            law = cls(law.mean, balanced_root(*shrunk) @ law.root)
        slope = (gradients @ law.root.T).clip(-MAX_WHITE, MAX_WHITE).mean(axis=0)
        return cls(law.positions(slope), law.root)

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

    def divergence(self, other: Gaussian) -> float:
        """Return the symmetrised Kullback-Leibler divergence, for each coordinate."""
        pairs = (self, other), (other, self)
        total = sum(two.distance(np.vstack([two.mean + one.root, one.mean])).sum() for one, two in pairs)
        return float(total / (2 * len(self.mean)) - 1)
