"""The sweep in the shapes that PyTensor nodes want: for one mixture, or for groups of rows.

A mixture's arguments are the fields of `Data` but `design`, and then those of `Parameters` for one set.
"""

import numpy as np

from bayesmix._backend.numba import caller
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, helper, inline, reads, routine
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.sweep.arguments import ROUTINES, ByRow, Data, Parameters, Routines
from bayesmix.kernels.sweep.mixture import sweep

MIXTURE = tuple(reads(ndim) for ndim in (2, 1, 2, 2, 3, 1, 2, 3, 3, 2))
call_sweep = caller(sweep.signature)
sweep_address = sweep.by_name


@helper
def _sweep(
    routines: Routines, given: tuple[Array, ...], with_gradient: bool, by_row: ByRow
) -> tuple[Array, ...]:
    values, row_weight, limits, offset, row_loc, weight, loc, scale, delta, shape = given
    data = Data(values, row_weight, limits, offset, np.empty((0, 0)), row_loc)
    parameters = Parameters(weight[None], loc[None, :, :, None], scale[None], delta[None], shape[None])
    return call_sweep(sweep_address(), (routines, data, parameters, with_gradient, by_row))


@inline
def _split(grad_location: Array) -> tuple[Array, Array]:
    """Split the gradient (K, p, 1 + q) into that in `loc` and that in Delta."""
    components, p, columns = grad_location.shape
    grad_loc = np.empty((components, p))
    grad_delta = np.empty((components, p, columns - 1))
    for k, i in np.ndindex(components, p):
        grad_loc[k, i] = grad_location[k, i, 0]
        for j in range(columns - 1):
            grad_delta[k, i, j] = grad_location[k, i, 1 + j]
    return grad_loc, grad_delta


@routine(arrays(1, 2)(ROUTINES, *MIXTURE))
def by_row(
    routines: Routines,
    values: Array,
    row_weight: Array,
    limits: Array,
    offset: Array,
    row_loc: Array,
    weight: Array,
    loc: Array,
    scale: Array,
    delta: Array,
    shape: Array,
) -> tuple[Array, Array]:
    """Return each row's log density times its weight (n,), and the memberships (G, n)."""
    n = len(values)
    found = ByRow(np.empty((1, n)), np.empty((1, len(weight), n)), np.empty((0, 0, 0)))
    _sweep(
        routines,
        (values, row_weight, limits, offset, row_loc, weight, loc, scale, delta, shape),
        False,
        found,
    )
    for i in range(len(row_weight)):
        found.log_density[0, i] *= row_weight[i]
    return found.log_density[0], found.membership[0]


@routine(arrays(0, 2, 3, 1, 2, 3, 3, 2)(ROUTINES, *MIXTURE))
def total_and_gradient(
    routines: Routines,
    values: Array,
    row_weight: Array,
    limits: Array,
    offset: Array,
    row_loc: Array,
    weight: Array,
    loc: Array,
    scale: Array,
    delta: Array,
    shape: Array,
) -> tuple[Array, ...]:
    """Return the log-likelihood, and its gradient in `offset`, transposed, and in each argument after it."""
    n = len(values) if len(offset) else 0
    found = ByRow(np.empty((0, 0)), np.empty((1, offset.shape[1], n)), np.zeros(row_loc.shape))
    total, count, grad_location, grad_scale, grad_shape, _ = _sweep(
        routines, (values, row_weight, limits, offset, row_loc, weight, loc, scale, delta, shape), True, found
    )
    for k, i in np.ndindex(offset.shape[1], len(row_weight)):
        found.membership[0, k, i] *= row_weight[i]
    if routines.low_rank:
        for k, i, j in np.ndindex(len(loc), loc.shape[1], scale.shape[2] - 1):
            grad_scale[0, k, i, 1 + j] *= 2
    for k in range(len(weight)):
        count[0, k] /= weight[k]
    grad_loc, grad_delta = _split(grad_location[0])
    of_rows = total.reshape(()), found.membership[0], found.grad_loc
    return of_rows + (count[0], grad_loc, grad_scale[0], grad_delta, grad_shape[0])  # noqa: RUF005


GROUPS = reads(3), reads(3), reads(3), reads(2)  # residual (S, n, p), scale, Delta, shape


@inline
def _alone(s: int, residual: Array, row_weight: Array, scale: Array, delta: Array, shape: Array) -> tuple:
    """State group s as a mixture of one component at the origin."""
    absent = np.empty((0, 0))
    loc = np.zeros((1, scale.shape[1]))
    own = slice(s, s + 1)
    no_loc = np.empty((0, 0, 0))
    return (
        residual[s],
        row_weight,
        absent,
        absent,
        no_loc,
        np.ones(1),
        loc,
        scale[own],
        delta[own],
        shape[own],
    )


@routine(arrays(2)(ROUTINES, *GROUPS))
def grouped(routines: Routines, residual: Array, scale: Array, delta: Array, shape: Array) -> tuple[Array]:
    """Return the log densities (S, n) of rows less their `loc`. Each group of rows has one component."""
    density = np.empty(residual.shape[:2])
    for s in range(len(residual) if density.size else 0):
        found = ByRow(density[s : s + 1], np.empty((0, 0, 0)), np.empty((0, 0, 0)))
        _sweep(routines, _alone(s, residual, np.empty(0), scale, delta, shape), False, found)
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
        sums = _sweep(routines, _alone(s, residual, cotangent[s], scale, delta, shape), True, found)
        for i, j in np.ndindex(delta.shape[1:]):
            grad_delta[s, i, j] = sums[2][0, 0, i, 1 + j]
        for i, j in np.ndindex(scale.shape[1:]):
            grad_scale[s, i, j] = sums[3][0, 0, i, j]
        for j in range(shape.shape[1]):
            grad_shape[s, j] = sums[4][0, 0, j]
    grad_residual = np.empty(residual.shape)
    for s, i, j in np.ndindex(sets, n, p):
        grad_residual[s, i, j] = -grad_loc[s, i, 0, j]
    return grad_residual, grad_scale, grad_delta, grad_shape


GROUPED = Map(grouped, grouped_pullback)
