"""Whitening for ``scale = diag(uniqueness) + loadings loadings'``, stored as the columns of both.

Let u and B be the row and the loadings over the root of `uniqueness`. The factors' conditional mean is
``f = H u``, with ``H = (I + B'B)^-1 B'``, and z is ``u - B f`` followed by f.
A row costs p times the factors. The gradient G in `scale` comes back as its diagonal, then ``G loadings``.
"""

import math

from bayesmix._backend.lanes import Pointer, after, fill, total
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.linalg.loops import invert_factor, multiply
from bayesmix.kernels.sweep.component import (
    ADD_SQUARES,
    FACTORISE,
    UNWHITEN,
    WHITEN,
    Pattern,
    State,
    gram_width,
    regressors,
    residual_product,
)


@inline
def _parts(pattern: Pattern, state: State) -> tuple[Pointer, Pointer, Pointer]:
    """Return one over the root of `uniqueness`, B, and the transpose of H."""
    return state.whitener, after(state.whitener, pattern.p), after(state.whitener, pattern.p * pattern.wide)


@routine(FACTORISE)
def factorise(pattern: Pattern, state: State, scratch: Pointer, scale: Array) -> None:
    p = pattern.p
    q = pattern.q
    r = pattern.extra
    per_sd, b, h = _parts(pattern, state)
    a = state.skew
    inverse = after(scratch, r * r)
    log_det = 0.0
    for i in range(p):
        own = scale[int(pattern.feature[i])]
        per_sd[i] = 1 / math.sqrt(own[0]) if own[0] > 0 else math.nan
        log_det += math.log(per_sd[i])
        for j in range(r):
            b[i * r + j] = own[1 + j] * per_sd[i]
        for j in range(q):
            a[i * q + j] *= per_sd[i]
    multiply(scratch, b, b, r, p, r)
    for j in range(r):
        scratch[j * (r + 1)] += 1.0
    state.offset[0] = log_det + invert_factor(scratch, r)
    multiply(inverse, scratch, scratch, r, r, r)
    for i in range(p):
        multiply(after(h, i * r), after(b, i * r), inverse, 1, r, r)
    multiply(after(a, p * q), h, a, r, p, q)
    for i in range(p):
        for m in range(r):
            for j in range(q):
                a[i * q + j] -= b[i * r + m] * a[(p + m) * q + j]


@routine(WHITEN)
def whiten(pattern: Pattern, state: State, z: Pointer) -> None:
    p = pattern.p
    r = pattern.extra
    per_sd, b, h = _parts(pattern, state)
    for j in range(r):
        entry = fill(0.0)
        for i in range(p):
            entry += h[i * r + j] * per_sd[i] * z[i]
        z[p + j] = entry
    for i in range(p):
        entry = per_sd[i] * z[i]
        for j in range(r):
            entry -= b[i * r + j] * z[p + j]
        z[i] = entry


@routine(ADD_SQUARES)
def add_squares(pattern: Pattern, state: State, z: Pointer, weight: Pointer) -> None:
    p = pattern.p
    t = regressors(pattern)
    side = gram_width(pattern)
    for i in range(p):
        weighted = weight[0] * z[i]
        sums = after(state.gram, (t + i) * side + t)
        sums[0] += total(weighted * z[i])
        for j in range(pattern.extra):
            sums[1 + j] += total(weighted * z[p + j])


@routine(UNWHITEN)
def unwhiten(
    pattern: Pattern, state: State, count: float, crossed: Pointer, grad_location: Array, grad_scale: Array
) -> None:
    p = pattern.p
    t = regressors(pattern)
    r = pattern.extra
    per_sd, b, h = _parts(pattern, state)
    for i in range(p):
        feature = int(pattern.feature[i])
        unexplained = 1.0
        for j in range(grad_location.shape[1]):
            grad_location[feature, j] += per_sd[i] * crossed[i * t + j]
        for j in range(r):
            entry = residual_product(pattern, state, crossed, i, p + j, 1 + j) - count * h[i * r + j]
            grad_scale[feature, 1 + j] += per_sd[i] * entry / 2
            unexplained -= b[i * r + j] * h[i * r + j]
        entry = residual_product(pattern, state, crossed, i, i, 0) - count * unexplained
        grad_scale[feature, 0] += per_sd[i] * per_sd[i] * entry / 2


ROUTINES = factorise, whiten, add_squares, unwhiten
