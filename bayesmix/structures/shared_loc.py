"""Another structure, with one `loc` for all components."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Params
from bayesmix.kernels.linalg.dense import solve
from bayesmix.schema.algebra import NUMPY, Algebra
from bayesmix.schema.laws import Law
from bayesmix.schema.scales import scale_of
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Structure, Values
from bayesmix.structures.extent import Extent


@dataclass(frozen=True)
class SharedLoc(Structure):
    inner: Structure
    ties_loc = True

    @property
    def low_rank(self) -> bool:
        return self.inner.low_rank

    @property
    def invariant(self) -> bool:
        return self.inner.invariant

    @property
    def polish(self) -> int:
        return self.inner.polish

    @property
    def parts(self) -> tuple[Variable, ...]:
        return *self.inner.parts, Variable("location", ("feature",), "real", True)

    def sizes(self, p: int) -> dict[str, int]:
        return self.inner.sizes(p)

    def constants(self, extent: Extent) -> Params:
        return self.inner.constants(extent)

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        return self.inner.default_laws(extent)

    def check(self, p: int, n_components: int) -> None:
        self.inner.check(p, n_components)

    def compose(self, values: Values, algebra: Algebra) -> Values:
        return self.inner.compose(values, algebra) | {"loc": values["location"]}

    def pullback(self, values: Params, grad: Params) -> Params:
        return self.inner.pullback(values, grad) | {"location": grad["loc"]}

    def guess(self, moments: Moments, constants: Params) -> Params:
        loc = moments.pooled(moments.loc)
        return self.inner.guess(moments.about(loc), constants) | {"location": loc}

    def update(self, moments: Moments, values: Params) -> Params:
        precision = scale_of(self.inner.compose(values, NUMPY)).solve(np.eye(moments.loc.shape[2]))
        precision = precision * moments.precision[..., None, None]
        loc = values["location"]
        loc = loc + solve(moments.pooled(precision), moments.pooled(np.matvec(precision, moments.loc - loc)))
        return self.inner.update(moments.about(loc), values) | {"location": loc}
