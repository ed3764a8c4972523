"""A model's variables, for EM and for the sampler, and the way between them and the parameters."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, take
from bayesmix._utils.matching import best_orders
from bayesmix.data.table import Table
from bayesmix.families.base import Family
from bayesmix.kernels.linalg.matrices import PRECISIONS
from bayesmix.model.centred import LONGEST_SLANT, assemble, centred_form
from bayesmix.model.effects import Predictor
from bayesmix.model.fixed import Fixed, Stated
from bayesmix.model.gate import Gate
from bayesmix.model.item_space import ItemSpace
from bayesmix.model.items import Items
from bayesmix.schema.algebra import NUMPY, Algebra
from bayesmix.schema.bijections import BIJECTIONS
from bayesmix.schema.parameters import BY_FEATURE
from bayesmix.schema.scales import Dense, LowRank, Scale, scale_of, with_scale
from bayesmix.schema.variables import Layout, Variable
from bayesmix.structures.base import Moments, Structure
from bayesmix.structures.extent import Extent

SHARPNESS = 8  # of the bound that the resolution sets under a constrained structure


def _soft_bound(scale: Scale, size: Symbolic, floor: Symbolic, algebra: Algebra) -> Symbolic:
    """Return a number that is near 0 unless a column's variance given the others is near the floor, and over
    1 if it is below.
    """
    low_rank = isinstance(scale, LowRank)
    precision = 1 / scale[0] if low_rank else algebra.apply(PRECISIONS, None, scale[0])[0]
    return ((floor * precision / size[..., None]) ** SHARPNESS).sum(axis=(-2, -1))[..., None]


@dataclass(frozen=True, eq=False)
class Space:
    """There are three sets of names for one fit.

    The *parameters* are what the sweep takes and users read. *EM's variables* have the structure's parts in
    place of `scale`. The *prior's variables* also have `centre` and `slant` in place of `loc` and `skew`.
    """

    family: Family
    structure: Structure
    n_components: int
    table: Table
    gate: Gate
    tied_shape: bool
    basis: Array | None = None  # of the structure's chart, if it is not the identity
    items: Items | None = None
    slants: Array | None = None  # whose order the columns of each component's skew matrix are put in
    given_values: Stated = field(default_factory=dict)

    @cached_property
    def fixed(self) -> Fixed:
        return Fixed.of(self.given_values, self.family, self.n_components, self.table.columns)

    @cached_property
    def of_items(self) -> ItemSpace | None:
        return ItemSpace(self.items, self.table.fitted, self.n_components) if self.items else None

    @cached_property
    def predictors(self) -> tuple[Predictor, ...]:
        return Predictor.all_of(self.table)

    def _layout(
        self, position: str, direction: str, parts: tuple[Variable, ...], others: list[Variable]
    ) -> Layout:
        shapes = self.family.shapes
        variables = (
            *self.gate.variables,
            *([] if self.structure.ties_loc else [Variable(position, BY_FEATURE, "real")]),
            *parts,
            *([Variable(direction, self.family.dims_of("skew"), "real")] if self.family.skewed else []),
            *(Variable.each(shape.name, (), shape.prior.support, self.tied_shape) for shape in shapes),
            *others,
        )
        removed = [position if name == "loc" else name for name in self.fixed.removed]
        variables = tuple(each for each in variables if each.name not in removed)
        n = self.table.n
        p = self.table.p
        sizes = {"observation": n, "component": self.n_components, "feature": p, "pair": p * (p - 1) // 2}
        for predictor in self.predictors:
            sizes |= predictor.sizes
        sizes |= self.of_items.sizes if self.of_items else {}
        sizes |= self.family.shift.sizes if self.family.shift else {}
        return Layout(variables, sizes | self.structure.sizes(p))

    @cached_property
    def em_layout(self) -> Layout:
        effects = [each for predictor in self.predictors for each in predictor.em_variables]
        return self._layout(
            "loc",
            "skew",
            self.structure.parts,
            effects + (self.of_items.em_variables if self.of_items else []),
        )

    @cached_property
    def prior_layout(self) -> Layout:
        chart = self.structure.chart
        parts = self.structure.parts
        parts = (*(part for part in parts if part.name != chart.part), *chart.variables) if chart else parts
        of_items = self.of_items.prior_variables if self.of_items else []
        return self._layout("centre", "slant", parts, self.effect_variables + of_items)

    @property
    def effect_variables(self) -> list[Variable]:
        return [each for predictor in self.predictors for each in predictor.prior_variables]

    @staticmethod
    def by_component(layout: Layout) -> Array:
        """Return each coordinate's component, from 1; or 0 where it is shared, or is the gate's."""
        return layout.numbered("component", tuple(name for name in layout.names if name.startswith("weight")))

    @cached_property
    def unidentified(self) -> set[str]:
        """The sampler's variables whose values depend on the chart's basis, or on the order of the axes."""
        chart = self.structure.chart
        variables = self.prior_layout.variables
        return {v.name for v in variables if chart and (v in chart.variables or "axis" in v.dims)}

    @property
    def log_reorderings(self) -> float:
        """The log of the number of orders of the structure's axes and of the columns of skew matrices."""
        sizes = self.prior_layout.sizes
        of_directions = self.n_components * math.lgamma(sizes.get("direction", 0) + 1)
        return math.lgamma(sizes.get("axis", 0) + 1) + of_directions

    @property
    def unordered_axes(self) -> bool:
        """Whether each order of the structure's axes, or of a skew's columns, gives a copy of every mode."""
        return "axis" in self.prior_layout.sizes or self.family.has_skew_matrix

    @property
    def extent(self) -> Extent:
        return Extent(self.n_components, self.table.origin, self.table.unit)

    @property
    def dimension(self) -> int:
        layout = self.prior_layout
        sampled = sum(math.prod(layout.shape(each)) for each in self.effect_variables)
        counted = sum(predictor.n_parameters(self.n_components) for predictor in self.predictors)
        counted -= self.of_items.uncounted if self.of_items else 0
        counted -= self.fixed.n_ignored
        return layout.size - sampled + counted - self.structure.uncounted(self.extent)[0]

    @cached_property
    def constants(self) -> Params:
        """The numbers that `parameters` needs beside the variables."""
        constants = self.structure.constants(self.extent) | {"floor": self.table.floor}
        constants["guard"] = np.array(self.family.guard or 0.0)
        for predictor in self.predictors:
            constants |= predictor.constants
        constants |= self.of_items.constants if self.of_items else {}
        if self.structure.chart:
            size = len(constants["unit"])
            identity = np.broadcast_to(np.eye(size), (self.n_components, size, size))
            constants["basis"] = identity if self.basis is None else self.basis
        constants["equal_weight"] = np.full(self.n_components, 1 / self.n_components)
        return constants | self.fixed.constants

    @cached_property
    def known(self) -> dict[str, str]:
        """The parameters that have no variable, each with the name of its value among the `constants`."""
        equal = {"weight": "equal_weight"} if self.gate.equal else {}
        return equal | {name: f"fixed_{name}" for name in self.fixed.removed}

    def expanded(self, layout: Layout, values: Params) -> Params:
        """Return a batch of variables as a structure takes them."""
        count = len(values[layout.names[0]])
        known = {name: self.constants[source][None].repeat(count, 0) for name, source in self.known.items()}
        return self.constants | self.fixed.applied(layout.expanded(values)) | known

    def parameters(self, values: dict[str, Symbolic], algebra: Algebra) -> dict[str, Symbolic]:
        """Compose the parameters from the sampler's variables, expanded.

        The floor is added to a free `scale`, so that no cluster's edge is sharper than the rounding. That
        would break a constraint, so other matrices are all multiplied by one number, which is 1 unless the
        floor is near.
        """
        structure = self.structure
        floor = values["floor"]
        xp = algebra.xp
        part = {structure.chart.part: structure.chart.decode(values, algebra)} if structure.chart else {}
        composed = structure.compose(values | part, algebra)
        scale = scale_of(composed)
        size = self.family.size_arrays(values, floor.shape[0], xp)[2]
        if not structure.free:
            scale = scale.scaled((1 + _soft_bound(scale, size, floor, algebra)) ** (1 / SHARPNESS))
        for predictor in self.predictors:
            composed |= predictor.parameters(values)
        composed |= self.of_items.parameters(values, algebra) if self.of_items else {}
        params = assemble(self.family, structure.free, values | composed, scale, algebra)
        if structure.free:
            params["scale"] = params["scale"] + floor * xp.eye(floor.shape[0]) / size[..., None, None]
        return self.fixed.applied(params, values, xp)

    def to_params(self, values: Params) -> Params:
        return self.parameters(self.expanded(self.prior_layout, values), NUMPY)

    def parts_near(self, scale: Scale, params: Params) -> Params:
        """Return the structure's parts, expanded, for matrices and a `loc` that need not obey it."""
        structure = self.structure
        weight = params["weight"]
        scale = scale if structure.low_rank else Dense(scale.matrix)
        moments = Moments(scale, weight, params["loc"], np.ones(weight.shape))
        parts = structure.guess(moments, self.constants)
        for _ in range(structure.polish):
            parts = structure.update(moments, self.constants | parts)
        return parts

    def pooled_shapes(self, params: Params) -> Params:
        """Return the parameters, with each shape's mean for the components' own if shapes are tied."""
        for shape in self.family.shapes if self.tied_shape else ():
            free, bound, _ = BIJECTIONS[shape.prior.support]
            weight = params["weight"]
            mean = bound(np.vecdot(weight, free(params[shape.name])))
            params = params | {shape.name: mean[:, None] * np.ones(weight.shape)}
        return params

    def _without_floor(self, params: Params) -> Scale:
        """Undo what `parameters` does to `scale`, where there is one."""
        floor = self.table.floor
        size = self.family.size_arrays(params)[2]
        scale = scale_of(params)
        if self.structure.free:
            return scale.raised(-floor / size[..., None] * scale.scaled(size).exceeds(floor)[..., None])
        room = 1 - _soft_bound(scale, size, floor, NUMPY)
        scale = scale.raised(2 * floor / size[..., None] * ~(room > 1e-6)[..., None])
        return scale.scaled(np.where(room > 1e-6, room, 1) ** (1 / SHARPNESS))

    def _charted(self, params: Params, longest: float) -> Params:
        scale = scale_of(params)
        params = self.pooled_shapes(params)
        rank = self.prior_layout.sizes.get("factor", 0)
        if not self.structure.low_rank or isinstance(scale, Dense):
            params = with_scale(
                params, scale.of_rank(rank) if self.structure.low_rank else Dense(scale.matrix)
            )
        values = centred_form(self.family, self.structure.free, params, longest)[0]
        params = with_scale(params, self._without_floor(params))
        bare, matrix = centred_form(self.family, self.structure.free, params, longest)
        return self.constants | (bare if self.structure.free else values) | self.parts_near(matrix, params)

    def from_params(self, params: Params, longest: float = LONGEST_SLANT) -> Params:
        """Return the sampler's variables at or near a batch of parameters."""
        values = self._charted(params, longest)
        for predictor in self.predictors:
            values |= predictor.variables_near(params)
        values |= self.of_items.variables_near(params) if self.of_items else {}
        return self.prior_layout.reduced(values | self.structure.encode(values))

    def as_used(self, values: Params, params: Params) -> Params:
        """Return a batch of variables, with what the parameters hold in the entries that they ignore."""
        ignored = self.fixed.touched.intersection(self.prior_layout.names)
        near = self.from_params(params, math.inf) if ignored else {}
        return values | {name: near[name] for name in ignored}

    def slants_at(self, params: Params) -> Array | None:
        """Return one fit's slants, if they are matrices."""
        if not self.family.has_skew_matrix:
            return None
        return self._charted(take(params, None), LONGEST_SLANT)["slant"][0]

    def in_order(self, values: Params) -> Params:
        """Match the columns of a batch of slants to those of `slants`."""
        if self.slants is None:
            return values
        slant = values["slant"]
        agreement = self.slants.mT @ slant
        order = best_orders(agreement.reshape(-1, *agreement.shape[2:])).reshape(agreement.shape[:3])
        return values | {"slant": np.take_along_axis(slant, order[:, :, None], axis=3)}

    def basis_at(self, params: Params) -> Array | None:
        """Return the basis of the chart that suits one fit, if the structure has a chart."""
        chart = self.structure.chart
        return chart.basis(self._charted(take(params, None), math.inf)[chart.part][0]) if chart else None
