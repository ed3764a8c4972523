"""Varied starting points that do not depend on the units, and that an outlier cannot drag.

Each is made in the centred form, where any values are valid, and returned as parameters.
"""

import numpy as np

from bayesmix._utils.arrays import Array, Params, outer
from bayesmix.data.rows import Rows
from bayesmix.families.base import Family
from bayesmix.inference import partitions
from bayesmix.inference.em.items import first_items, relaxed_items, split_items
from bayesmix.inference.em.lines import Lines, first_effects, standard_terms, varied_partitions
from bayesmix.model.centred import LONGEST_SLANT, assemble, centred_form
from bayesmix.model.problem import Problem
from bayesmix.schema.algebra import orthonormal
from bayesmix.schema.parameters import by_component
from bayesmix.schema.scales import Dense, LowRank, Scale, dense, scale_of, with_scale

MIN_RESAMPLED = 500  # rows that stand for weighted ones, so that a light cluster is still among them
# The share of a component's width that a long slant takes: nearly all, since EM leaves a slant of 0 slowly.
FRESH_STRENGTH = 0.85
TURNED_STRENGTH = 0.9
SPLIT_STRENGTH = 0.7  # less, since the halves are narrower along the slant already
POWER_STEPS = 3  # towards the principal axes of wide rows
LONG_SLANT = 0.4  # the whitened length of a direction from which it counts as long
CHANCE = 0.05, 0.5, 2  # in sds: the random part of a slant, from next to nothing to more than the skewness
SPLIT_SHARE = 0.5  # of a skewed family's variations; the others only turn a slant
SPLIT_OFFSET = 0.8  # in sds: the mean of each half of a normal law
# In the table's units, the width below which a component has collapsed, and the width that it gets back.
COLLAPSED_WIDTH = 1e-5
RESTORED_WIDTH = 0.05
RESTORED_UNIQUENESS = 1e-3  # of a column's variance, which takes a Heywood case off its boundary


def _is_wide(problem: Problem) -> bool:
    """Tell whether starts keep to the low-rank form, so that their memory is linear in p."""
    return problem.structure.low_rank and problem.table.p > partitions.MAX_WHOLE


def _leading_axes(gaps: Array, rank: int, rng: np.random.Generator) -> Array:
    """Return roughly the loadings (p, rank) of the principal components of `gaps` (p, n)."""
    scores = rng.normal(size=(gaps.shape[1], rank))
    for _ in range(POWER_STEPS):
        scores = orthonormal(gaps.T @ (gaps @ scores))
    return np.nan_to_num(gaps @ scores) if gaps.shape[1] > rank else np.zeros((len(gaps), rank))


def _moments(
    problem: Problem, rows: Array, member: Array, lines: Lines, rng: np.random.Generator
) -> tuple[Array, Scale, Array]:
    """Return each part's count, and its covariance and skewness about its line, for partitions (S, K, n)."""
    p = rows.shape[1]
    wide = _is_wide(problem)
    rank = problem.space.prior_layout.sizes.get("factor", 0)
    count = member.sum(axis=2) + 1e-3
    mean = lines.intercept
    products = np.empty((*mean.shape, rank if wide else p))
    squares = np.empty(mean.shape)
    cubes = np.empty(mean.shape)
    for s, k in np.ndindex(count.shape):
        own = member[s, k] > 0
        gaps = (rows[own] - lines.at(s, k, own)).T
        products[s, k] = _leading_axes(gaps, rank, rng) if wide else gaps @ gaps.T
        squares[s, k] = np.vecdot(gaps, gaps)
        cubes[s, k] = np.vecdot(gaps * gaps, gaps)
    scatter = LowRank(squares - np.vecdot(products, products), products) if wide else Dense(products)
    # A few rows' worth of the pooled variances keeps a small part's matrix regular.
    covariance = scatter.raised(squares.sum(axis=1, keepdims=True) / len(rows) + 1e-8).scaled(1 / (count + 1))
    return count, covariance, cubes / count[..., None] / covariance.diagonal**1.5


def _slant(
    family: Family, spread: Scale, direction: Array, strength: float, rng: np.random.Generator
) -> Array:
    """Return a slant along `direction`, in the data's units. A long one takes this share of the width.

    A skew matrix has further directions, which are left to chance.
    """
    if not (shift := family.shift):
        return direction
    p = direction.shape[-1]
    if family.has_skew_matrix:
        direction = np.stack([direction, *(spread.noise(rng) for _ in range(shift.most - 1))], axis=-1)
    if isinstance(spread, LowRank):
        slant = np.arcsinh(direction / shift.along_features(np.sqrt(spread.diagonal)))
    else:
        _, slant = shift.slant_of(False, spread.matrix, direction, np.inf)
    length = np.sqrt(shift.total(slant**2).sum(axis=-1, keepdims=True) / min(shift.most, p))
    return slant * shift.along_features(np.arctanh(strength) / np.hypot(LONG_SLANT, length))


def unweighted(rows: Rows, rng: np.random.Generator) -> Rows:
    """Return rows that stand for weighted ones in `partitions`, which reads no weights."""
    if not len(rows.weight):
        return rows
    return rows[rng.choice(len(rows), max(len(rows), MIN_RESAMPLED), p=rows.weight / rows.weight.sum())]


