"""Tables that no mixture can be fitted to."""

import numpy as np

from bayesmix.data.table import LARGEST, Table, quote
from bayesmix.errors import InputError


def check_fittable(table: Table, n_components: int) -> None:
    if table.n <= table.p:
        raise InputError(
            f"The data have {table.n} row(s) and {table.p} column(s); a fit needs more rows than columns. "
            "Each row must be one observation."
        )
    if n_components > table.n:
        raise InputError(f"There are more components ({n_components}) than rows ({table.n}).")
    if (constant := np.ptp(table.values, axis=0) == 0).any():
        raise InputError(f"Column {quote(table.columns[constant])} is constant. Leave it out.")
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
    for start in range(0, table.n, 2**16):
        rows = (table.values[start : start + 2**16] - table.origin) / table.unit
        rows = np.column_stack([rows, np.ones(len(rows))])
        rows /= np.abs(rows).max(axis=1, keepdims=True)  # keeps a relation, and tames an outlier
        gram += rows.T @ rows
    size = np.sqrt(np.diag(gram))
    variances, directions = np.linalg.eigh(gram / np.outer(size, size))
    return np.linalg.norm(directions[:-1, variances < 1e-12], axis=1) > 1e-4
