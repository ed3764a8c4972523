"""Joining users' covariates to a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.display import quote
from bayesmix.data.coding import Coding, complete_columns, sample_column, typed, used_columns
from bayesmix.data.convert import as_frame
from bayesmix.data.design import Target
from bayesmix.data.formulas import Formula
from bayesmix.data.table import Table
from bayesmix.errors import InputError


def _of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    one_row = all(map(np.isscalar, columns.values()))
    return pd.DataFrame(columns, [0] if one_row else None)


def covariate_frame(given: Any) -> pd.DataFrame:
    """Take a table of any library, a named Series or a dict of columns."""
    try:
        frame, form = (_of_columns(given), "frame") if isinstance(given, Mapping) else as_frame(given)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The covariates are not a table: {error}.") from None
    if form == "matrix" or not any(isinstance(name, str) for name in frame.columns):
        raise InputError("The covariates must be a table whose columns have names, such as a DataFrame.")
    return frame


def in_rows_of(table: Table, given: Any, name: str) -> Any:
    """Put a pandas object in the order of a table that came from pandas. Others are matched by position."""
    named = isinstance(given, pd.Series | pd.DataFrame) and table.form in ("frame", "series")
    if not named or given.index.equals(table.index):
        return given
    if not (given.index.is_unique and table.index.isin(given.index).all()):
        by_position = f"{name}.to_numpy()" if given.ndim == 1 else f"{name}.set_axis(X.index)"
        raise InputError(
            f"The index of {name} is not that of the data. Give {by_position} to match by position."
        )
    return given.loc[table.index]


def matched(table: Table, given: Any) -> pd.DataFrame:
    """Return the covariates of a table's rows."""
    frame = covariate_frame(given)
    parts = given.values() if isinstance(given, Mapping) else [given]
    if len(frame) >= table.n and any(isinstance(part, pd.Series | pd.DataFrame) for part in parts):
        frame = in_rows_of(table, frame, "covariates")
    if len(frame) != table.n:
        raise InputError(f"The covariates have {len(frame)} rows, and the data have {table.n}.")
    return frame.set_axis(table.index)


def check_given(formulas: Mapping[Target, Formula], covariates: Any) -> None:
    if formulas and covariates is None:
        names = quote(used_columns(formulas))
        raise InputError(f"This model needs covariates=, a table with the same rows and the column {names}.")
    if covariates is not None and not formulas:
        raise InputError("covariates= needs a model with a weight_formula or a loc_formula.")


def of_new_rows(X: Any, covariates: Any, formulas: Mapping[Target, Formula]) -> Any:
    """Return the covariates that were given with new rows, or else the rows themselves if they hold them."""
    columns = list(getattr(X, "column_names", getattr(X, "columns", ())))
    if covariates is None and formulas and all(name in columns for name in used_columns(formulas)):
        return X
    check_given(formulas, covariates)
    return covariates


def coded(table: Table, formulas: Mapping[Target, Formula]) -> Table:
    """Learn the coding of a table's covariates, and apply it."""
    if not formulas:
        return table
    names = used_columns(formulas)
    if table.named and (both := [name for name in names if name in table.all_columns]):
        raise InputError(f"Column {quote(both)} is both in the data and in a formula. Leave it out of one.")
    frame = typed(complete_columns(table.covariates, names), sample_column(formulas))
    frequency = np.zeros(table.n)
    frequency[table.scored] = table.frequency[table.scored]
    coding = Coding(formulas, frame, frequency)
    return table.changed(covariates=None, coding=coding, design=coding.design(frame))
