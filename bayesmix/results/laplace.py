"""Laplace's approximation at a mode, and the standard errors that it gives."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data import heaps
from bayesmix.inference.evidence import LogIntegral, laplace
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.modes.peaks import laplace_root
from bayesmix.inference.target import Target
from bayesmix.model.problem import Problem

STEP = 1e-4  # in standard deviations


@dataclass(frozen=True, eq=False)
class Laplace:
    values: Params  # the model's random variables: at the mode, then one small step along each axis
    mass: LogIntegral

    @classmethod
    def at(cls, target: Target, mode: Array, problem: Problem) -> "Laplace":
        """In the chart of `problem`."""
        law = Gaussian(mode, laplace_root(target, mode))
        positions = np.vstack([mode, mode + STEP * law.root])
        shares = heaps.best_shares(problem.table)
        if shares:  # they are independent of the rest, so their steps follow the others'
            steps = np.pad(STEP * heaps.share_root(problem.table), ((len(positions), 0), (0, 0)))
            shares["heap"] = shares["heap"] + steps
            positions = np.vstack([positions, np.tile(mode, (len(steps) - len(positions), 1))])
        return cls(problem.in_basis(target.values(positions), target.problem) | shares, laplace(target, law))


def standard_error(quantity: Array) -> Array:
    """By the delta method, from a quantity's values at the points of a `Laplace`."""
    return np.linalg.norm(quantity[1:] - quantity[0], axis=0) / STEP
