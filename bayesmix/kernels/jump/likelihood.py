"""The likelihood of components, by the sweep: the latents and the unseen cells are integrated out.

`_compose` is `model.centred.assemble` for free matrices, and `_pull_back` carries the gradient through it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import carray, types

from bayesmix._backend.lanes import Pointer, after, float_pointer, floats_in, keep_alive, put
from bayesmix._backend.numba import caller
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import bound, log_expit
from bayesmix.kernels.jump.state import NOISE_LOGIT, Members, Model, State, component_at, factor_of, scalars
from bayesmix.kernels.linalg.loops import copy, multiply, times_transpose
from bayesmix.kernels.linalg.maps import split_skew, split_skew_pullback
from bayesmix.kernels.sweep.arguments import ByRow, Data, Parameters, Sums
from bayesmix.kernels.sweep.mixture import sweep

SIZES = types.none(float_pointer, types.float64, float_pointer)
"""``sizes(out, p, shapes)``: a family's three typical sizes."""
SHAPE_STEP = 1e-6  # of the finite differences that carry the gradient through the sizes
call_sizes = caller(SIZES)
call_sweep = caller(sweep.signature)
call_split_skew = caller(split_skew.signature)
call_split_skew_pullback = caller(split_skew_pullback.signature)


class Composed(NamedTuple):
    parameters: Parameters
    spread: Array  # (K, p, p)
    slant: Array  # (K, p)
    sizes: Array  # (K, 3)


@helper
def _compose(model: Model, state: State, components: Pointer, count: int, weight: Array) -> Composed:
    shape = model.shape
    p = shape.p
    spread = np.empty((count, p, p))
    slant = np.empty((count, p))
    sizes = np.empty((count, 3))
    loc = np.empty((1, count, p, 1))
    scale = np.empty((1, count, p, p))
    delta = np.zeros((1, count, p, shape.shifts))
    shapes = np.empty((1, count, shape.shapes + shape.constants))
    for k in range(count):
        component = component_at(shape, components, k)
        times_transpose(after(floats_in(spread), k * p * p), factor_of(shape, component), p)
        copy(after(floats_in(slant), k * p), after(component, p), shape.slants)
        own = after(floats_in(shapes), k * shapes.shape[2])
        for j in range(shape.shapes):
            own[j] = bound(model.forms, p + shape.slants + j, component[p + shape.slants + j])
        copy(after(own, shape.shapes), after(state.numbers, model.slots.constants), shape.constants)
        call_sizes(model.addresses.sizes, (after(floats_in(sizes), 3 * k), float(p), own))
    rest, direction = spread, slant
    if shape.slants:
        rest, direction = call_split_skew(model.addresses.split_skew, (True, spread, slant))
    for k in range(count):
        for i in range(p):
            loc[0, k, i, 0] = component_at(shape, components, k)[i]
            if shape.slants:
                skew = direction[k, i] / math.sqrt(sizes[k, 1])
                delta[0, k, i, min(i, shape.shifts - 1)] = skew
                loc[0, k, i, 0] -= sizes[k, 0] * skew
            for j in range(p):
                scale[0, k, i, j] = rest[k, i, j] / sizes[k, 2]
            scale[0, k, i, i] += state.numbers[model.slots.floor + i] / sizes[k, 2]
    absent = carray(components, (0, 0, 0)), carray(components, (0, 0, 0, 0)), carray(components, (0, 0, 0))
    return Composed(Parameters(weight, loc, scale, delta, shapes, *absent), spread, slant, sizes)


@inline
def _add_shape_gradient(model: Model, state: State, component: Pointer, given: tuple, out: Pointer) -> None:
    """`given` has the shapes, their own gradient, the sizes, and the gradient in those."""
    shapes, grad_shapes, sizes, grad_sizes = given
    first = model.shape.p + model.shape.slants
    moved = state.scratch
    for j in range(model.shape.shapes):
        value = shapes[j]
        shapes[j] = bound(model.forms, first + j, component[first + j] + SHAPE_STEP)
        call_sizes(model.addresses.sizes, (moved, float(model.shape.p), shapes))
        change = grad_shapes[j] * (shapes[j] - value)
        for m in range(3):
            change += grad_sizes[m] * (moved[m] - sizes[m])
        shapes[j] = value
        out[first + j] += change / SHAPE_STEP


