"""Batched linear algebra for NumPy callers. A singular matrix gives NaN, and spares the rest of its batch."""

import numpy as np

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import array, reads, routine
from bayesmix.kernels.lanes import floats_in
from bayesmix.kernels.linalg import invert_factor


@routine(array(3)(reads(3)))
def _whiteners(matrices: Array) -> Array:
    count, p, _ = matrices.shape
    out = np.empty((count, p, p))
    for k in range(count):
        for i in range(p):
            for j in range(i + 1):
                out[k, i, j] = matrices[k, i, j]
        invert_factor(floats_in(out[k]), p)
    return out


def whitener(matrices: Array) -> Array:
    """The inverse of the Cholesky factor."""
    return _whiteners(matrices.reshape(-1, *matrices.shape[-2:])).reshape(matrices.shape)


def cholesky(matrices: Array) -> Array:
    return np.tril(matrices @ whitener(matrices).mT)


def inverse(matrices: Array) -> Array:
    white = whitener(matrices)
    return white.mT @ white


def solve(matrices: Array, vectors: Array) -> Array:
    white = whitener(matrices)
    return np.matvec(white.mT, np.matvec(white, vectors))
