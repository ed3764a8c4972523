"""Varied starting points that do not depend on the units, and that an outlier cannot drag.

Each is made in the centred form, where any values are valid, and returned as parameters.
"""

import numpy as np

from bayesmix._utils.arrays import Array, Params, by_component, diagonal, outer
from bayesmix.data.rows import Rows
from bayesmix.families.base import Family
from bayesmix.kernels.linalg.dense import cholesky, whitener
from bayesmix.model.centred import LONGEST_SLANT, assemble, centred_form
from bayesmix.model.problem import Problem
from bayesmix.schema.scales import Dense, LowRank, dense, scale_of, with_scale

CLIP = 6.0  # units from the origin


def _views(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """The rows (count, n, p) in as many geometries: as they are, sphered, or with random column weights."""
    p = rows.shape[1]
    sphering = whitener(np.cov(rows.T).reshape(p, p) + 1e-6 * np.eye(p)).T
    kind = (np.arange(count) % 4)[:, None, None]
    reweighted = rng.exponential(size=(count, 1, p)) * np.eye(p)
    turned = sphering @ (rng.normal(size=(count, p, p)) * rng.exponential(size=(count, 1, p)) ** 2)
    return rows @ np.select([kind == 0, kind == 1, kind == 2], [np.eye(p), reweighted, sphering], turned)


def _k_means(views: Array, given: Rows, n_components: int, rng: np.random.Generator) -> Array:
    """Memberships (count, K, n), from seeds spread as in k-means++ and a few of Lloyd's steps.

    A known class keeps its rows. It is seeded at its mean or, if it has several components, at its rows.
    """
    count, n, _ = views.shape
    every = np.arange(count)
    squares = np.vecdot(views, views)
    seeds = []
    nearest = np.full((count, n), 1e30)
    for k in range(n_components):
        odds = np.cumsum(nearest + 1e-12, axis=1)
        seed = views[every, np.argmax(odds >= rng.random((count, 1)) * odds[:, -1:], axis=1)]
        if (own := np.flatnonzero(given.label == k // given.span)).size:
            seed = views[:, own].mean(axis=1) if given.span == 1 else views[every, rng.choice(own, count)]
        seeds.append(seed)
        nearest = np.minimum(
            nearest, np.abs(squares - 2 * np.matvec(views, seed) + np.vecdot(seed, seed)[:, None])
        )
    centres = np.stack(seeds, axis=1)
    known = np.flatnonzero(given.label >= 0)
    barred = np.where(given.label[known] == np.arange(n_components)[:, None] // given.span, 0, np.inf)
    for _ in range(4):
        closeness = centres @ views.mT - np.vecdot(centres, centres)[..., None] / 2
        closeness[..., known] -= barred
        member = (closeness == closeness.max(axis=1, keepdims=True)).astype(float)
        centres = member @ views / np.maximum(member.sum(axis=2, keepdims=True), 1)
    return member


def _moments(rows: Array, member: Array) -> tuple[Array, Array, Array, Array]:
    """Each part's count, mean, covariance and skewness by column."""
    p = rows.shape[1]
    count = member.sum(axis=2) + 1e-3
    mean = member @ rows / count[..., None]
    covariance = np.empty((*mean.shape, p))
    third = np.empty(mean.shape)
    for k in range(member.shape[1]):
        centred = rows.T - mean[:, k, :, None]
        weighted = centred * member[:, k, None]
        covariance[:, k] = weighted @ centred.mT
        third[:, k] = np.vecdot(weighted * centred, centred)
    # A few rows' worth of the pooled variances keeps a small part's matrix regular.
    pooled = (diagonal(covariance).sum(axis=1) / len(rows) + 1e-8)[:, None, None] * np.eye(p)
    covariance = (covariance + pooled) / (count + 1)[..., None, None]
    return count, mean, covariance, third / count[..., None] / diagonal(covariance) ** 1.5


def _slant(family: Family, spread: Array, direction: Array, strength: float) -> Array:
    """A slant along `direction`, which is in the data's units. A long one takes this share of the width."""
    if not family.shift:
        return direction
    _, slant = family.shift.slant_of(False, spread, direction, np.inf)
    length = np.linalg.norm(slant, axis=-1, keepdims=True) / np.sqrt(min(family.most_shifts, slant.shape[-1]))
    return slant * np.arctanh(strength) / np.hypot(0.4, length)


def _random_direction(matrix: Array, rng: np.random.Generator) -> Array:
    return np.matvec(cholesky(matrix), rng.normal(size=matrix.shape[:-1]))


def fresh(problem: Problem, given: Rows, count: int, rng: np.random.Generator) -> Params:
    """A batch of starts from partitions of the rows."""
    family = problem.family
    table = problem.table
    components = problem.n_components
    if len(given.weight):
        given = given[rng.choice(len(given), max(len(given), 500), p=given.weight / given.weight.sum())]
    rows = np.clip((given.values - table.origin) / table.unit, -CLIP, CLIP)
    # Left as they are, missing cells and pile-ups would look like clusters of no width.
    missing = np.isnan(rows)
    side = given.side
    rows[missing] = 0.3 * rng.normal(size=missing.sum())
    rows[side != 0] -= 0.3 * side[side != 0] * np.abs(rng.normal(size=np.count_nonzero(side)))
    sizes, mean, covariance, skewness = _moments(
        rows, _k_means(_views(rows, count, rng), given, components, rng)
    )
    spread = covariance * np.outer(table.unit, table.unit) + 2 * np.diag(table.floor)
    # The sample's skewness points the way in some starts, and chance in the others.
    chance = _random_direction(spread, rng) * rng.choice([0.05, 0.5, 2], size=(count, 1, 1))
    start = {
        shape.name: rng.choice(shape.starts, size=(count, 1)) * np.ones(components) for shape in family.shapes
    }
    start["weight"] = (sizes + 1) / (sizes + 1).sum(axis=1, keepdims=True)
    if problem.noise:
        start["noise"] = rng.uniform(0.01, 0.2, count)
    start["centre"] = table.origin + table.unit * mean
    start["slant"] = _slant(family, spread, np.cbrt(skewness) * np.sqrt(diagonal(spread)) + chance, 0.85)
    return assemble(family, True, start, Dense(spread))


def _relaxed_form(family: Family, params: Params) -> tuple[Params, Array]:
    copied = {name: value.copy() for name, value in dense(params).items()}
    values, spread = centred_form(family, True, copied, LONGEST_SLANT)
    for shape in family.shapes:
        values[shape.name] = np.clip(values[shape.name], min(shape.starts), max(shape.starts))
    return values, spread.matrix


def relaxed(problem: Problem, params: Params) -> Params:
    """Fits, drawn back from collapse, a singular `scale` and extreme shapes, where ascents stall."""
    unit = problem.table.unit
    scale = scale_of(params)
    collapsed = ~problem.family.spread(params).exceeds((1e-5 * unit) ** 2)
    params = with_scale(params, scale.raised(collapsed[..., None] * (0.05 * unit) ** 2))
    if isinstance(scale, LowRank):
        return params | {"uniqueness": params["uniqueness"] + 1e-3 * scale.diagonal}
    values, spread = _relaxed_form(problem.family, params)
    return assemble(problem.family, True, values, Dense(spread))


def varied(problem: Problem, parents: Params, rng: np.random.Generator) -> Params:
    """A start near each fit of a batch: one component leans anew, or is given up to split another."""
    family = problem.family
    span = problem.table.span
    pinned = len(problem.table.classes) * span
    start, spread = _relaxed_form(family, parents)
    start.setdefault("slant", np.zeros_like(start["centre"]))
    count, components = start["weight"].shape
    every = np.arange(count)
    kept = np.asarray(rng.integers(components, size=count))
    start["slant"][every, kept] = _slant(
        family, spread[every, kept], 2 * _random_direction(spread[every, kept], rng), 0.9
    )

    split = every[((rng.random(count) < 0.5) | (not family.skewed)) & (components > 1)]
    kept, lost = (
        kept[split],
        (kept[split] + rng.integers(1, max(components, 2), size=len(split))) % components,
    )
    split, kept, lost = (
        part[(lost >= pinned) | (lost // span == kept // span)] for part in (split, kept, lost)
    )
    # A random axis, drawn towards the one along which the component is widest in the table's units.
    relative = cholesky(spread[split, kept]) / problem.table.unit[:, None]
    axis = np.matvec(relative.mT @ relative, rng.normal(size=relative.shape[:-1]))
    offset = np.matvec(
        cholesky(spread[split, kept]), 0.8 * axis / np.linalg.norm(axis, axis=1, keepdims=True)
    )
    start["weight"][split, kept] /= 2
    spread[split, kept] -= outer(offset, offset)
    start["slant"][split, kept] = _slant(family, spread[split, kept], offset, 0.7)
    for value in (*by_component(start).values(), spread):
        value[split, lost] = value[split, kept]
    start["centre"][split, kept] += offset
    start["centre"][split, lost] -= offset
    start["slant"][split, lost] *= -1
    start["weight"] /= start["weight"].sum(axis=1, keepdims=True)
    return assemble(family, True, start, Dense(spread))
