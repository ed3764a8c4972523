"""Moves of one small component against the background of all the others, which stay as they are.

In many columns a small component is fitted so closely to its rows that none leaves or joins by itself. Here
it follows its rows, through its white coordinates. It may also be born with rows from any of the others, and
give them back when it dies.
"""

import math
from typing import Any

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import Members, log_joint
from bayesmix.kernels.jump.laws import log_beta, log_expit
from bayesmix.kernels.jump.predictive import WEIGHT, add_row, log_chance, start_side
from bayesmix.kernels.jump.proposals import (
    FIRST,
    SECOND,
    SIDES,
    Room,
    log_normal,
    members_of,
    on_side,
    pick,
    row_list,
    threshold,
)
from bayesmix.kernels.jump.state import NOISE_LOGIT, Model, State, component_at, scalars, width
from bayesmix.kernels.linalg.loops import copy
from bayesmix.kernels.sweep.arguments import ByRow

MAX_ROWS = 60  # of a small component; a larger one changes the background too much for it to stay
STRANGENESS = 0.4  # the power of a row's inverse density in its chance to be an anchor; 1 would pick one row
MAX_LOG_ODDS = 300.0  # so that they stay finite
REGROUP, BIRTH, DEATH = range(3)


@inline
def _log_rest(model: Model, state: State, k: int) -> float:
    """Return the log of the other components' total weight."""
    total = 0.0
    for j in range(state.count[0]):
        if j != k:
            total += math.exp(component_at(model.shape, state.components, j)[scalars(model.shape)])
    return math.log(total)


@inline
def _share_of_others(state: State, by_row: ByRow, k: int, row: int) -> float:
    total = 0.0
    for j in range(state.count[0]):
        if j != k:
            total += by_row.membership[0, j, row]
    return total


@helper
def _set_background(model: Model, state: State, room: Room, by_row: ByRow, k: int) -> Members:
    """Work out each row's log density under the other components, and list the rows that are no noise."""
    log_weight = _log_rest(model, state, k)
    if model.shape.outside:
        log_weight += log_expit(-state.shared[NOISE_LOGIT])
    count = 0
    weight = 0.0
    for i in range(model.rows.n):
        if state.labels[i] >= 0:
            room.background[i] = by_row.log_density[0, i] - log_weight
            if k < state.count[0] or model.shape.outside:
                room.background[i] += math.log(_share_of_others(state, by_row, k, i))
            room.lists[count] = i
            count += 1
            weight += model.rows.weight[i]
    return Members(room.lists, count, weight)


@helper
def _scan(
    rng: Any, model: Model, state: State, room: Room, inside: Members, marks: Pointer, anchor: int, kind: int
) -> float:
    """Visit each row once, and mark those that are then the component's.

    To regroup, the side in `room.work` has the marked rows, and the result is the log of the proposal's
    probability over its reverse's. Otherwise the side has only the anchor, and the result is the log
    probability of the marks, which are drawn for a birth and given for a death.
    """
    p = model.shape.p
    rows = model.rows
    side = room.work
    size = room.tally[state.labels[anchor]] if kind == REGROUP else 1
    at = pick(rng, inside.size)
    stride = 1 if rng.random() < 0.5 else inside.size - 1  # either way round, so that it can be undone
    log_ratio = 0.0
    probability = 1.0
    for _ in range(inside.size):
        at += stride
        at -= inside.size if at >= inside.size else 0
        row = inside.rows[at]
        was_in = kind == REGROUP and marks[row] == 1
        if rows.known[row] >= 0 or (was_in and size == 1) or (kind != REGROUP and row == anchor):
            continue
        cells = after(rows.guide, row * p)
        if was_in:
            log_chance(state, p, side, cells, 0.0)
            add_row(model, state, side, -rows.weight[row])
            size -= 1
        log_odds = log_chance(state, p, side, cells, 0.0) - room.background[row] - rows.unseen[row]
        odds = math.exp(min(log_odds, MAX_LOG_ODDS)) / max(inside.weight - side[WEIGHT], 1.0)
        if kind != DEATH:
            marks[row] = rng.random() * (1 + odds) < odds
        probability *= (odds if marks[row] else 1.0) / (1 + odds)
        if marks[row] != was_in:
            log_ratio += -math.log(odds) if was_in else math.log(odds)
        if marks[row]:
            add_row(model, state, side, rows.weight[row])
            size += 1
            if size > MAX_ROWS:
                return math.nan
    return log_ratio if kind == REGROUP else math.log(probability)


