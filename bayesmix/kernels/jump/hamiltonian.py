"""Hamiltonian steps in all components at once, with the labels summed out.

A centre and a Cholesky factor form an affine map, and move by multiplication with one near the identity. Each
step is then in the component's own units, and the mass is about its number of rows, whatever K is. So nothing
has to be learnt again after a jump. The steps keep the group's right Haar measure.

References
----------
Kennedy and Rossi (1989), Classical mechanics on group manifolds and applications to hybrid Monte Carlo,
Nuclear Physics B 327.
"""

import math
from typing import Any

import numpy as np

from bayesmix._backend.lanes import Pointer, after, floats_in, keep_alive
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import WIDTH, law_at, log_expit, log_law
from bayesmix.kernels.jump.likelihood import add_gradient
from bayesmix.kernels.jump.prior import log_prior
from bayesmix.kernels.jump.state import (
    CENTRE,
    DF,
    FACTOR,
    NOISE,
    NOISE_LOGIT,
    PSI,
    SHAPES,
    SLANT,
    STEP,
    Model,
    Shape,
    State,
    component_at,
    factor_of,
    scalars,
    volume_of,
    width,
)
from bayesmix.kernels.linalg.loops import copy

# A mass may not depend on the position. So it is set by a blurred copy of the weights, which is held fixed.
BLUR = 0.3
MAX_ENERGY_ERROR = 1000.0  # past which a step counts as divergent, as in NUTS
MAX_RATIO = 10.0  # so that one wild gradient does not decide a mass


@inline
def _block(shape: Shape, j: int) -> int:
    """Tell which block of `tuning` a component's entry belongs to. The log weight has none."""
    if j >= scalars(shape):
        return FACTOR
    first_shape = shape.p + shape.slants
    return CENTRE if j < shape.p else SLANT if j < first_shape else SHAPES + j - first_shape


@inline
def _set_inverse_mass(
    model: Model, state: State, tuning: Pointer, rows: float, volume: float, inverse: Pointer
) -> None:
    shape = model.shape
    p = shape.p
    for j in range(scalars(shape)):
        of_prior = law_at(state.laws, j)[WIDTH] ** -2
        if j < p:  # a centre moves in units of the spread
            of_prior = max(of_prior * volume * state.shared[PSI + j * p + j] / state.shared[DF], 1.0)
        inverse[j] = 1 / (tuning[_block(shape, j)] * rows + of_prior)
    inverse[scalars(shape)] = 1 / (rows + state.numbers[model.slots.concentration] + BLUR**-2)
    of_factor = 1 / (tuning[FACTOR] * rows + state.shared[DF])
    for i in range(p):
        for j in range(i + 1):
            factor_of(shape, inverse)[i * p + j] = of_factor / 2 if i == j else of_factor


@helper
def _log_density(model: Model, state: State, blurred: Pointer, gradient: Pointer) -> float:
    """Return the log density of the proposal and set its gradient, whose last entry is the noise's."""
    shape = model.shape
    p = shape.p
    count = state.count[0]
    at = scalars(shape)
    concentration = state.numbers[model.slots.concentration]
    total = 0.0
    for k in range(count):
        component = component_at(shape, state.proposal, k)
        own = component_at(shape, gradient, k)
        total += log_prior(model, state, component, own)
        for j in range(p):  # the spread's measure over Haar's
            total += 2 * (p - j) * math.log(factor_of(shape, component)[j * p + j])
            factor_of(shape, own)[j * p + j] += 2 * (p - j)
        gap = (component[at] - blurred[k]) / BLUR
        total += concentration * component[at] - gap * gap / 2
        own[at] = concentration - gap / BLUR
    log_likelihood, outside = add_gradient(model, state, state.proposal, gradient)
    of_weights = 0.0
    for k in range(count):
        of_weights += component_at(shape, gradient, k)[at]
    for k in range(count):
        component = component_at(shape, state.proposal, k)
        own = component_at(shape, gradient, k)
        own[at] -= math.exp(component[at]) * of_weights
        for j in range(p):
            own[j] *= factor_of(shape, component)[j * p + j]
            for i in range(j + 1, p):
                own[j] += own[i] * factor_of(shape, component)[i * p + j]
    if shape.outside:
        logit = state.shared[NOISE_LOGIT]
        value, slope = log_law(state.laws, at + p, logit)
        total += value
        gradient[count * width(shape)] = slope + outside - model.rows.size * math.exp(log_expit(logit))
    return total + log_likelihood


