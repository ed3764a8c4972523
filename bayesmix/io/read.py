"""A table from a file of any of the formats that the package reads."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from bayesmix._utils.arguments import check_flag, check_integer, one_or_several
from bayesmix._utils.display import quote
from bayesmix.data.convert import as_numbers
from bayesmix.errors import InputError
from bayesmix.io.cells import Cells, tabulate
from bayesmix.io.columns import measurements
from bayesmix.io.fcs import read_fcs
from bayesmix.io.text import read_text

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"
PARQUET = ".parquet", ".pq"


def _read_parquet(contents: bytes) -> Cells:
    frame = pd.read_parquet(pyarrow.BufferReader(contents))
    keys = [] if None in frame.index.names else list(map(str, frame.index.names))
    frame = frame.reset_index(drop=not keys).rename(columns=str)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    numbers = {
        name: own if (own := as_numbers(column)).dtype.kind in "fiub" else np.nan
        for name, column in frame.items()
    }
    return Cells(
        frame, pd.DataFrame(numbers, frame.index).astype(float), [], dict.fromkeys(keys, "an identifier")
    )


def listed(given: Any) -> list[str]:
    return list(map(str, one_or_several(given)))


def read_cells(
    path: Path,
    wanted: list[str] | None = None,
    header: int | None = None,
    decimal: str | None = None,
    missing: Any = (),
    sheet: str | None = None,
    compensate: bool = False,
) -> Cells:
    """Read a file by its suffix, or as FCS if it begins so. Any other is delimited text."""
    contents = path.read_bytes()
    suffix = path.suffix.lower()
    codes = listed(missing)
    try:
        if suffix in COMPRESSIONS:
            contents = pyarrow.input_stream(pyarrow.py_buffer(contents), COMPRESSIONS[suffix]).read()
            suffix = Path(path.stem).suffix.lower()
        is_fcs = contents[:6] in (b"FCS2.0", b"FCS3.0", b"FCS3.1", b"FCS3.2") or suffix == ".fcs"
        if (compensate and not is_fcs) or (sheet is not None and suffix not in WORKBOOKS):
            raise InputError(
                f"{path} is no {'FCS file to compensate' if compensate else 'workbook with sheets'}."
            )
        if is_fcs:
            cells = read_fcs(contents, wanted or (), compensate)
        elif suffix in PARQUET:
            cells = _read_parquet(contents)
        elif suffix in WORKBOOKS:
            from bayesmix.io.workbook import read_workbook  # its libraries are an extra

            cells = tabulate(*read_workbook(contents, sheet, suffix), header, decimal, codes)
        else:
            cells = tabulate(read_text(contents, decimal), None, header, decimal, codes)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"Reading {suffix} files needs more packages: pip install python-calamine openpyxl"
        ) from error
    except Exception as error:  # each library has errors of its own
        raise InputError(f"{path} cannot be read as a table: {str(error).partition('\n')[0]}") from error
    if len(repeated := cells.given.columns[cells.given.columns.duplicated()]):
        raise InputError(f"More than one column is named {quote(repeated)}.")
    coded = cells.numbers.isin(
        pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna().tolist()
    )
    return (
        cells._replace(given=cells.given.mask(coded), numbers=cells.numbers.mask(coded)) if codes else cells
    )


def read_table(
    path: str | os.PathLike[str],
    columns: Iterable[str] | None = None,
    *,
    header: int | None = None,
    decimal: str | None = None,
    missing: Any = (),
    sheet: str | None = None,
    compensate: bool = False,
) -> pd.DataFrame:
    """Read the measurements in a text, Parquet, workbook or FCS file, as the command line does.

    Parameters
    ----------
    columns
        The columns to read. By default, all but text, identifiers and a cytometer's clocks.
    header, decimal
        The line of the names (0 for none) and the decimal mark, where the file leaves them open.
    missing
        Codes for a missing cell, such as ``[-999, "n.d."]``, beside the usual ones.
    sheet, compensate
        A workbook's sheet by name, and whether to apply an FCS file's spillover matrix.

    Returns
    -------
    DataFrame
        Floats, indexed by line. Its `attrs` hold the columns ``left_out``, ``notes`` on lines that were
        skipped, and the ``limits`` of cells such as ``<0.05``, at which a fit censors them.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the file's path, not {type(path).__name__}.")
    check_integer("header", header or 0, 0)
    check_flag("compensate", compensate)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    wanted = None if columns is None else listed(columns)
    cells = read_cells(Path(path), split(wanted, ()), header, decimal, missing, sheet, compensate)
    return measurements(cells, split(wanted, cells.given.columns))


def split(names: list[str] | None, columns: Any) -> list[str] | None:
    """Take a name with commas for several names, unless it is one of the columns."""
    return names and [
        part.strip() for name in names for part in ([name] if name in columns else name.split(",")) if part
    ]
