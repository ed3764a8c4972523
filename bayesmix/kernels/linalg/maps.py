"""A `Map` is a routine with its hand-written pullback. These split a skew off a matrix."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix._backend.lanes import floats_in, keep_alive
from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, helper, reads, routine
from bayesmix.kernels.linalg.loops import invert_factor, multiply

JACOBI_SWEEPS = 10  # which converge quadratically; ten columns need about six


class Map(NamedTuple):
    """``forward(*inputs)`` gives a tuple; ``pullback(*inputs, *cotangents)`` has one entry for each input.

    Leading inputs that are not arrays are settings, and have no gradient.
    """

    forward: Routine
    pullback: Routine


@helper
def _factor_and_inverse(work: Array, matrix: Array) -> None:
    """Leave the Cholesky factor in ``work[0]`` and its inverse in ``work[1]``."""
    p = len(matrix)
    for i in range(p):
        for j in range(i + 1):
            work[1, i, j] = matrix[i, j]
    invert_factor(floats_in(work[1]), p)
    for i in range(p):
        for j in range(p):
            entry = 0.0
            for m in range(j + 1 if j <= i else 0):
                entry += matrix[i, m] * work[1, j, m]
            work[0, i, j] = entry


@helper
def _stretch(slant: Array, centred: bool) -> tuple[float, float]:
    """Return tanh(r)/r or sinh(r)/r at r = |slant|, and its derivative over r."""
    squared = 1e-300
    for entry in slant:
        squared += entry * entry
    r = math.sqrt(squared)
    value = math.tanh(r) if centred else math.sinh(r)
    slope = 1 - value * value if centred else math.cosh(r)
    return value / r, (slope - value / r) / squared if r > 1e-6 else 0.0


@routine(arrays(3, 2)(types.boolean, reads(3), reads(2)))
def split_skew(centred: bool, matrix: Array, slant: Array) -> tuple[Array, Array]:
    """Split off one direction d, whose Mahalanobis length in what remains is ``sinh |slant|``.

    If `centred`, ``matrix - d d'`` remains; otherwise `matrix` itself.
    """
    count, p = slant.shape
    rest = np.empty((count, p, p))
    direction = np.empty((count, p))
    work = np.empty((2, p, p))
    for k in range(count):
        _factor_and_inverse(work, matrix[k])
        stretch, _ = _stretch(slant[k], centred)
        for i in range(p):
            direction[k, i] = 0.0
            for j in range(i + 1):
                direction[k, i] += work[0, i, j] * slant[k, j] * stretch
            for j in range(i + 1):
                rest[k, i, j] = rest[k, j, i] = matrix[k, i, j] - centred * direction[k, i] * direction[k, j]
    return rest, direction


@routine(arrays(3, 2)(types.boolean, reads(3), reads(2), reads(3), reads(2)))
def split_skew_pullback(
    centred: bool, matrix: Array, slant: Array, grad_rest: Array, grad_direction: Array
) -> tuple[Array, Array]:
    count, p = slant.shape
    grad_matrix = np.empty((count, p, p))
    grad_slant = np.empty((count, p))
    work = np.empty((4, p, p))
    vectors = np.empty((3, p))
    direction = vectors[0]
    grad_whole = vectors[1]
    grad_white = vectors[2]
    for k in range(count):
        _factor_and_inverse(work, matrix[k])
        stretch, stretch_slope = _stretch(slant[k], centred)
        for i in range(p):
            direction[i] = 0.0
            for j in range(i + 1):
                direction[i] += work[0, i, j] * slant[k, j] * stretch
        for i in range(p):
            grad_whole[i] = grad_direction[k, i]
            for j in range(p):
                grad_whole[i] -= centred * (grad_rest[k, i, j] + grad_rest[k, j, i]) * direction[j]
        multiply(floats_in(grad_white), floats_in(work[0]), floats_in(grad_whole), p, p, 1)
        along = 0.0
        for i in range(p):
            along += grad_white[i] * slant[k, i]
        for i in range(p):
            grad_slant[k, i] = stretch * grad_white[i] + stretch_slope * along * slant[k, i]
            for j in range(i + 1):  # the pullback of a Cholesky factor, for a cotangent of rank one
                work[2, i, j] = work[2, j, i] = grad_white[i] * slant[k, j] * stretch / 2
        multiply(floats_in(work[3]), floats_in(work[2]), floats_in(work[1]), p, p, p)
        multiply(floats_in(work[2]), floats_in(work[1]), floats_in(work[3]), p, p, p)
        for i in range(p):
            for j in range(p):
                grad_matrix[k, i, j] = grad_rest[k, i, j] + work[2, i, j]
    keep_alive(vectors)
    return grad_matrix, grad_slant


@routine(split_skew.signature)
def split_each_skew(centred: bool, matrix: Array, slant: Array) -> tuple[Array, Array]:
    """Apply `split_skew` to each coordinate by itself. What remains keeps the matrix's correlations."""
    count, p = slant.shape
    rest = np.empty((count, p, p))
    direction = np.empty((count, p))
    for k in range(count):
        for i in range(p):
            stretch = math.tanh(slant[k, i]) if centred else math.sinh(slant[k, i])
            direction[k, i] = math.sqrt(matrix[k, i, i]) * stretch
            for j in range(p):
                rest[k, i, j] = matrix[k, i, j] / (
                    math.cosh(slant[k, i]) * math.cosh(slant[k, j]) if centred else 1.0
                )
    return rest, direction


