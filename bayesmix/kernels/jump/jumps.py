"""Moves that change the number of components: splits and merges, and births and deaths of empty components.

A split leaves an *heir*, which keeps the parent's white coordinates, and a *newborn*. The heir is the known
class if there is one, and else the larger. A birth is a split that gives the newborn no rows.

References
----------
Richardson and Green (1997), On Bayesian analysis of mixtures with an unknown number of components, JRSS B 59.
"""

import math
from typing import Any

from bayesmix._backend.lanes import after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.allocation import Start, allocate
from bayesmix.kernels.jump.chart import log_joint
from bayesmix.kernels.jump.laws import log_beta
from bayesmix.kernels.jump.proposals import (
    FIRST,
    SECOND,
    SIDES,
    Room,
    accept,
    log_normal,
    members_of,
    on_side,
    pick,
    pick_two,
    prepare,
    row_list,
    threshold,
)
from bayesmix.kernels.jump.state import Members, Model, Shape, State, component_at, scalars, volume_of, width
from bayesmix.kernels.jump.volumes import LogNormal, divide_volume, from_prior, given_rows
from bayesmix.kernels.linalg.loops import copy


@helper
def _log_odds_of_weights(model: Model, state: State, count: int, parts: Any, log_weights: Any) -> float:
    """Return the part of a split's log odds that comes from K, the weights and the labels' prior.

    `count` is K before the split. `parts` are the heir's rows and the newborn's, and `log_weights` theirs and
    the parent's.
    """
    concentration = state.numbers[model.slots.concentration]
    log_mass = after(state.numbers, model.slots.log_mass)
    total = log_mass[count + 1] - log_mass[count] + math.log(count + 1 - model.shape.classes)
    total += concentration * log_weights[2] - log_beta(concentration, count * concentration)
    total += log_beta(concentration + parts[0].weight, concentration + parts[1].weight)
    for s in range(2):
        total += (parts[s].size - parts[s].weight) * (log_weights[s] - log_weights[2])
    return total


@helper
def _divide(rng: Any, model: Model, state: State, k: int, parts: Any) -> float:
    """Share a component's weight with a new last one in the proposal, and return `_log_odds_of_weights`."""
    shape = model.shape
    concentration = state.numbers[model.slots.concentration]
    kept = rng.standard_gamma(concentration + parts[0].weight)
    given = rng.standard_gamma(concentration + parts[1].weight)
    parent = component_at(shape, state.components, k)[scalars(shape)]
    heir = parent + math.log(kept / (kept + given))
    newborn = parent + math.log(given / (kept + given))
    component_at(shape, state.proposal, k)[scalars(shape)] = heir
    component_at(shape, state.proposal, state.count[0])[scalars(shape)] = newborn
    return _log_odds_of_weights(model, state, state.count[0], parts, (heir, newborn, parent))


@helper
def _unite(model: Model, state: State, k: int, gone: int, parts: Any) -> float:
    """Undo `_divide`, and return the same odds. The last component takes the place of the one gone."""
    shape = model.shape
    last = state.count[0] - 1
    heir = component_at(shape, state.components, k)[scalars(shape)]
    newborn = component_at(shape, state.components, gone)[scalars(shape)]
    parent = max(heir, newborn) + math.log1p(math.exp(-abs(heir - newborn)))
    component_at(shape, state.proposal, k)[scalars(shape)] = parent
    copy(component_at(shape, state.proposal, gone), component_at(shape, state.proposal, last), width(shape))
    return _log_odds_of_weights(model, state, last, parts, (heir, newborn, parent))


@helper
def _accept_more(model: Model, state: State, room: Room, newborn: Members) -> None:
    for i in range(newborn.size):
        state.labels[newborn.rows[i]] = state.count[0]
    accept(model, state, room, state.count[0] + 1)


@helper
def _accept_fewer(model: Model, state: State, room: Room, k: int, gone: int) -> None:
    last = state.count[0] - 1
    for i in range(model.rows.n):
        label = k if state.labels[i] == gone else state.labels[i]
        state.labels[i] = gone if label == last else label
    accept(model, state, room, last)


@inline
def _log_odds_of_choice(count: int, whole: Members, parts: Any) -> float:
    """Compare the chances of choosing two components and a row of each, and one component and two rows."""
    return math.log(whole.size * (whole.size - 1) / ((count + 1) * parts[0].size * parts[1].size))


@inline
def _volume_laws(model: Model, state: State, room: Room, of_whole: LogNormal, parts: Any) -> Any:
    return (
        of_whole,
        given_rows(model, state, parts[0], room.work),
        given_rows(model, state, parts[1], room.work),
    )


