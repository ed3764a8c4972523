"""The observed variable: its draws come from the stochastic representation, its density from the sweep."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pytensor.tensor as pt
from pymc import Continuous

from bayesmix._backend.pymc import (
    batch_shape,
    distribution_class,
    register_support_point,
    variable_class,
    variable_inputs,
)
from bayesmix._utils.arrays import Symbolic
from bayesmix.families import FAMILIES
from bayesmix.model.effects import change
from bayesmix.pymc.draws import rows_of_components, signature_of
from bayesmix.pymc.ops import Kernel
from bayesmix.pymc.sweep import Arguments, SweptRV
from bayesmix.schema.parameters import without_effects

EXTRAS = {
    "row_weight": "a",
    "limits": "c,d",
    "offset": "b,f",
    "design": "i,j",
    "gate_design": "l,o",
    "row_sample": "m",
    "items": "s,t",
    "item_slots": "u,v",
    "trait_nodes": "w,x",
    "box": "e,p",
    "guard": "",
    "heap_rows": "h,p",
    "heap": "h",
}


def _row_weights(params: dict[str, Symbolic], terms: Symbolic, sample: Symbolic) -> Symbolic:
    """Return the groups' weights, by row if they depend on covariates."""
    weight = params["weight"]
    if not {"weight_slope", "weight_shift"} & params.keys():
        return weight
    count = params["loc"].shape[0]
    log_odds = pt.log(weight[:count]) + change(
        params, "weight", (pt.arange(count),), terms[:, None], sample[:, None]
    )
    inside = pt.special.softmax(log_odds, axis=1) * weight[:count].sum()
    return pt.concatenate([inside, weight[count:] * pt.ones_like(inside[:, :1])], axis=1)


class MixtureRV(SweptRV):
    """Its parameters are `EXTRAS`, then the `weight` of each of the gate's groups, then the family's."""

    @classmethod
    def named(cls, parameters: Sequence[Symbolic]) -> dict[str, Symbolic]:
        return dict(zip(cls.kernel.parameter_names, parameters[len(EXTRAS) :], strict=True))

    @staticmethod
    def extras(parameters: Sequence[Symbolic]) -> dict[str, Symbolic]:
        return dict(zip(EXTRAS, parameters))

    def arguments(self, rows: Symbolic, parameters: Sequence[Symbolic]) -> Arguments:
        extras = self.extras(parameters)
        family = FAMILIES[self.kernel.family].with_guard(extras["guard"])
        of_rows = {name: extras[name] for name in EXTRAS if name in Arguments._fields}
        return Arguments.of(family, rows, self.named(parameters))._replace(**of_rows)

    @classmethod
    def rv_op(cls, *parameters: Symbolic, size: Any = None, rng: Any = None) -> Symbolic:
        inputs = variable_inputs(rng, size, parameters)
        inner = [variable.type() for variable in inputs]
        params = cls.named(tuple(inner[2:]))
        extras = cls.extras(inner[2:])
        box = extras["box"]
        shape = batch_shape(cls, inputs, inner)
        sample = pt.cast(extras["row_sample"], "int64")
        weight = _row_weights(params, extras["gate_design"], sample)
        rng, group = pt.random.categorical(weight, size=shape, rng=inner[0], return_next_rng=True)
        label = pt.minimum(group, params["loc"].shape[0] - 1)
        family = FAMILIES[cls.kernel.family].with_guard(extras["guard"])
        rng, rows = rows_of_components(family, without_effects(params), label, shape, rng)
        rows = rows + change(params, "loc", (label,), extras["design"][:, 1:], sample)
        rng, uniform = pt.random.uniform(size=(*shape, box.shape[1]), rng=rng, return_next_rng=True)
        rows = pt.switch((group > label)[..., None], box[0] + uniform * (box[1] - box[0]), rows)
        rng, level = pt.random.uniform(size=shape, rng=rng, return_next_rng=True)
        heap = (level[..., None] > pt.cumsum(extras["heap"])).sum(axis=-1)
        heaped = pt.concatenate([extras["heap_rows"], box[:1]])[heap]  # the last is only a filler
        rows = pt.switch((heap < extras["heap"].shape[0])[..., None], heaped, pt.clip(rows, box[2], box[3]))
        return cls(inputs=inner, outputs=[rng, rows])(*inputs)


@register_support_point(MixtureRV)
def _mixture_support_point(op: MixtureRV, rv: Symbolic, _: Any, __: Any, *parameters: Symbolic) -> Symbolic:
    return pt.broadcast_to(op.named(parameters)["loc"][0], rv.shape)


@cache
def mixture_distribution(kernel: Kernel) -> Any:
    extras = [f"({dims})" for dims in EXTRAS.values()]
    own = [signature_of(FAMILIES[kernel.family].dims_of(name)) for name in kernel.parameter_names[1:]]
    core = ",".join([*extras, "(g)", *own])
    variants = [name for name in ("censored", "low_rank") if getattr(kernel, name)]
    name = "_".join([*variants, *kernel.further, kernel.family, "mixture"])
    return distribution_class("Mixture", Continuous, variable_class(name, MixtureRV, core, kernel=kernel))
