"""A complete table whose columns can be taken apart."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import Array, take
from bayesmix.data.kinds import Item, Schema
from bayesmix.data.table import Table
from bayesmix.inference.em import stand_in
from bayesmix.inference.em.search import maximise
from bayesmix.inference.options import EMOptions
from bayesmix.model.statement import Statement
from bayesmix.structures.settings import Factor

FACTORS = 5  # that fill in the cells of a table with too few rows for a whole matrix

type Columns = frozenset[int]


def _completed(table: Table, rng: np.random.Generator) -> Table:
    """Draw each unseen cell as if there were no clusters, which keeps correlations and invents nothing."""
    table = replace(table.scored_part, heaps=(), transforms=None, untransformed=None, marked=None)
    if table.p and len(table.rows.limits):
        few_rows = table.n < 2 * table.p and table.p > 2 * FACTORS
        problem = Statement("normal", 1, covariance=Factor("UUU", FACTORS) if few_rows else "VVV").problem(
            table
        )
        found = maximise(problem, rng, EMOptions(n_starts=1))
        table = stand_in.completed(problem, take(found.candidates, slice(1)), rng).table
    items = table.items.copy()
    for column in items.T:
        missing = np.isnan(column)
        column[missing] = rng.choice(column[~missing], missing.sum())
    return replace(table, items=items, limits=None)


@dataclass(frozen=True, eq=False)
class Parts:
    whole: Table
    given: Table  # the same rows, with their gaps

    @classmethod
    def of(cls, table: Table, rng: np.random.Generator) -> Parts:
        return cls(_completed(table, rng), table.scored_part)

    def __len__(self) -> int:
        return len(self.whole.all_columns)

    @cached_property
    def items(self) -> dict[int, Item]:
        """The discrete columns, in the order in which the table holds them."""
        schema = self.whole.schema
        return {schema.columns.get_loc(item.name): item for item in schema.items} if schema else {}

    def _column(self, table: Table, j: int) -> Array:
        if j in self.items:
            return table.items[:, list(self.items).index(j)]
        return table.values[:, table.columns.get_loc(table.all_columns[j])]

    def cells(self, j: int) -> Array:
        return self._column(self.whole, j)

    def gaps(self, j: int) -> Array:
        """Tell which of a column's cells were missing."""
        return np.isnan(self._column(self.given, j))

    def with_gaps_filled(self, drawn: dict[int, Array]) -> Parts:
        """Return the same, with other cells in the gaps of some columns."""
        whole = replace(self.whole, values=self.whole.values.copy(), items=self.whole.items.copy())
        for j, cells in drawn.items():
            self._column(whole, j)[self.gaps(j)] = cells
        return replace(self, whole=whole)

    def table(self, columns: Collection[int]) -> Table:
        whole = self.whole
        names = whole.all_columns[sorted(columns)]
        kept = whole.columns.isin(names)
        discrete = [j for j in self.items if j in columns]
        return replace(
            whole,
            values=np.ascontiguousarray(whole.values[:, kept]),
            columns=whole.columns[kept],
            resolution=None if whole.resolution is None else whole.resolution[kept],
            items=np.column_stack([self.cells(j) for j in discrete]) if discrete else np.empty((0, 0)),
            schema=Schema(names, tuple(self.items[j] for j in discrete)) if discrete else None,
        )

    @cached_property
    def features(self) -> list[Array]:
        """Each column as standard regressors (n, f): itself, a count's root, or indicators of its levels."""
        found = []
        for j in range(len(self)):
            own = self.cells(j)[:, None]
            if item := self.items.get(j):
                unordered = item.kind == "categorical"
                own = own == np.arange(1, item.size) if unordered else own ** (1 if item.levels else 0.5)
            found.append((own - own.mean(axis=0)) / own.std(axis=0))
        return found
