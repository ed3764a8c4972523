"""A run of collapsed Gibbs steps under the normal law, which is then accepted or refused as a whole.

In many columns a component is fitted so closely to its rows that few leave or join while it stands still.
Here every component follows its rows, through its white coordinates. A row may also found a component, and
one that loses its last row dies.

References
----------
Liu (2001), Monte Carlo Strategies in Scientific Computing, section 9.4.3.
Miller and Harrison (2018), Mixture models with a prior on the number of components, JASA 113.
"""

import math
from typing import Any

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import log_joint
from bayesmix.kernels.jump.predictive import WEIGHT, add_row, fill_side, log_chance, side_size, start_side
from bayesmix.kernels.jump.proposals import (
    SIDES,
    Room,
    accept,
    log_normal,
    members_of,
    pick,
    row_list,
    threshold,
)
from bayesmix.kernels.jump.state import Model, State, component_at, scalars, volume_of, width
from bayesmix.kernels.jump.volumes import from_prior
from bayesmix.kernels.linalg.loops import copy

# A group's record: its number of rows; their weight before the run; what the run has done to it; the log of
# its chance of the present row, and a running sum of the chances; its number after the run; and its side.
SIZE, OLD_WEIGHT, STATUS, LOG_CHANCE, CUMULATIVE, NUMBER, SIDE = range(7)
UNTOUCHED, CHANGED, FOUNDED, VACANT = range(4)
HOPELESS = -30.0  # a log chance so far below the best that it counts as none


@inline
def group_size(p: int) -> int:
    return SIDE + side_size(p)


@inline
def _group(model: Model, room: Room, k: int) -> Pointer:
    return after(room.groups, k * group_size(model.shape.p))


@helper
def _log_prior_of_count(model: Model, state: State, count: int, weight: float) -> float:
    """Return the part of a partition's log prior that depends on K, for rows of this total weight."""
    concentration = state.numbers[model.slots.concentration]
    if count < max(model.shape.classes, 1):
        return -math.inf
    total = state.numbers[model.slots.log_mass + count] + math.lgamma(count + 1 - model.shape.classes)
    total += math.lgamma(count * concentration) - math.lgamma(count * concentration + weight)
    return total - count * math.lgamma(concentration)


@helper
def _log_odds_of_founding(model: Model, state: State, count: int, weight: float) -> float:
    """Return the log of a new component's pull on a row, where a side's is its weight."""
    more = _log_prior_of_count(model, state, count + 1, weight)
    alone = math.lgamma(state.numbers[model.slots.concentration] + 1)
    return more + alone - _log_prior_of_count(model, state, count, weight)


@inline
def _open(model: Model, state: State, room: Room) -> float:
    """Make a group of each component, and return the weight of all their rows."""
    total = 0.0
    for k in range(state.count[0]):
        group = _group(model, room, k)
        members = members_of(model, state.labels, k, k, room.lists)
        group[SIZE] = members.size
        group[OLD_WEIGHT] = group[SIDE + WEIGHT] = members.weight
        group[STATUS] = UNTOUCHED
        total += members.weight
        if members.size:
            volume = volume_of(model.shape, component_at(model.shape, state.components, k))[0]
            fill_side(model, state, after(group, SIDE), members, volume)
    return total


@inline
def _choose(rng: Any, model: Model, state: State, room: Room, row: int, old: int, slots: int) -> int:
    """Draw a row's group given the other rows. Group `slots` stands for a new one, and has its log chance."""
    highest = _group(model, room, slots)[LOG_CHANCE]
    for k in range(slots):
        group = _group(model, room, k)
        group[LOG_CHANCE] = -math.inf
        if group[SIZE] > (k == old):
            group[LOG_CHANCE] = log_chance(model, state, after(group, SIDE), row, k == old)
            highest = max(highest, group[LOG_CHANCE])
    total = 0.0
    for k in range(slots + 1):
        group = _group(model, room, k)
        if group[LOG_CHANCE] - highest > HOPELESS:
            total += math.exp(group[LOG_CHANCE] - highest)
        group[CUMULATIVE] = total
    level = rng.random() * total
    chosen = 0
    for k in range(slots):
        chosen += _group(model, room, k)[CUMULATIVE] <= level
    return chosen


@inline
def _found(rng: Any, model: Model, state: State, room: Room, row: int, slots: int) -> int:
    """Give a row a new group, in the first slot that is vacant, and return that."""
    k = 0
    while k < slots and _group(model, room, k)[STATUS] != VACANT:
        k += 1
    group = _group(model, room, k)
    group[SIZE] = 1
    group[STATUS] = FOUNDED
    volume = from_prior(rng, model, state)
    volume_of(model.shape, component_at(model.shape, state.proposal, k))[0] = volume
    start_side(model, state, after(group, SIDE), row, volume)
    return k


@inline
def _move(model: Model, state: State, group: Pointer, row: int, sign: int) -> None:
    """Add a row to a group, or take it away."""
    group[SIZE] += sign
    group[STATUS] = max(group[STATUS], CHANGED) if group[SIZE] else VACANT
    if group[SIZE]:
        add_row(model, state, after(group, SIDE), sign * model.rows.weight[row])


