"""What the moves that work on labels have in common."""

import math
from typing import Any, NamedTuple

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import Members
from bayesmix.kernels.jump.likelihood import of_excess_weight
from bayesmix.kernels.jump.state import Model, Shape, State, factor_of, scalars
from bayesmix.kernels.special.elementary import LOG_2PI

# Lists with an integer for each row: the numbers of all the rows in a move, and of its two parts; the order
# in which they are visited; the side that each is proposed for, and the side that it has so far.
WHOLE, FIRST, SECOND, ORDER, SIDES, SO_FAR, ROW_LISTS = range(7)


class Room(NamedTuple):
    """Memory for one jump."""

    lists: Pointer
    tally: Pointer  # each component's number of rows
    white: Pointer  # the heir's coordinates
    fresh: Pointer  # the newborn's
    work: Pointer  # a component, or the figures of both sides
    background: Pointer  # a number for each row


@inline
def row_list(model: Model, room: Room, which: int) -> Pointer:
    return after(room.lists, which * model.rows.n)


@inline
def pick(rng: Any, count: int) -> int:
    return int(rng.random() * count)


@helper
def members_of(model: Model, state: State, first: int, second: int, out: Pointer) -> Members:
    """List the rows of one or both of two components."""
    count = 0
    weight = 0.0
    for i in range(model.rows.n):
        if state.labels[i] == first or state.labels[i] == second:
            out[count] = i
            count += 1
            weight += model.rows.weight[i]
    return Members(out, count, weight)


@helper
def on_side(model: Model, whole: Members, sides: Pointer, side: int, out: Pointer) -> Members:
    count = 0
    weight = 0.0
    for i in range(whole.size):
        if sides[whole.rows[i]] == side:
            out[count] = whole.rows[i]
            count += 1
            weight += model.rows.weight[whole.rows[i]]
    return Members(out, count, weight)


@helper
def log_normal(rng: Any, shape: Shape, white: Pointer, draw: bool) -> float:
    """Return the standard normal log density of white coordinates, which are first drawn if `draw`."""
    p = shape.p
    total = 0.0
    for j in range(scalars(shape)):
        if draw:
            white[j] = rng.standard_normal()
        total -= (white[j] ** 2 + LOG_2PI) / 2
    triangle = factor_of(shape, white)
    for i in range(p):
        for j in range(i + 1):
            if draw:
                triangle[j * p + i] = 0.0
                triangle[i * p + j] = rng.standard_normal()
            total -= (triangle[i * p + j] ** 2 + LOG_2PI) / 2
    return total


@helper
def threshold(rng: Any, model: Model, state: State, count: int) -> float:
    """Draw the log odds above which the proposal, of `count` components, is accepted."""
    level = math.log(rng.random())
    if model.rows.weighted:
        level += of_excess_weight(model, state, state.components, state.count[0])
        level -= of_excess_weight(model, state, state.proposal, count)
    return level
