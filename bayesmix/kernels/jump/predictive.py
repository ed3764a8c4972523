"""The normal law's posterior predictive for a growing set of rows, a *side*. It guides the proposals."""

import math

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import moments
from bayesmix.kernels.jump.state import DF, LOG_DET_PSI, PSI, Members, Model, State
from bayesmix.kernels.linalg.loops import copy, multiply
from bayesmix.kernels.special.elementary import LOG_2PI

# A side's figures: then come its mean, a row's gap from it, that times the precision, and the precision.
WEIGHT, LOG_DET, LEVEL, DISTANCE, MEAN = range(5)
MIN_SHRINKAGE = 1e-12  # of a determinant, which rounding could make negative


@inline
def side_size(p: int) -> int:
    return MEAN + p * (3 + p)


@inline
def _level(model: Model, state: State, weight: float, log_det: float) -> float:
    """Return the part of the log of a row's chance that does not depend on the row."""
    p = model.shape.p
    sharpness = (state.shared[DF] + weight - p / 2) * weight / (weight + 1)
    level = p / 2 * (math.log(sharpness) - LOG_2PI) - log_det / 2
    return level + math.log(weight + state.numbers[model.slots.concentration])


@inline
def _set_level(model: Model, state: State, side: Pointer) -> None:
    side[LEVEL] = _level(model, state, side[WEIGHT], side[LOG_DET])


@helper
def start_side(model: Model, state: State, side: Pointer, row: int, volume: float) -> None:
    """Make a side of one row."""
    p = model.shape.p
    side[WEIGHT] = model.rows.weight[row]
    side[LOG_DET] = state.shared[LOG_DET_PSI] + p * math.log(volume)
    copy(after(side, MEAN), after(model.rows.guide, row * p), p)
    for j in range(p * p):
        side[MEAN + 3 * p + j] = state.shared[PSI + p * p + j] / volume
    _set_level(model, state, side)


@helper
def fill_side(model: Model, state: State, side: Pointer, members: Members, volume: float) -> None:
    """Make a side of these rows."""
    p = model.shape.p
    whitener = after(state.scratch, p * p)
    side[WEIGHT] = members.weight
    side[LOG_DET] = -2 * moments(model, state, members, volume, after(side, MEAN), whitener)
    multiply(after(side, MEAN + 3 * p), whitener, whitener, p, p, p)
    _set_level(model, state, side)


@inline
def log_chance(model: Model, state: State, side: Pointer, row: int, held: bool) -> float:
    """Return the log of a row's predictive density times the side's weight.

    If the row is `held` by the side, both are those of the side without it.
    """
    p = model.shape.p
    cells = after(model.rows.guide, row * p)
    gap = after(side, MEAN + p)
    pulled = after(gap, p)
    precision = after(pulled, p)
    for j in range(p):
        gap[j] = cells[j] - side[MEAN + j]
    distance = 0.0
    for i in range(0, p - 1, 2):  # two sums at a time, which do not wait for each other
        first = second = 0.0
        for j in range(p):
            first += precision[i * p + j] * gap[j]
            second += precision[i * p + p + j] * gap[j]
        pulled[i] = first
        pulled[i + 1] = second
        distance += first * gap[i] + second * gap[i + 1]
    if p % 2:
        last = 0.0
        for j in range(p):
            last += precision[(p - 1) * p + j] * gap[j]
        pulled[p - 1] = last
        distance += last * gap[p - 1]
    side[DISTANCE] = distance
    weight = side[WEIGHT]
    level = side[LEVEL]
    if held:
        own = model.rows.weight[row]
        stretch = weight / (weight - own)
        shrinkage = max(1 - own * stretch * distance, MIN_SHRINKAGE)
        weight -= own
        distance *= stretch**2 / shrinkage
        level = _level(model, state, weight, side[LOG_DET] + math.log(shrinkage))
    return level - (state.shared[DF] + weight) / 2 * math.log(1 + distance * weight / (weight + 1))


@helper
def add_row(model: Model, state: State, side: Pointer, weight: float) -> None:
    """Add the row whose chance was the last to be worked out. A negative weight takes it away."""
    p = model.shape.p
    gap = after(side, MEAN + p)
    pulled = after(gap, p)
    precision = after(pulled, p)
    share = weight / (side[WEIGHT] + weight)
    growth = 1 + side[WEIGHT] * share * side[DISTANCE]
    shrink = side[WEIGHT] * share / growth
    for i in range(p):
        side[MEAN + i] += share * gap[i]
        for j in range(p):
            precision[i * p + j] -= shrink * pulled[i] * pulled[j]
    side[LOG_DET] += math.log(growth)
    side[WEIGHT] += weight
    _set_level(model, state, side)
