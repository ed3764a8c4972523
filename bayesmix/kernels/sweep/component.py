"""One component's part in the sweep, for rows that share a pattern of present and censored cells.

A component is ``y = B x + Delta T + sqrt(W) N(0, scale)``. The row of the design matrix, x, has r entries.
Usually it is the constant 1, and B is `loc`. The latent T has one entry for each column of Delta.
A missing cell drops its entries of the parameters. A censored cell adds an entry to T, its distance past
the limit, and a column of Delta for it.

With z and A the whitened row and Delta, a family sees only ``|z|^2``, ``A'z`` and ``A'A``. It returns its
log density and the conditional means of ``1/W``, ``T/W`` and ``T T'/W``. By Fisher's identity, sums of
those are both the gradient and EM's expectations.

Whitening depends on the form of `scale`, so it is four routines that the sweep calls by address. It is any
linear map W with ``W'W`` the inverse of `scale`, so z may have more entries than the row.
"""

import math
from typing import NamedTuple

from numba import types

from bayesmix._backend.lanes import (
    Lanes,
    Pointer,
    after,
    fill,
    float_pointer,
    lanes_pointer,
    total,
)
from bayesmix._backend.numba import caller
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, helper, inline, reads
from bayesmix.kernels.linalg.loops import multiply

MAX_ENTRIES = 16  # of T in one row, for which the orthant integrals have room
# Slots of the `row` that a family reads and fills.
DISTANCE = 0
LOG_DENSITY = 1
PRECISION = 2
# The next three take q, q and q * q slots, for a T of q entries; these are their places when q is 1.
SHIFT, PROJECTION, SQUARED_SHIFT = range(PRECISION + 1, PRECISION + 4)
# The score in shape parameter j is at ``SCORE - j``, so that any number of them leaves the rest in place.
SCORE = -1
MIN_SCORES = 2  # slots that routines which several families share may fill, whatever the shapes
# Slots before `shape`, for the same reason: how many cells are censored, and which rule of integration.
CENSORED = -1
RULE = -2
CONSTANTS_SIZE = 2048  # numbers that `prepare` may leave for `terms`
LONGEST_SKEW = 3e6  # whitened; past it `scale` is singular to rounding error, and the density would be noise

PREPARE = types.none(float_pointer, types.intp, types.intp, float_pointer, float_pointer)
"""``prepare(constants, p, q, shape, A'A)``: whatever a component's rows have in common."""
TERMS = types.none(lanes_pointer, float_pointer)
"""``terms(row, constants)``: the density and the conditional means of `WIDTH` rows."""
call_prepare = caller(PREPARE)
call_terms = caller(TERMS)


class Pattern(NamedTuple):
    p: int  # cells that are present
    q: int  # entries of T: the family's, then one for each censored cell
    r: int  # columns of the design matrix
    censored: int
    wide: int  # columns of `scale` as it is stored
    extra: int  # entries of z past the p-th
    feature: Pointer  # of each present cell
    side: Pointer  # of each present cell: 1 if it is censored below, -1 if above, else 0


class State(NamedTuple):
    offset: Pointer  # the log of the weight and of the whitener's determinant
    coefficients: Pointer  # B
    whitener: Pointer
    skew: Pointer  # A
    gram: Pointer  # the sum of v v'/W, for v = (x, T, z): the columns of (x, T), then `wide` more
    constants: Pointer


PATTERN = types.NamedTuple([types.intp] * 6 + [float_pointer] * 2, Pattern)
_COMPONENT = PATTERN, types.NamedUniTuple(float_pointer, 6, State)
FACTORISE = types.none(*_COMPONENT, float_pointer, reads(2))
"""``factorise(pattern, state, scratch, scale)``: sets the whitener and `offset`, and turns Delta into A."""
WHITEN = types.none(*_COMPONENT, lanes_pointer)
"""``whiten(pattern, state, z)``, in place."""
ADD_SQUARES = types.none(*_COMPONENT, lanes_pointer, lanes_pointer)
"""``add_squares(pattern, state, z, weight)``: adds to the last columns of `gram`."""
UNWHITEN = types.none(*_COMPONENT, types.float64, float_pointer, array(2), array(2))
"""``unwhiten(pattern, state, count, crossed and scratch, grad_location, grad_scale)``, which it adds to."""
call_factorise = caller(FACTORISE)
call_whiten = caller(WHITEN)
call_add_squares = caller(ADD_SQUARES)
call_unwhiten = caller(UNWHITEN)


@inline
def regressors(pattern: Pattern) -> int:
    """Count the entries of (x, T)."""
    return pattern.r + pattern.q


@inline
def gram_width(pattern: Pattern) -> int:
    return regressors(pattern) + pattern.wide


@inline
def _skew_at(pattern: Pattern) -> int:
    return 1 + pattern.p * (pattern.r + pattern.wide + pattern.extra)


@inline
def _skew_and_gram_size(pattern: Pattern) -> int:
    length = pattern.p + pattern.extra
    return length * pattern.q + (length + regressors(pattern)) * gram_width(pattern)


@inline
def state_size(pattern: Pattern) -> int:
    return _skew_at(pattern) + _skew_and_gram_size(pattern) + CONSTANTS_SIZE


@inline
def state_at(pattern: Pattern, states: Pointer, k: int) -> State:
    offset = after(states, k * state_size(pattern))
    whitener = after(offset, 1 + pattern.p * pattern.r)
    skew = after(offset, _skew_at(pattern))
    gram = after(skew, (pattern.p + pattern.extra) * pattern.q)
    return State(offset, after(offset, 1), whitener, skew, gram, after(skew, _skew_and_gram_size(pattern)))


