"""The part that every decomposition has: positive numbers (K, p), as a volume times a shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.schema.algebra import geometric_mean
from bayesmix.schema.laws import Law
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Structure, Values
from bayesmix.structures.extent import Extent


@dataclass(frozen=True)
class Diagonal:
    """`volume` is E or V, for equal or variable across components; `shape` may also be I, for isotropic.

    Where only one of the two varies, a `proportion` holds it, and is scaled to a geometric mean of 1.
    """

    volume: str
    shape: str
    dim: str = "feature"

    @property
    def _code(self) -> str:
        return self.volume + self.shape

    @property
    def _by_entry(self) -> bool:
        return self._code in ("EE", "VE", "VV")

    @property
    def invariant(self) -> bool:
        return self.shape != "I" and self.dim == "feature"

    @property
    def parts(self) -> tuple[Variable, ...]:
        variance = Variable.each(
            "variance", (self.dim,) if self._by_entry else (), "positive", self._code not in ("VI", "VV")
        )
        dims = {"VE": ("component",), "EV": ("component", self.dim)}.get(self._code)
        return (variance, Variable("proportion", dims, "simplex")) if dims else (variance,)

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        return {"variance": extent.variance_law(self._by_entry and self.dim == "feature")}

    def _usual(self, values: Values, xp: Any) -> Symbolic:
        """Return the shape that equal proportions stand for."""
        squared = values["unit"] ** (2 if self.invariant else 0)
        return squared / geometric_mean(xp, squared, -1)

    def compose(self, values: Values, xp: Any) -> Symbolic:
        entries = (
            values["variance"] if self._by_entry else values["variance"][..., None] * self._usual(values, xp)
        )
        if self._code not in ("VE", "EV"):
            return entries
        relative = values["proportion"] / geometric_mean(xp, values["proportion"], -1)
        return entries * (relative[..., None] if self._code == "VE" else relative)

    def pullback(self, values: Params, grad_log: Array) -> Params:
        """Return the parts' gradient, from the gradient in the entries' logarithms."""
        grad = {"variance": (grad_log if self._by_entry else grad_log.sum(axis=-1)) / values["variance"]}
        if self._code in ("VE", "EV"):
            grad_log = grad_log.sum(axis=-1) if self._code == "VE" else grad_log
            grad["proportion"] = (grad_log - grad_log.mean(axis=-1, keepdims=True)) / values["proportion"]
        return grad

    def parts_of(self, entries: Array, values: Params) -> Params:
        """Invert `compose`."""
        if self._code in ("EE", "VV"):
            return {"variance": entries}
        volume = geometric_mean(np, entries, -1)
        if self.shape == "I":
            return {"variance": volume[..., 0]}
        if self._code == "VE":
            variance = entries / volume * geometric_mean(np, volume, -2)
            relative = volume[..., 0]
        else:
            variance = volume[..., 0]
            relative = entries / self._usual(values, np)
        return {"variance": variance, "proportion": relative / relative.sum(axis=-1, keepdims=True)}

    def fitted(self, target: Array, moments: Moments, values: Params) -> Params:
        """Return the parts that best fit these mean squares.

        Any present ones are where an iteration starts.
        """
        if self.shape == "I":
            return {"variance": moments.pooled_if(self.volume == "E", target.mean(axis=-1))}
        if self._code in ("EE", "VV"):
            return {"variance": moments.pooled_if(self.volume == "E", target)}
        volume = geometric_mean(np, target, -1)
        if self._code == "EV":
            return self.parts_of(target / volume * moments.pooled(volume), values)
        volume = values["proportion"][..., None] if "proportion" in values else volume
        for _ in range(2):
            shape = moments.pooled(target / volume)
            volume = (target / shape).mean(axis=-1, keepdims=True)
        return self.parts_of(volume * shape, values)

    def directions(self, p: int) -> tuple[Array, Array]:
        """Return bases of the ways that the logarithms can move: for one component, and for all at once."""
        every = np.hstack([np.ones((p, 1)), np.eye(p, p - 1) - np.eye(p, p - 1, -1)])
        letters = np.array([self.volume] + [self.shape] * (p - 1))
        return every[:, letters == "V"], every[:, letters == "E"]


@dataclass(frozen=True)
class WithDiagonal(Structure):
    """A structure whose parts are a `Diagonal`'s, and perhaps `others`."""

    diagonal: Diagonal

    @property
    def others(self) -> tuple[Variable, ...]:
        return ()

    @property
    def parts(self) -> tuple[Variable, ...]:
        return *self.diagonal.parts, *self.others

    @property
    def invariant(self) -> bool:
        return self.diagonal.invariant

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        return self.diagonal.default_laws(extent)
