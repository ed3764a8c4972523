"""A PyTensor graph, written out as plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Op
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise

from bayesmix._utils.arrays import Symbolic
from bayesmix.pymc.ops import Call, Kernel
from bayesmix.pymc.sweep import TotalLogDensity
from bayesmix.schema.graph import Graph, Node

SETTINGS = "new_order", "idx_list", "axis", "mode", "i"


def _described(op: Op) -> tuple[str, dict[str, Any]]:
    if isinstance(op, Elemwise):
        return type(op.scalar_op).__name__, {}
    if isinstance(op, CAReduce):
        return "Reduce", {"by": type(op.scalar_op).__name__, "axis": op.axis}
    if isinstance(op, Call):
        settings = {name: getattr(op, name) for name in op.__props__}
        return type(op).__name__, settings | (
            {"setting": tuple(op.setting)} if isinstance(op.setting, Kernel) else {}
        )
    return type(op).__name__, {name: getattr(op, name) for name in SETTINGS if hasattr(op, name)}


class _Writer:
    def __init__(self, n_inputs: int) -> None:
        self.nodes: list[Node] = []
        self.n_values = n_inputs

    def _add(self, node: Node, n_results: int) -> list[int]:
        self.nodes.append(node)
        self.n_values += n_results
        return list(range(self.n_values - n_results, self.n_values))

    def write(self, numbers: dict[Symbolic, int], outputs: Sequence[Symbolic]) -> list[int]:
        """Add the nodes from the values that have `numbers` to these outputs, and return the outputs' own."""

        def number(value: Symbolic) -> int:
            if value not in numbers:
                settings = {"value": np.asarray(value.data), "dtype": value.dtype}
                (numbers[value],) = self._add(Node("Constant", settings, ()), 1)
            return numbers[value]

        for node in toposort(outputs, blockers=list(numbers)):
            inputs = tuple(map(number, node.inputs))
            if isinstance(node.op, OpFromGraph):
                results = self.write(dict(zip(node.op.inner_inputs, inputs)), node.op.inner_outputs)
            else:
                name, settings = _described(node.op)
                n_results = 1 if isinstance(node.op, TotalLogDensity) else len(node.outputs)
                results = self._add(
                    Node(name, settings | {"dtype": node.outputs[0].dtype}, inputs), n_results
                )
            numbers.update(zip(node.outputs, results))
        return list(map(number, outputs))


def exported(inputs: Sequence[Symbolic], output: Symbolic) -> Graph:
    writer = _Writer(len(inputs))
    (number,) = writer.write({value: number for number, value in enumerate(inputs)}, [output])
    return Graph(tuple(writer.nodes), number)
