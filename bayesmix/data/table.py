"""A checked table of numbers, with the names that results hand back."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayesmix._utils.arrays import Array
from bayesmix.data.robust import Column
from bayesmix.data.rows import Rows
from bayesmix.data.sources import DaskRows
from bayesmix.errors import InputError

MAX_COLUMNS = 1000
LARGEST = 1e100  # so that squares and their products stay finite
NUMERIC_OBJECTS = "integer", "floating", "mixed-integer-float", "decimal", "boolean"  # as pandas infers them


def quote(names: Any, most: int = 8) -> str:
    names = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def no_such_column(unknown: Any, columns: Any) -> InputError:
    return InputError(f"There is no column {quote(unknown)}. The columns are {quote(columns, 30)}.")


def is_copy(values: Array, row: Any) -> Array:
    """Tell which rows equal this one in every cell that they have, and have one."""
    equal = values == row
    return (equal | np.isnan(values)).all(axis=1) & equal.any(axis=1)


class Heap(NamedTuple):
    row: tuple[float, ...]
    copies: float  # their total weight
    mass: float  # the part of that which is a point mass; the mixture has the rest


@dataclass(frozen=True, eq=False)
class Table:
    values: Array  # (n, p) floats, read-only, NaN where missing
    columns: pd.Index
    index: pd.Index
    form: Literal["frame", "series", "polars", "arrow", "matrix", "vector"]
    weight: Array | None = None  # on a scale that counts rows
    copies: Array | None = None  # the weights as they were given, if they are frequencies
    label: Array | None = None  # each row's place in `classes`, or -1
    classes: tuple[Any, ...] = ()
    limits: Array | None = None  # (2, p), infinite where there is none
    marked: Array | None = None  # the same, as the table's file marked them
    resolution: Array | None = None
    heaps: tuple[Heap, ...] = ()
    integer_columns: tuple[str, ...] = ()  # those that were given as integers
    framed: bool = False  # whether the sweep needs the frame even if all cells are plain
    span: int = 1  # components for each cluster
    distributed: DaskRows | None = None  # if these rows are only a sample of a Dask collection

    @property
    def n(self) -> int:
        return len(self.values)

    @property
    def p(self) -> int:
        return self.values.shape[1]

    @property
    def named(self) -> bool:
        """Whether the columns have names of their own."""
        return self.form not in ("matrix", "vector")

    def changed(self, **settings: Any) -> "Table":
        """With other settings for the same rows, so that their columns need not be sorted again."""
        table = replace(self, **settings)
        table.__dict__["summaries"] = self.summaries
        return table

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values.sum()))

    @property
    def frequency(self) -> Array:
        """Each row's weight."""
        return np.ones(self.n) if self.weight is None else self.weight

    @cached_property
    def has_frequencies(self) -> bool:
        """Whether the weights, if there are any, are whole numbers."""
        return self.weight is None or not (self.weight % 1).any()

    @property
    def point_masses(self) -> tuple[Heap, ...]:
        return tuple(heap for heap in self.heaps if heap.mass)

    @property
    def heap_rows(self) -> Array:
        """(H, p): where the point masses are."""
        return np.array([heap.row for heap in self.point_masses]).reshape(-1, self.p)

    @cached_property
    def _mixture_weight(self) -> Array | None:
        """The weights that the point masses leave to the mixture."""
        if not self.point_masses:
            return self.weight
        weight = self.frequency.copy()
        for row, copies, mass in self.point_masses:
            weight[is_copy(self.values, row)] *= 1 - mass / copies
        return weight

    def _with_a_value(self, weight: Array | None) -> Array | slice:
        counted = np.ones(self.n, dtype=bool) if weight is None else weight > 0
        if self.has_gaps:
            counted &= ~np.isnan(self.values).all(axis=1)
        return slice(None) if counted.all() else np.flatnonzero(counted)

    @cached_property
    def scored(self) -> Array | slice:
        """The rows that the likelihood has a term for: those with a value and a weight."""
        return self._with_a_value(self.weight)

    @cached_property
    def _of_mixture(self) -> Array | slice:
        """The scored rows that are not wholly a point mass's."""
        return self._with_a_value(self._mixture_weight) if self.point_masses else self.scored

    @cached_property
    def size(self) -> float:
        """How many observations the mixture has."""
        if self.distributed:
            return self.distributed.size
        weight = self._mixture_weight
        return len(self.index[self.scored]) if weight is None else float(weight[self.scored].sum())

    @cached_property
    def summaries(self) -> list[Column]:
        weight = None if self._mixture_weight is None else self._mixture_weight[self._of_mixture]
        copies = None if self.copies is None else self.copies[self._of_mixture]
        return [Column.of(column[self._of_mixture], weight, copies) for column in self.values.T]

    @cached_property
    def origin(self) -> Array:
        return np.array([column.median for column in self.summaries])

    @cached_property
    def unit(self) -> Array:
        return np.array([column.unit for column in self.summaries])

    @property
    def box(self) -> Array:
        """(2, p): the least and the greatest value of each column."""
        return (
            self.distributed.box
            if self.distributed
            else np.array([column.ends for column in self.summaries]).T
        )

    @property
    def ends(self) -> Array:
        return np.full((2, self.p), [[-np.inf], [np.inf]]) if self.limits is None else self.limits

    @cached_property
    def floor(self) -> Array:
        """The variance of rounding, which no component's spread may be below."""
        return np.zeros(self.p) if self.resolution is None else self.resolution**2 / 12

    def unseen_log_density(self, rows: Rows) -> Array:
        """A typical log density for each row's missing and censored cells.

        Added to the rows' own, it lets them be ranked together in a way that does not depend on the units.
        """
        return (np.isnan(rows.values) | (rows.side != 0)) @ -np.log(self.unit * np.sqrt(2 * np.pi * np.e))

    def as_rows(self, values: Array, marked: Array | None = None) -> Rows:
        """Return any rows of these columns, under this table's limits and any that their own file marked."""
        frame = self.frame
        if marked is not None:
            frame[:2] = np.maximum(frame[0], marked[0]), np.minimum(frame[1], marked[1])
        framed = self.framed or np.isfinite(frame[:2]).any() or np.isnan(values.sum())
        return Rows(values, frame=frame) if framed else Rows(values)

    @property
    def frame(self) -> Array:
        return np.vstack([self.ends, -np.log(np.ptp(self.box, axis=0))])

    @cached_property
    def rows(self) -> Rows:
        """All the rows, with the weights that they have in the mixture."""
        marks = {"weight": self._mixture_weight, "label": self.label}
        return replace(
            self.as_rows(self.values),
            span=self.span,
            **{name: mark.astype(float) for name, mark in marks.items() if mark is not None},
        )

    @property
    def observed(self) -> Rows:
        """All the rows, with their own weights."""
        return replace(self.rows, weight=self.frequency) if self.point_masses else self.rows

    @cached_property
    def fitted(self) -> Rows:
        """The rows that the mixture is fitted to, in the order that is quickest to sweep."""
        return self.rows[self._of_mixture].grouped

    @property
    def every_row(self) -> Rows | DaskRows:
        """`fitted`, or the rows that it is a sample of."""
        return self.distributed or self.fitted

    def codes(self, classes: tuple[Any, ...]) -> Array:
        """Return each row's place among these classes, which include its own, or -1."""
        if self.label is None:
            return np.full(self.n, -1)
        return np.array([*map(classes.index, self.classes), -1])[self.label]

    def in_memory(self, purpose: str) -> "Table":
        if self.distributed:
            raise InputError(
                f"{purpose} needs every fitted row in memory, and this fit is of a Dask collection. "
                "Give the rows to predict, predict_proba or score_samples."
            )
        return self

    def difference(self, other: "Table") -> str | None:
        """What makes likelihoods of the two tables incomparable, if anything does."""
        named = self.named and other.named and set(self.columns) == set(other.columns)
        order = other.columns.get_indexer(self.columns) if named else np.arange(other.p)
        if self.p != other.p:
            return "data"
        pairs = {
            "data": (self.values, other.values[:, order]),
            "limits": (self.ends, other.ends[:, order]),
            "weights": (self.frequency, other.frequency),
            "heaps": (self.rows.frequency, other.rows.frequency),
            "labels": (self.rows.label, other.rows.label),
        }
        if self.size != other.size and (self.distributed or other.distributed):
            return "data"
        return next((name for name, pair in pairs.items() if not np.array_equal(*pair, equal_nan=True)), None)

    def like_input(self, values: Array, index: pd.Index | None = None) -> Any:
        """Rows, in the form in which the user gave these."""
        match self.form:
            case "frame":
                return pd.DataFrame(values, index, self.columns)
            case "series":
                return pd.Series(values[:, 0], index, name=self.columns[0])
            case "polars":
                return import_module("polars").DataFrame(values, schema=list(self.columns), orient="row")
            case "arrow":
                return import_module("pyarrow").table(list(values.T), names=list(self.columns))
        return values[:, 0] if self.form == "vector" else values

    def matching(self, data: Any) -> "Table":
        """New rows with this table's columns, matched by name where both have names."""
        frame, form = _as_frame(data)
        if self.named and form in ("frame", "polars", "arrow"):
            if missing := [name for name in self.columns if name not in list(frame.columns)]:
                raise InputError(f"The new rows lack the fitted column {quote(missing)}.")
            frame = frame[list(self.columns)]
        table = _checked(frame, form)
        if table.p != self.p:
            hint = " Give one row as an array of shape (1, p)." if table.form == "vector" else ""
            raise InputError(f"The fit has {self.p} columns, but the new rows have {table.p}.{hint}")
        return table


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def _from_polars(frame: Any) -> pd.DataFrame:
    """Arrow, which the conversion goes through, has no integers of 128 bits."""
    return frame.cast(
        {name: float for name, kind in frame.schema.items() if "Int128" in str(kind)}
    ).to_pandas()


