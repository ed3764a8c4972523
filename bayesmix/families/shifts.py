"""The ways in which a family is skewed: what T is in ``loc + Delta T``."""

import math
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Symbolic, diagonal
from bayesmix.families.mixing import InverseGamma, Mixing
from bayesmix.families.source import Source
from bayesmix.kernels.linalg.dense import whitener
from bayesmix.kernels.linalg.maps import CHOLESKY, SPLIT_EACH_SKEW, SPLIT_SKEW, STRETCH_COLUMNS
from bayesmix.schema.algebra import Algebra, special

HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
HALF_NORMAL_VARIANCE = 1 - 2 / math.pi
MAX_SHIFTS = 10  # entries of T, whose density is a probability in as many dimensions
USUAL_SKEWS = 2  # the fewest that a fundamental family differs from the restricted one with


class Shift:
    """``T = sqrt(W) |U|`` for one standard normal U, and Delta is the column `skew`."""

    most = 1  # entries of T, or p if that is fewer
    most_features = math.inf
    has_half_normal = True
    split_skew = SPLIT_SKEW
    dims: tuple[str, ...] = ("feature",)  # of `skew`
    normal_dims: tuple[str, ...] = ()  # of U

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of any dims of its own."""
        return {}

    def with_columns(self, count: int) -> Shift:
        """Return the same with this many columns of Delta, where they are for the user to choose."""
        return self

    def along_features(self, values: Symbolic) -> Symbolic:
        """Shape values (..., p) or (..., 1) to broadcast against `skew`."""
        return values

    def total(self, skew: Symbolic) -> Symbolic:
        """Return the sum (..., p) of Delta's columns."""
        return skew

    def times(self, skew: Symbolic, latent: Symbolic) -> Symbolic:
        """Return ``Delta T``."""
        return skew * latent

    def threshold(self, params: dict[str, Symbolic]) -> Symbolic:
        """Return how far below 0 T may go."""
        return 0.0

    def draw(
        self, law: Mixing | None, params: dict[str, Symbolic], source: Source
    ) -> tuple[Symbolic, Symbolic]:
        """Draw W (..., 1) and ``T / sqrt(W)`` (..., q)."""
        mixing = source.draw(law) if law else 1.0
        return mixing, abs(source.normal(params["skew"].shape[-1] if self.normal_dims else 1))

    def moments(self, law: Mixing | None, params: dict[str, Array]) -> tuple[Any, Any, Any]:
        """Return the means of W, of an entry of T, and of its square."""
        root, mean = (law.moment(0.5), law.moment(1.0)) if law else (1.0, 1.0)
        return mean, HALF_NORMAL_MEAN * root, mean

    def split(
        self, algebra: Algebra, centred: bool, matrix: Symbolic, slant: Symbolic
    ) -> tuple[Symbolic, ...]:
        """Return what remains of a matrix once a slant is split off, and the skew's part of its root."""
        return algebra.apply(self.split_skew, centred, matrix, slant)

    def latent(self, mixing: Symbolic, half_normal: Symbolic) -> Symbolic:
        return mixing**0.5 * half_normal

    def matrix(self, skew: Symbolic, xp: Any = np) -> Symbolic:
        """Return Delta (..., p, q)."""
        return skew[..., None]

    def columns(self, p: int) -> Array:
        """Return the column of Delta that each entry of `skew` stands in, with the features last."""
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
        matrix = rest + direction[..., :, None] * direction[..., None, :] if centred else rest
        white = np.matvec(whitener(matrix), direction)
        length = np.linalg.norm(white, axis=-1, keepdims=True) + 1e-300
        slant = np.arctanh(np.minimum(length, 1 - 1e-12)) if centred else np.arcsinh(length)
        return matrix, white / length * np.minimum(slant, longest)


class ShiftByMixing(Shift):
    """``T = W``."""

    has_half_normal = False

    def latent(self, mixing: Symbolic, half_normal: Symbolic) -> Symbolic:
        return mixing

    def moments(self, law: Mixing | None, params: dict[str, Array]) -> tuple[Any, Any, Any]:
        assert law
        return law.moment(1.0), law.moment(1.0), law.moment(2.0)


class UnrestrictedShift(Shift):
    """``T = sqrt(W) |U|`` for a standard normal vector U, and Delta is the diagonal matrix of `skew`."""

    most = most_features = MAX_SHIFTS
    normal_dims = ("feature",)
    split_skew = SPLIT_EACH_SKEW

    def matrix(self, skew: Symbolic, xp: Any = np) -> Symbolic:
        return skew[..., None] * xp.eye(skew.shape[-1])

    def columns(self, p: int) -> Array:
        return np.arange(p)

    def slant_sd(self, p: int) -> float:
        return 1.0

    def slant_of(self, centred: bool, rest: Array, direction: Array, longest: float) -> tuple[Array, Array]:
        slant = np.arcsinh(direction / np.sqrt(diagonal(rest)))
        growth = np.cosh(slant) if centred else np.ones_like(slant)
        return rest * growth[..., :, None] * growth[..., None, :], np.clip(slant, -longest, longest)


