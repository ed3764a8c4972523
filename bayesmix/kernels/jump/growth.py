"""Births and deaths of a small component with its rows, against the background of all the others.

It may take rows from any of the others, and gives them back when it dies. The others stay as they are, so a
row is weighed against the family's own density, tails and all.
"""

import math
from typing import Any

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import log_joint
from bayesmix.kernels.jump.laws import log_beta, log_expit
from bayesmix.kernels.jump.predictive import WEIGHT, add_row, log_chance, start_side
from bayesmix.kernels.jump.proposals import (
    FIRST,
    SIDES,
    Room,
    accept,
    log_normal,
    members_of,
    on_side,
    pick,
    prepare,
    row_list,
    threshold,
)
from bayesmix.kernels.jump.state import (
    NOISE_LOGIT,
    Members,
    Model,
    State,
    component_at,
    scalars,
    volume_of,
    width,
)
from bayesmix.kernels.jump.volumes import from_prior
from bayesmix.kernels.linalg.loops import copy
from bayesmix.kernels.sweep.arguments import ByRow

MAX_ROWS = 60  # of a small component; a larger one changes the background too much for it to stay
STRANGENESS = 0.4  # the power of a row's inverse density in its chance to be an anchor; 1 would pick one row
MAX_LOG_ODDS = 300.0  # so that they stay finite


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
def _gather(
    rng: Any, model: Model, state: State, room: Room, inside: Members, anchor: int, volume: float, draw: bool
) -> float:
    """Visit each row once, and return the log probability that those marked join the anchor.

    The marks are first drawn if `draw`. The result is NaN if the component is not small.
    """
    rows = model.rows
    marks = row_list(model, room, SIDES)
    side = room.work
    start_side(model, state, side, anchor, volume)
    marks[anchor] = 1
    size = 1
    at = pick(rng, inside.size)
    probability = 1.0
    for _ in range(inside.size):
        at = at + 1 if at + 1 < inside.size else 0
        row = inside.rows[at]
        if rows.known[row] >= 0 or row == anchor:
            continue
        log_odds = log_chance(model, state, side, row, False) - room.background[row] - rows.unseen[row]
        odds = math.exp(min(log_odds, MAX_LOG_ODDS)) / max(inside.weight - side[WEIGHT], 1.0)
        if draw:
            marks[row] = rng.random() * (1 + odds) < odds
        probability *= (odds if marks[row] else 1.0) / (1 + odds)
        if marks[row]:
            add_row(model, state, side, rows.weight[row])
            size += 1
            if size > MAX_ROWS:
                return math.nan
    return math.log(probability)


@helper
def _log_odds_of_birth(
    model: Model, state: State, room: Room, own: Members, inside: Members, others: int, logit: float
) -> float:
    """Return what K, the weights, the background and a death's choices add to a birth's log odds.

    `others` counts the other components, and `logit` is the log of the newborn's weight over theirs.
    """
    concentration = state.numbers[model.slots.concentration]
    log_mass = after(state.numbers, model.slots.log_mass)
    rest = inside.weight - own.weight
    total = log_mass[others + 1] - log_mass[others] - log_beta(concentration, others * concentration)
    total += math.log((others + 1 - model.shape.classes) / ((others + 1) * own.size))
    total += log_beta(concentration + own.weight, others * concentration + rest)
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


@inline
def _mark(model: Model, state: State, room: Room, k: int) -> Pointer:
    marks = row_list(model, room, SIDES)
    for i in range(model.rows.n):
        marks[i] = state.labels[i] == k
    return marks


@inline
def _birth(rng: Any, model: Model, state: State, room: Room, by_row: ByRow) -> bool:
    shape = model.shape
    count = state.count[0]
    inside = _set_background(model, state, room, by_row, count)
    anchor, of_anchor = _anchor(rng, model, room, inside, -1)
    if anchor < 0 or model.rows.known[anchor] >= 0:
        return False
    marks = _mark(model, state, room, count)
    volume = from_prior(rng, model, state)
    log_odds = -_gather(rng, model, state, room, inside, anchor, volume, True) - of_anchor
    if math.isnan(log_odds):
        return False
    own = on_side(model, inside, marks, 1, row_list(model, room, FIRST))
    concentration = state.numbers[model.slots.concentration]
    logit = math.log(rng.standard_gamma(concentration + own.weight))
    logit -= math.log(rng.standard_gamma(count * concentration + inside.weight - own.weight))
    newborn = component_at(shape, state.proposal, count)
    volume_of(shape, newborn)[0] = volume
    log_odds -= log_normal(rng, shape, room.white, True)
    log_odds += log_joint(model, state, own, newborn, room.white, True, room.work, False)
    log_odds += _log_odds_of_birth(model, state, room, own, inside, count, logit)
    _reweigh(model, state, count, logit)
    if not threshold(rng, model, state, count + 1) < log_odds < math.inf:
        return False
    for i in range(own.size):
        state.labels[own.rows[i]] = count
    accept(model, state, room, count + 1)
    return True


@inline
def _other(rng: Any, state: State, by_row: ByRow, k: int, row: int) -> int:
    """Draw a row's component from among those that are not k."""
    level = rng.random() * _share_of_others(state, by_row, k, row)
    label = k
    for j in range(state.count[0]):
        if j != k and level >= 0:
            label = j
            level -= by_row.membership[0, j, row]
    return label


@inline
def _death(rng: Any, model: Model, state: State, room: Room, by_row: ByRow) -> bool:
    shape = model.shape
    last = state.count[0] - 1
    k = pick(rng, last + 1)
    if k < shape.classes or not 0 < room.tally[k] <= MAX_ROWS:
        return False
    inside = _set_background(model, state, room, by_row, k)
    own = members_of(model, state.labels, k, k, row_list(model, room, FIRST))
    anchor, of_anchor = _anchor(rng, model, room, inside, own.rows[pick(rng, own.size)])
    gone = component_at(shape, state.components, k)
    logit = gone[scalars(shape)] - _log_rest(model, state, k)
    log_odds = log_joint(model, state, own, gone, room.white, False, room.work, False)
    log_odds -= log_normal(rng, shape, room.white, False) + of_anchor
    log_odds += _log_odds_of_birth(model, state, room, own, inside, last, logit)
    _reweigh(model, state, k, -math.inf)
    copy(component_at(shape, state.proposal, k), component_at(shape, state.proposal, last), width(shape))
    level = threshold(rng, model, state, last)
    if not level < -log_odds:  # the probability of gathering the same rows can only make it worse
        return False
    _mark(model, state, room, k)
    log_odds -= _gather(rng, model, state, room, inside, anchor, volume_of(shape, gone)[0], False)
    if not level < -log_odds < math.inf:
        return False
    for i in range(model.rows.n):
        label = _other(rng, state, by_row, k, i) if state.labels[i] == k else state.labels[i]
        state.labels[i] = k if label == last else label
    accept(model, state, room, last)
    return True


@helper
def grow(rng: Any, model: Model, state: State, room: Room, by_row: ByRow) -> bool:
    """Propose the birth or the death of a small component, and tell whether that was accepted."""
    more = rng.random() < 0.5
    if not prepare(model, state, more):
        return False
    return _birth(rng, model, state, room, by_row) if more else _death(rng, model, state, room, by_row)
