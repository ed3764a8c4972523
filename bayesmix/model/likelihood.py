"""The sweep, for NumPy callers: sums over the rows, or results for each row, for batches of parameters."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesmix._backend.lanes import WIDTH
from bayesmix._utils.arrays import Array, Params, group_weights, take
from bayesmix._utils.parallel import in_threads, shares
from bayesmix.data.rows import Rows
from bayesmix.data.sources import DaskRows, each_block
from bayesmix.families.base import Family
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.sweep.mixture import Sums, sweep
from bayesmix.schema.scales import LowRank, scale_of

CELLS = 2**19  # results for each row come in pieces of about this many numbers
CHUNK = 1e6  # nanoseconds of rows that are summed together; fixed, so that no sum depends on the threads
MAX_CHUNKS = 32
SHARED_ERROR = (
    1e-9  # in a row's log density under either rule, from the cone's nudge and the tables of functions
)
_NOTHING_BY_ROW = np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0))


def _sweep(
    family: Family, rows: Rows, params: Params, by_row: tuple[Array, ...] = _NOTHING_BY_ROW
) -> tuple[Array, ...]:
    shapes = family.kernel_shapes(params)
    shape = np.empty((*params["weight"].shape, len(shapes)))
    for slot, value in enumerate(shapes):
        shape[..., slot] = value
    data = (rows.values, rows.weight, rows.allowed, rows.frame)
    skew = params.get("skew", params["loc"])
    assert all(part.dtype == float for part in data)
    scale = scale_of(params)
    components = group_weights(params), params["loc"], scale.packed, skew, shape
    return sweep(
        family.kernel(rows.limited, isinstance(scale, LowRank)),
        data,
        *components,
        by_row is _NOTHING_BY_ROW,
        by_row,
    )


def cost(family: Family, rows: Rows | DaskRows, components: int) -> float:
    """Roughly the nanoseconds of one sweep."""
    of_rows = sum(
        count * family.cost(rows.p, cells) for cells, count in enumerate(rows.censored_counts.tolist())
    )
    return 1 + components * (of_rows + (rows.patterns - 1) * (rows.p**3 + WIDTH * family.cost(rows.p)))


def is_numerical(family: Family, rows: Rows | DaskRows) -> bool:
    """Whether the density is a numerical integral, for which there is a finer rule."""
    return family.most_shifts > 1 or len(rows.censored_counts) > 1


def sums(family: Family, rows: Rows | DaskRows, params: Params) -> Sums:
    """The log-likelihood, its gradient and EM's sums, for each set in a batch of parameters."""
    count, components = params["weight"].shape
    each = cost(family, rows, components)
    pieces = int(min(each / CHUNK, len(rows) / 256, MAX_CHUNKS)) // 2 * 2
    if pieces or isinstance(rows, DaskRows):
        results = each_block(rows, partial(_sweep, family, params=params), pieces)
        return Sums(*(np.sum(parts, axis=0) for parts in zip(*results)))
    results = in_threads(lambda sets: _sweep(family, rows, take(params, sets)), shares(count, each))
    return Sums(*(results[0] if len(results) == 1 else map(np.concatenate, zip(*results))))


def by_row(family: Family, rows: Rows, params: Params) -> tuple[Array, Array]:
    """Log densities (S, n) and memberships (S, groups, n), for a batch of S sets of parameters."""
    count, groups = group_weights(params).shape
    log_density = np.empty((count, len(rows)))
    membership = np.empty((count, groups, len(rows)))
    grouped = rows.grouped

    def run(sets: slice) -> None:
        _sweep(family, grouped, take(params, sets), (log_density[sets], membership[sets], _NOTHING_BY_ROW[2]))

    in_threads(run, shares(count, cost(family, rows, groups)))
    back = slice(None) if rows.by_pattern is None else np.argsort(rows.by_pattern)
    return log_density[:, back], membership[:, :, back]


def pieces(family: Family, rows: Rows, params: Params) -> Iterator[tuple[slice, slice, Array, Array]]:
    """`by_row` in bounded memory: the sets and the rows of each piece, then its two results."""
    sets, components = group_weights(params).shape
    row_step = max(min(len(rows), 4096), 1)
    set_step = max(
        min(CELLS // (row_step * components), int(5e8 / cost(family, rows[:row_step], components))), 2
    )
    for first_row in range(0, len(rows), row_step):
        block = rows[span := slice(first_row, first_row + row_step)]
        for chosen in (slice(first, first + set_step) for first in range(0, sets, set_step)):
            yield chosen, span, *by_row(family, block, take(params, chosen))


def pointwise(family: Family, rows: Rows, params: Params) -> Array:
    """The log densities (S, n) alone."""
    terms = np.empty((len(params["weight"]), len(rows)))
    for sets, span, densities, _ in pieces(family, rows, params):
        terms[sets, span] = densities
    return terms


def averaged(family: Family, rows: Rows, params: Params) -> tuple[Array, Array]:
    """The log of the mean density (n,) and the mean membership (n, K), over a batch of parameters."""
    sets, components = group_weights(params).shape
    log_density = np.full(len(rows), -np.inf)
    membership = np.zeros((len(rows), components))
    for _, span, densities, memberships in pieces(family, rows, params):
        log_density[span] = np.logaddexp(log_density[span], log_sum_exp(densities))
        membership[span] += memberships.sum(axis=0).T
    return log_density - np.log(sets), membership / sets


def log_sum_exp(terms: Array) -> Array:
    """Over the first axis."""
    highest = terms.max(axis=0)
    shift = np.where(np.isfinite(highest), highest, 0)
    with np.errstate(divide="ignore"):
        return shift + np.log(np.exp(terms - shift).sum(axis=0))


def integration_error(family: Family, rows: Rows | DaskRows, total: float, squares: float) -> float:
    """Of a total by the finer rule, from the rows' differences between the rules, summed and squared.

    Both a shared bias and independent errors are allowed for. A finer lattice has 32 times the points, and
    is taken to be sqrt(32) times as accurate. The other rules are taken to gain nothing. What the two rules
    have in common does not show in their difference, and is added.
    """
    entries = min(family.most_shifts, rows.p) + len(rows.censored_counts) - 1
    gain = np.sqrt(32) if entries > 3 and family.shift is not BY_MIXING else 1
    return float(
        (abs(total) + np.sqrt(squares)) / gain + SHARED_ERROR * len(rows) * is_numerical(family, rows)
    )


def all_draws(family: Family, rows: Rows, params: Params) -> Iterator[tuple[Array, Array]]:
    """`by_row` for consecutive blocks of rows, each under every set of the batch."""
    step = max(4 * CELLS // params["weight"].size // WIDTH, 2) * WIDTH
    return (by_row(family, rows[start : start + step], params) for start in range(0, len(rows), step))