@routine(split_skew_pullback.signature)
def split_each_skew_pullback(
    centred: bool, matrix: Array, slant: Array, grad_rest: Array, grad_direction: Array
) -> tuple[Array, Array]:
    count, p = slant.shape
    grad_matrix = np.empty((count, p, p))
    grad_slant = np.empty((count, p))
    for k in range(count):
        for i in range(p):
            cosh = math.cosh(slant[k, i])
            sd = math.sqrt(matrix[k, i, i])
            stretch = math.sinh(slant[k, i]) / (cosh if centred else 1.0)
            grad_slant[k, i] = grad_direction[k, i] * sd * (1 / (cosh * cosh) if centred else cosh)
            for j in range(p):
                shrink = 1 / (cosh * math.cosh(slant[k, j])) if centred else 1.0
                grad_matrix[k, i, j] = grad_rest[k, i, j] * shrink
                grad_slant[k, i] -= (
                    centred * (grad_rest[k, i, j] + grad_rest[k, j, i]) * matrix[k, i, j] * shrink * stretch
                )
            grad_matrix[k, i, i] += grad_direction[k, i] * stretch / (2 * sd)
    return grad_matrix, grad_slant


@routine(arrays(3)(reads(3)))
def cholesky_factor(matrix: Array) -> tuple[Array]:
    count, p, _ = matrix.shape
    factor = np.empty((count, p, p))
    work = np.empty((2, p, p))
    for k in range(count):
        _factor_and_inverse(work, matrix[k])
        for i in range(p):
            for j in range(p):
                factor[k, i, j] = work[0, i, j]
    return (factor,)


@routine(arrays(3)(reads(3), reads(3)))
def cholesky_pullback(matrix: Array, grad_factor: Array) -> tuple[Array]:
    count, p, _ = matrix.shape
    grad_matrix = np.empty((count, p, p))
    work = np.empty((4, p, p))
    for k in range(count):
        _factor_and_inverse(work, matrix[k])
        for i in range(p):
            for j in range(i + 1):
                entry = 0.0
                for m in range(i, p):
                    entry += work[0, m, i] * grad_factor[k, m, j]
                work[2, i, j] = work[2, j, i] = entry / 2
        multiply(floats_in(work[3]), floats_in(work[2]), floats_in(work[1]), p, p, p)
        multiply(floats_in(grad_matrix[k]), floats_in(work[1]), floats_in(work[3]), p, p, p)
    keep_alive(work)
    return (grad_matrix,)


@helper
def _singular_vectors(slant: Array, left: Array, right: Array) -> None:
    """Write a matrix as ``left' right``, with orthogonal rows in both and unit ones in `right`.

    This is the one-sided Jacobi method.
    """
    p, q = slant.shape
    for a in range(q):
        for i in range(p):
            left[a, i] = slant[i, a]
        for b in range(q):
            right[a, b] = a == b
    for _ in range(JACOBI_SWEEPS if q > 2 else 1):
        for a in range(q):
            for b in range(a):
                crossed = excess = 0.0
                for i in range(p):
                    crossed += left[a, i] * left[b, i]
                    excess += left[a, i] * left[a, i] - left[b, i] * left[b, i]
                angle = math.atan(2 * crossed / (excess or 1e-300)) / 2
                cosine = math.cos(angle)
                sine = math.sin(angle)
                for rows in (left, right):
                    for i in range(rows.shape[1]):
                        first = rows[a, i]
                        rows[a, i] = cosine * first + sine * rows[b, i]
                        rows[b, i] = cosine * rows[b, i] - sine * first


@routine(arrays(3)(types.boolean, reads(3)))
def stretch_columns(centred: bool, slant: Array) -> tuple[Array]:
    """Replace each singular value r of a matrix (p, q) by tanh r if `centred`, and else by sinh r."""
    count, p, q = slant.shape
    stretched = np.zeros((count, p, q))
    left = np.empty((q, p))
    right = np.empty((q, q))
    for k in range(count):
        _singular_vectors(slant[k], left, right)
        for a in range(q):
            stretch, _ = _stretch(left[a], centred)
            for i in range(p):
                for j in range(q):
                    stretched[k, i, j] += stretch * left[a, i] * right[a, j]
    return (stretched,)


@routine(arrays(3)(types.boolean, reads(3), reads(3)))
def stretch_columns_pullback(centred: bool, slant: Array, grad_stretched: Array) -> tuple[Array]:
    """The map is ``S f(S'S)``, and the derivative of f is made of its divided differences."""
    count, p, q = slant.shape
    grad_slant = np.zeros((count, p, q))
    left = np.empty((q, p))
    right = np.empty((q, q))
    turned = np.empty((q, p))
    for k in range(count):
        _singular_vectors(slant[k], left, right)
        for a in range(q):
            for i in range(p):
                turned[a, i] = 0.0
                for j in range(q):
                    turned[a, i] += grad_stretched[k, i, j] * right[a, j]
        for a in range(q):
            stretch, slope = _stretch(left[a], centred)
            for b in range(q):
                other, other_slope = _stretch(left[b], centred)
                crossed = gap = 0.0
                for i in range(p):
                    crossed += left[a, i] * turned[b, i] + left[b, i] * turned[a, i]
                    gap += left[a, i] * left[a, i] - left[b, i] * left[b, i]
                difference = (stretch - other) / gap if abs(gap) > 1e-6 else (slope + other_slope) / 4
                for i in range(p):
                    entry = difference * crossed * left[b, i] + (stretch * turned[a, i] if a == b else 0.0)
                    for j in range(q):
                        grad_slant[k, i, j] += entry * right[a, j]
    return (grad_slant,)


CHOLESKY = Map(cholesky_factor, cholesky_pullback)
STRETCH_COLUMNS = Map(stretch_columns, stretch_columns_pullback)
SPLIT_SKEW = Map(split_skew, split_skew_pullback)
SPLIT_EACH_SKEW = Map(split_each_skew, split_each_skew_pullback)
