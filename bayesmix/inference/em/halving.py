"""Successive halving (Jamieson and Talwalkar 2016): many ascents at once, of which ever fewer go on."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.errors import FitError
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.optimise.lbfgs import LBFGS

HALVING_TOLERANCE = 1e-2  # in log-likelihood; fits that are nearer are taken to be the same
# The evaluations on each objective, after which a start's rank is a fair guide, and the share that goes on.
ROUNDS = ((20, 1 / 4), (45, 1 / 8))
# Distinct maxima of a large table are far apart, so the tolerance grows to this at this many rows.
MAX_TOLERANCE = 0.3
LARGE_TABLE = 10_000


def tolerance_on(objective: EMObjective) -> float:
    return max(HALVING_TOLERANCE, MAX_TOLERANCE * min(len(objective.rows) / LARGE_TABLE, 1) ** 2)


class Optima(NamedTuple):
    """Where a batch of ascents ended."""

    position: Array
    log_likelihood: Array
    converged: Array
    degenerate: Array
    evaluations: Array

    @classmethod
    def of(cls, objective: EMObjective, optimiser: LBFGS, chosen: Array) -> Optima:
        parts = (
            optimiser.position,
            optimiser.point.value,
            optimiser.converged,
            objective.degenerate(optimiser),
            optimiser.evaluations,
        )
        return cls(*(part[chosen] for part in parts))

    @property
    def order(self) -> Array:
        """The order, best first. No likelihood, however high, makes up for being degenerate."""
        return np.lexsort((-self.log_likelihood, self.degenerate))

    @property
    def to_beat(self) -> float:
        return float(np.max(self.log_likelihood[~self.degenerate], initial=-np.inf))

    @property
    def behind(self) -> Array:
        """How far each is below the best in log-likelihood; infinite if it is degenerate."""
        return np.where(self.degenerate, np.inf, self.to_beat - self.log_likelihood)

    def required(self) -> Optima:
        """Return these, if any has a finite likelihood."""
        if not np.isfinite(self.log_likelihood).any():
            raise FitError("No start had a finite likelihood.")
        return self

    def merged(self, *others: Optima) -> Optima:
        """Join these with others, best first, without repeats."""
        every = Optima(*map(np.concatenate, zip(self, *others)))
        order = every.order[np.isfinite(every.log_likelihood[every.order])]
        distinct = np.abs(np.diff(every.log_likelihood[order], prepend=np.inf)) > HALVING_TOLERANCE
        return Optima(*(part[order[distinct]] for part in every))


def successive_halving(objectives: list[EMObjective], params: Params, max_iter: int, rival: float) -> Optima:
    """Run all starts briefly on the first objective, and ever fewer for longer on the second."""
    first, second = objectives
    tolerance = tolerance_on(objectives[1])
    optimiser = first.optimiser(first.position(params))
    chosen = np.arange(count := len(optimiser.position))
    for objective, (evaluations, share) in zip(objectives, ROUNDS):
        optimiser.run(
            chosen, min(evaluations, max_iter), tolerance, rival if objective is second else -np.inf
        )
        chosen = chosen[Optima.of(objective, optimiser, chosen).order[: int(np.ceil(share * count))]]
        if objective is not second:
            optimiser = second.optimiser(optimiser.position[chosen])
            chosen = np.arange(len(chosen))
    optimiser.run(chosen, max_iter, tolerance, max(rival, Optima.of(second, optimiser, chosen).to_beat))
    return Optima.of(second, optimiser, np.arange(len(optimiser.position)))
