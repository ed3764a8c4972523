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
MAX_WHOLE = 128  # columns, past which no start writes out a matrix that its structure can do without
PROJECTED = 16  # axes that stand for more columns than that
OVERSHOOT = 3  # times K seeds, which then all but surely reach every cluster that stands apart
AXIS_STEPS = 6  # of the power method, which finds the axis between two groups in one or two
MIN_CUT = 8  # rows, fewer of which can be close together by chance
LLOYD_STEPS = 4  # more would lead most starts to the same few partitions


def standardised(table: Table, rows: Rows, rng: np.random.Generator) -> Array:
    """Return the rows in the table's units, with a value in every cell."""
    values = np.clip((rows.values - table.origin) / table.unit, -CLIP, CLIP)
    missing = np.isnan(values)
    side = rows.side
    values[missing] = UNSEEN_SD * rng.normal(size=missing.sum())
    values[side != 0] -= UNSEEN_SD * side[side != 0] * np.abs(rng.normal(size=np.count_nonzero(side)))
    return values


def _projections(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return wide rows (count, n, `PROJECTED`) along random axes that lean towards the principal ones."""
    centred = rows - rows.mean(axis=0)
    weight = np.where(np.arange(count)[:, None] % 2, rng.exponential(size=(count, rows.shape[1])), 1)
    views = np.empty((count, len(rows), PROJECTED))
    for view, own in zip(views, weight):
        axes, _ = np.linalg.qr(
            own[:, None] * (centred.T @ (centred @ rng.normal(size=(len(own), PROJECTED))))
        )
        view[:] = centred @ (own[:, None] * axes)
    return views


def _views(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the rows (count, n, p) in as many geometries: as they are, sphered, or randomly weighted."""
    p = rows.shape[1]
    if p > MAX_WHOLE:
        return _projections(rows, count, rng)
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


def _nearest(rows: Array, centres: Array) -> Array:
    """Return memberships (K, n) of 0 or 1."""
    closest = (rows @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
    return (closest == np.arange(len(centres))[:, None]).astype(float)


def _centres(rows: Array, member: Array) -> Array:
    return member @ rows / np.maximum(member.sum(axis=1, keepdims=True), 1)


def _seeds(rows: Array, count: int, rng: np.random.Generator) -> Array:
    squares = np.vecdot(rows, rows)
    nearest = np.full(len(rows), 1e30)
    chosen = []
    for level in rng.random(count):
        odds = np.cumsum(nearest + 1e-12)
        chosen.append(at := np.searchsorted(odds, level * odds[-1]))
        nearest = np.minimum(nearest, np.abs(squares - 2 * rows @ rows[at] + squares[at]))
    return rows[chosen]


def _cheapest_merge(centres: Array, sizes: Array) -> tuple[int, int, float]:
    """Find the two parts whose union adds least to the sum of squares, and what it adds."""
    squares = np.vecdot(centres, centres)
    cost = (squares[:, None] + squares - 2 * centres @ centres.T) / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(cost, np.inf)
    first, second = np.unravel_index(cost.argmin(), cost.shape)
    return int(first), int(second), float(cost.min())


def by_ward(rows: Array, count: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Return one partition (K, n), by merging too many parts as Ward (1963) does, and how distinct it is.

    That is the cost of one more merge over the cost of the last.
    """
    centres = _seeds(rows, OVERSHOOT * count, rng)
    for _ in range(2):
        member = _nearest(rows, centres)
        centres = _centres(rows, member)
    sizes = member.sum(axis=1) + 1e-9
    while len(centres) > count:
        kept, gone, last = _cheapest_merge(centres, sizes)
        sizes[kept] += sizes[gone]
        centres[kept] += sizes[gone] / sizes[kept] * (centres[gone] - centres[kept])
        centres = np.delete(centres, gone, axis=0)
        sizes = np.delete(sizes, gone)
    distinctness = _cheapest_merge(centres, sizes)[2] / max(last, 1e-300)
    for _ in range(LLOYD_STEPS):
        member = _nearest(rows, centres)
        centres = _centres(rows, member)
    return member, distinctness


def filled_from_parts(
    rows: Array, missing: Array, member: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Give each missing cell a value from its own part, and move the rows to their nearest parts again."""
    for _ in range(LLOYD_STEPS if missing.any() else 0):
        counts = np.maximum(member @ ~missing, 1)
        centres = member @ (rows * ~missing) / counts
        expected = member.T @ centres
        sd = np.sqrt(member @ ((rows - expected) ** 2 * ~missing) / counts)
        rows = np.where(missing, expected + member.T @ sd * rng.normal(size=rows.shape), rows)
        member = _nearest(rows, centres)
    return rows, member


def gain_of_a_cut(rows: Array, rng: np.random.Generator) -> float:
    """Return the log-likelihood that each row gains if a part is cut in two across its widest axis.

    The halves share one variance, and the result is less its standard error. Half of the rows find the axis
    and the others are cut, or else chance would separate any rows that are wide.
    """
    gaps = rows - rows.mean(axis=0)
    axis: Array = rng.standard_normal(rows.shape[1:])
    for _ in range(AXIS_STEPS):
        axis = gaps[::2].T @ (gaps[::2] @ axis)
        axis /= np.linalg.norm(axis) + 1e-300
    values = np.sort(gaps[1::2] @ axis)
    least = max(len(values) // 20, MIN_CUT)
    if len(values) <= 2 * least:
        return np.inf
    sizes = np.arange(least, len(values) - least + 1)
    share = sizes / len(values)
    below = np.cumsum(values - values.mean())[sizes - 1] / len(values)
    explained = below**2 / (share * (1 - share) * values.var())
    gain = share * np.log(share) + (1 - share) * np.log1p(-share) - np.log1p(-explained) / 2
    return float(gain.max() - len(values) ** -0.5)


def with_a_part_for_the_tails(rows: Array, member: Array, count: int) -> Array:
    """Join the two nearest parts, and make a new one of so many rows that are furthest from their centres."""
    centres = _centres(rows, member)
    kept, freed, _ = _cheapest_merge(centres, member.sum(axis=1))
    furthest = np.argsort(-np.linalg.norm(rows - member.T @ centres, axis=1))[:count]
    member = member.copy()
    member[kept] += member[freed]
    member[freed] = 0
    member[:, furthest] = 0
    member[freed, furthest] = 1
    return member
