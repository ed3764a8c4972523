"""The sweep in the shapes that PyTensor nodes want: for one mixture, or for groups of rows.

A mixture's arguments are the fields of `Data`, first those that have no gradient, and then those of
`Parameters` for one set.
"""

import numpy as np

from bayesmix._backend.numba import caller
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, helper, inline, reads, routine
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.sweep.arguments import ROUTINES, ByRow, Data, Parameters, Routines, Sums
from bayesmix.kernels.sweep.mixture import sweep

MIXTURE = tuple(reads(ndim) for ndim in (2, 1, 2, 2, 2, 1, 2, 2, 2, 2, 3, 1, 3, 3, 3, 2, 2, 3, 2))
call_sweep = caller(sweep.signature)
sweep_address = sweep.by_name


@helper
def _sweep(
    routines: Routines, data: Data, parameters: Parameters, with_gradient: bool, by_row: ByRow
) -> Sums:
    return call_sweep(sweep_address(), (routines, data, parameters, with_gradient, by_row))


@inline
def _batch(
    weight: Array,
    coefficients: Array,
    scale: Array,
    delta: Array,
    shape: Array,
    slope: Array,
    shift: Array,
    item: Array,
) -> Parameters:
    return Parameters(
        weight[None],
        coefficients[None],
        scale[None],
        delta[None],
        shape[None],
        slope[None],
        shift[None],
        item[None],
    )


@helper
def _columns(sums: Array, start: int, shape: tuple[int, int, int]) -> Array:
    """Copy an array of this shape from the first set's sums, along their last axis from `start`."""
    part = np.empty(shape)
    for k, i, j in np.ndindex(shape):
        part[k, i, j] = sums[0, k, i, start + j]
    return part


@routine(arrays(1, 2)(ROUTINES, *MIXTURE))
def by_row(
    routines: Routines,
    values: Array,
    row_weight: Array,
    limits: Array,
    design: Array,
    gate_design: Array,
    sample: Array,
    items: Array,
    item_slots: Array,
    trait_nodes: Array,
    offset: Array,
    row_loc: Array,
    weight: Array,
    coefficients: Array,
    scale: Array,
    delta: Array,
    shape: Array,
    gate_slope: Array,
    shift: Array,
    item: Array,
) -> tuple[Array, Array]:
    """Return each row's log density times its weight (n,), and the memberships (G, n)."""
    data = Data(
        values,
        row_weight,
        limits,
        offset,
        design,
        row_loc,
        gate_design,
        sample,
        items,
        item_slots,
        trait_nodes,
    )
    parameters = _batch(weight, coefficients, scale, delta, shape, gate_slope, shift, item)
    n = len(values)
    found = ByRow(np.empty((1, n)), np.empty((1, len(weight), n)), np.empty((0, 0, 0)))
    _sweep(routines, data, parameters, False, found)
    for i in range(len(row_weight)):
        found.log_density[0, i] *= row_weight[i]
    return found.log_density[0], found.membership[0]