def as_numbers(column: pd.Series) -> pd.Series:
    """Turn decimals, and numbers that are held as objects, into floats."""
    if column.dtype.kind != "O" or infer_dtype(column.dropna(), skipna=True) not in NUMERIC_OBJECTS:
        return column
    return column.astype(object).where(column.notna(), np.nan).astype(float)


def _as_frame(data: Any) -> tuple[pd.DataFrame, Any]:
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


def as_table(data: Any) -> Table:
    """Check that `data` is a table of numbers that are finite or missing, and copy it."""
    return _checked(*_as_frame(data))


def _marked(frame: pd.DataFrame, values: Array) -> Array | None:
    """Return the limits (2, p) that `read_table` found in cells such as ``<0.05``, if there are any.

    pandas keeps them through arithmetic, which moves the cells. So each is where its marked row now is.
    """
    marks = frame.attrs.get("limits")
    if not (isinstance(marks, dict) and marks):
        return None
    limits = np.full((2, values.shape[1]), [[-np.inf], [np.inf]])
    for j, name in enumerate(frame.columns):
        extremes = np.fmin.reduce(values[:, j]), np.fmax.reduce(values[:, j])
        for end, limit in enumerate(marks.get(name, ())):
            marked_rows = frame.index.isin(frame.attrs.get("limit_rows", {}).get(name, ((), ()))[end])
            if limit is not None and (extremes[end] == limit or extremes[end] in values[marked_rows, j]):
                limits[end, j] = extremes[end]
    return limits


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
    if any(dtype.kind == "O" for dtype in frame.dtypes):
        frame = frame.apply(as_numbers)
    if other := [
        name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub" and frame[name].notna().any()
    ]:
        raise InputError(f"Column {quote(other)} does not hold numbers. Choose the numeric columns to fit.")
    values = np.empty(frame.shape)
    for start in range(0, len(frame), step := 2**20 // frame.shape[1]):  # in pieces that fit in a cache
        piece = values[start : start + step]
        piece[:] = frame.iloc[start : start + step].to_numpy(dtype=float, na_value=np.nan)
        if max(np.fmax.reduce(piece, None), -np.fmin.reduce(piece, None)) > LARGEST:
            i, j = np.argwhere(np.abs(piece) > LARGEST)[0]
            what = "an infinite value" if np.isinf(piece[i, j]) else f"{piece[i, j]:g}, past {LARGEST:g},"
            row = f"{frame.index.name or 'row'} {quote(frame.index[[start + i]])}"
            raise InputError(f"Column {quote([frame.columns[j]])} has {what} in {row}.")
    values.flags.writeable = False
    whole = [name for name, dtype in frame.dtypes.items() if dtype.kind in "iu" and isinstance(name, str)]
    return Table(
        values, frame.columns, frame.index, form, integer_columns=tuple(whole), marked=_marked(frame, values)
    )