class FundamentalShift(Shift):
    """``T = sqrt(W) |U|`` for a standard normal vector U, and Delta is `skew`, with a column for each entry.

    A slant's singular values are stretched as the restricted slant's length is. So its prior depends on the
    order neither of the table's columns nor of Delta's.
    """

    dims = ("feature", "direction")
    normal_dims = ("direction",)

    def __init__(self, count: int) -> None:
        self.most = count

    @property
    def sizes(self) -> dict[str, int]:
        return {"direction": self.most}

    def with_columns(self, count: int) -> Shift:
        return FundamentalShift(count)

    def along_features(self, values: Symbolic) -> Symbolic:
        return values[..., None]

    def total(self, skew: Symbolic) -> Symbolic:
        return skew.sum(axis=-1)

    def times(self, skew: Symbolic, latent: Symbolic) -> Symbolic:
        return (skew * latent[..., None, :]).sum(axis=-1)

    def matrix(self, skew: Symbolic, xp: Any = np) -> Symbolic:
        return skew

    def columns(self, p: int) -> Array:
        return np.repeat(np.arange(self.most)[:, None], p, axis=1)

    def pullback(self, grad_delta: Array) -> Array:
        return grad_delta

    def slant_sd(self, p: int) -> float:
        return super().slant_sd(p * self.most)

    def split(
        self, algebra: Algebra, centred: bool, matrix: Symbolic, slant: Symbolic
    ) -> tuple[Symbolic, ...]:
        (factor,) = algebra.apply(CHOLESKY, None, matrix)
        (white,) = algebra.apply(STRETCH_COLUMNS, centred, slant)
        direction = algebra.matmul(factor, white)
        return matrix - algebra.matmul(direction, direction.mT) if centred else matrix, direction

    def slant_of(self, centred: bool, rest: Array, direction: Array, longest: float) -> tuple[Array, Array]:
        matrix = rest + direction @ direction.mT if centred else rest
        white = np.nan_to_num(whitener(matrix) @ direction, posinf=0, neginf=0)
        left, lengths, right = np.linalg.svd(white, full_matrices=False)
        slants = np.arctanh(np.minimum(lengths, 1 - 1e-12)) if centred else np.arcsinh(lengths)
        return matrix, left * np.minimum(slants, longest)[..., None, :] @ right


class ExtendedShift(Shift):
    """``T = sqrt(W) U``, given that T is above minus the shape `threshold`. W is 1 or a t law's."""

    def threshold(self, params: dict[str, Symbolic]) -> Symbolic:
        return params["threshold"]

    def draw(
        self, law: Mixing | None, params: dict[str, Symbolic], source: Source
    ) -> tuple[Symbolic, Symbolic]:
        """T comes from its distribution function, and W from its law given T."""
        xp = source.xp
        functions = special(xp)
        threshold = params["threshold"]
        share = functions.erfc(source.normal(1)[..., 0] / math.sqrt(2)) / 2
        if not law:
            above = share * functions.erfc(-threshold / math.sqrt(2))
            return 1.0, math.sqrt(2) * functions.erfcinv(above)[..., None]
        df = params["df"]
        tail = functions.betainc(df / 2, 0.5, df / (df + threshold**2)) / 2
        above = share * xp.where(threshold > 0, 1 - tail, tail)
        ratio = functions.betaincinv(df / 2, 0.5, 2 * xp.minimum(above, 1 - above))
        shift = xp.sign(0.5 - above) * xp.sqrt(df / ratio - df)
        mixing = source.draw(InverseGamma((df + 1) / 2, (df + shift**2) / 2))
        return mixing, shift[..., None] / mixing**0.5

    def moments(self, law: Mixing | None, params: dict[str, Array]) -> tuple[Any, Any, Any]:
        from scipy import stats  # slow to import

        threshold = params["threshold"]
        of_mixing: Array | float
        if law:
            df = params["df"]
            mass = stats.t.cdf(threshold, df)
            hazard = stats.t.pdf(threshold, df) / mass
            mean = np.where(df > 1, (df + threshold**2) / (df - 1) * hazard, np.inf)
            heavier = stats.t.cdf(threshold * np.sqrt(1 - 2 / df), df - 2)
            of_mixing = np.where(df > 2, df / (df - 2) * heavier / mass, np.inf)
        else:
            mean, _, of_mixing = truncated_sizes(np, 0, threshold)
        return of_mixing, mean, of_mixing - threshold * mean


def truncated_sizes(xp: Any, p: Symbolic, threshold: Symbolic, **_: Symbolic) -> tuple[Any, Any, float]:
    """Return the sizes of a standard normal T above minus the threshold, as if W were 1."""
    mean = HALF_NORMAL_MEAN * xp.exp(-(threshold**2) / 2) / special(xp).erfc(-threshold / math.sqrt(2))
    return mean, 1 - mean * (mean + threshold), 1.0


RESTRICTED = Shift()
BY_MIXING = ShiftByMixing()
UNRESTRICTED = UnrestrictedShift()
FUNDAMENTAL = FundamentalShift(USUAL_SKEWS)
EXTENDED = ExtendedShift()
