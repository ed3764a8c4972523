"""One component's part in the sweep, for rows that share a pattern of present and censored cells.

A component is ``y = loc + Delta T + sqrt(W) N(0, scale)``. The latent T has no entries, one (Delta is
`skew`) or p (Delta is its diagonal matrix). A missing cell drops its entries of the parameters. A censored
cell adds an entry to T, its distance past the limit, and a column of Delta for it.

With z and A the whitened row and Delta, a family sees only ``|z|^2``, ``A'z`` and ``A'A``. It returns its
log density and the conditional means of ``1/W``, ``T/W`` and ``T T'/W``. By Fisher's identity, sums of
those are both the gradient and EM's expectations.
"""

import math
from typing import NamedTuple

from numba import types

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import caller, helper, inline
from bayesmix.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    after,
    fill,
    float_pointer,
    floats_in,
    lanes_pointer,
    put,
    total,
)
from bayesmix.kernels.linalg import invert_factor, multiply

# Slots of the `row` that a family reads and fills. SCORE has one for each shape parameter.
DISTANCE, LOG_DENSITY, SCORE, PRECISION = 0, 1, 2, 4
# The last three take q, q and q * q slots, for a T of q entries; these are their places when q is 1.
SHIFT, PROJECTION, SQUARED_SHIFT = 5, 6, 7
# Slots of `shape`, after the shape parameters: how many cells are censored, and which rule of integration.
CENSORED, RULE = 2, 3
CONSTANTS_SIZE = 2048
LONGEST_SKEW = 3e6  # whitened; past it `scale` is singular to rounding error, and the density would be noise

PREPARE = types.none(float_pointer, types.intp, types.intp, float_pointer, float_pointer)
"""``prepare(constants, p, q, shape, A'A)``: whatever a component's rows have in common."""
TERMS = types.none(lanes_pointer, float_pointer)
"""``terms(row, constants)``: the density and the conditional means of `WIDTH` rows."""
call_prepare, call_terms = caller(PREPARE), caller(TERMS)


class Pattern(NamedTuple):
    p: int  # cells that are present
    q: int  # entries of T: the family's, then one for each censored cell
    censored: int
    feature: Pointer  # of each present cell
    side: Pointer  # of each present cell: 1 if it is censored below, -1 if above, else 0


class State(NamedTuple):
    offset: Pointer  # the log of the weight and of the whitener's determinant
    loc: Pointer
    whitener: Pointer
    skew: Pointer  # A
    gram: Pointer
    constants: Pointer


@inline
def state_size(p: int, q: int) -> int:
    return 1 + p * (1 + p + q) + (p + 1 + q) * (p + 1 + q) + CONSTANTS_SIZE


@inline
def state_at(pattern: Pattern, states: Pointer, k: int) -> State:
    p, q = pattern.p, pattern.q
    offset = after(states, k * state_size(p, q))
    skew = after(offset, 1 + p + p * p)
    gram = after(skew, p * q)
    return State(
        offset, after(offset, 1), after(offset, 1 + p), skew, gram, after(gram, (p + 1 + q) * (p + 1 + q))
    )


@inline
def row_size(p: int, q: int) -> int:
    """Slots for each component: the family's, then z."""
    return SHIFT + q * (2 + q) + p


@helper
def prepare_state(
    prepare: int, rule: int, pattern: Pattern, state: State, scratch: Pointer, component: tuple[Array, ...]
) -> None:
    (p, q, censored, feature, side), (loc, scale, skew, shape) = pattern, component
    for i in range(p):
        state.loc[i] = loc[int(feature[i])]
        for j in range(i + 1):
            state.whitener[i * p + j] = scale[int(feature[i]), int(feature[j])]
    state.offset[0] = invert_factor(state.whitener, p)
    for i in range(p * q + (p + 1 + q) * (p + 1 + q)):  # A, and the sums behind it
        state.skew[i] = 0.0
    own = column = q - censored
    for j in range(p):
        for i in range(j, p):
            if own:
                state.skew[i * q + min(int(feature[j]), own - 1)] += (
                    state.whitener[i * p + j] * skew[int(feature[j])]
                )
            if side[j]:
                state.skew[i * q + column] = state.whitener[i * p + j] * side[j]
        column += side[j] != 0
    put(scratch, (shape[0] if len(shape) else 0.0, shape[-1] if len(shape) else 0.0, censored, rule))
    multiply(after(scratch, 4), state.skew, state.skew, q, p, q)
    for j in range(own):
        if scratch[4 + j * (q + 1)] > LONGEST_SKEW**2:
            state.offset[0] = math.nan
    call_prepare(prepare, (state.constants, p, q, scratch, after(scratch, 4)))


