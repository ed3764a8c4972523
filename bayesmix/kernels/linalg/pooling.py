"""The one term in which components' spreads depend on one another, once their shared matrix is integrated."""

import numpy as np

from bayesmix._backend.lanes import floats_in, keep_alive
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, helper, reads, routine
from bayesmix.kernels.linalg.loops import invert, multiply
from bayesmix.kernels.linalg.maps import Map

# The shared matrix has p plus this many degrees of freedom, with which its correlations are nearly uniform.
SHARED_EXCESS = 1


@helper
def _pooled(matrices: Array, diagonal: Array) -> tuple[Array, float]:
    """Return the matrices' inverses, the inverse of their sum with `diagonal`, and its log determinant."""
    count, p, _ = matrices.shape
    inverses = np.empty((count + 1, p, p))
    work = np.zeros((2, p, p))
    for k in range(count):
        invert(inverses[k], matrices[k], work[0])
        for i in range(p):
            for j in range(p):
                work[1, i, j] += inverses[k, i, j]
    for i in range(p):
        work[1, i, i] += diagonal[i]
    return inverses, invert(inverses[count], work[1], work[0])


@routine(arrays(1)(reads(3), reads(1)))
def pooled_log_det(matrices: Array, diagonal: Array) -> tuple[Array]:
    """Return the log determinant (1,) of a diagonal matrix plus the sum of the matrices' inverses."""
    out = np.empty(1)
    out[0] = _pooled(matrices, diagonal)[1]
    return (out,)


@routine(arrays(3, 1)(reads(3), reads(1), reads(1)))
def pooled_log_det_pullback(matrices: Array, diagonal: Array, cotangent: Array) -> tuple[Array, Array]:
    count, p, _ = matrices.shape
    inverses, _ = _pooled(matrices, diagonal)
    grad_matrices = np.empty((count, p, p))
    grad_diagonal = np.empty(p)
    half = np.empty((p, p))
    for i in range(p):
        grad_diagonal[i] = cotangent[0] * inverses[count, i, i]
        for j in range(p):
            inverses[count, i, j] *= -cotangent[0]
    for k in range(count):
        multiply(floats_in(half), floats_in(inverses[count]), floats_in(inverses[k]), p, p, p)
        multiply(floats_in(grad_matrices[k]), floats_in(inverses[k]), floats_in(half), p, p, p)
    keep_alive(half)
    keep_alive(inverses)
    return grad_matrices, grad_diagonal


POOLED_LOG_DET = Map(pooled_log_det, pooled_log_det_pullback)
