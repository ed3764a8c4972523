"""Drawing missing cells again, once the clusters are known.

The first draw knew of none, and so weakens a column that has many gaps. A draw that follows the clusters
would lend weight to chance, so a column gets one only if its own cells show that it differs between them.
"""

import math

import numpy as np

from bayesmix._utils.arrays import Array, draw_labels
from bayesmix.selection.columns.mixtures import Scored
from bayesmix.selection.columns.parts import Parts
from bayesmix.selection.columns.regressions import Regressions, gain_of_regression, residuals

MANY_GAPS = 0.05  # of a column; fewer take little from it


def _differs(regressions: Regressions, chosen: Scored, j: int, given: Array) -> bool:
    """Tell whether a column's own cells differ between the clusters, by more than chance."""
    seen = ~regressions.parts.gaps(j)
    errors = residuals(regressions.design([j])[seen], given[seen])
    shares = residuals(chosen.membership[1:].T[seen], given[seen])
    penalty = errors.shape[1] * shares.shape[1] * math.log(seen.sum()) / 2 + math.log(len(regressions.parts))
    return bool(seen.sum() * gain_of_regression(errors, shares) > penalty)


def redrawn(regressions: Regressions, chosen: Scored, rng: np.random.Generator) -> Parts | None:
    """Return the table with new draws in the columns that call for them, if any does."""
    parts = regressions.parts
    if not chosen.model:
        return None
    (label,) = draw_labels(chosen.membership[None] / chosen.membership.sum(axis=0), rng)
    drawn = {}
    for j in range(len(parts)):
        gaps = parts.gaps(j)
        given = np.column_stack([np.ones(len(gaps)), regressions.design(chosen.columns - {j})])
        if gaps.mean() < MANY_GAPS or not _differs(regressions, chosen, j, given):
            continue
        cells = parts.cells(j)
        fitted = np.zeros(len(cells))
        if j not in parts.items:
            design = np.column_stack([given, label[:, None] == np.arange(label.max())])
            fitted = design @ np.linalg.lstsq(design[~gaps], cells[~gaps])[0]
        donors = np.empty(len(cells), dtype=int)
        for k in np.unique(label):  # each gap takes the residual of a row of its cluster
            own = label == k
            donors[own] = rng.choice(np.flatnonzero(own & ~gaps if (own & ~gaps).any() else ~gaps), own.sum())
        drawn[j] = (fitted + (cells - fitted)[donors])[gaps]
    return parts.with_gaps_filled(drawn) if drawn else None
