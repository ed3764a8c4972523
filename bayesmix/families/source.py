"""The randomness that a family's rows are built from. `pymc.draws` has the same for PyTensor."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.schema.scales import Scale


class Source(Protocol):
    """Each result has the batch's shape, and one more axis."""

    xp: Any
    p: Symbolic

    def normal(self, count: Symbolic) -> Symbolic: ...

    def draw(self, law: Any) -> Symbolic:
        """Draw from a law of `families.mixing`."""

    def noise(self) -> Symbolic:
        """Draw ``N(0, scale)``."""

    def solve(self, vector: Symbolic) -> Symbolic:
        """Return the inverse of `scale`, times a vector."""


@dataclass
class NumpySource:
    scale: Scale
    shape: tuple[int, ...]
    rng: np.random.Generator
    root: Array | None = None  # the Cholesky factors of `scale`, if they are at hand

    def __post_init__(self) -> None:
        self.xp: Any = np
        self.p: Any = self.shape[-1]

    def normal(self, count: int) -> Array:
        return self.rng.normal(size=(*self.shape[:-1], count))

    def draw(self, law: Any) -> Array:
        return law.draw(self.rng, self.shape[:-1])[..., None]

    def noise(self) -> Array:
        return self.scale.noise(self.rng) if self.root is None else np.matvec(self.root, self.normal(self.p))

    def solve(self, vector: Array) -> Array:
        return self.scale.solve(vector[..., None])[..., 0]
