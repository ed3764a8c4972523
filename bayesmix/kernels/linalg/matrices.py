"""The maps that structures build their matrices with. Each works on a batch, which is the first axis."""

import math

import numpy as np

from bayesmix._backend.lanes import floats_in, keep_alive
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, helper, inline, reads, routine
from bayesmix.kernels.linalg.loops import invert, multiply
from bayesmix.kernels.linalg.maps import Map


@helper
def _vine_factor(factor: Array, variance: Array, vine: Array) -> None:
    pair = 0
    for i in range(len(variance)):
        left = math.sqrt(variance[i])
        for j in range(i):
            factor[i, j] = left * (2 * vine[pair] - 1)
            factor[j, i] = 0.0
            left *= 2 * math.sqrt(vine[pair] * (1 - vine[pair]))
            pair += 1
        factor[i, i] = left


@routine(arrays(3)(reads(2), reads(2)))
def correlate(variance: Array, vine: Array) -> tuple[Array]:
    """Return matrices from their diagonals and their canonical partial correlations r, given as (1 + r)/2."""
    count, p = variance.shape
    matrix = np.empty((count, p, p))
    factor = np.empty((p, p))
    for k in range(count):
        _vine_factor(factor, variance[k], vine[k])
        for i in range(p):
            for j in range(i + 1):
                entry = 0.0
                for m in range(j + 1):
                    entry += factor[i, m] * factor[j, m]
                matrix[k, i, j] = matrix[k, j, i] = entry
    return (matrix,)


@routine(arrays(2, 2)(reads(2), reads(2), reads(3)))
def correlate_pullback(variance: Array, vine: Array, grad_matrix: Array) -> tuple[Array, Array]:
    count, p = variance.shape
    grad_variance = np.empty((count, p))
    grad_vine = np.empty(vine.shape)
    factor = np.empty((p, p))
    for k in range(count):
        _vine_factor(factor, variance[k], vine[k])
        for i in range(p):
            # of the length that is left in row i at column j
            grad_log_left = 0.0
            left_squared = 0.0
            for j in range(i, -1, -1):
                grad_factor = 0.0
                for m in range(j, p):
                    grad_factor += (grad_matrix[k, i, m] + grad_matrix[k, m, i]) * factor[m, j]
                left_squared += factor[i, j] * factor[i, j]
                if j < i:
                    pair = i * (i - 1) // 2 + j
                    x = vine[k, pair]
                    grad_vine[k, pair] = 2 * grad_factor * math.sqrt(left_squared) + grad_log_left * (
                        0.5 - x
                    ) / (x * (1 - x))
                grad_log_left += grad_factor * factor[i, j]
            grad_variance[k, i] = grad_log_left / (2 * variance[k, i])
    return grad_variance, grad_vine


