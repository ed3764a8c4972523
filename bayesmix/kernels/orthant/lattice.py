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

from bayesmix._backend.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    after,
    any_lane,
    fill,
    floats_in,
    get,
    maximum,
    minimum,
    sqrt,
    stack_lanes,
)
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.orthant import pivoting, sharing
from bayesmix.kernels.special.elementary import LOG_2PI, exp, log, log1p
from bayesmix.kernels.special.student import log_normal_cdf, normal_quantile
from bayesmix.kernels.sweep.component import MAX_ENTRIES

MOST = MAX_ENTRIES  # dimensions
SQUARE = MOST * MOST
LOADED = 4 + MOST  # figures of a point
NO_WEIGHT = -1e300  # in logs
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
    """Return each point's normal quantile for s, then the logarithms of its other coordinates."""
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
    """Run Newton's method for the saddle point ``w + hazard(w) = limit + unit unit' hazard(w)``.

    Leaves the hazards there, and minus their derivatives in `slope`.
    """
    w = stack_lanes(MOST)
    step = stack_lanes(MOST)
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
    """Return a value of ``s^2 - 1`` by Wilson and Hilferty's cube, and its log weight, each with its
    derivative.
    """
    variance = 2 / (9 * order)
    e = z * math.sqrt(variance) - variance
    e_slope = (variance - z * math.sqrt(variance) / 2) / order
    growth = math.log1p(e)
    excess = e * (3 + e * (3 + e))
    excess_slope = 3 * (1 + e) * (1 + e) * e_slope
    log_weight = order / 2 * (3 * growth - excess) - growth + z * z / 2
    log_weight_slope = (3 * growth - excess) / 2 - e_slope * (1.5 * order * excess + 1) / (1 + e)
    return excess, excess_slope, log_weight, log_weight_slope


@inline
def _forward(log_levels: Pointer, s: Lanes, problem: tuple, path: tuple) -> Lanes:
    """Return one point's log weight. Records each Z, its hazard, and its derivative in its limit."""
    q, unit, limit, mean = problem
    z, hazard, sensitivity = path
    log_weight = fill(0.0)
    for i in range(q):
        tilt = s * mean[i]
        room = s * limit[i] - tilt
        for j in range(i):
            room -= unit[i * q + j] * z[j]
        log_cdf, hazard[i] = log_normal_cdf(room)
        log_weight += log_cdf
        if i < q - 1:
            log_level = log_cdf + log_levels[i]
            drawn = normal_quantile(log_level)
            sensitivity[i] = hazard[i] * exp(log_level + 0.5 * (drawn * drawn + LOG_2PI))
            z[i] = drawn + tilt
            log_weight -= tilt * (drawn + 0.5 * tilt)
    return log_weight


@inline
def _backward(weight: Lanes, s: Lanes, problem: tuple, path: tuple, grad: tuple, grad_z: Pointer) -> Lanes:
    """Add `weight` times the derivatives of a point's log weight. Returns the one in s."""
    q, unit, limit, mean = problem
    z, hazard, sensitivity = path
    grad_limit, grad_mean, grad_unit = grad
    grad_s = fill(0.0)
    for i in range(q):
        grad_z[i] = fill(0.0)
    for i in range(q - 1, -1, -1):
        grad_room = weight * hazard[i]
        if i < q - 1:
            grad_room += (grad_z[i] - weight * s * mean[i]) * sensitivity[i]
            grad_tilt = grad_z[i] - weight * z[i] - grad_room
            grad_mean[i] += s * grad_tilt
            grad_s += mean[i] * grad_tilt
        grad_limit[i] += s * grad_room
        grad_s += limit[i] * grad_room
        for j in range(i):
            grad_unit[i * q + j] -= grad_room * z[j]
            grad_z[j] -= unit[i * q + j] * grad_room
    return grad_s


