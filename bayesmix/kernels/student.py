"""The t distribution of any real order from 1, with derivatives in the order, and its normal limit.

The tail is ``T(-x) = t(x) (1 + x^2/order) R / (2 + x)``. The factor R is smooth and near 1, so one
polynomial in ``(x - 2)/(x + 2)`` and ``(3 - order)/(1 + order)`` gives it everywhere to about 1e-12,
with no branch and no look-up. It is contracted to a polynomial in x once for each order.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.elementary import LOG_2PI, exp, log, log1p, polynomial
from bayesmix.kernels.lanes import Lanes, Pointer, after, get, put, where

X_TERMS, ORDER_TERMS = 32, 18
CDF_SIZE = 3 + 2 * X_TERMS  # floats that `prepare_t_cdf` writes


def _tail_factor(x: Array, order: Array) -> Array:
    """R, from the integral of t(x + u)/t(x) over u > 0 by the double exponential rule."""
    grid = np.arange(-4.5, 4.5, 1 / 20)
    node = np.exp(np.pi / 2 * np.sinh(grid))
    x, order = x[..., None], order[..., None]
    u = node * (1 + x**2 / order) / (1 + x)
    ratio = np.exp(-(order + 1) / 2 * np.log1p(u * (2 * x + u) / (order + x**2)))
    return np.sum(ratio * node * np.pi / 2 * np.cosh(grid) / 20 * (2 + x) / (1 + x), axis=-1)


def powers_from_values(count: int) -> tuple[Array, Array, Array]:
    """Chebyshev nodes, the matrix from values there to a Chebyshev series, and from that to powers.

    The two must be applied in turn: their product is too ill-conditioned to store.
    """
    nodes = chebyshev.chebpts1(count)
    to_series = chebyshev.chebvander(nodes, count - 1).T * 2 / count
    to_series[0] /= 2
    to_powers = np.eye(count)
    for degree in range(2, count):
        to_powers[:, degree] = 2 * np.roll(to_powers[:, degree - 1], 1) - to_powers[:, degree - 2]
    return nodes, to_series, to_powers


def _tail_table() -> Array:
    y, y_series, y_powers = powers_from_values(X_TERMS)
    v, v_series, v_powers = powers_from_values(ORDER_TERMS)
    values = _tail_factor(2 * (1 + y) / (1 - y), ((3 - v) / (1 + v))[:, None])
    return np.ascontiguousarray(v_powers @ (v_series @ values @ y_series.T) @ y_powers.T)


TAIL = _tail_table()
NORMAL_TAIL = (-1.0) ** np.arange(ORDER_TERMS) @ TAIL
STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])


@helper
def log_t_constant(df: float, p: float) -> tuple[float, float]:
    """Log of the p-variate standard t density at 0, and its derivative in df.

    Differences of lgamma lose all digits for large df, so Stirling's series is differenced by hand.
    """
    a, h = df / 2, p / 2
    product, slope = 1.0, 0.0
    while a < 10:
        product *= a / (a + h)
        slope += h / (a * (a + h))
        a += 1
    growth = math.log1p(h / a)
    value = math.log(product) + (a - 0.5) * growth - h + h * (math.log(2 * (a + h) / df) - LOG_2PI)
    slope += growth + h / (2 * a * (a + h)) - p / df
    low, high = 1 / a, 1 / (a + h)
    for term in range(6):
        value += STIRLING[term] * (high - low)
        slope -= STIRLING[term] * (2 * term + 1) * (high / (a + h) - low / a)
        low, high = low / (a * a), high / ((a + h) * (a + h))
    return value, slope / 2


@inline
def log_t_kernel(distance: Lanes, df: float, p: float) -> tuple[Lanes, Lanes, Lanes]:
    """``-(df + p)/2 log(1 + distance/df)``, its derivative in df, and ``1/(df + distance)``."""
    growth, inverse = log1p(distance * (1 / df)), 1.0 / (df + distance)
    return -(df + p) / 2 * growth, (df + p) / (2 * df) * distance * inverse - 0.5 * growth, inverse


@helper
def prepare_t_cdf(table: Pointer, order: float) -> None:
    constant, constant_slope = log_t_constant(order, 1.0)
    put(table, (order, constant, constant_slope))
    v, v_slope = (3 - order) / (1 + order), -4 / ((1 + order) * (1 + order))
    values, slopes = after(table, 3), after(table, 3 + X_TERMS)
    for j in range(X_TERMS):
        value, slope = 0.0, 0.0
        for i in range(1, ORDER_TERMS + 1):
            slope = slope * v + value
            value = value * v + TAIL[ORDER_TERMS - i, j]
        values[j], slopes[j] = value, slope * v_slope


@inline
def log_t_cdf(x: Lanes, table: Pointer) -> tuple[Lanes, Lanes, Lanes]:
    """log T(x), and its derivatives in x and in the order."""
    order, constant, constant_slope = get(table, 3)
    shrink = 1.0 / (2.0 + abs(x))
    y = 1.0 - 4.0 * shrink
    factor = polynomial(y, after(table, 3), X_TERMS)
    factor_slope = polynomial(y, after(table, 3 + X_TERMS), X_TERMS)
    kernel, kernel_slope, inverse = log_t_kernel(x * x, order, -1.0)
    size = exp(constant + kernel)
    left = x < 0.0
    size_or_one = where(left, 1.0, size)  # on the left it stays in logs, and cannot underflow
    tail = size_or_one * shrink
    rest = where(left, tail * factor, 1.0 - tail * factor)
    per_rest = 1.0 / rest
    by_order = tail * (factor * (constant_slope + kernel_slope) + factor_slope) * per_rest
    return (
        log(rest) + where(left, constant + kernel, 0.0),
        size_or_one * order * inverse * per_rest,
        where(left, by_order, -by_order),
    )


@inline
def log_normal_cdf(x: Lanes) -> tuple[Lanes, Lanes]:
    """log Phi(x) and its derivative."""
    shrink = 1.0 / (2.0 + abs(x))
    mills = polynomial(1.0 - 4.0 * shrink, NORMAL_TAIL, X_TERMS) * shrink
    log_density = -0.5 * (x * x + LOG_2PI)
    density, left = exp(log_density), x < 0.0
    rest = where(left, mills, 1.0 - density * mills)
    return log(rest) + where(left, log_density, 0.0), where(left, 1.0, density) / rest
