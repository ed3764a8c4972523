"""From the user's `limits` and `resolution` to checked arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmix._utils.arguments import is_number
from bayesmix._utils.display import quote
from bayesmix.data.heaps import with_heaps
from bayesmix.data.robust import is_nines
from bayesmix.data.table import Table
from bayesmix.errors import InputError


def _pair(given: Any) -> tuple[float | None, float | None]:
    if not (
        isinstance(given, tuple | list)
        and len(given) == 2
        and all(end is None or is_number(end) for end in given)
    ):
        raise InputError(
            f"Limits are a pair (low, high) of numbers or None, or a dict of such pairs; not {given!r}."
        )
    low, high = (None if end is None or np.isinf(end) else float(end) for end in given)
    if low is not None and high is not None and low >= high:
        raise InputError(f"The lower limit must be below the upper one; they are {given!r}.")
    return low, high


def _step(given: Any) -> float:
    if not (is_number(given) and 0 <= given < np.inf):
        raise InputError(f"A resolution is a number from 0, or a dict of them by column; not {given!r}.")
    return float(given)


def _plain(given: Any, check: Any) -> Any:
    """Return ``"auto"``, False, one checked value, or a dict of them."""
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
    if unknown := [column for column in given if column not in table.all_columns]:
        raise InputError(f"{name} names the column {quote(unknown)}, which the data lack.")
    return [given.get(column, absent) for column in table.columns]


def _is_one_row(table: Table, j: int, value: float) -> bool:
    """Tell whether the rows with this value in column j are copies of a row or two, and so ties."""
    rows = np.nan_to_num(table.values[table.values[:, j] == value][:1000])
    return table.p > 1 and len(np.unique(rows, axis=0)) < 3


def _detected_limit(table: Table, j: int, end: int) -> float | None:
    if table.marked is not None and np.isfinite(table.marked[end, j]):
        return float(table.marked[end, j])
    limit = table.summaries[j].ends[end]
    piled_up = table.summaries[j].piled_up[end] and limit == table.box[end, j]
    return limit if piled_up and not _is_one_row(table, j, limit) else None


def _check_no_codes(table: Table, stated: list[Any]) -> None:
    """Refuse a value such as -999, unless a limit is stated for it. It is unlikely to be a measurement."""
    for j, (column, pair) in enumerate(zip(table.summaries, stated)):
        for end, code in enumerate(column.codes):
            marked = table.marked is not None and code == table.marked[end, j]
            if code is None or marked or (pair != "auto" and pair[end] is not None):
                continue
            if is_nines(code) or not _is_one_row(table, j, code):
                name = quote(table.columns[[j]])
                limits = "(None, LIMIT)" if end else "(LIMIT, None)"
                raise InputError(
                    f"Column {name} holds {code:.7g}, far from its other values. If that marks a missing "
                    "value, replace it with NaN, or name it with --missing. If it marks a value past a limit "
                    f"of detection, state that limit: limits={{{name}: {limits}}}. If it is a measurement, "
                    "give limits=False."
                )


def with_settings(table: Table, limits: Any, resolution: Any) -> Table:
    stated = _by_column(table, limits, "limits", (None, None))
    if limits is not False:
        _check_no_codes(table, stated)
    pairs = [
        (_detected_limit(table, j, 0), _detected_limit(table, j, -1)) if pair == "auto" else pair
        for j, pair in enumerate(stated)
    ]
    ends = (
        np.array([[-np.inf if low is None else low, np.inf if high is None else high] for low, high in pairs])
        .reshape(-1, 2)
        .T
    )
    steps = _by_column(table, resolution, "resolution", "auto" if resolution else 0.0)
    steps = [column.resolution if step == "auto" else step for column, step in zip(table.summaries, steps)]
    table = table.changed(limits=ends, resolution=np.array(steps))
    return with_heaps(table) if resolution and not table.schema else table
