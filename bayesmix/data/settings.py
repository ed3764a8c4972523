"""From the user's `limits`, `resolution`, `weights` and `labels` to checked arrays."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.arrays import Array
from bayesmix.data.heaps import without_heaps
from bayesmix.data.table import Table, quote
from bayesmix.errors import InputError


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not np.isnan(float(value))


def _pair(given: Any) -> tuple[float | None, float | None]:
    if not (
        isinstance(given, tuple | list)
        and len(given) == 2
        and all(end is None or _is_number(end) for end in given)
    ):
        raise InputError(
            f"Limits are a pair (low, high) of numbers or None, or a dict of such pairs; not {given!r}."
        )
    low, high = (None if end is None or np.isinf(end) else float(end) for end in given)
    if low is not None and high is not None and low >= high:
        raise InputError(f"The lower limit must be below the upper one; they are {given!r}.")
    return low, high


def _step(given: Any) -> float:
    if not (_is_number(given) and 0 <= given < np.inf):
        raise InputError(f"A resolution is a number from 0, or a dict of them by column; not {given!r}.")
    return float(given)


def _plain(given: Any, check: Any) -> Any:
    """``"auto"``, False, one checked value, or a dict of them."""
    if given is None or given is False or (isinstance(given, str) and given == "auto"):
        return given or False
    return (
        {name: check(value) for name, value in given.items()} if isinstance(given, Mapping) else check(given)
    )


def plain_limits(given: Any) -> Any:
    return _plain(given, _pair)


def plain_resolution(given: Any) -> Any:
    return _plain(given, _step)


def _by_column(table: Table, given: Any, name: str, absent: Any) -> list[Any]:
    if not isinstance(given, dict):
        return [absent if given is False else given] * table.p
    if unknown := [column for column in given if column not in table.columns]:
        raise InputError(f"{name} names the column {quote(unknown)}, which the data lack.")
    return [given.get(column, absent) for column in table.columns]


def _detected_limit(table: Table, j: int, end: int) -> float | None:
    limit = table.summaries[j].ends[end]
    if not table.summaries[j].piled_up[end] or limit != table.box[end, j]:
        return None
    # Copies of one row are ties, even if that row happens to be the most extreme.
    rows = np.nan_to_num(table.values[table.values[:, j] == limit][:1000])
    return limit if table.p == 1 or len(np.unique(rows, axis=0)) >= min(3, len(rows) + 1) else None


def with_settings(table: Table, limits: Any, resolution: Any) -> Table:
    pairs = [
        (_detected_limit(table, j, 0), _detected_limit(table, j, -1)) if pair == "auto" else pair
        for j, pair in enumerate(_by_column(table, limits, "limits", (None, None)))
    ]
    ends = np.array(
        [[-np.inf if low is None else low, np.inf if high is None else high] for low, high in pairs]
    ).T
    steps = _by_column(table, resolution, "resolution", "auto" if resolution else 0.0)
    steps = [column.resolution if step == "auto" else step for column, step in zip(table.summaries, steps)]
    table = table.changed(limits=ends, resolution=np.array(steps))
    return without_heaps(table) if resolution else table


def _one_a_row(table: Table, given: Any, name: str) -> pd.Series:
    if np.ndim(given) != 1 or len(given) != table.n:
        raise InputError(
            f"{name} must have one entry for each of the {table.n} rows; it has the shape {np.shape(given)}."
        )
    if (
        isinstance(given, pd.Series)
        and table.form in ("frame", "series")
        and not given.index.equals(table.index)
    ):
        if not (given.index.is_unique and table.index.isin(given.index).all()):
            raise InputError(
                f"The index of {name} is not that of the data. Give {name}.to_numpy() to match by position."
            )
        given = given.loc[table.index]
    return pd.Series(list(given) if not isinstance(given, pd.Series | np.ndarray) else np.asarray(given))


def with_marks(
    table: Table, weights: Any = None, labels: Any = None, label_weight: float | None = None
) -> Table:
    weight: Array | None = None
    if weights is not None:
        weight = pd.to_numeric(_one_a_row(table, weights, "weights"), errors="coerce").to_numpy(
            float, na_value=np.nan, copy=True
        )
        if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
            raise InputError(
                f"weights must be finite numbers from 0; that of row {quote(table.index[bad][:1])} is not."
            )
    if labels is None:
        if label_weight is not None:
            raise InputError("label_weight needs labels.")
        return replace(table, weight=weight)
    known = _one_a_row(table, labels, "labels")
    codes, classes = pd.factorize(known.mask(known.isin([-1, "-1", "", "nan"])), sort=True)
    if classes.dtype.kind in "fO" and all(_is_number(name) and name == int(name) for name in classes):
        classes = classes.astype(int)
    if label_weight is not None:
        if not (_is_number(label_weight) and 0 <= label_weight <= 1):
            raise InputError(f"label_weight must be from 0 to 1, not {label_weight!r}.")
        shares = np.where(codes >= 0, label_weight, 1 - label_weight) / max(label_weight, 1 - label_weight)
        weight = shares if weight is None else weight * shares
    return replace(
        table, weight=weight, label=codes if len(classes) else None, classes=tuple(classes.tolist())
    )
