"""The two forms of a batch of `scale` matrices: whole, or a diagonal plus a matrix of low rank."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, diagonal, outer
from bayesmix.kernels.linalg.dense import cholesky, inverse, whitener
from bayesmix.schema.algebra import eigen

NAMES = "scale", "uniqueness", "loadings"
MAX_WRITTEN_OUT = 25_000_000  # entries of a low-rank `scale`, over all draws


class Dense(NamedTuple):
    scale: Symbolic

    @property
    def matrix(self) -> Array:
        return self.scale

    @property
    def packed(self) -> Array:
        """The matrices as the sweep takes it."""
        return self.scale

    @property
    def diagonal(self) -> Array:
        return diagonal(self.scale)

    def gradient(self, packed: Array) -> Params:
        """Return the gradient by name, from the sweep's."""
        return {"scale": packed}

    def packed_square(self, root: Array) -> Array:
        """Return ``root root'``, in the form of the sweep's gradient."""
        return root @ root.mT

    def times(self, columns: Array) -> Array:
        return self.scale @ columns

    def solve(self, columns: Array) -> Array:
        return inverse(self.scale) @ columns

    def scaled(self, factor: Symbolic) -> Dense:
        return Dense(self.scale * factor[..., None, None])

    def in_units(self, unit: Array) -> Dense:
        return Dense(self.scale * outer(unit, unit))

    def plus(self, root: Array) -> Dense:
        return Dense(self.scale + root @ root.mT) if root.shape[-1] else self

    def raised(self, variances: Array) -> Dense:
        return Dense(self.scale + variances[..., None] * np.eye(self.scale.shape[-1]))

    def exceeds(self, floor: Array) -> Array:
        """Tell whether each is above this diagonal matrix in every direction."""
        return np.isfinite(whitener(self.scale - np.diag(floor))[..., -1, -1])

    def noise(self, rng: np.random.Generator) -> Array:
        return np.matvec(cholesky(self.scale), rng.normal(size=self.scale.shape[:-1]))

    def scatter(self, gradient: Array, left: Array, right: Array) -> Dense:
        """Return ``scale + 2 scale G scale + left right' + right left'``, for the sweep's gradient G."""
        half = self.scale @ gradient @ self.scale + left @ right.mT
        return Dense(self.scale + half + half.mT)

    def of_rank(self, rank: int) -> LowRank:
        """Return an approximation with the same diagonal, by the correlations' principal components."""
        sd = np.sqrt(self.diagonal)
        if not rank:
            return LowRank(self.diagonal, self.scale[..., :0])
        sizes, directions = eigen(self.scale / outer(sd, sd))
        excess = np.maximum(sizes[..., :rank] - sizes[..., rank:].mean(axis=-1, keepdims=True), 1e-12)
        loadings = sd[..., None] * directions[..., :rank] * np.sqrt(excess)[..., None, :]
        return LowRank(self.diagonal - np.vecdot(loadings, loadings), loadings)


class Sketch(NamedTuple):
    """What a low-rank sweep tells of a scatter S."""

    diagonal: Array
    crossed: Array  # S times `regression`
    regression: Array  # of the factors on a row: ``scale^-1 loadings``

    def plus(self, root: Array) -> Sketch:
        crossed = self.crossed + root @ (root.mT @ self.regression)
        return Sketch(self.diagonal + np.vecdot(root, root), crossed, self.regression)


