"""The t density, or its normal limit, where the shift T is a truncated vector.

That is the unrestricted families, and censored rows of any family whose T is not W: a half-normal entry has
precision 1 before the row is seen, and a censored cell's has 0. With Lambda the inverse of that precision
plus ``A'A``, ``b = Lambda A'z``, ``d = |z|^2 - z'A b`` and r plain cells, the density is a t density
in d times ``T(x; Lambda, df + r)`` at ``x = b sqrt((df + r) / (df + d))``. The conditional means
of the latent variables follow from that distribution function's derivatives.

In an extended family the first entry of T starts at minus a threshold, which adds to that entry of b in x.
"""

import math
from typing import Any

from bayesmix._backend.lanes import (
    WIDTH,
    Pointer,
    after,
    fill,
    get,
    maximum,
    put,
    sqrt,
    stack_lanes,
    total,
)
from bayesmix.kernels.compiler import helper, inline, routine
from bayesmix.kernels.linalg.loops import invert_factor, multiply
from bayesmix.kernels.orthant.cone import MAX_DIMENSION, cone_cdf
from bayesmix.kernels.orthant.lattice import MOST, SQUARE, lattice_cdf, sandwich
from bayesmix.kernels.special.elementary import LOG_2
from bayesmix.kernels.special.student import CDF_SIZE, log_t_cdf, log_t_constant, log_t_kernel, prepare_t_cdf
from bayesmix.kernels.sweep.component import (
    CENSORED,
    DISTANCE,
    LOG_DENSITY,
    PRECISION,
    PREPARE,
    RULE,
    SCORE,
    SHIFT,
    TERMS,
)

NORMAL_DF = 1e18  # the t kernel is then the normal one, to rounding error
HEADER = 9  # numbers that `terms` reads first; the last three are the threshold's
NO_THRESHOLD = -1.0


@inline
def _parts(constants: Pointer) -> tuple[Pointer, ...]:
    """Return the t table; Lambda; ``I + A'A`` and its whitener."""
    matrix = after(constants, HEADER + CDF_SIZE)
    return after(constants, HEADER), matrix, after(matrix, SQUARE), after(matrix, 2 * SQUARE)


@helper
def _prepare(
    constants: Pointer, plain: int, p: int, squared_skew: Pointer, df: float, shape: Pointer
) -> None:
    """Prepare one component. Here and in `terms`, p counts the entries of T."""
    half_normals = p - int(shape[CENSORED])
    df = max(df, 1.0 - plain)  # the t table starts at order 1
    table, matrix, precision, root = _parts(constants)
    for i in range(p * p):
        precision[i] = root[i] = squared_skew[i] + (i % (p + 1) == 0 and i < half_normals * p)
    log_det = invert_factor(root, p)
    multiply(matrix, root, root, p, p, p)
    constant, constant_slope = log_t_constant(df, float(plain))
    put(constants, (p, plain, shape[RULE], df, half_normals * LOG_2 + log_det + constant, constant_slope))
    put(after(constants, 6), (0.0, 0.0, NO_THRESHOLD))
    prepare_t_cdf(table, df + plain)


@helper
def prepare_extended(
    constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer, df: float, slot: int
) -> None:
    """Prepare a component whose threshold is the shape in this slot. T's mass above it replaces 1/2.

    The t table starts at order 1, so that mass comes from the recurrence with order df + 2.
    """
    _prepare(constants, p - int(shape[CENSORED]), q, squared_skew, df, shape)
    threshold = shape[slot]
    table = after(constants, HEADER + CDF_SIZE + 3 * SQUARE)
    prepare_t_cdf(table, df + 2)
    widening = math.sqrt(1 + 2 / df)
    log_wider, hazard, grad_order = log_t_cdf(fill(threshold * widening), table)
    wider = total(log_wider) / WIDTH
    wider_slope = total(grad_order - hazard * threshold / (widening * df * df)) / WIDTH
    kernel, kernel_slope, _ = log_t_kernel(fill(threshold * threshold), df, 1.0)
    constant, constant_slope = log_t_constant(df, 1.0)
    density = math.exp(constant + total(kernel) / WIDTH - wider)  # over the wider law's mass
    gap = threshold * density / df
    gap_slope = gap * (constant_slope + total(kernel_slope) / WIDTH - 1 / df)
    constants[4] -= LOG_2 + wider + math.log1p(-gap)
    constants[5] -= (wider_slope - gap_slope) / (1 - gap)
    put(after(constants, 6), (threshold, density / (1 - gap), float(slot)))


@routine(PREPARE)
def prepare_t(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    _prepare(constants, p - int(shape[CENSORED]), q, squared_skew, shape[0], shape)


@routine(PREPARE)
def prepare_normal(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    _prepare(constants, p - int(shape[CENSORED]), q, squared_skew, NORMAL_DF, shape)


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    entries, dimension, rule, df, constant, constant_slope = get(constants, 6)
    threshold, threshold_hazard, slot = get(after(constants, 6), 3)
    p = int(entries)
    order = df + dimension
    table, matrix, precision, root = _parts(constants)
    shift = after(row, SHIFT)
    projection = after(row, SHIFT + p)
    squared_shift = after(row, SHIFT + 2 * p)
    b = stack_lanes(MOST)
    x = stack_lanes(MOST)
    grad_x = stack_lanes(MOST)
    pull = stack_lanes(MOST)
    for i in range(p):
        b[i] = fill(0.0)
        white = _dot(after(root, i * p), projection, i + 1)
        for j in range(i + 1):
            b[j] += root[i * p + j] * white
    distance = row[DISTANCE]  # as the minimum of a quadratic in b, so that rounding error in b is squared
    for i in range(p):
        distance += b[i] * (_dot(after(precision, i * p), b, p) - 2.0 * projection[i])
    kernel, kernel_slope, inverse = log_t_kernel(maximum(distance, 0.0), df, dimension)
    stretch = sqrt(order * inverse)
    for i in range(p):
        x[i] = b[i] * stretch
    x[0] += threshold * stretch
    if p <= MAX_DIMENSION:
        log_cdf, grad_order = cone_cdf(x, p, matrix, table, int(rule), grad_x, squared_shift)
    else:
        log_cdf, grad_order = lattice_cdf(x, p, matrix, order, int(rule), grad_x, squared_shift)

    along = _dot(x, grad_x, p)
    row[LOG_DENSITY] = constant + kernel + log_cdf
    row[SCORE] = constant_slope + kernel_slope + grad_order + 0.5 * along * (1 / order - inverse)
    if slot != NO_THRESHOLD:
        row[SCORE - int(slot)] = grad_x[0] * stretch - threshold_hazard
    row[PRECISION] = (order + along) * inverse
    sandwich(squared_shift, matrix, p)
    for i in range(p):
        pull[i] = stretch * _dot(after(matrix, i * p), grad_x, p)
        shift[i] = row[PRECISION] * b[i] + pull[i]
    for i in range(p):
        for j in range(p):
            entry = matrix[i * p + j] + 2.0 * squared_shift[i * p + j]
            squared_shift[i * p + j] = entry + shift[i] * b[j] + b[i] * pull[j]


@inline
def _dot(left: Pointer, right: Pointer, count: int) -> Any:
    entry = fill(0.0)
    for i in range(count):
        entry += left[i] * right[i]
    return entry
