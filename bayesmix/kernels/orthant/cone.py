"""The t distribution function in one to three dimensions, as integrals along the edges of a cone.

After whitening, ``X <= x`` is a cone whose face i lies at the signed distance ``h_i`` from the origin.
The divergence theorem, once in space and once in each face, gives

    P = [origin in cone] - sum over faces of sign(h) T(-|h|) [the face holds its nearest point]
        + sum over faces and their edges of the integral of  h T(-r)/r  g/(g^2 + t^2) dt / (2 pi).

Here g is the edge's signed distance within the face, t runs along the edge, and r is the distance from
the origin. Every term is taken on the cone itself, so far tails do not cancel, and a nearly singular
correlation is only a thin cone. The derivatives are integrals over the same nodes.
"""

import math

import numpy as np

from bayesmix._backend.lanes import (
    Lanes,
    Mask,
    Pointer,
    after,
    any_lane,
    fill,
    floats_in,
    maximum,
    minimum,
    sqrt,
    stack_lanes,
    where,
)
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.special.elementary import arctan, exp, log
from bayesmix.kernels.special.student import log_t_kernel, t_tail

MAX_DIMENSION = 3
RULE_SIZES = np.array([14, 28])  # the usual rule, and the finer one
RULES = np.zeros((2, 2, RULE_SIZES.max()))
for _rule, _size in zip(RULES, RULE_SIZES):
    _rule[:, :_size] = (np.polynomial.legendre.leggauss(_size) + np.array([[1], [0]])) / 2
DEPTHS = np.array([20.0, 28.0])  # each rule follows an edge until the log density has fallen by this much
# The terms jump, though their sum does not, where the origin lines up with an edge or the apex.
# A nudge keeps special points, such as x = 0, off those places.
NUDGE = 1e-10 * np.array([1.0, -math.e, math.pi])
# The slots of `sums`: P, and its derivatives in the order, in each h and in each correlation.
VALUE = 0
BY_ORDER = 1
BY_FACE = 2
BY_EDGE = 5


@inline
def _sign(x: Lanes) -> Lanes:
    return where(x < 0.0, -1.0, 1.0)


@helper
def _edge_tail(sums: Pointer, edge: tuple, start: Lanes, factor: Lanes, setting: tuple) -> None:
    """Add `factor` times an edge's integrals over t > start >= 0.

    The weight ``g/(g^2 + t^2)`` and the 1/r have poles near the edge if it passes near the origin. There
    the rule's error is that of the poles alone, whose integrals are arctangents, so it is taken out.
    """
    faces, slot, h, g = edge
    table, rule, log_unit, at_foot = setting
    order = table[0]
    line = h[0] * h[0] + g[0] * g[0]
    nearest = line + start * start
    beyond = (order + nearest) * math.expm1(2 * DEPTHS[rule] / order)
    length = beyond / (sqrt(start * start + beyond) + start)
    bend = length / sqrt(order + nearest)  # crowds the nodes towards the start if the tail is heavy
    parts = stack_lanes(11)  # the edge's density; then five integrals for each face
    for i in range(11):
        parts[i] = fill(0.0)
    for node in range(RULE_SIZES[rule]):
        y = RULES[rule, 0, node]
        squeeze = 1.0 / (1.0 + bend * (1 - y))
        t = start + length * y * squeeze
        dt = length * (1.0 + bend) * squeeze * squeeze * RULES[rule, 1, node]
        r = sqrt(line + t * t)
        tail, tail_by_order, density = t_tail(r, table, log_unit)
        per_r = 1.0 / r
        parts[0] += density * dt
        for side in range(2):
            own = after(parts, 1 + 5 * side)
            weight = g[side] * dt / (g[side] * g[side] + t * t)
            own[0] += weight * per_r * tail
            own[1] += weight * per_r * tail_by_order
            own[2] += weight * density
            own[3] += weight * per_r
            own[4] += weight

    end = start + length
    scale = factor * (1 / (2 * math.pi))
    r_start = sqrt(nearest)
    r_end = sqrt(line + end * end)
    sums[BY_EDGE + slot] += scale * parts[0]
    half = where(nearest < 4.0, 0.5 * exp(-log_unit), 0.0)  # T(0), where 1/r has its pole near
    log_start = log_t_kernel(nearest, order, -1.0)[0]
    for side in range(2):
        own = after(parts, 1 + 5 * side)
        foot = after(at_foot, 4 * faces[side])
        hs = h[side]
        gs = g[side]
        missed = arctan(gs * length / (gs * gs + start * end)) - own[4]
        missed_solid = arctan(hs * end / (gs * r_end)) - arctan(hs * start / (gs * r_start)) - hs * own[3]
        missed = where(foot[3] - log_start < 4.0, missed, 0.0)
        sums[VALUE] += scale * (hs * own[0] + half * missed_solid + _sign(hs) * (foot[0] - half) * missed)
        sums[BY_ORDER] += scale * (hs * own[1] + _sign(hs) * foot[1] * missed)
        sums[BY_FACE + faces[side]] -= scale * (own[2] + foot[2] * missed)


@inline
def _across(h: Pointer, correlation: Pointer, q: int, i: int, j: int) -> Lanes:
    """Return the distance, within face i, from its nearest point to its edge with face j."""
    rho = correlation[i * q + j]
    return (h[j] - rho * h[i]) * (1 / math.sqrt((1 - rho) * (1 + rho)))


