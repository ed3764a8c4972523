"""A checked table of numbers, with the names that results hand back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmix.arrays import Array
from bayesmix.errors import InputError

LARGEST = 1e100  # so that squares and their products stay finite


def quote(names: Any, most: int = 8) -> str:
    names = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass(frozen=True, eq=False)
class Table:
    values: Array  # (n, p) floats, read-only
    columns: pd.Index
    index: pd.Index
    form: Literal["frame", "series", "matrix", "vector"]

    @property
    def n(self) -> int:
        return len(self.values)

    @property
    def p(self) -> int:
        return self.values.shape[1]

    @cached_property
    def origin(self) -> Array:
        """Each column's median."""
        return np.array([np.median(column) for column in self.values.T])

    @cached_property
    def unit(self) -> Array:
        """Each column's width, which is its standard deviation if it is normal.

        The middle 90% is used because the middle half may be one tight cluster.
        """
        units = []
        for column, origin in zip(self.values.T, self.origin):
            trimmed = int(np.ceil(0.05 * (self.n - 1)))
            low, high = np.partition(column, [trimmed, -1 - trimmed])[[trimmed, -1 - trimmed]]
            units.append(
                (high - low) / 3.29
                if high > low
                else np.median(np.abs(column - origin)[column != origin].tolist() or 1)
            )
        return np.array(units)

    def difference(self, other: "Table") -> str | None:
        """What makes likelihoods of the two tables incomparable, if anything does."""
        order = (
            other.columns.get_indexer(self.columns)
            if self.form == other.form == "frame"
            else np.arange(other.p)
        )
        same = self.values.shape == other.values.shape and any(
            np.array_equal(self.values, other.values[:, columns], equal_nan=True)
            for columns in (slice(None), order)
        )
        return None if same else "data"

    def like_input(self, values: Array) -> Any:
        """New rows, in the form in which the user gave these."""
        match self.form:
            case "frame":
                return pd.DataFrame(values, columns=self.columns)
            case "series":
                return pd.Series(values[:, 0], name=self.columns[0])
        return values[:, 0] if self.form == "vector" else values

    def matching(self, data: Any) -> "Table":
        """New rows with this table's columns, matched by name where both have names."""
        if self.form in ("frame", "series") and isinstance(data, pd.DataFrame):
            if missing := [name for name in self.columns if name not in data.columns]:
                raise InputError(f"The new rows lack the fitted column {quote(missing)}.")
            data = data[list(self.columns)]
        table = as_table(data)
        if table.p != self.p:
            hint = " Give one row as an array of shape (1, p)." if table.form == "vector" else ""
            raise InputError(f"The fit has {self.p} columns, but the new rows have {table.p}.{hint}")
        return table


def _as_frame(data: Any) -> tuple[pd.DataFrame, Any]:
    if isinstance(data, pd.DataFrame):
        return data, "frame"
    if isinstance(data, pd.Series):
        return data.to_frame(), "series"
    try:
        values = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    except ValueError:
        raise InputError("The rows of the data differ in length.") from None
    if values.ndim not in (1, 2):
        raise InputError(
            f"The data must be a table of shape (n,) or (n, p), not {type(data).__name__} {values.shape}."
        )
    return pd.DataFrame(values, copy=False), "vector" if values.ndim == 1 else "matrix"


def as_table(data: Any) -> Table:
    """Check that `data` is a table of finite numbers, and copy it."""
    frame, form = _as_frame(data)
    frame = frame.infer_objects()
    if frame.empty:
        raise InputError(f"The data have no {'columns' if len(frame) else 'rows'}.")
    if frame.columns.has_duplicates:
        raise InputError(f"More than one column is named {quote(frame.columns[frame.columns.duplicated()])}.")
    if other := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
        raise InputError(f"Column {quote(other)} does not hold numbers. Choose the numeric columns to fit.")
    values = np.empty(frame.shape)
    for j in range(frame.shape[1]):
        values[:, j] = frame.iloc[:, j].to_numpy(dtype=float, na_value=np.nan)
        if (bad := np.flatnonzero(~(np.abs(values[:, j]) <= LARGEST))).size:
            cell = values[bad[0], j]
            what = (
                "a missing value"
                if np.isnan(cell)
                else "an infinite value"
                if np.isinf(cell)
                else f"{cell:g}, past {LARGEST:g},"
            )
            row = f"{frame.index.name or 'row'} {quote(frame.index[bad[:1]])}"
            raise InputError(f"Column {quote([frame.columns[j]])} has {what} in {row}.")
    values.flags.writeable = False
    return Table(values, frame.columns, frame.index, form)
