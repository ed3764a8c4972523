"""One pass over the rows: the log-likelihood, its gradient and EM's sums, for every family.

It takes each run of rows that share a pattern of missing and censored cells, `WIDTH` rows at a time.
Any order of the rows is right, and one that is sorted by pattern and then by sample is quick.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix._backend.lanes import (
    WIDTH,
    Pointer,
    after,
    fill,
    floats_in,
    keep_alive,
    lanes_in,
    total,
    where,
)
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import helper, inline, routine
from bayesmix.kernels.sweep.arguments import (
    BY_ROW,
    DATA,
    PARAMETERS,
    ROUTINES,
    SUMS,
    ByRow,
    Data,
    Parameters,
    Routines,
    Sums,
)
from bayesmix.kernels.sweep.blocks import gather, normalise
from bayesmix.kernels.sweep.component import (
    LOG_DENSITY,
    MAX_ENTRIES,
    SCORE,
    Pattern,
    accumulate,
    add_gradient,
    call_terms,
    prepare_state,
    project,
    row_at,
    row_size,
    state_at,
    state_size,
)
from bayesmix.kernels.sweep.covariates import (
    GateBlock,
    call_at_sample,
    call_pull,
    call_tilt,
    gate_at,
    gate_size,
)
from bayesmix.kernels.sweep.items import (
    ItemBlock,
    call_add_items,
    call_enter_items,
    call_leave_items,
    call_pull_items,
    items_at,
)
from bayesmix.kernels.sweep.whiten_dense import add_grad_loc

MAX_CENSORED = MAX_ENTRIES  # in one row, with the entries of T
MISSING = 2  # as the kind of a cell


class Workspace(NamedTuple):
    """Memory for one block of rows, with the sizes that its layout depends on."""

    components: int
    groups: int
    shapes: int
    y: Pointer  # the present cells
    moved: Pointer  # the same, less one component's `row_loc`
    x: Pointer  # the rows of the design matrix
    weight: Pointer  # of the rows, and then their log densities
    share: Pointer  # each group's log offset, and then its probability
    running: Pointer  # each group's count and scores, lane by lane
    rows: Pointer
    states: Pointer
    scratch: Pointer
    gate: GateBlock
    items: ItemBlock


@inline
def _kind(value: float, limits: Array, j: int) -> int:
    """Return `MISSING`, 1 for a cell that is censored below, -1 for one censored above, and else 0."""
    return MISSING if math.isnan(value) else int(value <= limits[0, j]) - int(value >= limits[1, j])


@helper
def _run_from(
    start: int, values: Array, limits: Array, plain: Pattern, kinds: Pointer
) -> tuple[Pattern, int]:
    """Find the pattern of a row, and where its run ends. Without `limits`, every cell is plain."""
    n, width = values.shape
    p = 0
    censored = 0
    _, q, r, _, wide, extra, feature, side = plain
    for j in range(width):
        kinds[j] = _kind(values[start, j], limits, j) if len(limits) else 0
        if kinds[j] != MISSING:
            feature[p] = j
            side[p] = kinds[j]
            p += 1
            censored += kinds[j] != 0
    if censored > MAX_CENSORED - q and censored:
        raise ValueError("A row has too many censored cells.")
    pattern = Pattern(p, q + censored, r, censored, wide, extra, feature, side)
    for i in range(start + 1, n if len(limits) else 0):
        for j in range(width):
            if _kind(values[i, j], limits, j) != kinds[j]:
                return pattern, i
    return pattern, n


@inline
def _load(space: Workspace, pattern: Pattern, data: Data, start: int, count: int) -> None:
    for j in range(pattern.p):
        feature = int(pattern.feature[j])
        if pattern.side[j]:
            space.y[j] = fill(data.limits[0 if pattern.side[j] > 0 else 1, feature])
        else:
            gather(space.y, j, data.values, feature, start, count)
    for j in range(data.design.shape[1]):
        gather(space.x, j, data.design, j, start, count)
    for k in range(data.offset.shape[1]):
        if len(data.offset) == 1:
            space.share[k] = fill(data.offset[0, k])
        else:
            gather(space.share, k, data.offset, k, start, count)
    space.weight[0] = fill(1.0)
    weight = floats_in(space.weight)
    for lane in range(count if len(data.weight) else 0):
        weight[lane] = data.weight[start + lane]
    for lane in range(count, WIDTH):
        weight[lane] = 0.0


@helper
def _moved(space: Workspace, pattern: Pattern, row_loc: Array, start: int, count: int) -> Pointer:
    for j in range(pattern.p):
        gather(space.moved, j, row_loc, int(pattern.feature[j]), start, count)
        space.moved[j] = space.y[j] - space.moved[j]
    return space.moved


@inline
def _join(
    space: Workspace, pattern: Pattern, routines: Routines, data: Data, weight: Array, start: int, count: int
) -> None:
    """Leave each group's log weight, offset and log density, summed, in `share`."""
    terms = routines.terms_censored if pattern.censored else routines.terms
    if routines.tilt:
        call_tilt(routines.tilt, (space.gate, data.gate_design, start, count))
    if routines.add_items:
        call_add_items(routines.add_items, (space.items, data.items, start, count))
    for k in range(space.groups):
        if k < space.components:
            state = state_at(pattern, space.states, k)
            row = row_at(pattern, space.rows, space.shapes, k)
            joint = fill(state.offset[0])
            if routines.tilt:
                joint += space.gate.tilt[k]
            if routines.add_items:
                joint += space.items.density[k]
            if pattern.p:
                y = _moved(space, pattern, data.row_loc[:, k], start, count) if len(data.row_loc) else space.y
                project(routines.whiten, pattern, state, y, space.x, row)
                call_terms(terms, (row, state.constants))
                joint += row[LOG_DENSITY]
        else:
            joint = fill(math.log(weight[k]))
        if len(data.offset):
            joint = where(space.share[k] <= -np.inf, -np.inf, joint + space.share[k])
        space.share[k] = joint


