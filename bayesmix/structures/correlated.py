"""Matrices as variances and correlations, free or tied across components."""

from dataclasses import dataclass

import numpy as np

from bayesmix.arrays import Array, Params, diagonal
from bayesmix.kernels.dense import cholesky
from bayesmix.kernels.maps import CORRELATE
from bayesmix.layout import Variable
from bayesmix.structures.base import Structure


def vine(matrices: Array) -> Array:
    """Canonical partial correlations r, as (1 + r)/2, in the order of the lower triangle's rows."""
    factor = cholesky(matrices)
    left = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1])
    below = np.tri(matrices.shape[-1], k=-1, dtype=bool)
    return (1 + factor[..., below] / left[..., below]) / 2


@dataclass(frozen=True)
class Correlated(Structure):
    tied: bool
    map = CORRELATE

    @property
    def variables(self) -> tuple[Variable, ...]:
        own = () if self.tied else ("component",)
        return Variable("variance", (*own, "feature"), "positive"), Variable("vine", (*own, "pair"), "unit")

    @property
    def free(self) -> bool:
        return not self.tied

    def update(self, scatter: Array, count: Array) -> Params:
        if self.tied:
            scatter = np.einsum("sk,skij->sij", count / count.sum(axis=1, keepdims=True), scatter)
        return {"variance": diagonal(scatter), "vine": vine(scatter)}
