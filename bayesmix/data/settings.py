"""From the user's `limits` and `resolution` to checked arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmix.arguments import is_number
from bayesmix.data.heaps import with_heaps
from bayesmix.data.robust import is_nines
from bayesmix.data.table import Table, quote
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


def _is_one_row(table: Table, j: int, value: float) -> bool:
    """Tell whether the rows with this value in column j are copies of a row or two, and so ties."""
    rows = np.nan_to_num(table.values[table.values[:, j] == value][:1000])
    return table.p > 1 and len(np.unique(rows, axis=0)) < 3


def _detected_limit(table: Table, j: int, end: int) -> float | None:
    limit = table.summaries[j].ends[end]
    piled_up = table.summaries[j].piled_up[end] and limit == table.box[end, j]
    return limit if piled_up and not _is_one_row(table, j, limit) else None


def _check_no_codes(table: Table) -> None:
    """Refuse a value such as -999, which is more likely to stand for something than to be a measurement."""
    for j, column in enumerate(table.summaries):
        for code in column.codes:
            if is_nines(code) or not _is_one_row(table, j, code):
                name = quote(table.columns[[j]])
                pair = "(LIMIT, None)" if code < column.median else "(None, LIMIT)"
                raise InputError(
                    f"Column {name} holds {code:.15g}, far from its other values. If that marks a missing "
                    f"value, replace it with NaN. If it marks a value past a limit of detection, state that "
                    f"limit: limits={{{name}: {pair}}}. If it is a measurement, give limits=False."
                )


def with_settings(table: Table, limits: Any, resolution: Any) -> Table:
    if limits == "auto":
        _check_no_codes(table)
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
    return with_heaps(table) if resolution else table
