"""The generalised inverse Gaussian law, with density ``w^(index - 1) exp(-(chi/w + psi w)/2) / Z``.

Also the density of ``W skew + sqrt(W) N(0, scale)`` for such a W, which the families with ``T = W`` share.
"""

import math
from typing import Any

import numpy as np
from numba import typeof

from bayesmix._backend.lanes import WIDTH, Lanes, Pointer, after, fill, get, maximum, put, sqrt, total, where
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, arrays, helper, inline, reads, routine
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.special.bessel import one_bessel_k, prepare_bessel_table, tabled_bessel_k
from bayesmix.kernels.special.elementary import LOG_2, LOG_2PI, digamma, log
from bayesmix.kernels.sweep.component import (
    DISTANCE,
    LOG_DENSITY,
    PRECISION,
    PROJECTION,
    SCORE,
    SHIFT,
    SQUARED_SHIFT,
    TERMS,
)

type Law = tuple[float, float, float]  # index, chi, psi
FIXED = 0.0, 0.0, 0.0  # the slopes in a shape parameter that a family lacks
SCORES_SIZE = 8


@inline
def _normaliser(
    index: float, chi: Lanes, psi: float, x: Lanes, log_x: Lanes, bessel: tuple[Lanes, ...]
) -> tuple[Lanes, ...]:
    """Return log Z, and the means of log W, 1/W and W, from K of order |index| at ``x = sqrt(chi psi)``."""
    scaled, grad_order, lower = bessel
    log_size = log_x - math.log(psi)
    per_x = 1.0 / x
    higher = lower + 2 * abs(index) * per_x
    below, above = (lower, higher) if index >= 0 else (higher, lower)
    log_z = LOG_2 + index * log_size + scaled - x
    return log_z, log_size + math.copysign(1.0, index) * grad_order, below * psi * per_x, above * chi * per_x


@helper
def log_normaliser(index: float, chi: float, psi: float) -> tuple[float, float, float, float]:
    """Return log Z, and the means of log W, 1/W and W."""
    x = math.sqrt(chi * psi)
    bessel = one_bessel_k(abs(index), x)
    log_z, log_w, inverse, mean = _normaliser(index, fill(chi), psi, fill(x), fill(math.log(x)), bessel)
    return total(log_z) / WIDTH, total(log_w) / WIDTH, total(inverse) / WIDTH, total(mean) / WIDTH


@helper
def prepare_scores(table: Pointer, law: Law, slopes: tuple[Law, Law]) -> float:
    """Fill the table of scores, and return log Z. `slopes` are those of (index, chi, psi) in each shape.

    With chi = 0, W is a gamma variable, and no shape parameter moves chi.
    """
    index, chi, psi = law
    if chi > 0:
        log_z, log_w, inverse, mean = log_normaliser(index, chi, psi)
    else:
        log_z = math.lgamma(index) - index * math.log(psi / 2)
        log_w = digamma(index) - math.log(psi / 2)
        inverse = 0.0
        mean = 2 * index / psi
    for j, (grad_index, grad_chi, grad_psi) in enumerate(slopes):
        expected = grad_index * log_w - (grad_chi * inverse + grad_psi * mean) / 2
        put(after(table, 4 * j), (grad_index, -grad_chi / 2, -grad_psi / 2, expected))
    return log_z


@inline
def put_scores(row: Pointer, table: Pointer, log_w: Lanes, inverse: Lanes, mean: Lanes) -> None:
    for j in range(2):
        of_log, of_inverse, of_mean, expected = get(after(table, 4 * j), 4)
        row[SCORE - j] = of_log * log_w + of_inverse * inverse + of_mean * mean - expected


