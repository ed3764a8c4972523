"""Whitening by the inverse Cholesky factor of a `scale` that is stored whole."""

from bayesmix._backend.lanes import WIDTH, Lanes, Pointer, add_totals, after, fill, floats_in, get, total
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import helper, routine
from bayesmix.kernels.linalg.loops import invert_factor, multiply
from bayesmix.kernels.sweep.component import (
    ADD_SQUARES,
    FACTORISE,
    PRECISION,
    SHIFT,
    UNWHITEN,
    WHITEN,
    Pattern,
    State,
    gram_width,
    regressors,
    residual_product,
    whitened,
)


@routine(FACTORISE)
def factorise(pattern: Pattern, state: State, scratch: Pointer, scale: Array) -> None:
    p = pattern.p
    q = pattern.q
    for i in range(p):
        for j in range(i + 1):
            state.whitener[i * p + j] = scale[int(pattern.feature[i]), int(pattern.feature[j])]
    state.offset[0] = invert_factor(state.whitener, p)
    for column in range(q):
        for i in range(p - 1, -1, -1):
            entry = 0.0
            for j in range(i + 1):
                entry += state.whitener[i * p + j] * state.skew[j * q + column]
            state.skew[i * q + column] = entry


@routine(WHITEN)
def whiten(pattern: Pattern, state: State, z: Pointer) -> None:
    p = pattern.p
    for step in range(p):
        i = p - 1 - step  # backwards, so that it works in place
        entry = fill(0.0)
        for j in range(i + 1):
            entry += state.whitener[i * p + j] * z[j]
        z[i] = entry


@routine(ADD_SQUARES)
def add_squares(pattern: Pattern, state: State, z: Pointer, weight: Pointer) -> None:
    t = regressors(pattern)
    side = gram_width(pattern)
    for i in range(pattern.p):
        weighted = weight[0] * z[i]
        sums = after(state.gram, (t + i) * side + t)
        fours = (i + 1) // 4 * 4
        for j in range(0, fours, 4):
            a, b, c, d = get(after(z, j), 4)
            add_totals(after(sums, j), (weighted * a, weighted * b, weighted * c, weighted * d))
        for j in range(fours, i + 1):
            sums[j] += total(weighted * z[j])


@routine(UNWHITEN)
def unwhiten(
    pattern: Pattern, state: State, count: float, crossed: Pointer, grad_location: Array, grad_scale: Array
) -> None:
    p = pattern.p
    t = regressors(pattern)
    feature = pattern.feature
    result = after(crossed, p * t)
    half = after(crossed, p * (t + max(p, t)))
    multiply(result, state.whitener, crossed, p, p, t)
    for i in range(p):
        for j in range(grad_location.shape[1]):
            grad_location[int(feature[i]), j] += result[i * t + j]
    for i in range(p):
        for j in range(i + 1):
            entry = residual_product(pattern, state, crossed, i, j, j) - (count if i == j else 0.0)
            result[i * p + j] = result[j * p + i] = entry / 2
    multiply(half, result, state.whitener, p, p, p)
    multiply(result, state.whitener, half, p, p, p)
    for i in range(p):
        for j in range(p):
            grad_scale[int(feature[i]), int(feature[j])] += result[i * p + j]


@helper
def add_grad_loc(pattern: Pattern, state: State, row: Pointer, share: Lanes, out: Array) -> None:
    """Add a component's part of the gradient in each row's own `loc`. This uses up z."""
    p = pattern.p
    q = pattern.q
    z = whitened(pattern, row)
    for i in range(p):
        z[i] *= row[PRECISION]
        for j in range(q):
            z[i] -= state.skew[i * q + j] * row[SHIFT + j]
    for j in range(p):
        entry = fill(0.0)
        for i in range(j, p):
            entry += state.whitener[i * p + j] * z[i]
        z[j] = share * entry
        for lane in range(len(out)):
            out[lane, int(pattern.feature[j])] += floats_in(z)[j * WIDTH + lane]


ROUTINES = factorise, whiten, add_squares, unwhiten
