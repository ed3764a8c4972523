"""Varied partitions of the rows by k-means, for searches to start from. They do not depend on the units.

References
----------
Arthur and Vassilvitskii (2007), k-means++: the advantages of careful seeding, SODA 18.
"""

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.kernels.linalg.dense import whitener

CLIP = 6.0  # units from the origin, so that an outlier cannot take a seed or drag a mean
UNSEEN_SD = 0.3  # of the values given to missing and censored cells, which would else be clusters of no width
RIDGE = 1e-6  # lets nearly dependent columns be sphered
LLOYD_STEPS = 4  # more would lead most starts to the same few partitions


def standardised(table: Table, rows: Rows, rng: np.random.Generator) -> Array:
    """Return the rows in the table's units, with a value in every cell."""
    values = np.clip((rows.values - table.origin) / table.unit, -CLIP, CLIP)
    missing = np.isnan(values)
    side = rows.side
    values[missing] = UNSEEN_SD * rng.normal(size=missing.sum())
    values[side != 0] -= UNSEEN_SD * side[side != 0] * np.abs(rng.normal(size=np.count_nonzero(side)))
    return values


def _views(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the rows (count, n, p) in as many geometries: as they are, sphered, or randomly weighted."""
    p = rows.shape[1]
    sphering = whitener(np.cov(rows.T).reshape(p, p) + RIDGE * np.eye(p)).T
    kind = (np.arange(count) % 4)[:, None, None]
    reweighted = rng.exponential(size=(count, 1, p)) * np.eye(p)
    turned = sphering @ (rng.normal(size=(count, p, p)) * rng.exponential(size=(count, 1, p)) ** 2)
    return rows @ np.select([kind == 0, kind == 1, kind == 2], [np.eye(p), reweighted, sphering], turned)


def k_means(rows: Array, label: Array, clusters: Array, count: int, rng: np.random.Generator) -> Array:
    """Return memberships (count, K, n) of 0 or 1, for standardised rows (n, p).

    `label` is as in `Rows`, and `clusters` (K,) has the class that each component may hold. A known class
    keeps its rows. It is seeded at its mean or, if it has several components, at its rows.
    """
    views = _views(rows, count, rng)
    every = np.arange(count)
    squares = np.vecdot(views, views)
    seeds = []
    nearest = np.full((count, len(rows)), 1e30)
    for cluster in clusters:
        odds = np.cumsum(nearest + 1e-12, axis=1)
        seed = views[every, np.argmax(odds >= rng.random((count, 1)) * odds[:, -1:], axis=1)]
        if (own := np.flatnonzero(label == cluster)).size:
            alone = np.count_nonzero(clusters == cluster) == 1
            seed = views[:, own].mean(axis=1) if alone else views[every, rng.choice(own, count)]
        seeds.append(seed)
        nearest = np.minimum(
            nearest, np.abs(squares - 2 * np.matvec(views, seed) + np.vecdot(seed, seed)[:, None])
        )
    centres = np.stack(seeds, axis=1)
    known = np.flatnonzero(label >= 0)
    barred = np.where(label[known] == clusters[:, None], 0, np.inf)
    for _ in range(LLOYD_STEPS):
        closeness = centres @ views.mT - np.vecdot(centres, centres)[..., None] / 2
        closeness[..., known] -= barred
        member = (closeness == closeness.max(axis=1, keepdims=True)).astype(float)
        centres = member @ views / np.maximum(member.sum(axis=2, keepdims=True), 1)
    return member
