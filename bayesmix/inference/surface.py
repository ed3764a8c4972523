"""The log-likelihood as an objective for `Ascent`, with EM's update as its safe step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix import likelihood
from bayesmix.algebra import NUMPY
from bayesmix.arrays import Array, Params, shared, take
from bayesmix.data.rows import Rows
from bayesmix.data.whole import Whole
from bayesmix.inference.ascent import Ascent, Point
from bayesmix.inference.fence import Fence
from bayesmix.inference.floor import floored, widened
from bayesmix.inference.m_step import gradient, m_step
from bayesmix.kernels.sweep import Sums
from bayesmix.layout import Layout
from bayesmix.problem import Problem
from bayesmix.scales import scale_of, with_scale
from bayesmix.structures.base import Moments

BARRIER = 1e-11


def _with_barrier(sums: Sums, problem: Problem, params: Params) -> Sums:
    """Subtract `BARRIER` times the squared Mahalanobis length of the skew.

    The likelihood often rises all the way to a singular `scale`. This ends the ascent at a true
    optimum about 0.02 short of that, before rounding error takes over.
    """
    if not problem.family.skewed:
        return sums
    delta, scale = problem.family.skew_matrix(params), scale_of(params)
    pulled = scale.solve(delta)
    sums.log_likelihood[:] -= BARRIER * (delta * pulled).sum(axis=(1, 2, 3))
    sums.by_location[..., 1:] -= 2 * BARRIER * pulled
    sums.by_scale[:] += BARRIER * scale.packed_square(pulled)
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
    rows: Rows | Whole
    trim: float = 0.0
    fence: Fence | None = None

    @cached_property
    def layout(self) -> Layout:
        return self.problem.em_layout

    def _size(self, values: Params) -> Array:
        """What the coordinates' skew, and their matrix if it is free, are multiples of the true ones by.

        The size of W can change a thousandfold with the shapes. Taking it out straightens a curved ridge.
        """
        return self.problem.family.size_arrays(values, self.problem.table.p)[2]

    def _resized(self, params: Params, power: int) -> Params:
        if not self.problem.family.sized:
            return params
        factor = self._size(params) ** power
        params = params | {"skew": params["skew"] * factor[..., None]} if "skew" in params else params
        return with_scale(params, scale_of(params).scaled(factor)) if self.problem.structure.free else params

    def _params(self, values: Params) -> Params:
        """From the coordinates' values, expanded, and with no regard to the floor."""
        problem, family = self.problem, self.problem.family
        params: Params = {name: values[name] for name in ("weight", "loc") if name in values}
        params |= problem.structure.compose(values, NUMPY) | (
            {"skew": values["skew"]} if family.skewed else {}
        )
        return self._resized(params | family.shape_values(values) | shared(values), -1)

    def params(self, position: Array) -> Params:
        params = self._params(self.problem.expanded(self.layout, self.layout.unpack(position)))
        return floored(self.problem, params) if self.problem.structure.free else params

    def position(self, params: Params) -> Array:
        """The coordinates of the nearest parameters that obey the structure."""
        params = self._resized(self.problem.pooled_shapes(params), 1)
        return self.layout.pack(
            self.layout.reduced(params | self.problem.parts_near(scale_of(params), params))
        )

    def _updated(self, values: Params, new: Params, moments: Moments) -> Array:
        """The coordinates after EM's step."""
        problem = self.problem
        if problem.structure.free:
            return self.position(floored(problem, new | moments.scatter._asdict()))
        parts = problem.structure.update(moments, values)
        if problem.table.floor.any():
            narrow = problem.narrower_than(new | problem.structure.compose(values | parts, NUMPY), 1.0)
            if narrow.any():
                parts = problem.structure.update(widened(problem, new, moments, narrow), values)
        return self.layout.pack(self.layout.reduced(self._resized(new, 1) | parts))

    def _slope(self, values: Params, params: Params, by: Params) -> Array:
        """The gradient in the coordinates, from the one in the parameters."""
        family, structure = self.problem.family, self.problem.structure
        if family.sized:
            by_log_size = np.vecdot(by["skew"], params["skew"]) if family.skewed else 0
            by_log_size += (by["scale"] * params["scale"]).sum(axis=(2, 3)) if structure.free else 0
            for shape in family.shapes:  # the size's derivative, by a complex step
                nudged = self._size(values | {shape.name: values[shape.name] + 1e-20j})
                by[shape.name] = by[shape.name] - by_log_size * 1e20 * nudged.imag / nudged.real
            by |= self._resized(by | family.shape_values(values), -1) | family.shape_values(by)
        return self.layout.pullback(self.layout.reduced(values), by | structure.pullback(values, by))

    def _sums(self, params: Params) -> Sums:
        """With trimming, each set of parameters leaves out the rows that it finds least likely."""
        family = self.problem.family
        if not self.trim or isinstance(self.rows, Whole):
            return likelihood.sums(family, self.rows, params)
        stand_in, each = self.problem.table.stand_in(self.rows), []
        for s, density in enumerate(likelihood.pointwise(family, self.rows, params)):
            kept = self.rows.reweighted(kept_share(density + stand_in, self.rows.frequency, self.trim))
            each.append(likelihood.sums(family, kept, take(params, [s])))
            each[-1].log_likelihood[:] += kept.weight @ stand_in
        return Sums(*map(np.concatenate, zip(*each)))

    def _fenced(self, sums: Sums, params: Params) -> Sums:
        """Add any fence's penalty. Without its curvature, EM's step would fling `loc` far out."""
        if not self.fence:
            return sums
        value, by_loc, curvature = self.fence.penalty(params["loc"])
        by_location, latent = sums.by_location.copy(), sums.latent.copy()
        by_location[..., 0] += by_loc
        latent[..., 0, 0] += curvature / self._size(params)
        return sums._replace(
            log_likelihood=sums.log_likelihood + value, by_location=by_location, latent=latent
        )

    def __call__(self, position: Array) -> Point:
        problem = self.problem
        params = self._params(values := problem.expanded(self.layout, self.layout.unpack(position)))
        narrow = not problem.family.spread(params).exceeds(problem.least_spread).all()
        params = floored(problem, params) if narrow and problem.structure.free else params
        sums = _with_barrier(self._sums(params), problem, params)
        penalised = self._fenced(sums, params)
        step = self._updated(values, *m_step(problem, params, sums, penalised)) - position
        slope = self._slope(values, params, gradient(problem.family, params, penalised))
        allowed = np.isfinite(slope).all(axis=1)
        if narrow and not problem.structure.free:  # to raise such a matrix would break its constraint
            allowed &= ~problem.narrower_than(params, 0.999).any(axis=1)
        dead_end = (narrow and problem.collapsed(params)) | ~np.isfinite(step).all(axis=1)
        return Point(np.where(allowed, penalised.log_likelihood, np.nan), slope, step, dead_end)

    def ascent(self, position: Array) -> Ascent:
        unit = self.problem.table.unit
        reach = self.layout.filled(1.5, {"loc": unit, "location": unit, "skew": unit, "axes": 0.5})
        return Ascent(self, position, reach, self.problem.bounds(self.layout))

    def _heaviness(self, params: Params) -> Array | float:
        """Find how many times heavier than usual each component's sampling weights are, or else 1.

        Heavy rows count as more rows than they are, and so gain more from lining up by chance.
        """
        table = self.problem.table
        if table.weight is None or table.copies is not None or table.has_frequencies:
            return 1.0
        rows = table.fitted if isinstance(self.rows, Whole) else self.rows
        squares = likelihood.sums(self.problem.family, rows.reweighted(rows.frequency), params).counts
        squares = squares[:, : self.problem.n_components]
        return np.fmax(squares / squares.sum(axis=1, keepdims=True) / params["weight"], 1)

    def degenerate(self, ascent: Ascent) -> Array:
        """Which ascents collapsed, rest on ties, or rest a matrix on too few rows to fix it."""
        problem, params = self.problem, self.params(ascent.position)
        rows = params["weight"] * problem.table.size / self._heaviness(params) ** 2
        too_few = (rows < problem.rows_each - 0.5) | (params.get("df", np.inf) < problem.least_df(rows))
        return ascent.failed | (too_few | problem.on_ties(params)).any(axis=1)
