"""The sweep of one mixture as PyTensor operations: each row's log density, their sum, and its gradient."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc import SymbolicRandomVariable
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from bayesmix._backend.pymc import register_log_density
from bayesmix._utils.arrays import Symbolic
from bayesmix.families.base import Family
from bayesmix.kernels.sweep import nodes
from bayesmix.model.effects import coefficients, gate_slope_and_shift
from bayesmix.model.items import item_vector
from bayesmix.pymc.ops import Call, Kernel
from bayesmix.schema.parameters import has_items, is_tilted

N_DATA = 9  # the first arguments, in which there is no gradient


def absent(ndim: int) -> Symbolic:
    """Return the empty array that stands for an argument that does not apply."""
    return pt.constant(np.empty((0,) * ndim))


class Arguments(NamedTuple):
    """Those of `kernels.sweep.nodes`."""

    values: Symbolic
    row_weight: Symbolic
    limits: Symbolic
    design: Symbolic
    gate_design: Symbolic
    row_sample: Symbolic
    items: Symbolic
    item_slots: Symbolic
    trait_nodes: Symbolic
    offset: Symbolic
    row_loc: Symbolic
    weight: Symbolic
    coefficients: Symbolic
    scale: Symbolic
    delta: Symbolic
    shape: Symbolic
    gate_slope: Symbolic
    shift: Symbolic
    item: Symbolic

    @classmethod
    def of(cls, family: Family, values: Symbolic, params: dict[str, Symbolic]) -> Arguments:
        """State a mixture of plain rows, from its parameters by name. Each has the component first."""
        loc = params["loc"]
        shapes = [
            value if np.ndim(value) else pt.broadcast_to(value, loc.shape[:1])
            for value in family.kernel_shapes(params)
        ]
        shape = pt.stack(shapes, axis=-1) if shapes else pt.zeros((loc.shape[0], 0))
        if "uniqueness" in params:
            scale = pt.concatenate([params["uniqueness"][..., None], params["loadings"]], axis=-1)
        else:
            scale = params["scale"]
        plain = (
            absent(1),
            absent(2),
            absent(2),
            absent(2),
            absent(1),
            absent(2),
            absent(2),
            absent(2),
            absent(2),
            absent(3),
        )
        of_gate = gate_slope_and_shift(params, pt) if is_tilted(params) else (absent(2), absent(3))
        item = item_vector(params, pt) if has_items(params) else absent(2)
        delta = family.skew_matrix(params, pt)
        return cls(
            values, *plain, params["weight"], coefficients(params, pt), scale, delta, shape, *of_gate, item
        )


def _gradients(op: Call, inputs: Sequence[Symbolic], gradients: Sequence[Symbolic]) -> list[Symbolic]:
    of_data = [grad_not_implemented(op, slot, inputs[slot]) for slot in range(N_DATA)]
    return [*of_data, gradients[0].T, *gradients[1:]]


class TotalLogDensity(Call):
    """The weighted sum over rows, and its gradient, from one sweep."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(nodes.total_and_gradient, kernel)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The mixture's density has no second derivatives.")
        return _gradients(self, inputs, [cotangents[0] * gradient for gradient in outputs[1:]])


class ByRow(Call):
    """Each row's log density times its weight (n,), and the memberships (G, n), which have no gradient."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(nodes.by_row, kernel)

    def infer_shape(self, *arguments: Any) -> list[Any]:
        shapes = Arguments(*arguments[-1])
        return [shapes.values[:1], (shapes.weight[0], shapes.values[0])]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("The memberships have no gradient.")
        given = Arguments(*inputs)
        # The rows' weights may be absent.
        row_weight = pt.concatenate([given.row_weight, pt.ones_like(cotangents[0])])[: given.values.shape[0]]
        _, *gradients = TotalLogDensity(self.setting)(*given._replace(row_weight=cotangents[0] * row_weight))
        return _gradients(self, inputs, gradients)


@register_canonicalize
@node_rewriter([Sum])
def sum_in_one_sweep(_: Any, node: Apply) -> list[Any] | None:
    """PyMC rewrites a log density before it differentiates, so value and gradient then share a node."""
    source = node.inputs[0].owner
    if source is None or not isinstance(source.op, ByRow) or node.inputs[0].index or node.outputs[0].ndim:
        return None
    return [TotalLogDensity(source.op.setting)(*source.inputs)[0]]


def by_row(kernel: Kernel, arguments: Arguments) -> tuple[Symbolic, Symbolic]:
    """Return each row's log density times its weight (n,), and the memberships (G, n)."""
    density, membership = ByRow(kernel)(*arguments)
    return density, membership


class SweptRV(SymbolicRandomVariable):
    """A mixture whose density is the sweep."""

    kernel: ClassVar[Kernel]

    @classmethod
    def named(cls, parameters: Sequence[Symbolic]) -> dict[str, Symbolic]:
        """Pick the mixture's parameters, by name, from the variable's."""
        raise NotImplementedError

    def arguments(self, rows: Symbolic, parameters: Sequence[Symbolic]) -> Arguments:
        """State the sweep of rows (n, p), given the variable's parameters."""
        raise NotImplementedError

    def checked(self, arguments: Arguments, parameters: Sequence[Symbolic]) -> Arguments:
        """Add checks of the parameters. One on the density would keep its sum from being one sweep."""
        return arguments


@register_log_density(SweptRV)
def _swept_logp(
    op: SweptRV, values: tuple[Symbolic], _: Any, __: Any, *parameters: Symbolic, **___: Any
) -> Symbolic:
    (value,) = values
    rows = value if value.ndim == 2 else value.reshape((-1, value.shape[-1]))
    density, _ = by_row(op.kernel, op.checked(op.arguments(rows, parameters), parameters))
    return density if value.ndim == 2 else density.reshape(value.shape[:-1])
