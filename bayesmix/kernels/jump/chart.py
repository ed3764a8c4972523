"""A component's *white* coordinates, which are about standard normal given the rows that it holds.

They are those of the normal-inverse-Wishart posterior for its centre and spread, and of the prior for its
slant and shapes. A new component draws them afresh. One that gains or loses rows keeps them, so that whatever
the normal law misses about it cancels in the acceptance ratio.
"""

import math

import numpy as np

from bayesmix._backend.lanes import Pointer, after, floats_in, keep_alive
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import LOCATION, WIDTH, law_at
from bayesmix.kernels.jump.likelihood import add_gradient_of_members, of_members
from bayesmix.kernels.jump.prior import log_prior
from bayesmix.kernels.jump.state import DF, PSI, Members, Model, State, factor_of, scalars, volume_of, width
from bayesmix.kernels.linalg.loops import copy, invert_factor, invert_lower, lower_times
from bayesmix.kernels.special.elementary import LOG_2

MIN_DF = 0.2  # of a chi-squared law, whose logarithm is far from normal below
SCORING_STEPS = 2  # each of which goes about two thirds of the way
MIN_SCORED = 8  # rows; fewer have no tail


@helper
def scatter(model: Model, state: State, members: Members, mean: Pointer, out: Pointer) -> None:
    """Set the rows' mean, and the sums (p, p) of their products about it."""
    p = model.shape.p
    gap = state.scratch
    for j in range(p):
        mean[j] = 0.0
    for i in range(members.size):
        row = members.rows[i]
        share = model.rows.weight[row] / members.weight
        for j in range(p):
            mean[j] += share * model.rows.guide[row * p + j]
    for j in range(p * p):
        out[j] = 0.0
    for i in range(members.size):
        row = members.rows[i]
        for a in range(p):
            gap[a] = model.rows.guide[row * p + a] - mean[a]
            weighted = model.rows.weight[row] * gap[a]
            for b in range(a + 1):
                out[a * p + b] += weighted * gap[b]
    for a in range(p):
        for b in range(a):
            out[b * p + a] = out[a * p + b]


@helper
def moments(
    model: Model, state: State, members: Members, volume: float, mean: Pointer, whitener: Pointer
) -> float:
    """Set the mean, and the inverse Cholesky factor of the scatter plus Psi times the volume.

    Returns that inverse's log determinant.
    """
    scatter(model, state, members, mean, whitener)
    for j in range(model.shape.p**2):
        whitener[j] += volume * state.shared[PSI + j]
    return invert_factor(whitener, model.shape.p)


@inline
def _map_chi(df: float, value: Pointer, white: Pointer, draw: bool) -> float:
    """Map a chi variable, and return the log of its logarithm's slope in the white coordinate.

    That logarithm's lower tail is exponential. Under a normal one, a very wide component could never die.
    """
    df = max(df, MIN_DF)
    mean = math.log(df + 1) / 2 - 1 / df
    sd = math.sqrt(1 / df**2 + 1 / (2 * df + 2))
    if draw:
        value[0] = math.exp(mean + sd * white[0] - min(white[0], 0.0) ** 2 / (2 * df))
    else:
        gap = math.log(value[0]) - mean
        white[0] = 2 * gap / (sd + math.sqrt(sd**2 - 2 * min(gap, 0.0) / df))
    return math.log(sd - min(white[0], 0.0) / df)


@inline
def map_spread(
    state: State, p: int, df: float, whitener: Pointer, factor: Pointer, white: Pointer, draw: bool
) -> float:
    """The factor's inverse is ``B whitener``, for the lower triangular B of Bartlett's decomposition."""
    bartlett = state.scratch
    product = after(bartlett, p * p)
    if draw:
        copy(bartlett, white, p * p)
    else:
        lower_times(product, whitener, factor, p)
        invert_lower(bartlett, product, p)
        copy(white, bartlett, p * p)
    log_jacobian = p * LOG_2
    for j in range(p):
        at = j * p + j
        log_jacobian += _map_chi(df - p + j + 1, after(bartlett, at), after(white, at), draw)
        log_jacobian += (j - 2 * p) * math.log(bartlett[at])
    if draw:
        lower_times(product, bartlett, whitener, p)
        invert_lower(factor, product, p)
    return log_jacobian


