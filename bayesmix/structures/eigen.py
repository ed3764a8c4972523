"""Matrices as eigenvalues and axes, where the components share either the axes or the eigenvalues' shape."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array, Params, with_positive_diagonal
from bayesmix.schema.algebra import Algebra, eigen, orthonormal
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Values
from bayesmix.structures.charts import Orientation
from bayesmix.structures.diagonal import WithDiagonal
from bayesmix.structures.extent import Extent


@dataclass(frozen=True)
class Eigen(WithDiagonal):
    tied: bool  # the axes

    @property
    def others(self) -> tuple[Variable, ...]:
        return (Variable.each("axes", ("feature", "axis"), "orthonormal", self.tied),)

    @property
    def chart(self) -> Orientation:
        return Orientation(
            self.tied, unordered=tuple(v.name for v in self.diagonal.parts if "axis" in v.dims)
        )

    @property
    def polish(self) -> int:
        return 3 if self.tied else 0

    def sizes(self, p: int) -> dict[str, int]:
        return {"axis": p, "below": p * (p - 1) // 2}

    def constants(self, extent: Extent) -> Params:
        return super().constants(extent) | self.chart.constants(
            extent.p, np.full(extent.n_components, extent.p)
        )

    def regular_at(self, values: Params) -> bool:
        logs = np.log(self.diagonal.compose(values, np))[0]
        gaps = np.abs(logs[:, :, None] - logs[:, None]).max(axis=0)
        return bool((gaps + np.eye(len(gaps)) > 1e-6).all())

    def compose(self, values: Values, algebra: Algebra) -> Values:
        stretched = values["axes"] * self.diagonal.compose(values, algebra.xp)[..., None, :]
        return {"scale": algebra.matmul(stretched, values["axes"].mT)}

    def pullback(self, values: Params, grad: Params) -> Params:
        grad_axes = 2 * grad["scale"] @ values["axes"] * self.diagonal.compose(values, np)[..., None, :]
        return self.diagonal.pullback(values, (values["axes"] * grad_axes).sum(axis=-2) / 2) | {
            "axes": grad_axes
        }

    def _along(self, axes: Array, moments: Moments, values: Params) -> Params:
        return self.diagonal.fitted(np.vecdot(axes.mT, moments.scatter.times(axes).mT), moments, values) | {
            "axes": axes
        }

    def guess(self, moments: Moments, constants: Params) -> Params:
        scatter = moments.scatter.scale
        if self.tied:  # uneven weights, so that components that cross do not cancel
            scatter = moments.pooled(scatter * np.sqrt(1 + np.arange(scatter.shape[1]))[:, None, None])
        return self._along(eigen(scatter)[1], moments, constants)

    def update(self, moments: Moments, values: Params) -> Params:
        axes = values["axes"]
        sizes = self.diagonal.compose(values, np)
        local = axes.mT @ moments.scatter.times(axes)
        if self.tied:  # Fisher scoring in each plane at once
            row = sizes[..., :, None]
            column = sizes[..., None, :]
            pull = local * (1 / row - 1 / column)
            stiffness = (row - column) ** 2 / (row * column)
            angle = np.arctan2(2 * moments.pooled(pull), moments.pooled(stiffness) + 1e-12) / 2
            rotation = orthonormal(np.eye(sizes.shape[2]) + angle[:, :1])
        else:
            place = np.argsort(np.argsort(-sizes[:, :1], axis=-1), axis=-1)
            rotation = np.take_along_axis(eigen(local)[1], place[:, None], -1)
            rotation = with_positive_diagonal(rotation)
        return self._along(axes @ rotation, moments, values)