@routine(arrays(2)(reads(3)))
def uncorrelate(matrix: Array) -> tuple[Array]:
    """Return the `vine` for which `correlate` gives these matrices; NaN for one that is not positive
    definite.
    """
    count, p, _ = matrix.shape
    vine = np.empty((count, p * (p - 1) // 2))
    factor = np.empty((p, p))
    for k in range(count):
        for i in range(p):
            left = matrix[k, i, i]
            for j in range(i):
                entry = matrix[k, i, j]
                for m in range(j):
                    entry -= factor[i, m] * factor[j, m]
                factor[i, j] = entry / factor[j, j]
                share = (1 + factor[i, j] / math.sqrt(left)) / 2
                vine[k, i * (i - 1) // 2 + j] = share if 0 < share < 1 else math.nan
                left *= 4 * share * (1 - share)
            factor[i, i] = math.sqrt(left)
    return (vine,)


@helper
def _product(left: Array, right: Array) -> Array:
    out = np.zeros((len(left), left.shape[1], right.shape[2]))
    for k, i, m in np.ndindex(left.shape):
        for j in range(right.shape[2]):
            out[k, i, j] += left[k, i, m] * right[k, m, j]
    return out


@routine(arrays(3)(reads(3), reads(3)))
def product(left: Array, right: Array) -> tuple[Array]:
    return (_product(left, right),)


@routine(arrays(3, 3)(reads(3), reads(3), reads(3)))
def product_pullback(left: Array, right: Array, grad_product: Array) -> tuple[Array, Array]:
    return _product(grad_product, right.transpose(0, 2, 1)), _product(left.transpose(0, 2, 1), grad_product)


@routine(arrays(2)(reads(3)))
def precisions(matrix: Array) -> tuple[Array]:
    """Return the diagonal of the inverse."""
    count, p, _ = matrix.shape
    out = np.empty((count, p))
    work = np.empty((2, p, p))
    for k in range(count):
        invert(work[1], matrix[k], work[0])
        for i in range(p):
            out[k, i] = work[1, i, i]
    return (out,)


@routine(arrays(3)(reads(3), reads(2)))
def precisions_pullback(matrix: Array, grad_precision: Array) -> tuple[Array]:
    count, p, _ = matrix.shape
    grad_matrix = np.empty((count, p, p))
    work = np.empty((2, p, p))
    for k in range(count):
        invert(work[1], matrix[k], work[0])
        for i, j in np.ndindex(p, p):
            work[0, i, j] = -grad_precision[k, i] * work[1, i, j]
        multiply(floats_in(grad_matrix[k]), floats_in(work[0]), floats_in(work[1]), p, p, p)
    keep_alive(work)
    return (grad_matrix,)


@inline
def _rotate(matrix: Array, j: int, i: int, sine: float) -> None:
    cosine = math.sqrt((1 - sine) * (1 + sine))
    for column in range(matrix.shape[1]):
        upper = matrix[j, column]
        lower = matrix[i, column]
        matrix[j, column] = cosine * upper - sine * lower
        matrix[i, column] = sine * upper + cosine * lower


@helper
def _turned(sines: Array, lengths: Array) -> Array:
    count, d = lengths.shape
    axes = np.zeros((count, _height(sines.shape[1], d), d))
    for k in range(count):
        plane = sines.shape[1]
        for j in range(d - 1, -1, -1):
            axes[k, j, j] = lengths[k, j]
            for i in range(axes.shape[1] - 1, j, -1):
                plane -= 1
                _rotate(axes[k], j, i, sines[k, plane])
    return axes


@inline
def _height(below: int, d: int) -> int:
    """Count the rows of a matrix with d columns and this many entries below its diagonal."""
    return (below + d * (d + 1) // 2) // d


@routine(arrays(3)(reads(2), reads(2)))
def givens_product(sines: Array, lengths: Array) -> tuple[Array]:
    """Return orthogonal columns (p, d) of these lengths, by rotations in the planes (j, i), j < min(d, i)."""
    return (_turned(sines, lengths),)


@routine(arrays(2, 2)(reads(2), reads(2), reads(3)))
def givens_pullback(sines: Array, lengths: Array, grad_axes: Array) -> tuple[Array, Array]:
    axes = _turned(sines, lengths)
    grad_sines = np.zeros(sines.shape)
    grad_lengths = np.empty(lengths.shape)
    count, p, d = axes.shape
    grad = grad_axes.copy()
    for k in range(count):
        plane = 0
        for j in range(d):
            for i in range(j + 1, p):
                sine = sines[k, plane]
                for column in range(d):
                    grad_sines[k, plane] += (
                        grad[k, i, column] * axes[k, j, column] - grad[k, j, column] * axes[k, i, column]
                    )
                grad_sines[k, plane] /= math.sqrt((1 - sine) * (1 + sine))
                _rotate(axes[k], j, i, -sine)
                _rotate(grad[k], j, i, -sine)
                plane += 1
            grad_lengths[k, j] = grad[k, j, j]
    return grad_sines, grad_lengths


@routine(arrays(2)(reads(3)))
def givens_sines(given: Array) -> tuple[Array]:
    """Return the sines for which `givens_product` gives these orthogonal columns, but for their signs."""
    count, p, d = given.shape
    axes = given.copy()
    sines = np.empty((count, d * p - d * (d + 1) // 2))
    for k in range(count):
        plane = 0
        for j in range(d):
            for i in range(j + 1, p):
                sine = axes[k, i, j] / (math.hypot(axes[k, j, j], axes[k, i, j]) + 1e-300)
                sines[k, plane] = sine if axes[k, j, j] >= 0 else -sine
                _rotate(axes[k], j, i, -sines[k, plane])
                plane += 1
    return (sines,)


@routine(arrays(3)(reads(2), reads(2)))
def trapezoid(below: Array, diagonal: Array) -> tuple[Array]:
    """Return a matrix (p, d) that is 0 above its diagonal. `below` goes column by column."""
    count, d = diagonal.shape
    out = np.zeros((count, _height(below.shape[1], d), d))
    for k in range(count):
        slot = 0
        for j in range(d):
            out[k, j, j] = diagonal[k, j]
            for i in range(j + 1, out.shape[1]):
                out[k, i, j] = below[k, slot]
                slot = slot + 1
    return (out,)


@routine(arrays(2, 2)(reads(2), reads(2), reads(3)))
def trapezoid_pullback(below: Array, diagonal: Array, grad_matrix: Array) -> tuple[Array, Array]:
    count, p, d = grad_matrix.shape
    grad_below = np.empty(below.shape)
    grad_diagonal = np.empty(diagonal.shape)
    for k in range(count):
        slot = 0
        for j in range(d):
            grad_diagonal[k, j] = grad_matrix[k, j, j]
            for i in range(j + 1, p):
                grad_below[k, slot] = grad_matrix[k, i, j]
                slot = slot + 1
    return grad_below, grad_diagonal


@helper
def _responses(coefficients: Array, p: int) -> Array:
    out = np.zeros((len(coefficients), p, p))
    for k, i in np.ndindex(len(coefficients), p):
        out[k, i, i] = 1.0
        slot = i - 1
        for lag in range(1, i + 1):
            for j in range(i - lag + 1 if slot < coefficients.shape[1] else 0):
                out[k, i, j] += coefficients[k, slot] * out[k, i - lag, j]
            slot += p - lag - 1
    return out


@routine(arrays(3)(reads(2), reads(2)))
def autoregress(coefficients: Array, variance: Array) -> tuple[Array]:
    """Return the covariance of a series, from its innovations' variances and its coefficients, lag by lag."""
    root = _responses(coefficients, variance.shape[1])
    for k, i, j in np.ndindex(root.shape):
        root[k, i, j] *= math.sqrt(variance[k, j])
    return (_product(root, root.transpose(0, 2, 1)),)


@routine(arrays(2, 2)(reads(2), reads(2), reads(3)))
def autoregress_pullback(coefficients: Array, variance: Array, grad_matrix: Array) -> tuple[Array, Array]:
    p = variance.shape[1]
    grad_coefficients = np.zeros(coefficients.shape)
    grad_variance = np.empty(variance.shape)
    responses = _responses(coefficients, p)
    white = _product(responses.transpose(0, 2, 1), _product(grad_matrix, responses))
    for k, i in np.ndindex(variance.shape):
        grad_variance[k, i] = white[k, i, i]
        slot = i - 1
        for lag in range(1, i + 1):
            for j in range(i - lag + 1 if slot < coefficients.shape[1] else 0):
                both_sides = white[k, i, j] + white[k, j, i]
                grad_coefficients[k, slot] += both_sides * variance[k, j] * responses[k, i - lag, j]
            slot += p - lag - 1
    return grad_coefficients, grad_variance


CORRELATE = Map(correlate, correlate_pullback)
PRODUCT = Map(product, product_pullback)
PRECISIONS = Map(precisions, precisions_pullback)
AUTOREGRESS = Map(autoregress, autoregress_pullback)
GIVENS = Map(givens_product, givens_pullback)
TRAPEZOID = Map(trapezoid, trapezoid_pullback)
