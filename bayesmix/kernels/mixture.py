"""The sweep for one set of parameters, in the shapes that a PyTensor node wants."""

import numpy as np
from numba import types

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import arrays, caller, helper, reads, routine
from bayesmix.kernels.sweep import sweep

FAMILY = types.UniTuple(types.intp, 3)
PARAMETERS = tuple(reads(ndim) for ndim in (1, 2, 3, 2, 2))  # weight, loc, scale, skew, shape
call_sweep, sweep_address = caller(sweep.signature), sweep.by_name


@helper
def _sweep(
    family: tuple[int, ...], rows: tuple[Array, ...], parameters: tuple[Array, ...], density: Array
) -> tuple[Array, ...]:
    weight, loc, scale, skew, shape = parameters
    batch = weight[None], loc[None], scale[None], skew[None], shape[None]
    return call_sweep(
        sweep_address(), (family, *rows, *batch, density.size == 0, density, np.empty((0, 0, 0)))
    )


@routine(arrays(1)(FAMILY, reads(2), *PARAMETERS))
def log_densities(
    family: tuple[int, ...], values: Array, weight: Array, loc: Array, scale: Array, skew: Array, shape: Array
) -> tuple[Array]:
    density = np.empty((1, len(values)))
    _sweep(family, (values, np.empty(0)), (weight, loc, scale, skew, shape), density)
    return (density[0],)


@routine(arrays(0, 1, 2, 3, 2, 2)(FAMILY, reads(2), reads(1), *PARAMETERS))
def total_and_gradient(
    family: tuple[int, ...],
    values: Array,
    row_weight: Array,
    weight: Array,
    loc: Array,
    scale: Array,
    skew: Array,
    shape: Array,
) -> tuple[Array, ...]:
    total, count, by_location, by_scale, by_shape, _ = _sweep(
        family, (values, row_weight), (weight, loc, scale, skew, shape), np.empty((0, 0))
    )
    _, components, p, columns = by_location.shape
    by_loc, by_skew = np.empty((components, p)), np.empty((components, p))
    for k in range(components):
        count[0, k] /= weight[k]
        for i in range(p):
            by_loc[k, i] = by_location[0, k, i, 0]
            by_skew[k, i] = by_location[0, k, i, min(1 + i, columns - 1)] if columns > 1 else 0.0
    return total.reshape(()), count[0], by_loc, by_scale[0], by_skew, by_shape[0]
