"""What kind of thing each column holds, and the discrete columns' cells as numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayesmix._utils.arrays import Array
from bayesmix._utils.display import first_row, quote
from bayesmix.errors import InputError

CONTINUOUS = "continuous"
DISCRETE = "categorical", "binary", "ordinal", "poisson", "count"  # in the order in which items are held
KINDS = "auto", CONTINUOUS, *DISCRETE
ORDERED = "binary", "ordinal"
COUNTS = "poisson", "count"
FEW_LEVELS = 7  # as on a rating scale; a normal component would sit on one of so few
ROWS_EACH = 4  # that such levels have on average, or the table is merely small
MAX_LEVELS = 100
GLANCE = 200  # first rows, which show most continuous columns to be so

type Form = Literal["number", "text", "boolean", "category", "ordered"]


class Words(NamedTuple):
    """The levels of a column that was not given as numbers. Its cells hold their places among these."""

    levels: tuple[Any, ...]
    form: Form

    @classmethod
    def coded(cls, column: pd.Series) -> tuple[pd.Series, Words]:
        if infer_dtype(column, skipna=True) == "boolean":
            return column.astype("boolean").astype("Float64"), cls((False, True), "boolean")
        form: Form = "text" if column.dtype != "category" else "ordered" if column.cat.ordered else "category"
        factor = column.astype("category").cat
        levels = (
            str(level) if isinstance(level, pd.Interval) else level for level in factor.categories.tolist()
        )
        return factor.codes.where(factor.codes >= 0).astype(float), cls(tuple(levels), form)

    @property
    def are_numbers(self) -> bool:
        return all(isinstance(level, int | float) for level in self.levels)


class Item(NamedTuple):
    """One discrete column."""

    name: Any
    kind: str
    levels: tuple[Any, ...]  # none, for a count
    form: Form = "number"
    most: float = 0.0  # the highest count that was fitted

    @property
    def size(self) -> int:
        """The number of values that it can take, or that a count has been seen to reach."""
        return len(self.levels) or int(self.most) + 1

    def coded(self, values: Array, words: Words | None, index: pd.Index) -> Array:
        """Return any cells of this column as counts, or as the numbers of their levels."""
        if not self.levels:
            counts = as_quantities(self.name, values, words)
            if (wrong := (counts < 0) | (counts % 1 > 0)).any():
                where = first_row(index, wrong)
                raise InputError(
                    f"Column {self.name!r} has {counts[wrong][0]:g} in {where}, and a count is a "
                    "whole number from 0."
                )
            return counts
        places, distinct = pd.factorize(values)
        given = [words.levels[int(each)] for each in distinct] if words else list(map(_plain, distinct))
        known = {level: number for number, level in enumerate(self.levels)}
        if unseen := [level for level in given if level not in known]:
            raise InputError(
                f"Column {self.name!r} has the level {quote(unseen)}, which the fit has not seen. "
                f"It was taken as {self.kind}, with the levels {quote(self.levels)}."
            )
        return np.array([*(known[level] for level in given), np.nan])[places]

    def decoded(self, codes: Array) -> Any:
        """Invert `coded`, to an array of the type that the column was given in."""
        if not self.levels:
            return codes if np.isnan(codes).any() else codes.astype(np.int64)
        factor = pd.Categorical.from_codes(
            np.nan_to_num(codes, nan=-1).astype(int), self.levels, self.form == "ordered"
        )
        return factor if self.form in ("category", "ordered") else np.asarray(factor)


def _plain(number: float) -> float:
    return int(number) if number % 1 == 0 else float(number)


def as_quantities(name: Any, values: Array, words: Words | None) -> Array:
    """Return the numbers that a column's cells stand for."""
    if words is None:
        return values
    if not words.are_numbers:
        raise InputError(
            f"Column {name!r} does not hold numbers. Leave it out, or name its kind: "
            f"columns={{{name!r}: 'categorical'}}."
        )
    return np.array([*words.levels, np.nan], dtype=float)[np.nan_to_num(values, nan=-1).astype(int)]


def plain_kinds(given: Any) -> Any:
    """Check the setting `columns`: one kind, or a dict of them."""
    for kind in given.values() if isinstance(given, Mapping) else [given]:
        if not isinstance(kind, str) or kind not in KINDS:
            raise InputError(
                f"columns takes a kind of column, or a dict of them by name, and {kind!r} is none. "
                f"Choose from {', '.join(KINDS[1:])}."
            )
    return dict(given) if isinstance(given, Mapping) else given


def _apparent_kind(n_levels: int, words: Words | None, n_rows: float) -> str:
    if n_levels == 2 and (words or n_rows > ROWS_EACH):
        return "binary"
    if words:
        return {"category": "categorical", "ordered": "ordinal"}.get(words.form, CONTINUOUS)
    return "ordinal" if 2 < n_levels <= min(FEW_LEVELS, n_rows / ROWS_EACH) else CONTINUOUS


def item_of(name: Any, kind: str, values: Array, words: Words | None, n_rows: float) -> Item | None:
    """Describe a column of the fitted rows, unless it is continuous."""
    if kind == CONTINUOUS or (
        kind == "auto" and not words and len(pd.unique(values[:GLANCE])) > FEW_LEVELS + 1
    ):
        return None
    distinct = np.sort(pd.unique(values[~np.isnan(values)]))
    if (kind := _apparent_kind(len(distinct), words, n_rows) if kind == "auto" else kind) == CONTINUOUS:
        return None
    if len(distinct) < 2:
        raise InputError(
            f"Column {name!r} {'is constant' if len(distinct) else 'has no values'}. Leave it out."
        )
    if kind in COUNTS:
        return Item(name, kind, (), most=float(as_quantities(name, distinct, words).max()))
    if len(distinct) > (most := 2 if kind == "binary" else MAX_LEVELS):
        raise InputError(
            f"Column {name!r} has {len(distinct)} levels, and a {kind} column has at most {most}."
        )
    if (
        kind == "ordinal"
        and len(distinct) > 2
        and words
        and words.form != "ordered"
        and not words.are_numbers
    ):
        raise InputError(
            f"Column {name!r} is ordinal, and its text does not say which level is higher. "
            "Give it as an ordered categorical, or as numbers."
        )
    levels = tuple(words.levels[int(each)] for each in distinct) if words else tuple(map(_plain, distinct))
    if not all(isinstance(level, str | int | float) for level in levels):
        raise InputError(
            f"The levels of column {name!r} must be text or numbers. Use .astype(str) or .cat.codes."
        )
    return Item(name, kind, levels, words.form if words else "number")


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a table that has discrete ones."""

    columns: pd.Index  # all of them, as they were given
    items: tuple[Item, ...]  # in the order of `DISCRETE`

    def of_kind(self, *kinds: str) -> list[Item]:
        return [item for item in self.items if item.kind in kinds]

    @property
    def names(self) -> list[Any]:
        return [item.name for item in self.items]

    @property
    def level_names(self) -> list[str]:
        return [f"{item.name}[{level}]" for item in self.items for level in item.levels]
