"""The observed variable: its draws come from the stochastic representation, its density from the sweep."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, cast

import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesmix._utils.arrays import Symbolic
from bayesmix.families import FAMILIES
from bayesmix.pymc.draws import CORE_DIMS, GraphSource, dense_scale
from bayesmix.pymc.ops import Kernel, log_densities

EXTRAS = {
    "row_weight": "a",
    "allowed": "b,f",
    "frame": "c,d",
    "box": "e,p",
    "guard": "",
    "heap_rows": "h,p",
    "heap": "h",
}


class MixtureRV(SymbolicRandomVariable):
    """Its parameters are `EXTRAS`, then `weight`, which may end with the noise's, then the family's."""

    kernel: ClassVar[Kernel]

    @classmethod
    def named(cls, parameters: tuple[Symbolic, ...]) -> dict[str, Symbolic]:
        return dict(zip(cls.kernel.parameter_names, parameters[len(EXTRAS) :], strict=True))

    @staticmethod
    def extras(parameters: Sequence[Symbolic]) -> dict[str, Symbolic]:
        return dict(zip(EXTRAS, parameters))

    @classmethod
    def rv_op(cls, *parameters: Symbolic, size: Any = None, rng: Any = None) -> Symbolic:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), *map(pt.as_tensor, parameters)]
        inner = [variable.type() for variable in inputs]
        params = cls.named(tuple(inner[2:]))
        extras = cls.extras(inner[2:])
        box = extras["box"]
        shape = () if rv_size_is_none(inputs[1]) else tuple(inner[1])
        rng, group = pt.random.categorical(params["weight"], size=shape, rng=inner[0], return_next_rng=True)
        label = pt.minimum(group, params["loc"].shape[0] - 1)
        chosen = {name: value[label] for name, value in params.items()}
        source = GraphSource(pt.linalg.cholesky(dense_scale(params))[label], shape, rng)
        rows = FAMILIES[cls.kernel.family].with_guard(extras["guard"]).rows(chosen, source)
        rng, uniform = pt.random.uniform(size=(*shape, box.shape[1]), rng=source.rng, return_next_rng=True)
        rows = pt.switch((group > label)[..., None], box[0] + uniform * (box[1] - box[0]), rows)
        rng, level = pt.random.uniform(size=shape, rng=rng, return_next_rng=True)
        heap = (level[..., None] > pt.cumsum(extras["heap"])).sum(axis=-1)
        heaped = pt.concatenate([extras["heap_rows"], box[:1]])[heap]  # the last is only a filler
        rows = pt.switch((heap < extras["heap"].shape[0])[..., None], heaped, pt.clip(rows, box[2], box[3]))
        return cls(inputs=inner, outputs=[rng, rows])(*inputs)


@_logprob.register(MixtureRV)
def _mixture_logp(
    op: MixtureRV, values: tuple[Symbolic], _: Any, __: Any, *parameters: Symbolic, **___: Any
) -> Symbolic:
    (value,) = values
    rows = value if value.ndim == 2 else value.reshape((-1, value.shape[-1]))
    density = log_densities(
        op.kernel, (rows, *parameters[:3]), op.named(parameters), op.extras(parameters)["guard"]
    )
    return density if value.ndim == 2 else density.reshape(value.shape[:-1])


@_support_point.register(MixtureRV)
def _mixture_support_point(op: MixtureRV, rv: Symbolic, _: Any, __: Any, *parameters: Symbolic) -> Symbolic:
    return pt.broadcast_to(op.named(parameters)["loc"][0], rv.shape)


@cache
def mixture_distribution(kernel: Kernel) -> Any:
    own = [f"k,{CORE_DIMS[name]}" if name in CORE_DIMS else "k" for name in kernel.parameter_names[1:]]
    core = ",".join(f"({dims})" for dims in (*EXTRAS.values(), "g", *own))
    name = f"{'censored_' * kernel.censored}{'low_rank_' * kernel.low_rank}{kernel.family}_mixture"
    attributes = {
        "kernel": kernel,
        "name": name,
        "extended_signature": f"[rng],[size],{core}->[rng],(p)",
        "_print_name": (name, r"\operatorname{Mixture}"),
    }
    variable: Any = cast(Any, type(MixtureRV))(name, (MixtureRV,), attributes)
    return type(Continuous)("Mixture", (Continuous,), {"rv_type": variable, "rv_op": variable.rv_op})
