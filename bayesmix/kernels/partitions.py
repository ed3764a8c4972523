"""Greedy search for the partition of least expected loss."""

import numpy as np
from numba import types

from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, inline, reads, routine


@inline
def _add(sizes: Array, table: Array, cluster: int, drawn: Array, copies: int) -> None:
    sizes[cluster] += copies
    for s in range(len(drawn)):
        table[cluster, s, drawn[s]] += copies


@routine(
    types.none(
        array(1, types.int64), reads(2, types.int16), reads(1, types.int64), reads(1), array(3, types.int64)
    )
)
def improve(labels: Array, draws: Array, copies: Array, f: Array, table: Array) -> None:
    """Move one row at a time, with all its `copies`, to its best cluster, until none moves.

    The loss is ``sum f[cluster sizes] - 2 mean over draws of sum f[overlaps]``, plus a constant.
    `draws` is (n, S), and `table` is zeros (clusters, S, components).
    """
    n, count = draws.shape
    sizes = np.zeros(len(table), dtype=np.int64)
    for i in range(n):
        _add(sizes, table, labels[i], draws[i], copies[i])
    moved = True
    while moved:
        moved = False
        for i in range(n):
            old = labels[i]
            own = copies[i]
            _add(sizes, table, old, draws[i], -own)
            best = old
            least = np.inf
            tried_empty = False
            for cluster in range(len(table)):
                if sizes[cluster] == 0 and tried_empty and cluster != old:
                    continue
                tried_empty |= sizes[cluster] == 0
                overlap = 0.0
                for s in range(count):
                    shared = table[cluster, s, draws[i, s]]
                    overlap += f[shared + own] - f[shared]
                cost = f[sizes[cluster] + own] - f[sizes[cluster]] - 2 * overlap / count
                cost -= 1e-6 * own * (cluster == old)  # so that rounding error moves nothing
                if cost < least:
                    best = cluster
                    least = cost
            labels[i] = best
            moved |= best != old
            _add(sizes, table, best, draws[i], own)
