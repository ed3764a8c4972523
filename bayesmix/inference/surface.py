"""The log-likelihood as an objective for `Ascent`, with EM's update as its safe step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, shared, take
from bayesmix.data.rows import Rows
from bayesmix.inference.ascent import Ascent, Point
from bayesmix.inference.fence import Fence
from bayesmix.inference.floor import floored
from bayesmix.inference.m_step import gradient, m_step
from bayesmix.kernels.dense import inverse
from bayesmix.kernels.sweep import Sums
from bayesmix.layout import Layout
from bayesmix.problem import Problem

BARRIER = 1e-11


def _with_barrier(sums: Sums, problem: Problem, params: Params) -> Sums:
    """Subtract `BARRIER` times the squared Mahalanobis length of the skew.

    The likelihood often rises all the way to a singular `scale`. This ends the ascent at a true
    optimum about 0.02 short of that, before rounding error takes over.
    """
    if not problem.family.skewed:
        return sums
    delta = problem.family.skew_matrix(params)
    pulled = inverse(params["scale"]) @ delta
    sums.log_likelihood[:] -= BARRIER * (delta * pulled).sum(axis=(1, 2, 3))
    sums.by_location[..., 1:] -= 2 * BARRIER * pulled
    sums.by_scale[:] += BARRIER * pulled @ pulled.mT
    return sums


def kept_share(density: Array, frequency: Array, trim: float) -> Array:
    """How much of each row is left when the least dense `trim` of the observations are left out."""
    order, share = np.argsort(density), np.empty(len(density))
    share[order] = np.clip(
        (np.cumsum(frequency[order]) - np.round(trim * frequency.sum())) / frequency[order], 0, 1
    )
    return share


@dataclass(frozen=True)
class Surface:
    """The log-likelihood of some rows, over the free coordinates that EM is accelerated in."""

    problem: Problem
    rows: Rows
    trim: float = 0.0
    fence: Fence | None = None

    @cached_property
    def layout(self) -> Layout:
        return self.problem.em_layout

    def _sizes(self, values: Params) -> tuple[Array, Array]:
        """What the coordinates' skew and matrix are multiples of the true ones by.

        The size of W can change a thousandfold with the shapes. Taking it out straightens a curved ridge.
        """
        size = self.problem.family.size_arrays(values)[2]
        return size[..., None], (size if self.problem.structure.free else np.ones_like(size))[..., None, None]

    def params(self, values: Params) -> Params:
        of_skew, of_matrix = self._sizes(values)
        params = values | {"scale": self.problem.structure.matrices(values) / of_matrix}
        if self.problem.family.skewed:
            params["skew"] = values["skew"] / of_skew
        named = {name: params[name] for name in ("weight", *self.problem.family.parameter_names)}
        return floored(self.problem, named | shared(values))

    def position(self, params: Params) -> Array:
        """The coordinates of the nearest parameters that obey the structure."""
        of_skew, of_matrix = self._sizes(params)
        values = params | self.problem.structure.update(params["scale"] * of_matrix, params["weight"])
        return self.layout.pack(values | {"skew": params.get("skew", 0) * of_skew})

    def _slope(self, values: Params, params: Params, by: Params) -> Array:
        """The gradient in the coordinates, from the one in the parameters."""
        family, structure = self.problem.family, self.problem.structure
        of_skew, of_matrix = self._sizes(values)
        by_values = by | structure.pullback(values, by["scale"] / of_matrix) | {"skew": by["skew"] / of_skew}
        if family.shapes and family.skewed:
            by_log_size = np.vecdot(by["skew"], params["skew"]) + structure.free * (
                by["scale"] * params["scale"]
            ).sum(axis=(2, 3))
            for shape in family.shapes:  # the size's derivative, by a complex step
                nudged = family.size_arrays(values | {shape.name: values[shape.name] + 1e-20j})[2]
                by_values[shape.name] = by[shape.name] - by_log_size * 1e20 * nudged.imag / nudged.real
        return self.layout.pullback(values, by_values)

    def _sums(self, params: Params) -> Sums:
        """With trimming, each set of parameters leaves out the rows that it finds least likely."""
        family = self.problem.family
        if not self.trim:
            return likelihood.sums(family, self.rows, params)
        stand_in, each = self.problem.table.stand_in(self.rows), []
        for s, density in enumerate(likelihood.pointwise(family, self.rows, params)):
            kept = self.rows.reweighted(kept_share(density + stand_in, self.rows.frequency, self.trim))
            each.append(likelihood.sums(family, kept, take(params, [s])))
            each[-1].log_likelihood[:] += kept.weight @ stand_in
        return Sums(*map(np.concatenate, zip(*each)))

    def __call__(self, position: Array) -> Point:
        family, values = self.problem.family, self.layout.unpack(position)
        params = self.params(values)
        sums = _with_barrier(self._sums(params), self.problem, params)
        by_location = sums.by_location.copy()
        if self.fence:
            value, by_loc = self.fence.penalty(params["loc"])
            sums.log_likelihood[:] += value
            by_location[..., 0] += by_loc
        step = self.position(floored(self.problem, m_step(family, params, sums, by_location))) - position
        slope = self._slope(values, params, gradient(family, params, sums._replace(by_location=by_location)))
        dead_end = self.problem.collapsed(params) | ~np.isfinite(step).all(axis=1)
        return Point(
            np.where(np.isfinite(slope).all(axis=1), sums.log_likelihood, np.nan), slope, step, dead_end
        )

    def ascent(self, position: Array) -> Ascent:
        unit = self.problem.table.unit
        reach = self.layout.filled(1.5, {"loc": unit, "skew": unit})
        return Ascent(self, position, reach, self.problem.bounds(self.layout))

    def degenerate(self, ascent: Ascent) -> Array:
        """Which ascents collapsed, rest on ties, or rest a free matrix on too few rows to fix it."""
        problem, params = self.problem, self.params(self.layout.unpack(ascent.position))
        too_few = params["weight"].min(axis=1) * problem.table.size < problem.table.p + 0.5
        return ascent.failed | (problem.structure.free & too_few) | problem.on_ties(params).any(axis=1)
