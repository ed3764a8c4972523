"""The t distribution function in more than three dimensions, by separation of variables on a lattice.

``X = C Z / s`` for a Cholesky factor C, a standard normal Z and ``s = chi/sqrt(order)``. Each Z is drawn
within the limit that the earlier ones leave, from a normal law whose mean is tilted as Botev (2017) does,
which keeps the relative error small in far tails. The lattice is fixed, and the derivatives here are exactly
the result's own: back through each point, and then through the tilt. Each row takes the variables in its own
order, so the result is smooth but for jumps, of the size of its error, where that order changes.

`unit` is C with each row divided by its diagonal entry, and `limit` is x divided by the same.
"""

import math
from statistics import NormalDist

import numpy as np

from bayesmix.kernels import pivoting
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.elementary import LOG_2PI, exp, log, log1p
from bayesmix.kernels.lanes import (
    Lanes,
    Pointer,
    after,
    any_lane,
    fill,
    maximum,
    minimum,
    sqrt,
    stack_lanes,
)
from bayesmix.kernels.student import log_normal_cdf, normal_quantile

MOST = 16  # dimensions
SQUARE = MOST * MOST
# The usual lattice and the finer one. The generators were chosen one after another, each to minimise
# the worst-case error in a Korobov space whose weights fall as 1/dimension.
SIZES = np.array([127, 4093])
GENERATORS = np.array(
    [
        [1, 29, 55, 35, 50, 60, 41, 47, 44, 19, 8, 13, 62, 53, 10, 23],
        [1, 1715, 1422, 420, 1802, 1479, 882, 617, 972, 544, 605, 943, 636, 722, 533, 255],
    ]
)