@inline
def row_size(pattern: Pattern, shapes: int) -> int:
    """Count the slots of each component: the scores, the family's others, and then z."""
    return max(shapes, MIN_SCORES) + SHIFT + pattern.q * (2 + pattern.q) + pattern.p + pattern.extra


@inline
def row_at(pattern: Pattern, rows: Pointer, shapes: int, k: int) -> Pointer:
    return after(rows, k * row_size(pattern, shapes) + max(shapes, MIN_SCORES))


@inline
def whitened(pattern: Pattern, row: Pointer) -> Pointer:
    return after(row, SHIFT + pattern.q * (2 + pattern.q))


@helper
def prepare_state(
    routines: tuple[int, int, int],
    pattern: Pattern,
    state: State,
    scratch: Pointer,
    component: tuple[Array, ...],
) -> None:
    p, q, r, censored, _, extra, feature, side = pattern
    coefficients, scale, delta, shape = component
    prepare, rule, factorise = routines
    for i in range(_skew_and_gram_size(pattern)):
        state.skew[i] = 0.0
    own = column = q - censored
    for i in range(p):
        for j in range(r):
            state.coefficients[i * r + j] = coefficients[int(feature[i]), j]
        for j in range(own):
            state.skew[i * q + j] = delta[int(feature[i]), j]
        if side[i]:
            state.skew[i * q + column] = side[i]
            column += 1
    call_factorise(factorise, (pattern, state, scratch, scale))
    given = after(scratch, -RULE)
    given[CENSORED] = censored
    given[RULE] = rule
    for j in range(len(shape)):
        given[j] = shape[j]
    squared_skew = after(given, len(shape))
    multiply(squared_skew, state.skew, state.skew, q, p + extra, q)
    for j in range(own):
        if squared_skew[j * (q + 1)] > LONGEST_SKEW**2:
            state.offset[0] = math.nan
    call_prepare(prepare, (state.constants, p, q, given, squared_skew))


@inline
def project(whiten: int, pattern: Pattern, state: State, y: Pointer, x: Pointer, row: Pointer) -> None:
    """Fill in what a family reads."""
    q = pattern.q
    z = whitened(pattern, row)
    for i in range(pattern.p):
        residual = y[i]
        for j in range(pattern.r):
            residual -= state.coefficients[i * pattern.r + j] * x[j]
        z[i] = residual
    call_whiten(whiten, (pattern, state, z))
    distance = fill(0.0)
    for i in range(pattern.p + pattern.extra):
        distance += z[i] * z[i]
    row[DISTANCE] = distance
    for j in range(q):
        entry = fill(0.0)
        for i in range(pattern.p + pattern.extra):
            entry += state.skew[i * q + j] * z[i]
        row[SHIFT + q + j] = entry


@inline
def accumulate(
    add_squares: int, pattern: Pattern, state: State, x: Pointer, row: Pointer, share: Lanes
) -> None:
    """Add to the lower triangle of `gram`. This uses up the row's distance."""
    q = pattern.q
    side = gram_width(pattern)
    z = whitened(pattern, row)
    gram = state.gram
    r = pattern.r
    for j in range(r + q):
        moment = share * row[PRECISION] * x[j] if j < r else share * row[SHIFT + j - r]
        for i in range(min(j + 1, r)):
            gram[j * side + i] += total(moment * x[i])
        for i in range(pattern.p + pattern.extra):
            gram[(r + q + i) * side + j] += total(moment * z[i])
    for i in range(q):
        for j in range(i + 1):
            gram[(r + i) * side + r + j] += total(share * row[SHIFT + 2 * q + i * q + j])
    row[DISTANCE] = share * row[PRECISION]
    call_add_squares(add_squares, (pattern, state, z, row))


@inline
def residual_product(pattern: Pattern, state: State, crossed: Pointer, i: int, j: int, column: int) -> float:
    """Return the sum of ``e_i e_j / W`` for the residual ``e = z - A T``.

    That of ``z_i z_j / W`` is in `column`.
    """
    q = pattern.q
    r = pattern.r
    t = regressors(pattern)
    side = gram_width(pattern)
    skew = state.skew
    gram = state.gram
    entry = gram[(t + i) * side + t + column]
    for m in range(q):
        entry -= crossed[i * t + r + m] * skew[j * q + m] + skew[i * q + m] * gram[(t + j) * side + r + m]
    return entry


@helper
def add_gradient(
    unwhiten: int, pattern: Pattern, state: State, count: float, crossed: Pointer, out: tuple[Array, ...]
) -> None:
    """Turn a component's sums into those of the residual, undo the whitening, and add them."""
    q = pattern.q
    r = pattern.r
    t = regressors(pattern)
    side = gram_width(pattern)
    gram = state.gram
    grad_location, grad_scale, latent = out
    for i in range(pattern.p + pattern.extra):
        for j in range(t):
            crossed[i * t + j] = gram[(t + i) * side + j]
            for m in range(q):
                crossed[i * t + j] -= state.skew[i * q + m] * gram[max(r + m, j) * side + min(r + m, j)]
    for j in range(len(latent)):
        for i in range(len(latent)):
            latent[i, j] += gram[max(i, j) * side + min(i, j)]
    call_unwhiten(unwhiten, (pattern, state, count, crossed, grad_location, grad_scale))