@inline
def prepare_mean_variance(
    constants: Pointer, p: int, stated: tuple[Law, tuple[Law, Law]], squared_skew: float
) -> None:
    """Prepare for `terms`, given W's law and its slopes."""
    index, chi, psi = stated[0]
    log_z = prepare_scores(after(constants, 4), stated[0], stated[1])
    order = index - p / 2
    psi = psi + squared_skew
    put(constants, (order, chi, psi, -log_z - p / 2 * LOG_2PI))
    prepare_bessel_table(
        after(constants, 4 + SCORES_SIZE), abs(order), math.log((chi if chi > 0 else 1e-2) * psi) / 2
    )


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    """Given the row, W is GIG(index - p/2, chi + |z|^2, psi + a'a)."""
    order, chi, psi, constant = get(constants, 4)
    given = maximum(chi + row[DISTANCE], 1e-100)
    x = sqrt(given * psi)
    log_x = log(x)
    log_z, log_w, inverse, mean = _normaliser(
        order, given, psi, x, log_x, tabled_bessel_k(log_x, after(constants, 4 + SCORES_SIZE))
    )
    on_a_pole = chi + row[DISTANCE] <= (0.0 if order <= 0 else -1.0)
    row[LOG_DENSITY] = where(on_a_pole, math.inf, constant + row[PROJECTION] + log_z)
    put_scores(row, after(constants, 4), log_w, inverse, mean)
    row[PRECISION] = inverse
    row[SHIFT] = fill(1.0)
    row[SQUARED_SHIFT] = mean


@routine(arrays(1)(reads(1), reads(1), reads(1)))
def log_normalisers(index: Array, chi: Array, psi: Array) -> tuple[Array]:
    out = np.empty(len(index))
    for i in range(len(index)):
        out[i] = log_normaliser(index[i], chi[i], psi[i])[0]
    return (out,)


@routine(arrays(1, 1, 1)(reads(1), reads(1), reads(1), reads(1)))
def log_normalisers_pullback(
    index: Array, chi: Array, psi: Array, cotangent: Array
) -> tuple[Array, Array, Array]:
    out = np.empty((3, len(index)))
    for i in range(len(index)):
        _, log_w, inverse, mean = log_normaliser(index[i], chi[i], psi[i])
        out[0, i] = cotangent[i] * log_w
        out[1, i] = -cotangent[i] * inverse / 2
        out[2, i] = -cotangent[i] * mean / 2
    return out[0], out[1], out[2]


LOG_NORMALISER = Map(log_normalisers, log_normalisers_pullback)


@helper
def _tangent(rising: float, falling: float) -> tuple[float, float]:
    """Return a tangent on the right of ``-log density`` of log W: how far from the peak it is 0, and its
    slope.
    """
    u = 1 / math.sqrt(1 + rising + falling)
    while True:
        drop = rising * (math.expm1(u) - u) + falling * (math.expm1(-u) + u)
        if not drop < 0.7:
            slope = rising * math.expm1(u) - falling * math.expm1(-u)
            return u - drop / slope, slope
        u *= 1.2


@helper
def draw_gig(rng: Any, index: float, chi: float, psi: float) -> float:
    """Draw by rejection: log W is log-concave, so it lies under a flat top between two exponential tails."""
    if not (chi > 0 and psi > 0 and math.isfinite(index + chi + psi)):
        return math.nan
    larger = (math.sqrt(index * index + chi * psi) + abs(index)) / 2
    smaller = chi * psi / (4 * larger)
    rising, falling = (larger, smaller) if index >= 0 else (smaller, larger)
    right, right_slope = _tangent(rising, falling)
    left, left_slope = _tangent(falling, rising)
    while True:
        pick = rng.random() * (left + right + 1 / right_slope + 1 / left_slope) - left
        u = pick
        envelope = 0.0
        if pick > right:
            envelope = -math.log1p(-rng.random())
            u = (
                right + envelope / right_slope
                if pick < right + 1 / right_slope
                else -left - envelope / left_slope
            )
        drop = rising * (math.expm1(u) - u) + falling * (math.expm1(-u) + u)
        if math.log1p(-rng.random()) <= envelope - drop:
            return 2 * rising / psi * math.exp(u)


@routine(array(1)(typeof(np.random.default_rng(0)), reads(1), reads(1), reads(1)))
def _draws(rng: Any, index: Array, chi: Array, psi: Array) -> Array:
    out = np.empty(len(index))
    for i in range(len(index)):
        out[i] = draw_gig(rng, index[i], chi[i], psi[i])
    return out


def draw_gigs(rng: np.random.Generator, index: Any, chi: Any, psi: Any, size: Any = None) -> Array:
    shape = np.broadcast(index, chi, psi).shape if size is None else size
    flat = (np.broadcast_to(np.asarray(value, dtype=float), shape).flatten() for value in (index, chi, psi))
    return _draws(rng, *flat).reshape(shape)