def _points(size: int, generator: np.ndarray) -> np.ndarray:
    """Each point's normal quantile for s, then the logarithms of its other coordinates."""
    shifted = (np.outer(np.arange(size), generator) + 0.25 + np.arange(MOST) * (size * 3 // 8)) % size / size
    folded = 1 - np.abs(2 * shifted - 1)  # makes the integrand periodic
    return np.column_stack([[NormalDist().inv_cdf(u) for u in folded[:, 0]], np.log(folded[:, 1:])])


POINTS = np.concatenate([_points(*lattice) for lattice in zip(SIZES, GENERATORS)])


@inline
def _inner(unit: Pointer, q: int, i: int, j: int) -> Lanes:
    entry = fill(0.0)
    for m in range(min(i, j) + 1):
        entry += unit[i * q + m] * unit[j * q + m]
    return entry


@helper
def _solve(vector: Pointer, q: int, unit: Pointer, slope: Pointer, transposed: bool) -> None:
    """Solve in place with the Jacobian of `_tilt`, ``diag(1 - slope) + unit unit' diag(slope)``."""
    matrix = stack_lanes(SQUARE)
    for i in range(q):
        for j in range(q):
            matrix[i * q + j] = _inner(unit, q, i, j) * slope[i if transposed else j]
        matrix[i * q + i] += 1.0 - slope[i]
    for pivot in range(q):
        matrix[pivot * q + pivot] = 1.0 / matrix[pivot * q + pivot]
        for i in range(pivot + 1, q):
            ratio = matrix[i * q + pivot] * matrix[pivot * q + pivot]
            vector[i] -= ratio * vector[pivot]
            for j in range(pivot + 1, q):
                matrix[i * q + j] -= ratio * matrix[pivot * q + j]
    for i in range(q - 1, -1, -1):
        for j in range(i + 1, q):
            vector[i] -= matrix[i * q + j] * vector[j]
        vector[i] *= matrix[i * q + i]


@helper
def _tilt(limit: Pointer, q: int, unit: Pointer, hazard: Pointer, slope: Pointer) -> None:
    """Newton's method for the saddle point ``w + hazard(w) = limit + unit unit' hazard(w)``.

    Leaves the hazards there, and minus their derivatives in `slope`.
    """
    w, step = stack_lanes(MOST), stack_lanes(MOST)
    for i in range(q):
        w[i] = limit[i]
    for _ in range(60):
        for i in range(q):
            hazard[i] = log_normal_cdf(w[i])[1]
            slope[i] = minimum(maximum(hazard[i] * (w[i] + hazard[i]), 0.0), 1.0)
        for i in range(q):
            step[i] = limit[i] - w[i] - hazard[i]
            for j in range(q):
                step[i] += _inner(unit, q, i, j) * hazard[j]
        _solve(step, q, unit, slope, False)
        moving = False
        for i in range(q):
            moving |= any_lane(abs(step[i]) > 1e-9 * (1.0 + abs(w[i])))
            w[i] += step[i]
        if not moving:
            break


@inline
def _chi_point(z: float, order: float) -> tuple[float, float, float, float]:
    """A value of ``s^2 - 1`` by Wilson and Hilferty's cube, and its log weight, each with its derivative."""
    variance = 2 / (9 * order)
    e = z * math.sqrt(variance) - variance
    e_slope = (variance - z * math.sqrt(variance) / 2) / order
    growth, excess = math.log1p(e), e * (3 + e * (3 + e))
    excess_slope = 3 * (1 + e) * (1 + e) * e_slope
    log_weight = order / 2 * (3 * growth - excess) - growth + z * z / 2
    log_weight_slope = (3 * growth - excess) / 2 - e_slope * (1.5 * order * excess + 1) / (1 + e)
    return excess, excess_slope, log_weight, log_weight_slope


@inline
def _forward(point: int, s: Lanes, problem: tuple, path: tuple) -> Lanes:
    """One point's log weight. Records each Z, its hazard, and its derivative in its limit."""
    (q, unit, limit, mean), (z, hazard, sensitivity) = problem, path
    log_weight = fill(0.0)
    for i in range(q):
        tilt = s * mean[i]
        room = s * limit[i] - tilt
        for j in range(i):
            room -= unit[i * q + j] * z[j]
        log_cdf, hazard[i] = log_normal_cdf(room)
        log_weight += log_cdf
        if i < q - 1:
            log_level = log_cdf + POINTS[point, 1 + i]
            drawn = normal_quantile(log_level)
            sensitivity[i] = hazard[i] * exp(log_level + 0.5 * (drawn * drawn + LOG_2PI))
            z[i] = drawn + tilt
            log_weight -= tilt * (drawn + 0.5 * tilt)
    return log_weight


@inline
def _backward(weight: Lanes, s: Lanes, problem: tuple, path: tuple, by: tuple, by_z: Pointer) -> Lanes:
    """Add `weight` times the derivatives of a point's log weight. Returns the one in s."""
    (q, unit, limit, mean), (z, hazard, sensitivity), (by_limit, by_mean, by_unit) = problem, path, by
    by_s = fill(0.0)
    for i in range(q):
        by_z[i] = fill(0.0)
    for i in range(q - 1, -1, -1):
        by_room = weight * hazard[i]
        if i < q - 1:
            by_room += (by_z[i] - weight * s * mean[i]) * sensitivity[i]
            by_tilt = by_z[i] - weight * z[i] - by_room
            by_mean[i] += s * by_tilt
            by_s += mean[i] * by_tilt
        by_limit[i] += s * by_room
        by_s += limit[i] * by_room
        for j in range(i):
            by_unit[i * q + j] -= by_room * z[j]
            by_z[j] -= unit[i * q + j] * by_room
    return by_s


@helper
def _integrate(
    problem: tuple, order: float, depth: Lanes, rule: int, by: tuple
) -> tuple[Lanes, Lanes, Lanes]:
    """The log of the mean weight, and its derivatives in the order and in `depth`; the others go to `by`.

    In a tail, s is small: `depth`, about the squared distance to the region, shrinks the points of s.
    """
    q = problem[0]
    path, by_z = (stack_lanes(MOST), stack_lanes(MOST), stack_lanes(MOST)), stack_lanes(MOST)
    per_total = 1.0 / (order + q + depth)
    lost, growth = depth * per_total, log1p(depth * (1 / (order + q)))  # s^2 is scaled by 1 - lost
    mass, by_order, by_growth, log_unit = fill(0.0), fill(0.0), fill(0.0), fill(-math.inf)
    chi_mass, chi_by_order, first = 0.0, 0.0, SIZES[0] * rule
    for point in range(first, first + SIZES[rule]):
        if POINTS[point, 0] * math.sqrt(2 / (9 * order)) - 2 / (9 * order) <= -0.999:
            continue  # the cube would be negative; the weight has fallen to 0 by then
        excess, excess_slope, log_chi, log_chi_slope = _chi_point(POINTS[point, 0], order)
        chi_mass, chi_by_order = (
            chi_mass + math.exp(log_chi),
            chi_by_order + math.exp(log_chi) * log_chi_slope,
        )
        s = sqrt((1 + excess) * (order + q) * per_total)
        log_weight = _forward(point, s, problem, path) + log_chi + order / 2 * (1 + excess) * lost
        if any_lane(log_weight > log_unit + 200.0):  # the first point, or one that would overflow
            shrink = exp(minimum(log_unit - log_weight, 0.0))
            log_unit, mass, by_order, by_growth = (
                maximum(log_unit, log_weight),
                mass * shrink,
                by_order * shrink,
                by_growth * shrink,
            )
            _rescale_all(by, q, shrink)
        weight = exp(log_weight - log_unit)
        by_log_square = 0.5 * s * _backward(weight, s, problem, path, by, by_z)
        mass += weight
        by_order += weight * (log_chi_slope + 0.5 * (1 + excess + order * excess_slope) * lost)
        by_order += by_log_square * (excess_slope / (1 + excess))
        by_growth += (
            weight * (order / 2 * excess * (order + q) * per_total - order / 2 * lost) - by_log_square
        )
    per_mass = 1.0 / mass
    _rescale_all(by, q, per_mass)
    by_growth *= per_mass
    by_order = (
        by_order * per_mass - 0.5 * growth - chi_by_order / chi_mass - by_growth * lost * (1 / (order + q))
    )
    return log(mass * (1 / chi_mass)) + log_unit - order / 2 * growth, by_order, by_growth * per_total


@inline
def _rescale(values: Pointer, count: int, factor: Lanes) -> None:
    for i in range(count):
        values[i] *= factor


@helper
def _rescale_all(by: tuple, q: int, factor: Lanes) -> None:
    _rescale(by[0], q, factor)
    _rescale(by[1], q, factor)
    _rescale(by[2], q * q, factor)


@helper
def _through_tilt(problem: tuple, hazard: Pointer, slope: Pointer, by_depth: Lanes, by: tuple) -> None:
    """Carry the derivatives in `mean` and in `depth` back to `limit` and `unit`."""
    (q, unit, limit, mean), (by_limit, by_mean, by_unit) = problem, by
    adjoint = stack_lanes(MOST)
    for i in range(q):
        by_limit[i] -= by_depth * hazard[i]
        by_hazard = -by_depth * limit[i]
        for j in range(i):
            by_hazard -= unit[i * q + j] * by_mean[j]
            by_unit[i * q + j] -= hazard[i] * by_mean[j]
        adjoint[i] = -slope[i] * by_hazard
    _solve(adjoint, q, unit, slope, True)
    for j in range(q):
        by_limit[j] += adjoint[j]
        carried = fill(0.0)
        for i in range(j, q):
            carried += unit[i * q + j] * adjoint[i]
        for i in range(j + 1, q):
            by_unit[i * q + j] += adjoint[i] * (hazard[j] - mean[j]) + hazard[i] * carried


@helper
def lattice_cdf(
    x: Pointer, q: int, matrix: Pointer, order: float, rule: int, by_x: Pointer, by_matrix: Pointer
) -> tuple[Lanes, Lanes]:
    """Do what `cone.cone_cdf` does, in more than three dimensions."""
    limit, mean, hazard, slope = stack_lanes(MOST), stack_lanes(MOST), stack_lanes(MOST), stack_lanes(MOST)
    factor, whitener, unit = stack_lanes(SQUARE), stack_lanes(SQUARE), stack_lanes(SQUARE)
    pivots, by_mean, by_unit = stack_lanes(MOST), stack_lanes(MOST), stack_lanes(SQUARE)
    for i in range(q):
        limit[i] = x[i]
        for j in range(q):
            factor[i * q + j] = fill(matrix[i * q + j])
    pivoting.factorise(factor, limit, q, pivots, mean)
    pivoting.invert(factor, q, whitener)
    for i in range(q):
        limit[i] *= whitener[i * q + i]
        mean[i] = by_x[i] = by_mean[i] = fill(0.0)
        for j in range(q):
            unit[i * q + j] = factor[i * q + j] * whitener[i * q + i]
            by_unit[i * q + j] = fill(0.0)
    _tilt(limit, q, unit, hazard, slope)
    depth = fill(0.0)
    for i in range(q):
        depth -= limit[i] * hazard[i]
        for j in range(i):
            mean[j] -= unit[i * q + j] * hazard[i]
    problem, by = (q, unit, limit, mean), (by_x, by_mean, by_unit)
    log_probability, by_order, by_depth = _integrate(problem, order, depth, rule, by)
    _through_tilt(problem, hazard, slope, by_depth, by)

    for i in range(q):  # undo the division by the diagonal; `by_unit` becomes the derivative in the factor
        by_unit[i * q + i] = -by_x[i] * limit[i]
        for j in range(i):
            by_unit[i * q + i] -= by_unit[i * q + j] * unit[i * q + j]
        _rescale(after(by_unit, i * q), i + 1, whitener[i * q + i])
        by_x[i] *= whitener[i * q + i]
    for i in range(q):  # the pullback of a Cholesky factor
        for j in range(i + 1):
            entry = fill(0.0)
            for m in range(i, q):
                entry += factor[m * q + i] * by_unit[m * q + j]
            by_matrix[i * q + j] = by_matrix[j * q + i] = 0.5 * entry
    sandwich(by_matrix, whitener, q)
    pivoting.restore_order(by_x, by_matrix, q, pivots)
    return log_probability, by_order


@helper
def sandwich(middle: Pointer, outer: Pointer, q: int) -> None:
    """Overwrite a symmetric matrix of lanes with ``outer' middle outer``."""
    half = stack_lanes(SQUARE)
    for source, target in ((middle, half), (half, middle)):
        for i in range(q):
            for j in range(q):
                entry = fill(0.0)
                for m in range(q):
                    entry += source[m * q + i] * outer[m * q + j]
                target[i * q + j] = entry
