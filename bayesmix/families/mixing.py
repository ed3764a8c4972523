"""The laws of W. Each has the name and the parameters of a PyMC distribution."""

from typing import NamedTuple

import numpy as np

from bayesmix.arrays import Array, Symbolic
from bayesmix.kernels.gig import draw_gigs


class InverseGamma(NamedTuple):
    alpha: Symbolic
    beta: Symbolic

    def given(self, p: Array, distance: Array, _: Array | float) -> "InverseGamma":
        """Given a row at this squared distance, in a family whose T is not W."""
        return InverseGamma(self.alpha + p / 2, self.beta + distance / 2)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.beta / np.maximum(rng.gamma(self.alpha, size=size), 1e-150)


class Exponential(NamedTuple):
    lam: Symbolic

    def given(self, p: Array, distance: Array, squared_skew: Array | float) -> "GeneralizedInverseGaussian":
        return GeneralizedInverseGaussian(1.0, 0.0, 2 * self.lam).given(p, distance, squared_skew)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.exponential(size=size) / self.lam


class GeneralizedInverseGaussian(NamedTuple):
    index: Symbolic  # type: ignore[assignment]
    chi: Symbolic
    psi: Symbolic

    def given(self, p: Array, distance: Array, squared_skew: Array | float) -> "GeneralizedInverseGaussian":
        """Given a row at this squared distance, where T is W."""
        return GeneralizedInverseGaussian(self.index - p / 2, self.chi + distance, self.psi + squared_skew)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return draw_gigs(rng, *self, size)


type Mixing = InverseGamma | Exponential | GeneralizedInverseGaussian


def student_mixing(df: Symbolic) -> InverseGamma:
    return InverseGamma(df / 2, df / 2)