@inline
def map_centre(
    p: int, weight: float, mean: Pointer, factor: Pointer, centre: Pointer, white: Pointer, draw: bool
) -> float:
    log_jacobian = 0.0
    root = 1 / math.sqrt(weight)
    for i in range(p):
        expected = mean[i]
        for j in range(i):
            expected += root * factor[i * p + j] * white[j]
        sd = root * factor[i * p + i]
        if draw:
            centre[i] = expected + sd * white[i]
        else:
            white[i] = (centre[i] - expected) / sd
        log_jacobian += math.log(sd)
    return log_jacobian


@inline
def map_by_prior(
    model: Model, state: State, first: int, component: Pointer, white: Pointer, draw: bool
) -> float:
    """Map the scalars from the `first` on. Like the other maps, it returns its log Jacobian."""
    log_jacobian = 0.0
    for j in range(first, scalars(model.shape)):
        law = law_at(state.laws, j)
        if draw:
            component[j] = law[LOCATION] + law[WIDTH] * white[j]
        else:
            white[j] = (component[j] - law[LOCATION]) / law[WIDTH]
        log_jacobian += math.log(law[WIDTH])
    return log_jacobian


@helper
def _score(
    model: Model, state: State, members: Members, component: Pointer, mean: Pointer, whitener: Pointer
) -> float:
    """Do as `moments` does, with the moments that would give a normal law the family's gradient.

    That is a step of Fisher scoring, at the component's slant and shapes. It weighs down the rows in a heavy
    tail, and allows for the floor and for unseen cells.
    """
    shape = model.shape
    p = shape.p
    memory = np.zeros(2 * width(shape))
    trial = floats_in(memory)
    gradient = after(trial, width(shape))
    factor = factor_of(shape, trial)
    copy(trial, component, scalars(shape))
    copy(trial, mean, p)
    invert_lower(factor, whitener, p)
    root = math.sqrt(state.shared[DF] + members.weight)
    for j in range(p * p):
        factor[j] /= root
    add_gradient_of_members(model, state, trial, members, gradient)
    white = factor_of(shape, gradient)
    for i in range(p):
        white[i * p + i] += members.weight
        pull = 0.0
        for j in range(i):
            white[j * p + i] = white[i * p + j]
        for j in range(i, p):
            pull += factor[j * p + i] * gradient[j] / members.weight
        for j in range(i, p):
            mean[j] += factor[j * p + i] * pull
    half = state.scratch
    lower_times(half, factor, white, p)
    volume = volume_of(shape, component)[0]
    for i in range(p):
        for j in range(i + 1):
            entry = volume * state.shared[PSI + i * p + j]
            for m in range(j + 1):
                entry += half[i * p + m] * factor[j * p + m]
            whitener[i * p + j] = entry
    keep_alive(memory)
    return invert_factor(whitener, p)


@helper
def log_joint(
    model: Model,
    state: State,
    members: Members,
    component: Pointer,
    white: Pointer,
    draw: bool,
    work: Pointer,
    careful: bool,
) -> float:
    """Return the log density of a component's white coordinates and of its rows, given its volume.

    If `draw`, the component is first set from the coordinates, and otherwise they are set from it. `work` is
    room for one more component. If `careful`, the coordinates allow for the family's tails and skew.
    """
    shape = model.shape
    p = shape.p
    total = map_by_prior(model, state, p if members.size else 0, component, white, draw)
    whitener = factor_of(shape, work)
    factor = factor_of(shape, component)
    log_det = moments(model, state, members, volume_of(shape, component)[0], work, whitener)
    if careful and scalars(shape) > p and members.size >= MIN_SCORED:
        for _ in range(SCORING_STEPS):
            log_det = _score(model, state, members, component, work, whitener)
    df = state.shared[DF] + max(members.weight - 1, 0.0)
    total += map_spread(state, p, df, whitener, factor, factor_of(shape, white), draw) - (p + 1) * log_det
    if members.size:
        total += map_centre(p, members.weight, work, factor, component, white, draw)
        total += of_members(model, state, component, members)
    return total + log_prior(model, state, component, work)