@routine(arrays(0, 2, 3, 1, 3, 3, 3, 2, 2, 3, 2)(ROUTINES, *MIXTURE))
def total_and_gradient(
    routines: Routines,
    values: Array,
    row_weight: Array,
    limits: Array,
    design: Array,
    gate_design: Array,
    sample: Array,
    items: Array,
    item_slots: Array,
    trait_nodes: Array,
    offset: Array,
    row_loc: Array,
    weight: Array,
    coefficients: Array,
    scale: Array,
    delta: Array,
    shape: Array,
    gate_slope: Array,
    shift: Array,
    item: Array,
) -> tuple[Array, ...]:
    """Return the log-likelihood, and its gradient in `offset`, transposed, and in each argument after it."""
    data = Data(
        values,
        row_weight,
        limits,
        offset,
        design,
        row_loc,
        gate_design,
        sample,
        items,
        item_slots,
        trait_nodes,
    )
    parameters = _batch(weight, coefficients, scale, delta, shape, gate_slope, shift, item)
    n = len(values) if len(offset) else 0
    found = ByRow(np.empty((0, 0)), np.empty((1, offset.shape[1], n)), np.zeros(row_loc.shape))
    sums = _sweep(routines, data, parameters, True, found)
    for k, i in np.ndindex(offset.shape[1], len(row_weight)):
        found.membership[0, k, i] *= row_weight[i]
    components, p, r = coefficients.shape
    if routines.low_rank:
        for k, i, j in np.ndindex(components, p, scale.shape[2] - 1):
            sums.grad_scale[0, k, i, 1 + j] *= 2
    for k in range(len(weight)):
        sums.grad_log_weight[0, k] /= weight[k]
    return (
        sums.log_likelihood.reshape(()),
        found.membership[0],
        found.grad_loc,
        sums.grad_log_weight[0],
        _columns(sums.grad_location, 0, coefficients.shape),
        sums.grad_scale[0],
        _columns(sums.grad_location, r, delta.shape),
        sums.grad_shape[0],
        _columns(sums.by_term, 0, (len(gate_slope), 1, gate_slope.shape[1])).reshape(gate_slope.shape),
        _columns(sums.by_sample, 0, shift.shape),
        _columns(sums.by_item, 0, (len(item), 1, item.shape[1])).reshape(item.shape),
    )


GROUPS = reads(3), reads(3), reads(3), reads(2)  # residual (S, n, p), scale, Delta, shape


@inline
def _alone(s: int, residual: Array, row_weight: Array, scale: Array, delta: Array, shape: Array) -> tuple:
    """State group s as a mixture of one component at the origin."""
    absent = np.empty((0, 0))
    nothing = np.empty((0, 0, 0))
    origin = np.zeros((1, scale.shape[1], 1))
    own = slice(s, s + 1)
    data = Data(
        residual[s], row_weight, absent, absent, absent, nothing, absent, np.empty(0), absent, absent, absent
    )
    return data, _batch(np.ones(1), origin, scale[own], delta[own], shape[own], absent, nothing, absent)


@routine(arrays(2)(ROUTINES, *GROUPS))
def grouped(routines: Routines, residual: Array, scale: Array, delta: Array, shape: Array) -> tuple[Array]:
    """Return the log densities (S, n) of rows less their `loc`. Each group of rows has one component."""
    density = np.empty(residual.shape[:2])
    for s in range(len(residual) if density.size else 0):
        found = ByRow(density[s : s + 1], np.empty((0, 0, 0)), np.empty((0, 0, 0)))
        data, parameters = _alone(s, residual, np.empty(0), scale, delta, shape)
        _sweep(routines, data, parameters, False, found)
    return (density,)


@routine(arrays(3, 3, 3, 2)(ROUTINES, *GROUPS, reads(2)))
def grouped_pullback(
    routines: Routines, residual: Array, scale: Array, delta: Array, shape: Array, cotangent: Array
) -> tuple[Array, ...]:
    sets, n, p = residual.shape
    grad_loc = np.zeros((sets, n, 1, p))
    grad_scale = np.empty(scale.shape)
    grad_delta = np.empty(delta.shape)
    grad_shape = np.empty(shape.shape)
    for s in range(sets):
        found = ByRow(np.empty((0, 0)), np.empty((0, 0, 0)), grad_loc[s])
        data, parameters = _alone(s, residual, cotangent[s], scale, delta, shape)
        sums = _sweep(routines, data, parameters, True, found)
        for i, j in np.ndindex(delta.shape[1:]):
            grad_delta[s, i, j] = sums.grad_location[0, 0, i, 1 + j]
        for i, j in np.ndindex(scale.shape[1:]):
            grad_scale[s, i, j] = sums.grad_scale[0, 0, i, j]
        for j in range(shape.shape[1]):
            grad_shape[s, j] = sums.grad_shape[0, 0, j]
    grad_residual = np.empty(residual.shape)
    for s, i, j in np.ndindex(sets, n, p):
        grad_residual[s, i, j] = -grad_loc[s, i, 0, j]
    return grad_residual, grad_scale, grad_delta, grad_shape


GROUPED = Map(grouped, grouped_pullback)
