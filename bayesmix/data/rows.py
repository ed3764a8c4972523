"""Rows as the sweep takes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayesmix._utils.arrays import Array, strided
from bayesmix._utils.parallel import in_threads
from bayesmix.data.design import NO_DESIGN, Design

BLOCK = 2**16  # rows, whose results take a few megabytes for each component

NO_LIMITS = np.array([[-np.inf], [np.inf]])  # which broadcast to any number of columns


class RowSource(Protocol):
    """Rows that can be visited a block at a time, in memory or on Dask's workers."""

    def __len__(self) -> int: ...

    @property
    def p(self) -> int: ...

    @property
    def censored_counts(self) -> Array:
        """Count the rows that have 0, 1, 2, ... censored cells."""

    @property
    def patterns(self) -> int:
        """Count, roughly, the patterns of missing and censored cells."""

    def each[T](self, function: Callable[[Rows], T], count: int = 0) -> list[T]:
        """Return the function's result for each block, in order. `count` blocks are asked for, if not 0."""

    def minibatches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        """Yield random batches of rows without end."""


def _none() -> Array:
    return np.empty(0)


def _no_ends() -> Array:
    return np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Rows:
    """A `RowSource` in memory. A field that does not apply is an empty array."""

    values: Array  # (n, p), NaN where missing
    weight: Array = field(default_factory=_none)
    label: Array = field(default_factory=_none)  # the number of a known class, or -1
    limits: Array = field(default_factory=_no_ends)  # (2, p); rows with missing cells need infinite ones
    box: Array = field(default_factory=_no_ends)  # (2, p): the range of the table that was fitted
    design: Design = NO_DESIGN  # rows without one are at the covariates' means, in a typical sample
    items: Array = field(default_factory=_no_ends)  # (n, J); rows without them have the continuous part alone

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Any) -> Rows:
        weight, label, items = (
            part[chosen] if len(part) else part for part in (self.weight, self.label, self.items)
        )
        return Rows(self.values[chosen], weight, label, self.limits, self.box, self.design[chosen], items)

    @property
    def p(self) -> int:
        return self.values.shape[1]

    @property
    def cells(self) -> Array:
        """The values, and after them any items."""
        return np.hstack([self.values, self.items]) if self.items.shape[1] else self.values

    @property
    def frequency(self) -> Array:
        return self.weight if len(self.weight) else np.ones(len(self))

    @property
    def limited(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @property
    def side(self) -> Array:
        """Each cell's side (n, p): 1 where a cell is censored below, -1 where above, and else 0."""
        if not self.limited:
            return np.zeros(self.values.shape, dtype=np.int8)
        return (self.values <= self.limits[0]).astype(np.int8) - (self.values >= self.limits[1])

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
        """The rough number of patterns of missing and censored cells."""
        some = strided(self, 5000)
        return (
            max(len(np.unique(some._kinds @ np.sqrt(np.arange(2.1, 2 + self.p)))), 1)
            if len(self.limits)
            else 1
        )

    @cached_property
    def by_pattern(self) -> Array | None:
        """The order that brings rows of one pattern and sample together, or None if they are so already."""
        keys = [self.design.sample] if len(self.design.sample) else []
        if len(self.limits):
            kinds = self._kinds
            keys.extend(kinds.T[kinds.any(axis=0)])
        order = np.lexsort(keys) if keys else np.arange(1)
        return None if (np.diff(order) > 0).all() else order

    @property
    def grouped(self) -> Rows:
        return self if self.by_pattern is None else self[self.by_pattern]

    def each[T](self, function: Callable[[Rows], T], count: int = 0) -> list[T]:
        count = count or len(self) // BLOCK + 1
        if count == 1:
            return [function(self)]
        edges = [len(self) * block // count for block in range(count + 1)]
        return in_threads(lambda block: function(self[edges[block] : edges[block + 1]]), range(count))

    def minibatches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        while True:
            yield self[np.sort(rng.integers(len(self), size=size))]

    @property
    def copies(self) -> Rows:
        """Each row as often as its frequency says."""
        return self[np.repeat(np.arange(len(self)), np.round(self.frequency).astype(int))]

    def reweighted(self, factor: Array) -> Rows:
        return replace(self, weight=self.frequency * factor)
