"""Delimited text as a grid of cells, with every line accounted for."""

import csv
import re
from collections import Counter
from itertools import zip_longest

import pandas as pd
import pyarrow
from charset_normalizer import from_bytes

from bayesmix.errors import InputError

# Among all the encodings, a few accented letters in a table of numbers are too little to go on.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
DECIMAL_COMMAS = re.compile(r"\s*([-+]?\d+(\.\d{3})*(,\d+)?(\s+|$))+")


def _separator(lines: list[str], decimal: str | None) -> str:
    """Find the mark that cuts the most lines into equally many cells. Spaces are the last resort."""
    lines = [line for line in lines[:200] if line.strip()]
    may_be_decimal = decimal == "," or "," not in "".join(lines[:1])
    only_decimals = may_be_decimal and all(map(DECIMAL_COMMAS.fullmatch, lines[1:]))
    for marks in "\t;|" if only_decimals else "\t;|,", " ":
        shapes = [
            (mark, next(csv.reader([line.strip("\n ")], delimiter=mark, skipinitialspace=True)))
            for mark in marks
            for line in lines
        ]
        split = Counter(mark for mark, cells in shapes if len(cells) > 1)
        alike = Counter(
            (mark, len(cells)) for mark, cells in shapes if len(cells) > 1 and 2 * split[mark] > len(lines)
        )
        if alike:
            return alike.most_common(1)[0][0][0]
    return "\t"


def read_text(contents: bytes, decimal: str | None) -> pd.DataFrame:
    """Return the cells, indexed by the line on which each row starts. Cells past a row's end are NaN."""
    matches = from_bytes(contents, threshold=1, cp_isolation=ENCODINGS)
    # The matches come best first, but valid UTF-8 beyond ASCII is never chance.
    decoded = max(matches, key=lambda own: own.encoding == "utf_8" and own.multi_byte_usage > 0, default=None)
    if decoded is None:
        raise InputError("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    lines = str(decoded).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    rows = {}
    start = 1
    try:
        separator = _separator(lines, decimal)
        ended = (f"{line.rstrip(' ')}\n" for line in lines)
        reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if reader.line_num > start:
                _check_quote(
                    row, lines[start - 1 : reader.line_num], separator, start, reader.line_num == len(lines)
                )
            rows[start] = tuple(row)  # which the garbage collector need not visit
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {start} cannot be read, perhaps for a stray quote: {error}.") from None
    columns = (pyarrow.array(cells, pyarrow.large_string()) for cells in zip_longest(*rows.values()))
    grid = pd.DataFrame(
        dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), pd.Index(rows, name="line")
    )
    grid.attrs["aligned"] = separator == " "
    return grid


def _check_quote(row: list[str], lines: list[str], separator: str, start: int, last: bool) -> None:
    """Refuse a quoted cell that runs over lines which look like rows, or to the end of the file."""
    rows_inside = sum(line.count(separator) >= max(len(row) - 1, 1) for line in lines)
    if rows_inside > 1 or len(row) == 1 or (last and row[-1].endswith("\n")):
        raise InputError(
            f"The quote on line {start} would join the lines up to {start + len(lines) - 1} into one row. "
            "Remove or double it."
        )
