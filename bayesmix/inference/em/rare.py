"""A start for a cluster that is too rare to show in the sample that EM searches on.

If the fit has a component to spare, that one is moved to the densest clump among the worst explained rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.data.rows import Rows
from bayesmix.families.normal import NORMAL
from bayesmix.inference.em.halving import HALVING_TOLERANCE
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.starts import relaxed
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, subsample
from bayesmix.model.centred import assemble
from bayesmix.model.likelihood import Likelihood
from bayesmix.model.problem import Problem
from bayesmix.schema.parameters import by_component, effects
from bayesmix.schema.scales import Dense, dense

INDISPENSABLE = 1.5  # log-likelihood that each of a component's rows loses without it, if it stands apart
MAX_LOSS = 0.1  # the same for each row of the table, once the other components have moved to make up for it
FEW = 10  # rows in the sample, which are too few to say whether their component is needed
MAX_SPARES = 3  # small components that are tried
REFIT_STEPS = 15
MAX_OUTLYING = 2000  # rows that are searched for a clump, which takes their square
SEEDS = 6  # clumps that are grown
GROWTH_STEPS = 15
MIN_GAIN = 3.0  # in log-likelihood for each of a component's parameters; clumps of chance gain less
EXPLAINED = 1.0  # a fit whose log density at a clump's centre is this near the clump's own has found it


def _spares(
    problem: Problem, best: Params, searched: bool, rng: np.random.Generator
) -> Iterator[tuple[int, Array, Params]]:
    """Yield each component that might not be missed, the large ones among the others, and a fit of those."""
    rows = subsample(problem.table.fitted, SAMPLE_SIZES[0], problem, rng)
    (density,), (membership,) = problem.likelihood.by_row(rows, best)
    membership = membership[: problem.n_components]
    loss = -np.log((1 - membership + 1e-12) / (1 - best["weight"].T)) @ rows.frequency
    free = np.arange(problem.n_components) >= problem.n_known
    small = free & (membership.sum(axis=1) < FEW)
    # Two skewed halves of one cluster can each have so sharp an edge that it seems to stand apart.
    movable = free & (
        (problem.family.skewed and searched) or loss < INDISPENSABLE * membership @ rows.frequency
    )
    plain = membership[small].sum(axis=0) < 0.5  # the rows that the large components must explain
    order = np.argsort(loss)
    # Any second large one would leave the same rows unexplained, at a higher cost.
    for spare in [*order[(movable & ~small)[order]][:1], *order[small[order]][:MAX_SPARES]]:
        large = np.setdiff1d(np.flatnonzero(~small), spare)
        if not large.size:
            continue
        fewer = replace(problem, n_components=len(large), structure=problem.structure.for_fewer(len(large)))
        objective = EMObjective(fewer, rows[plain])
        rest = best | take(by_component(best), (slice(None), large))
        optimiser = objective.optimiser(
            objective.position(relaxed(fewer, rest | {"weight": rest["weight"] / rest["weight"].sum()}))
        )
        optimiser.run(np.arange(1), REFIT_STEPS, HALVING_TOLERANCE)
        if (density * rows.frequency)[plain].sum() - optimiser.point.value[
            0
        ] < MAX_LOSS * rows.frequency.sum():
            yield int(spare), large, dense(objective.params(optimiser.position))


def _least_dense(rows: Rows, likelihood: Likelihood, params: Params, count: int) -> Array:
    """Return up to `count` complete rows, each followed by its weight and its log density."""
    rows = rows[~(np.isnan(rows.values) | (rows.side != 0)).any(axis=1)] if len(rows.limits) else rows
    density = likelihood.by_row(rows, params)[0][0]
    chosen = np.argpartition(density, count)[:count] if len(rows) > count else slice(None)
    return np.column_stack([rows.values[chosen], rows.frequency[chosen], density[chosen]])


def _densest_clumps(problem: Problem, outlying: Array) -> tuple[Array, Params]:
    """Return what each of a few normal components adds to the likelihood of these rows, and those."""
    table = problem.table
    values = outlying[:, :-2]
    frequency = outlying[:, -2]
    background = outlying[:, -1]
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
        spread += (2 * spread / count[:, None, None] + 2 * problem.degeneracy.least_spread) * np.eye(table.p)
        clumps = {"weight": np.ones((SEEDS, 1)), "loc": centre[:, None], "scale": spread[:, None]}
        log_odds = Likelihood(NORMAL).by_row(Rows(values), clumps)[0] + np.log(count / table.size)[:, None]
        log_odds -= background
        share = frequency / (1 + np.exp(-log_odds))
    gain = np.nan_to_num(np.logaddexp(0, log_odds) @ frequency - count, nan=-np.inf)
    gain[count < problem.degeneracy.rows_each + 1] = -np.inf
    return gain, clumps | {"weight": count[:, None] / table.size}


def _unexplained_clump(problem: Problem, best: Params, rest: Params) -> Params | None:
    """Return a normal component for rows that `rest` explains badly, and that `best` has none like."""
    table = problem.table
    count = min(max(len(table.every_row) // 100, 100, 10 * table.p), MAX_OUTLYING)
    blocks = table.every_row.each(
        partial(_least_dense, likelihood=problem.likelihood, params=rest, count=count)
    )
    outlying = np.vstack(blocks)
    outlying = outlying[np.argsort(outlying[:, -1])[:count]]
    if len(outlying) <= 2 * table.p + 2:
        return None
    gain, clumps = _densest_clumps(problem, outlying)
    n_parameters = problem.n_parameters - sum(
        each.n_parameters(problem.n_components) for each in problem.space.predictors
    )
    for one in np.argsort(-gain):
        if not gain[one] > MIN_GAIN * n_parameters / problem.n_components:
            break
        clump = take(clumps, [one])
        centre = table.as_rows(clump["loc"][0])
        if (
            Likelihood(NORMAL).pointwise(centre, clump) - problem.likelihood.pointwise(centre, best)
            > EXPLAINED
        ):
            return clump
    return None


def rare_starts(problem: Problem, best: Params, searched: bool, rng: np.random.Generator) -> Iterator[Params]:
    """Yield forms of `best`, a batch of one, in which a spare component has moved to a rare cluster.

    `searched` is false if its clusters were evident.
    """
    for spare, large, rest in _spares(problem, best, searched, rng):
        if (clump := _unexplained_clump(problem, best, rest)) is None:
            continue
        slant = 0.1 * rng.normal(
            size=best.get("skew", best["loc"])[:, :1].shape
        )  # at 0 the likelihood is stationary
        values = {"weight": clump["weight"], "centre": clump["loc"], "slant": slant}
        values |= {shape.name: np.full((1, 1), shape.starts[-1]) for shape in problem.family.shapes}
        start = {name: value.copy() for name, value in dense(best).items()}
        values |= {name: 0 * value[:, :1] for name, value in effects(best).items()}
        for name, value in assemble(problem.family, True, values, Dense(clump["scale"])).items():
            start[name][:, large] = rest[name]
            start[name][:, [spare]] = value
        yield start | {"weight": start["weight"] / start["weight"].sum()}
