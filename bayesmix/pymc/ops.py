"""The compiled routines as PyTensor operations."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op

from bayesmix._backend.numba import Routine, caller
from bayesmix._backend.pytensor import jit, register_operation
from bayesmix._utils.arrays import Symbolic
from bayesmix._utils.sources import PACKAGE, fingerprint
from bayesmix.families import FAMILIES
from bayesmix.kernels.compiler import inline
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.linalg.matrices import PRODUCT
from bayesmix.kernels.sweep.arguments import Routines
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
    further: tuple[str, ...] = ()  # the parameters of covariates and of discrete columns

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The mixture's."""
        loc, scale, *others = FAMILIES[self.family].parameter_names
        return "weight", loc, *(LowRank._fields if self.low_rank else [scale]), *others, *self.further

    @property
    def addressed(self) -> Routines:
        return FAMILIES[self.family].kernel(self.censored, self.low_rank, self.further)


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
    """Return a compiled function that gives the arguments before the arrays, as a tuple."""
    if not isinstance(setting, Kernel):
        return inline(lambda: ()) if setting is None else inline(lambda: (setting,))
    *_, rule, low_rank = setting.addressed  # its symbols must exist before cached code is loaded
    routines = FAMILIES[setting.family].routines(setting.censored, setting.low_rank, setting.further)
    addresses = [routine.by_name if routine else inline(lambda: 0) for routine in routines]
    prepare, terms, prepare_censored, terms_censored, factorise, whiten, add_squares, unwhiten = addresses[:8]
    enter_sample, tilt, pull_gate, leave_sample = addresses[8:12]
    enter_items, add_items, pull_items, leave_items = addresses[12:]

    @inline
    def arguments() -> tuple[Routines]:
        of_family = prepare(), terms(), prepare_censored(), terms_censored()
        of_scale = factorise(), whiten(), add_squares(), unwhiten()
        of_covariates = enter_sample(), tilt(), pull_gate(), leave_sample()
        of_items = enter_items(), add_items(), pull_items(), leave_items()
        return (Routines(*(of_family + of_scale + of_covariates + of_items + (rule, low_rank))),)

    return arguments


@register_operation(Call)
def _compile_call(op: Call, node: Apply, **_: Any) -> tuple[Any, int]:
    assert op.routine.address
    call = caller(op.routine.signature)
    address = op.routine.by_name
    setting = _compiled_setting(op.setting)
    outputs = (
        inline(lambda results: results[0]) if len(node.outputs) == 1 else inline(lambda results: results)
    )

    @jit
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
