"""The log-likelihood as an objective for `Ascent`, with EM's update as its safe step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, diagonal
from bayesmix.inference.ascent import Ascent, Point
from bayesmix.inference.m_step import gradient, m_step
from bayesmix.kernels.dense import inverse, whitener
from bayesmix.kernels.sweep import Sums
from bayesmix.layout import Layout
from bayesmix.problem import Problem

NARROWEST = 1e-7  # a component's conditional width, in the table's units, that counts as collapsed
BARRIER = 1e-12


def _with_barrier(sums: Sums, problem: Problem, params: Params) -> Sums:
    """Subtract `BARRIER` times the squared Mahalanobis length of the skew.

    The likelihood often rises all the way to a singular `scale`. This ends the ascent at a true
    optimum about 0.01 short of that, before rounding error takes over.
    """
    if not problem.family.skewed:
        return sums
    delta = problem.family.skew_matrix(params)
    pulled = inverse(params["scale"]) @ delta
    sums.log_likelihood[:] -= BARRIER * (delta * pulled).sum(axis=(1, 2, 3))
    sums.by_location[..., 1:] -= 2 * BARRIER * pulled
    sums.by_scale[:] += BARRIER * pulled @ pulled.mT
    return sums


@dataclass(frozen=True)
class Surface:
    """The log-likelihood of some rows, over the free coordinates that EM is accelerated in."""

    problem: Problem
    rows: Array

    @cached_property
    def layout(self) -> Layout:
        return self.problem.em_layout

    def params(self, values: Params) -> Params:
        params = values | {"scale": self.problem.structure.matrices(values)}
        return {name: params[name] for name in ("weight", *self.problem.family.parameter_names)}

    def __call__(self, position: Array) -> Point:
        values = self.layout.unpack(position)
        params = self.params(values)
        sums = _with_barrier(likelihood.sums(self.problem.family, self.rows, params), self.problem, params)
        step = self.layout.pack(m_step(self.problem, values, params["scale"], sums)) - position
        slope = self.layout.pullback(values, gradient(self.problem, values, sums))
        # A shape at its bound stays there, so its gradient must not steer the others.
        slope[(position <= self.bounds[0]) & (slope < 0) | (position >= self.bounds[1]) & (slope > 0)] = 0
        widths = 1 / (diagonal(whitener(self.problem.family.spread(params))) * self.problem.table.unit)
        dead_end = ~((widths > NARROWEST).all(axis=(1, 2)) & np.isfinite(step).all(axis=1))
        return Point(
            np.where(np.isfinite(slope).all(axis=1), sums.log_likelihood, np.nan), slope, step, dead_end
        )

    def _by_coordinate(self, default: float, given: dict[str, Array]) -> Array:
        return self.layout.join(
            {v.name: given.get(v.name, np.array([default])) for v in self.layout.variables}
        )[0]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        limits = {
            s.name: np.log(s.bounds) if s.positive else np.array(s.bounds) for s in self.problem.family.shapes
        }
        low, high = ({name: pair[side] for name, pair in limits.items()} for side in (0, 1))
        return self._by_coordinate(-np.inf, low), self._by_coordinate(np.inf, high)

    def ascent(self, position: Array) -> Ascent:
        unit = self.problem.table.unit
        return Ascent(self, position, self._by_coordinate(1.5, {"loc": unit, "skew": unit}), self.bounds)

    def position(self, params: Params) -> Array:
        """The coordinates of the nearest parameters that obey the structure."""
        return self.layout.pack(params | self.problem.structure.update(params["scale"], params["weight"]))

    def degenerate(self, ascent: Ascent) -> Array:
        """Which ascents collapsed, or rest a free matrix on too few rows to fix it."""
        rows = self.layout.unpack(ascent.position)["weight"].min(axis=1) * self.problem.table.n
        return ascent.failed | (self.problem.structure.free & (rows < self.problem.table.p + 0.5))
