"""Heaps: rows that are repeated far more often than any continuous law could explain.

The likelihood of a heap rewards a spike without limit, in every family. So a heap is a point mass beside the
mixture. The likelihood is then a product of the mixture's, for the other rows, and a multinomial one for the
shares of the point masses. Those have a uniform prior, and so a Dirichlet posterior.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params, continuous_share
from bayesmix.data.table import Heap, Table, is_copy

RATIO = 10  # how many times commoner than each of its neighbours a heap is
NEIGHBOURS = 10
MAX_HEAPS = 20


def with_heaps(table: Table) -> Table:
    if min(column.commonest for column in table.summaries) < RATIO:
        return table
    weight = table.frequency
    plain = np.flatnonzero(~np.isnan(table.values).any(axis=1) & ~table.rows.side.any(axis=1) & (weight > 0))
    which, _ = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(table.values[plain] + 0.0), index=False))
    counts = np.bincount(which, None if table.copies is None else table.copies[plain])
    if len(counts) <= 2 * NEIGHBOURS:
        return table
    distinct = np.empty((len(counts), table.p))
    distinct[which] = table.values[plain]
    heaps = []
    for candidate in np.argsort(-counts, kind="stable")[: min(MAX_HEAPS, (counts >= RATIO).sum())]:
        distance = np.linalg.norm((distinct - distinct[candidate]) / table.unit, axis=1)
        distance[candidate] = np.inf
        usual = counts[np.argpartition(distance, NEIGHBOURS)[:NEIGHBOURS]].max()
        if counts[candidate] >= RATIO * usual:
            # If rounding repeats the neighbours, the mixture keeps as many copies, or it would have a hole.
            kept = usual if usual > 1 else 0
            total = float(weight @ is_copy(table.values, distinct[candidate]))
            heaps.append(
                Heap(
                    tuple(distinct[candidate].tolist()), total, float(total * (1 - kept / counts[candidate]))
                )
            )
    return replace(table, heaps=tuple(heaps)) if heaps else table


def _counts(table: Table) -> Array:
    """Count the rows of each point mass, and last those of the mixture."""
    return np.array([*(heap.mass for heap in table.point_masses), table.size])


def posterior_counts(table: Table) -> Array:
    """Return the parameters of the shares' Dirichlet posterior, the mixture's last."""
    return 1 + _counts(table)


def _as_params(shares: Array) -> Params:
    return {"heap": shares[..., :-1]} if shares.shape[-1] > 1 else {}


def best_shares(table: Table) -> Params:
    """Return the parameter ``heap`` (H,) of highest likelihood, if there are point masses."""
    return _as_params(_counts(table) / _counts(table).sum())


def draw_shares(table: Table, count: int, rng: np.random.Generator) -> Params:
    """Draw the parameter ``heap`` (count, H) from its posterior, if there are point masses."""
    return {"heap": rng.dirichlet(posterior_counts(table), count)[:, :-1]} if table.point_masses else {}


def share_root(table: Table) -> Array:
    """Return R (H + 1, H) such that ``R'R`` is the covariance of `best_shares`."""
    counts = _counts(table)
    shares = counts / counts.sum()
    return np.sqrt(shares / counts.sum())[:, None] * (np.eye(len(shares)) - shares)[:, :-1]


def log_likelihood(table: Table) -> float:
    """Return what `best_shares` add to the mixture's log-likelihood."""
    counts = _counts(table)
    return float(counts @ np.log(counts / counts.sum()))


def log_evidence(table: Table) -> float:
    """Return what the shares add to the mixture's log evidence."""
    counts = posterior_counts(table)
    return math.lgamma(len(counts)) + sum(map(math.lgamma, counts)) - math.lgamma(counts.sum())


def log_densities(table: Table, values: Array, params: Params, of_mixture: Array) -> Array:
    """Turn the mixture's log densities (S, n) into the whole model's. A point mass's row gets its share."""
    if "heap" not in params:
        return of_mixture
    densities = of_mixture + np.log(continuous_share(params))[:, None]
    for row, share in zip(table.heap_rows, params["heap"].T):
        densities[:, is_copy(values, row)] = np.log(share)[:, None]
    return densities
