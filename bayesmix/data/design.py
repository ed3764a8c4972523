"""Covariates as numbers, row by row."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bayesmix._utils.arrays import Array

type Target = Literal["weight", "loc"]


@dataclass(frozen=True, eq=False)
class Design:
    """Terms, less their means in the fitted table. A part that does not apply is empty."""

    loc: Array = field(default_factory=lambda: np.empty((0, 0)))  # (n, 1 + terms), with the constant 1 first
    weight: Array = field(default_factory=lambda: np.empty((0, 0)))  # (n, terms)
    sample: Array = field(default_factory=lambda: np.empty(0))  # (n,) numbers from 0, as floats

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.loc, self.weight, self.sample

    def __bool__(self) -> bool:
        return any(len(part) for part in self.parts)

    def __getitem__(self, chosen: Any) -> Design:
        return Design(*(part[chosen] if len(part) else part for part in self.parts)) if self else self

    def terms(self, target: Target) -> Array:
        return self.loc[:, 1:] if target == "loc" else self.weight

    @classmethod
    def joined(cls, designs: list[Design]) -> Design:
        return cls(*map(np.concatenate, zip(*(design.parts for design in designs))))


NO_DESIGN = Design()
