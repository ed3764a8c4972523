"""Finding heaps: rows that are repeated far more often than any continuous law could explain."""

from dataclasses import replace

import numpy as np
import pandas as pd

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
