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

from bayesmix._backend.lanes import WIDTH, after, fill, floats_in, load, total
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, inline, reads, routine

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


@inline
def _products(out: Array, left: Array, right: Array, runs: Array) -> None:
    """Set each block's inner product. A run of coordinates has its start, its stop and its block."""
    for block in range(len(out)):
        out[block] = 0.0
    for start, stop, block in runs:
        whole = stop - (stop - start) % WIDTH
        lanes = fill(0.0)
        for i in range(start, whole, WIDTH):
            lanes += load(left[i:]) * load(right[i:])
        entry = total(lanes)
        for i in range(whole, stop):
            entry += left[i] * right[i]
        out[block] += entry


@inline
def _add_multiples(out: Array, multiples: Array, vector: Array, runs: Array) -> None:
    for start, stop, block in runs:
        own = after(floats_in(out), start)
        added = after(floats_in(vector), start)
        multiple = multiples[block]
        for i in range(stop - start):
            own[i] += multiple * added[i]


@routine(
    array(2)(array(4), array(3), *[reads(1, types.int64)] * 3, reads(2), reads(2), reads(2, types.int64))
)
def _directions(
    history: Array,
    inverse_curvature: Array,
    active: Array,
    stored: Array,
    forgotten: Array,
    gradient: Array,
    base_step: Array,
    runs: Array,
) -> Array:
    """Run the two-loop recursion in each block.

    `history` holds changes in position, and falls in gradient and base step.
    """
    _, memory, _, size = history.shape
    blocks = inverse_curvature.shape[2]
    directions = np.empty((len(active), size))
    rest = np.empty(size)
    multiples = np.empty((memory + 1, blocks))
    for row, s in enumerate(active):
        direction = directions[row]
        oldest = max(forgotten[s], stored[s] - memory)
        for i in range(size):
            rest[i] = gradient[s, i]
            direction[i] = base_step[s, i]
        for age in range(stored[s] - 1, oldest - 1, -1):
            at = age % memory
            _products(multiples[at], history[s, at, 0], rest, runs)
            for block in range(blocks):
                multiples[at, block] *= -inverse_curvature[s, at, block]
            _add_multiples(rest, multiples[at], history[s, at, 1], runs)
            _add_multiples(direction, multiples[at], history[s, at, 2], runs)
        for age in range(oldest, stored[s]):
            at = age % memory
            back = multiples[memory]
            _products(back, history[s, at, 1], direction, runs)
            for block in range(blocks):
                back[block] = -multiples[at, block] - back[block] * inverse_curvature[s, at, block]
            _add_multiples(direction, back, history[s, at, 0], runs)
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
    blocks
        A number from 0 for each coordinate, where the objective is nearly a sum over such blocks. Each then
        learns its own curvature, so that many take no more steps than one (Griewank and Toint 1982).
    """

    def __init__(
        self,
        objective: Callable[[Array, Array], Point],
        position: Array,
        reach: Array,
        bounds: tuple[Array, Array],
        blocks: Array | None = None,
    ) -> None:
        self._objective = objective
        self.reach = reach
        self.bounds = bounds
        self.position = np.clip(position, *bounds)
        self.point = self.objective(self.position, np.arange(len(position)))
        sets, size = position.shape
        memory = int(np.clip(HISTORY_SIZE // (3 * sets * size), MIN_MEMORY, MAX_MEMORY))
        self.history = np.empty((sets, memory, 3, size))
        self.blocks = np.zeros(size, dtype=np.int64) if blocks is None else blocks
        edges = np.flatnonzero(np.diff(self.blocks, prepend=-1, append=-1))
        self.runs = np.column_stack([edges[:-1], edges[1:], self.blocks[edges[:-1]]])
        self.inverse_curvature = np.empty((sets, memory, self.blocks.max() + 1))
        self.stored, self.forgotten, self.steps, self.evaluations = np.zeros((4, sets), dtype=np.int64)
        self.length = np.ones(sets)
        self.recent = np.full((sets, WINDOW), -np.inf)
        self.converged = np.zeros(sets, dtype=bool)

    def with_curvature_of(self, other: LBFGS, chosen: Array, ratio: float) -> LBFGS:
        """Take the curvature that another's starts have learnt, on an objective `ratio` times smaller."""
        self.history = other.history[chosen] * np.array([[1], [ratio], [1]])
        self.inverse_curvature = other.inverse_curvature[chosen] / ratio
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

    def _by_block(self, combine: np.ufunc, values: Array) -> Array:
        """Combine values (S, size), which are not negative if `combine` is the maximum, in each block."""
        combined = np.zeros((len(values), self.inverse_curvature.shape[2]))
        combine.at(combined.T, self.runs[:, 2], combine.reduceat(values, self.runs[:, 0], axis=1).T)
        return combined

    def _tamed(self, direction: Array, active: Array) -> Array:
        """Keep one block whose direction is downhill, or far too long, from holding back the others."""
        downhill = ~(self._by_block(np.add, direction * self.point.gradient[active]) > 0)
        excess = np.maximum(self._by_block(np.maximum, np.abs(direction) / self.reach), 1)
        return np.where(
            downhill[:, self.blocks], self.point.base_step[active], direction / excess[:, self.blocks]
        )

    def _step(self, active: Array, tolerance: float) -> None:
        value, gradient, base_step, _ = self.point
        direction = _directions(
            self.history,
            self.inverse_curvature,
            active,
            self.stored,
            self.forgotten,
            gradient,
            base_step,
            self.runs,
        )
        if len(self.runs) > 1:
            direction = self._tamed(direction, active)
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
        before = self.point.gradient[moved]
        fall = before - point.gradient
        curvature = np.vecdot(change, fall) / np.vecdot(change, before)
        keep = (curvature > MIN_CURVATURE) & (self.steps[moved] >= PLAIN_STEPS)
        pairs = np.stack([change, fall, self.point.base_step[moved] - point.base_step], axis=1)
        place = moved[keep], self.stored[moved[keep]] % self.history.shape[1]
        self.history[place] = pairs[keep]
        of_blocks, slopes = (self._by_block(np.add, change[keep] * each[keep]) for each in (fall, before))
        inverse = np.divide(
            1, of_blocks, out=np.zeros_like(slopes), where=of_blocks > MIN_CURVATURE * np.abs(slopes)
        )
        self.inverse_curvature[place] = inverse
        self.stored[moved[keep]] += 1
        # Where the slope is not falling there is no curvature to learn, so stride further.
        self.length[moved] = np.where(curvature > MIN_CURVATURE, 1, 2 * length)
        self.recent[moved, self.steps[moved] % WINDOW] = self.point.value[moved]
        self.steps[moved] += 1
        self.position[moved] = position
        for part, new in zip(self.point, point):
            part[moved] = new
