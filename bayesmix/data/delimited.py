"""CSV and TSV files as people save them: any common separator, titles, padding and decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmix.errors import InputError

SEPARATORS = "\t;|,"  # a comma comes last, because it may be a decimal mark
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."}
NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")  # noqa: RUF001
FLOAT = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
GROUPED = {mark: rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+" for mark in ".,"}
OTHER_MARK = {".": ",", ",": "."}
FIRST_ROWS = 200  # enough to tell the layout


def _rows(text: str, separator: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The rows that are not empty, each with the number of its last line."""
    reader = csv.reader(
        (line[0] for line in re.finditer(r".+\n?|\n", text)), delimiter=separator, skipinitialspace=True
    )
    return ((reader.line_num, tuple(row)) for row in reader if "".join(row).strip())


def _first_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    return [
        (line, [cell.strip() for cell in row]) for line, row in islice(_rows(text, separator), FIRST_ROWS)
    ]


def _separator(text: str) -> str:
    for separator in SEPARATORS:
        widths = [len(row) for _, row in _first_rows(text, separator)]
        # In one column of decimal commas every row splits, but the header does not.
        lone_header = separator == "," and widths[:1] == [1] and _only_numbers(text, separator)
        if 2 * sum(width > 1 for width in widths) > len(widths) and not lone_header:
            return separator
    return SEPARATORS[0]


def _only_numbers(text: str, separator: str) -> bool:
    return all(
        len(row) <= 2 and all(re.fullmatch(r"-?\d+", cell) for cell in row)
        for _, row in _first_rows(text, separator)[1:]
    )


def _header_line(rows: list[tuple[int, list[str]]]) -> int:
    """The last line of names before the numbers start."""
    filled = [sum(map(bool, row)) for _, row in rows]
    usual = Counter(filled[len(filled) // 2 :]).most_common(1)[0][0]
    header = None
    for (line, row), count in zip(rows, filled):
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in row)
        if header is not None and numbers:
            return header
        if count >= max(usual - 1, min(usual, 2)) and header is None:
            if numbers:
                raise InputError(
                    f"Line {line} has numbers where column names are expected. If it is the header, give "
                    f"--header {line}; if there is none, give --header 0."
                )
            header = line
    if header is None:
        raise InputError("No line names all the columns. Give the header's line with --header.")
    return header


def _decimal_mark(cells: pd.DataFrame) -> str:
    """From the numbers that can be read in one way only."""
    evidence: dict[str, str] = {}
    unclear = None
    for _, column in cells.items():
        numbers = column[column.str.fullmatch(NUMBER.pattern, na=False)]
        if 2 * len(numbers) < column.count():
            continue
        for mark in ".,":
            if mark in evidence:
                continue
            marked = numbers[numbers.str.contains(mark, regex=False)]
            marked = marked[marked.str.contains(rf"\{mark}[^.,]*$")]
            clear = marked[~marked.str.fullmatch(GROUPED[mark]) & (marked.str.count(rf"\{mark}") == 1)]
            if len(clear):
                evidence.setdefault(mark, f"{clear.iloc[0]!r} on line {clear.index[0]}")
            elif len(marked) and mark == ",":
                unclear = f"{marked.iloc[0]!r} on line {marked.index[0]}"
    if len(evidence) == 2:
        raise InputError(f"The file mixes decimal marks: {' and '.join(evidence.values())}. Use one.")
    if unclear and not evidence:
        raise InputError(
            f"The comma in {unclear} may mark decimals or thousands. Give --decimal , or --decimal ."
        )
    return next(iter(evidence), ".")


def _as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """Floats if every cell is a number; else a mix of floats and the text that is not."""
    text = column.str.replace("−", "-")  # noqa: RUF001
    grouped = text.str.fullmatch(GROUPED[OTHER_MARK[decimal]] + rf"(?:\{decimal}\d*)?", na=False)
    text = text.mask(grouped, text.str.replace(OTHER_MARK[decimal], ""))
    readable = text.mask(text.str.contains(OTHER_MARK[decimal], regex=False, na=False))
    readable = readable.str.replace(decimal, ".")
    numbers = readable.where(readable.str.fullmatch(FLOAT, na=False)).astype("float64[pyarrow]").astype(float)
    unread = numbers.isna() & column.notna()
    return numbers.astype(object).mask(unread, column) if unread.any() else numbers


def read_delimited(path: Path, header: int | None = None, decimal: str | None = None) -> pd.DataFrame:
    """The table, indexed by line. `header` is the line of the names, from 1, or 0 for none."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    return from_text(text, path, header, decimal)


def from_text(text: str, path: Path, header: int | None, decimal: str | None) -> pd.DataFrame:
    try:
        separator = _separator(text)
        if not (first := _first_rows(text, separator)):
            raise InputError(f"{path} is empty.")
        header = _header_line(first) if header is None else header
        rows = {line: row for line, row in _rows(text, separator) if line >= header}
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from None
    if header and header not in rows:
        raise InputError(f"Line {header} is empty, so it cannot be the header.")
    names = [name.strip() for name in rows.pop(header, [])]
    width = max(map(len, [names, *rows.values()]))
    columns = {j: [row[j] if j < len(row) else "" for row in rows.values()] for j in range(width)}
    cells = pd.DataFrame(columns, index=pd.Index(np.fromiter(rows, int), name="line"), dtype="str")
    cells = cells.apply(lambda column: (text := column.str.strip()).mask(text.str.lower().isin(MISSING)))
    if header and (extra := cells.iloc[:, len(names) :].notna().any(axis=1)).any():
        raise InputError(f"Line {extra.idxmax()} has more cells than the header on line {header} has names.")
    names += [""] * (width - len(names))
    kept = [j for j in range(width) if names[j] or cells[j].notna().any()]
    cells = cells[kept]
    decimal = decimal or _decimal_mark(cells)
    numbers = pd.DataFrame({j: _as_numbers(cells[j], decimal) for j in kept}, index=cells.index)
    frame = numbers.set_axis([names[j] or f"column_{j + 1}" for j in kept], axis=1)
    lines = text.split("\n")
    between = pd.RangeIndex(min(rows, default=0), max(rows, default=0)).difference(frame.index)
    frame.attrs["empty_lines"] = [line for line in between if not lines[line - 1].strip(f'{separator} "')]
    return frame