@inline
def _turn(shape: Shape, component: Pointer, move: Pointer, row: Pointer) -> None:
    """Multiply the affine map by the Cayley transform of the move, whose negative undoes it exactly."""
    p = shape.p
    factor = factor_of(shape, component)
    turn = factor_of(shape, move)
    for i in range(p):
        for j in range(i, -1, -1):
            entry = factor[i * p + j]
            for m in range(j + 1, i + 1):
                entry += row[m] * turn[m * p + j] / 2
            row[j] = entry / (1 - turn[j * p + j] / 2)
            component[i] += row[j] * move[j]
            factor[i * p + j] = 2 * row[j] - factor[i * p + j]


@inline
def _drift(shape: Shape, state: State, move: Pointer) -> None:
    count = state.count[0]
    at = scalars(shape)
    total = 0.0
    for k in range(count):
        component = component_at(shape, state.proposal, k)
        own = component_at(shape, move, k)
        _turn(shape, component, own, state.scratch)
        for j in range(shape.p, at + 1):
            component[j] += own[j]
        total += math.exp(component[at])
    for k in range(count):
        component_at(shape, state.proposal, k)[at] -= math.log(total)
    state.shared[NOISE_LOGIT] += move[count * width(shape)]


@inline
def _record(shape: Shape, count: int, gradient: Pointer, inverse: Pointer, record: Pointer) -> None:
    p = shape.p
    for k in range(count):
        for j in range(width(shape)):
            block = _block(shape, j)
            entries = p * (p + 1) // 2 if block == FACTOR else 1 if block >= SHAPES else p
            at = k * width(shape) + j
            if j != scalars(shape):
                record[block] += min(gradient[at] ** 2 * inverse[at], MAX_RATIO) / (count * entries)
    last = count * width(shape)
    record[NOISE] += min(gradient[last] ** 2 * inverse[last], MAX_RATIO)


@helper
def hamiltonian_step(
    rng: Any, model: Model, state: State, steps: int, tuning: Pointer, record: Pointer
) -> bool:
    """Make a trajectory of about so many leapfrog steps, and tell whether it diverged."""
    shape = model.shape
    count = state.count[0]
    size = count * width(shape) + 1
    memory = np.zeros(4 * size + count)
    inverse = floats_in(memory)  # the inverse mass, which is 0 for entries that never move
    momentum = after(inverse, size)
    gradient = after(momentum, size)
    move = after(gradient, size)
    blurred = after(move, size)
    copy(state.proposal, state.components, size - 1)
    for k in range(count):
        blurred[k] = component_at(shape, state.components, k)[scalars(shape)] + BLUR * rng.standard_normal()
        rows = model.rows.size * math.exp(blurred[k])
        volume = volume_of(shape, component_at(shape, state.components, k))[0]
        _set_inverse_mass(model, state, tuning, rows, volume, component_at(shape, inverse, k))
    inverse[size - 1] = shape.outside / (tuning[NOISE] * model.rows.size + 1)
    logit = state.shared[NOISE_LOGIT]

    gain = -_log_density(model, state, blurred, gradient)
    _record(shape, count, gradient, inverse, record)
    step = tuning[STEP] * math.exp(0.5 - 1.5 * rng.random() ** 2)  # now and then short, for a sharp edge
    for j in range(size):
        if inverse[j]:
            normal = rng.standard_normal()
            gain += normal * normal / 2
            momentum[j] = normal / math.sqrt(inverse[j]) - step * gradient[j] / 2
    value = 0.0
    for _ in range(1 + int(steps * (0.5 + rng.random()))):
        for j in range(size):
            momentum[j] += step * gradient[j]
            move[j] = step * inverse[j] * momentum[j]
        _drift(shape, state, move)
        value = _log_density(model, state, blurred, gradient)
        if not math.isfinite(value):
            break
    for j in range(size):
        gain -= inverse[j] * (momentum[j] + step * gradient[j] / 2) ** 2 / 2
    gain += value
    acceptance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
    record[STEP] += acceptance
    if rng.random() < acceptance:
        copy(state.components, state.proposal, size - 1)
    else:
        state.shared[NOISE_LOGIT] = logit
    keep_alive(memory)
    return not gain > -MAX_ENERGY_ERROR
