"""Named variables, laid end to end in one vector of free coordinates."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.priors.bijections import BIJECTIONS
from bayesmix.priors.laws import Support


class Variable(NamedTuple):
    name: str
    dims: tuple[str, ...]
    support: Support


def dim_sizes(n: int, n_components: int, p: int) -> dict[str, int]:
    return {"observation": n, "component": n_components, "feature": p, "pair": p * (p - 1) // 2}


@dataclass(frozen=True)
class Layout:
    variables: tuple[Variable, ...]
    sizes: dict[str, int]

    def shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in variable.dims)

    @cached_property
    def slots(self) -> dict[Variable, tuple[slice, tuple[int, ...]]]:
        """Where each variable's free coordinates are, and their shape."""
        slots, start = {}, 0
        for variable in self.variables:
            shape = tuple(length - (variable.support == "simplex") for length in self.shape(variable))
            slots[variable] = slice(start, start := start + math.prod(shape)), shape
        return slots

    def slot(self, name: str) -> slice:
        return next(slot for variable, (slot, _) in self.slots.items() if variable.name == name)

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.slots.values())

    def join(self, free: Params) -> Array:
        """Vectors (S, size) from a batch of free coordinates by name, which broadcast."""
        vectors = np.empty((len(free[self.variables[0].name]), self.size))
        for variable, (slot, shape) in self.slots.items():
            vectors[:, slot].reshape(len(vectors), *shape)[...] = free[variable.name]
        return vectors

    def filled(self, default: float, given: dict[str, Any]) -> Array:
        """One vector, with this number for the coordinates of each variable that is not given."""
        return self.join({name: np.asarray(given.get(name, default))[None] for name, _, _ in self.variables})[
            0
        ]

    def pack(self, values: Params) -> Array:
        return self.join(
            {name: BIJECTIONS[support].free(values[name]) for name, _, support in self.variables}
        )

    def unpack(self, vectors: Array) -> Params:
        return {
            variable.name: BIJECTIONS[variable.support].bound(vectors[:, slot].reshape(len(vectors), *shape))
            for variable, (slot, shape) in self.slots.items()
        }

    def pullback(self, values: Params, cotangents: Params) -> Array:
        """The gradient in the free coordinates, from the one in the values."""
        return self.join(
            {
                name: BIJECTIONS[support].pullback(values[name], cotangents[name])
                for name, _, support in self.variables
            }
        )

    def permute(self, values: Params, order: Array) -> Params:
        """Component k of set s becomes its component ``order[s, k]``."""
        permuted = dict(values)
        for variable in self.variables:
            if "component" in variable.dims:
                shape = [self.sizes[dim] if dim == "component" else 1 for dim in variable.dims]
                axis = 1 + variable.dims.index("component")
                permuted[variable.name] = np.take_along_axis(
                    values[variable.name], order.reshape(-1, *shape), axis
                )
        return permuted
