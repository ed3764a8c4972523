"""Polynomials, exp, log and arctan on `Lanes`, good to a few units in the last place."""

import math

import numpy as np

from bayesmix._backend.lanes import (
    Lanes,
    Pointer,
    exponent_from_low_bits,
    exponent_in_low_bits,
    fill,
    mantissa,
    maximum,
    minimum,
    sqrt,
    where,
)
from bayesmix.kernels.compiler import inline

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)
# The high part of log 2 has trailing zeros, so its product with an exponent is exact.
LOG_2_HIGH = math.floor(LOG_2 * 2**32) / 2**32
LOG_2_LOW = 1.9082149292705877e-10
BIASED_ROUNDER = 2.0**52 + 1023
EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13)])
ARCTAN_SERIES = np.array([(-1) ** power / (2 * power + 1) for power in range(11)])
ATANH_SERIES = np.array([2 / (2 * power + 1) for power in range(10)])


@inline
def polynomial(x: Lanes, coefficients: Pointer, count: int) -> Lanes:
    """Apply Horner's rule; the constant term comes first."""
    value = fill(coefficients[count - 1])
    for step in range(2, count + 1):
        value = value * x + coefficients[count - step]
    return value


@inline
def exp(x: Lanes) -> Lanes:
    """Return the exponential, or 0 below -700, where the next steps would be slowed by subnormal numbers."""
    clipped = minimum(maximum(x, -700.0), 709.0)
    rounded = clipped * (1 / LOG_2) + BIASED_ROUNDER
    power = rounded - BIASED_ROUNDER
    rest = clipped - power * LOG_2_HIGH - power * LOG_2_LOW
    return where(x < -700.0, 0.0, polynomial(rest, EXP_SERIES, 13) * exponent_from_low_bits(rounded))


@inline
def log(x: Lanes) -> Lanes:
    """Return the logarithm of x > 0. Zero gives about -709, and a value that is not finite gives NaN."""
    fraction = mantissa(x)
    power = exponent_in_low_bits(x) - BIASED_ROUNDER
    high = fraction > math.sqrt(2.0)
    fraction = where(high, 0.5 * fraction, fraction)
    power = where(high, power + 1.0, power)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    return ratio * polynomial(ratio * ratio, ATANH_SERIES, 10) + power * LOG_2 + 0.0 * x


@inline
def log1p(x: Lanes) -> Lanes:
    """Return ``log(1 + x)`` for x above about -1/2."""
    rounded = 1.0 + x
    # Dividing the rounding error by 1 + x matters only where x is small, so 1 - x serves.
    return log(rounded) + (x - (rounded - 1.0)) * maximum(1.0 - x, 0.0)


@inline
def arctan(x: Lanes) -> Lanes:
    x = minimum(maximum(x, -1e100), 1e100)
    for _ in range(3):  # halve the angle
        x = x / (1.0 + sqrt(1.0 + x * x))
    return 8.0 * x * polynomial(x * x, ARCTAN_SERIES, 11)


@inline
def digamma(x: float) -> float:
    """Return the derivative of log gamma at a positive number, by recurrence and the asymptotic series."""
    value = 0.0
    while x < 20:
        value = value - 1 / x
        x = x + 1
    u = 1 / (x * x)
    return value + math.log(x) - 0.5 / x - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
