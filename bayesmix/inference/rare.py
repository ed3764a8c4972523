"""A start for a cluster that is too rare to show in the sample that EM searches on.

If the fit has a component to spare, that one is moved to the densest clump among the worst explained rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, by_component, take
from bayesmix.centred import assemble
from bayesmix.data.rows import Rows
from bayesmix.data.whole import each_block
from bayesmix.families.base import Family
from bayesmix.families.normal import NORMAL
from bayesmix.inference.race import RACE_TOLERANCE
from bayesmix.inference.samples import SAMPLE_SIZES, subsample
from bayesmix.inference.surface import Surface
from bayesmix.problem import Problem
from bayesmix.scales import Dense, dense

INDISPENSABLE = 1.5  # log-likelihood that each of a component's rows loses without it, if it stands apart
MOST_LOSS = 0.1  # the same for each row of the table, once the other components have moved to make up for it
FEW = 10  # rows in the sample, which are too few to say whether their component is needed
MOST_SPARES = 3  # components that are tried
REFIT_STEPS = 15
MOST_OUTLYING = 2000  # rows that are searched for a clump, which takes their square
SEEDS = 4  # clumps that are grown
GROWTH_STEPS = 15
EXPLAINED = 1.0  # a fit whose log density at a clump's centre is this near the clump's own has found it


def _spares(problem: Problem, best: Params, rng: np.random.Generator) -> Iterator[tuple[int, Params]]:
    """Yield the components that might not be missed, each with a fit that lacks it."""
    rows = subsample(problem.table.fitted, SAMPLE_SIZES[0], problem, rng)
    (density,), (membership,) = likelihood.by_row(problem.family, rows, best)
    membership = membership[: problem.n_components]
    loss = -np.log((1 - membership + 1e-12) / (1 - best["weight"].T)) @ rows.frequency
    small = membership.sum(axis=1) < FEW
    movable = small | (loss < INDISPENSABLE * membership @ rows.frequency)
    movable[: len(problem.table.classes) * problem.table.span] = False
    count = problem.n_components - 1
    fewer = Surface(replace(problem, n_components=count, structure=problem.structure.for_fewer(count)), rows)
    order = np.argsort(loss)
    for spare in order[movable[order]][:MOST_SPARES].tolist():
        rest = best | {name: np.delete(value, spare, axis=1) for name, value in by_component(best).items()}
        ascent = fewer.ascent(fewer.position(rest | {"weight": rest["weight"] / rest["weight"].sum()}))
        ascent.run(np.arange(1), REFIT_STEPS, RACE_TOLERANCE)
        if density @ rows.frequency - ascent.point.value[0] < MOST_LOSS * rows.frequency.sum():
            yield spare, dense(fewer.params(ascent.position))
        if not small[spare]:  # any other large one would leave the same rows unexplained, at a higher cost
            return


def _least_dense(rows: Rows, family: Family, params: Params, count: int) -> Array:
    """Return up to `count` complete rows, each followed by its weight and its log density."""
    rows = rows[~(np.isnan(rows.values) | (rows.side != 0)).any(axis=1)] if len(rows.frame) else rows
    density = likelihood.by_row(family, rows, params)[0][0]
    chosen = np.argpartition(density, count)[:count] if len(rows) > count else slice(None)
    return np.column_stack([rows.values[chosen], rows.frequency[chosen], density[chosen]])


def _densest_clump(problem: Problem, outlying: Array) -> tuple[float, Params]:
    """Return the normal component that adds most to the likelihood of these rows, and what it adds."""
    table = problem.table
    values, frequency, background = outlying[:, :-2], outlying[:, -2], outlying[:, -1]
    standard = (values - table.origin) / table.unit
    squares = np.vecdot(standard, standard)
    distance = np.maximum(squares[:, None] + squares - 2 * standard @ standard.T, 1e-12)
    neighbours = 2 * table.p + 2
    radius = np.partition(distance, neighbours, axis=1)[:, neighbours]
    surprise = -table.p / 2 * np.log(radius) - background
    members = []
    for _ in range(SEEDS):
        seed = surprise.argmax()
        members.append(distance[seed] <= radius[seed])
        surprise[distance[seed] <= 4 * radius[seed]] = -np.inf
    share = np.array(members) * frequency
    for _ in range(GROWTH_STEPS):
        count = share.sum(axis=1) + 1e-9
        centre = share @ values / count[:, None]
        offsets = values - centre[:, None]
        spread = (share[..., None] * offsets).mT @ offsets / count[:, None, None]
        # Two rows' worth of the variances alone keeps the matrix of a few rows regular.
        spread += (2 * spread / count[:, None, None] + 2 * problem.least_spread) * np.eye(table.p)
        clumps = {"weight": np.ones((SEEDS, 1)), "loc": centre[:, None], "scale": spread[:, None]}
        log_odds = likelihood.by_row(NORMAL, Rows(values), clumps)[0] + np.log(count / table.size)[:, None]
        log_odds -= background
        share = frequency / (1 + np.exp(-log_odds))
    gain = np.nan_to_num(np.logaddexp(0, log_odds) @ frequency - count, nan=-np.inf)
    gain[count < problem.rows_each + 1] = -np.inf
    best = gain.argmax()
    return float(gain[best]), take(clumps | {"weight": count[:, None] / table.size}, [best])


def _unexplained_clump(problem: Problem, best: Params, rest: Params) -> Params | None:
    """Return a normal component for rows that `rest` explains badly, unless `best` has one like it."""
    table = problem.table
    count = min(max(len(table.every_row) // 100, 100, 10 * table.p), MOST_OUTLYING)
    blocks = each_block(
        table.every_row, partial(_least_dense, family=problem.family, params=rest, count=count)
    )
    outlying = np.vstack(blocks)
    outlying = outlying[np.argsort(outlying[:, -1])[:count]]
    if len(outlying) <= 2 * table.p + 2:
        return None
    gain, clump = _densest_clump(problem, outlying)
    # Chance makes clumps too, which do not gain what BIC charges for a component.
    if not gain > problem.n_parameters / problem.n_components * math.log(table.size) / 2:
        return None
    centre = Rows(clump["loc"][0])
    ahead = likelihood.pointwise(NORMAL, centre, clump) - likelihood.pointwise(problem.family, centre, best)
    return clump if ahead.item() > EXPLAINED else None


def rare_starts(problem: Problem, best: Params, rng: np.random.Generator) -> Iterator[Params]:
    """Yield forms of `best`, a batch of one, in which a spare component has moved to a rare cluster."""
    for spare, rest in _spares(problem, best, rng):
        if (clump := _unexplained_clump(problem, best, rest)) is None:
            continue
        slant = 0.1 * rng.normal(size=clump["loc"].shape)  # at 0 the likelihood is stationary
        values = {"weight": clump["weight"], "centre": clump["loc"], "slant": slant}
        values |= {shape.name: np.full((1, 1), shape.starts[-1]) for shape in problem.family.shapes}
        new = assemble(problem.family, True, values, Dense(clump["scale"]))
        rest["weight"] = rest["weight"] * (1 - new["weight"])
        yield rest | {name: np.insert(rest[name], spare, value[:, 0], axis=1) for name, value in new.items()}
