"""Greedy search for the partition of least expected loss."""

import numpy as np
from numba import types

from bayesmix.arrays import Array
from bayesmix.kernels.compiler import array, reads, routine


@routine(types.none(array(1, types.int64), reads(2, types.int16), reads(1), array(3, types.int64)))
def improve(labels: Array, draws: Array, growth: Array, table: Array) -> None:
    """Move one row at a time to its best cluster, until none moves.

    The loss is ``sum f(cluster sizes) - 2 mean over draws of sum f(overlaps)``, plus a constant, and
    ``growth[m] = f(m + 1) - f(m)``. `draws` is (n, S), and `table` is zeros (clusters, S, components).
    """
    (n, count), sizes = draws.shape, np.zeros(len(table), dtype=np.int64)
    for i in range(n):
        sizes[labels[i]] += 1
        for s in range(count):
            table[labels[i], s, draws[i, s]] += 1
    moved = True
    while moved:
        moved = False
        for i in range(n):
            old = labels[i]
            sizes[old] -= 1
            for s in range(count):
                table[old, s, draws[i, s]] -= 1
            best, least, tried_empty = old, np.inf, False
            for cluster in range(len(table)):
                if sizes[cluster] == 0 and tried_empty and cluster != old:
                    continue
                tried_empty |= sizes[cluster] == 0
                overlap = 0.0
                for s in range(count):
                    overlap += growth[table[cluster, s, draws[i, s]]]
                cost = growth[sizes[cluster]] - 2 * overlap / count - 1e-9 * (cluster == old)
                if cost < least:
                    best, least = cluster, cost
            labels[i], moved = best, moved or best != old
            sizes[best] += 1
            for s in range(count):
                table[best, s, draws[i, s]] += 1