@inline
def _prepare(s: int, pattern: Pattern, space: Workspace, routines: Routines, parameters: Parameters) -> None:
    weight, coefficients, scale, delta, shape, _, _, _ = parameters
    prepare = routines.prepare_censored if pattern.censored else routines.prepare
    for k in range(space.components):
        state = state_at(pattern, space.states, k)
        component = coefficients[s, k], scale[s, k], delta[s, k], shape[s, k]
        prepare_state((prepare, routines.rule, routines.factorise), pattern, state, space.scratch, component)
        state.offset[0] += math.log(weight[s, k])


@inline
def _finish(
    s: int, pattern: Pattern, space: Workspace, unwhiten: int, with_gradient: bool, sums: Sums
) -> None:
    for k in range(space.groups):
        running = after(space.running, (1 + space.shapes) * k)
        count = total(running[0])
        sums.counts[s, k] += count
        if with_gradient and k < space.components:
            for j in range(space.shapes):
                sums.grad_shape[s, k, j] += total(running[1 + j])
            out = sums.grad_location[s, k], sums.grad_scale[s, k], sums.latent[s, k]
            add_gradient(unwhiten, pattern, state_at(pattern, space.states, k), count, space.scratch, out)


@inline
def _sweep_blocks(
    s: int,
    span: tuple[int, int],
    pattern: Pattern,
    space: Workspace,
    given: tuple[Routines, Data, Parameters],
    sums: Sums,
    by_row: ByRow,
) -> None:
    routines, data, parameters = given
    with_gradient = len(sums.latent) > 0 and pattern.p > 0
    for slot in range((1 + space.shapes) * space.groups):
        space.running[slot] = fill(0.0)
    running_likelihood = fill(0.0)
    group_weight = parameters.weight[s]
    for start in range(span[0], span[1], WIDTH):
        used = min(WIDTH, span[1] - start)
        _load(space, pattern, data, start, used)
        _join(space, pattern, routines, data, group_weight, start, used)
        row_weight = space.weight[0]
        space.weight[1] = normalise(space.share, space.groups)
        running_likelihood += where(abs(row_weight) > 0.0, row_weight * space.weight[1], 0.0)
        if routines.tilt and len(sums.latent):
            call_pull(routines.pull_gate, (space.gate, space.share, space.weight))
        if routines.add_items and len(sums.latent):
            call_pull_items(routines.pull_items, (space.items, space.share, space.weight))
        for lane in range(used if by_row.log_density.size else 0):
            by_row.log_density[s, start + lane] = floats_in(space.weight)[WIDTH + lane]
        for k in range(space.groups):
            for lane in range(used if by_row.membership.size else 0):
                by_row.membership[s, k, start + lane] = floats_in(space.share)[k * WIDTH + lane]
            running = after(space.running, (1 + space.shapes) * k)
            weighted = space.share[k] * row_weight
            running[0] += weighted
            if with_gradient and k < space.components:
                state = state_at(pattern, space.states, k)
                row = row_at(pattern, space.rows, space.shapes, k)
                for j in range(space.shapes):
                    running[1 + j] += weighted * row[SCORE - j]
                accumulate(routines.add_squares, pattern, state, space.x, row, weighted)
                if by_row.grad_loc.size:
                    add_grad_loc(pattern, state, row, weighted, by_row.grad_loc[start : start + used, k])
    sums.log_likelihood[s] += total(running_likelihood)
    _finish(s, pattern, space, routines.unwhiten, with_gradient, sums)


