"""The sweep in the shapes that PyTensor nodes want: for one mixture, or for groups of rows."""

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, caller, helper, inline, reads, routine
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.sweep.mixture import FAMILY, LOW_RANK_AT, sweep

DATA = reads(2), reads(1), reads(2), reads(2)  # values, row weights, allowed groups, frame
PARAMETERS = tuple(reads(ndim) for ndim in (1, 2, 3, 2, 2))  # weight, loc, scale, skew, shape
call_sweep = caller(sweep.signature)
sweep_address = sweep.by_name


@helper
def _sweep(
    family: tuple[int, ...],
    rows: tuple[Array, ...],
    parameters: tuple[Array, ...],
    density: Array,
    grad_value: Array,
) -> tuple[Array, ...]:
    weight, loc, scale, skew, shape = parameters
    batch = weight[None], loc[None], scale[None], skew[None], shape[None]
    by_row = density, np.empty((0, 0, 0)), grad_value
    return call_sweep(sweep_address(), (family, rows, *batch, density.size == 0, by_row))


@inline
def _pick_skew(grad_location: Array, grad_skew: Array) -> None:
    """Pick the gradient in `skew` (p,) out of the one in (loc, Delta)."""
    p, columns = grad_location.shape
    for i in range(p):
        grad_skew[i] = grad_location[i, min(1 + i, columns - 1)] if columns > 1 else 0.0


@routine(arrays(1)(FAMILY, *DATA, *PARAMETERS))
def log_densities(
    family: tuple[int, ...],
    values: Array,
    row_weight: Array,
    allowed: Array,
    frame: Array,
    weight: Array,
    loc: Array,
    scale: Array,
    skew: Array,
    shape: Array,
) -> tuple[Array]:
    density = np.empty((1, len(values)))
    _sweep(
        family,
        (values, row_weight, allowed, frame),
        (weight, loc, scale, skew, shape),
        density,
        np.empty((0, 0)),
    )
    for i in range(len(row_weight)):
        density[0, i] *= row_weight[i]
    return (density[0],)


@routine(arrays(0, 1, 2, 3, 2, 2)(FAMILY, *DATA, *PARAMETERS))
def total_and_gradient(
    family: tuple[int, ...],
    values: Array,
    row_weight: Array,
    allowed: Array,
    frame: Array,
    weight: Array,
    loc: Array,
    scale: Array,
    skew: Array,
    shape: Array,
) -> tuple[Array, ...]:
    total, count, grad_location, grad_scale, grad_shape, _ = _sweep(
        family,
        (values, row_weight, allowed, frame),
        (weight, loc, scale, skew, shape),
        np.empty((0, 0)),
        np.empty((0, 0)),
    )
    components, p = loc.shape
    if family[LOW_RANK_AT]:
        for k, i, j in np.ndindex(components, p, scale.shape[2] - 1):
            grad_scale[0, k, i, 1 + j] *= 2
    grad_loc = np.empty((components, p))
    grad_skew = np.empty((components, p))
    for k in range(len(weight)):
        count[0, k] /= weight[k]
    for k in range(components):
        for i in range(p):
            grad_loc[k, i] = grad_location[0, k, i, 0]
        _pick_skew(grad_location[0, k], grad_skew[k])
    return total.reshape(()), count[0], grad_loc, grad_scale[0], grad_skew, grad_shape[0]


GROUPS = reads(3), reads(3), reads(2), reads(2)  # residual (S, n, p), scale, skew, shape


@inline
def _alone(s: int, scale: Array, skew: Array, shape: Array) -> tuple[Array, ...]:
    """Group s as a mixture of one component at the origin."""
    return np.ones(1), np.zeros((1, scale.shape[1])), scale[s : s + 1], skew[s : s + 1], shape[s : s + 1]


@routine(arrays(2)(FAMILY, *GROUPS))
def grouped(
    family: tuple[int, ...], residual: Array, scale: Array, skew: Array, shape: Array
) -> tuple[Array]:
    """Log densities (S, n) of rows less their `loc`, where each group of rows has one component."""
    density = np.empty(residual.shape[:2])
    for s in range(len(residual) if density.size else 0):
        _sweep(
            family,
            (residual[s], np.empty(0), np.empty((0, 0)), np.empty((0, 0))),
            _alone(s, scale, skew, shape),
            density[s : s + 1],
            np.empty((0, 0)),
        )
    return (density,)


@routine(arrays(3, 3, 2, 2)(FAMILY, *GROUPS, reads(2)))
def grouped_pullback(
    family: tuple[int, ...], residual: Array, scale: Array, skew: Array, shape: Array, cotangent: Array
) -> tuple[Array, ...]:
    grad_residual = np.zeros(residual.shape)
    grad_scale = np.empty(scale.shape)
    grad_skew = np.empty(skew.shape)
    grad_shape = np.empty(shape.shape)
    for s in range(len(residual)):
        sums = _sweep(
            family,
            (residual[s], cotangent[s], np.empty((0, 0)), np.empty((0, 0))),
            _alone(s, scale, skew, shape),
            np.empty((0, 0)),
            grad_residual[s],
        )
        _pick_skew(sums[2][0, 0], grad_skew[s])
        for i, j in np.ndindex(scale.shape[1:]):
            grad_scale[s, i, j] = sums[3][0, 0, i, j]
        for j in range(shape.shape[1]):
            grad_shape[s, j] = sums[4][0, 0, j]
    return grad_residual, grad_scale, grad_skew, grad_shape


GROUPED = Map(grouped, grouped_pullback)
