"""What `select_columns` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesmix._utils import display
from bayesmix.results.fit import Fit

ROLES = "relevant", "redundant", "noise"
MAX_PRINTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class ColumnSelection:
    """The columns that carry the clusters.

    Attributes
    ----------
    table
        By column: its `role` (``"relevant"``, ``"redundant"`` or ``"noise"``), the method's own figure, and
        the relevant columns that a redundant one is `explained_by`.
    best
        The fit to the relevant columns. If there is none, it has one component and all the columns.
    """

    table: pd.DataFrame
    best: Fit

    @property
    def columns(self) -> list[Any]:
        """The relevant columns, in the table's order."""
        return [name for name, role in self.table["role"].items() if role == "relevant"]

    @property
    def _description(self) -> display.Description:
        counts = ", ".join(f"{(self.table['role'] == role).sum()} {role}" for role in ROLES)
        ordered = self.table.sort_values("role", key=lambda roles: roles.map(ROLES.index), kind="stable")
        shown = ordered.iloc[:MAX_PRINTED]
        cells = shown.round(3).assign(explained_by=shown["explained_by"].map(display.quote))
        notes = [f"The attribute table has {more} more."] if (more := len(ordered) - len(shown)) else []
        verdict = (
            "The attribute best is the fit to the relevant columns."
            if self.columns
            else "No column shows clusters."
        )
        return display.Description(f"Columns: {counts}", cells, notes, verdict)

    def __repr__(self) -> str:
        return str(self._description)

    def _repr_html_(self) -> str:
        title, cells, notes, verdict = self._description
        return display.card(title, cells, [*notes, verdict])
