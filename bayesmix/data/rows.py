"""Rows as the sweep takes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array


def _none() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Rows:
    """`weight`, `label` and `frame` may be empty, for equal weights, no labels and only plain cells."""

    values: Array  # (n, p), NaN where missing
    weight: Array = field(default_factory=_none)
    label: Array = field(default_factory=_none)  # a class, or -1
    frame: Array = field(default_factory=lambda: np.empty((0, 0)))  # see `kernels.sweep`
    span: int = 1  # components for each class

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Any) -> "Rows":
        weight, label = (part[chosen] if len(part) else part for part in (self.weight, self.label))
        return Rows(self.values[chosen], weight, label, self.frame, self.span)

    @property
    def p(self) -> int:
        return self.values.shape[1]

    @property
    def frequency(self) -> Array:
        return self.weight if len(self.weight) else np.ones(len(self))

    @cached_property
    def allowed(self) -> Array:
        """(n, 2): the first and the last component that each row may belong to."""
        first = self.label[:, None] * self.span
        return np.where(first < 0, [0, 1e9], first + np.array([0, self.span - 1]))

    @property
    def limited(self) -> bool:
        return bool(np.isfinite(self.frame[:2]).any())

    @property
    def side(self) -> Array:
        """(n, p): 1 where a cell is censored below, -1 where above, and else 0."""
        if not self.limited:
            return np.zeros(self.values.shape, dtype=np.int8)
        return (self.values <= self.frame[0]).astype(np.int8) - (self.values >= self.frame[1])

    @cached_property
    def censored_counts(self) -> Array:
        """How many rows have 0, 1, 2, ... censored cells."""
        return (
            np.bincount(np.abs(self.side).sum(axis=1), minlength=1) if self.limited else np.array([len(self)])
        )

    @property
    def _kinds(self) -> Array:
        return self.side + 2 * np.isnan(self.values).view(np.int8)

    @cached_property
    def patterns(self) -> int:
        """About how many there are of missing and censored cells."""
        some = self[:: len(self) // 5000 + 1]
        return (
            max(len(np.unique(some._kinds @ np.sqrt(np.arange(2.1, 2 + self.p)))), 1)
            if len(self.frame)
            else 1
        )

    @cached_property
    def by_pattern(self) -> Array | None:
        """The order that brings rows of one pattern together, or None if they are together already."""
        if not len(self.frame):
            return None
        kinds = self._kinds
        order = np.lexsort(kinds.T[kinds.any(axis=0)]) if kinds.any() else np.arange(1)
        return None if (np.diff(order) > 0).all() else order

    @property
    def grouped(self) -> "Rows":
        return self if self.by_pattern is None else self[self.by_pattern]

    def minibatches(self, size: int, rng: np.random.Generator) -> Iterator["Rows"]:
        while True:
            yield self[np.sort(rng.integers(len(self), size=size))]

    def reweighted(self, factor: Array) -> "Rows":
        return replace(self, weight=self.frequency * factor)
