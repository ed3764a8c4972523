"""A component's *white* coordinates, which are about standard normal given the rows that it holds.

They are those of the normal-inverse-Wishart posterior for its centre and spread, and of the prior for its
slant and shapes. A new component draws them afresh. One that gains or loses rows keeps them, so that whatever
the normal law misses about it cancels in the acceptance ratio.
"""

import math
from typing import NamedTuple

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import LOCATION, WIDTH, law_at
from bayesmix.kernels.jump.likelihood import of_members
from bayesmix.kernels.jump.prior import log_prior
from bayesmix.kernels.jump.state import DF, PSI, Model, State, factor_of, scalars
from bayesmix.kernels.linalg.loops import copy, invert_factor, invert_lower, lower_times
from bayesmix.kernels.special.elementary import LOG_2

MIN_DF = 0.5  # of a chi-squared law, whose logarithm is far from normal below


class Members(NamedTuple):
    rows: Pointer  # their numbers, in order
    size: int
    weight: float


@inline
def _moments(model: Model, state: State, members: Members, mean: Pointer, whitener: Pointer) -> float:
    """Set the mean, and the inverse Cholesky factor of Psi plus the scatter. Return its log determinant."""
    p = model.shape.p
    gap = state.scratch
    for j in range(p):
        mean[j] = 0.0
    for i in range(members.size):
        row = members.rows[i]
        for j in range(p):
            mean[j] += model.rows.weight[row] / members.weight * model.rows.guide[row * p + j]
    copy(whitener, after(state.shared, PSI), p * p)
    for i in range(members.size):
        row = members.rows[i]
        for a in range(p):
            gap[a] = model.rows.guide[row * p + a] - mean[a]
            weighted = model.rows.weight[row] * gap[a]
            for b in range(a + 1):
                whitener[a * p + b] += weighted * gap[b]
    return invert_factor(whitener, p)


@inline
def _log_chi(df: float) -> tuple[float, float]:
    """Return roughly the mean and the sd of the logarithm of a chi variable."""
    df = max(df, MIN_DF)
    return math.log(df + 1) / 2 - 1 / df, math.sqrt(1 / df**2 + 1 / (2 * df + 2))


@inline
def _map_spread(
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
        mean, sd = _log_chi(df - p + j + 1)
        if draw:
            bartlett[j * p + j] = math.exp(mean + sd * white[j * p + j])
        else:
            white[j * p + j] = (math.log(bartlett[j * p + j]) - mean) / sd
        log_jacobian += (j - 2 * p) * (mean + sd * white[j * p + j]) + math.log(sd)
    if draw:
        lower_times(product, bartlett, whitener, p)
        invert_lower(factor, product, p)
    return log_jacobian


@inline
def _map_centre(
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


@helper
def log_joint(
    model: Model,
    state: State,
    members: Members,
    component: Pointer,
    white: Pointer,
    draw: bool,
    work: Pointer,
) -> float:
    """Return the log density of a component's white coordinates and of its rows.

    If `draw`, the component is first set from the coordinates, and otherwise they are set from it. `work` is
    room for one more component.
    """
    shape = model.shape
    p = shape.p
    whitener = factor_of(shape, work)
    factor = factor_of(shape, component)
    total = -(p + 1) * _moments(model, state, members, work, whitener)
    df = state.shared[DF] + max(members.weight - 1, 0.0)
    total += _map_spread(state, p, df, whitener, factor, factor_of(shape, white), draw)
    if members.size:
        total += _map_centre(p, members.weight, work, factor, component, white, draw)
    for j in range(p if members.size else 0, scalars(shape)):
        law = law_at(state.laws, j)
        if draw:
            component[j] = law[LOCATION] + law[WIDTH] * white[j]
        else:
            white[j] = (component[j] - law[LOCATION]) / law[WIDTH]
        total += math.log(law[WIDTH])
    total += log_prior(model, state, component, work)
    return total + of_members(model, state, component, members.rows, members.size) if members.size else total
