"""How cleanly the rows fall into their clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arrays import TINY, Array

TITLE = "Average membership, by the cluster that rows are assigned to"


def entropies(membership: Array) -> Array:
    return np.maximum(-np.vecdot(membership, np.log(membership + TINY)), 0)


@dataclass(frozen=True, eq=False, repr=False)
class Classification:
    """The result of `Fit.classification`.

    Attributes
    ----------
    table
        A row for each assigned cluster, with its rows' mean probability of each cluster.
    sizes
        The number of rows that are assigned to each cluster.
    relative_entropy
        One, less the rows' mean entropy over its greatest value, log K. It is 1 if every label is sure.
    """

    table: pd.DataFrame
    sizes: pd.Series
    relative_entropy: float

    @classmethod
    def of(cls, membership: Array, frequency: Array, classes: Array) -> Self:
        assigned = np.eye(len(classes))[membership.argmax(axis=1)].T * frequency
        sizes = assigned.sum(axis=1)
        means = assigned @ membership / np.where(sizes > 0, sizes, np.nan)[:, None]
        index = pd.Index(classes, name="assigned")
        doubt = np.average(entropies(membership), weights=frequency) / np.log(max(len(classes), 2))
        return cls(
            pd.DataFrame(means, index, index.rename("cluster")),
            pd.Series(sizes, index, name="rows"),
            float(1 - doubt),
        )

    @property
    def _cells(self) -> pd.DataFrame:
        cells = self.table.map("{:.3f}".format, na_action="ignore").fillna("")
        return pd.concat([self.sizes.map("{:.0f}".format), cells], axis=1)

    @property
    def _note(self) -> str:
        return f"Relative entropy {self.relative_entropy:.3f}, where 1 means that every label is sure."

    def __repr__(self) -> str:
        return "\n".join([TITLE, self._cells.to_string(line_width=110), self._note])

    def _repr_html_(self) -> str:
        return display.card(TITLE, self._cells, [self._note])
