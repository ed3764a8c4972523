"""From users' frames and arrays to a checked `Table`, and back to their form."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayesmix._utils.arrays import Array
from bayesmix._utils.display import first_row, quote
from bayesmix.data.columns import like_fitted, split
from bayesmix.data.kinds import Words
from bayesmix.data.objects import as_numbers
from bayesmix.data.rows import NO_LIMITS
from bayesmix.data.table import Table
from bayesmix.errors import InputError

MAX_COLUMNS = 1000
LARGEST = 1e100  # so that squares and their products stay finite


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def _from_polars(frame: Any) -> pd.DataFrame:
    """Arrow, which the conversion goes through, has no integers of 128 bits."""
    return frame.cast(
        {name: float for name, kind in frame.schema.items() if "Int128" in str(kind)}
    ).to_pandas()


def as_frame(data: Any) -> tuple[pd.DataFrame, Any]:
    if is_dask(data):
        raise InputError("This takes rows that are in memory, and not a Dask collection. Give it a part.")
    if isinstance(data, pd.DataFrame):
        return data, "frame"
    if isinstance(data, pd.Series):
        return data.to_frame(), "series"
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "to_pandas"):
        form = "polars" if hasattr(data, "columns") else "vector"
        return _from_polars(data if form == "polars" else data.to_frame()), form
    if library == "pyarrow" and hasattr(data, "column_names"):
        return data.to_pandas(), "arrow"
    try:
        values = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    except ValueError:
        raise InputError("The rows of the data differ in length.") from None
    if values.ndim not in (1, 2):
        raise InputError(
            f"The data must be a table of shape (n,) or (n, p), not {type(data).__name__} {values.shape}."
        )
    return pd.DataFrame(values, copy=False), "vector" if values.ndim == 1 else "matrix"


def as_given(data: Any) -> Table:
    """Check that `data` is a table of words, and of numbers that are finite or missing, and copy it."""
    return _checked(*as_frame(data))


def as_table(data: Any) -> Table:
    """Do the same, for a table that must hold numbers."""
    return split(as_given(data), None)


def _marked(frame: pd.DataFrame, values: Array) -> Array | None:
    """Return the limits (2, p) that `read_table` found in cells such as ``<0.05``, if there are any.

    pandas keeps them through arithmetic, which moves the cells. So each is where its marked row now is.
    """
    marks = frame.attrs.get("limits")
    if not (isinstance(marks, dict) and marks):
        return None
    limits = np.full((2, values.shape[1]), NO_LIMITS)
    for j, name in enumerate(frame.columns):
        extremes = np.fmin.reduce(values[:, j]), np.fmax.reduce(values[:, j])
        for end, limit in enumerate(marks.get(name, ())):
            marked_rows = frame.index.isin(frame.attrs.get("limit_rows", {}).get(name, ((), ()))[end])
            if limit is not None and (extremes[end] == limit or extremes[end] in values[marked_rows, j]):
                limits[end, j] = extremes[end]
    return limits


def _as_codes(column: pd.Series) -> tuple[pd.Series, Words | None]:
    """Return a column as numbers, with the words that they stand for if there are any."""
    if column.isna().all():
        return pd.Series(np.nan, column.index), None
    if column.dtype.kind in "mMc":
        raise InputError(f"Column {column.name!r} does not hold numbers. Choose the numeric columns to fit.")
    if column.dtype != "category" and infer_dtype(column, skipna=True) != "boolean":
        column = as_numbers(column)
    try:
        return (column, None) if column.dtype.kind in "fiu" else Words.coded(column)
    except TypeError:
        raise InputError(f"Column {column.name!r} does not hold numbers or text. Leave it out.") from None


def _checked(frame: pd.DataFrame, form: Any) -> Table:
    if frame.empty:
        raise InputError(f"The data have no {'columns' if len(frame) else 'rows'}.")
    if frame.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"The data have {frame.shape[1]} columns, and the limit is {MAX_COLUMNS}. "
            "Each row must be one observation."
        )
    if frame.columns.has_duplicates:
        raise InputError(f"More than one column is named {quote(frame.columns[frame.columns.duplicated()])}.")
    words: dict[Any, Words] = {}
    if any(dtype.kind not in "fiu" for dtype in frame.dtypes):
        frame = frame.copy(deep=False)
        for j, (name, column) in enumerate(frame.items()):
            column, own = _as_codes(column)
            frame.isetitem(j, column)
            words |= {name: own} if own else {}
    values = np.empty(frame.shape)
    for start in range(0, len(frame), step := 2**20 // frame.shape[1]):  # in pieces that fit in a cache
        piece = values[start : start + step]
        piece[:] = frame.iloc[start : start + step].to_numpy(dtype=float, na_value=np.nan)
        if max(np.fmax.reduce(piece, None), -np.fmin.reduce(piece, None)) > LARGEST:
            i, j = np.argwhere(np.abs(piece) > LARGEST)[0]
            what = "an infinite value" if np.isinf(piece[i, j]) else f"{piece[i, j]:g}, past {LARGEST:g},"
            row = first_row(frame.index, [start + i])
            raise InputError(f"Column {quote([frame.columns[j]])} has {what} in {row}.")
    values.flags.writeable = False
    whole = [name for name, dtype in frame.dtypes.items() if dtype.kind in "iu" and isinstance(name, str)]
    return Table(
        values,
        frame.columns,
        frame.index,
        form,
        integer_columns=tuple(whole),
        marked=_marked(frame, values),
        words=words,
    )


def like_input(table: Table, values: Array, index: pd.Index | None = None, items: Sequence[Any] = ()) -> Any:
    """Return rows in the form of the user's table. `items` are the discrete columns, decoded."""
    if table.schema:
        columns = dict(zip([*table.columns, *table.schema.names], [*values.T, *items]))
        frame = pd.DataFrame({j: columns[name] for j, name in enumerate(table.all_columns)})
        frame = frame.set_axis(table.all_columns, axis=1).set_axis(frame.index if index is None else index)
    else:
        frame = pd.DataFrame(values, index, table.columns)
    match table.form:
        case "frame":
            return frame
        case "series":
            return frame.iloc[:, 0]
        case "polars":
            polars = import_module("polars")
            ordered = [item for item in table.schema.items if item.form == "ordered"] if table.schema else []
            enums = {
                item.name: polars.Enum(item.levels)
                for item in ordered
                if frame[item.name].dtype == "category"
            }
            return polars.from_pandas(frame, nan_to_null=False).cast(enums)
        case "arrow":
            return import_module("pyarrow").Table.from_pandas(frame, preserve_index=False)
    values = frame.to_numpy() if table.schema else values
    return values[:, 0] if table.form == "vector" else values


def matching(fitted: Table, data: Any) -> Table:
    """Check new rows against a fitted table, and match their columns by name where both have names."""
    frame, form = as_frame(data)
    columns = fitted.all_columns
    if fitted.named and form in ("frame", "polars", "arrow"):
        if missing := [name for name in columns if name not in list(frame.columns)]:
            raise InputError(f"The new rows lack the fitted column {quote(missing)}.")
        frame = frame[list(columns)]
    table = _checked(frame, form)
    if table.p != len(columns):
        hint = " Give one row as an array of shape (1, p)." if table.form == "vector" else ""
        raise InputError(f"The fit has {len(columns)} columns, but the new rows have {table.p}.{hint}")
    return like_fitted(table, fitted)
