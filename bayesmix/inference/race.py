"""Many ascents at once, of which ever fewer go on."""

from typing import NamedTuple

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.inference.ascent import Ascent
from bayesmix.inference.surface import Surface

RACE_TOLERANCE = 1e-2  # in log-likelihood
HEATS = ((20, 1 / 4), (45, 1 / 8))  # evaluations on each surface, and the share of the starts that goes on


def tolerance_on(surface: Surface) -> float:
    """A large table's distinct maxima are far apart."""
    return max(RACE_TOLERANCE, 3e-9 * min(len(surface.rows), 10_000) ** 2)


class Optima(NamedTuple):
    """Where a batch of ascents ended."""

    position: Array
    log_likelihood: Array
    converged: Array
    degenerate: Array
    evaluations: Array

    @classmethod
    def of(cls, surface: Surface, ascent: Ascent, chosen: Array) -> "Optima":
        parts = (
            ascent.position,
            ascent.point.value,
            ascent.converged,
            surface.degenerate(ascent),
            ascent.evaluations,
        )
        return cls(*(part[chosen] for part in parts))

    @property
    def order(self) -> Array:
        """Best first. No likelihood, however high, makes up for being degenerate."""
        return np.lexsort((-self.log_likelihood, self.degenerate))

    @property
    def to_beat(self) -> float:
        return float(np.max(self.log_likelihood[~self.degenerate], initial=-np.inf))

    @property
    def behind(self) -> Array:
        """How far each is below the best in log-likelihood; infinite if it is degenerate."""
        return np.where(self.degenerate, np.inf, self.to_beat - self.log_likelihood)

    def merged(self, *others: "Optima") -> "Optima":
        """All of these, best first, without repeats."""
        every = Optima(*map(np.concatenate, zip(self, *others)))
        order = every.order[np.isfinite(every.log_likelihood[every.order])]
        distinct = np.abs(np.diff(every.log_likelihood[order], prepend=np.inf)) > RACE_TOLERANCE
        return Optima(*(part[order[distinct]] for part in every))


def race(surfaces: list[Surface], params: Params, max_iter: int, rival: float) -> Optima:
    """Run all starts briefly on the first surface, and ever fewer for longer on the second."""
    (first, second), tolerance = surfaces, tolerance_on(surfaces[1])
    ascent = first.ascent(first.position(params))
    chosen = np.arange(count := len(ascent.position))
    for surface, (evaluations, share) in zip(surfaces, HEATS):
        ascent.run(chosen, min(evaluations, max_iter), tolerance, rival if surface is second else -np.inf)
        chosen = chosen[Optima.of(surface, ascent, chosen).order[: int(np.ceil(share * count))]]
        if surface is not second:
            ascent, chosen = second.ascent(ascent.position[chosen]), np.arange(len(chosen))
    ascent.run(chosen, max_iter, tolerance, max(rival, Optima.of(second, ascent, chosen).to_beat))
    return Optima.of(second, ascent, np.arange(len(ascent.position)))
