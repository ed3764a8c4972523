"""Cholesky's factorisation with the variables in the order that suits each row's integral.

An integral by separation of variables is most accurate if the variable that is least likely to be within its
limit goes first, given the expected values of those before it (Gibson, Glasbey and Elston 1994).
"""

import math

from bayesmix._backend.lanes import Mask, Pointer, any_lane, fill, sqrt, where
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.special.student import log_normal_cdf

TIE = 1e-6  # missing and censored cells make limits that are equal, which rounding error must not order


@inline
def _exchange(values: Pointer, i: int, j: int, chosen: Mask) -> None:
    first = values[i]
    values[i] = where(chosen, values[j], first)
    values[j] = where(chosen, first, values[j])


@helper
def _pivot(vectors: tuple, matrix: Pointer, q: int, i: int, pivots: Pointer) -> None:
    """Exchange variable i with each lane's ``pivots[i]``, in the vectors and in the matrix."""
    for j in range(i + 1, q):
        chosen = abs(pivots[i] - float(j)) < 0.5
        if any_lane(chosen):
            for vector in vectors:
                _exchange(vector, i, j, chosen)
            for m in range(q):
                _exchange(matrix, i * q + m, j * q + m, chosen)
            for m in range(q):
                _exchange(matrix, m * q + i, m * q + j, chosen)


@helper
def factorise(matrix: Pointer, limit: Pointer, q: int, pivots: Pointer, room: Pointer) -> None:
    """Reorder `limit`, and overwrite the lower triangle of `matrix` with its factor in that order.

    `pivots` (q) records the order, and `room` (q) is scratch.
    """
    for i in range(q):
        room[i] = limit[i]
    for i in range(q):
        tightest = fill(math.inf)
        pivots[i] = fill(float(i))
        for j in range(i, q):
            standard = room[j] / sqrt(matrix[j * q + j])
            tighter = standard < tightest - TIE
            pivots[i] = where(tighter, float(j), pivots[i])
            tightest = where(tighter, standard, tightest)
        _pivot((limit, room), matrix, q, i, pivots)
        matrix[i * q + i] = sqrt(matrix[i * q + i])
        per_sd = 1.0 / matrix[i * q + i]
        hazard = log_normal_cdf(tightest)[1]
        for j in range(i + 1, q):
            matrix[j * q + i] *= per_sd
            room[j] += matrix[j * q + i] * hazard
            for m in range(i + 1, j + 1):
                matrix[j * q + m] -= matrix[j * q + i] * matrix[m * q + i]
                matrix[m * q + j] = matrix[j * q + m]


@helper
def invert(factor: Pointer, q: int, inverse: Pointer) -> None:
    """Fill `inverse` with that of the lower triangle of `factor`."""
    for i in range(q):
        per_diagonal = 1.0 / factor[i * q + i]
        for j in range(q):
            entry = fill(1.0 if i == j else 0.0)
            for m in range(j, i):
                entry -= factor[i * q + m] * inverse[m * q + j]
            inverse[i * q + j] = entry * per_diagonal


@helper
def restore_order(vector: Pointer, matrix: Pointer, q: int, pivots: Pointer) -> None:
    """Undo the reordering of `factorise`, in a vector and a whole matrix."""
    for i in range(q - 1, -1, -1):
        _pivot((vector,), matrix, q, i, pivots)
