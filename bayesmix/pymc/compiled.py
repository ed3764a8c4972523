"""A user's model as compiled functions of one position, with its data frozen as they are now."""

import math
import pickle
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, NoReturn

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import graph_replace
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import graph_inputs

from bayesmix._backend.numba import Routine
from bayesmix._backend.pytensor import before_gradient, jitted, with_checks
from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.errors import InputError
from bayesmix.kernels.log_density import DENSITY, nan_on_error, over_pointers
from bayesmix.pymc.terms import Terms

MAX_REMEMBERED = 4  # models, so that another seed or more draws need not compile again

type Function = Callable[..., tuple[Array, ...]]


class Graphs(NamedTuple):
    """The inputs, which are flat vectors but for `offset`, and then what is computed from them."""

    free: list[Symbolic]  # each variable's unconstrained coordinates
    constrained: list[Symbolic]  # each variable's values
    offset: list[Symbolic]
    log_density: list[Symbolic]
    by_row: list[Symbolic]  # `pointwise` and `membership`
    values: list[Symbolic]  # of the free variables, then the mixture's weights, `scale` and K
    deterministics: list[Symbolic]
    forward: list[Symbolic]  # the position, from the `constrained` values

    @property
    def inputs(self) -> list[Symbolic]:
        return [variable for group in self[:3] for variable in group]

    @property
    def outputs(self) -> list[Symbolic]:
        return [variable for group in self[3:] for variable in group]


def _frozen(graphs: Sequence[Symbolic]) -> dict[Symbolic, Symbolic]:
    """Map each shared variable of the graphs to a constant of its present value."""
    shared = [variable for variable in graph_inputs(graphs) if isinstance(variable, SharedVariable)]
    if not all(isinstance(variable.type, pt.TensorType) for variable in shared):
        raise InputError("The model's density is random, as with pm.Minibatch. Give it all the rows.")
    return {variable: pt.constant(variable.get_value(), dtype=variable.dtype) for variable in shared}


def _substituted(graphs: Sequence[Symbolic], stand_ins: dict[Symbolic, Symbolic]) -> list[Symbolic]:
    graphs = graph_replace(list(graphs), stand_ins, strict=False) if graphs else []
    return graph_replace(graphs, _frozen(graphs), strict=False) if graphs else []


def _forward(model: pm.Model, constrained: list[Symbolic], shapes: Sequence[tuple[int, ...]]) -> Symbolic:
    parts = []
    for variable in model.free_RVs:
        transform = model.rvs_to_transforms[variable]
        parts.append(variable if transform is None else transform.forward(variable, *variable.owner.inputs))
    stand_ins = {
        variable: flat.reshape(shape).astype(variable.dtype)
        for variable, flat, shape in zip(model.free_RVs, constrained, shapes)
    }
    return _substituted([pt.concatenate([part.ravel() for part in parts]).astype("float64")], stand_ins)[0]


def _graphs(
    model: pm.Model, mixture: Symbolic, terms: Terms, free_shapes: Sequence[tuple[int, ...]]
) -> Graphs:
    free = [pt.dvector(variable.name) for variable in model.free_RVs]
    stand_ins = {
        model.rvs_to_values[variable]: flat.reshape(shape).astype(variable.dtype)
        for variable, flat, shape in zip(model.free_RVs, free, free_shapes)
    }
    count = terms.weight.shape[-1] if terms.loc is None else terms.loc.shape[0]
    variables = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
    others = [variable for variable in (*model.basic_RVs, *model.potentials) if variable is not mixture]
    scale = pt.zeros((1, 0, 0)) if terms.scale is None else terms.scale
    of_mixture = [terms.total, terms.pointwise, terms.membership, terms.weight, scale, count]
    rest, total, pointwise, membership, weight, scale, count, *variables = _substituted(
        [model.logp(others), *of_mixture, *variables], stand_ins
    )
    values = variables[: len(free)]
    constrained = [pt.dvector(variable.name) for variable in model.free_RVs]
    shapes = [tuple(shape.tolist()) for shape in _shapes(free, values, free_shapes)]
    forward = _forward(model, constrained, shapes)
    return Graphs(
        free=free,
        constrained=constrained,
        offset=[terms.offset],
        log_density=[rest + total],
        by_row=[pointwise, membership],
        values=[*values, weight, scale, count],
        deterministics=variables[len(free) :],
        forward=[forward],
    )


def _shapes(
    free: list[Symbolic], values: list[Symbolic], free_shapes: Sequence[tuple[int, ...]]
) -> list[Array]:
    function = pytensor.function(
        free, [value.shape for value in values], mode="FAST_COMPILE", on_unused_input="ignore"
    )
    return function(*(np.zeros(math.prod(shape)) for shape in free_shapes))


class Compiled:
    """The functions of one model. Each is compiled when it is first used."""

    def __init__(self, graphs: Graphs, sizes: Sequence[int]) -> None:
        self.graphs = graphs
        self.slots = [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes))]

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("A fit of a PyMC model holds machine code. Save fit.idata in its place.")

    def computes(self, graphs: Graphs) -> bool:
        own = self.graphs
        alike = [len(group) for group in own] == [len(group) for group in graphs]
        return alike and equal_computations(own.outputs, graphs.outputs, own.inputs, graphs.inputs)

    def _of_position(self, outputs: list[Symbolic]) -> Function:
        position = pt.dvector("position")
        parts = {variable: position[slot] for variable, slot in zip(self.graphs.free, self.slots)}
        graphs = [with_checks(each) for each in graph_replace(outputs, parts, strict=False)]
        return jitted([position], graphs)

    @cached_property
    def log_density(self) -> Routine:
        """The log posterior and its gradient. Its one datum is the offset."""

        def build() -> Callable[..., float]:
            free = self.graphs.free
            value = before_gradient(self.graphs.log_density[0], checked=True)
            gradient = pt.grad(value, free, disconnected_inputs="ignore")
            graph = jitted([*free, *self.graphs.offset], [value, *gradient])
            return nan_on_error(over_pointers(graph, [1] * len(free) + [2], len(free)))

        return Routine("posterior.from_pymc", DENSITY, build, None)

    @cached_property
    def by_row(self) -> Function:
        return self._of_position(self.graphs.by_row)

    @cached_property
    def values(self) -> Function:
        return self._of_position(self.graphs.values)

    @cached_property
    def deterministics(self) -> Function:
        return self._of_position(self.graphs.deterministics) if self.graphs.deterministics else lambda _: ()

    @cached_property
    def forward(self) -> Function:
        return jitted(self.graphs.constrained, self.graphs.forward)


_remembered: deque[Compiled] = deque(maxlen=MAX_REMEMBERED)


def compiled(
    model: pm.Model, mixture: Symbolic, terms: Terms, free_shapes: Sequence[tuple[int, ...]]
) -> Compiled:
    """Return the functions of a model, which are those of an earlier one if it computes just the same."""
    graphs = _graphs(model, mixture, terms, free_shapes)
    found = next((each for each in tuple(_remembered) if each.computes(graphs)), None)
    if found is None:
        found = Compiled(graphs, [math.prod(shape) for shape in free_shapes])
        _remembered.append(found)
    return found
