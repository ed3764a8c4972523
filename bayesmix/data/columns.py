"""Which columns of a file's table to fit."""

import re

import numpy as np
import pandas as pd

from bayesmix.arrays import Array
from bayesmix.data.table import no_such_column
from bayesmix.errors import InputError

IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|index))|.*[a-z](Id|ID)")


def is_identifier(name: object, column: pd.Series, has_names: bool) -> bool:
    """Whole numbers that count the rows, have a name such as ``sample_id``, or are a saved index."""
    values = column.to_numpy(dtype=float, na_value=np.nan)
    counts_rows = len(values) > 5 and (np.diff(values) == 1).all()
    unnamed_index = (
        name == "column_1" and column.is_unique and len(values) > 5 and values.min() >= 0 and has_names
    )
    return bool(
        (counts_rows or unnamed_index or IDENTIFIER.fullmatch(str(name)))
        and (values == np.round(values)).all()
    )


def _text_cells(column: pd.Series) -> pd.Series:
    return (
        column[column.notna() & ~column.astype(object).map(lambda cell: isinstance(cell, float)).astype(bool)]
        if column.dtype.kind not in "fiub"
        else column[:0]
    )


def _ends_in_totals(values: Array) -> bool:
    """The last row sums the others wherever it has a number, and is too large to do so by chance."""
    if len(values) <= 5:
        return False
    filled = np.isfinite(values[-1])
    above, last = np.nan_to_num(values[:-1, filled], posinf=0, neginf=0), values[-1, filled]
    return bool(
        np.allclose(last, above.sum(axis=0), 1e-3, 0) and (abs(last) > 2 * abs(above).max(axis=0)).any()
    )


def choose_columns(frame: pd.DataFrame, wanted: list[str] | None) -> tuple[pd.DataFrame, list[str]]:
    """The wanted columns, or else every column of measurements; and a note on each that is left out."""
    left_out = []
    if wanted is None:
        wanted = []
        for name, column in frame.items():
            if 2 * len(_text_cells(column)) >= column.count():
                left_out.append(f"{name} ({'text' if column.count() else 'empty'})")
            elif column.dtype.kind != "O" and is_identifier(
                name, column, "column_2" not in frame and frame.shape[1] > 1
            ):
                left_out.append(f"{name} (an identifier)")
            else:
                wanted.append(name)
        if not wanted:
            raise InputError(
                f"No column holds measurements: {', '.join(left_out) or 'the table has no rows'}."
            )
    else:
        wanted = [
            part.strip() for name in wanted for part in ([name] if name in frame else name.split(",")) if part
        ]
    if unknown := [name for name in wanted if name not in frame]:
        raise no_such_column(unknown, frame.columns)
    chosen = frame[list(dict.fromkeys(wanted))]
    for name, column in chosen.items():
        if len(text := _text_cells(column)):
            raise InputError(
                f"Column {name!r} has {text.iloc[0]!r} on {frame.index.name or 'row'} {text.index[0]}, "
                "which is not a number."
            )
    if _ends_in_totals(chosen.to_numpy(dtype=float, na_value=np.nan)):
        raise InputError(
            f"The last row ({frame.index.name or 'row'} {frame.index[-1]}) holds the totals of the others. "
            "Delete it from the file."
        )
    return chosen, left_out
