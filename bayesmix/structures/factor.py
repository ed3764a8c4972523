"""Factor analysers: a diagonal matrix, plus loadings that may be shared or that span one common subspace."""

from dataclasses import dataclass, field

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, diagonal, outer
from bayesmix.errors import InputError
from bayesmix.kernels.linalg.dense import cholesky, inverse, solve
from bayesmix.kernels.linalg.matrices import TRAPEZOID
from bayesmix.schema.algebra import NUMPY, Algebra, batched, eigen, inverse_root, orthonormal
from bayesmix.schema.laws import Law, Normal
from bayesmix.schema.scales import Sketch
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Values
from bayesmix.structures.charts import Orientation, Trapezoid, below_diagonal
from bayesmix.structures.diagonal import WithDiagonal
from bayesmix.structures.extent import Extent


def check_rank(name: str, rank: int, p: int) -> None:
    if rank >= p:
        raise InputError(f"{name} must be below the number of columns, {p}; it is {rank}.")


def _second_moment(scatter: Sketch, loadings: Array) -> Array:
    """Return the factors' second moment."""
    return np.eye(loadings.shape[-1]) + scatter.regression.mT @ (scatter.crossed - loadings)


def _leading(moments: Moments, columns: Array, rank: int) -> Array:
    """Return a root of the leading part of the pooled ``columns columns'``, for each component."""
    sets, components, p, _ = columns.shape
    share = moments.rows / moments.rows.sum(axis=1, keepdims=True)
    joined = (columns * np.sqrt(share)[..., None, None]).transpose(0, 2, 1, 3).reshape(sets, p, -1)
    return (joined @ eigen(joined.mT @ joined)[1][..., :rank])[:, None].repeat(components, axis=1)


@dataclass(frozen=True)
class Factors(WithDiagonal):
    """`root` is the loadings over each column's unit."""

    tied: bool  # the loadings
    rank: int = field(repr=False)
    low_rank = True

    @property
    def others(self) -> tuple[Variable, ...]:
        return (Variable.each("root", ("feature", "factor"), "real", self.tied),)

    @property
    def chart(self) -> Trapezoid:
        return Trapezoid(self.tied)

    def sizes(self, p: int) -> dict[str, int]:
        return {"factor": self.rank, "below": len(below_diagonal(p, self.rank)[0])}

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        return super().default_laws(extent) | {"loading": Normal(0, 1 / np.sqrt(self.rank))}

    def check(self, p: int, n_components: int) -> None:
        check_rank("n_factors", self.rank, p)

    def regular_at(self, values: Params) -> bool:
        """Past Ledermann's bound, many loadings and uniquenesses give each matrix."""
        p, q = values["root"].shape[-2:]
        few_enough = self.diagonal.shape == "I" or (p - q) ** 2 >= p + q
        return few_enough and bool(np.linalg.svd(values["root"], compute_uv=False).min() > 1e-4)

    def compose(self, values: Values, algebra: Algebra) -> Values:
        loadings = values["unit"][:, None] * values["root"]
        return {"uniqueness": self.diagonal.compose(values, algebra.xp), "loadings": loadings}

    def pullback(self, values: Params, grad: Params) -> Params:
        grad_log = grad["uniqueness"] * self.diagonal.compose(values, np)
        return self.diagonal.pullback(values, grad_log) | {"root": grad["loadings"] * values["unit"][:, None]}

    def guess(self, moments: Moments, constants: Params) -> Params:
        own, loadings = moments.scatter.of_rank(self.rank)
        unit = constants["unit"][:, None]
        root = _leading(moments, loadings / unit, self.rank) if self.tied else loadings / unit
        left = own + np.vecdot(loadings, loadings) - np.vecdot(root * unit, root * unit)
        return self.diagonal.fitted(np.maximum(left, own / 2), moments, constants) | {"root": root}

    def update(self, moments: Moments, values: Params) -> Params:
        """EM over the factors too. Their covariance is left free and then folded in, which is quicker."""
        scatter = moments.scatter
        unit = values["unit"][:, None]
        second = _second_moment(scatter, unit * values["root"])
        if self.tied:  # each column weighs the components by its own precisions
            weight = moments.rows[..., None] / self.diagonal.compose(values, np)
            sums = (
                np.einsum("skp,skij->spij", weight, second),
                (weight[..., None] * scatter.crossed).sum(axis=1),
            )
            loadings = solve(*sums)[:, None]
        else:
            loadings = scatter.crossed @ inverse(second)
        left = scatter.diagonal + np.vecdot(loadings @ second - 2 * scatter.crossed, loadings)
        second = moments.pooled_if(self.tied, second)
        root = loadings @ second @ inverse_root(second) / unit
        return self.diagonal.fitted(left, moments, values) | {"root": root}


