"""The modified Bessel function K in logs, with its derivative in the order.

``2 K_v(x)`` is the integral of ``exp(v t - x cosh t)`` over all t. The trapezoidal rule about its peak
converges geometrically for every order and argument. A component has one order and many arguments,
so the sweep uses the rule only to build polynomials in log x, one for each cell that its rows reach.
"""

import math

import numpy as np

from bayesmix._backend.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    after,
    any_lane,
    fill,
    floats_in,
    floor,
    get,
    load,
    put,
    sqrt,
    stack_lanes,
    total,
    where,
)
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.special.elementary import EXP_SERIES, exp, log, polynomial
from bayesmix.kernels.special.polynomials import powers_from_values

CELL_WIDTH = 3.0  # in log x; `WIDTH` terms then give about 1e-13 times the order
CELLS = 8  # that a table remembers
CELL_SIZE = 1 + 3 * WIDTH
NODES, _TO_SERIES, _TO_POWERS = powers_from_values(WIDTH)
TRANSFORMS = np.ascontiguousarray([_TO_SERIES.T, _TO_POWERS.T])
COUNTING = np.arange(1.0, WIDTH + 1)
EXPM1_SERIES = EXP_SERIES[1:].copy()


@inline
def _expm1(x: Lanes) -> Lanes:
    return where(abs(x) < 0.3, x * polynomial(x, EXPM1_SERIES, 12), exp(x) - 1.0)


@helper
def _trapezoid(order: float, x: Lanes, first: Lanes, stride: float) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane takes every `stride`-th node on both sides of the peak, from its `first`."""
    radius = sqrt(x * x + order * order)
    rising = 0.5 * (radius + order)
    falling = 0.25 * x * x / rising
    peak = log(2.0 * rising / x)
    step = 0.75 / sqrt(radius + 8.0)
    mass = fill(1 / stride)
    first_moment = fill(0.0)
    below = fill(1 / stride)
    for side in range(2):
        signed = step * (1.0 - 2 * side)
        growth = _expm1(signed * stride)
        decay = _expm1(-signed * stride)
        # u is the distance from the peak; up and down are expm1(u) and expm1(-u), which do not cancel.
        u = signed * first
        up = _expm1(signed * first)
        down = _expm1(-signed * first)
        for _ in range(4000):
            term = exp(order * u - rising * up - falling * down)
            mass = mass + term
            first_moment = first_moment + term * u
            below = below + term * (1.0 + down)
            if not any_lane((term > 1e-16 * mass) | (term * down > 1e-16 * below)):
                break
            u = u + signed * stride
            up = up + growth * (1.0 + up)
            down = down + decay * (1.0 + down)
    if stride > 1:
        mass = fill(total(mass))
        first_moment = fill(total(first_moment))
        below = fill(total(below))
    scaled = log(0.5 * step * mass) + order * peak - order * order / (radius + x)
    return scaled, peak + first_moment / mass, 0.5 * x / rising * below / mass


@inline
def bessel_k(order: float, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return, for order >= 0: ``log K + x``, its derivative in the order, and the ratio of ``K_{order - 1}``
    to K.
    """
    return _trapezoid(order, x, fill(1.0), 1.0)


@inline
def one_bessel_k(order: float, x: float) -> tuple[Lanes, Lanes, Lanes]:
    """Return `bessel_k` of one argument in every lane, for which the lanes share out the nodes."""
    return _trapezoid(order, fill(x), load(COUNTING), float(WIDTH))


@inline
def prepare_bessel_table(table: Pointer, order: float, log_least: float) -> None:
    """The cells start at `log_least`, so that arguments just above it share one."""
    put(table, (order, log_least))
    for slot in range(CELLS):
        table[2 + slot * CELL_SIZE] = math.nan


@helper
def _cell(table: Pointer, number: float) -> Pointer:
    """Return the three polynomials of a cell, built if they are not there."""
    order, log_least = get(table, 2)
    cell = after(table, 2 + int(number) % CELLS * CELL_SIZE)
    if cell[0] != number:
        cell[0] = number
        work = stack_lanes(3)
        values = floats_in(work)
        work[0], work[1], work[2] = bessel_k(
            order, exp(log_least + CELL_WIDTH * (number + 0.5 + 0.5 * load(NODES)))
        )
        for stage in range(2):
            value = fill(0.0)
            grad_order = fill(0.0)
            ratio = fill(0.0)
            for j in range(WIDTH):
                row = load(TRANSFORMS[stage, j])
                value = value + row * values[j]
                grad_order = grad_order + row * values[WIDTH + j]
                ratio += row * values[2 * WIDTH + j]
            work[0] = value
            work[1] = grad_order
            work[2] = ratio
        for i in range(3 * WIDTH):
            cell[1 + i] = values[i]
    return after(cell, 1)


@inline
def tabled_bessel_k(log_x: Lanes, table: Pointer) -> tuple[Lanes, Lanes, Lanes]:
    """Return `bessel_k`, for the table's order."""
    place = (log_x - table[1]) * (1 / CELL_WIDTH) + 1e-9
    number = floor(place)
    y = 2.0 * (place - 1e-9 - number) - 1.0
    waiting = stack_lanes(1)
    value = fill(math.nan)
    grad_order = fill(math.nan)
    ratio = fill(math.nan)
    waiting[0] = number
    while any_lane(waiting[0] < 1e3):
        lane = 0
        while not floats_in(waiting)[lane] < 1e3:
            lane += 1
        cell = _cell(table, floats_in(waiting)[lane])
        inside = abs(number - floats_in(waiting)[lane]) < 0.5
        value = where(inside, polynomial(y, cell, WIDTH), value)
        grad_order = where(inside, polynomial(y, after(cell, WIDTH), WIDTH), grad_order)
        ratio = where(inside, polynomial(y, after(cell, 2 * WIDTH), WIDTH), ratio)
        waiting[0] = where(inside, math.inf, waiting[0])
    return value, grad_order, ratio
