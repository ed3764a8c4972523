"""Quasi-Newton acceleration of a slow ascent, such as EM's, for a batch of starts at once.

This is L-BFGS whose first guess at the inverse Hessian is that ascent's own step, the *base step*. A step is
taken only if it raises the objective.

References
----------
Jamshidian and Jennrich (1997), Acceleration of the EM algorithm by using quasi-Newton methods, JRSS B 59.
This is their QN2, in limited memory.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, reads, routine

# Steps that are remembered: about a model's size, since an evaluation costs far more than they do.
MAX_MEMORY = 120
MIN_MEMORY = 10
HISTORY_SIZE = 20_000_000  # numbers that they may take
ARMIJO = 1e-4  # the usual share of its promised gain that a step must make
BACKTRACK = 0.3  # what is left of a step that failed
MIN_LENGTH = 0.02  # of an accelerated step, below which the remembered curvature must be wrong
MIN_BASE_LENGTH = 1e-3  # of a base step; if one so short gains nothing, only rounding error is left
MIN_CURVATURE = 1e-6  # relative to the slope; less is rounding error, and would give a huge step
WINDOW = 8  # accepted steps over which the gain must fall below the tolerance
PATIENCE = 10  # windows, at the present pace, that a start is given to catch up
PLAIN_STEPS = 3  # far from an optimum, curvature misleads


class Point(NamedTuple):
    """What the objective returns for a batch of positions."""

    value: Array  # (S,), NaN where the position is not allowed
    gradient: Array  # (S, size)
    base_step: Array  # (S, size)
    dead_end: Array  # (S,), true where the ascent should be given up


@routine(
    array(2)(
        reads(4), reads(1, types.int64), reads(1, types.int64), reads(1, types.int64), reads(2), reads(2)
    )
)
def _directions(
    history: Array, active: Array, stored: Array, forgotten: Array, gradient: Array, base_step: Array
) -> Array:
    """Run the two-loop recursion.

    `history` holds changes in position, and falls in gradient and base step.
    """
    _, memory, _, size = history.shape
    directions = np.empty((len(active), size))
    rest = np.empty(size)
    pairs = np.empty((memory, 2))
    for row, s in enumerate(active):
        direction = directions[row]
        oldest = max(forgotten[s], stored[s] - memory)
        for i in range(size):
            rest[i] = gradient[s, i]
            direction[i] = base_step[s, i]
        for age in range(stored[s] - 1, oldest - 1, -1):
            pair = history[s, age % memory]
            along = 0.0
            curvature = 0.0
            for i in range(size):
                along += pair[0, i] * rest[i]
                curvature += pair[0, i] * pair[1, i]
            pairs[age % memory, 0] = along
            pairs[age % memory, 1] = curvature
            for i in range(size):
                rest[i] -= along / curvature * pair[1, i]
                direction[i] -= along / curvature * pair[2, i]
        for age in range(oldest, stored[s]):
            pair = history[s, age % memory]
            along = pairs[age % memory, 0]
            for i in range(size):
                along -= pair[1, i] * direction[i]
            for i in range(size):
                direction[i] += along / pairs[age % memory, 1] * pair[0, i]
    return directions


class LBFGS:
    """The state of a batch of ascents, which `run` advances.

    Parameters
    ----------
    objective
        A function of positions (S, size), and of the numbers (S,) of the starts that they belong to.
    reach
        The longest move of each coordinate in one accelerated step.
    bounds
        The lowest and the highest value of each coordinate.
    """

    def __init__(
        self,
        objective: Callable[[Array, Array], Point],
        position: Array,
        reach: Array,
        bounds: tuple[Array, Array],
    ) -> None:
        self._objective = objective
        self.reach = reach
        self.bounds = bounds
        self.position = np.clip(position, *bounds)
        self.point = self.objective(self.position, np.arange(len(position)))
        sets, size = position.shape
        memory = int(np.clip(HISTORY_SIZE // (3 * sets * size), MIN_MEMORY, MAX_MEMORY))
        self.history = np.empty((sets, memory, 3, size))
        self.stored, self.forgotten, self.steps, self.evaluations = np.zeros((4, sets), dtype=np.int64)
        self.length = np.ones(sets)
        self.recent = np.full((sets, WINDOW), -np.inf)
        self.converged = np.zeros(sets, dtype=bool)

    def with_curvature_of(self, other: "LBFGS", chosen: Array, ratio: float) -> "LBFGS":
        """Take the curvature that another's starts have learnt, on an objective `ratio` times smaller."""
        self.history = other.history[chosen] * np.array([[1], [ratio], [1]])
        self.stored = other.stored[chosen]
        self.forgotten = other.forgotten[chosen]
        self.steps += PLAIN_STEPS
        return self

    def objective(self, position: Array, starts: Array) -> Point:
        """A coordinate that presses against its bound stays there, and must not steer the others."""
        point = self._objective(position, starts)
        low, high = self.bounds
        pressing = (position <= low) & (point.gradient < 0) | (position >= high) & (point.gradient > 0)
        point.gradient[pressing] = point.base_step[pressing] = 0
        return point

    @property
    def failed(self) -> Array:
        return self.point.dead_end | ~np.isfinite(self.point.value)

    @property
    def progress(self) -> Array:
        """The gain over the last few steps."""
        return self.point.value - self.recent.min(axis=1)

    def run(self, chosen: Array, evaluations: int, tolerance: float, rival: float = -np.inf) -> None:
        """Advance the chosen starts until they converge, fail, or have had this many evaluations.

        One that would not catch up with the value `rival` at its present pace is left where it is.
        """
        while True:
            hopeless = self.point.value + PATIENCE * self.progress < rival
            chosen = chosen[
                ~(self.converged | self.failed | hopeless | (self.evaluations >= evaluations))[chosen]
            ]
            if not chosen.size:
                return
            self._step(chosen, tolerance)

    def _step(self, active: Array, tolerance: float) -> None:
        value, gradient, base_step, _ = self.point
        direction = _directions(self.history, active, self.stored, self.forgotten, gradient, base_step)
        lost = ~(np.vecdot(direction, gradient[active]) > 0)
        direction[lost] = base_step[active[lost]]
        self.forgotten[active[lost]] = self.stored[active[lost]]
        plain = self.forgotten[active] == self.stored[active]
        # Only the whole of a base step is safe. Its beginning may lead downhill, and then the way up is back.
        direction[lost & (self.length[active] < 1) & (np.vecdot(direction, gradient[active]) < 0)] *= -1
        promise = np.vecdot(direction, gradient[active])
        longest = np.maximum(1 / np.max(np.abs(direction) / self.reach + 1e-300, axis=1), plain)
        length = np.minimum(self.length[active], longest)
        position = np.clip(self.position[active] + length[:, None] * direction, *self.bounds)
        trial = self.objective(position, active)
        self.evaluations[active] += 1

        gain = trial.value - value[active]
        good = gain > ARMIJO * length * promise
        self._retreat(active[~good], length[~good], plain[~good])
        self._advance(active[good], position[good], Point(*(part[good] for part in trial)), length[good])
        settled = self.progress[active] < tolerance
        tiny = (length < MIN_BASE_LENGTH) & ~(length * np.abs(promise) > tolerance)
        stuck = plain & ~good & (tiny | (np.abs(promise) < ARMIJO * tolerance))
        self.converged[active] = stuck | (settled & (promise < tolerance))

    def _retreat(self, failed: Array, length: Array, plain: Array) -> None:
        give_up = ~plain & (length < MIN_LENGTH)
        self.forgotten[failed[give_up]] = self.stored[failed[give_up]]
        self.length[failed] = np.where(give_up, 1, BACKTRACK * length)

    def _advance(self, moved: Array, position: Array, point: Point, length: Array) -> None:
        change = position - self.position[moved]
        fall = self.point.gradient[moved] - point.gradient
        curvature = np.vecdot(change, fall) / np.vecdot(change, self.point.gradient[moved])
        keep = (curvature > MIN_CURVATURE) & (self.steps[moved] >= PLAIN_STEPS)
        pairs = np.stack([change, fall, self.point.base_step[moved] - point.base_step], axis=1)
        self.history[moved[keep], self.stored[moved[keep]] % self.history.shape[1]] = pairs[keep]
        self.stored[moved[keep]] += 1
        # Where the slope is not falling there is no curvature to learn, so stride further.
        self.length[moved] = np.where(curvature > MIN_CURVATURE, 1, 2 * length)
        self.recent[moved, self.steps[moved] % WINDOW] = self.point.value[moved]
        self.steps[moved] += 1
        self.position[moved] = position
        for part, new in zip(self.point, point):
            part[moved] = new
