"""The normal law's posterior predictive for a growing set of rows, a *side*. It guides the proposals."""

import math

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.state import DF, LOG_DET_PSI, PSI, Model, State
from bayesmix.kernels.linalg.loops import copy
from bayesmix.kernels.special.elementary import LOG_2PI

# A side's figures: then come its mean, a row's gap from it, that times the precision, and the precision.
WEIGHT, LOG_DET, LEVEL, DISTANCE, MEAN = range(5)
MIN_SHRINKAGE = 1e-12  # of a determinant, which rounding could make negative


@inline
def side_size(p: int) -> int:
    return MEAN + p * (3 + p)


@inline
def _set_level(model: Model, state: State, side: Pointer) -> None:
    """Work out the part of the log of a row's chance that does not depend on the row."""
    p = model.shape.p
    weight = side[WEIGHT]
    sharpness = (state.shared[DF] + weight - p / 2) * weight / (weight + 1)
    side[LEVEL] = p / 2 * (math.log(sharpness) - LOG_2PI) - side[LOG_DET] / 2
    side[LEVEL] += math.log(weight + state.numbers[model.slots.concentration])


@inline
def start_side(model: Model, state: State, side: Pointer, row: int) -> None:
    p = model.shape.p
    side[WEIGHT] = model.rows.weight[row]
    side[LOG_DET] = state.shared[LOG_DET_PSI]
    copy(after(side, MEAN), after(model.rows.guide, row * p), p)
    copy(after(side, MEAN + 3 * p), after(state.shared, PSI + p * p), p * p)
    _set_level(model, state, side)


@inline
def log_chance(state: State, p: int, side: Pointer, row: Pointer, held: float) -> float:
    """Return the log of a row's predictive density times the side's weight.

    If the side has `held` of its weight from this row, the result is roughly that without it.
    """
    gap = after(side, MEAN + p)
    pulled = after(gap, p)
    precision = after(pulled, p)
    for j in range(p):
        gap[j] = row[j] - side[MEAN + j]
    distance = 0.0
    for i in range(p):
        entry = 0.0
        for j in range(p):
            entry += precision[i * p + j] * gap[j]
        pulled[i] = entry
        distance += entry * gap[i]
    side[DISTANCE] = distance
    weight = side[WEIGHT]
    if held:
        shrinkage = max(1 - distance * weight * held / (weight - held), MIN_SHRINKAGE)
        return side[LEVEL] + (state.shared[DF] + weight - held - 1) / (2 * held) * math.log(shrinkage)
    return side[LEVEL] - (state.shared[DF] + weight) / 2 * math.log(1 + distance * weight / (weight + 1))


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