@inline
def _sample_from(start: int, end: int, sample: Array, count: int) -> tuple[int, int]:
    """Find a row's sample, and where its run ends."""
    if not len(sample):
        return 0, end
    if not 0 <= sample[start] < count:
        raise ValueError("A row's sample is not among the model's.")
    stop = start + 1
    while stop < end and sample[stop] == sample[start]:
        stop += 1
    return int(sample[start]), stop


@inline
def _sweep_run(
    s: int,
    span: tuple[int, int],
    pattern: Pattern,
    space: Workspace,
    given: tuple[Routines, Data, Parameters],
    sums: Sums,
    by_row: ByRow,
) -> None:
    """The components are prepared once, and only moved from sample to sample."""
    routines, data, parameters = given
    _prepare(s, pattern, space, routines, parameters)
    if routines.add_items:
        call_enter_items(routines.enter_items, (space.items, parameters.item[s]))
    start, end = span
    while start < end:
        sample, stop = _sample_from(start, end, data.sample, parameters.shift.shape[2])
        place = space.gate, pattern, space.states, s, sample, parameters, sums
        if routines.tilt:
            call_at_sample(routines.enter_sample, place)
        _sweep_blocks(s, (start, stop), pattern, space, given, sums, by_row)
        if routines.tilt and len(sums.latent):
            call_at_sample(routines.leave_sample, place)
        start = stop
    if routines.add_items and len(sums.latent):
        call_leave_items(routines.leave_items, (space.items, sums.by_item[s]))


@inline
def _check_shapes(routines: Routines, data: Data, parameters: Parameters) -> None:
    """The rest works through pointers, which check no bounds."""
    n, p = data.values.shape
    weight, coefficients, scale, delta, shape, gate_slope, shift, item = parameters
    sets, components, _ = shape.shape
    groups = weight.shape[1]
    fits = coefficients.shape[:3] == scale.shape[:3] == delta.shape[:3] == (sets, components, p)
    fits &= scale.shape[3] == p or routines.low_rank > 0
    fits &= delta.shape[3] <= MAX_CENSORED and len(weight) == sets and len(data.weight) in (0, n)
    fits &= data.limits.shape in ((0, 0), (2, p))
    fits &= data.offset.shape in ((1, groups), (n, groups)) or data.offset.shape == (0, 0)
    fits &= groups == components or (groups > components and data.offset.shape[1] > 0)
    r = coefficients.shape[3]
    fits &= data.design.shape == (n, r) or (data.design.shape == (0, 0) and r == 1)
    fits &= len(data.row_loc) == 0 or data.row_loc.shape == (n, components, p)
    if routines.tilt:
        terms = gate_slope.shape[2]
        fits &= gate_slope.shape[:2] == (sets, components) and (
            not terms or data.gate_design.shape == (n, terms)
        )
        fits &= len(data.sample) == (n if shift.size else 0)
        fits &= not shift.size or shift.shape == (sets, components, shift.shape[2], 1 + p)
    if routines.add_items:
        fits &= data.items.shape == (n, len(data.item_slots)) and item.shape[:2] == (sets, components)
    if not fits:
        raise ValueError(
            "The rows and the parameters must agree on the number of features, components and rows."
        )


