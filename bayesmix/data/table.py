"""A checked table of numbers, with the names that results hand back."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import one_or_several
from bayesmix._utils.arrays import Array
from bayesmix._utils.display import quote
from bayesmix.data.coding import Coding
from bayesmix.data.dask_rows import DaskRows
from bayesmix.data.design import NO_DESIGN, Design
from bayesmix.data.kinds import CONTINUOUS, Schema, Words
from bayesmix.data.robust import Column
from bayesmix.data.rows import NO_LIMITS, Rows, RowSource
from bayesmix.data.transforms import IDENTITY, Transform, Transforms
from bayesmix.errors import InputError


def no_such_column(unknown: Any, columns: Any) -> InputError:
    return InputError(f"There is no column {quote(unknown)}. The columns are {quote(columns, 30)}.")


def named_columns(given: Any, columns: pd.Index) -> list[Any]:
    """List the columns that a user names, by one name or by several."""
    names = list(dict.fromkeys(one_or_several(given)))
    if (unknown := [name for name in names if name not in columns]) or not names:
        raise no_such_column(unknown, columns)
    return names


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
    words: dict[Any, Words] = field(default_factory=dict)  # until the discrete columns are split off
    items: Array = field(default_factory=lambda: np.empty((0, 0)))  # (n, J): those, which `values` then lacks
    schema: Schema | None = None
    transforms: Transforms | None = None
    untransformed: Array | None = None  # `values` in the user's units
    covariates: pd.DataFrame | None = None  # as they were given, until they are coded
    coding: Coding | None = None
    design: Design = NO_DESIGN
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

    @property
    def all_columns(self) -> pd.Index:
        """The columns as they were given, the discrete ones too."""
        return self.schema.columns if self.schema else self.columns

    @property
    def kinds(self) -> dict[Any, str]:
        discrete = {item.name: item.kind for item in self.schema.items} if self.schema else {}
        return {name: discrete.get(name, CONTINUOUS) for name in self.all_columns}

    @property
    def column_transforms(self) -> tuple[Transform, ...]:
        return self.transforms.each if self.transforms else (IDENTITY,) * self.p

    @property
    def fitted_names(self) -> list[str]:
        """The names of the continuous columns on their fitted scales, such as ``log(dose)``."""
        return [transform.label(name) for transform, name in zip(self.column_transforms, self.columns)]

    @property
    def given_values(self) -> Array:
        return self.values if self.untransformed is None else self.untransformed

    @property
    def given_limits(self) -> Array:
        return self.transforms.limits if self.transforms else self.ends

    def in_given_units(self, values: Array) -> Array:
        return self.transforms.inverse(values) if self.transforms else values

    def recorded(self, j: int, values: Array) -> Array:
        """Take values of column j to the user's units, in which they stop at any limits."""
        return np.clip(self.column_transforms[j].inverse(values), *self.given_limits[:, j])

    def log_jacobian(self, rows: Rows) -> Array:
        """Return what puts each row's log density in the user's units. A probability needs nothing."""
        if not self.transforms:
            return np.zeros(len(rows))
        return self.transforms.log_slopes(rows.values).sum(
            axis=1, where=~np.isnan(rows.values) & (rows.side == 0)
        )

    @cached_property
    def total_log_jacobian(self) -> float:
        if self.distributed:
            return self.distributed.log_jacobian
        return float(self.fitted.frequency @ self.log_jacobian(self.fitted)) if self.transforms else 0.0

    def changed(self, **settings: Any) -> Table:
        """Return a copy with other settings for the same rows, so that their columns need not be sorted
        again.
        """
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
        """The rows (H, p) at which the point masses are."""
        return np.array([heap.row for heap in self.point_masses]).reshape(len(self.point_masses), self.p)

    @cached_property
    def _mixture_weight(self) -> Array | None:
        """The weights that the point masses leave to the mixture."""
        if not self.point_masses:
            return self.weight
        weight = self.frequency.copy()
        for row, copies, mass in self.point_masses:
            weight[is_copy(self.values, row)] *= 1 - mass / copies
        return weight

    @property
    def is_blank(self) -> Array:
        """Whether each row has no value at all."""
        blank = np.isnan(self.values).all(axis=1)
        return blank & np.isnan(self.items).all(axis=1) if self.schema else blank

    def _with_a_value(self, weight: Array | None) -> Array | slice:
        counted = np.ones(self.n, dtype=bool) if weight is None else weight > 0
        if self.has_gaps or not self.p:
            counted &= ~self.is_blank
        return slice(None) if counted.all() else np.flatnonzero(counted)

    @cached_property
    def scored(self) -> Array | slice:
        """The rows that the likelihood has a term for: those with a value and a weight."""
        return self._with_a_value(self.weight)

    @property
    def scored_part(self) -> Table:
        """The table without the rows that are not `scored`."""
        if isinstance(self.scored, slice):
            return self
        parts = (
            "values",
            "index",
            "weight",
            "copies",
            "label",
            "design",
            "untransformed",
            *(["items"] if self.schema else []),
        )
        return self.changed(
            **{name: part[self.scored] for name in parts if (part := getattr(self, name)) is not None}
        )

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

    @cached_property
    def box(self) -> Array:
        """The least and the greatest value (2, p) of each column."""
        return (
            self.distributed.box
            if self.distributed
            else np.array([column.ends for column in self.summaries]).reshape(-1, 2).T
        )

    @property
    def ends(self) -> Array:
        return np.full((2, self.p), NO_LIMITS) if self.limits is None else self.limits

    @cached_property
    def floor(self) -> Array:
        """The variance of rounding, which no component's spread may be below."""
        return np.zeros(self.p) if self.resolution is None else self.resolution**2 / 12

    def unseen_log_density(self, rows: Rows) -> Array:
        """Return a typical log density for each row's missing and censored cells.

        Added to the rows' own, it lets them be ranked together in a way that does not depend on the units.
        """
        return (np.isnan(rows.values) | (rows.side != 0)) @ -np.log(self.unit * np.sqrt(2 * np.pi * np.e))

    def as_rows(self, values: Array, marked: Array | None = None, design: Design = NO_DESIGN) -> Rows:
        """Return any rows of these columns, under this table's limits and any that their own file marked."""
        limits = self.ends
        if marked is not None:
            limits = np.array([np.maximum(limits[0], marked[0]), np.minimum(limits[1], marked[1])])
        plain = not (np.isfinite(limits).any() or np.isnan(values.sum()))
        rows = Rows(values, box=self.box, design=design)
        return rows if plain else replace(rows, limits=limits)

    def rows_of(self, new: Table, design: Design) -> Rows:
        """Return the rows of a table that `matching` has treated as this one."""
        return replace(self.as_rows(new.values, new.marked, design), items=new.items)

    @cached_property
    def rows(self) -> Rows:
        """All the rows, with the weights that they have in the mixture."""
        rows = replace(self.as_rows(self.values, design=self.design), items=self.items)
        if self._mixture_weight is not None:
            rows = replace(rows, weight=self._mixture_weight.astype(float))
        return rows if self.label is None else replace(rows, label=self.label)

    @property
    def observed(self) -> Rows:
        """All the rows, with their own weights."""
        return replace(self.rows, weight=self.frequency) if self.point_masses else self.rows

    @property
    def mixture_rows(self) -> Rows:
        """The rows that the mixture is fitted to, in the table's order."""
        return self.rows[self._of_mixture]

    @cached_property
    def fitted(self) -> Rows:
        """The same, in the order that is quickest to sweep."""
        return self.mixture_rows.grouped

    @property
    def every_row(self) -> RowSource:
        """The `fitted` rows, or the rows that it is a sample of."""
        return self.distributed or self.fitted

    def codes(self, classes: tuple[Any, ...]) -> Array:
        """Return each row's place among these classes, which include its own, or -1."""
        if self.label is None:
            return np.full(self.n, -1)
        return np.array([*map(classes.index, self.classes), -1])[self.label]

    def in_memory(self, purpose: str) -> Table:
        if self.distributed:
            raise InputError(
                f"{purpose} needs every fitted row in memory, and this fit is of a Dask collection. "
                "Give the rows to predict, predict_proba or score_samples."
            )
        return self
