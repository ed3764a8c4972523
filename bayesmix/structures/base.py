"""What every structure states: its variables, their map to matrices, and its M-step."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.kernels.maps import Map
from bayesmix.layout import Variable


class Structure(ABC):
    map: ClassVar[Map]
    """From the variables, each with one entry for each component, to the matrices."""

    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The inputs of `map`. One without the dim ``component`` is shared by all components."""

    @property
    @abstractmethod
    def free(self) -> bool:
        """Whether any matrices are allowed. Only then can the sampler work on `spread`, not `scale`."""

    @abstractmethod
    def update(self, scatter: Array, count: Array) -> Params:
        """The variables that best fit a batch of mean scatters (S, K, p, p) of `count` (S, K) rows."""

    def _inputs(self, values: Params, sets: int, components: int) -> list[Array]:
        return [
            values[name].reshape(sets * components, *values[name].shape[2:])
            if dims[0] == "component"
            else np.repeat(values[name], components, axis=0)
            for name, dims, _ in self.variables
        ]

    def matrices(self, values: Params) -> Array:
        """(S, K, p, p), for a batch of values that includes `weight`."""
        sets, components = values["weight"].shape
        (matrices,) = self.map.forward(*self._inputs(values, sets, components))
        return matrices.reshape(sets, components, *matrices.shape[1:])

    def pullback(self, values: Params, by_matrix: Array) -> Params:
        sets, components, p, _ = by_matrix.shape
        gradients = self.map.pullback(*self._inputs(values, sets, components), by_matrix.reshape(-1, p, p))
        by_component = (gradient.reshape(sets, components, *gradient.shape[1:]) for gradient in gradients)
        return {
            name: gradient if dims[0] == "component" else gradient.sum(axis=1)
            for (name, dims, _), gradient in zip(self.variables, by_component)
        }
