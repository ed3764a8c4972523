"""Batched linear algebra for NumPy callers. A singular matrix gives NaN, and spares the rest of its batch."""

import math

import numpy as np

from bayesmix._backend.lanes import floats_in
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, reads, routine
from bayesmix.kernels.linalg.loops import invert_factor

LAPACK_FROM = 48  # columns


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


def _large_whiteners(matrices: Array) -> Array:
    from scipy.linalg.lapack import dpotrf, dtrtri  # slow to import

    out = np.full(matrices.shape, np.nan)
    for matrix, result in zip(matrices, out):
        factor, failed = dpotrf(matrix, lower=True)
        if not failed:
            result[:] = dtrtri(factor, lower=True)[0]
    return out


def whitener(matrices: Array) -> Array:
    """Return the inverse of the Cholesky factor."""
    flat = matrices.reshape(math.prod(matrices.shape[:-2]), *matrices.shape[-2:])
    return (_whiteners if flat.shape[-1] < LAPACK_FROM else _large_whiteners)(flat).reshape(matrices.shape)


def cholesky(matrices: Array) -> Array:
    return np.tril(matrices @ whitener(matrices).mT)


def inverse(matrices: Array) -> Array:
    white = whitener(matrices)
    return white.mT @ white


def solve(matrices: Array, vectors: Array) -> Array:
    white = whitener(matrices)
    return np.matvec(white.mT, np.matvec(white, vectors))


def drawn_back(target: Array, present: Array) -> Array:
    """Return `target`, moved towards the positive definite `present` until it is safely so too."""
    for _ in range(8):
        if not (overshot := np.isnan(whitener(target - 0.01 * present)[..., -1:, -1:])).any():
            break
        target = np.where(overshot, 0.3 * target + 0.7 * present, target)
    return target
