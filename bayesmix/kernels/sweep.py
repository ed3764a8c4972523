"""One pass over the rows: the log-likelihood, its gradient and EM's sums, for every family.

It takes each run of rows that share a pattern of missing and censored cells, `WIDTH` rows at a time.
Any order of the rows is right, and one that is sorted by pattern is quick.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import array, arrays, helper, inline, reads, routine
from bayesmix.kernels.component import (
    LOG_DENSITY,
    SCORE,
    Pattern,
    accumulate,
    add_by_value,
    add_gradient,
    call_terms,
    prepare_state,
    row_size,
    state_at,
    state_size,
    whiten,
)
from bayesmix.kernels.elementary import exp, log
from bayesmix.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    after,
    fill,
    floats_in,
    keep_alive,
    lanes_in,
    maximum,
    total,
    where,
)

FAMILY = types.UniTuple(types.intp, 6)
"""The addresses of `prepare` and `terms`, and of those for censored rows; the most entries of T; the rule."""
LOWER, UPPER, BACKGROUND = 0, 1, 2  # rows of `frame`: each column's limits, and the noise's log density
MOST_CENSORED = 16


class Sums(NamedTuple):
    """What a sweep returns, for S sets of parameters. Every field adds over rows."""

    log_likelihood: Array  # (S,)
    counts: Array  # (S, K, and one more for noise) expected numbers of rows, the gradient in log weight
    by_location: Array  # (S, K, p, 1 + q) gradient in loc and Delta
    by_scale: Array  # (S, K, p, p)
    by_shape: Array  # (S, K, shapes)
    latent: Array  # (S, K, 1 + q, 1 + q) sum of the conditional means of t t'/W, for t = (1, T)


class Space(NamedTuple):
    y: Pointer  # a block's present cells
    marks: Pointer  # its weights and labels, and then its log densities
    share: Pointer  # each group's probability
    running: Pointer  # each group's count and two scores, lane by lane
    rows: Pointer
    states: Pointer
    scratch: Pointer


@inline
def _kind(value: float, frame: Array, j: int) -> int:
    """2 for a missing cell, 1 for one censored below, -1 for one censored above, and else 0."""
    return 2 if math.isnan(value) else int(value <= frame[LOWER, j]) - int(value >= frame[UPPER, j])


@helper
def _run_from(start: int, values: Array, frame: Array, q: int, cells: Pointer) -> tuple[Pattern, int]:
    """The pattern of a row, and where its run ends. Without a `frame`, every cell is plain."""
    (n, width), p, censored = values.shape, 0, 0
    kinds, feature, side = cells, after(cells, width), after(cells, 2 * width)
    for j in range(width):
        kinds[j] = _kind(values[start, j], frame, j) if len(frame) else 0
        if kinds[j] != 2:
            feature[p], side[p] = j, kinds[j]
            p, censored = p + 1, censored + (kinds[j] != 0)
    if censored > MOST_CENSORED - q and censored:
        raise ValueError("A row has too many censored cells.")
    pattern = Pattern(p, q + censored, censored, feature, side)
    for i in range(start + 1, n if len(frame) else 0):
        for j in range(width):
            if _kind(values[i, j], frame, j) != kinds[j]:
                return pattern, i
    return pattern, n


@inline
def _load(space: Space, pattern: Pattern, data: tuple[Array, ...], start: int, count: int) -> None:
    """Turn a block of rows into lanes. Spare lanes repeat a row, with no weight."""
    (values, row_weight, label, frame), cells, marks = data, floats_in(space.y), floats_in(space.marks)
    for j in range(pattern.p):
        feature, side = int(pattern.feature[j]), pattern.side[j]
        if side:
            space.y[j] = fill(frame[LOWER if side > 0 else UPPER, feature])
        for lane in range(0 if side else WIDTH):
            cells[j * WIDTH + lane] = values[start + min(lane, count - 1), feature]
    space.marks[0], space.marks[1] = fill(1.0), fill(-1.0)
    for lane in range(count if len(row_weight) else 0):
        marks[lane] = row_weight[start + lane]
    for lane in range(count if len(label) else 0):
        marks[WIDTH + lane] = label[start + lane]
    for lane in range(count, WIDTH):
        marks[lane] = 0.0


@inline
def _mix(space: Space, pattern: Pattern, terms: int, components: int, groups: int, log_noise: float) -> Lanes:
    """The mixture's log density. Leaves each group's probability in `share`."""
    share, label, highest = space.share, space.marks[1], fill(-1e300)
    for k in range(groups):
        joint = fill(log_noise)
        if k < components:
            state, row = (
                state_at(pattern, space.states, k),
                after(space.rows, k * row_size(pattern.p, pattern.q)),
            )
            joint = fill(state.offset[0])
            if pattern.p:
                whiten(pattern, state, space.y, row)
                call_terms(terms, (row, state.constants))
                joint += row[LOG_DENSITY]
        share[k] = where((label < 0.0) | (abs(label - k) < 0.5), joint, -np.inf)
        highest = maximum(highest, share[k])
    mass = fill(0.0)
    for k in range(groups):
        # Products of smaller shares are subnormal numbers, which are very slow.
        gap = share[k] - highest
        share[k] = where(gap < -300.0, 0.0, exp(gap))
        mass += share[k]
    per_mass = 1.0 / mass
    for k in range(groups):
        share[k] = share[k] * per_mass
    return where(highest >= np.inf, highest, highest + log(mass))


@inline
def _sweep_run(
    s: int, span: tuple[int, int], pattern: Pattern, space: Space, given: tuple, sums: Sums, by_row: tuple
) -> None:
    (family, data, weight, loc, scale, skew, shape), (log_density, membership, by_value) = given, by_row
    (_, components, shapes), groups = shape.shape, weight.shape[1]
    prepare, terms = (family[2], family[3]) if pattern.censored else (family[0], family[1])
    with_gradient, log_noise = len(sums.latent) > 0 and pattern.p > 0, math.log(weight[s, groups - 1])
    for j in range(pattern.p if groups > components else 0):
        log_noise += math.log(0.5) if pattern.side[j] else data[3][BACKGROUND, int(pattern.feature[j])]
    for k in range(components):
        state = state_at(pattern, space.states, k)
        prepare_state(
            prepare,
            family[5],
            pattern,
            state,
            space.scratch,
            (loc[s, k], scale[s, k], skew[s, k], shape[s, k]),
        )
        state.offset[0] += math.log(weight[s, k])
    for slot in range(3 * groups):
        space.running[slot] = fill(0.0)
    running_likelihood = fill(0.0)

    for start in range(span[0], span[1], WIDTH):
        used = min(WIDTH, span[1] - start)
        _load(space, pattern, data, start, used)
        row_weight, space.marks[2] = (
            space.marks[0],
            _mix(space, pattern, terms, components, groups, log_noise),
        )
        running_likelihood += where(abs(row_weight) > 0.0, row_weight * space.marks[2], 0.0)
        for lane in range(used if log_density.size else 0):
            log_density[s, start + lane] = floats_in(space.marks)[2 * WIDTH + lane]
        for k in range(groups):
            for lane in range(used if membership.size else 0):
                membership[s, k, start + lane] = floats_in(space.share)[k * WIDTH + lane]
            row, weighted = after(space.rows, k * row_size(pattern.p, pattern.q)), space.share[k] * row_weight
            space.running[3 * k] += weighted
            if with_gradient and k < components:
                for j in range(shapes):
                    space.running[3 * k + 1 + j] += weighted * row[SCORE + j]
                accumulate(pattern, state_at(pattern, space.states, k).gram, row, weighted)
                if by_value.size:
                    add_by_value(
                        pattern,
                        state_at(pattern, space.states, k),
                        row,
                        weighted,
                        by_value[start : start + used],
                    )

    sums.log_likelihood[s] += total(running_likelihood)
    for k in range(groups):
        count = total(space.running[3 * k])
        sums.counts[s, k] += count
        if with_gradient and k < components:
            for j in range(shapes):
                sums.by_shape[s, k, j] += total(space.running[3 * k + 1 + j])
            out = sums.by_location[s, k], sums.by_scale[s, k], sums.latent[s, k]
            add_gradient(pattern, state_at(pattern, space.states, k), count, space.scratch, out)


DATA = types.Tuple([reads(2), reads(1), reads(1), reads(2)])


@routine(
    arrays(1, 2, 4, 4, 3, 4)(
        FAMILY,
        DATA,
        *(reads(ndim) for ndim in (2, 3, 4, 3, 3)),
        types.boolean,
        types.Tuple([array(2), array(3), array(2)]),
    )
)
def sweep(
    family: tuple[int, ...],
    data: tuple[Array, Array, Array, Array],
    weight: Array,
    loc: Array,
    scale: Array,
    skew: Array,
    shape: Array,
    with_gradient: bool,
    by_row: tuple[Array, Array, Array],
) -> tuple[Array, ...]:
    """The fields of `Sums`, for some rows under each of S sets of parameters.

    `data` is the values (n, p), their weights (n,), their known labels or -1 (n,), and the `frame` (3, p).
    All but the first may be empty. A `weight` with one entry more than the components ends with the noise's.
    `by_row` takes log densities (S, n), memberships (S, groups, n), and the weighted gradient in the rows
    (n, p), which is added to. Each may be empty.
    """
    (n, p), (sets, components, shapes), groups = data[0].shape, shape.shape, weight.shape[1]
    fits = loc.shape == skew.shape == scale.shape[:3] == (sets, components, p) and scale.shape[3] == p
    fits &= len(weight) == sets and components <= groups <= components + (len(data[3]) > 0)
    fits &= (
        len(data[1]) in (0, n) and len(data[2]) in (0, n) and (not len(data[3]) or data[3].shape == (3, p))
    )
    if not fits:
        raise ValueError(
            "The rows and the parameters must agree on the number of features, components and rows."
        )
    q, kept = min(family[4], p), sets if with_gradient else 0
    sums = Sums(
        np.zeros(sets),
        np.zeros((sets, groups)),
        np.zeros((kept, components, p, 1 + q)),
        np.zeros((kept, components, p, p)),
        np.zeros((kept, components, shapes)),
        np.zeros((kept, components, 1 + q, 1 + q)),
    )

    most = q + (min(p, MOST_CENSORED) if len(data[3]) else 0)
    lanes, floats = p + 3 + 4 * groups + components * row_size(p, most), components * state_size(p, most)
    memory = np.empty(WIDTH * (lanes + 1) + floats + 3 * p + 3 * (p + most + 2) * (p + most + 2))
    y = lanes_in(memory)
    cells, share = floats_in(after(y, lanes)), after(y, p + 3)
    space = Space(
        y,
        after(y, p),
        share,
        after(share, groups),
        after(share, 4 * groups),
        after(cells, 3 * p),
        after(cells, 3 * p + floats),
    )

    start = 0
    while start < n:
        pattern, end = _run_from(start, data[0], data[3], q, cells)
        if pattern.censored and not family[2]:
            raise ValueError("This model was built for rows without censored cells.")
        for s in range(sets):
            _sweep_run(
                s, (start, end), pattern, space, (family, data, weight, loc, scale, skew, shape), sums, by_row
            )
        start = end
    keep_alive(memory)
    return sums.log_likelihood, sums.counts, sums.by_location, sums.by_scale, sums.by_shape, sums.latent
