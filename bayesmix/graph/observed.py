"""The observed variable: its draws come from the stochastic representation, its density from the sweep."""

from functools import cache
from typing import Any, ClassVar, cast

import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesmix.arrays import Symbolic
from bayesmix.families import FAMILIES
from bayesmix.graph.draws import CORE_DIMS, draw_rows
from bayesmix.graph.ops import log_densities


class MixtureRV(SymbolicRandomVariable):
    family_name: ClassVar[str]

    @classmethod
    def named(cls, parameters: tuple[Symbolic, ...]) -> dict[str, Symbolic]:
        return dict(zip(("weight", *FAMILIES[cls.family_name].parameter_names), parameters, strict=True))

    @classmethod
    def rv_op(cls, *parameters: Symbolic, size: Any = None, rng: Any = None) -> Symbolic:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), *map(pt.as_tensor, parameters)]
        inner = [variable.type() for variable in inputs]
        params = cls.named(tuple(inner[2:]))
        shape = () if rv_size_is_none(inputs[1]) else tuple(inner[1])
        rng, label = pt.random.categorical(params["weight"], size=shape, rng=inner[0], return_next_rng=True)
        chosen = {name: value[label] for name, value in params.items()}
        factor = pt.linalg.cholesky(params["scale"])[label]
        rng, rows = draw_rows(FAMILIES[cls.family_name], chosen, factor, shape, rng)
        return cls(inputs=inner, outputs=[rng, rows])(*inputs)


@_logprob.register(MixtureRV)
def _mixture_logp(
    op: MixtureRV, values: tuple[Symbolic], _: Any, __: Any, *parameters: Symbolic, **___: Any
) -> Symbolic:
    (value,) = values
    family, params = FAMILIES[op.family_name], op.named(parameters)
    if value.ndim == 2:
        return log_densities(family, value, params)
    return log_densities(family, value.reshape((-1, value.shape[-1])), params).reshape(value.shape[:-1])


@_support_point.register(MixtureRV)
def _mixture_support_point(
    _: MixtureRV, rv: Symbolic, __: Any, ___: Any, weight: Symbolic, loc: Symbolic, *____: Any
) -> Symbolic:
    return pt.broadcast_to(weight @ loc, rv.shape)


@cache
def mixture_distribution(family_name: str) -> Any:
    """A PyMC distribution whose parameters are `weight` and the family's, each with the component first."""
    core = [
        f"(k,{CORE_DIMS[name]})" if name in CORE_DIMS else "(k)"
        for name in FAMILIES[family_name].parameter_names
    ]
    attributes = {
        "family_name": family_name,
        "name": f"{family_name}_mixture",
        "extended_signature": f"[rng],[size],(k),{','.join(core)}->[rng],(p)",
        "_print_name": (f"Mixture[{family_name}]", r"\operatorname{Mixture}"),
    }
    variable: Any = cast(Any, type(MixtureRV))(f"MixtureRV_{family_name}", (MixtureRV,), attributes)
    return type(Continuous)("Mixture", (Continuous,), {"rv_type": variable, "rv_op": variable.rv_op})
