"""Tables that no mixture can be fitted to."""

import re
from functools import partial

import numpy as np

from bayesmix._utils.display import first_row, quote
from bayesmix.data.convert import LARGEST
from bayesmix.data.table import Table
from bayesmix.errors import InputError

WILD = 1000  # units from a column's median
CHECKED_ROWS = 2048  # at a time, for a linear relation; the first lot usually rules it out
IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|index))|.*[a-z](Id|ID)")


def is_identifier(name: str, values: np.ndarray) -> bool:
    """Tell whether these are whole numbers that count the rows, or have a name such as ``sample_id``."""
    counts_rows = len(values) > 5 and (np.diff(values) == 1).all()
    return bool((counts_rows or IDENTIFIER.fullmatch(name)) and (values == np.round(values)).all())


def check_more_rows_than(table: Table, least: int, hint: str = "") -> None:
    rows = len(table.index[table.scored])
    if rows <= least:
        raise InputError(
            f"The data have {rows} row(s) and {table.p} column(s); this fit needs more rows than "
            f"{'columns' if least == table.p else least}. Each row must be one observation.{hint}"
        )
    if table.size <= least:
        raise InputError(f"The weights count as {table.size:g} rows. That is too few rows for this fit.")


def check_fittable(table: Table) -> None:
    if not table.frequency.any():
        raise InputError("Every row has the weight zero.")
    check_more_rows_than(table, min(len(table.all_columns), 2))
    if not table.p:
        return
    for count, fault in enumerate(["has no values", "is constant"]):
        if (flat := np.array([column.distinct == count for column in table.summaries])).any():
            raise InputError(f"Column {quote(table.columns[flat])} {fault}. Leave it out.")
    for name in table.integer_columns:
        if is_identifier(name, table.values[:, table.columns.get_loc(name)]):
            raise InputError(
                f"Column {name!r} looks like an identifier. Leave it out, or else give it as floats."
            )
    if (tiny := table.unit < 1 / LARGEST).any():
        raise InputError(
            f"Column {quote(table.columns[tiny])} varies by less than {1 / LARGEST:g}. Rescale it."
        )
    if (dependent := _dependent_columns(table)).any():
        raise InputError(
            f"Columns {quote(table.columns[dependent])} are linearly dependent: one is a weighted sum of "
            "the others. Leave one out."
        )


def _dependent_columns(table: Table) -> np.ndarray:
    """Return a mask of the columns in a linear relation that holds for every row."""
    values = table.values[table.scored]
    complete = 0
    dependent = np.zeros(table.p, dtype=bool)
    if len(values) <= table.p:
        return dependent
    gram = np.zeros((table.p + 1, table.p + 1))
    step = max(CHECKED_ROWS, 5 * table.p)
    for start in range(0, len(values), step):
        rows = (values[start : start + step] - table.origin) / table.unit
        rows = rows[~np.isnan(rows).any(axis=1)]
        complete += len(rows)
        rows = np.column_stack([rows, np.ones(len(rows))])
        rows /= np.abs(rows).max(axis=1, keepdims=True)  # keeps a relation, and tames an outlier
        gram += rows.T @ rows
        if complete >= max(min(len(values), 5 * table.p), table.p + 1):  # enough to tell
            size = np.sqrt(np.diag(gram)) + 1e-150
            variances, directions = np.linalg.eigh(gram / np.outer(size, size))
            if not (dependent := np.linalg.norm(directions[:-1, variances < 1e-12], axis=1) > 1e-4).any():
                break  # more rows cannot make a relation
    return dependent


def _wild(values: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> np.ndarray:
    return np.abs(values - origin) > WILD * unit


def check_no_wild_rows(table: Table, family: str) -> None:
    """Refuse a few far rows, for a family with light tails.

    Rows that are enough to form a component of their own are not wild.
    """
    if not _wild(table.box, table.origin, table.unit).any():
        return
    far = partial(_wild, origin=table.origin, unit=table.unit)
    if sum(table.every_row.each(lambda rows: far(rows.values).any(axis=1).sum())) <= table.p:
        end, column = np.argwhere(far(table.box))[0]
        row = table.index[table.values[:, column] == table.box[end, column]][:1]
        where = f"{table.index.name or 'Row'} {quote(row)}" if len(row) else "A row"
        raise InputError(
            f"{where} has {table.box[end, column]:g} in column {quote(table.columns[[column]])}, so far out "
            f"that it would wreck a {family} fit. "
            "Correct it, or use a family with heavy tails, such as t or skew_t."
        )


def check_censoring(table: Table, most: int) -> None:
    if not table.rows.limited:
        return
    side = table.rows.side
    if (lost := ((side != 0) | np.isnan(table.values)).all(axis=0)).any():
        raise InputError(f"Every value of column {quote(table.columns[lost])} is at or past its limit.")
    if (counts := np.abs(side).sum(axis=1)).max() > most:
        raise InputError(
            f"In {first_row(table.index, [counts.argmax()])}, {counts.max()} cells are at their columns' "
            f"limits, and this family takes at most {most}. Fit fewer columns, or state the limits; "
            "limits=False switches censoring off."
        )