@helper
def _of_rows_and_weight(
    model: Model, state: State, room: Room, own: Members, inside: Members, others: int, logit: float
) -> float:
    """Return what a component's rows and weight add to a log ratio, beside `log_joint`.

    `others` counts the other components, and `logit` is the log of its weight over theirs.
    """
    concentration = state.numbers[model.slots.concentration]
    rest = inside.weight - own.weight
    total = log_beta(concentration + own.weight, others * concentration + rest)
    total += (own.size - own.weight) * log_expit(logit) + (inside.size - own.size - rest) * log_expit(-logit)
    for i in range(own.size):
        total -= room.background[own.rows[i]]
    return total


@helper
def _reweigh(model: Model, state: State, k: int, logit: float) -> None:
    """Give component k of the proposal a weight with this logit. The others keep their proportions."""
    shape = model.shape
    shift = log_expit(-logit) - _log_rest(model, state, k)
    for j in range(state.count[0]):
        component_at(shape, state.proposal, j)[scalars(shape)] += shift
    component_at(shape, state.proposal, k)[scalars(shape)] = log_expit(logit)


@inline
def _log_odds_of_birth(model: Model, state: State, others: int, own: Members) -> float:
    """Return the prior's part of a birth's log odds, and that of choosing the same anchor for its death."""
    concentration = state.numbers[model.slots.concentration]
    log_mass = after(state.numbers, model.slots.log_mass)
    total = log_mass[others + 1] - log_mass[others] - log_beta(concentration, others * concentration)
    return total + math.log((others + 1 - model.shape.classes) / ((others + 1) * own.size))


@inline
def _relabel(rng: Any, model: Model, state: State, room: Room, by_row: ByRow, k: int, marks: Pointer) -> None:
    """Give the marked rows to component k. Those that leave it draw one of the others."""
    count = state.count[0]
    for i in range(model.rows.n):
        old = label = state.labels[i]
        if marks[i]:
            label = k
        elif old == k:
            level = rng.random() * _share_of_others(state, by_row, k, i)
            for j in range(count):
                if j != k and level >= 0:
                    label = j
                    level -= by_row.membership[0, j, i]
        if label != old:
            state.labels[i] = label
            room.tally[old] -= 1
            room.tally[label] += 1


@inline
def _remove(model: Model, state: State, room: Room, k: int) -> None:
    """Give the last component the number of this empty one, which it has in the proposal already."""
    last = state.count[0] - 1
    for i in range(model.rows.n):
        if state.labels[i] == last:
            state.labels[i] = k
    room.tally[k] = room.tally[last]


@inline
def _choose(rng: Any, model: Model, state: State, room: Room, kind: int) -> int:
    """Return the component that is to move, or -1 if none can."""
    count = state.count[0]
    log_mass = after(state.numbers, model.slots.log_mass)
    if kind == BIRTH:
        return count if log_mass[count + 1] > -math.inf else -1
    k = pick(rng, count)
    small = k >= model.shape.classes and 0 < room.tally[k] <= MAX_ROWS
    possible = count > 1 if kind == REGROUP else log_mass[count - 1] > -math.inf
    return k if small and possible else -1


@inline
def _strangeness(model: Model, room: Room, row: int, least: float) -> float:
    return math.exp(STRANGENESS * (least - room.background[row] - model.rows.unseen[row]))


