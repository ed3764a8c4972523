"""The parts of PyMC outside its documented interface, with which we make distributions and read models."""

from typing import Any, cast

from pymc import Model
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.basic import as_tensor, infer_static_shape
from pytensor.tensor.random.utils import normalize_size_param

from bayesmix._utils.arrays import Symbolic

register_log_density = _logprob.register
register_support_point = _support_point.register
register_transform = _default_transform.register


def variable_inputs(rng: Any, size: Any, parameters: tuple[Symbolic, ...]) -> list[Symbolic]:
    """Return the inputs of a `SymbolicRandomVariable`: its generator, its size and its parameters."""
    return [normalize_rng_param(rng), normalize_size_param(size), *map(as_tensor, parameters)]


def batch_shape(kind: Any, inputs: list[Symbolic], inner: list[Symbolic]) -> tuple[Symbolic, ...]:
    """Return the shape of a batch of draws, in terms of the `inner` stand-ins for the `variable_inputs`."""
    if rv_size_is_none(inputs[1]):
        return tuple(implicit_size_from_params(*inner[2:], ndims_params=kind.ndims_params))
    static = infer_static_shape(inputs[1])[1]  # a length of 1 must stay known, or it would not broadcast
    return tuple(inner[1][axis] if length is None else length for axis, length in enumerate(static))


def variable_class(name: str, base: type[SymbolicRandomVariable], signature: str, **attributes: Any) -> Any:
    """Make a class of random variable whose draws are rows. `signature` is that of its parameters."""
    attributes |= {
        "name": name,
        "extended_signature": f"[rng],[size],{signature}->[rng],(p)",
        "_print_name": (name, rf"\operatorname{{{name}}}"),
    }
    return cast(Any, type(base))(f"{name}RV", (base,), attributes)


def distribution_class(name: str, base: type[Continuous], variable: Any, **attributes: Any) -> Any:
    """Make the distribution that declares variables of a `variable_class`."""
    return cast(Any, type(base))(name, (base,), attributes | {"rv_type": variable, "rv_op": variable.rv_op})


def has_own_transform(model: Model, variable: Symbolic) -> bool:
    """Tell whether a free variable has another kind of transform than its distribution's."""
    transform = model.rvs_to_transforms[variable]
    return transform is not None and type(transform) is not type(
        _default_transform(variable.owner.op, variable)
    )


def is_improper(variable: Symbolic) -> bool:
    return isinstance(variable.owner.op, FlatRV | HalfFlatRV)


def mixture_parts(variable: Symbolic) -> tuple[Symbolic, list[Symbolic]] | None:
    """Return the weights and the components of a `pm.Mixture`, or None for any other variable."""
    if not isinstance(variable.owner.op, MixtureRV):
        return None
    _, weight, *components = variable.owner.inputs
    return weight, components


def parameters_of(variable: Symbolic) -> list[Symbolic]:
    """Return the parameters of a variable's distribution, without its generators and its size."""
    return list(variable.owner.op.dist_params(variable.owner))
