"""One pass over the rows: the log-likelihood, its gradient and EM's sums, for every family.

It takes each run of rows that share a pattern of missing and censored cells, `WIDTH` rows at a time.
Any order of the rows is right, and one that is sorted by pattern is quick.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix._backend.lanes import (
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
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, arrays, helper, inline, reads, routine
from bayesmix.kernels.special.elementary import exp, log
from bayesmix.kernels.sweep.component import (
    LOG_DENSITY,
    MAX_SHAPES,
    SCORE,
    Pattern,
    accumulate,
    add_gradient,
    call_terms,
    prepare_state,
    project,
    row_size,
    state_at,
    state_size,
)
from bayesmix.kernels.sweep.whiten_dense import add_by_value

FAMILY = types.UniTuple(types.intp, 11)
"""The addresses of the family's `prepare` and `terms`, of those for censored rows and of the four whitening
routines; then the most entries of T, the rule of integration, and whether `scale` is of low rank."""
PLAIN_AT = 0
CENSORED_AT = 2
FACTORISE_AT = 4
WHITEN_AT = 5
ADD_SQUARES_AT = 6
UNWHITEN_AT = 7
SHIFTS_AT = 8
RULE_AT = 9
LOW_RANK_AT = 10
# rows of `frame`: each column's limits, and the noise's log density
LOWER = 0
UPPER = 1
BACKGROUND = 2
MAX_CENSORED = 16


class Sums(NamedTuple):
    """What a sweep returns, for S sets of parameters. Every field adds over rows."""

    log_likelihood: Array  # (S,)
    counts: Array  # (S, K, and one more for noise) expected numbers of rows, the gradient in log weight
    grad_location: Array  # (S, K, p, 1 + q) gradient in loc and Delta
    grad_scale: Array  # in the form of `scale`
    grad_shape: Array  # (S, K, shapes)
    latent: Array  # (S, K, 1 + q, 1 + q) sum of the conditional means of t t'/W, for t = (1, T)


class Space(NamedTuple):
    y: Pointer  # a block's present cells
    marks: Pointer  # its weights, its first and last allowed groups, and then its log densities
    share: Pointer  # each group's probability
    running: Pointer  # each group's count and scores, lane by lane
    rows: Pointer
    states: Pointer
    scratch: Pointer


@inline
def _kind(value: float, frame: Array, j: int) -> int:
    """2 for a missing cell, 1 for one censored below, -1 for one censored above, and else 0."""
    return 2 if math.isnan(value) else int(value <= frame[LOWER, j]) - int(value >= frame[UPPER, j])


@helper
def _run_from(start: int, values: Array, frame: Array, plain: Pattern, kinds: Pointer) -> tuple[Pattern, int]:
    """The pattern of a row, and where its run ends. Without a `frame`, every cell is plain."""
    n, width = values.shape
    p = 0
    censored = 0
    _, q, _, wide, extra, feature, side = plain
    for j in range(width):
        kinds[j] = _kind(values[start, j], frame, j) if len(frame) else 0
        if kinds[j] != 2:
            feature[p] = j
            side[p] = kinds[j]
            p = p + 1
            censored = censored + (kinds[j] != 0)
    if censored > MAX_CENSORED - q and censored:
        raise ValueError("A row has too many censored cells.")
    pattern = Pattern(p, q + censored, censored, wide, extra, feature, side)
    for i in range(start + 1, n if len(frame) else 0):
        for j in range(width):
            if _kind(values[i, j], frame, j) != kinds[j]:
                return pattern, i
    return pattern, n


@inline
def _load(space: Space, pattern: Pattern, data: tuple[Array, ...], start: int, count: int) -> None:
    """Turn a block of rows into lanes. Spare lanes repeat a row, with no weight."""
    values, row_weight, allowed, frame = data
    cells = floats_in(space.y)
    marks = floats_in(space.marks)
    for j in range(pattern.p):
        feature = int(pattern.feature[j])
        side = pattern.side[j]
        if side:
            space.y[j] = fill(frame[LOWER if side > 0 else UPPER, feature])
        for lane in range(0 if side else WIDTH):
            cells[j * WIDTH + lane] = values[start + min(lane, count - 1), feature]
    space.marks[0] = fill(1.0)
    space.marks[1] = fill(0.0)
    space.marks[2] = fill(np.inf)
    for lane in range(count if len(row_weight) else 0):
        marks[lane] = row_weight[start + lane]
    for lane in range(count if len(allowed) else 0):
        marks[WIDTH + lane] = allowed[start + lane, 0]
        marks[2 * WIDTH + lane] = allowed[start + lane, 1]
    for lane in range(count, WIDTH):
        marks[lane] = 0.0


@inline
def _mix(
    space: Space, pattern: Pattern, routines: tuple[int, int], components: int, groups: int, log_noise: float
) -> Lanes:
    """The mixture's log density. Leaves each group's probability in `share`."""
    share = space.share
    highest = fill(-1e300)
    whiten, terms = routines
    for k in range(groups):
        joint = fill(log_noise)
        if k < components:
            state = state_at(pattern, space.states, k)
            row = after(space.rows, k * row_size(pattern))
            joint = fill(state.offset[0])
            if pattern.p:
                project(whiten, pattern, state, space.y, row)
                call_terms(terms, (row, state.constants))
                joint += row[LOG_DENSITY]
        share[k] = where((space.marks[1] <= float(k)) & (space.marks[2] >= float(k)), joint, -np.inf)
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
    family, data, weight, loc, scale, skew, shape = given
    log_density, membership, grad_value = by_row
    _, components, shapes = shape.shape
    groups = weight.shape[1]
    own = CENSORED_AT if pattern.censored else PLAIN_AT
    for_state = (family[own], family[RULE_AT], family[FACTORISE_AT])
    for_rows = (family[WHITEN_AT], family[own + 1])
    with_gradient = len(sums.latent) > 0 and pattern.p > 0
    log_noise = math.log(weight[s, groups - 1])
    for j in range(pattern.p if groups > components else 0):
        log_noise += math.log(0.5) if pattern.side[j] else data[3][BACKGROUND, int(pattern.feature[j])]
    for k in range(components):
        state = state_at(pattern, space.states, k)
        prepare_state(
            for_state,
            pattern,
            state,
            space.scratch,
            (loc[s, k], scale[s, k], skew[s, k], shape[s, k]),
        )
        state.offset[0] += math.log(weight[s, k])
    for slot in range((1 + shapes) * groups):
        space.running[slot] = fill(0.0)
    running_likelihood = fill(0.0)

    for start in range(span[0], span[1], WIDTH):
        used = min(WIDTH, span[1] - start)
        _load(space, pattern, data, start, used)
        row_weight = space.marks[0]
        space.marks[3] = _mix(space, pattern, for_rows, components, groups, log_noise)
        running_likelihood += where(abs(row_weight) > 0.0, row_weight * space.marks[3], 0.0)
        for lane in range(used if log_density.size else 0):
            log_density[s, start + lane] = floats_in(space.marks)[3 * WIDTH + lane]
        for k in range(groups):
            for lane in range(used if membership.size else 0):
                membership[s, k, start + lane] = floats_in(space.share)[k * WIDTH + lane]
            row = after(space.rows, k * row_size(pattern))
            weighted = space.share[k] * row_weight
            space.running[(1 + shapes) * k] += weighted
            if with_gradient and k < components:
                for j in range(shapes):
                    space.running[(1 + shapes) * k + 1 + j] += weighted * row[SCORE + j]
                state = state_at(pattern, space.states, k)
                accumulate(family[ADD_SQUARES_AT], pattern, state, row, weighted)
                if grad_value.size:
                    add_by_value(pattern, state, row, weighted, grad_value[start : start + used])

    sums.log_likelihood[s] += total(running_likelihood)
    for k in range(groups):
        count = total(space.running[(1 + shapes) * k])
        sums.counts[s, k] += count
        if with_gradient and k < components:
            for j in range(shapes):
                sums.grad_shape[s, k, j] += total(space.running[(1 + shapes) * k + 1 + j])
            out = sums.grad_location[s, k], sums.grad_scale[s, k], sums.latent[s, k]
            add_gradient(
                family[UNWHITEN_AT], pattern, state_at(pattern, space.states, k), count, space.scratch, out
            )


DATA = types.Tuple([reads(2), reads(1), reads(2), reads(2)])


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

    `data` is the values (n, p), their weights (n,), the first and last group that each may belong to (n, 2),
    and the `frame` (3, p). All but the first may be empty.
    A `weight` with one entry more than the components ends with the noise's.
    `by_row` takes log densities (S, n), memberships (S, groups, n), and the weighted gradient in the rows
    (n, p), which is added to and needs a dense `scale`. Each may be empty.
    """
    n, p = data[0].shape
    sets, components, shapes = shape.shape
    groups = weight.shape[1]
    wide = scale.shape[3]
    fits = loc.shape == skew.shape == scale.shape[:3] == (sets, components, p) and (
        wide == p or family[LOW_RANK_AT] > 0
    )
    fits &= len(weight) == sets and components <= groups <= components + (len(data[3]) > 0)
    fits &= (
        len(data[1]) in (0, n) and len(data[2]) in (0, n) and (not len(data[3]) or data[3].shape == (3, p))
    )
    if shapes > MAX_SHAPES:
        raise ValueError("This family has more shape parameters than the sweep has room for.")
    if not fits:
        raise ValueError(
            "The rows and the parameters must agree on the number of features, components and rows."
        )
    q = min(family[SHIFTS_AT], p)
    kept = sets if with_gradient else 0
    sums = Sums(
        np.zeros(sets),
        np.zeros((sets, groups)),
        np.zeros((kept, components, p, 1 + q)),
        np.zeros((kept, components, p, wide)),
        np.zeros((kept, components, shapes)),
        np.zeros((kept, components, 1 + q, 1 + q)),
    )

    cells = np.empty((3, p))
    extra = (wide - 1) * family[LOW_RANK_AT]
    plain = Pattern(p, q, 0, wide, extra, floats_in(cells[1]), floats_in(cells[2]))
    most = q + (min(p, MAX_CENSORED) if len(data[3]) else 0)
    largest = Pattern(p, most, 0, wide, extra, plain.feature, plain.side)
    lanes = p + 4 + (2 + shapes) * groups + components * row_size(largest)
    floats = components * state_size(largest)
    memory = np.empty(WIDTH * (lanes + 1) + floats + 3 * (p + extra + most + 2) * (wide + most + 2))
    y = lanes_in(memory)
    states = floats_in(after(y, lanes))
    share = after(y, p + 4)
    space = Space(
        y,
        after(y, p),
        share,
        after(share, groups),
        after(share, (2 + shapes) * groups),
        states,
        after(states, floats),
    )

    start = 0
    while start < n:
        pattern, end = _run_from(start, data[0], data[3], plain, floats_in(cells))
        if pattern.censored and not family[CENSORED_AT]:
            raise ValueError("This model was built for rows without censored cells.")
        for s in range(sets):
            _sweep_run(
                s, (start, end), pattern, space, (family, data, weight, loc, scale, skew, shape), sums, by_row
            )
        start = end
    keep_alive(memory)
    keep_alive(cells)
    return sums.log_likelihood, sums.counts, sums.grad_location, sums.grad_scale, sums.grad_shape, sums.latent
