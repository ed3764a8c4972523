"""Varied starting points that do not depend on the units, and that an outlier cannot drag.

A start is made as a sketch: `weight`, `centre`, `spread`, the shapes, and `lean`, the skew in units in
which its outer product is its part of `spread`.
"""

import numpy as np

from bayesmix.arrays import Array, Params, diagonal, outer
from bayesmix.families.base import Family
from bayesmix.kernels.dense import cholesky, whitener
from bayesmix.problem import Problem

CLIP = 6.0  # units from the origin


def _views(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """The rows (count, n, p) in as many geometries: as they are, sphered, or with random column weights."""
    p = rows.shape[1]
    sphering = whitener(np.cov(rows.T).reshape(p, p) + 1e-6 * np.eye(p)).T
    kind = (np.arange(count) % 4)[:, None, None]
    reweighted = rng.exponential(size=(count, 1, p)) * np.eye(p)
    turned = sphering @ (rng.normal(size=(count, p, p)) * rng.exponential(size=(count, 1, p)) ** 2)
    return rows @ np.select([kind == 0, kind == 1, kind == 2], [np.eye(p), reweighted, sphering], turned)


def _k_means(views: Array, n_components: int, rng: np.random.Generator) -> Array:
    """Memberships (count, K, n), from seeds spread as in k-means++ and a few of Lloyd's steps."""
    count, n, _ = views.shape
    every, squares = np.arange(count), np.vecdot(views, views)
    seeds, nearest = [], np.full((count, n), 1e30)
    for _ in range(n_components):
        odds = np.cumsum(nearest + 1e-12, axis=1)
        seeds.append(seed := views[every, np.argmax(odds >= rng.random((count, 1)) * odds[:, -1:], axis=1)])
        nearest = np.minimum(
            nearest, np.abs(squares - 2 * np.matvec(views, seed) + np.vecdot(seed, seed)[:, None])
        )
    centres = np.stack(seeds, axis=1)
    for _ in range(4):
        closeness = centres @ views.mT - np.vecdot(centres, centres)[..., None] / 2
        member = (closeness == closeness.max(axis=1, keepdims=True)).astype(float)
        centres = member @ views / np.maximum(member.sum(axis=2, keepdims=True), 1)
    return member


def _moments(rows: Array, member: Array) -> tuple[Array, Array, Array, Array]:
    """Each part's count, mean, covariance and skewness by column."""
    p, count = rows.shape[1], member.sum(axis=2) + 1e-3
    mean = member @ rows / count[..., None]
    covariance, third = np.empty((*mean.shape, p)), np.empty(mean.shape)
    for k in range(member.shape[1]):
        centred = rows.T - mean[:, k, :, None]
        weighted = centred * member[:, k, None]
        covariance[:, k], third[:, k] = weighted @ centred.mT, np.vecdot(weighted * centred, centred)
    # A few rows' worth of the pooled variances keeps a small part's matrix regular.
    pooled = (diagonal(covariance).sum(axis=1) / len(rows) + 1e-8)[:, None, None] * np.eye(p)
    covariance = (covariance + pooled) / (count + 1)[..., None, None]
    return count, mean, covariance, third / count[..., None] / diagonal(covariance) ** 1.5


def _leaning(matrix: Array, direction: Array, share: float | Array) -> Array:
    """The direction, shortened so that it takes at most this share of the matrix's width."""
    white = np.matvec(whitener(matrix), direction)
    return direction * (share / np.sqrt(0.5 + np.vecdot(white, white)))[..., None]


def _random_direction(matrix: Array, rng: np.random.Generator) -> Array:
    return np.matvec(cholesky(matrix), rng.normal(size=matrix.shape[:-1]))


def fresh(problem: Problem, values: Array, count: int, rng: np.random.Generator) -> Params:
    """A batch of sketches from partitions of the rows."""
    table, components = problem.table, problem.n_components
    rows = np.clip((values - table.origin) / table.unit, -CLIP, CLIP)
    sizes, mean, covariance, skewness = _moments(rows, _k_means(_views(rows, count, rng), components, rng))
    spread = covariance * np.outer(table.unit, table.unit)
    # The sample's skewness points the way in some starts, and chance in the others.
    chance = _random_direction(spread, rng) * rng.choice([0.05, 0.5, 2], size=(count, 1, 1))
    shapes = {
        shape.name: rng.choice(shape.starts, size=(count, 1)) * np.ones(components)
        for shape in problem.family.shapes
    }
    return shapes | {
        "weight": (sizes + 1) / (sizes + 1).sum(axis=1, keepdims=True),
        "centre": table.origin + table.unit * mean,
        "spread": spread,
        "lean": _leaning(spread, np.cbrt(skewness) * np.sqrt(diagonal(spread)) + chance, 0.85),
    }


def varied(family: Family, parents: Params, rng: np.random.Generator) -> Params:
    """A sketch near each fit of a batch: one component leans anew, or is given up to split another."""
    sketch = {name: value.copy() for name, value in sketched(family, parents).items()}
    count, components = sketch["weight"].shape
    every = np.arange(count)
    kept = np.asarray(rng.integers(components, size=count))
    spread = sketch["spread"][every, kept]
    sketch["lean"][every, kept] = _leaning(spread, 2 * _random_direction(spread, rng), 0.9)
    split = every[(rng.random(count) < 0.5) | (not family.skewed)] if components > 1 else every[:0]
    kept, lost = (
        kept[split],
        (kept[split] + rng.integers(1, max(components, 2), size=len(split))) % components,
    )
    offset = _leaning(spread[split], 2 * _random_direction(spread[split], rng), 0.8)
    sketch["weight"][split, kept] /= 2
    sketch["spread"][split, kept] -= outer(offset, offset)
    sketch["lean"][split, kept] = _leaning(sketch["spread"][split, kept], offset, 0.7)
    for value in sketch.values():
        value[split, lost] = value[split, kept]
    sketch["centre"][split, kept] += offset
    sketch["centre"][split, lost] -= offset
    sketch["lean"][split, lost] *= -1
    return sketch | {"weight": sketch["weight"] / sketch["weight"].sum(axis=1, keepdims=True)}


def sketched(family: Family, params: Params) -> Params:
    """Fits as sketches, drawn back from a singular `scale` and from extreme shapes, where ascents stall."""
    spread, lean = family.spread(params), np.zeros_like(params["loc"])
    if family.skewed:
        lean = params["skew"] * np.sqrt(family.size_arrays(params)[1])[..., None]
    shapes = {
        shape.name: np.clip(params[shape.name], min(shape.starts) / 2, max(shape.starts))
        for shape in family.shapes
    }
    return shapes | {
        "weight": params["weight"],
        "centre": family.centre(params),
        "spread": spread,
        "lean": 0.98 * lean,
    }


def completed(family: Family, sketch: Params) -> Params:
    """The parameters that a batch of sketches stands for, before any structure is imposed."""
    mean, variance, size = (value[..., None] for value in family.size_arrays(sketch))
    lean = sketch["lean"] * family.skewed
    skew = lean / np.sqrt(variance)
    scale = (sketch["spread"] - outer(lean, lean)) / size[..., None]
    return sketch | {"loc": sketch["centre"] - mean * skew, "scale": scale, "skew": skew}
