"""The three ways in which a family is skewed: what T is in ``loc + Delta T``."""

import math
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Symbolic, diagonal
from bayesmix.kernels.linalg.dense import whitener
from bayesmix.kernels.linalg.maps import SPLIT_EACH_SKEW, SPLIT_SKEW


class Shift:
    """``T = sqrt(W) |U|`` for one standard normal U, and Delta is the column `skew`."""

    most = 1  # entries of T, or p if that is fewer
    most_features = math.inf
    has_half_normal = True
    split_skew = SPLIT_SKEW

    def latent(self, mixing: Symbolic, half_normal: Symbolic) -> Symbolic:
        return mixing**0.5 * half_normal

    def matrix(self, skew: Symbolic, xp: Any = np) -> Symbolic:
        """Return Delta (..., p, q)."""
        return skew[..., None]

    def columns(self, p: int) -> Array:
        """Return the column of Delta that each entry of `skew` stands in."""
        return np.zeros(p, dtype=int)

    def pullback(self, grad_delta: Array) -> Array:
        """Return the gradient in `skew`, from the one in Delta."""
        p = grad_delta.shape[-2]
        return grad_delta[..., np.arange(p), self.columns(p)]

    def slant_sd(self, p: int) -> float:
        """Return the default prior's sd.

        The length is about 2 for every p, or wide tables would expect extremes.
        """
        return 2 / math.sqrt(p)

    def slant_of(self, centred: bool, rest: Array, direction: Array, longest: float) -> tuple[Array, Array]:
        """Invert `split_skew`, but for a slant that is cut to `longest`."""
        matrix = rest + centred * direction[..., :, None] * direction[..., None, :]
        white = np.matvec(whitener(matrix), direction)
        length = np.linalg.norm(white, axis=-1, keepdims=True) + 1e-300
        slant = np.arctanh(np.minimum(length, 1 - 1e-12)) if centred else np.arcsinh(length)
        return matrix, white / length * np.minimum(slant, longest)


class ShiftByMixing(Shift):
    """``T = W``."""

    has_half_normal = False

    def latent(self, mixing: Symbolic, half_normal: Symbolic) -> Symbolic:
        return mixing


class UnrestrictedShift(Shift):
    """``T = sqrt(W) |U|`` for a standard normal vector U, and Delta is the diagonal matrix of `skew`."""

    most = most_features = 10
    split_skew = SPLIT_EACH_SKEW

    def matrix(self, skew: Symbolic, xp: Any = np) -> Symbolic:
        return skew[..., None] * xp.eye(skew.shape[-1])

    def columns(self, p: int) -> Array:
        return np.arange(p)

    def slant_sd(self, p: int) -> float:
        return 1.0

    def slant_of(self, centred: bool, rest: Array, direction: Array, longest: float) -> tuple[Array, Array]:
        slant = np.arcsinh(direction / np.sqrt(diagonal(rest)))
        growth = np.cosh(slant * centred)
        return rest * growth[..., :, None] * growth[..., None, :], np.clip(slant, -longest, longest)


RESTRICTED = Shift()
BY_MIXING = ShiftByMixing()
UNRESTRICTED = UnrestrictedShift()
