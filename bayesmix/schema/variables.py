"""Named variables, laid end to end in one vector of free coordinates."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, median_shares
from bayesmix.schema.bijections import BIJECTIONS
from bayesmix.schema.laws import Support


class Variable(NamedTuple):
    name: str
    dims: tuple[str, ...]
    support: Support
    tied: bool = False  # one value serves every component

    @classmethod
    def each(cls, name: str, dims: tuple[str, ...], support: Support, tied: bool) -> Variable:
        """Make a variable that every component has, either its own or one that they share."""
        return cls(name, dims if tied else ("component", *dims), support, tied)


@dataclass(frozen=True)
class Layout:
    variables: tuple[Variable, ...]
    sizes: dict[str, int]

    def shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in variable.dims)

    @cached_property
    def slots(self) -> dict[Variable, tuple[slice, tuple[int, ...]]]:
        """Where each variable's free coordinates are, and their shape."""
        slots = {}
        start = 0
        for variable in self.variables:
            shape = self.shape(variable)
            shape = (*shape[:-1], shape[-1] - 1) if variable.support == "simplex" else shape
            slots[variable] = slice(start, start + math.prod(shape)), shape
            start += math.prod(shape)
        return slots

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def _tied(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables if variable.tied)

    def expanded(self, values: Params) -> Params:
        """Return the values with a copy of each tied variable for each component."""
        return values | {
            name: values[name][:, None].repeat(self.sizes["component"], 1) for name in self._tied
        }

    def reduced(self, values: Params) -> Params:
        """Invert `expanded`, for those of the variables that `values` has."""
        return {n: values[n][:, 0] if n in self._tied else values[n] for n in self.names if n in values}

    def slot(self, name: str) -> slice:
        return next(slot for variable, (slot, _) in self.slots.items() if variable.name == name)

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.slots.values())

    def join(self, free: Params) -> Array:
        """Return vectors (S, size) from a batch of free coordinates by name, which broadcast."""
        vectors = np.empty((len(free[self.variables[0].name]), self.size))
        for variable, (slot, shape) in self.slots.items():
            vectors[:, slot].reshape(len(vectors), *shape)[...] = free[variable.name]
        return vectors

    def filled(self, default: float, given: dict[str, Any]) -> Array:
        """Return one vector, with this number for the coordinates of each variable that is not given."""
        return self.join({name: np.asarray(given.get(name, default))[None] for name in self.names})[0]

    def numbered(self, dim: str, but: tuple[str, ...] = ()) -> Array:
        """Return each coordinate's place along a dim, from 1. It is 0 in other variables and in a simplex."""
        given = {}
        for variable, (_, shape) in self.slots.items():
            if dim in variable.dims and variable.name not in but:
                axis = variable.dims.index(dim)
                if shape[axis] == self.sizes[dim]:
                    given[variable.name] = np.arange(1, shape[axis] + 1).reshape(
                        -1, *[1] * len(shape[axis + 1 :])
                    )
        return self.filled(0, given).astype(np.int64)

    def pack(self, values: Params) -> Array:
        return self.join(
            {name: BIJECTIONS[support].free(values[name]) for name, _, support, _ in self.variables}
        )

    def unpack(self, vectors: Array) -> Params:
        return {
            variable.name: BIJECTIONS[variable.support].bound(vectors[:, slot].reshape(len(vectors), *shape))
            for variable, (slot, shape) in self.slots.items()
        }

    def central(self, vectors: Array) -> Array:
        """Return the draws' median (1, size)."""
        central = np.median(vectors, axis=0)[None]
        for variable, (slot, shape) in self.slots.items():
            if variable.support == "simplex":
                free, bound, _ = BIJECTIONS["simplex"]
                shares = median_shares(bound(vectors[:, slot].reshape(len(vectors), *shape)))
                central[0, slot] = free(shares).ravel()
        return central

    def pullback(self, values: Params, cotangents: Params) -> Array:
        """Return the gradient in the free coordinates, from the one in the expanded values."""
        cotangents = cotangents | {name: cotangents[name].sum(axis=1) for name in self._tied}
        return self.join(
            {
                name: BIJECTIONS[support].pullback(values[name], cotangents[name])
                for name, _, support, _ in self.variables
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
