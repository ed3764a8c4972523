"""One component's prior given the hyperparameters.

Gradients are taken along the moves ``centre + factor v`` and ``factor (I + P)``, for a lower triangular P.
"""

import math

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import log_beta, log_law
from bayesmix.kernels.jump.state import DF, LOG_CONSTANT, PSI, Model, State, factor_of, scalars, volume_of
from bayesmix.kernels.linalg.loops import invert_lower, lower_times
from bayesmix.kernels.special.elementary import LOG_2


@helper
def log_multigamma(a: float, p: int) -> float:
    total = p * (p - 1) / 4 * math.log(math.pi)
    for j in range(p):
        total += math.lgamma(a - j / 2)
    return total


@helper
def log_lkj_constant(eta: float, p: int) -> float:
    total = 0.0
    for j in range(p - 1):
        beta = eta + (p - 2 - j) / 2
        total -= (p - 1 - j) * ((2 * beta - 1) * LOG_2 + log_beta(beta, beta))
    return total


@inline
def variance_of(factor: Pointer, p: int, j: int) -> float:
    total = 0.0
    for m in range(j + 1):
        total += factor[j * p + m] ** 2
    return total


@inline
def _inverse_wishart(state: State, p: int, factor: Pointer, volume: float, gradient: Pointer) -> float:
    inverse = state.scratch
    half = after(inverse, p * p)
    invert_lower(inverse, factor, p)
    lower_times(half, inverse, after(state.shared, PSI), p)
    power = state.shared[DF] + p + 1
    total = state.shared[DF] * p / 2 * math.log(volume)
    for i in range(p):
        for j in range(i + 1):
            entry = 0.0
            for m in range(j + 1):
                entry += half[i * p + m] * inverse[j * p + m]
            gradient[i * p + j] = volume * entry
        total -= gradient[i * p + i] / 2 + power * math.log(factor[i * p + i])
        gradient[i * p + i] -= power
    return total


@inline
def _variances_and_lkj(model: Model, state: State, factor: Pointer, gradient: Pointer) -> float:
    p = model.shape.p
    excess = state.numbers[model.slots.eta] - 1
    power = excess + (p + 1) / 2  # with the Jacobian from the log variances and the correlations
    total = 0.0
    for i in range(p):
        variance = variance_of(factor, p, i)
        value, slope = log_law(state.laws, scalars(model.shape) + i, math.log(variance))
        total += value - power * math.log(variance) + 2 * excess * math.log(factor[i * p + i])
        for j in range(i + 1):
            gradient[i * p + j] = 2 * excess if i == j else 0.0
        for a in range(i + 1):
            for b in range(a + 1):
                gradient[a * p + b] += 2 * (slope - power) * factor[i * p + a] * factor[i * p + b] / variance
    return total


@helper
def log_prior(model: Model, state: State, component: Pointer, gradient: Pointer) -> float:
    """Return the log density of the scalars and the spread, given the volume, and set the gradient.

    The gradient in the centre is the plain one, which `hamiltonian` turns once the likelihood's is added.
    """
    shape = model.shape
    total = state.shared[LOG_CONSTANT]
    for j in range(scalars(shape)):
        value, gradient[j] = log_law(state.laws, j, component[j])
        total += value
    factor = factor_of(shape, component)
    if model.slots.strength >= 0:
        volume = volume_of(shape, component)[0]
        return total + _inverse_wishart(state, shape.p, factor, volume, factor_of(shape, gradient))
    return total + _variances_and_lkj(model, state, factor, factor_of(shape, gradient))
