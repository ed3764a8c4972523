"""The components' volumes, each of which multiplies Psi in its own spread's law.

Where the spreads have no `PooledWishart` law, every volume is 1.
"""

import math
from typing import Any, NamedTuple

from bayesmix._backend.lanes import Pointer, after, get
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.chart import scatter
from bayesmix.kernels.jump.state import DF, PSI, Members, Model, State, component_at, factor_of, volume_of
from bayesmix.kernels.linalg.loops import invert_factor, invert_lower, lower_times
from bayesmix.kernels.linalg.pooling import SHARED_EXCESS
from bayesmix.kernels.special.elementary import LOG_2PI

REFINEMENTS = 2  # of the search for a volume's mode, after which it is well within one sd
MIN_SCATTER = 1e-12  # relative to Psi, for rows that are tied


class LogNormal(NamedTuple):
    mean: float
    sd: float


@inline
def _prior(model: Model, state: State) -> tuple[float, float]:
    return get(after(state.numbers, model.slots.volume), 2)


@inline
def from_prior(rng: Any, model: Model, state: State) -> float:
    shape, rate = _prior(model, state)
    return rng.standard_gamma(shape) / rate if model.slots.strength >= 0 else 1.0


@helper
def _whitened_trace(state: State, p: int, whitener: Pointer) -> float:
    """Return the trace of ``whitener Psi whitener'``. The last matrix of `scratch` is overwritten."""
    half = after(state.scratch, 2 * p * p)
    lower_times(half, whitener, after(state.shared, PSI), p)
    total = 0.0
    for j in range(p * p):
        total += half[j] * whitener[j]
    return total


@inline
def _rescale_psi(rng: Any, model: Model, state: State) -> float:
    """Propose to multiply Psi by a number and divide all volumes by it, to which the spreads are blind."""
    p = model.shape.p
    shape, rate = _prior(model, state)
    count = state.count[0]
    of_psi = of_volumes = 0.0
    for j in range(p):
        of_psi += state.shared[PSI + j * p + j] / (state.shared[DF] * state.numbers[model.slots.typical + j])
    for k in range(count):
        of_volumes += volume_of(model.shape, component_at(model.shape, state.components, k))[0]
    half_df = (p + SHARED_EXCESS) / 2
    step = 2 * rng.standard_normal() / math.sqrt(half_df * p + count * shape)
    gain = (half_df * p - count * shape) * step
    gain -= half_df * of_psi * math.expm1(step) + rate * of_volumes * math.expm1(-step)
    return math.exp(step) if math.log(rng.random()) < gain else 1.0


@helper
def update_volumes(rng: Any, model: Model, state: State) -> None:
    """Draw each volume given its spread and Psi."""
    p = model.shape.p
    shape, rate = _prior(model, state)
    multiple = _rescale_psi(rng, model, state)
    for j in range(p * p):
        state.shared[PSI + j] *= multiple
    for k in range(state.count[0]):
        component = component_at(model.shape, state.components, k)
        invert_lower(state.scratch, factor_of(model.shape, component), p)
        drawn = rng.standard_gamma(shape + state.shared[DF] * p / 2)
        volume_of(model.shape, component)[0] = drawn / (rate + _whitened_trace(state, p, state.scratch) / 2)


@helper
def given_rows(model: Model, state: State, members: Members, work: Pointer) -> LogNormal:
    """Return roughly the law of the volume of a normal component that holds these rows.

    The mode solves a quadratic if their scatter is a multiple of Psi. That multiple is found by iteration.
    """
    if model.slots.strength < 0:
        return LogNormal(0.0, 1.0)
    p = model.shape.p
    shape, rate = _prior(model, state)
    own = factor_of(model.shape, work)
    scatter(model, state, members, work, own)
    rising = shape + state.shared[DF] * p / 2
    falling = (state.shared[DF] + max(members.weight - 1, 0.0)) * p / 2
    multiple = 0.0
    for j in range(p * p):
        multiple += own[j] * state.shared[PSI + p * p + j] / p
    volume = 1.0
    for refinement in range(REFINEMENTS + 1):
        if refinement:
            for j in range(p * p):
                state.scratch[j] = own[j] + volume * state.shared[PSI + j]
            invert_factor(state.scratch, p)
            multiple = p / _whitened_trace(state, p, state.scratch) - volume
        multiple = max(multiple, MIN_SCATTER)
        linear = falling - rising + rate * multiple
        root = math.sqrt(linear**2 + 4 * rate * rising * multiple)
        volume = 2 * rising * multiple / (root + linear) if linear > 0 else (root - linear) / (2 * rate)
    precision = rate * volume + falling * volume * multiple / (volume + multiple) ** 2
    return LogNormal(math.log(volume), precision**-0.5)


@inline
def _log_density(model: Model, state: State, law: LogNormal, white: float) -> float:
    """Return the prior's log density of a volume's standard score under `law`."""
    shape, rate = _prior(model, state)
    log = law.mean + law.sd * white + math.log(rate)
    return shape * log - math.exp(log) - math.lgamma(shape) + math.log(law.sd)


@helper
def divide_volume(rng: Any, model: Model, state: State, laws: Any, components: Any, split: bool) -> float:
    """Set the volumes after a split, or else after a merge, and return their part of the split's log odds.

    `laws` are the parent's, the heir's and the newborn's. `components` are the heir, which is also the
    parent and keeps its standard score, and the newborn.
    """
    if model.slots.strength < 0:
        volume_of(model.shape, components[1])[0] = 1.0
        return 0.0
    heir = volume_of(model.shape, components[0])
    newborn = volume_of(model.shape, components[1])
    before = laws[0] if split else laws[1]
    afterwards = laws[1] if split else laws[0]
    kept = (math.log(heir[0]) - before.mean) / before.sd
    heir[0] = math.exp(afterwards.mean + afterwards.sd * kept)
    if split:
        newborn[0] = math.exp(laws[2].mean + laws[2].sd * rng.standard_normal())
    fresh = (math.log(newborn[0]) - laws[2].mean) / laws[2].sd
    total = _log_density(model, state, laws[1], kept) - _log_density(model, state, laws[0], kept)
    return total + _log_density(model, state, laws[2], fresh) + (fresh**2 + LOG_2PI) / 2