@inline
def _split(rng: Any, model: Model, state: State, room: Room, careful: bool) -> None:
    shape = model.shape
    count = state.count[0]
    k = pick(rng, count)
    if room.tally[k] < 2:
        return
    whole = members_of(model, state.labels, k, k, room.lists)
    first, second = pick_two(rng, whole.size)
    anchors = whole.rows[first], whole.rows[second]
    if model.rows.known[anchors[1]] >= 0:
        return
    sides = row_list(model, room, SIDES)
    law = given_rows(model, state, whole, room.work)
    log_odds = -allocate(rng, model, state, room, whole, Start(anchors, math.exp(law.mean), careful), True)
    parts = (
        on_side(model, whole, sides, 0, row_list(model, room, FIRST)),
        on_side(model, whole, sides, 1, row_list(model, room, SECOND)),
    )
    if k >= shape.classes and parts[1].size > parts[0].size:
        parts = parts[1], parts[0]
    heir = component_at(shape, state.proposal, k)
    newborn = component_at(shape, state.proposal, count)
    log_odds -= log_joint(model, state, whole, heir, room.white, False, room.work, careful)
    log_odds += divide_volume(
        rng, model, state, _volume_laws(model, state, room, law, parts), (heir, newborn), True
    )
    log_odds += log_joint(model, state, parts[0], heir, room.white, True, room.work, careful)
    log_odds -= log_normal(rng, shape, room.fresh, True)
    log_odds += log_joint(model, state, parts[1], newborn, room.fresh, True, room.work, careful)
    log_odds += _divide(rng, model, state, k, parts) + _log_odds_of_choice(count, whole, parts)
    if not threshold(rng, model, state, count + 1) < log_odds < math.inf:
        return
    _accept_more(model, state, room, parts[1])


@inline
def _merge(rng: Any, model: Model, state: State, room: Room, careful: bool) -> None:
    shape = model.shape
    count = state.count[0] - 1
    k, gone = pick_two(rng, count + 1)
    second = gone
    if gone < shape.classes or not (room.tally[k] and room.tally[gone]):
        return
    whole = members_of(model, state.labels, k, gone, room.lists)
    parts = (
        members_of(model, state.labels, k, k, row_list(model, room, FIRST)),
        members_of(model, state.labels, gone, gone, row_list(model, room, SECOND)),
    )
    anchors = parts[0].rows[pick(rng, parts[0].size)], parts[1].rows[pick(rng, parts[1].size)]
    if k >= shape.classes and parts[1].size > parts[0].size:
        parts = parts[1], parts[0]
        k, gone = gone, k
    heir = component_at(shape, state.proposal, k)
    newborn = component_at(shape, state.proposal, gone)
    log_odds = log_joint(model, state, parts[1], newborn, room.fresh, False, room.work, careful)
    log_odds -= log_normal(rng, shape, room.fresh, False)
    log_odds += log_joint(model, state, parts[0], heir, room.white, False, room.work, careful)
    law = given_rows(model, state, whole, room.work)
    log_odds += divide_volume(
        rng, model, state, _volume_laws(model, state, room, law, parts), (heir, newborn), False
    )
    log_odds -= log_joint(model, state, whole, heir, room.white, True, room.work, careful)
    log_odds += _unite(model, state, k, gone, parts) + _log_odds_of_choice(count, whole, parts)
    level = threshold(rng, model, state, count)
    if not level < -log_odds < math.inf:  # the allocation's probability can only make it worse
        return
    sides = row_list(model, room, SIDES)
    for i in range(whole.size):
        sides[whole.rows[i]] = state.labels[whole.rows[i]] == second
    log_odds -= allocate(rng, model, state, room, whole, Start(anchors, math.exp(law.mean), careful), False)
    if not level < -log_odds:
        return
    _accept_fewer(model, state, room, k, gone)


@inline
def _empty(shape: Shape, state: State, room: Room) -> int:
    """Count the empty components that are no known class."""
    empty = 0
    for k in range(shape.classes, state.count[0]):
        empty += room.tally[k] == 0
    return empty


@inline
def _birth(rng: Any, model: Model, state: State, room: Room) -> None:
    shape = model.shape
    count = state.count[0]
    k = pick(rng, count)
    parts = members_of(model, state.labels, k, k, room.lists), Members(room.lists, 0, 0.0)
    newborn = component_at(shape, state.proposal, count)
    volume_of(shape, newborn)[0] = from_prior(rng, model, state)
    log_odds = _divide(rng, model, state, k, parts) - math.log(_empty(shape, state, room) + 1)
    log_odds -= log_normal(rng, shape, room.fresh, True)
    log_odds += log_joint(model, state, parts[1], newborn, room.fresh, True, room.work, False)
    if threshold(rng, model, state, count + 1) < log_odds < math.inf:
        _accept_more(model, state, room, parts[1])


@inline
def _death(rng: Any, model: Model, state: State, room: Room) -> None:
    shape = model.shape
    count = state.count[0]
    empty = _empty(shape, state, room)
    if not empty:
        return
    gone = shape.classes - 1
    for _ in range(1 + pick(rng, empty)):
        gone += 1
        while room.tally[gone]:
            gone += 1
    k = (gone + 1 + pick(rng, count - 1)) % count
    parts = members_of(model, state.labels, k, k, room.lists), Members(room.lists, 0, 0.0)
    newborn = component_at(shape, state.proposal, gone)
    log_odds = log_joint(model, state, parts[1], newborn, room.fresh, False, room.work, False)
    log_odds -= log_normal(rng, shape, room.fresh, False) + math.log(empty)
    log_odds += _unite(model, state, k, gone, parts)
    if threshold(rng, model, state, count - 1) < -log_odds:
        _accept_fewer(model, state, room, k, gone)


@helper
def jump(rng: Any, model: Model, state: State, room: Room, of_empty: bool, careful: bool) -> None:
    """Propose one component more or one fewer: an empty one if `of_empty`, and else by a split or a merge.

    A `careful` one takes longer over its proposal, as large clusters need where they overlap.
    """
    more = rng.random() < 0.5
    if not prepare(model, state, more):
        return
    if of_empty and more:
        _birth(rng, model, state, room)
    elif of_empty:
        _death(rng, model, state, room)
    elif more:
        _split(rng, model, state, room, careful)
    else:
        _merge(rng, model, state, room, careful)