@helper
def _anchor(rng: Any, model: Model, room: Room, inside: Members, given: int) -> tuple[int, float]:
    """Draw a row, unless one is given, most likely where the background is thin. Return its log chance."""
    least = math.inf
    for i in range(inside.size):
        least = min(least, room.background[inside.rows[i]] + model.rows.unseen[inside.rows[i]])
    total = 0.0
    row = given
    for i in range(inside.size):
        own = _strangeness(model, room, inside.rows[i], least)
        total += own
        if given < 0 and rng.random() * total <= own:
            row = inside.rows[i]
    return row, math.log(_strangeness(model, room, row, least) / total) if row >= 0 else math.nan


@helper
def grow(rng: Any, model: Model, state: State, room: Room, by_row: ByRow) -> bool:
    """Propose other rows for a small component, its birth or its death. Tell whether that was accepted."""
    shape = model.shape
    n = model.rows.n
    count = state.count[0]
    kind = pick(rng, 3)
    k = _choose(rng, model, state, room, kind)
    if k < 0:
        return False
    inside = _set_background(model, state, room, by_row, k)
    old = members_of(model, state, k, k, row_list(model, room, FIRST))
    anchor = -1 if kind == BIRTH else old.rows[pick(rng, old.size)]
    of_anchor = 0.0
    if kind != REGROUP:
        anchor, of_anchor = _anchor(rng, model, room, inside, anchor)
    if anchor < 0 or model.rows.known[anchor] >= 0:
        return False
    marks = row_list(model, room, SIDES)
    for i in range(n):
        marks[i] = state.labels[i] == k or i == anchor
    others = count if kind == BIRTH else count - 1
    copy(state.proposal, state.components, count * width(shape))
    component = component_at(shape, state.proposal, k)

    log_ratio = 0.0
    if kind == BIRTH:
        log_ratio -= log_normal(rng, shape, room.white, True)
    else:
        logit = component[scalars(shape)] - _log_rest(model, state, k)
        log_ratio -= log_joint(model, state, old, component, room.white, False, room.work)
        log_ratio -= _of_rows_and_weight(model, state, room, old, inside, others, logit)
    needed = 0.0
    if kind == DEATH:
        log_ratio += (
            log_normal(rng, shape, room.white, False)
            - _log_odds_of_birth(model, state, others, old)
            + of_anchor
        )
        _reweigh(model, state, k, -math.inf)
        copy(component, component_at(shape, state.proposal, others), width(shape))
        needed = threshold(rng, model, state, others)
        if not needed < log_ratio:  # the scan's probability can only make it worse
            return False

    start_side(model, state, room.work, anchor)
    for i in range(old.size if kind == REGROUP else 0):
        if old.rows[i] != anchor:
            log_chance(state, shape.p, room.work, after(model.rows.guide, old.rows[i] * shape.p), 0.0)
            add_row(model, state, room.work, model.rows.weight[old.rows[i]])
    of_scan = _scan(rng, model, state, room, inside, marks, anchor, kind)
    if math.isnan(of_scan) or (kind == REGROUP and of_scan == 0):  # too large, or unchanged
        return False

    if kind == DEATH:
        log_ratio += of_scan
        for i in range(old.size):
            marks[old.rows[i]] = 0
    else:
        new = on_side(model, inside, marks, 1, row_list(model, room, SECOND))
        concentration = state.numbers[model.slots.concentration]
        logit = math.log(rng.standard_gamma(concentration + new.weight))
        logit -= math.log(rng.standard_gamma(others * concentration + inside.weight - new.weight))
        log_ratio += log_joint(model, state, new, component, room.white, True, room.work) - of_scan
        log_ratio += _of_rows_and_weight(model, state, room, new, inside, others, logit)
        if kind == BIRTH:
            log_ratio += _log_odds_of_birth(model, state, others, new) - of_anchor
        _reweigh(model, state, k, logit)
        needed = threshold(rng, model, state, others + 1)
    if not needed < log_ratio < math.inf:
        return False

    room.tally[count] = 0
    _relabel(rng, model, state, room, by_row, k, marks)
    if kind == DEATH:
        _remove(model, state, room, k)
    state.count[0] = others if kind == DEATH else others + 1
    copy(state.components, state.proposal, state.count[0] * width(shape))
    return True
