"""What the moves that work on labels have in common."""

import math
from typing import Any, NamedTuple

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.likelihood import of_mixture
from bayesmix.kernels.jump.state import Members, Model, Shape, State, factor_of, scalars, width
from bayesmix.kernels.linalg.loops import copy
from bayesmix.kernels.special.elementary import LOG_2PI

# Lists with an integer for each row. The first has the numbers of all the rows in a move. Then come those of
# its two parts; the order in which they are visited; the side that each is proposed for, and its side so far.
FIRST, SECOND, ORDER, SIDES, SO_FAR, ROW_LISTS = range(1, 7)


class Room(NamedTuple):
    """Memory for one jump."""

    lists: Pointer
    tally: Pointer  # each component's number of rows
    white: Pointer  # the heir's coordinates
    fresh: Pointer  # the newborn's
    work: Pointer  # a component, or the figures of both sides
    background: Pointer  # a number for each row
    as_centre: Pointer  # the log density of each row under the centres' prior
    groups: Pointer  # a record for each component, as `collapsed.py` lays it out


@inline
def row_list(model: Model, room: Room, which: int) -> Pointer:
    return after(room.lists, which * model.rows.n)


@inline
def pick(rng: Any, count: int) -> int:
    return int(rng.random() * count)


@inline
def pick_two(rng: Any, count: int) -> tuple[int, int]:
    first = pick(rng, count)
    return first, (first + 1 + pick(rng, count - 1)) % count


@helper
def members_of(model: Model, labels: Pointer, first: int, second: int, out: Pointer) -> Members:
    """List the rows of one or both of two components."""
    count = 0
    weight = 0.0
    for i in range(model.rows.n):
        if labels[i] == first or labels[i] == second:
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
    if model.rows.weighted:  # only one copy of each row has a label
        level += of_mixture(model, state, state.components, state.count[0], model.rows.excess)
        level -= of_mixture(model, state, state.proposal, count, model.rows.excess)
    return level


@helper
def prepare(model: Model, state: State, more: bool) -> bool:
    """Start the proposal as a copy, and tell whether the prior allows one component more, or else fewer."""
    count = state.count[0]
    copy(state.proposal, state.components, count * width(model.shape))
    return state.numbers[model.slots.log_mass + (count + 1 if more else count - 1)] > -math.inf


@helper
def accept(model: Model, state: State, room: Room, count: int) -> None:
    """Take up the proposal's components. The rows have their new labels already."""
    state.count[0] = count
    copy(state.components, state.proposal, count * width(model.shape))
    for k in range(count):
        room.tally[k] = 0
    for i in range(model.rows.n):
        if state.labels[i] >= 0:
            room.tally[state.labels[i]] += 1
