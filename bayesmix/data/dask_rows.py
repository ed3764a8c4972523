"""Rows that stay in a Dask collection's blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.parallel import alone
from bayesmix.data.design import Design
from bayesmix.data.rows import Rows
from bayesmix.errors import FitError

BATCHES_AT_ONCE = 16  # minibatches that one round of the scheduler fetches


@dataclass(frozen=True, eq=False)
class DaskRows:
    """A `RowSource` on Dask's workers. That of a loaded fit has no `blocks`."""

    n: int  # with those that are not scored
    size: float
    box: Array
    log_jacobian: float = 0.0  # of the transforms, over all the rows
    source: Any = None  # the collection, as it was given
    # Labels and covariates by name. Each is a column of its table, or a Dask array that is cut as it is.
    marks: dict[str, Any] = field(default_factory=dict)
    tables: list[Any] = field(default_factory=list)  # delayed, one for each block
    blocks: list[Any] = field(default_factory=list)  # their fitted rows, delayed
    lengths: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    censored_counts: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    patterns: ClassVar[int] = 1  # to count them would take a pass over the rows

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """A fit that is sent to the workers has no use for the rows."""
        return DaskRows, (self.n, self.size, self.box, self.log_jacobian)

    @property
    def p(self) -> int:
        return self.box.shape[1]

    def each[T](self, function: Callable[[Rows], T], count: int = 0) -> list[T]:
        return self._computed(function)

    def _computed(self, function: Callable[..., Any], *by_block: Any) -> list[Any]:
        if not self.blocks:
            raise FitError(
                "This needs the Dask collection that was fitted, and a saved fit does not hold it."
            )
        import dask

        task = dask.delayed(alone)
        shared = dask.delayed(function, traverse=False)
        return list(dask.compute(*(task(shared, *arguments) for arguments in zip(self.blocks, *by_block))))

    def minibatches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        while True:
            counts = rng.multinomial(size * BATCHES_AT_ONCE, self.lengths / len(self))
            chosen = [rng.integers(length or 1, size=count) for length, count in zip(self.lengths, counts)]
            drawn = joined(self._computed(Rows.__getitem__, chosen))
            yield from (drawn[batch].grouped for batch in rng.permutation(len(drawn)).reshape(-1, size))


def joined(parts: list[Rows]) -> Rows:
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "weight", "label", "items")
    }
    design = Design.joined([part.design for part in parts])
    return replace(max(parts, key=lambda part: len(part.limits)), **arrays, design=design)
