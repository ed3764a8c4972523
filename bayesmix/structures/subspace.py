"""Matrices with a few large eigenvalues `a` along their own axes, and one small one `b` across them.

`variance` is b, and `excess` holds the steps by which each a is above the next, and the last above b.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, diagonal, with_positive_diagonal
from bayesmix.errors import InputError
from bayesmix.kernels.linalg.dense import inverse
from bayesmix.schema.algebra import Algebra, eigen, orthonormal
from bayesmix.schema.laws import Law, LogNormal
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Values
from bayesmix.structures.charts import Orientation, below_diagonal
from bayesmix.structures.diagonal import WithDiagonal
from bayesmix.structures.extent import LOG_SD, Extent
from bayesmix.structures.factor import check_rank

MIN_EXCESS = 1e-4  # that an update gives, over b


@dataclass(frozen=True)
class Spiked(WithDiagonal):
    tied_a: bool
    equal_a: bool  # within a component
    tied_axes: bool
    ranks: int | tuple[int, ...] = field(repr=False)  # one for all, or one for each component
    low_rank = True

    @property
    def others(self) -> tuple[Variable, ...]:
        return (
            Variable.each("excess", () if self.equal_a else ("factor",), "positive", self.tied_a),
            Variable.each("axes", ("feature", "factor"), "orthonormal", self.tied_axes),
        )

    @property
    def chart(self) -> Orientation:
        return Orientation(self.tied_axes, only_span=self.equal_a)

    def kinds(self, n_components: int) -> Array:
        return np.broadcast_to(self.ranks, n_components)

    def for_fewer(self, n_components: int) -> Spiked:
        return (
            self
            if isinstance(self.ranks, int)
            else replace(self, ranks=tuple(sorted(self.ranks)[-n_components:]))
        )

    def sizes(self, p: int) -> dict[str, int]:
        rank = int(np.max(self.ranks))
        return {"factor": rank, "below": len(below_diagonal(p, rank)[0])}

    def constants(self, extent: Extent) -> Params:
        return super().constants(extent) | self.chart.constants(extent.p, self.kinds(extent.n_components))

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        excess = LogNormal(np.log(np.sum(extent.unit**2) / 4 / np.max(self.ranks)), LOG_SD)
        return super().default_laws(extent) | {"excess": excess}

    def uncounted(self, extent: Extent) -> tuple[int, int]:
        """The published counts take in the ranks, and rotations among the axes even where the a are equal."""
        constants = self.constants(extent)
        own = slice(1 if self.tied_axes else None)
        ranks = self.kinds(extent.n_components)[own]
        idle = (1 - constants["used"][own]).sum() + (0 if self.equal_a else (1 - constants["kept"]).sum())
        rotations = (ranks * (ranks - 1) // 2).sum() if self.equal_a else 0
        return int(idle), int(np.size(self.ranks) + rotations)

    def check(self, p: int, n_components: int) -> None:
        check_rank("n_dimensions", int(np.max(self.ranks)), p)
        if isinstance(self.ranks, tuple) and len(self.ranks) != n_components:
            raise InputError(f"n_dimensions has {len(self.ranks)} entries, for {n_components} components.")

    def regular_at(self, values: Params) -> bool:
        return bool((self._heights(values, np) / values["variance"][..., None] > 10 * MIN_EXCESS).all())

    def _heights(self, values: Values, xp: Any) -> Symbolic:
        """a - b. An axis that a component does not keep has some positive number."""
        steps = values["excess"]
        kept = values["kept"]
        b = values["variance"][..., None]
        heights = steps[..., None] * kept if self.equal_a else (steps * kept)[..., ::-1].cumsum(-1)[..., ::-1]
        return heights + (1 - kept) * b + (b.max(axis=-2, keepdims=True) - b if self.tied_a else 0)

    def compose(self, values: Values, algebra: Algebra) -> Values:
        loadings = values["axes"] * self._heights(values, algebra.xp)[..., None, :] ** 0.5
        return {"uniqueness": self.diagonal.compose(values, algebra.xp), "loadings": loadings}

    def pullback(self, values: Params, grad: Params) -> Params:
        sd = np.sqrt(self._heights(values, np))
        b = values["variance"]
        grad_height = np.vecdot(grad["loadings"].mT, values["axes"].mT) / (2 * sd)
        grad_b = grad["uniqueness"].sum(axis=-1)
        by_all = grad_height.sum(axis=-1)
        if self.tied_a:
            grad_b -= by_all
            grad_b[np.arange(len(b)), b.argmax(axis=1)] += by_all.sum(axis=1)
        grad_excess = by_all if self.equal_a else grad_height.cumsum(axis=-1) * values["kept"]
        return {"variance": grad_b, "excess": grad_excess, "axes": grad["loadings"] * sd[..., None, :]}

    def _fitted(self, axes: Array, along: Array, moments: Moments, kept: Array) -> Params:
        """For axes along which the scatters have these mean squares."""
        along = along * kept
        ranks = np.broadcast_to(kept.sum(axis=1), moments.rows.shape)
        left = moments.scatter.diagonal.sum(axis=-1) - along.sum(axis=-1)
        tied_b = self.diagonal.volume == "E"
        b = moments.pooled_if(tied_b, left) / moments.pooled_if(tied_b, axes.shape[-2] - ranks)
        base = (b.max(axis=1, keepdims=True) if self.tied_a else b)[..., None]
        a = moments.pooled_if(self.tied_a, along)
        if self.equal_a:
            steps = (a.sum(axis=-1) / moments.pooled_if(self.tied_a, ranks))[..., None] - base
        else:
            steps = np.where(kept > 0, -np.diff(np.maximum(a - base, 0) * kept, append=0), base)
        steps = np.maximum(steps, MIN_EXCESS * base)
        return {
            "variance": b,
            "excess": steps[..., 0] if self.equal_a else steps,
            "axes": axes * kept[:, None],
        }

    def guess(self, moments: Moments, constants: Params) -> Params:
        kept = constants["kept"]
        along, axes = eigen(moments.pooled_if(self.tied_axes, moments.scatter.matrix))
        return self._fitted(axes[..., : kept.shape[1]], along[..., : kept.shape[1]], moments, kept)

    def update(self, moments: Moments, values: Params) -> Params:
        """One step of subspace iteration."""
        heights = self._heights(values, np)
        kept = values["kept"]
        per_regression = (heights + values["variance"][..., None]) / np.sqrt(heights)
        pushed = moments.pooled_if(self.tied_axes, moments.scatter.crossed * per_regression[..., None, :])
        local = values["axes"].mT @ pushed
        axes = orthonormal(pushed @ inverse(local + (1 - kept)[:, None] * np.eye(kept.shape[1])))
        if self.equal_a:
            return self._fitted(axes, diagonal(local), moments, kept)
        along, rotation = eigen(local)
        return self._fitted(
            axes @ with_positive_diagonal(rotation),
            along,
            moments,
            kept,
        )


def best_ranks(scale: Array, count: Array, most: int) -> tuple[int, ...]:
    """Choose a rank by BIC for each of a fit's matrices (K, p, p), whose last p - `most` eigenvalues are
    equal.
    """
    sizes = eigen(scale)[0]
    p = scale.shape[-1]
    d = np.arange(1, most + 1)
    across = (sizes.sum(axis=1, keepdims=True) - sizes.cumsum(axis=1)[:, :most]) / (p - d)
    misfit = np.log(sizes).cumsum(axis=1)[:, :most] + (p - d) * np.log(across)
    bic = count[:, None] * misfit + d * (p - (d - 1) / 2) * np.log(count.sum())
    return tuple((1 + bic.argmin(axis=1)).tolist())
