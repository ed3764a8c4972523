"""A workbook's sheet as a grid of cells that keep their types."""

from collections.abc import Sequence
from io import BytesIO
from zipfile import ZipFile

import pandas as pd
from python_calamine import CalamineWorkbook, CellError

from bayesmix._utils.display import quote
from bayesmix.errors import InputError


def _unsaved_formulas(contents: bytes, sheet: str) -> dict[tuple[int, int], str]:
    """Find an xlsx sheet's formulas that were never calculated, which calamine takes for empty cells."""
    from openpyxl import load_workbook  # slow to import

    written, saved = (
        load_workbook(BytesIO(contents), read_only=True, data_only=flag)[sheet] for flag in (False, True)
    )
    formulas = {
        (cell.row, cell.column): cell.value for row in written for cell in row if cell.data_type == "f"
    }
    for row in saved if formulas else ():
        for cell in row:
            if cell.value is not None or cell.data_type == "str":
                formulas.pop((cell.row, cell.column), None)
    return dict.fromkeys(formulas, "=... (a formula with no saved value)")


def _with_errors_shown(contents: bytes) -> BytesIO:
    """Drop the empty value of an ods file's error cells, which calamine would read in place of their text."""
    with ZipFile(BytesIO(contents)) as source, ZipFile(copy := BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b' office:string-value=""', b""))
    return BytesIO(copy.getvalue())


def read_workbook(contents: bytes, sheet: str | None, suffix: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each cell as text, and the cells that are numbers as those, both indexed by row from 1."""
    book = CalamineWorkbook.from_filelike(
        _with_errors_shown(contents) if suffix == ".ods" else BytesIO(contents)
    )
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"There is no sheet {sheet!r}. The sheets are {quote(book.sheet_names)}.")
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False, preserve_errors=True)
        for name in (book.sheet_names if sheet is None else [sheet])
    }
    tables = [name for name, rows in sheets.items() if sum(map(_has_number, rows[:200])) > 1] or list(sheets)[
        :1
    ]
    if len(tables) > 1:
        raise InputError(f"The sheets {quote(tables)} all hold tables. Choose one with sheet= or --sheet.")
    cells = pd.DataFrame(sheets[tables[0]], dtype=object)
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    for (row, column), text in (
        _unsaved_formulas(contents, tables[0]).items() if suffix in (".xlsx", ".xlsm") else ()
    ):
        cells.loc[row, column - 1] = text
    numbers = cells.map(lambda cell: cell if type(cell) in (int, float) else None).astype(float)
    return cells.fillna("").map(_as_text).astype("string[pyarrow]"), numbers


def _has_number(row: Sequence[object]) -> bool:
    return any(_as_text(cell).strip("<>+-% ").replace(".", "").replace(",", "").isdigit() for cell in row)


def _as_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