@helper
def _pull_back(
    model: Model, state: State, components: Pointer, composed: Composed, sums: Sums, gradient: Pointer
) -> None:
    shape = model.shape
    p = shape.p
    (_, _, scale, delta, shapes, _, _, _), spread, slant, sizes = composed
    grad_spread = np.empty(spread.shape)
    grad_direction = np.empty(slant.shape)
    for k in range(len(spread)):
        out = component_at(shape, gradient, k)
        out[scalars(shape)] += sums.counts[0, k]
        grad_mean = grad_variance = grad_size = 0.0
        for i in range(p):
            grad_loc = sums.grad_location[0, k, i, 0]
            out[i] += grad_loc
            if shape.slants:
                column = min(i, shape.shifts - 1)
                grad_skew = sums.grad_location[0, k, i, 1 + column] - sizes[k, 0] * grad_loc
                grad_direction[k, i] = grad_skew / math.sqrt(sizes[k, 1])
                grad_mean -= grad_loc * delta[0, k, i, column]
                grad_variance -= grad_skew * delta[0, k, i, column] / (2 * sizes[k, 1])
            for j in range(p):
                grad_spread[k, i, j] = sums.grad_scale[0, k, i, j] / sizes[k, 2]
                grad_size -= grad_spread[k, i, j] * scale[0, k, i, j]
        at = k * shapes.shape[2]
        of_shapes = after(floats_in(shapes), at), after(floats_in(sums.grad_shape), at)
        of_sizes = after(floats_in(sizes), 3 * k), (grad_mean, grad_variance, grad_size)
        _add_shape_gradient(model, state, component_at(shape, components, k), of_shapes + of_sizes, out)
    grad_slant = grad_direction
    if shape.slants:
        grad_spread, grad_slant = call_split_skew_pullback(
            model.addresses.split_skew_pullback, (True, spread, slant, grad_spread, grad_direction)
        )
    symmetric = state.scratch
    half = after(symmetric, p * p)
    for k in range(len(spread)):
        out = component_at(shape, gradient, k)
        factor = factor_of(shape, component_at(shape, components, k))
        for i in range(p):
            if shape.slants:
                out[p + i] += grad_slant[k, i]
            for j in range(p):
                symmetric[i * p + j] = grad_spread[k, i, j] + grad_spread[k, j, i]
        multiply(half, symmetric, factor, p, p, p)
        for i in range(p):
            for m in range(i, p):
                for j in range(i + 1):
                    factor_of(shape, out)[i * p + j] += factor[m * p + i] * half[m * p + j]
    keep_alive(composed)


@inline
def _data(model: Model, values: Array, weight: Array, offset: Array) -> Data:
    rows = model.rows
    limits = carray(rows.limits, (rows.n_limits, model.shape.p if rows.n_limits else 0))
    absent = carray(rows.values, (0, 0))
    no_loc = carray(rows.values, (0, 0, 0))
    return Data(
        values,
        weight,
        limits,
        offset,
        absent,
        no_loc,
        absent,
        carray(rows.values, (0,)),
        absent,
        absent,
        absent,
    )


@helper
def _sweep(model: Model, data: Data, parameters: Parameters, gradient: bool, by_row: ByRow) -> Sums:
    return call_sweep(model.addresses.sweep, (model.routines, data, parameters, gradient, by_row))


@inline
def _offset(model: Model, count: int) -> Array:
    """Return the gate's offset: a known class rules out the other groups, and noise has its own density."""
    shape = model.shape
    rows = model.rows
    groups = count + shape.outside
    offset = np.zeros((rows.n, groups) if shape.classes or shape.outside else (0, 0))
    for i in range(len(offset)):
        if shape.outside:
            offset[i, count] = rows.outside[i]
        for k in range(groups):
            if rows.known[i] >= 0 and rows.known[i] != k:
                offset[i, k] = -math.inf
    return offset


