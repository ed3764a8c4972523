"""Tables that no mixture can be fitted to."""

import numpy as np
import pandas as pd

from bayesmix.data.columns import is_identifier
from bayesmix.data.table import LARGEST, Table, quote
from bayesmix.errors import InputError

WILD = 1000  # units from a column's median


def check_more_rows_than(table: Table, least: int, hint: str = "") -> None:
    rows = len(table.index[table.scored])
    if rows <= least:
        raise InputError(
            f"The data have {rows} row(s) and {table.p} column(s); this fit needs more rows than "
            f"{'columns' if least == table.p else least}. Each row must be one observation.{hint}"
        )
    if table.size <= least:
        raise InputError(
            f"The weights add up to {table.size:g}. They are frequencies, so they must count rows."
        )


def check_fittable(table: Table) -> None:
    check_more_rows_than(table, min(table.p, 2))
    for count, fault in enumerate(["has no values", "is constant"]):
        if (flat := np.array([len(levels.values) == count for levels in table.levels])).any():
            raise InputError(f"Column {quote(table.columns[flat])} {fault}. Leave it out.")
    for name in table.whole_columns:
        if is_identifier(name, pd.Series(table.values[:, table.columns.get_loc(name)]), has_names=False):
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
    """A mask of the columns in a linear relation that holds for every row."""
    gram = np.zeros((table.p + 1, table.p + 1))
    values, complete = table.values[table.scored], 0
    for start in range(0, len(values), 2**16):
        rows = (values[start : start + 2**16] - table.origin) / table.unit
        rows = rows[~np.isnan(rows).any(axis=1)]
        complete += len(rows)
        rows = np.column_stack([rows, np.ones(len(rows))])
        rows /= np.abs(rows).max(axis=1, keepdims=True)  # keeps a relation, and tames an outlier
        gram += rows.T @ rows
    if complete < min(len(values), 5 * table.p) or complete <= table.p:  # too few to tell
        return np.zeros(table.p, dtype=bool)
    size = np.sqrt(np.diag(gram)) + 1e-300
    variances, directions = np.linalg.eigh(gram / np.outer(size, size))
    return np.linalg.norm(directions[:-1, variances < 1e-12], axis=1) > 1e-4


def check_no_wild_rows(table: Table, family: str) -> None:
    """For light tails. Rows that are enough to form a component of their own are not wild."""
    if (np.abs(table.box - table.origin) <= WILD * table.unit).all():
        return
    rows, columns = np.nonzero(np.abs(table.values[table.scored] - table.origin) > WILD * table.unit)
    if len(np.unique(rows)) <= table.p:
        value, row = table.values[table.scored][rows[0], columns[0]], table.index[table.scored][rows[:1]]
        raise InputError(
            f"{table.index.name or 'Row'} {quote(row)} has {value:g} in column "
            f"{quote(table.columns[columns[:1]])}, so far out that it would wreck a {family} fit. "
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
            f"Row {quote(table.index[[counts.argmax()]])} has {counts.max()} cells at their columns' "
            f"limits, and this family takes at most {most}. Fit fewer columns, or state the limits; "
            "limits=False switches censoring off."
        )
