"""Numbers that pandas holds as objects."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

NUMERIC_OBJECTS = "integer", "floating", "mixed-integer-float", "decimal", "boolean"  # as pandas infers them


def as_numbers(column: pd.Series) -> pd.Series:
    """Turn decimals, and numbers that are held as objects, into floats."""
    if column.dtype.kind != "O" or infer_dtype(column.dropna(), skipna=True) not in NUMERIC_OBJECTS:
        return column
    return column.astype(object).where(column.notna(), np.nan).astype(float)