@helper
def _mixture(
    model: Model, state: State, components: Pointer, count: int, row_weight: Pointer
) -> tuple[Data, Composed]:
    shape = model.shape
    rows = model.rows
    weight = np.empty((1, count + shape.outside))
    log_inside = 0.0
    if shape.outside:
        log_inside = log_expit(-state.shared[NOISE_LOGIT])
        weight[0, count] = math.exp(log_expit(state.shared[NOISE_LOGIT]))
    for k in range(count):
        weight[0, k] = math.exp(component_at(shape, components, k)[scalars(shape)] + log_inside)
    values = carray(rows.values, (rows.n, shape.p))
    data = _data(model, values, carray(row_weight, rows.n if rows.weighted else 0), _offset(model, count))
    return data, _compose(model, state, components, count, weight)


@inline
def _nothing_by_row(model: Model) -> ByRow:
    nowhere = model.rows.values
    return ByRow(carray(nowhere, (0, 0)), carray(nowhere, (0, 0, 0)), carray(nowhere, (0, 0, 0)))


@helper
def add_gradient(model: Model, state: State, components: Pointer, gradient: Pointer) -> tuple[float, float]:
    """Add the gradient as `prior.log_prior` states it, with the expected counts as that in the log weights.

    Returns the log-likelihood, and the expected count of noise.
    """
    count = state.count[0]
    data, composed = _mixture(model, state, components, count, model.rows.weight)
    sums = _sweep(model, data, composed.parameters, True, _nothing_by_row(model))
    _pull_back(model, state, components, composed, sums, gradient)
    return sums.log_likelihood[0], sums.counts[0, count] if model.shape.outside else 0.0


@helper
def of_each_row(model: Model, state: State) -> ByRow:
    """Return each row's log density (1, n), and each group's probability (1, G, n)."""
    count = state.count[0]
    membership = np.empty((1, count + model.shape.outside, model.rows.n))
    by_row = ByRow(np.empty((1, model.rows.n)), membership, _nothing_by_row(model).grad_loc)
    data, composed = _mixture(model, state, state.components, count, model.rows.weight)
    _sweep(model, data, composed.parameters, False, by_row)
    return by_row


@helper
def of_mixture(model: Model, state: State, components: Pointer, count: int, row_weight: Pointer) -> float:
    """Return the log-likelihood, with these weights if the rows have any."""
    data, composed = _mixture(model, state, components, count, row_weight)
    return _sweep(model, data, composed.parameters, False, _nothing_by_row(model)).log_likelihood[0]


@helper
def _alone(
    model: Model, state: State, component: Pointer, members: Members, weighted: bool
) -> tuple[Data, Composed]:
    """Return some rows, with their weights or without, and one component as their whole mixture."""
    p = model.shape.p
    values = np.empty((members.size, p))
    row_weight = np.empty(members.size if weighted else 0)
    for i in range(members.size):
        copy(after(floats_in(values), i * p), after(model.rows.values, members.rows[i] * p), p)
        if weighted:
            row_weight[i] = model.rows.weight[members.rows[i]]
    weight = np.empty((1, 1))
    put(floats_in(weight), (1.0,))
    data = _data(model, values, row_weight, carray(model.rows.weight, (0, 0)))
    return data, _compose(model, state, component, 1, weight)


@helper
def of_members(model: Model, state: State, component: Pointer, members: Members) -> float:
    """Return the log density under one component of one copy of each of these rows."""
    data, composed = _alone(model, state, component, members, False)
    return _sweep(model, data, composed.parameters, False, _nothing_by_row(model)).log_likelihood[0]


@helper
def add_gradient_of_members(
    model: Model, state: State, component: Pointer, members: Members, gradient: Pointer
) -> None:
    """Do as `add_gradient` does, for one component and its rows."""
    data, composed = _alone(model, state, component, members, model.rows.weighted)
    sums = _sweep(model, data, composed.parameters, True, _nothing_by_row(model))
    _pull_back(model, state, component, composed, sums, gradient)
