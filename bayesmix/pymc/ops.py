"""The compiled routines as PyTensor operations."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from bayesmix._utils.arrays import Symbolic
from bayesmix._utils.sources import PACKAGE, fingerprint
from bayesmix.families import FAMILIES
from bayesmix.kernels.compiler import Routine, caller, inline
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.linalg.matrices import PRODUCT
from bayesmix.kernels.sweep import nodes as mixture
from bayesmix.kernels.sweep.mixture import SHIFTS_AT
from bayesmix.schema.algebra import Algebra
from bayesmix.schema.scales import LowRank

# PyTensor's own cache holds code from this file, and the draws of `gig`, which imports it.
SOURCE_KEY = int(fingerprint(PACKAGE / "pymc" / "gig.py")[:15], 16)


def in_double_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Build graphs in float64, as the kernels compute, whatever the user's `floatX` is."""

    @wraps(function)
    def build(*arguments: P.args, **keywords: P.kwargs) -> R:
        with pytensor.config.change_flags(floatX="float64"):
            return function(*arguments, **keywords)

    return build


class Kernel(NamedTuple):
    family: str
    censored: bool = False
    low_rank: bool = False

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The mixture's."""
        loc, scale, *others = FAMILIES[self.family].parameter_names
        return "weight", loc, *(LowRank._fields if self.low_rank else [scale]), *others

    @property
    def addressed(self) -> tuple[int, ...]:
        return FAMILIES[self.family].kernel(self.censored, self.low_rank)


type Setting = bool | Kernel | None


class Call(Op):
    """A routine that takes arrays and returns a tuple of them.

    It may take a setting first: a boolean, or a `Kernel`.
    """

    __props__: tuple[str, ...] = ("routine", "setting")

    def __init__(self, routine: Routine, setting: Setting = None) -> None:
        self.routine = routine
        self.setting = setting

    def __str__(self) -> str:
        return self.routine.name.rsplit(".", 1)[1]

    def make_node(self, *inputs: Symbolic) -> Apply:
        outputs = [
            pt.tensor(dtype="float64", shape=(None,) * kind.ndim)
            for kind in self.routine.signature.return_type
        ]
        return Apply(self, [pt.cast(pt.as_tensor(value), "float64") for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        setting: Any = self.setting
        if isinstance(setting, Kernel):
            setting = setting.addressed
        results = self.routine(*inputs) if setting is None else self.routine(setting, *inputs)
        for output, result in zip(outputs, results):
            output[0] = result


def _compiled_setting(setting: Setting) -> Any:
    """A compiled function that gives the arguments before the arrays, as a tuple."""
    if not isinstance(setting, Kernel):
        return inline(lambda: ()) if setting is None else inline(lambda: (setting,))
    numbers = setting.addressed[SHIFTS_AT:]  # its symbols must exist before cached code is loaded
    routines = FAMILIES[setting.family].routines(setting.censored, setting.low_rank)
    a, b, c, d, e, f, g, h = (routine.by_name if routine else inline(lambda: 0) for routine in routines)
    return inline(lambda: ((a(), b(), c(), d(), e(), f(), g(), h(), numbers[0], numbers[1], numbers[2]),))


@register_funcify_default_op_cache_key(Call)
def _compile_call(op: Call, node: Apply, **_: Any) -> tuple[Any, int]:
    assert op.routine.address
    call = caller(op.routine.signature)
    address = op.routine.by_name
    setting = _compiled_setting(op.setting)
    outputs = (
        inline(lambda results: results[0]) if len(node.outputs) == 1 else inline(lambda results: results)
    )

    @numba_njit
    def routine(*inputs: Any) -> Any:
        return outputs(call(address(), setting() + inputs))

    return routine, SOURCE_KEY


class Mapped(Call):
    """A `Map`, with its gradient."""

    __props__ = ("routine", "setting", "backward")

    def __init__(self, function: Map, setting: Setting = None) -> None:
        super().__init__(function.forward, setting)
        self.backward = function.pullback

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        dense = [
            pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for output, cotangent in zip(outputs, cotangents)
        ]
        return list(Call(self.backward, self.setting)(*inputs, *dense, return_list=True))


def apply(function: Map, setting: Setting, *inputs: Symbolic) -> tuple[Symbolic, ...]:
    return tuple(Mapped(function, setting)(*inputs, return_list=True))


PYTENSOR = Algebra(pt, apply, lambda left, right: apply(PRODUCT, None, left, right)[0])


class TotalLogDensity(Call):
    """The weighted sum over rows, and its gradient, from one sweep."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(mixture.total_and_gradient, kernel)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The mixture's density has no second derivatives.")
        grad_data = [grad_not_implemented(self, slot, inputs[slot]) for slot in range(4)]
        return grad_data + [cotangents[0] * gradient for gradient in outputs[1:]]


class LogDensities(Call):
    """The mixture's log density of each row."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(mixture.log_densities, kernel)

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0][:1]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        values, row_weight, *others = inputs
        padded = pt.concatenate([row_weight, pt.ones_like(cotangents[0])])[
            : values.shape[0]
        ]  # it may be empty
        _, *gradients = TotalLogDensity(self.setting)(values, cotangents[0] * padded, *others)
        return [grad_not_implemented(self, slot, inputs[slot]) for slot in range(4)] + gradients


@register_canonicalize
@node_rewriter([Sum])
def sum_in_one_sweep(_: Any, node: Apply) -> list[Any] | None:
    """PyMC rewrites a log density before it differentiates, so value and gradient then share a node."""
    source = node.inputs[0].owner
    if source is None or not isinstance(source.op, LogDensities) or node.outputs[0].ndim:
        return None
    return [TotalLogDensity(source.op.setting)(*source.inputs)[0]]


def log_densities(
    kernel: Kernel, data: Sequence[Symbolic], params: dict[str, Symbolic], guard: Symbolic
) -> Symbolic:
    """`data` is as in `kernels.sweep`. Each row's term is multiplied by its weight."""
    shapes = FAMILIES[kernel.family].with_guard(guard).kernel_shapes(params)
    each = [pt.broadcast_to(value, params["loc"].shape[:1]) if not value.ndim else value for value in shapes]
    shape = pt.stack(each, axis=-1) if each else params["loc"][:, :0]
    skew = params.get("skew", params["loc"])
    scale = (
        pt.concatenate([params["uniqueness"][..., None], params["loadings"]], axis=-1)
        if kernel.low_rank
        else params["scale"]
    )
    return LogDensities(kernel)(*data, params["weight"], params["loc"], scale, skew, shape)
