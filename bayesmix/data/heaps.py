"""Heaps: rows that are repeated far more often than any continuous law could explain.

The likelihood of a heap rewards a spike without limit, in every family. So a heap is taken for a point mass
beside the mixture, which sees only as many copies as the rows around it have.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmix.data.table import Heap, Table

RATIO = 10  # how many times commoner than each of its neighbours a heap is
NEIGHBOURS, MOST_HEAPS = 10, 20


def without_heaps(table: Table) -> Table:
    least = 1 if table.weight is None else min(table.weight[table.weight > 0].min(), 1)
    if min(column.commonest for column in table.summaries) < RATIO * least:
        return table
    frequency = table.rows.frequency
    copies = np.ones(table.n) if (frequency % 1).any() else frequency  # a fraction is not a number of copies
    plain = np.flatnonzero(
        ~np.isnan(table.values).any(axis=1) & ~table.rows.side.any(axis=1) & (frequency > 0)
    )
    which, _ = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(table.values[plain] + 0.0), index=False))
    counts = np.bincount(which, copies[plain])
    if len(counts) <= 2 * NEIGHBOURS:
        return table
    distinct = np.empty((len(counts), table.p))
    distinct[which] = table.values[plain]
    heaps, share = [], np.ones(len(counts))
    for candidate in np.argsort(-counts, kind="stable")[: min(MOST_HEAPS, (counts >= RATIO).sum())]:
        distance = np.linalg.norm((distinct - distinct[candidate]) / table.unit, axis=1)
        distance[candidate] = np.inf
        usual = counts[np.argpartition(distance, NEIGHBOURS)[:NEIGHBOURS]].max()
        if counts[candidate] >= RATIO * usual:
            heaps.append(Heap(tuple(distinct[candidate].tolist()), float(counts[candidate]), float(usual)))
            share[candidate] = usual / counts[candidate]
    if not heaps:
        return table
    weight = frequency.copy()
    weight[plain] *= share[which]
    return replace(table, weight=weight, heaps=tuple(heaps))
