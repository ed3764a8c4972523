"""Splits and merges of components that overlap, with the labels summed out.

Where a component lies within another, the rows say little about which is theirs, and to allocate them is a
waste. Here the newborn is drawn near its parent, and the heir makes up the parent's centre and spread.

References
----------
Richardson and Green (1997), On Bayesian analysis of mixtures with an unknown number of components, JRSS B 59.
"""

import math
from typing import Any

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import map_by_prior, map_centre, map_spread
from bayesmix.kernels.jump.laws import log_beta
from bayesmix.kernels.jump.likelihood import of_mixture
from bayesmix.kernels.jump.prior import log_prior
from bayesmix.kernels.jump.proposals import Room, log_normal, pick, pick_two, prepare
from bayesmix.kernels.jump.state import (
    DF,
    PSI,
    Model,
    State,
    component_at,
    factor_of,
    scalars,
    volume_of,
    width,
)
from bayesmix.kernels.jump.volumes import from_prior
from bayesmix.kernels.linalg.loops import copy, invert_factor, invert_lower, times_transpose

SHARE_RANGE = 3.5  # in logs: the newborn takes from half of the weight down to 1.5% of it
MIN_CENTRE_ROWS = 0.5  # so that even a light newborn is drawn within its parent
HOPELESS = 40  # log odds, before the likelihood, that no merge of components that overlap could make up


@helper
def _pool(model: Model, state: State, own: Pointer, other: Pointer, share: float) -> None:
    """Give `own` the centre and the spread of its mixture with `other`. A negative share undoes one."""
    p = model.shape.p
    spread = state.scratch
    added = after(spread, p * p)
    times_transpose(spread, factor_of(model.shape, own), p)
    times_transpose(added, factor_of(model.shape, other), p)
    for i in range(p):
        for j in range(i + 1):
            between = (1 - share) * (other[i] - own[i]) * (other[j] - own[j])
            spread[i * p + j] += share * (added[i * p + j] - spread[i * p + j] + between)
    for i in range(p):
        own[i] += share * (other[i] - own[i])
    invert_factor(spread, p)
    invert_lower(factor_of(model.shape, own), spread, p)


@helper
def _log_odds_of_newborn(
    rng: Any, model: Model, state: State, room: Room, pair: Any, share: float, draw: bool
) -> float:
    """Return a newborn's log prior over its proposal. `pair` is its parent and itself, which `draw` sets.

    Its centre shows only in the third moments of the pair, and its spread in the fourth. So the rows hold it
    far more loosely than they would if they were its own.
    """
    shape = model.shape
    p = shape.p
    parent, newborn = pair
    information = model.rows.size * math.exp(parent[scalars(shape)]) * share**2
    rows = 2 * math.sqrt(information)
    whitener = factor_of(shape, room.work)
    times_transpose(whitener, factor_of(shape, parent), p)
    for j in range(p * p):
        whitener[j] = rows * whitener[j] + volume_of(shape, newborn)[0] * state.shared[PSI + j]
    total = -(p + 1) * invert_factor(whitener, p)
    if draw:
        log_normal(rng, shape, room.white, True)
    factor = factor_of(shape, newborn)
    total += map_by_prior(model, state, p, newborn, room.white, draw)
    total += map_spread(
        state, p, state.shared[DF] + rows, whitener, factor, factor_of(shape, room.white), draw
    )
    total += map_centre(
        p, max(information ** (1 / 3), MIN_CENTRE_ROWS), parent, factor, newborn, room.white, draw
    )
    return total + log_prior(model, state, newborn, room.work) - log_normal(rng, shape, room.white, False)


@helper
def _log_odds_of_heir(model: Model, state: State, room: Room, count: int, pair: Any, share: float) -> float:
    """Return the rest of a split's log odds, but for the likelihood. `pair` is the parent and the heir."""
    shape = model.shape
    parent, heir = pair
    concentration = state.numbers[model.slots.concentration]
    log_mass = after(state.numbers, model.slots.log_mass)
    total = log_mass[count + 1] - log_mass[count] + math.log((count + 1 - shape.classes) / (count + 1))
    total += concentration * (parent[scalars(shape)] + math.log(share)) + math.log(SHARE_RANGE)
    total += (concentration - 1 - shape.p * (shape.p + 3) / 2) * math.log1p(-share)
    total -= log_beta(concentration, count * concentration)
    return total + log_prior(model, state, heir, room.work) - log_prior(model, state, parent, room.work)


@inline
def _split(rng: Any, model: Model, state: State, room: Room) -> float:
    """Make the proposal, and return its log ratio but for the likelihood."""
    shape = model.shape
    at = scalars(shape)
    count = state.count[0]
    k = pick(rng, count)
    share = math.exp(-SHARE_RANGE * rng.random()) / 2
    parent = component_at(shape, state.components, k)
    heir = component_at(shape, state.proposal, k)
    newborn = component_at(shape, state.proposal, count)
    volume_of(shape, newborn)[0] = from_prior(rng, model, state)
    log_odds = _log_odds_of_newborn(rng, model, state, room, (parent, newborn), share, True)
    _pool(model, state, heir, newborn, -share / (1 - share))
    heir[at] += math.log1p(-share)
    newborn[at] = parent[at] + math.log(share)
    return log_odds + _log_odds_of_heir(model, state, room, count, (parent, heir), share)


@inline
def _merge(rng: Any, model: Model, state: State, room: Room) -> float:
    shape = model.shape
    at = scalars(shape)
    last = state.count[0] - 1
    k, gone = pick_two(rng, last + 1)
    heir = component_at(shape, state.components, k)
    newborn = component_at(shape, state.components, gone)
    share = 1 / (1 + math.exp(heir[at] - newborn[at]))
    if gone < shape.classes or not math.exp(-SHARE_RANGE) < 2 * share < 1:
        return -math.inf
    parent = component_at(shape, state.proposal, k)
    _pool(model, state, parent, newborn, share)
    parent[at] -= math.log1p(-share)
    log_odds = _log_odds_of_newborn(rng, model, state, room, (parent, newborn), share, False)
    log_odds += _log_odds_of_heir(model, state, room, last, (parent, heir), share)
    copy(component_at(shape, state.proposal, gone), component_at(shape, state.proposal, last), width(shape))
    return -log_odds


@helper
def overlap(rng: Any, model: Model, state: State, room: Room, attempts: int) -> None:
    """Propose so many splits or merges. The labels must be drawn afresh afterwards."""
    level = of_mixture(model, state, state.components, state.count[0], model.rows.weight) if attempts else 0.0
    for _ in range(attempts):
        more = rng.random() < 0.5
        if not prepare(model, state, more):
            continue
        log_ratio = _split(rng, model, state, room) if more else _merge(rng, model, state, room)
        if not abs(log_ratio) < HOPELESS:
            continue
        count = state.count[0] + (1 if more else -1)
        proposed = of_mixture(model, state, state.proposal, count, model.rows.weight)
        if math.log(rng.random()) < log_ratio + proposed - level < math.inf:
            level = proposed
            state.count[0] = count
            copy(state.components, state.proposal, count * width(model.shape))
