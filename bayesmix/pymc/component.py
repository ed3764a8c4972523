"""One component of any family as a PyMC distribution, with parameters that broadcast."""

from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc import Continuous, SymbolicRandomVariable
from pymc.distributions.dist_math import check_parameters

from bayesmix._backend.pymc import (
    batch_shape,
    distribution_class,
    register_log_density,
    register_support_point,
    variable_class,
    variable_inputs,
)
from bayesmix._utils.arrays import Symbolic
from bayesmix.errors import InputError
from bayesmix.families.base import Family
from bayesmix.families.shifts import MAX_SHIFTS
from bayesmix.kernels.sweep.nodes import GROUPED
from bayesmix.pymc.draws import GraphSource, signature_of
from bayesmix.pymc.ops import Kernel, apply


def log_density(family: Family, value: Symbolic, params: dict[str, Symbolic]) -> Symbolic:
    """Rows that differ only in `value` and `loc` go through the sweep together."""
    residual = value - params["loc"]
    p = params["scale"].shape[-1]
    shapes = [pt.as_tensor(each, dtype="float64") for each in family.kernel_shapes(params)]
    shape = pt.stack(pt.broadcast_arrays(*shapes), axis=-1) if shapes else pt.zeros(1)
    delta = family.skew_matrix(params, pt) if family.skewed else pt.zeros((p, 0))
    arguments = [(residual, 1), (params["scale"], 2), (delta, 2), (shape, 1)]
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

    # The residual becomes (S, n, p), scale (S, p, p), Delta (S, p, q) and the shapes (S, shapes).
    of_group = lengths[: len(grouping)] + [1] * (rank - len(grouping))
    inputs = [flat(padded[0], lengths, groups, rows), *(flat(part, of_group, groups) for part in padded[1:])]
    density = apply(GROUPED, Kernel(family.name), *inputs)[0].reshape(lengths, ndim=rank)
    return density.transpose(*np.argsort(order).tolist()) if rank else density


def with_shapes_checked(value: Symbolic, family: Family, params: dict[str, Symbolic]) -> Symbolic:
    """Return the value, under PyMC's check that each shape parameter is in its support."""
    for shape in family.shapes:
        given = params[shape.name]
        if shape.prior.support == "positive":
            value = check_parameters(value, given > 0, msg=f"{shape.name} > 0")
        if shape.prior.support == "unit":
            value = check_parameters(value, given > 0, given < 1, msg=f"0 < {shape.name} < 1")
    return value


def with_features(family: Family, given: dict[str, Any]) -> dict[str, Symbolic]:
    """Check that a family's parameters agree on p, and broadcast `loc` and `skew` to it."""
    params = {name: pt.as_tensor(given[name]).astype("float64") for name in family.parameter_names}
    if params["scale"].ndim < 2 or len(set(params["scale"].type.shape[-2:]) - {None}) > 1:
        raise InputError("scale must be a square matrix (p, p), or a batch of them.")
    if family.has_skew_matrix and not (
        params["skew"].ndim > 1 and (params["skew"].type.shape[-1] or 1) <= MAX_SHIFTS
    ):
        raise InputError(f"skew must be a matrix (p, q) with q at most {MAX_SHIFTS}, or a batch of them.")
    ranks = {name: rank for name in params if (rank := len(family.dims_of(name)) - 1) and params[name].ndim}
    known = {params[name].type.shape[-rank] for name, rank in ranks.items()} - {None}
    if len(known - {1}) > 1 or (len(known) > 1 and params["scale"].type.shape[-1] == 1):
        raise InputError(
            f"loc, scale and skew must agree on the number of features; they have {sorted(known)}."
        )
    family.check_features(max(known, default=1))
    zeros = pt.zeros(params["scale"].shape[-1])
    params["loc"] = params["loc"] + zeros
    if family.shift:
        params["skew"] = params["skew"] + family.shift.along_features(zeros)
    return params


class ComponentRV(SymbolicRandomVariable):
    family: ClassVar[Family]

    @classmethod
    def rv_op(cls, *parameters: Symbolic, size: Any = None, rng: Any = None) -> Symbolic:
        inputs = variable_inputs(rng, size, parameters)
        inner = [variable.type() for variable in inputs]
        params = dict(zip(cls.family.parameter_names, inner[2:]))
        shape = batch_shape(cls, inputs, inner)
        source = GraphSource(pt.linalg.cholesky(params["scale"]), shape, inner[0])
        rows = cls.family.rows(params, source)
        return cls(inputs=inner, outputs=[source.rng, rows])(*inputs)


@register_log_density(ComponentRV)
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
    return with_shapes_checked(density, op.family, params)


@register_support_point(ComponentRV)
def _component_support_point(
    op: ComponentRV, rv: Symbolic, _: Any, __: Any, *parameters: Symbolic
) -> Symbolic:
    params = dict(zip(op.family.parameter_names, parameters))
    mean_shift = pt.as_tensor(op.family.sizes(pt, rv.shape[-1], **op.family.shape_values(params))[0])
    # A little off the centre, which is a pole of SAL's density when the skew is 0.
    aside = 0.01 * pt.sqrt(pt.diagonal(params["scale"], axis1=-2, axis2=-1)) if op.family.peaked else 0
    skew = op.family.shift.total(params["skew"]) if op.family.shift else 0
    return pt.broadcast_to(params["loc"] + mean_shift[..., None] * skew + aside, rv.shape)


class Component(Continuous):
    """The base of each family's distribution."""

    rv_type: Any

    @classmethod
    def dist(cls, *arguments: Symbolic, **options: Any) -> Symbolic:
        family = cls.rv_type.family
        given = dict(zip(family.parameter_names, arguments))
        given |= {name: options.pop(name) for name in family.parameter_names if name in options}
        if len(given) != len(family.parameter_names) or len(arguments) > len(given):
            raise InputError(f"{cls.__name__} takes the parameters {', '.join(family.parameter_names)}.")
        params = with_features(family, given)
        return super().dist(list(params.values()), **options)


def component_distribution(family: Family, name: str) -> type[Component]:
    """Make a family's distribution."""
    signature = ",".join(signature_of(family.dims_of(each)[1:]) for each in family.parameter_names)
    variable = variable_class(name, ComponentRV, signature, family=family)
    doc = f"The family ``{family.name}``, whose parameters are ``({', '.join(family.parameter_names)})``."
    return distribution_class(name, Component, variable, __doc__=doc, __module__="bayesmix.distributions")