@helper
def _apex(h: Pointer, correlation: Pointer, q: int, i: int, j: int) -> Lanes:
    """Return the t at which the edge of faces i and j ends."""
    if q < 3:
        return fill(math.inf)
    k = 3 - i - j
    ij = correlation[i * q + j]
    ik = correlation[i * q + k]
    jk = correlation[j * q + k]
    partial = (jk - ij * ik) / math.sqrt((1 - ij) * (1 + ij) * (1 - ik) * (1 + ik))
    across = _across(h, correlation, q, i, k) - partial * _across(h, correlation, q, i, j)
    return across * (1 / math.sqrt((1 - partial) * (1 + partial)))


@helper
def _holds_foot(h: Pointer, correlation: Pointer, q: int, i: int) -> Mask:
    least = fill(1.0)
    for j in range(q):
        if j != i:
            least = minimum(least, _across(h, correlation, q, i, j))
    return least > 0.0


@helper
def _cone_sums(sums: Pointer, h: Pointer, correlation: Pointer, q: int, table: Pointer, rule: int) -> Lanes:
    """Fill `sums`, in units of the density at the cone's nearest point. Returns that unit's logarithm."""
    lowest = fill(1.0)
    nearest = fill(math.inf)
    for i in range(q):
        lowest = minimum(lowest, h[i])
        nearest = minimum(nearest, where(_holds_foot(h, correlation, q, i), h[i] * h[i], math.inf))
        for j in range(i):
            g = _across(h, correlation, q, i, j)
            short = minimum(_apex(h, correlation, q, i, j), 0.0)
            nearest = minimum(nearest, h[i] * h[i] + g * g + short * short)
    log_unit = log_t_kernel(where(lowest > 0.0, 0.0, nearest), table[0], -1.0)[0]

    for slot in range(BY_EDGE + 3):
        sums[slot] = fill(0.0)
    sums[VALUE] = where(lowest > 0.0, 1.0, 0.0)
    at_foot = stack_lanes(12)
    for i in range(q):
        foot = after(at_foot, 4 * i)
        holds = _holds_foot(h, correlation, q, i)
        foot[3] = log_t_kernel(h[i] * h[i], table[0], -1.0)[0]
        # A point outside the cone may be far denser than the unit; its values are then never used.
        foot[0], foot[1], foot[2] = t_tail(abs(h[i]), table, maximum(log_unit, foot[3] - 10.0))
        sums[VALUE] -= where(holds, _sign(h[i]) * foot[0], 0.0)
        sums[BY_ORDER] -= where(holds, _sign(h[i]) * foot[1], 0.0)
        sums[BY_FACE + i] = where(holds, foot[2], 0.0)
    setting = table, rule, log_unit, at_foot
    for i in range(q):
        for j in range(i):
            g = _across(h, correlation, q, i, j), _across(h, correlation, q, j, i)
            edge = ((i, j), i + j - 1, (h[i], h[j]), g)
            apex = _apex(h, correlation, q, i, j)
            if any_lane(apex > 0.0):  # the whole line, less what lies past the apex
                _edge_tail(sums, edge, where(apex > 0.0, 0.0, -apex), where(apex > 0.0, 2.0, 0.0), setting)
            if q == 3:
                _edge_tail(sums, edge, abs(apex), where(apex > 0.0, -1.0, 1.0), setting)
    return log_unit


@helper
def cone_cdf(
    x: Pointer, q: int, matrix: Pointer, table: Pointer, rule: int, grad_x: Pointer, grad_matrix: Pointer
) -> tuple[Lanes, Lanes]:
    """Return log P(X <= x) and its derivative in the order, for a t vector with this scale matrix.

    Fills `grad_x` (q) and `grad_matrix` (q, q) with the other derivatives. `table` is `prepare_t_cdf`'s.
    """
    h = stack_lanes(3)
    sums = stack_lanes(8)
    correlation = floats_in(stack_lanes(1))
    for i in range(q):
        h[i] = x[i] * (1 / math.sqrt(matrix[i * q + i])) + NUDGE[i]
        for j in range(q):
            correlation[i * q + j] = matrix[i * q + j] / math.sqrt(matrix[i * q + i] * matrix[j * q + j])
    log_unit = _cone_sums(sums, h, correlation, q, table, rule)
    # Only in a cone as thin as rounding error can the terms cancel to nothing.
    probability = maximum(abs(sums[VALUE]), 1e-100)
    per_probability = 1.0 / probability
    for i in range(q):
        grad_x[i] = sums[BY_FACE + i] * per_probability * (1 / math.sqrt(matrix[i * q + i]))
        for j in range(i):
            rho = correlation[i * q + j]
            size = 2 * math.sqrt((1 - rho) * (1 + rho) * matrix[i * q + i] * matrix[j * q + j])
            grad_matrix[i * q + j] = grad_matrix[j * q + i] = (
                sums[BY_EDGE + i + j - 1] * per_probability * (1 / size)
            )
    for i in range(q):  # P is unchanged when one coordinate and its limit are scaled together
        rest = 0.5 * x[i] * grad_x[i]
        for j in range(q):
            if j != i:
                rest += matrix[i * q + j] * grad_matrix[i * q + j]
        grad_matrix[i * q + i] = rest * (-1 / matrix[i * q + i])
    return log(probability) + log_unit, sums[BY_ORDER] * per_probability