@inline
def _load_points(
    points: tuple[int, int], rows: int, q: int, order: float, out: Pointer
) -> tuple[float, float]:
    """Give each `rows` lanes the next point: the four figures of `_chi_point`, and then its log levels.

    Returns the points' total weight, and its derivative in the order.
    """
    mass = grad_order = 0.0
    for turn in range(WIDTH // rows):
        point = min(points[0] + turn, points[1] - 1)
        chi = 0.0, 0.0, NO_WEIGHT, 0.0
        # Where the cube would be negative, the weight has fallen to 0.
        positive = POINTS[point, 0] * math.sqrt(2 / (9 * order)) - 2 / (9 * order) > -0.999
        if positive and point == points[0] + turn:
            chi = _chi_point(POINTS[point, 0], order)
            mass += math.exp(chi[2])
            grad_order += math.exp(chi[2]) * chi[3]
        for i in range(len(chi) + q - 1):
            value = chi[i] if i < len(chi) else POINTS[point, i + 1 - len(chi)]
            if rows == WIDTH:
                out[i] = fill(value)
            else:
                for lane in range(turn * rows, (turn + 1) * rows):
                    floats_in(after(out, i))[lane] = value
    return mass, grad_order


@inline
def _join_lanes(sums: Pointer, grad: tuple, q: int, rows: int) -> None:
    """Add up each row's lanes. `sums` has the log of the unit that all are in, and then three more sums."""
    own_unit = sums[0]
    sharing.combine(sums, 1, rows, True)
    shrink = exp(own_unit - sums[0])
    for values, count in ((after(sums, 1), 3), (grad[0], q), (grad[1], q), (grad[2], q * q)):
        _rescale(values, count, shrink)
        sharing.combine(values, count, rows, False)


@helper
def _integrate(
    problem: tuple, order: float, depth: Lanes, rule: int, rows: int, grad: tuple
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the log of the mean weight, and its derivatives in the order and in `depth`; the others go to
    `grad`.

    In a tail, s is small: `depth`, about the squared distance to the region, shrinks the points of s.
    """
    q = problem[0]
    path = (stack_lanes(MOST), stack_lanes(MOST), stack_lanes(MOST))
    grad_z = stack_lanes(MOST)
    loaded = stack_lanes(LOADED)
    per_total = 1.0 / (order + q + depth)
    # s^2 is scaled by 1 - lost
    lost = depth * per_total
    growth = log1p(depth * (1 / (order + q)))
    mass = fill(0.0)
    grad_order = fill(0.0)
    grad_growth = fill(0.0)
    log_unit = fill(-math.inf)
    chi_mass = 0.0
    chi_by_order = 0.0
    first = SIZES[0] * rule
    for point in range(first, first + SIZES[rule], WIDTH // rows):
        added_mass, added_slope = _load_points((point, first + SIZES[rule]), rows, q, order, loaded)
        chi_mass += added_mass
        chi_by_order += added_slope
        excess, excess_slope, log_chi, log_chi_slope = get(loaded, 4)
        s = sqrt((1 + excess) * (order + q) * per_total)
        log_weight = _forward(after(loaded, 4), s, problem, path) + log_chi + order / 2 * (1 + excess) * lost
        if any_lane(log_weight > log_unit + 200.0):  # the first point, or one that would overflow
            shrink = exp(minimum(log_unit - log_weight, 0.0))
            log_unit = maximum(log_unit, log_weight)
            mass = mass * shrink
            grad_order = grad_order * shrink
            grad_growth = grad_growth * shrink
            _rescale_all(grad, q, shrink)
        weight = exp(log_weight - log_unit)
        grad_log_square = 0.5 * s * _backward(weight, s, problem, path, grad, grad_z)
        mass += weight
        grad_order += weight * (log_chi_slope + 0.5 * (1 + excess + order * excess_slope) * lost)
        grad_order += grad_log_square * (excess_slope / (1 + excess))
        grad_growth += (
            weight * (order / 2 * excess * (order + q) * per_total - order / 2 * lost) - grad_log_square
        )
    if rows < WIDTH:
        loaded[0], loaded[1], loaded[2], loaded[3] = log_unit, mass, grad_order, grad_growth
        _join_lanes(loaded, grad, q, rows)
        log_unit, mass, grad_order, grad_growth = get(loaded, 4)
    per_mass = 1.0 / mass
    _rescale_all(grad, q, per_mass)
    grad_growth *= per_mass
    grad_order = (
        grad_order * per_mass
        - 0.5 * growth
        - chi_by_order / chi_mass
        - grad_growth * lost * (1 / (order + q))
    )
    return log(mass * (1 / chi_mass)) + log_unit - order / 2 * growth, grad_order, grad_growth * per_total


@inline
def _rescale(values: Pointer, count: int, factor: Lanes) -> None:
    for i in range(count):
        values[i] *= factor


@helper
def _rescale_all(grad: tuple, q: int, factor: Lanes) -> None:
    _rescale(grad[0], q, factor)
    _rescale(grad[1], q, factor)
    _rescale(grad[2], q * q, factor)


@helper
def _through_tilt(problem: tuple, hazard: Pointer, slope: Pointer, grad_depth: Lanes, grad: tuple) -> None:
    """Carry the derivatives in `mean` and in `depth` back to `limit` and `unit`."""
    q, unit, limit, mean = problem
    grad_limit, grad_mean, grad_unit = grad
    adjoint = stack_lanes(MOST)
    for i in range(q):
        grad_limit[i] -= grad_depth * hazard[i]
        grad_hazard = -grad_depth * limit[i]
        for j in range(i):
            grad_hazard -= unit[i * q + j] * grad_mean[j]
            grad_unit[i * q + j] -= hazard[i] * grad_mean[j]
        adjoint[i] = -slope[i] * grad_hazard
    _solve(adjoint, q, unit, slope, True)
    for j in range(q):
        grad_limit[j] += adjoint[j]
        in_basis = fill(0.0)
        for i in range(j, q):
            in_basis += unit[i * q + j] * adjoint[i]
        for i in range(j + 1, q):
            grad_unit[i * q + j] += adjoint[i] * (hazard[j] - mean[j]) + hazard[i] * in_basis


@helper
def lattice_cdf(
    x: Pointer, q: int, matrix: Pointer, order: float, rule: int, grad_x: Pointer, grad_matrix: Pointer
) -> tuple[Lanes, Lanes]:
    """Do what `cone.cone_cdf` does, in more than three dimensions."""
    limit = stack_lanes(MOST)
    mean = stack_lanes(MOST)
    hazard = stack_lanes(MOST)
    slope = stack_lanes(MOST)
    factor = stack_lanes(SQUARE)
    whitener = stack_lanes(SQUARE)
    unit = stack_lanes(SQUARE)
    pivots = stack_lanes(MOST)
    grad_mean = stack_lanes(MOST)
    grad_unit = stack_lanes(SQUARE)
    for i in range(q):
        limit[i] = x[i]
        for j in range(q):
            factor[i * q + j] = fill(matrix[i * q + j])
    rows = sharing.distinct_rows(limit, q)
    sharing.share_out(limit, q, rows)
    pivoting.factorise(factor, limit, q, pivots, mean)
    pivoting.invert(factor, q, whitener)
    for i in range(q):
        limit[i] *= whitener[i * q + i]
        mean[i] = grad_x[i] = grad_mean[i] = fill(0.0)
        for j in range(q):
            unit[i * q + j] = factor[i * q + j] * whitener[i * q + i]
            grad_unit[i * q + j] = fill(0.0)
    _tilt(limit, q, unit, hazard, slope)
    depth = fill(0.0)
    for i in range(q):
        depth -= limit[i] * hazard[i]
        for j in range(i):
            mean[j] -= unit[i * q + j] * hazard[i]
    problem = (q, unit, limit, mean)
    grad = (grad_x, grad_mean, grad_unit)
    log_probability, grad_order, grad_depth = _integrate(problem, order, depth, rule, rows, grad)
    _through_tilt(problem, hazard, slope, grad_depth, grad)

    for i in range(q):  # undo the division by the diagonal; `grad_unit` becomes the derivative in the factor
        grad_unit[i * q + i] = -grad_x[i] * limit[i]
        for j in range(i):
            grad_unit[i * q + i] -= grad_unit[i * q + j] * unit[i * q + j]
        _rescale(after(grad_unit, i * q), i + 1, whitener[i * q + i])
        grad_x[i] *= whitener[i * q + i]
    for i in range(q):  # the pullback of a Cholesky factor
        for j in range(i + 1):
            entry = fill(0.0)
            for m in range(i, q):
                entry += factor[m * q + i] * grad_unit[m * q + j]
            grad_matrix[i * q + j] = grad_matrix[j * q + i] = 0.5 * entry
    sandwich(grad_matrix, whitener, q)
    pivoting.restore_order(grad_x, grad_matrix, q, pivots)
    limit[0] = log_probability
    limit[1] = grad_order
    for values, count in ((limit, 2), (grad_x, q), (grad_matrix, q * q)):
        sharing.take_back(values, count, rows)
    return limit[0], limit[1]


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