@dataclass(frozen=True)
class CommonFactors(WithDiagonal):
    """Every `loc` and all loadings lie in one subspace, whose `axes` are orthonormal in the columns' units.

    There a component has the mean `score`, and a covariance whose Cholesky factor is `pivot` and `loading`.
    """

    rank: int = field(repr=False)
    low_rank = True
    ties_loc = True
    invariant = False
    chart = Orientation(tied=True, only_span=True)

    @property
    def others(self) -> tuple[Variable, ...]:
        return (
            Variable("axes", ("feature", "factor"), "orthonormal", True),
            Variable("score", ("component", "factor"), "real"),
            Variable("pivot", ("component", "factor"), "positive"),
            Variable("loading", ("component", "factor_pair"), "real"),
        )

    def sizes(self, p: int) -> dict[str, int]:
        below, pairs = (len(below_diagonal(rows, self.rank)[0]) for rows in (p, self.rank))
        return {"factor": self.rank, "below": below, "factor_pair": pairs}

    def constants(self, extent: Extent) -> Params:
        return super().constants(extent) | self.chart.constants(
            extent.p, np.full(extent.n_components, self.rank)
        )

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        reach = np.sqrt((np.sum((extent.origin / extent.unit) ** 2) + extent.p) / self.rank)
        laws = {"score": Normal(0, reach), "loading": Normal(0, np.sqrt(extent.p) / self.rank)}
        return super().default_laws(extent) | laws

    def uncounted(self, extent: Extent) -> tuple[int, int]:
        return self.sizes(extent.p)["factor_pair"], 0

    def check(self, p: int, n_components: int) -> None:
        check_rank("n_factors", self.rank, p)

    def regular_at(self, values: Params) -> bool:
        return bool(values["pivot"].min() > 1e-7)

    def _inner_root(self, values: Values, algebra: Algebra) -> Symbolic:
        return algebra.apply(TRAPEZOID, None, values["loading"], values["pivot"] ** 0.5)[0]

    def compose(self, values: Values, algebra: Algebra) -> Values:
        axes = values["unit"][:, None] * values["axes"]
        return {
            "uniqueness": self.diagonal.compose(values, algebra.xp),
            "loadings": algebra.matmul(axes, self._inner_root(values, algebra)),
            "loc": (axes * values["score"][..., None, :]).sum(axis=-1),
        }

    def pullback(self, values: Params, grad: Params) -> Params:
        unit = values["unit"][:, None]
        sd = values["pivot"] ** 0.5
        axes = unit * values["axes"]
        grad_log = grad["uniqueness"] * self.diagonal.compose(values, np)
        grad_loading, grad_sd = batched(TRAPEZOID.pullback, values["loading"], sd, axes.mT @ grad["loadings"])
        return self.diagonal.pullback(values, grad_log) | {
            "axes": unit
            * (grad["loadings"] @ self._inner_root(values, NUMPY).mT + outer(grad["loc"], values["score"])),
            "score": np.vecmat(grad["loc"], axes),
            "pivot": grad_sd / (2 * sd),
            "loading": grad_loading,
        }

    def _seen_from(self, axes: Array, score: Array, covariance: Array, given_axes: Array) -> Params:
        """Return a component's law in the coordinates of `axes`, from that in other coordinates."""
        change = axes.mT @ given_axes
        root = cholesky(change @ covariance @ change.mT + 1e-12 * np.eye(self.rank))
        columns, rows = below_diagonal(self.rank, self.rank)
        inner = {"pivot": diagonal(root) ** 2, "loading": root[..., rows, columns]}
        return inner | {"axes": axes, "score": np.matvec(change, score)}

    def guess(self, moments: Moments, constants: Params) -> Params:
        unit = constants["unit"]
        own, loadings = moments.scatter.of_rank(self.rank)
        spanning = np.concatenate([moments.loc[..., None], loadings], axis=-1) / unit[:, None]
        leading = _leading(moments, spanning, self.rank)
        axes = orthonormal(leading / np.linalg.norm(leading, axis=-2, keepdims=True))
        first = np.eye(self.rank + 1)[0]
        missed = (spanning - axes @ (axes.mT @ spanning)) * unit[:, None]
        parts = self._seen_from(axes, first, np.diag(1 - first), spanning)
        return parts | self.diagonal.fitted(own + np.vecdot(missed, missed), moments, constants)

    def update(self, moments: Moments, values: Params) -> Params:
        """EM over the factors too: a regression of the rows on ``score + root f``, with no intercept."""
        now = self.compose(values, NUMPY)
        root = self._inner_root(values, NUMPY)
        weight = moments.precision[..., None]
        scatter = moments.scatter
        mean = moments.loc
        score = values["score"] + np.matvec(root, np.vecmat(mean - now["loc"], scatter.regression))
        covariance = root @ _second_moment(scatter, now["loadings"]) @ root.mT
        crossed = scatter.crossed @ root.mT
        squares = covariance + outer(weight * score, score)
        axes = moments.pooled(crossed + outer(weight * mean, score)) @ inverse(moments.pooled(squares))
        left = scatter.diagonal + np.vecdot(axes @ covariance - 2 * crossed, axes)
        left += weight * (mean - np.matvec(axes, score)) ** 2
        axes /= values["unit"][:, None]
        return self._seen_from(orthonormal(axes), score, covariance, axes) | self.diagonal.fitted(
            left, moments, values
        )

    def encode(self, values: Params) -> Params:
        rotation = self.chart.encode(values)
        root = self._inner_root(values, NUMPY)
        axes = self.chart.decode(values | rotation, NUMPY)
        return rotation | self._seen_from(axes, values["score"], root @ root.mT, values["axes"])
