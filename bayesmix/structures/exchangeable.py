"""Matrices with one variance and one covariance.

Such a matrix has two eigenvalues, which are its `variance`: along (1, ..., 1), and across that.
"""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Params, diagonal
from bayesmix.errors import InputError
from bayesmix.schema.algebra import Algebra
from bayesmix.schema.laws import Law
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Structure, Values
from bayesmix.structures.extent import Extent


@dataclass(frozen=True)
class Exchangeable(Structure):
    tied: bool
    invariant = False

    @property
    def parts(self) -> tuple[Variable, ...]:
        return (Variable.each("variance", ("stratum",), "positive", self.tied),)

    def sizes(self, p: int) -> dict[str, int]:
        return {"stratum": 2}

    def constants(self, extent: Extent) -> Params:
        along = np.full((extent.p, extent.p), 1 / extent.p)
        return {"projections": np.array([along, np.eye(extent.p) - along])}

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        return {"variance": extent.variance_law(False)}

    def check(self, p: int, n_components: int) -> None:
        if p < 2:
            raise InputError("A structure with equal covariances needs at least two columns.")

    def compose(self, values: Values, algebra: Algebra) -> Values:
        return {"scale": (values["variance"][..., None, None] * values["projections"]).sum(axis=-3)}

    def pullback(self, values: Params, grad: Params) -> Params:
        return {"variance": np.einsum("skij,mij->skm", grad["scale"], values["projections"])}

    def guess(self, moments: Moments, constants: Params) -> Params:
        traces = self.pullback(constants, {"scale": moments.pooled_if(self.tied, moments.scatter.scale)})
        return {"variance": traces["variance"] / diagonal(constants["projections"]).sum(axis=-1)}