@inline
def whiten(pattern: Pattern, state: State, y: Pointer, row: Pointer) -> None:
    p, q = pattern.p, pattern.q
    z = after(row, row_size(p, q) - p)
    for i in range(p):
        z[i] = y[i] - state.loc[i]
    distance = fill(0.0)
    for step in range(p):
        i = p - 1 - step  # backwards, so that it works in place
        entry = fill(0.0)
        for j in range(i + 1):
            entry += state.whitener[i * p + j] * z[j]
        z[i] = entry
        distance += entry * entry
    row[DISTANCE] = distance
    for j in range(q):
        entry = fill(0.0)
        for i in range(p):
            entry += state.skew[i * q + j] * z[i]
        row[SHIFT + q + j] = entry


@inline
def accumulate(pattern: Pattern, gram: Pointer, row: Pointer, share: Lanes) -> None:
    """Add to the lower triangle of the sum of v v'/W, for v = (1, T, z)."""
    p, q = pattern.p, pattern.q
    side, z = p + 1 + q, after(row, row_size(p, q) - p)
    for j in range(1 + q):
        moment = share * row[PRECISION + j]
        gram[j * side] += total(moment)
        for i in range(p):
            gram[(1 + q + i) * side + j] += total(moment * z[i])
    for i in range(q):
        for j in range(i + 1):
            gram[(1 + i) * side + 1 + j] += total(share * row[SHIFT + 2 * q + i * q + j])
    precision = share * row[PRECISION]
    for i in range(p):
        weighted = precision * z[i]
        for j in range(i + 1):
            gram[(1 + q + i) * side + 1 + q + j] += total(weighted * z[j])


@helper
def add_by_value(pattern: Pattern, state: State, row: Pointer, share: Lanes, out: Array) -> None:
    """Add a component's part of the gradient in the rows themselves. This uses up z."""
    p, q = pattern.p, pattern.q
    z = after(row, row_size(p, q) - p)
    for i in range(p):
        z[i] *= -row[PRECISION]
        for j in range(q):
            z[i] += state.skew[i * q + j] * row[SHIFT + j]
    for j in range(p):
        entry = fill(0.0)
        for i in range(j, p):
            entry += state.whitener[i * p + j] * z[i]
        z[j] = share * entry
        for lane in range(len(out)):
            out[lane, int(pattern.feature[j])] += floats_in(z)[j * WIDTH + lane]


@helper
def add_gradient(
    pattern: Pattern, state: State, count: float, scratch: Pointer, out: tuple[Array, Array, Array]
) -> None:
    """Turn a component's sums into those of the residual ``z - A T``, undo the whitening, and add them."""
    (p, q, _, feature, _), (_, _, whitener, skew, gram, _), (by_location, by_scale, latent) = (
        pattern,
        state,
        out,
    )
    t, side = 1 + q, p + 1 + q
    crossed, result, half = scratch, after(scratch, side * side), after(scratch, 2 * side * side)
    for i in range(p):
        for j in range(t):
            crossed[i * t + j] = gram[(t + i) * side + j]
            for m in range(q):
                crossed[i * t + j] -= skew[i * q + m] * gram[max(1 + m, j) * side + min(1 + m, j)]
    multiply(result, whitener, crossed, p, p, t)
    for j in range(len(latent)):
        for i in range(len(latent)):
            latent[i, j] += gram[max(i, j) * side + min(i, j)]
        for i in range(p):
            by_location[int(feature[i]), j] += result[i * t + j]
    for i in range(p):
        for j in range(i + 1):
            entry = gram[(t + i) * side + t + j] - (count if i == j else 0.0)
            for m in range(q):
                entry -= (
                    crossed[i * t + 1 + m] * skew[j * q + m] + skew[i * q + m] * gram[(t + j) * side + 1 + m]
                )
            result[i * p + j] = result[j * p + i] = entry / 2
    multiply(half, result, whitener, p, p, p)
    multiply(result, whitener, half, p, p, p)
    for i in range(p):
        for j in range(p):
            by_scale[int(feature[i]), int(feature[j])] += result[i * p + j]
