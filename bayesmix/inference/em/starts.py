"""Varied starting points that do not depend on the units, and that an outlier cannot drag.

Each is made in the centred form, where any values are valid, and returned as parameters.
"""

import numpy as np

from bayesmix._utils.arrays import Array, Params, diagonal, outer
from bayesmix.data.rows import Rows
from bayesmix.families.base import Family
from bayesmix.inference import partitions
from bayesmix.kernels.linalg.dense import cholesky
from bayesmix.model.centred import LONGEST_SLANT, assemble, centred_form
from bayesmix.model.problem import Problem
from bayesmix.schema.parameters import by_component
from bayesmix.schema.scales import Dense, LowRank, dense, scale_of, with_scale

MIN_RESAMPLED = 500  # rows that stand for weighted ones, so that a light cluster is still among them
# The share of a component's width that a long slant takes: nearly all, since EM leaves a slant of 0 slowly.
FRESH_STRENGTH = 0.85
TURNED_STRENGTH = 0.9
SPLIT_STRENGTH = 0.7  # less, since the halves are narrower along the slant already
LONG_SLANT = 0.4  # the whitened length of a direction from which it counts as long
CHANCE = 0.05, 0.5, 2  # in sds: the random part of a slant, from next to nothing to more than the skewness
SPLIT_SHARE = 0.5  # of a skewed family's variations; the others only turn a slant
SPLIT_OFFSET = 0.8  # in sds: the mean of each half of a normal law
# In the table's units, the width below which a component has collapsed, and the width that it gets back.
COLLAPSED_WIDTH = 1e-5
RESTORED_WIDTH = 0.05
RESTORED_UNIQUENESS = 1e-3  # of a column's variance, which takes a Heywood case off its boundary


def _moments(rows: Array, member: Array) -> tuple[Array, Array, Array, Array]:
    """Return each part's count, mean, covariance and skewness by column."""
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
    """Return a slant along `direction`, in the data's units. A long one takes this share of the width."""
    if not family.shift:
        return direction
    _, slant = family.shift.slant_of(False, spread, direction, np.inf)
    length = np.linalg.norm(slant, axis=-1, keepdims=True) / np.sqrt(min(family.most_shifts, slant.shape[-1]))
    return slant * np.arctanh(strength) / np.hypot(LONG_SLANT, length)


def _random_direction(matrix: Array, rng: np.random.Generator) -> Array:
    return np.matvec(cholesky(matrix), rng.normal(size=matrix.shape[:-1]))


def fresh(problem: Problem, given: Rows, count: int, rng: np.random.Generator) -> Params:
    """Make a batch of starts from partitions of the rows."""
    family = problem.family
    table = problem.table
    components = problem.n_components
    if len(given.weight):
        given = given[
            rng.choice(len(given), max(len(given), MIN_RESAMPLED), p=given.weight / given.weight.sum())
        ]
    rows = partitions.standardised(table, given, rng)
    member = partitions.k_means(rows, given.label, problem.gate.clusters(components)[:components], count, rng)
    sizes, mean, covariance, skewness = _moments(rows, member)
    spread = covariance * np.outer(table.unit, table.unit) + 2 * np.diag(table.floor)
    # The sample's skewness points the way in some starts, and chance in the others.
    chance = _random_direction(spread, rng) * rng.choice(CHANCE, size=(count, 1, 1))
    start = {
        shape.name: rng.choice(shape.starts, size=(count, 1)) * np.ones(components) for shape in family.shapes
    }
    start |= problem.gate.start(sizes, rng)
    start["centre"] = table.origin + table.unit * mean
    start["slant"] = _slant(
        family, spread, np.cbrt(skewness) * np.sqrt(diagonal(spread)) + chance, FRESH_STRENGTH
    )
    return assemble(family, True, start, Dense(spread))


def _relaxed_form(family: Family, params: Params) -> tuple[Params, Array]:
    copied = {name: value.copy() for name, value in dense(params).items()}
    values, spread = centred_form(family, True, copied, LONGEST_SLANT)
    for shape in family.shapes:
        values[shape.name] = np.clip(values[shape.name], min(shape.starts), max(shape.starts))
    return values, spread.matrix


def relaxed(problem: Problem, params: Params) -> Params:
    """Draw fits back from collapse, a singular `scale` and extreme shapes, where ascents stall."""
    unit = problem.table.unit
    scale = scale_of(params)
    collapsed = ~problem.family.spread(params).exceeds((COLLAPSED_WIDTH * unit) ** 2)
    params = with_scale(params, scale.raised(collapsed[..., None] * (RESTORED_WIDTH * unit) ** 2))
    if isinstance(scale, LowRank):
        return params | {"uniqueness": params["uniqueness"] + RESTORED_UNIQUENESS * scale.diagonal}
    values, spread = _relaxed_form(problem.family, params)
    return assemble(problem.family, True, values, Dense(spread))


def varied(problem: Problem, parents: Params, rng: np.random.Generator) -> Params:
    """Make a start near each fit of a batch: a component's slant is turned, or one goes to split another."""
    family = problem.family
    span = problem.gate.n_subcomponents
    pinned = problem.n_known
    start, spread = _relaxed_form(family, parents)
    start.setdefault("slant", np.zeros_like(start["centre"]))
    count, components = start["weight"].shape
    every = np.arange(count)
    kept = np.asarray(rng.integers(components, size=count))
    start["slant"][every, kept] = _slant(
        family, spread[every, kept], 2 * _random_direction(spread[every, kept], rng), TURNED_STRENGTH
    )

    split = every[((rng.random(count) < SPLIT_SHARE) | (not family.skewed)) & (components > 1)]
    kept = kept[split]
    lost = (kept + rng.integers(1, max(components, 2), size=len(split))) % components
    split, kept, lost = (
        part[(lost >= pinned) | (lost // span == kept // span)] for part in (split, kept, lost)
    )
    # A random axis, drawn towards the one along which the component is widest in the table's units.
    relative = cholesky(spread[split, kept]) / problem.table.unit[:, None]
    axis = np.matvec(relative.mT @ relative, rng.normal(size=relative.shape[:-1]))
    offset = np.matvec(
        cholesky(spread[split, kept]), SPLIT_OFFSET * axis / np.linalg.norm(axis, axis=1, keepdims=True)
    )
    start["weight"][split, kept] /= 2
    spread[split, kept] -= outer(offset, offset)
    start["slant"][split, kept] = _slant(family, spread[split, kept], offset, SPLIT_STRENGTH)
    for value in (*by_component(start).values(), spread):
        value[split, lost] = value[split, kept]
    start["centre"][split, kept] += offset
    start["centre"][split, lost] -= offset
    start["slant"][split, lost] *= -1
    start["weight"] /= start["weight"].sum(axis=1, keepdims=True)
    return assemble(family, True, start, Dense(spread))
