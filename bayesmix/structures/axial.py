"""Diagonal matrices."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Params
from bayesmix.schema.algebra import Algebra
from bayesmix.structures.base import Moments, Values
from bayesmix.structures.diagonal import WithDiagonal


@dataclass(frozen=True)
class Axial(WithDiagonal):
    low_rank = True

    def compose(self, values: Values, algebra: Algebra) -> Values:
        variances = self.diagonal.compose(values, algebra.xp)
        return {"uniqueness": variances, "loadings": variances[..., None][..., :0]}

    def pullback(self, values: Params, grad: Params) -> Params:
        return self.diagonal.pullback(values, grad["uniqueness"] * self.diagonal.compose(values, np))

    def guess(self, moments: Moments, constants: Params) -> Params:
        return self.diagonal.fitted(moments.scatter.diagonal, moments, constants)