class LowRank(NamedTuple):
    """``diag(uniqueness) + loadings loadings'``. Only `matrix` costs more than p times the rank squared."""

    uniqueness: Symbolic
    loadings: Symbolic

    @property
    def matrix(self) -> Array:
        return self.loadings @ self.loadings.mT + self.uniqueness[..., None] * np.eye(
            self.uniqueness.shape[-1]
        )

    @property
    def packed(self) -> Array:
        return np.concatenate([self.uniqueness[..., None], self.loadings], axis=-1)

    @property
    def diagonal(self) -> Symbolic:
        return self.uniqueness + (self.loadings**2).sum(axis=-1)

    def gradient(self, packed: Array) -> Params:
        return {"uniqueness": packed[..., 0], "loadings": 2 * packed[..., 1:]}

    def packed_square(self, root: Array) -> Array:
        return LowRank(np.vecdot(root, root), root @ (root.mT @ self.loadings)).packed

    def times(self, columns: Array) -> Array:
        return self.uniqueness[..., None] * columns + self.loadings @ (self.loadings.mT @ columns)

    @property
    def regression(self) -> Array:
        weighted = self.loadings / self.uniqueness[..., None]
        return weighted @ inverse(np.eye(weighted.shape[-1]) + self.loadings.mT @ weighted)

    def solve(self, columns: Array) -> Array:
        return (columns - self.loadings @ (self.regression.mT @ columns)) / self.uniqueness[..., None]

    def scaled(self, factor: Symbolic) -> LowRank:
        return LowRank(self.uniqueness * factor[..., None], self.loadings * factor[..., None, None] ** 0.5)

    def in_units(self, unit: Array) -> LowRank:
        return LowRank(self.uniqueness * unit**2, self.loadings * unit[..., None])

    def plus(self, root: Array) -> LowRank:
        return LowRank(self.uniqueness, np.concatenate([self.loadings, root], axis=-1))

    def raised(self, variances: Array) -> LowRank:
        return LowRank(self.uniqueness + variances, self.loadings)

    def exceeds(self, floor: Array) -> Array:
        """Tell by the inertia of a Schur complement: the loadings must make up for each negative entry."""
        left = self.uniqueness - floor
        short = (~(left > 0)).sum(axis=-1)
        if not (short.any() and self.loadings.size):
            return short == 0
        with np.errstate(all="ignore"):
            inner = np.eye(self.loadings.shape[-1]) + self.loadings.mT @ (self.loadings / left[..., None])
        return (eigen(inner)[0] < 0).sum(axis=-1) == short

    def noise(self, rng: np.random.Generator) -> Array:
        *batch, p, rank = self.loadings.shape
        own = np.sqrt(self.uniqueness) * rng.normal(size=(*batch, p))
        return own + np.matvec(self.loadings, rng.normal(size=(*batch, rank)))

    def scatter(self, gradient: Array, left: Array, right: Array) -> Sketch:
        own, loadings = self
        pulled = gradient[..., 1:]
        regression = self.regression
        stretched = self.times(pulled)
        squared = own**2 * gradient[..., 0] + np.vecdot(stretched + own[..., None] * pulled, loadings)
        crossed = loadings + 2 * stretched + left @ (right.mT @ regression) + right @ (left.mT @ regression)
        return Sketch(self.diagonal + 2 * (squared + np.vecdot(left, right)), crossed, regression)

    def of_rank(self, rank: int) -> LowRank:
        """Change the rank, and keep the same diagonal. Loadings that are added are next to 0."""
        spare = 1e-6 * np.sqrt(self.uniqueness)[..., None] * np.eye(self.uniqueness.shape[-1], rank)
        loadings = np.concatenate([self.loadings, spare], axis=-1)
        return LowRank(self.uniqueness + (self.loadings[..., rank:] ** 2).sum(axis=-1), loadings[..., :rank])


type Scale = Dense | LowRank


def scale_of(params: dict[str, Symbolic]) -> Scale:
    """Return `scale` in the cheaper form, if the parameters hold both."""
    if "uniqueness" in params:
        return LowRank(params["uniqueness"], params["loadings"])
    return Dense(params["scale"])


def with_scale(params: Params, scale: Scale) -> Params:
    return {name: value for name, value in params.items() if name not in NAMES} | scale._asdict()


def dense(params: Params) -> Params:
    return with_scale(params, Dense(scale_of(params).matrix))


def reported(params: Params, like: Params | None = None) -> Params:
    """Return a batch as users get it: with `scale` unless that is huge, and with loadings that can be
    averaged.

    Those are turned towards the principal axes of the first set, or of the first in `like`.
    """
    if isinstance(scale := scale_of(params), Dense):
        return params
    *_, p, rank = scale.loadings.shape
    if scale.uniqueness.size * p <= MAX_WRITTEN_OUT:
        params = dense(params)
    if not rank:
        return params
    first = (like["loadings"] if like else scale.loadings)[0]
    first = first @ eigen(first.mT @ first)[1]
    left, _, right = np.linalg.svd(
        scale.loadings.mT @ (first * np.sign((first**3).sum(axis=-2, keepdims=True)))
    )
    return params | {"uniqueness": scale.uniqueness, "loadings": scale.loadings @ left @ right}
