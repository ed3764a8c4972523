"""A table of labels, in the format that its file's suffix names."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from bayesmix._utils.files import replacing
from bayesmix.errors import InputError
from bayesmix.io.read import COMPRESSIONS, PARQUET, WORKBOOKS

MAX_SHEET_ROWS = 2**20 - 1  # under the header


def check_format(path: Path, rows: int = 0) -> None:
    """Refuse, before any work is done, a suffix that promises what cannot be written."""
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else ""
    if suffix in (*WORKBOOKS[1:], ".fcs", ".json", ".nc", ".zip", ".xz", ".zst") or inner in (
        *WORKBOOKS,
        *PARQUET,
    ):
        raise InputError(
            f"Labels cannot be written as {path.name}. Use .csv, .tsv, .csv.gz, .parquet or .xlsx."
        )
    if suffix == ".xlsx" and not find_spec("openpyxl"):
        raise InputError("Writing xlsx files needs another package: pip install openpyxl")
    if suffix == ".xlsx" and rows > MAX_SHEET_ROWS:
        raise InputError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Use .csv or .parquet.")


def _inert(cell: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula."""
    runs = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not cell[1:].isdigit()
    return f"'{cell}" if runs else cell


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labels")

    def typed(value: object) -> object:
        if isinstance(value, float) or (
            isinstance(value, int) and abs(value) < 1e15
        ):  # a sheet keeps 15 digits
            return value
        cell = WriteOnlyCell(sheet, "" if pd.isna(value) else ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        cell.data_type = "s"  # or text that starts with = would be a formula
        return cell

    for row in (frame.columns, *frame.itertuples(index=False)):
        sheet.append(list(map(typed, row)))
    book.save(path)


def write_labels(frame: pd.DataFrame, path: Path | None) -> None:
    """Write to the file, or else as CSV to standard output."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] if path else []
    if path and suffixes[-1:] == [".xlsx"]:
        with replacing(path) as draft:
            return _write_workbook(frame, draft)
    if path and suffixes and suffixes[-1] in PARQUET:
        with replacing(path) as draft:
            # Known classes may stand beside numbered clusters, and a column has one type.
            return frame.astype({"label": str} if frame["label"].dtype == object else {}).to_parquet(
                draft, index=False
            )
    text = {
        name: column.map(_inert, na_action="ignore")
        for name, column in frame.items()
        if column.dtype.kind == "O"
    }
    frame = frame.assign(**text).rename(columns=_inert)
    style = {"index": False, "float_format": "%.8g", "sep": "\t" if {".tsv", ".tab"} & set(suffixes) else ","}
    if path is None:
        return frame.to_csv(sys.stdout, **style)
    with replacing(path) as draft:
        return frame.to_csv(draft, **style)
