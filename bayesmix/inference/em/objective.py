"""The log-likelihood as an objective for `LBFGS`, with EM's update as its base step."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.data.rows import Rows, RowSource
from bayesmix.families.shifts import RESTRICTED
from bayesmix.inference.em.covariates import with_ridge
from bayesmix.inference.em.floor import floored, widened
from bayesmix.inference.em.items import items_step, with_trait_ridge
from bayesmix.inference.em.lasso import Lasso
from bayesmix.inference.em.m_step import m_step
from bayesmix.inference.optimise.lbfgs import LBFGS, Point
from bayesmix.inference.optimise.repulsion import Repulsion
from bayesmix.kernels.sweep.arguments import Sums
from bayesmix.model.effects import n_regressors
from bayesmix.model.problem import Problem
from bayesmix.schema.algebra import NUMPY
from bayesmix.schema.parameters import carried, is_tilted
from bayesmix.schema.scales import scale_of, with_scale
from bayesmix.schema.variables import Layout
from bayesmix.structures.base import Moments

BARRIER = 1e-11  # see `_with_barrier`
# The longest accelerated move: of a coordinate without units, and of an entry of a rotation.
REACH = 1.5
REACH_OF_AXES = 0.5
REACH_OF_ODDS = (
    4.0  # since those of a level that a component lacks fall fast, and must not hold back the rest
)
BELOW_FLOOR = 0.999  # of the floor; EM's own step lands on it, to rounding error


def _with_barrier(sums: Sums, problem: Problem, params: Params) -> Sums:
    """Subtract `BARRIER` times the squared Mahalanobis length of the skew.

    The likelihood often rises all the way to a singular `scale`. This ends the ascent at a true
    optimum about 0.02 short of that, before rounding error takes over.
    """
    if not problem.family.skewed:
        return sums
    delta = problem.family.skew_matrix(params)
    scale = scale_of(params)
    pulled = scale.solve(delta)
    sums.log_likelihood[:] -= BARRIER * (delta * pulled).sum(axis=(1, 2, 3))
    sums.grad_location[..., n_regressors(params) :] -= 2 * BARRIER * pulled
    sums.grad_scale[:] += BARRIER * scale.packed_square(pulled)
    return sums


def kept_share(density: Array, frequency: Array, trim: float) -> Array:
    """Return how much of each row is left when the least dense `trim` of the observations are left out."""
    order = np.argsort(density)
    share = np.empty(len(density))
    share[order] = np.clip(
        (np.cumsum(frequency[order]) - np.round(trim * frequency.sum())) / frequency[order], 0, 1
    )
    return share


@dataclass(frozen=True)
class EMObjective:
    """The log-likelihood of some rows, over the free coordinates that EM is accelerated in."""

    problem: Problem
    rows: RowSource
    trim: float = 0.0
    repulsion: Repulsion | None = None
    lasso: Lasso | None = None  # which only the base step obeys
    apart: bool = False  # whether the components hardly overlap, so that each has its own curvature

    @cached_property
    def layout(self) -> Layout:
        return self.problem.space.em_layout

    def _size(self, values: Params) -> Array:
        """Return what the coordinates' skew, and their matrix if it is free, are multiples of the true ones
        by.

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
        """Compose the parameters from the coordinates' values, expanded, and with no regard to the floor."""
        problem = self.problem
        family = self.problem.family
        params: Params = {name: values[name] for name in ("weight", "loc") if name in values}
        params |= problem.structure.compose(values, NUMPY) | (
            {"skew": values["skew"]} if family.skewed else {}
        )
        params |= carried(values) | (
            problem.space.of_items.em_params(values) if problem.space.of_items else {}
        )
        return problem.space.fixed.applied(self._resized(params | family.shape_values(values), -1))

    def params(self, position: Array) -> Params:
        params = self._params(self.problem.space.expanded(self.layout, self.layout.unpack(position)))
        return floored(self.problem, params) if self.problem.structure.free else params

    def position(self, params: Params) -> Array:
        """Return the coordinates of the nearest parameters that obey the structure."""
        of_items = self.problem.space.of_items
        return self._packed(params | of_items.em_values(params) if of_items else params)

    def _packed(self, params: Params) -> Array:
        space = self.problem.space
        params = self._resized(space.fixed.applied(space.pooled_shapes(params)), 1)
        return self.layout.pack(self.layout.reduced(params | space.parts_near(scale_of(params), params)))

    def _updated(self, values: Params, new: Params, moments: Moments) -> Array:
        """Return the coordinates after EM's step."""
        problem = self.problem
        if problem.structure.free:
            return self._packed(floored(problem, new | moments.scatter._asdict()))
        parts = problem.structure.update(moments, values)
        if problem.table.floor.any():
            narrow = problem.degeneracy.narrower_than(
                new | problem.structure.compose(values | parts, NUMPY), 1.0
            )
            if narrow.any():
                parts = problem.structure.update(widened(problem, new, moments, narrow), values)
        return self.layout.pack(self.layout.reduced(self._resized(new, 1) | parts))

    def _gradient(self, values: Params, params: Params, grad: Params) -> Array:
        """Return the gradient in the coordinates, from the one in the parameters."""
        family = self.problem.family
        structure = self.problem.structure
        fixed = self.problem.space.fixed
        grad = fixed.masked(grad)
        if family.sized:
            grad_log_size = np.vecdot(grad["skew"], params["skew"]) if family.skewed else 0
            grad_log_size += (grad["scale"] * params["scale"]).sum(axis=(2, 3)) if structure.free else 0
            for shape in family.shapes:  # the size's derivative, by a complex step
                nudged = self._size(values | {shape.name: values[shape.name] + 1e-20j})
                grad[shape.name] = grad[shape.name] - grad_log_size * 1e20 * nudged.imag / nudged.real
            grad |= self._resized(grad | family.shape_values(values), -1) | family.shape_values(grad)
            grad = fixed.masked(grad)
        if of_items := self.problem.space.of_items:
            grad |= of_items.em_gradient(params, grad)
        return self.layout.pullback(self.layout.reduced(values), grad | structure.pullback(values, grad))

    def _sums(self, params: Params) -> Sums:
        """With trimming, each set of parameters leaves out the rows that it finds least likely."""
        likelihood = self.problem.likelihood
        if not self.trim:
            return likelihood.sums(self.rows, params)
        assert isinstance(self.rows, Rows)
        unseen_log_density = self.problem.table.unseen_log_density(self.rows)
        each = []
        for s, density in enumerate(likelihood.pointwise(self.rows, params)):
            kept = self.rows.reweighted(
                kept_share(density + unseen_log_density, self.rows.frequency, self.trim)
            )
            each.append(likelihood.sums(kept, take(params, [s])))
            each[-1].log_likelihood[:] += kept.weight @ unseen_log_density
        return Sums(*map(np.concatenate, zip(*each)))

    def _penalised(self, sums: Sums, params: Params) -> Sums:
        """Add any repulsion's penalty. Without its curvature, EM's step would fling `loc` far out."""
        if not self.repulsion:
            return sums
        value, grad_loc, curvature = self.repulsion.penalty(params["loc"])
        grad_location = sums.grad_location.copy()
        latent = sums.latent.copy()
        grad_location[..., 0] += grad_loc
        latent[..., 0, 0] += curvature / self._size(params)
        return sums._replace(
            log_likelihood=sums.log_likelihood + value, grad_location=grad_location, latent=latent
        )

    def __call__(self, position: Array) -> Point:
        problem = self.problem
        params = self._params(values := problem.space.expanded(self.layout, self.layout.unpack(position)))
        narrow = not problem.family.spread(params).exceeds(problem.degeneracy.least_spread).all()
        params = floored(problem, params) if narrow and problem.structure.free else params
        sums = with_ridge(problem, params, _with_barrier(self._sums(params), problem, params))
        sums = with_trait_ridge(problem.items, params, sums)
        penalised = self._penalised(sums, params)
        new, moments = m_step(problem, params, sums, penalised, self.lasso)
        new |= items_step(problem.space, values, params, sums) if problem.items else {}
        step = self._updated(values, new, moments) - position
        slope = self._gradient(values, params, problem.likelihood.gradient(params, penalised))
        allowed = np.isfinite(slope).all(axis=1)
        if narrow and not problem.structure.free:  # to raise such a matrix would break its constraint
            allowed &= ~problem.degeneracy.narrower_than(params, BELOW_FLOOR).any(axis=1)
        dead_end = (narrow and problem.degeneracy.collapsed(params)) | ~np.isfinite(step).all(axis=1)
        return Point(np.where(allowed, penalised.log_likelihood, np.nan), slope, step, dead_end)

    def optimiser(self, position: Array) -> LBFGS:
        unit = self.problem.table.unit
        lengths = dict.fromkeys(("loc", "location", "loc_shift"), unit) | {
            "skew": (self.problem.family.shift or RESTRICTED).along_features(unit),
            "axes": REACH_OF_AXES,
            "log_odds": REACH_OF_ODDS,
        }
        for predictor in self.problem.space.predictors:
            lengths[predictor.name("slope")] = (
                REACH * predictor.unit / predictor.by_term(predictor.terms.unit)
            )
        reach = self.layout.filled(REACH, lengths)
        bounds = self.problem.degeneracy.bounds(self.layout)
        blocks = self.problem.space.by_component(self.layout) if self.apart else None
        return LBFGS(lambda positions, _: self(positions), position, reach, bounds, blocks)

    def _heaviness(self, params: Params) -> Array | float:
        """Find how many times heavier than usual each component's sampling weights are, or else 1.

        Heavy rows count as more rows than they are, and so gain more from lining up by chance.
        """
        table = self.problem.table
        if table.weight is None or table.copies is not None or table.has_frequencies:
            return 1.0
        sums = partial(self.problem.likelihood.sums, params=params)
        squares = np.sum(self.rows.each(lambda rows: sums(rows.reweighted(rows.frequency)).counts), axis=0)
        squares = squares[:, : self.problem.n_components]
        return np.fmax(squares / squares.sum(axis=1, keepdims=True) / self._shares(params), 1)

    def _shares(self, params: Params) -> Array:
        """Return each component's share of the rows, which is `weight` unless that depends on covariates."""
        if not is_tilted(params):
            return params["weight"]
        counts = self.problem.likelihood.sums(self.rows, params).counts[:, : self.problem.n_components]
        return counts / counts.sum(axis=1, keepdims=True)

    def degenerate(self, optimiser: LBFGS) -> Array:
        """Tell which ascents collapsed, rest on ties, or rest a matrix on too few rows to fix it."""
        problem = self.problem
        params = self.params(optimiser.position)
        rows = self._shares(params) * problem.table.size / self._heaviness(params) ** 2
        too_few = problem.degeneracy.too_few(rows, params)
        return optimiser.failed | (too_few | problem.degeneracy.on_ties(params)).any(axis=1)