def of_partitions(
    problem: Problem,
    rows: Array,
    given: Rows,
    member: Array,
    rng: np.random.Generator,
    chances: tuple[float, ...] = CHANCE,
) -> Params:
    """Make a start from each partition (S, K, n) of the standardised rows of `given`."""
    family = problem.family
    table = problem.table
    count, components, _ = member.shape
    lines = Lines.fitted(standard_terms(problem, given.design, "loc", len(rows)), rows, member)
    sizes, covariance, skewness = _moments(problem, rows, member, lines, rng)
    spread = covariance.in_units(table.unit).raised(2 * table.floor)
    # The sample's skewness points the way in some starts, and chance in the others.
    chance = spread.noise(rng) * rng.choice(chances, size=(count, 1, 1))
    start = {
        shape.name: rng.choice(shape.starts, size=(count, 1)) * np.ones(components) for shape in family.shapes
    }
    start |= problem.gate.start(sizes, rng)
    start["centre"] = table.origin + table.unit * lines.intercept
    start |= first_effects(problem, given.design, member, lines)
    if of_items := problem.space.of_items:
        start |= first_items(of_items, given.items, member, rng)
    start["slant"] = _slant(
        family, spread, np.cbrt(skewness) * np.sqrt(spread.diagonal) + chance, FRESH_STRENGTH, rng
    )
    return problem.space.fixed.matched(assemble(family, True, start, spread), table.unit, problem.known_class)


def of_labels(problem: Problem, given: Rows, labels: Array, rng: np.random.Generator) -> Params:
    """Make a start from each set of labels (S, n) of some rows."""
    member = labels[:, None] == np.arange(problem.n_components)[:, None]
    return of_partitions(
        problem, partitions.standardised(problem.table, given, rng), given, member * 1.0, rng
    )


def fresh(problem: Problem, given: Rows, count: int, rng: np.random.Generator) -> Params:
    """Make a batch of starts from partitions of the rows by k-means."""
    given = unweighted(given, rng)
    rows = partitions.standardised(problem.table, given, rng)
    clusters = problem.gate.clusters(problem.n_components)[: problem.n_components]
    member = varied_partitions(problem, rows, given, clusters, count, rng)
    return of_partitions(problem, rows, given, member, rng)


def _relaxed_form(family: Family, params: Params) -> tuple[Params, Scale]:
    copied = {name: value.copy() for name, value in params.items()}
    values, spread = centred_form(family, True, copied, LONGEST_SLANT)
    for shape in family.shapes:
        values[shape.name] = np.clip(values[shape.name], min(shape.starts), max(shape.starts))
    return values, spread


def _of_components(spread: Scale, index: tuple[Array, Array]) -> Scale:
    return type(spread)(*(part[index] for part in spread))


def relaxed(problem: Problem, params: Params) -> Params:
    """Draw fits back from collapse, a singular `scale` and extreme shapes, where ascents stall."""
    unit = problem.table.unit
    params = relaxed_items(problem.items, params)
    scale = scale_of(params)
    collapsed = ~problem.family.spread(params).exceeds((COLLAPSED_WIDTH * unit) ** 2)
    params = with_scale(params, scale.raised(collapsed[..., None] * (RESTORED_WIDTH * unit) ** 2))
    if isinstance(scale, LowRank):
        return params | {"uniqueness": params["uniqueness"] + RESTORED_UNIQUENESS * scale.diagonal}
    return assemble(problem.family, True, *_relaxed_form(problem.family, params))


def varied(problem: Problem, parents: Params, rng: np.random.Generator) -> Params:
    """Make a start near each fit of a batch: a component's slant is turned, or one goes to split another."""
    family = problem.family
    span = problem.gate.n_subcomponents
    pinned = problem.n_known
    parents = relaxed_items(problem.items, parents)
    start, spread = _relaxed_form(family, parents if _is_wide(problem) else dense(parents))
    start.setdefault("slant", np.zeros_like(start["centre"]))
    count, components = start["weight"].shape
    every = np.arange(count)
    kept = np.asarray(rng.integers(components, size=count))
    turned = _of_components(spread, (every, kept))
    start["slant"][every, kept] = _slant(family, turned, 2 * turned.noise(rng), TURNED_STRENGTH, rng)

    split = every[((rng.random(count) < SPLIT_SHARE) | (not family.skewed)) & (components > 1)]
    kept = kept[split]
    lost = (kept + rng.integers(1, max(components, 2), size=len(split))) % components
    split, kept, lost = (
        part[(lost >= pinned) | (lost // span == kept // span)] for part in (split, kept, lost)
    )
    # A random axis, drawn towards the one along which the component is widest in the table's units.
    halved = _of_components(spread, (split, kept))
    axis = halved.noise(rng) / problem.table.unit**2
    offset = halved.times(axis[..., None])[..., 0]
    offset *= SPLIT_OFFSET / np.sqrt(np.vecdot(axis, offset))[:, None]
    start["weight"][split, kept] /= 2
    if isinstance(spread, Dense):
        spread.scale[split, kept] -= outer(offset, offset)
    start["slant"][split, kept] = _slant(
        family, _of_components(spread, (split, kept)), offset, SPLIT_STRENGTH, rng
    )
    for value in (*by_component(start).values(), *spread):
        value[split, lost] = value[split, kept]
    if problem.items:
        split_items(problem.items, start, (split, kept), (split, lost), rng)
    if "loc_slope" in start:  # some of the way apart in their slopes, since lines may cross
        (unit,) = (each.terms.unit for each in problem.space.predictors if each.target == "loc")
        direction = rng.normal(size=(len(split), 1 + len(unit), 1))
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        turn = direction[:, 1:] * offset[:, None] / unit[:, None]
        start["loc_slope"][split, kept] += turn
        start["loc_slope"][split, lost] -= turn
        offset = direction[:, 0] * offset
    start["centre"][split, kept] += offset
    start["centre"][split, lost] -= offset
    start["slant"][split, lost] *= -1
    start["weight"] /= start["weight"].sum(axis=1, keepdims=True)
    return assemble(family, True, start, spread)
