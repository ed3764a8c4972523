"""Updates of what the components share: the hyperparameters, and the matrix that their spreads are about."""

import math
from typing import Any

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import LOCATION, WIDTH, bound, depends_on, free, law_at, log_law, resolve
from bayesmix.kernels.jump.prior import log_lkj_constant, log_multigamma, variance_of
from bayesmix.kernels.jump.state import (
    DF,
    LOG_CONSTANT,
    LOG_DET_PSI,
    NOISE_LOGIT,
    PSI,
    Model,
    State,
    component_at,
    factor_of,
    scalars,
    volume_of,
)
from bayesmix.kernels.jump.volumes import update_volumes
from bayesmix.kernels.linalg.loops import copy, invert_factor, invert_lower, multiply, times_transpose
from bayesmix.kernels.linalg.pooling import SHARED_EXCESS
from bayesmix.kernels.special.elementary import LOG_2

STEPS = 3  # of a random walk, for each hyperparameter
STEP_RANGE = 3.5  # in logs: a step is from twice its prior's width down to a fifteenth of it


@inline
def _first_hyperprior(model: Model) -> int:
    return scalars(model.shape) + model.shape.p + 1


@inline
def _sum_spreads(model: Model, state: State, precisions: Pointer) -> tuple[float, float]:
    """Sum the spreads' inverses, and return the sums of their log determinants and of their correlations'.

    Each spread is first divided by its volume.
    """
    p = model.shape.p
    inverse = state.scratch
    product = after(inverse, p * p)
    log_det = of_variances = 0.0
    for j in range(p * p):
        precisions[j] = 0.0
    for k in range(state.count[0]):
        component = component_at(model.shape, state.components, k)
        factor = factor_of(model.shape, component)
        volume = volume_of(model.shape, component)[0]
        invert_lower(inverse, factor, p)
        multiply(product, inverse, inverse, p, p, p)
        for j in range(p * p):
            precisions[j] += volume * product[j]
        for j in range(p):
            log_det += math.log(factor[j * p + j] ** 2 / volume)
            of_variances += math.log(variance_of(factor, p, j) / volume)
    return log_det, log_det - of_variances


@helper
def _whiten_rate(model: Model, state: State, precisions: Pointer, df: float) -> float:
    """Put the inverse Cholesky factor of Psi's posterior rate in `scratch`; return its log determinant."""
    p = model.shape.p
    copy(state.scratch, precisions, p * p)
    for j in range(p):
        state.scratch[j * p + j] += (p + SHARED_EXCESS) / (df * state.numbers[model.slots.typical + j])
    return invert_factor(state.scratch, p)


@helper
def _log_dependants(model: Model, state: State, slot: int, precisions: Pointer, log_dets: Any) -> float:
    """Resolve the laws that a hyperparameter is in, and return the log density of all that has them."""
    shape = model.shape
    p = shape.p
    count = state.count[0]
    first = _first_hyperprior(model)
    value = state.numbers[slot]
    total = 0.0
    for row in range(first + shape.hyperparameters):
        if not depends_on(model.forms, row, slot):
            continue
        resolve(state.laws, model.forms, state.numbers, row)
        if row >= first:
            total += log_law(state.laws, row, free(model.forms, row, state.numbers[row - first]))[0]
        elif row == first - 1:
            total += log_law(state.laws, row, state.shared[NOISE_LOGIT])[0]
        else:
            for k in range(count):
                component = component_at(shape, state.components, k)
                j = row - scalars(shape)
                x = component[row] if j < 0 else math.log(variance_of(factor_of(shape, component), p, j))
                total += log_law(state.laws, row, x)[0]
    if slot == model.slots.concentration:
        total += math.lgamma(count * value) - count * math.lgamma(value)
        for k in range(count):
            total += value * component_at(shape, state.components, k)[scalars(shape)]
    if slot == model.slots.eta:
        total += count * log_lkj_constant(value, p) + value * log_dets[1]
    if slot == model.slots.strength:  # with Psi integrated out
        df = p - 1 + value
        total_df = p + SHARED_EXCESS + count * df
        total += log_multigamma(total_df / 2, p) - count * log_multigamma(df / 2, p)
        total += total_df * _whiten_rate(model, state, precisions, df) - df / 2 * log_dets[0]
        total -= (p + SHARED_EXCESS) * p / 2 * math.log(df)
    return total


