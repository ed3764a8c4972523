"""The t distribution of any real order from 1, with derivatives in the order, and its normal limit.

The tail is ``T(-x) = t(x) (1 + x^2/order) R / (2 + x)``. The factor R is smooth and near 1, so one
polynomial in ``(x - 2)/(x + 2)`` and ``(3 - order)/(1 + order)`` gives it everywhere to about 1e-12,
with no branch and no look-up. It is contracted to a polynomial in x once for each order.
"""

import math

import numpy as np

from bayesmix._backend.lanes import Lanes, Pointer, after, get, put, sqrt, where
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.special.elementary import LOG_2, LOG_2PI, exp, log, log1p, polynomial
from bayesmix.kernels.special.polynomials import powers_from_values

X_TERMS = 32
ORDER_TERMS = 18
CDF_SIZE = 3 + 2 * X_TERMS  # floats that `prepare_t_cdf` writes


def _tail_factor(x: Array, order: Array) -> Array:
    """Return R, from the integral of t(x + u)/t(x) over u > 0 by the double exponential rule."""
    grid = np.arange(-4.5, 4.5, 1 / 20)
    node = np.exp(np.pi / 2 * np.sinh(grid))
    x = x[..., None]
    order = order[..., None]
    u = node * (1 + x**2 / order) / (1 + x)
    ratio = np.exp(-(order + 1) / 2 * np.log1p(u * (2 * x + u) / (order + x**2)))
    return np.sum(ratio * node * np.pi / 2 * np.cosh(grid) / 20 * (2 + x) / (1 + x), axis=-1)


def _tail_table() -> Array:
    y, y_series, y_powers = powers_from_values(X_TERMS)
    v, v_series, v_powers = powers_from_values(ORDER_TERMS)
    values = _tail_factor(2 * (1 + y) / (1 - y), ((3 - v) / (1 + v))[:, None])
    return np.ascontiguousarray(v_powers @ (v_series @ values @ y_series.T) @ y_powers.T)


TAIL = _tail_table()
NORMAL_TAIL = (-1.0) ** np.arange(ORDER_TERMS) @ TAIL


def _quantile_table() -> Array:
    """Return ``t + Phi^-1(exp(-t^2/2))``, as a polynomial in ``1/sqrt(t)`` from 0 to the median."""
    nodes, to_series, to_powers = powers_from_values(X_TERMS)
    t = (2 / ((nodes + 1) * QUANTILE_RANGE)) ** 2
    gap = np.ones(X_TERMS) / t  # t - |x|, by Newton's method
    for _ in range(30):
        mills = np.polyval(NORMAL_TAIL[::-1], 1 - 4 / (2 + t - gap)) / (2 + t - gap)
        gap -= (gap * (t - gap / 2) - LOG_2PI / 2 + np.log(mills)) * mills
    return to_powers @ (to_series @ gap)


QUANTILE_RANGE = (2 * LOG_2) ** -0.25
QUANTILE = _quantile_table()
STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])


@helper
def log_t_constant(df: float, p: float) -> tuple[float, float]:
    """Return the log of the p-variate standard t density at 0, and its derivative in df.

    Differences of lgamma lose all digits for large df, so Stirling's series is differenced by hand.
    """
    a = df / 2
    h = p / 2
    product = 1.0
    slope = 0.0
    while a < 10:
        product *= a / (a + h)
        slope += h / (a * (a + h))
        a += 1
    growth = math.log1p(h / a)
    value = math.log(product) + (a - 0.5) * growth - h + h * (math.log(2 * (a + h) / df) - LOG_2PI)
    slope += growth + h / (2 * a * (a + h)) - p / df
    low = 1 / a
    high = 1 / (a + h)
    for term in range(6):
        value += STIRLING[term] * (high - low)
        slope -= STIRLING[term] * (2 * term + 1) * (high / (a + h) - low / a)
        low = low / (a * a)
        high = high / ((a + h) * (a + h))
    return value, slope / 2


@inline
def log_t_kernel(distance: Lanes, df: float, p: float) -> tuple[Lanes, Lanes, Lanes]:
    """Return ``-(df + p)/2 log(1 + distance/df)``, its derivative in df, and ``1/(df + distance)``."""
    growth = log1p(distance * (1 / df))
    inverse = 1.0 / (df + distance)
    return -(df + p) / 2 * growth, (df + p) / (2 * df) * distance * inverse - 0.5 * growth, inverse


@helper
def prepare_t_cdf(table: Pointer, order: float) -> None:
    constant, constant_slope = log_t_constant(order, 1.0)
    put(table, (order, constant, constant_slope))
    v = (3 - order) / (1 + order)
    v_slope = -4 / ((1 + order) * (1 + order))
    values = after(table, 3)
    slopes = after(table, 3 + X_TERMS)
    for j in range(X_TERMS):
        value = 0.0
        slope = 0.0
        for i in range(1, ORDER_TERMS + 1):
            slope = slope * v + value
            value = value * v + TAIL[ORDER_TERMS - i, j]
        values[j] = value
        slopes[j] = slope * v_slope


@inline
def _tail_parts(size: Lanes, table: Pointer) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return a logarithm; then T(-size), its derivative in the order and the density, each over the exp of
    that.
    """
    order, constant, constant_slope = get(table, 3)
    shrink = 1.0 / (2.0 + size)
    y = 1.0 - 4.0 * shrink
    factor = polynomial(y, after(table, 3), X_TERMS) * shrink
    factor_slope = polynomial(y, after(table, 3 + X_TERMS), X_TERMS) * shrink
    kernel, kernel_slope, inverse = log_t_kernel(size * size, order, -1.0)
    return constant + kernel, factor, factor * (constant_slope + kernel_slope) + factor_slope, order * inverse


@inline
def t_tail(size: Lanes, table: Pointer, log_unit: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return T(-size), its derivative in the order, and the density, in the given unit."""
    log_scale, tail, grad_order, density = _tail_parts(size, table)
    scale = exp(log_scale - log_unit)
    return scale * tail, scale * grad_order, scale * density


@inline
def log_t_cdf(x: Lanes, table: Pointer) -> tuple[Lanes, Lanes, Lanes]:
    """Return log T(x), and its derivatives in x and in the order."""
    log_scale, tail, grad_order, density = _tail_parts(abs(x), table)
    left = x < 0.0
    scale = where(left, 1.0, exp(log_scale))  # on the left it stays in logs, and cannot underflow
    rest = where(left, tail, 1.0 - scale * tail)
    ratio = scale / rest
    return (
        log(rest) + where(left, log_scale, 0.0),
        ratio * density,
        ratio * where(left, grad_order, -grad_order),
    )


@inline
def log_normal_cdf(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return log Phi(x) and its derivative."""
    shrink = 1.0 / (2.0 + abs(x))
    mills = polynomial(1.0 - 4.0 * shrink, NORMAL_TAIL, X_TERMS) * shrink
    log_density = -0.5 * (x * x + LOG_2PI)
    density = exp(log_density)
    left = x < 0.0
    rest = where(left, mills, 1.0 - density * mills)
    return log(rest) + where(left, log_density, 0.0), where(left, 1.0, density) / rest


@inline
def normal_quantile(log_level: Lanes) -> Lanes:
    """Return the inverse of log Phi, to about 1e-7."""
    left = log_level < -LOG_2
    t = sqrt(-2.0 * where(left, log_level, log(1.0 - exp(log_level))))
    size = t - polynomial(2 / QUANTILE_RANGE / sqrt(t) - 1.0, QUANTILE, X_TERMS)
    return where(left, -size, size)
