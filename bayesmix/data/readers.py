"""A table from a file of any of the formats that the command line reads."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.arguments import check_whole
from bayesmix.data.columns import choose_columns
from bayesmix.data.delimited import from_text, read_delimited
from bayesmix.errors import InputError


def _library(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"Reading {extra} files needs the package {name}: pip install {name}") from None


def _parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    return frame.set_axis(frame.columns.astype(str), axis=1).set_axis(
        pd.RangeIndex(1, len(frame) + 1, name="row")
    )


def _fcs(path: Path) -> pd.DataFrame:
    flow = _library("flowio", "FCS").FlowData(str(path))
    values = np.asarray(flow.as_array(preprocess=False), dtype=float)
    return pd.DataFrame(values, pd.RangeIndex(1, len(values) + 1, name="event"), flow.pnn_labels)


def _sheet_as_text(path: Path) -> str:
    """The first sheet, which is laid out as freely as a CSV file is."""
    _library("openpyxl", "xlsx")
    return pd.read_excel(path, header=None, dtype=object).to_csv(sep="\t", header=False, index=False)


def read_cells(path: Path, header: int | None = None, decimal: str | None = None) -> pd.DataFrame:
    """By the file's suffix; any other is delimited text."""
    reader = {".parquet": _parquet, ".pq": _parquet, ".fcs": _fcs, ".xlsx": _sheet_as_text}.get(
        path.suffix.lower()
    )
    if reader is None:
        return read_delimited(path, header, decimal)
    path.open("rb").close()  # a missing file has an error of its own
    try:
        table = reader(path)
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read as a {path.suffix} file: {cause}") from error
    return from_text(table, path, header, decimal) if isinstance(table, str) else table


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    header: int | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """The measurements in a CSV, TSV, Parquet, xlsx or FCS file, read as the command line reads them.

    Without `columns`, text and identifiers are left out, and named in ``attrs["left_out"]``.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the file's path, not {type(path).__name__}.")
    if header is not None:
        check_whole("header", header, 0)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    wanted = [columns] if isinstance(columns, str) else None if columns is None else list(map(str, columns))
    chosen, left_out = choose_columns(read_cells(Path(path), header, decimal), wanted)
    chosen = chosen.astype(float)
    chosen.attrs = {"left_out": left_out}
    return chosen
