"""The modified Cholesky decomposition: each column is a regression on those before it, plus an innovation."""

from dataclasses import dataclass, field

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.kernels.linalg.dense import solve
from bayesmix.kernels.linalg.matrices import AUTOREGRESS
from bayesmix.schema.algebra import Algebra, batched
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Values
from bayesmix.structures.diagonal import WithDiagonal
from bayesmix.structures.extent import Extent


@dataclass(frozen=True)
class Autoregressive(WithDiagonal):
    """`autoregression` holds the coefficients as they would be if every column had one unit."""

    tied: bool  # the coefficients
    band: int | None = field(repr=False)

    @property
    def others(self) -> tuple[Variable, ...]:
        return (Variable.each("autoregression", ("lagged_pair",), "real", self.tied),)

    @property
    def polish(self) -> int:
        return int(self.tied)

    def _pairs(self, p: int) -> tuple[Array, Array]:
        """Return each coefficient's later and earlier column, lag by lag."""
        lag, later = np.triu_indices(p)
        kept = (lag > 0) & (lag <= (self.band or p))
        return later[kept], (later - lag)[kept]

    def sizes(self, p: int) -> dict[str, int]:
        return {"lagged_pair": len(self._pairs(p)[0])}

    def constants(self, extent: Extent) -> Params:
        later, earlier = self._pairs(extent.p)
        return super().constants(extent) | {"pair_unit": extent.unit[later] / extent.unit[earlier]}

    def compose(self, values: Values, algebra: Algebra) -> Values:
        inputs = values["autoregression"] * values["pair_unit"], self.diagonal.compose(values, algebra.xp)
        return {"scale": algebra.apply(AUTOREGRESS, None, *inputs)[0]}

    def pullback(self, values: Params, grad: Params) -> Params:
        inputs = values["autoregression"] * values["pair_unit"], self.diagonal.compose(values, np)
        grad_coefficient, grad_variance = batched(AUTOREGRESS.pullback, *inputs, grad["scale"])
        grad_autoregression = grad_coefficient * values["pair_unit"]
        return self.diagonal.pullback(values, grad_variance * inputs[1]) | {
            "autoregression": grad_autoregression
        }

    def guess(self, moments: Moments, constants: Params) -> Params:
        scatter = moments.scatter.scale
        p = moments.loc.shape[2]
        present = (
            self.diagonal.compose(constants, np) if "variance" in constants else moments.scatter.diagonal
        )
        innovation = np.broadcast_to(np.eye(p), scatter.shape).copy()
        for i in range(1, p):
            first = max(i - (self.band or p), 0)
            block = moments.pooled_if(
                self.tied, scatter[..., first:i, first : i + 1] / present[..., i, None, None]
            )
            innovation[..., i, first:i] = -solve(block[..., :-1], block[..., -1])
        coefficients = -innovation[..., *self._pairs(p)] / constants["pair_unit"]
        target = np.vecdot(innovation @ scatter, innovation)
        return self.diagonal.fitted(target, moments, constants) | {"autoregression": coefficients}
