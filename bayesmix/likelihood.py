"""The sweep, for NumPy callers: sums over the rows, or results for each row, for batches of parameters."""

from collections.abc import Iterator

import numpy as np

from bayesmix.arrays import Array, Params, take
from bayesmix.families.base import Family
from bayesmix.kernels.sweep import Sums, sweep

CELLS = 2**19  # results for each row come in pieces of about this many numbers
_NO_WEIGHTS, _NO_DENSITY, _NO_MEMBERSHIP = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))


def _run(
    family: Family,
    values: Array,
    params: Params,
    row_weight: Array = _NO_WEIGHTS,
    with_gradient: bool = False,
    log_density: Array = _NO_DENSITY,
    membership: Array = _NO_MEMBERSHIP,
) -> Sums:
    shape = np.empty((*params["weight"].shape, len(family.shapes)))
    for slot, value in enumerate(family.shape_values(params).values()):
        shape[..., slot] = value
    components = params["weight"], params["loc"], params["scale"], params.get("skew", params["loc"]), shape
    return Sums(
        *sweep(family.kernel, values, row_weight, *components, with_gradient, log_density, membership)
    )


def sums(family: Family, values: Array, params: Params, row_weight: Array = _NO_WEIGHTS) -> Sums:
    """The log-likelihood, its gradient and EM's sums, for each set in a batch of parameters."""
    return _run(family, values, params, row_weight, with_gradient=True)


def by_row(family: Family, values: Array, params: Params) -> tuple[Array, Array]:
    """Log densities (S, n) and memberships (S, K, n), for a batch of S sets of parameters."""
    sets, components = params["weight"].shape
    log_density, membership = np.empty((sets, len(values))), np.empty((sets, components, len(values)))
    _run(family, values, params, log_density=log_density, membership=membership)
    return log_density, membership


def pieces(family: Family, values: Array, params: Params) -> Iterator[tuple[slice, slice, Array, Array]]:
    """`by_row` in bounded memory: the sets and the rows of each piece, then its two results."""
    sets, components = params["weight"].shape
    row_step = max(min(len(values), 4096), 1)
    set_step = max(CELLS // (row_step * components), 1)
    for first_row in range(0, len(values), row_step):
        for first_set in range(0, sets, set_step):
            chosen, rows = slice(first_set, first_set + set_step), slice(first_row, first_row + row_step)
            yield chosen, rows, *by_row(family, values[rows], take(params, chosen))


def averaged(family: Family, values: Array, params: Params) -> tuple[Array, Array]:
    """The log of the mean density (n,) and the mean membership (n, K), over a batch of parameters."""
    sets, components = params["weight"].shape
    log_density, membership = np.full(len(values), -np.inf), np.zeros((len(values), components))
    for _, rows, densities, memberships in pieces(family, values, params):
        log_density[rows] = np.logaddexp(log_density[rows], log_sum_exp(densities))
        membership[rows] += memberships.sum(axis=0).T
    return log_density - np.log(sets), membership / sets


def log_sum_exp(terms: Array) -> Array:
    """Over the first axis."""
    highest = terms.max(axis=0)
    shift = np.where(np.isfinite(highest), highest, 0)
    with np.errstate(divide="ignore"):
        return shift + np.log(np.exp(terms - shift).sum(axis=0))
