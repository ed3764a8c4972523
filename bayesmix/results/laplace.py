"""Laplace's approximation at a mode, and the standard errors that it gives."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.data.rows import Rows
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.modes.from_em import nearest_peak
from bayesmix.inference.modes.peaks import laplace_law
from bayesmix.model import point_masses
from bayesmix.model.problem import Problem
from bayesmix.posterior.evidence import LogIntegral, laplace

STEP = 1e-4  # in standard deviations


@dataclass(frozen=True, eq=False)
class Laplace:
    values: Params  # the model's random variables: at the mode, then one small step along each axis
    mass: LogIntegral

    @classmethod
    def at(cls, target: MixtureDensity, mode: Array, problem: Problem) -> Laplace:
        """Approximate at a mode of the target, and state the result in the chart of `problem`."""
        law = laplace_law(target, mode)
        positions = np.vstack([mode, mode + STEP * law.root])
        shares = point_masses.best_shares(problem.table)
        if shares:  # they are independent of the rest, so their steps follow the others'
            steps = np.pad(STEP * point_masses.share_root(problem.table), ((len(positions), 0), (0, 0)))
            shares["heap"] = shares["heap"] + steps
            positions = np.vstack([positions, np.tile(mode, (len(steps) - len(positions), 1))])
        return cls(
            problem.coordinates.in_basis(target.values(positions), target.problem.space) | shares,
            laplace(target, law),
        )


def draws_about(problem: Problem, point: Params, count: int, is_peak: bool, rows: Rows) -> Params:
    """Draw the model's variables by Laplace's approximation, at the posterior's peak that is next to a point.

    `rows` are the fitted ones that count. The likelihood's own peak may be at infinity. That of a Dask
    collection is taken as it is, with the curvature of the sample, since a saved fit holds no more.
    """
    params = problem.space.to_params(point)
    table = problem.table
    if table.distributed:
        rows = rows.reweighted(np.array(table.size / rows.frequency.sum()))
    target = MixtureDensity(problem.centred_on(take(params, 0)), rows)
    (position,) = target.position(target.problem.coordinates.in_basis(point, problem.space))
    if not (is_peak or table.distributed):
        position = nearest_peak(target, position)
    law = laplace_law(target, position)
    steps = law.draw(count // 2, np.random.default_rng(0)) - position
    positions = position + np.vstack([steps, -steps])
    return problem.coordinates.in_basis(target.values(positions), target.problem.space)


def standard_error(quantity: Array) -> Array:
    """Apply the delta method to a quantity's values at the points of a `Laplace`."""
    return np.linalg.norm(quantity[1:] - quantity[0], axis=0) / STEP
