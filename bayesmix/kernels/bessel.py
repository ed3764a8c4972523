"""The modified Bessel function K in logs, with its derivative in the order.

``2 K_v(x)`` is the integral of ``exp(v t - x cosh t)`` over all t. The trapezoidal rule about its peak
converges geometrically for every order and argument. A component has one order and many arguments,
so the sweep uses the rule only to build polynomials in log x, one for each cell that its rows reach.
"""

import math

import numpy as np

from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.elementary import EXP_SERIES, exp, log, polynomial
from bayesmix.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    after,
    any_lane,
    fill,
    floats_in,
    floor,
    get,
    put,
    sqrt,
    stack_lanes,
    where,
)
from bayesmix.kernels.polynomials import powers_from_values

CELL_WIDTH = 3.0  # in log x; `WIDTH` terms then give about 1e-13 times the order
CELLS = 8  # that a table remembers
CELL_SIZE = 1 + 3 * WIDTH
NODES, _TO_SERIES, _TO_POWERS = powers_from_values(WIDTH)
TRANSFORMS = np.ascontiguousarray([_TO_SERIES.T, _TO_POWERS.T])
EXPM1_SERIES = EXP_SERIES[1:].copy()


@helper
def bessel_k(order: float, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For order >= 0: ``log K + x``, its derivative in the order, and the ratio of ``K_{order - 1}`` to K."""
    radius = sqrt(x * x + order * order)
    rising = 0.5 * (radius + order)
    falling, peak = 0.25 * x * x / rising, log(2.0 * rising / x)
    step = 0.75 / sqrt(radius + 8.0)
    mass, first_moment, below = fill(1.0), fill(0.0), fill(1.0)
    for side in range(2):
        signed = step * (1.0 - 2 * side)
        growth, decay = (
            signed * polynomial(signed, EXPM1_SERIES, 12),
            -signed * polynomial(-signed, EXPM1_SERIES, 12),
        )
        # u is the distance from the peak; up and down are expm1(u) and expm1(-u), which do not cancel.
        u, up, down = signed, growth, decay
        for _ in range(4000):
            term = exp(order * u - rising * up - falling * down)
            mass, first_moment, below = mass + term, first_moment + term * u, below + term * (1.0 + down)
            if not any_lane((term > 1e-17 * mass) | (term * down > 1e-17 * below)):
                break
            u, up, down = u + signed, up + growth * (1.0 + up), down + decay * (1.0 + down)
    scaled = log(0.5 * step * mass) + order * peak - order * order / (radius + x)
    return scaled, peak + first_moment / mass, 0.5 * x / rising * below / mass


@inline
def prepare_bessel_table(table: Pointer, order: float, log_least: float) -> None:
    """The cells start at `log_least`, so that arguments just above it share one."""
    put(table, (order, log_least))
    for slot in range(CELLS):
        table[2 + slot * CELL_SIZE] = math.nan


@helper
def _cell(table: Pointer, number: float) -> Pointer:
    """The three polynomials of a cell, built if they are not there."""
    order, log_least = get(table, 2)
    cell = after(table, 2 + int(number) % CELLS * CELL_SIZE)
    if cell[0] != number:
        cell[0], work = number, stack_lanes(4)
        values, out = floats_in(work), floats_in(after(work, 3))
        for j in range(WIDTH):
            values[j] = log_least + CELL_WIDTH * (number + (NODES[j] + 1) / 2)
        work[0], work[1], work[2] = bessel_k(order, exp(work[0]))
        for step in range(6):
            work[3] = fill(0.0)
            for j in range(WIDTH):
                for i in range(WIDTH):
                    out[i] += TRANSFORMS[step // 3, j, i] * values[step % 3 * WIDTH + j]
            work[step % 3] = work[3]
        for i in range(3 * WIDTH):
            cell[1 + i] = values[i]
    return after(cell, 1)


@inline
def tabled_bessel_k(log_x: Lanes, table: Pointer) -> tuple[Lanes, Lanes, Lanes]:
    """`bessel_k`, for the table's order."""
    place = (log_x - table[1]) * (1 / CELL_WIDTH) + 1e-9
    number = floor(place)
    y, waiting = 2.0 * (place - 1e-9 - number) - 1.0, stack_lanes(1)
    value, by_order, ratio = fill(math.nan), fill(math.nan), fill(math.nan)
    waiting[0] = number
    while any_lane(waiting[0] < 1e3):
        lane = 0
        while not floats_in(waiting)[lane] < 1e3:
            lane += 1
        cell, inside = _cell(table, floats_in(waiting)[lane]), abs(number - floats_in(waiting)[lane]) < 0.5
        value = where(inside, polynomial(y, cell, WIDTH), value)
        by_order = where(inside, polynomial(y, after(cell, WIDTH), WIDTH), by_order)
        ratio = where(inside, polynomial(y, after(cell, 2 * WIDTH), WIDTH), ratio)
        waiting[0] = where(inside, math.inf, waiting[0])
    return value, by_order, ratio