@inline
def _workspace(largest: Pattern, data: Data, parameters: Parameters) -> tuple[Workspace, Array]:
    """Lay out memory for the largest pattern that may come. The array must outlive its use."""
    p, q, r, _, wide, extra, _, _ = largest
    _, components, shapes = parameters.shape.shape
    groups = parameters.weight.shape[1]
    terms = parameters.gate_slope.shape[2]
    width = parameters.item.shape[2]
    own_lanes = 2 * p + r + 2 + (2 + shapes) * groups + components * row_size(largest, shapes)
    before_items = own_lanes + gate_size(components, terms)
    nowhere = lanes_in(data.values)  # which is not read
    lanes = before_items + items_at(nowhere, nowhere, data, components, width)[1]
    floats = components * state_size(largest)
    scratch = shapes + 3 * (p + extra + q + 2) * (wide + q + r + 1)
    memory = np.empty(WIDTH * (lanes + 1) + floats + scratch)
    y = lanes_in(memory)
    x = after(y, 2 * p)
    x[0] = fill(1.0)
    weight = after(x, r)
    share = after(weight, 2)
    running = after(share, groups)
    rows = after(running, (1 + shapes) * groups)
    states = floats_in(after(y, lanes))
    space = Workspace(
        components,
        groups,
        shapes,
        y,
        after(y, p),
        x,
        weight,
        share,
        running,
        rows,
        states,
        after(states, floats),
        gate_at(after(y, own_lanes), components, terms),
        items_at(after(y, before_items), x, data, components, width)[0],
    )
    return space, memory


@routine(SUMS(ROUTINES, DATA, PARAMETERS, types.boolean, BY_ROW))
def sweep(routines: Routines, data: Data, parameters: Parameters, with_gradient: bool, by_row: ByRow) -> Sums:
    """Return the sums, and fill `by_row`. Without the gradient, only the first two are of use."""
    _check_shapes(routines, data, parameters)
    n, p = data.values.shape
    sets, components, shapes = parameters.shape.shape
    groups = parameters.weight.shape[1]
    r = parameters.coefficients.shape[3]
    wide = parameters.scale.shape[3]
    q = parameters.delta.shape[3]
    kept = sets if with_gradient else 0
    tilted = kept if routines.tilt else 0
    terms = parameters.gate_slope.shape[2]
    width = parameters.item.shape[2]
    counts = np.zeros((sets, groups))
    sums = Sums(
        np.zeros(sets),
        counts,
        np.zeros((kept, components, p, r + q)),
        np.zeros((kept, components, p, wide)),
        np.zeros((kept, components, shapes)),
        np.zeros((kept, components, r + q, r + q)),
        np.zeros((sets, groups)) if tilted else counts,
        np.zeros((tilted, components, 2, terms)),
        np.zeros((tilted, components, max(parameters.shift.shape[2], 1), p + 3)),
        np.zeros((kept, components, 2, width)),
    )

    cells = np.empty((3, p))
    extra = wide - 1 if routines.low_rank else 0
    plain = Pattern(p, q, r, 0, wide, extra, floats_in(cells[1]), floats_in(cells[2]))
    max_q = q + (min(p, MAX_CENSORED) if len(data.limits) else 0)
    largest = Pattern(p, max_q, r, 0, wide, extra, plain.feature, plain.side)
    space, memory = _workspace(largest, data, parameters)

    start = 0
    while start < n:
        pattern, end = _run_from(start, data.values, data.limits, plain, floats_in(cells))
        if pattern.censored and not routines.prepare_censored:
            raise ValueError("This model was built for rows without censored cells.")
        for s in range(sets):
            _sweep_run(s, (start, end), pattern, space, (routines, data, parameters), sums, by_row)
        start = end
    keep_alive(memory)
    keep_alive(cells)
    return sums