@inline
def _walk(rng: Any, model: Model, state: State, slot: int, precisions: Pointer, log_dets: Any) -> None:
    row = _first_hyperprior(model) + slot
    value = state.numbers[slot]
    x = free(model.forms, row, value)
    level = log_law(state.laws, row, x)[0] + _log_dependants(model, state, slot, precisions, log_dets)
    for _ in range(STEPS):
        step = 2 * law_at(state.laws, row)[WIDTH] * math.exp(-STEP_RANGE * rng.random())
        moved = x + step * rng.standard_normal()
        state.numbers[slot] = bound(model.forms, row, moved)
        new = log_law(state.laws, row, moved)[0] + _log_dependants(model, state, slot, precisions, log_dets)
        if math.isfinite(new) and math.log(rng.random()) < new - level:
            x = moved
            level = new
            value = state.numbers[slot]
    state.numbers[slot] = value
    for other in range(_first_hyperprior(model) + model.shape.hyperparameters):
        if depends_on(model.forms, other, slot):
            resolve(state.laws, model.forms, state.numbers, other)


@inline
def _draw_psi(rng: Any, model: Model, state: State, precisions: Pointer) -> None:
    p = model.shape.p
    df = state.shared[DF] = p - 1 + state.numbers[model.slots.strength]
    _whiten_rate(model, state, precisions, df)
    bartlett = after(state.scratch, p * p)
    root = after(bartlett, p * p)
    for i in range(p):
        for j in range(i):
            bartlett[i * p + j] = rng.standard_normal()
            bartlett[j * p + i] = 0.0
        bartlett[i * p + i] = math.sqrt(
            2 * rng.standard_gamma((p + SHARED_EXCESS + state.count[0] * df - i) / 2)
        )
    multiply(root, state.scratch, bartlett, p, p, p)
    times_transpose(after(state.shared, PSI), root, p)


@inline
def _match_psi(model: Model, state: State) -> None:
    """Set an inverse Wishart law near the variances' own laws, for the proposals and the masses."""
    p = model.shape.p
    state.shared[DF] = p
    for j in range(p):
        law = law_at(state.laws, scalars(model.shape) + j)
        rows = 2 / law[WIDTH] ** 2
        state.shared[DF] += rows / p
        state.shared[PSI + j * p + j] = rows * math.exp(law[LOCATION])


@helper
def update_shared(rng: Any, model: Model, state: State) -> None:
    p = model.shape.p
    precisions = state.proposal
    log_dets = _sum_spreads(model, state, precisions)
    for slot in range(model.shape.hyperparameters):
        _walk(rng, model, state, slot, precisions, log_dets)
    pooled = model.slots.strength >= 0
    if pooled:
        _draw_psi(rng, model, state, precisions)
        update_volumes(rng, model, state)
    else:
        _match_psi(model, state)
    copy(state.scratch, after(state.shared, PSI), p * p)
    log_root = -invert_factor(state.scratch, p)
    state.shared[LOG_DET_PSI] = 2 * log_root
    multiply(after(state.shared, PSI + p * p), state.scratch, state.scratch, p, p, p)
    df = state.shared[DF]
    if pooled:
        state.shared[LOG_CONSTANT] = df * (log_root - p / 2 * LOG_2) - log_multigamma(df / 2, p)
    else:
        state.shared[LOG_CONSTANT] = log_lkj_constant(state.numbers[model.slots.eta], p)
