"""One pass over the rows: the log-likelihood, its gradient and EM's sums, for every family.

A component is ``y = loc + Delta T + sqrt(W) N(0, scale)``. The latent T has q entries: none, one
(Delta is `skew`) or p (Delta is its diagonal matrix). With z and A the whitened row and Delta, a
family sees only ``|z|^2``, ``A'z`` and ``A'A``. It returns its log density and the conditional means
of ``1/W``, ``T/W`` and ``T T'/W``. By Fisher's identity, sums of those are the gradient too.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import array, arrays, caller, helper, inline, reads, routine
from bayesmix.kernels.elementary import exp, log
from bayesmix.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    after,
    fill,
    float_pointer,
    floats_in,
    keep_alive,
    lanes_in,
    lanes_pointer,
    maximum,
    total,
    where,
)
from bayesmix.kernels.linalg import invert_factor, multiply

# Slots of the `row` that a family reads and fills. SCORE has one for each shape parameter.
DISTANCE, LOG_DENSITY, SCORE, PRECISION = 0, 1, 2, 4
# The last three take q, q and q * q slots; these are their places when q is 1.
SHIFT, PROJECTION, SQUARED_SHIFT = 5, 6, 7
CONSTANTS_SIZE = 1024

PREPARE = types.none(float_pointer, types.intp, types.intp, float_pointer, float_pointer)
"""``prepare(constants, p, q, shape, A'A)``: whatever a component's rows have in common."""
TERMS = types.none(lanes_pointer, float_pointer)
"""``terms(row, constants)``: the density and the conditional means of `WIDTH` rows."""
call_prepare, call_terms = caller(PREPARE), caller(TERMS)


class Sums(NamedTuple):
    """What a sweep returns, for S sets of parameters. Every field adds over rows."""

    log_likelihood: Array  # (S,)
    counts: Array  # (S, K) expected number of rows, the gradient in log weight
    by_location: Array  # (S, K, p, 1 + q) gradient in loc and Delta
    by_scale: Array  # (S, K, p, p)
    by_shape: Array  # (S, K, shapes)
    latent: Array  # (S, K, 1 + q, 1 + q) sum of the conditional means of t t'/W, for t = (1, T)


class Sizes(NamedTuple):
    components: int
    p: int
    q: int
    shapes: int


@inline
def _parts(sizes: Sizes, states: Pointer, k: int) -> tuple[Pointer, ...]:
    """A component's log weight and determinant, loc, whitener, A, sums and family constants."""
    _, p, q, _ = sizes
    side = p + 1 + q
    offset = after(states, k * _state_size(sizes))
    loc = after(offset, 1)
    whitener = after(loc, p)
    skew = after(whitener, p * p)
    gram = after(skew, p * q)
    return offset, loc, whitener, skew, gram, after(gram, side * side)


@inline
def _state_size(sizes: Sizes) -> int:
    _, p, q, _ = sizes
    return 1 + p * (1 + p + q) + (p + 1 + q) * (p + 1 + q) + CONSTANTS_SIZE


@inline
def _row_size(sizes: Sizes) -> int:
    """Slots for each component: the family's, then z."""
    return SHIFT + sizes.q * (2 + sizes.q) + sizes.p


@helper
def _prepare(
    prepare: int, sizes: Sizes, parts: tuple[Pointer, ...], scratch: Pointer, component: tuple[Array, ...]
) -> None:
    _, p, q, shapes = sizes
    offset, own_loc, whitener, whitened_skew, gram, constants = parts
    loc, scale, skew, shape = component
    for i in range(p):
        own_loc[i] = loc[i]
        for j in range(i + 1):
            whitener[i * p + j] = scale[i, j]
    offset[0] = invert_factor(whitener, p)
    for i in range(p * q):
        whitened_skew[i] = 0.0
    for i in range(p if q else 0):
        for j in range(i + 1):
            whitened_skew[i * q + min(j, q - 1)] += whitener[i * p + j] * skew[j]
    for i in range((p + 1 + q) * (p + 1 + q)):
        gram[i] = 0.0
    for i in range(shapes):
        scratch[i] = shape[i]
    multiply(after(scratch, shapes), whitened_skew, whitened_skew, q, p, q)
    call_prepare(prepare, (constants, p, q, scratch, after(scratch, shapes)))


@inline
def _whiten(sizes: Sizes, parts: tuple[Pointer, ...], y: Pointer, row: Pointer) -> None:
    _, p, q, _ = sizes
    _, loc, whitener, skew, _, _ = parts
    z = after(row, _row_size(sizes) - p)
    for i in range(p):
        z[i] = y[i] - loc[i]
    distance = fill(0.0)
    for step in range(p):
        i = p - 1 - step  # backwards, so that it works in place
        entry = fill(0.0)
        for j in range(i + 1):
            entry += whitener[i * p + j] * z[j]
        z[i] = entry
        distance += entry * entry
    row[DISTANCE] = distance
    for j in range(q):
        entry = fill(0.0)
        for i in range(p):
            entry += skew[i * q + j] * z[i]
        row[SHIFT + q + j] = entry


@inline
def _mix(sizes: Sizes, terms: int, states: Pointer, y: Pointer, rows: Pointer, share: Pointer) -> Lanes:
    """The mixture's log density. Leaves each component's probability in `share`."""
    highest = fill(-np.inf)
    for k in range(sizes.components):
        parts, row = _parts(sizes, states, k), after(rows, k * _row_size(sizes))
        _whiten(sizes, parts, y, row)
        call_terms(terms, (row, parts[5]))
        share[k] = row[LOG_DENSITY] + parts[0][0]
        highest = maximum(highest, share[k])
    mass = fill(0.0)
    for k in range(sizes.components):
        # Products of smaller shares are subnormal numbers, which are very slow.
        gap = share[k] - highest
        share[k] = where(gap < -300.0, 0.0, exp(gap))
        mass += share[k]
    per_mass = 1.0 / mass
    for k in range(sizes.components):
        share[k] = share[k] * per_mass
    return where(highest >= np.inf, highest, highest + log(mass))


@inline
def _accumulate(sizes: Sizes, gram: Pointer, row: Pointer, share: Lanes) -> None:
    """Add to the lower triangle of the sum of v v'/W, for v = (1, T, z)."""
    _, p, q, _ = sizes
    side, z = p + 1 + q, after(row, _row_size(sizes) - p)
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
def _add_by_value(sizes: Sizes, parts: tuple[Pointer, ...], row: Pointer, share: Lanes, out: Array) -> None:
    """Add a component's part of the gradient in the rows themselves. This uses up z."""
    _, p, q, _ = sizes
    whitener, skew, z = parts[2], parts[3], after(row, _row_size(sizes) - p)
    for i in range(p):
        z[i] *= -row[PRECISION]
        for j in range(q):
            z[i] += skew[i * q + j] * row[SHIFT + j]
    for j in range(p):
        entry = fill(0.0)
        for i in range(j, p):
            entry += whitener[i * p + j] * z[i]
        z[j] = share * entry
        for lane in range(len(out)):
            out[lane, j] += floats_in(z)[j * WIDTH + lane]


@helper
def _gradient(
    sizes: Sizes, parts: tuple[Pointer, ...], count: float, scratch: Pointer, out: tuple[Pointer, ...]
) -> None:
    """Turn a component's sums into those of the residual ``z - A T``, and undo the whitening."""
    _, p, q, _ = sizes
    _, _, whitener, skew, gram, _ = parts
    by_location, by_scale, latent = out
    t, side = 1 + q, p + 1 + q
    for i in range(t):
        for j in range(i + 1):
            latent[i * t + j] = latent[j * t + i] = gram[i * side + j]
    for i in range(p):
        for j in range(t):
            entry = gram[(t + i) * side + j]
            for m in range(q):
                entry -= skew[i * q + m] * latent[(1 + m) * t + j]
            scratch[i * t + j] = entry
    multiply(by_location, whitener, scratch, p, p, t)
    for i in range(p):
        for j in range(i + 1):
            entry = gram[(t + i) * side + t + j] - (count if i == j else 0.0)
            for m in range(q):
                entry -= (
                    scratch[i * t + 1 + m] * skew[j * q + m] + skew[i * q + m] * gram[(t + j) * side + 1 + m]
                )
            by_scale[i * p + j] = by_scale[j * p + i] = entry / 2
    multiply(scratch, by_scale, whitener, p, p, p)
    multiply(by_scale, whitener, scratch, p, p, p)


@inline
def _load(y: Pointer, values: Array, row_weight: Array, start: int, count: int) -> None:
    """Turn a block of rows into lanes, their weights last. Spare lanes repeat a row, with no weight."""
    cells, p = floats_in(y), values.shape[1]
    for lane in range(WIDTH):
        i = start + min(lane, count - 1)
        for j in range(p):
            cells[j * WIDTH + lane] = values[i, j]
        cells[p * WIDTH + lane] = 0.0 if lane >= count else row_weight[i] if len(row_weight) else 1.0


@routine(
    arrays(1, 2, 4, 4, 3, 4)(
        types.UniTuple(types.intp, 3),
        *(reads(ndim) for ndim in (2, 1, 2, 3, 4, 3, 3)),
        types.boolean,
        types.Tuple([array(2), array(3), array(2)]),
    )
)
def sweep(
    family: tuple[int, int, int],
    values: Array,
    row_weight: Array,
    weight: Array,
    loc: Array,
    scale: Array,
    skew: Array,
    shape: Array,
    with_gradient: bool,
    by_row: tuple[Array, Array, Array],
) -> tuple[Array, ...]:
    """The fields of `Sums`, for `values` (n, p) under each of S sets of parameters.

    `family` is the addresses of its two routines, and the most that q can be. `row_weight` (n,) may be
    empty, and so may each result in `by_row`: log densities (S, n), memberships (S, K, n), and
    the weighted gradient in the rows (n, p), which is added to.
    """
    (n, p), (sets, components, shapes) = values.shape, shape.shape
    log_density, membership, by_value = by_row
    if (
        not loc.shape
        == skew.shape
        == scale.shape[:3]
        == (*weight.shape, p)
        == (sets, components, scale.shape[3])
    ):
        raise ValueError("The rows, loc, scale and skew must have one number of features, and of components.")
    prepare, terms, q = family[0], family[1], min(family[2], p)
    sizes, kept = Sizes(components, p, q, shapes), sets if with_gradient else 0
    log_likelihood, count = np.empty(sets), np.empty((sets, components))
    by_location, by_scale = np.empty((kept, components, p, 1 + q)), np.empty((kept, components, p, p))
    by_shape, latent = np.empty((kept, components, shapes)), np.empty((kept, components, 1 + q, 1 + q))

    lane_count = p + 1 + components * (2 + shapes + _row_size(sizes))
    memory = np.empty(WIDTH * (lane_count + 1) + components * _state_size(sizes) + (p + 2) * (p + 2))
    y = lanes_in(memory)
    share = after(y, p + 1)
    running = after(share, components)  # each component's count and scores, lane by lane
    rows = after(running, components * (1 + shapes))
    states = floats_in(after(y, lane_count))
    scratch = after(states, components * _state_size(sizes))

    for s in range(sets):
        for k in range(components):
            parts = _parts(sizes, states, k)
            _prepare(prepare, sizes, parts, scratch, (loc[s, k], scale[s, k], skew[s, k], shape[s, k]))
            parts[0][0] += math.log(weight[s, k])
        for slot in range(components * (1 + shapes)):
            running[slot] = fill(0.0)
        running_likelihood = fill(0.0)
        for start in range(0, n, WIDTH):
            used = min(WIDTH, n - start)
            _load(y, values, row_weight, start, used)
            density = _mix(sizes, terms, states, y, rows, share)
            running_likelihood += where(abs(y[p]) > 0.0, y[p] * density, 0.0)
            y[0] = density
            for lane in range(used if log_density.size else 0):
                log_density[s, start + lane] = floats_in(y)[lane]
            for k in range(components):
                for lane in range(used if membership.size else 0):
                    membership[s, k, start + lane] = floats_in(share)[k * WIDTH + lane]
                row, own, weighted = after(rows, k * _row_size(sizes)), k * (1 + shapes), share[k] * y[p]
                running[own] += weighted
                if with_gradient:
                    for j in range(shapes):
                        running[own + 1 + j] += weighted * row[SCORE + j]
                    _accumulate(sizes, _parts(sizes, states, k)[4], row, weighted)
                if by_value.size:
                    _add_by_value(
                        sizes, _parts(sizes, states, k), row, weighted, by_value[start : start + used]
                    )
        log_likelihood[s] = total(running_likelihood)
        for k in range(components):
            count[s, k] = total(running[k * (1 + shapes)])
            if with_gradient:
                for j in range(shapes):
                    by_shape[s, k, j] = total(running[k * (1 + shapes) + 1 + j])
                out = floats_in(by_location[s, k]), floats_in(by_scale[s, k]), floats_in(latent[s, k])
                _gradient(sizes, _parts(sizes, states, k), count[s, k], scratch, out)
    keep_alive(memory)
    return log_likelihood, count, by_location, by_scale, by_shape, latent
