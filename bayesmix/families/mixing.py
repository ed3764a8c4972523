"""The laws of W. Each has the name and the parameters of a PyMC distribution."""

from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.kernels.special.gig import draw_gigs, log_normalisers

NO_PSI = 1e-60  # with which a GIG law is the inverse gamma, to rounding error


class InverseGamma(NamedTuple):
    alpha: Symbolic
    beta: Symbolic

    def given(self, p: Array, distance: Array, squared_skew: Array | None) -> Any:
        """Return the law of W given a row at this squared distance.

        `squared_skew` is None where T is not W.
        """
        if squared_skew is None:
            return InverseGamma(self.alpha + p / 2, self.beta + distance / 2)
        return GeneralizedInverseGaussian(-self.alpha, 2 * self.beta, NO_PSI).given(p, distance, squared_skew)

    def moment(self, power: float) -> Array:
        from scipy.special import poch  # slow to import

        return np.where(self.alpha > power, self.beta**power * poch(self.alpha, -power), np.inf)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.beta / np.maximum(rng.gamma(self.alpha, size=size), 1e-150)


class GeneralizedInverseGaussian(NamedTuple):
    index: Symbolic  # type: ignore[assignment]
    chi: Symbolic
    psi: Symbolic

    def given(self, p: Array, distance: Array, squared_skew: Array | float) -> GeneralizedInverseGaussian:
        """Return the law of W given a row at this squared distance, where T is W."""
        return GeneralizedInverseGaussian(self.index - p / 2, self.chi + distance, self.psi + squared_skew)

    def moment(self, power: float) -> Array:
        index, chi, psi = (np.array(value, dtype=float) for value in np.broadcast_arrays(*self))
        (raised,), (plain,) = (
            log_normalisers((index + step).ravel(), chi.ravel(), psi.ravel()) for step in (power, 0)
        )
        return np.exp(raised - plain).reshape(index.shape)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return draw_gigs(rng, *self, size)


class Gamma(NamedTuple):
    alpha: Symbolic
    beta: Symbolic

    def given(self, p: Array, distance: Array, squared_skew: Array | float) -> GeneralizedInverseGaussian:
        return GeneralizedInverseGaussian(self.alpha, 0.0, 2 * self.beta).given(p, distance, squared_skew)

    def moment(self, power: float) -> Array:
        from scipy.special import poch  # slow to import

        return np.asarray(poch(self.alpha, power) / self.beta**power)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.gamma(self.alpha, size=size) / self.beta


class Bernoulli(NamedTuple):
    p: Symbolic

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.random(size) < self.p


type Mixing = Any  # one of these, or a law of a family's own with `given`, `moment` and `draw`


def student_mixing(df: Symbolic, **_: Symbolic) -> InverseGamma:
    return InverseGamma(df / 2, df / 2)