@inline
def _run(rng: Any, model: Model, state: State, room: Room, visits: int, weight: float) -> tuple[int, float]:
    """Visit rows in turn. Return the slots used, and the log of the path's probability over its reverse's."""
    rows = model.rows
    labels = row_list(model, room, SIDES)
    count = slots = state.count[0]
    one_more = _log_odds_of_founding(model, state, count, weight)
    log_ratio = 0.0
    row = pick(rng, rows.n)
    stride = 1 if rng.random() < 0.5 else rows.n - 1  # either way round, so that it can be undone
    for _ in range(visits):
        row += stride
        row -= rows.n if row >= rows.n else 0
        old = labels[row]
        if old < 0 or rows.known[row] >= 0:
            continue
        alone = _group(model, room, old)[SIZE] == 1
        founding = _log_odds_of_founding(model, state, count - 1, weight) if alone else one_more
        if founding == math.inf or (alone and old < model.shape.classes):
            continue
        _group(model, room, slots)[LOG_CHANCE] = founding + room.as_centre[row]
        new = _choose(rng, model, state, room, row, old, slots)
        stay = slots if alone else old
        if new == stay:
            continue
        log_ratio += _group(model, room, new)[LOG_CHANCE] - _group(model, room, stay)[LOG_CHANCE]
        _move(model, state, _group(model, room, old), row, -1)
        if alone or new == slots:
            count += -1 if alone else 1
            one_more = _log_odds_of_founding(model, state, count, weight)
        if new == slots:
            new = _found(rng, model, state, room, row, slots)
            slots = max(slots, new + 1)
        else:
            _move(model, state, _group(model, room, new), row, 1)
        labels[row] = new
    return slots, log_ratio


@inline
def _follow(rng: Any, model: Model, state: State, room: Room, k: int) -> float:
    """Fit a component of the proposal to its new rows, and return its part of the log ratio."""
    shape = model.shape
    status = _group(model, room, k)[STATUS]
    total = 0.0
    if k < state.count[0]:
        old = members_of(model, state.labels, k, k, room.lists)
        total -= log_joint(
            model, state, old, component_at(shape, state.components, k), room.white, False, room.work, False
        )
        if status != CHANGED:
            total += log_normal(rng, shape, room.white, False)
    if status == FOUNDED:
        total -= log_normal(rng, shape, room.white, True)
    if status != VACANT:
        new = members_of(model, row_list(model, room, SIDES), k, k, room.lists)
        total += log_joint(
            model, state, new, component_at(shape, state.proposal, k), room.white, True, room.work, False
        )
    return total


@inline
def _close_up(model: Model, state: State, room: Room, slots: int) -> int:
    """Close the gaps that deaths left in the proposal, and return its number of components."""
    shape = model.shape
    count = 0
    for k in range(slots):
        if _group(model, room, k)[STATUS] != VACANT:
            _group(model, room, k)[NUMBER] = count
            copy(
                component_at(shape, state.proposal, count),
                component_at(shape, state.proposal, k),
                width(shape),
            )
            count += 1
    return count


@inline
def _draw_weights(rng: Any, model: Model, state: State, room: Room, slots: int) -> float:
    """Draw the proposal's weights given the labels, and return their part of the log ratio."""
    shape = model.shape
    at = scalars(shape)
    concentration = state.numbers[model.slots.concentration]
    log_ratio = total = 0.0
    for k in range(state.count[0]):
        weight = _group(model, room, k)[OLD_WEIGHT]
        log_ratio -= math.lgamma(concentration + weight)
        log_ratio -= (room.tally[k] - weight) * component_at(shape, state.components, k)[at]
    for k in range(slots):
        group = _group(model, room, k)
        if group[STATUS] != VACANT:
            drawn = rng.standard_gamma(concentration + group[SIDE + WEIGHT])
            component_at(shape, state.proposal, k)[at] = math.log(drawn)
            total += drawn
    for k in range(slots):
        group = _group(model, room, k)
        if group[STATUS] != VACANT:
            component = component_at(shape, state.proposal, k)
            component[at] -= math.log(total)
            log_ratio += math.lgamma(concentration + group[SIDE + WEIGHT])
            log_ratio += (group[SIZE] - group[SIDE + WEIGHT]) * component[at]
    return log_ratio


@helper
def reassign(rng: Any, model: Model, state: State, room: Room, visits: int) -> bool:
    """Propose the labels that so many visits to rows leave, and tell whether the chain has them now."""
    shape = model.shape
    n = model.rows.n
    labels = row_list(model, room, SIDES)
    for i in range(n):
        labels[i] = state.labels[i]
    copy(state.proposal, state.components, state.count[0] * width(shape))
    weight = _open(model, state, room)
    slots, of_path = _run(rng, model, state, room, visits, weight)
    if of_path == 0:
        return True
    log_ratio = -of_path - _log_prior_of_count(model, state, state.count[0], weight)
    for k in range(slots):
        if _group(model, room, k)[STATUS] != UNTOUCHED:
            log_ratio += _follow(rng, model, state, room, k)
    log_ratio += _draw_weights(rng, model, state, room, slots)
    count = _close_up(model, state, room, slots)
    log_ratio += _log_prior_of_count(model, state, count, weight)
    if not threshold(rng, model, state, count) < log_ratio < math.inf:
        return False
    for i in range(n):
        if labels[i] >= 0:
            state.labels[i] = int(_group(model, room, labels[i])[NUMBER])
    accept(model, state, room, count)
    return True
