"""The sweep, for NumPy callers: sums over the rows, or results for each row, for batches of parameters."""

from collections.abc import Iterator

import numpy as np

from bayesmix.arrays import Array, Params, take
from bayesmix.families.base import Family
from bayesmix.kernels.lanes import WIDTH
from bayesmix.kernels.sweep import Sums, sweep
from bayesmix.parallel import in_threads, shares

CELLS = 2**19  # results for each row come in pieces of about this many numbers
CHUNK = 2**15  # rows that are summed together; it is fixed, so that sums do not depend on the threads
_NO_WEIGHTS = np.empty(0)
_NOTHING_BY_ROW = np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0))


def _arguments(family: Family, params: Params) -> tuple[Array, ...]:
    shape = np.empty((*params["weight"].shape, len(family.shapes)))
    for slot, value in enumerate(family.shape_values(params).values()):
        shape[..., slot] = value
    return params["weight"], params["loc"], params["scale"], params.get("skew", params["loc"]), shape


def cost(family: Family, values: Array, components: int) -> float:
    """Roughly the nanoseconds of one sweep."""
    return len(values) * components * family.cost(values.shape[1])


def sums(family: Family, values: Array, params: Params, row_weight: Array = _NO_WEIGHTS) -> Sums:
    """The log-likelihood, its gradient and EM's sums, for each set in a batch of parameters."""
    kernel, arguments, (count, components) = family.kernel, _arguments(family, params), params["weight"].shape
    chunks = [slice(start, start + CHUNK) for start in range(0, max(len(values), 1), CHUNK)]
    groups = [slice(None)] if len(chunks) > 1 else shares(count, cost(family, values, components))

    def run(task: tuple[slice, slice]) -> tuple[Array, ...]:
        sets, rows = task
        return sweep(
            kernel, values[rows], row_weight[rows], *(part[sets] for part in arguments), True, _NOTHING_BY_ROW
        )

    results = in_threads(run, [(sets, rows) for sets in groups for rows in chunks])
    if len(results) == 1:
        return Sums(*results[0])
    return Sums(
        *(np.sum(parts, axis=0) if len(chunks) > 1 else np.concatenate(parts) for parts in zip(*results))
    )


def by_row(family: Family, values: Array, params: Params) -> tuple[Array, Array]:
    """Log densities (S, n) and memberships (S, K, n), for a batch of S sets of parameters."""
    kernel, arguments, (count, components) = family.kernel, _arguments(family, params), params["weight"].shape
    log_density, membership = np.empty((count, len(values))), np.empty((count, components, len(values)))

    def run(sets: slice) -> None:
        results = log_density[sets], membership[sets], _NOTHING_BY_ROW[2]
        sweep(kernel, values, _NO_WEIGHTS, *(part[sets] for part in arguments), False, results)

    in_threads(run, shares(count, cost(family, values, components)))
    return log_density, membership


def pieces(family: Family, values: Array, params: Params) -> Iterator[tuple[slice, slice, Array, Array]]:
    """`by_row` in bounded memory: the sets and the rows of each piece, then its two results."""
    sets, components = params["weight"].shape
    row_step = max(min(len(values), 4096), 1)
    set_step = max(
        min(CELLS // (row_step * components), int(5e8 / cost(family, values[:row_step], components))), 2
    )
    for first_row in range(0, len(values), row_step):
        for first_set in range(0, sets, set_step):
            chosen, rows = slice(first_set, first_set + set_step), slice(first_row, first_row + row_step)
            yield chosen, rows, *by_row(family, values[rows], take(params, chosen))


def pointwise(family: Family, values: Array, params: Params) -> Array:
    """The log densities (S, n) alone."""
    terms = np.empty((len(params["weight"]), len(values)))
    for sets, rows, densities, _ in pieces(family, values, params):
        terms[sets, rows] = densities
    return terms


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


def integration_error(differences: Array) -> float:
    """Of a total by the finer rule, from each row's difference between the two rules.

    The finer one has 32 times the points. It is taken to be only sqrt(32) times as accurate, and both
    a shared bias and independent errors are allowed for.
    """
    return float((abs(differences.sum()) + np.linalg.norm(differences)) / np.sqrt(32))


def all_draws(family: Family, values: Array, params: Params) -> Iterator[tuple[Array, Array]]:
    """`by_row` for consecutive blocks of rows, each under every set of the batch."""
    step = max(4 * CELLS // params["weight"].size // WIDTH, 2) * WIDTH
    return (by_row(family, values[start : start + step], params) for start in range(0, len(values), step))
