"""One component of any family as a PyMC distribution, with parameters that broadcast."""

from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesmix._utils.arrays import Symbolic
from bayesmix.errors import InputError
from bayesmix.families.base import Family
from bayesmix.kernels.sweep.nodes import GROUPED
from bayesmix.pymc.draws import CORE_DIMS, GraphSource
from bayesmix.pymc.ops import Kernel, apply

CORE_RANKS = {"loc": 1, "scale": 2, "skew": 1}


def log_density(family: Family, value: Symbolic, params: dict[str, Symbolic]) -> Symbolic:
    """Rows that differ only in `value` and `loc` go through the sweep together."""
    residual = value - params["loc"]
    p = params["scale"].shape[-1]
    shapes = list(family.shape_values(params).values())
    shape = pt.stack(pt.broadcast_arrays(*shapes), axis=-1) if shapes else pt.zeros(1)
    arguments = [(residual, 1), (params["scale"], 2), (params.get("skew", pt.zeros(p)), 1), (shape, 1)]
    # Batch axes along which a parameter varies come first and become the S groups; the rest become n rows.
    rank = max(argument.ndim - core for argument, core in arguments)
    padded = [pt.atleast_Nd(argument, n=rank + core) for argument, core in arguments]
    grouping = [axis for axis in range(rank) if not all(part.type.broadcastable[axis] for part in padded[1:])]
    order = grouping + [axis for axis in range(rank) if axis not in grouping]
    sources = [next((part for part in padded if not part.type.broadcastable[axis]), None) for axis in order]
    lengths = [1 if part is None else part.shape[axis] for part, axis in zip(sources, order)]
    groups, rows = (
        pt.prod(pt.as_tensor([1, *part]), dtype="int64")
        for part in (lengths[: len(grouping)], lengths[len(grouping) :])
    )

    def flat(part: Symbolic, batch: list[Symbolic], *leading: Symbolic) -> Symbolic:
        core = tuple(part.shape)[rank:]
        return pt.broadcast_to(part.transpose(*order, *range(rank, part.ndim)), (*batch, *core)).reshape(
            (*leading, *core)
        )

    # The residual becomes (S, n, p), scale (S, p, p), skew (S, p) and the shapes (S, shapes).
    of_group = lengths[: len(grouping)] + [1] * (rank - len(grouping))
    inputs = [flat(padded[0], lengths, groups, rows), *(flat(part, of_group, groups) for part in padded[1:])]
    density = apply(GROUPED, Kernel(family.name), *inputs)[0].reshape(lengths, ndim=rank)
    return density.transpose(*np.argsort(order).tolist()) if rank else density


class ComponentRV(SymbolicRandomVariable):
    family: ClassVar[Family]

    def __init_subclass__(cls) -> None:
        family = cls.family
        core = ",".join(f"({CORE_DIMS.get(name, '')})" for name in family.parameter_names)
        cls.name = family.name
        cls.extended_signature = f"[rng],[size],{core}->[rng],(p)"
        label = cls.__name__.removesuffix("RV")
        cls._print_name = label, rf"\operatorname{{{label}}}"

    @classmethod
    def rv_op(cls, *parameters: Symbolic, size: Any = None, rng: Any = None) -> Symbolic:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), *map(pt.as_tensor, parameters)]
        inner = [variable.type() for variable in inputs]
        params = dict(zip(cls.family.parameter_names, inner[2:]))
        if rv_size_is_none(inputs[1]):
            shape = tuple(implicit_size_from_params(*inner[2:], ndims_params=cls.ndims_params))
        else:  # a length of 1 must stay known, or it would not broadcast
            static = pt.basic.infer_static_shape(inputs[1])[1]
            shape = tuple(inner[1][axis] if length is None else length for axis, length in enumerate(static))
        source = GraphSource(pt.linalg.cholesky(params["scale"]), shape, inner[0])
        rows = cls.family.rows(params, source)
        return cls(inputs=inner, outputs=[source.rng, rows])(*inputs)


@_logprob.register(ComponentRV)
def _component_logp(
    op: ComponentRV, values: tuple[Symbolic], _: Any, __: Any, *parameters: Symbolic, **___: Any
) -> Symbolic:
    params = dict(zip(op.family.parameter_names, parameters))
    if len({values[0].type.shape[-1], params["scale"].type.shape[-1]} - {None}) > 1:
        raise InputError(
            "The value's last axis must hold the features. For one feature, give it the shape (n, 1)."
        )
    density = log_density(op.family, values[0], params)
    density = pt.switch(pt.isnan(density), -np.inf, density)  # `scale` is not positive definite
    positive = [shape.name for shape in op.family.shapes if shape.positive]
    if not positive:
        return density
    return check_parameters(density, *(params[name] > 0 for name in positive), msg=f"{positive[0]} > 0")


@_support_point.register(ComponentRV)
def _component_support_point(
    op: ComponentRV, rv: Symbolic, _: Any, __: Any, *parameters: Symbolic
) -> Symbolic:
    params = dict(zip(op.family.parameter_names, parameters))
    mean_shift = pt.as_tensor(op.family.sizes(pt, rv.shape[-1], **op.family.shape_values(params))[0])
    # A little off the centre, which is a pole of SAL's density when the skew is 0.
    aside = 0.01 * pt.sqrt(pt.diagonal(params["scale"], axis1=-2, axis2=-1)) * int(op.family.peaked)
    return pt.broadcast_to(params["loc"] + mean_shift[..., None] * params["skew"] + aside, rv.shape)


class Component(Continuous):
    """Subclasses set `rv_type` and `rv_op`."""

    rv_type: Any

    @classmethod
    def dist(cls, *arguments: Symbolic, **options: Any) -> Symbolic:
        family = cls.rv_type.family
        given = dict(zip(family.parameter_names, arguments))
        given |= {name: options.pop(name) for name in family.parameter_names if name in options}
        if len(given) != len(family.parameter_names) or len(arguments) > len(given):
            raise InputError(f"{cls.__name__} takes the parameters {', '.join(family.parameter_names)}.")
        params = {name: pt.as_tensor(given[name]).astype("float64") for name in family.parameter_names}
        if params["scale"].ndim < 2 or len(set(params["scale"].type.shape[-2:]) - {None}) > 1:
            raise InputError("scale must be a square matrix (p, p), or a batch of them.")
        known = {params[name].type.shape[-1] for name in CORE_RANKS if params[name].ndim} - {None}
        if len(known - {1}) > 1 or (len(known) > 1 and params["scale"].type.shape[-1] == 1):
            raise InputError(
                f"loc, scale and skew must agree on the number of features; they have {sorted(known)}."
            )
        family.check_features(max(known, default=1))
        for name in "loc", "skew":
            params[name] = params[name] + pt.zeros(params["scale"].shape[-1])
        return super().dist(list(params.values()), **options)
