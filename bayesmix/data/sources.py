"""Rows that stay in a Dask collection's blocks, and one way to visit the blocks of any rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.parallel import alone, in_threads
from bayesmix.data.rows import Rows
from bayesmix.errors import FitError

BLOCK = 2**16  # rows
BATCHES_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class DaskRows:
    """It stands in for `Rows` where only sums over the rows are needed. A loaded fit has no `blocks`."""

    n: int  # with those that are not scored
    size: float
    box: Array
    source: Any = None  # the collection, as it was given
    labels: Any = None  # a column of its table, or a Dask array that is cut as it is
    tables: list[Any] = field(default_factory=list)  # delayed, one for each block
    blocks: list[Any] = field(default_factory=list)  # their fitted rows, delayed
    lengths: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    censored_counts: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    patterns = 1

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """A fit that is sent to the workers has no use for the rows."""
        return DaskRows, (self.n, self.size, self.box)

    @property
    def p(self) -> int:
        return self.box.shape[1]

    def each(self, function: Callable[..., Any], *by_block: Any) -> list[Any]:
        """The function's result for each block, in order."""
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
            drawn = joined(self.each(Rows.__getitem__, chosen))
            yield from (drawn[batch].grouped for batch in rng.permutation(len(drawn)).reshape(-1, size))


def joined(parts: list[Rows]) -> Rows:
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "weight", "label")
    }
    return replace(max(parts, key=lambda part: len(part.frame)), **arrays)


def each_block[T](rows: Rows | DaskRows, function: Callable[[Rows], T], count: int = 0) -> list[T]:
    """Rows in memory are cut into `count` blocks, or by default into blocks of a bounded size."""
    if isinstance(rows, DaskRows):
        return rows.each(function)
    count = count or len(rows) // BLOCK + 1
    edges = [len(rows) * piece // count for piece in range(count + 1)]
    return in_threads(
        lambda at: function(rows[edges[at] : edges[at + 1]] if count > 1 else rows), range(count)
    )
