"""Functions of a problem's PyMC model, made ready to run.

Sizes, data and the priors' values are inputs of the graph, so one graph serves a family, a structure and a
choice of laws. Once that is cached, PyMC is not even imported.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesmix._backend.numba import Routine, stored
from bayesmix._utils.arrays import Array
from bayesmix._utils.progress import doing
from bayesmix._utils.sources import PACKAGE, fingerprint
from bayesmix.inference.tape.operations import record
from bayesmix.inference.tape.recorder import Tape
from bayesmix.kernels.log_density import DENSITY, input_table
from bayesmix.model.inputs import fixed_inputs
from bayesmix.model.problem import Problem
from bayesmix.schema.graph import Graph
from bayesmix.schema.variables import Layout

# The graph is handed its structure, and so does not import that.
SOURCES = (
    PACKAGE / "pymc" / "flatten.py",
    PACKAGE / "structures" / "__init__.py",
    PACKAGE / "structures" / "conditional.py",
)
SOURCE = fingerprint(*SOURCES)
_graphs: dict[str, Graph] = {}
_routines: dict[str, Routine] = {}


@dataclass(frozen=True, eq=False)
class Compiled:
    """A graph that Numba has compiled. It is used as a `Tape` is."""

    address: int
    layout: Layout
    constants: list[Array]

    def table(self, data: Sequence[Array]) -> Array:
        slots = ((slot.start, shape) for slot, shape in self.layout.slots.values())
        return input_table(slots, [*data, *self.constants])


@cache
def _stamp() -> str:
    return SOURCE + version("pymc") + version("pytensor")


def _name(problem: Problem, function: str) -> str:
    declarations = [(each.variable, each.kind, each.links) for each in problem.prior.declarations.values()]
    model = problem.structure, type(problem.gate).__name__, problem.latent, problem.table.rows.limited
    form = repr((function, model, declarations, list(fixed_inputs(problem))))
    return f"{problem.family.name}.{hashlib.sha256(form.encode()).hexdigest()[:12]}"


@doing("Stating the model in PyMC, which is done only once")
def _flat(problem: Problem, function: str) -> Any:
    return getattr(import_module("bayesmix.pymc.flatten"), function)(problem)


def recorded(problem: Problem, function: str, data: Sequence[Array]) -> Tape:
    name = f"graph.{_name(problem, function)}"
    if name not in _graphs:
        _graphs[name] = stored(name, _stamp(), lambda: _flat(problem, function).graph())
    return record(_graphs[name], problem.coordinates.layout, data, list(fixed_inputs(problem).values()))


def compiled(problem: Problem, function: str) -> Compiled:
    name = f"posterior.{_name(problem, function)}"
    routine = Routine(name, DENSITY, lambda: _flat(problem, function).for_numba(), _stamp())
    constants = [np.require(each, requirements="C") for each in fixed_inputs(problem).values()]
    return Compiled(_routines.setdefault(name, routine).address, problem.coordinates.layout, constants)


def program(problem: Problem, function: str, data: Sequence[Array]) -> Tape | Compiled:
    """Prepare a function of `pymc.flatten`, whose first inputs are such `data`.

    A tape needs no compiling. It is slower over the latent model's long arrays, and has only the operations
    that the tested versions of PyMC use.
    """
    if not problem.latent:
        with suppress(NotImplementedError):
            return recorded(problem, function, data)
    return compiled(problem, function)
