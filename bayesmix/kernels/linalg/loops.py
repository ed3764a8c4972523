"""Small dense linear algebra as plain loops: quicker than LAPACK at these sizes, and cacheable."""

import math

from bayesmix._backend.lanes import Pointer, after, floats_in
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import helper


@helper
def invert_factor(matrix: Pointer, p: int) -> float:
    """Overwrite a symmetric (p, p) matrix with the inverse of its Cholesky factor.

    Returns that inverse's log determinant: NaN if the matrix is not positive definite.
    """
    log_det = 0.0
    for i in range(p):
        # Row i of the factor is the inverse so far, times row i of the matrix.
        pivot = matrix[i * p + i]
        for step in range(i):
            j = i - 1 - step
            entry = 0.0
            for m in range(j + 1):
                entry += matrix[j * p + m] * matrix[i * p + m]
            matrix[i * p + j] = entry
            pivot -= entry * entry
        inverse = 1 / math.sqrt(pivot) if pivot > 0 else math.nan
        row = after(matrix, i * p)
        for m in range(i):  # in place, for entry m is not needed after its turn
            factor = -inverse * row[m]
            above = after(matrix, m * p)
            row[m] = 0.0
            above[i] = 0.0
            for j in range(m + 1):
                row[j] += factor * above[j]
        matrix[i * p + i] = inverse
        log_det += math.log(inverse)
    return log_det


@helper
def multiply(out: Pointer, left: Pointer, right: Pointer, rows: int, inner: int, columns: int) -> None:
    """Set ``out = left' right``, for `left` of shape (inner, rows) and `right` of shape (inner, columns)."""
    for i in range(rows):
        if columns < 8:
            for j in range(columns):
                entry = 0.0
                for m in range(inner):
                    entry += left[m * rows + i] * right[m * columns + j]
                out[i * columns + j] = entry
            continue
        row = after(out, i * columns)  # in this order the innermost loop becomes vector code
        for j in range(columns):
            row[j] = 0.0
        for m in range(inner):
            factor = left[m * rows + i]
            added = after(right, m * columns)
            for j in range(columns if factor else 0):
                row[j] += factor * added[j]


@helper
def invert_lower(out: Pointer, lower: Pointer, p: int) -> None:
    """Set `out` to the inverse of a lower triangular (p, p) matrix."""
    for i in range(p):
        inverse = 1 / lower[i * p + i]
        for j in range(i):
            entry = 0.0
            for m in range(j, i):
                entry -= lower[i * p + m] * out[m * p + j]
            out[i * p + j] = entry * inverse
            out[j * p + i] = 0.0
        out[i * p + i] = inverse


@helper
def lower_times(out: Pointer, lower: Pointer, right: Pointer, p: int) -> None:
    """Set ``out = lower right``, for (p, p) matrices of which the first is lower triangular."""
    for i in range(p):
        for j in range(p):
            entry = 0.0
            for m in range(i + 1):
                entry += lower[i * p + m] * right[m * p + j]
            out[i * p + j] = entry


@helper
def times_transpose(out: Pointer, matrix: Pointer, p: int) -> None:
    """Set ``out = matrix matrix'``, for a (p, p) matrix."""
    for i in range(p):
        for j in range(i + 1):
            entry = 0.0
            for m in range(p):
                entry += matrix[i * p + m] * matrix[j * p + m]
            out[i * p + j] = out[j * p + i] = entry


@helper
def copy(out: Pointer, source: Pointer, count: int) -> None:
    for i in range(count):
        out[i] = source[i]


@helper
def invert(out: Array, matrix: Array, work: Array) -> float:
    """Set `out` to the inverse of a positive definite matrix, and return the matrix's log determinant."""
    p = len(matrix)
    for i in range(p):
        for j in range(i + 1):
            work[i, j] = matrix[i, j]
    log_det = -2 * invert_factor(floats_in(work), p)
    multiply(floats_in(out), floats_in(work), floats_in(work), p, p, p)
    return log_det
