"""From a grid of cells as people lay it out, to named columns of numbers."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from bayesmix._utils.display import quote
from bayesmix.errors import InputError

NONE = "none"
MISSING = ["", "na", "n/a", "#n/a", "nan", "null", NONE, "-", "?", "."]
CURRENCIES = "$€£¥₹"
ORNAMENT = rf"^[<>≤≥]=?\s*|\s*%$|\s*[{CURRENCIES}]\s*"
NUMERAL = r"[-+]?(?:[0-9][0-9.,' \x{a0}\x{202f}]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
FLOAT = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
SPOILT = r"#|=\.\.\. |[-+]?[0-9.,]+\W*$"  # an error cell, a formula without a value, or a flagged number
THOUSANDS = {".": r"[,' \x{a0}\x{202f}]", ",": r"[.' \x{a0}\x{202f}]"}  # by the decimal mark


class Cells(NamedTuple):
    given: pd.DataFrame  # as the file has them, but NaN where missing
    numbers: pd.DataFrame  # NaN where a cell is no number
    notes: list[str]  # on each line that is not a row
    unwanted: dict[str, str]  # columns that the format shows to be no measurements, and why


def _header(grid: pd.DataFrame, numerals: pd.Series, missing: Collection[str]) -> int:
    """Find the fullest line without numbers above the data: the first such line in the last block of them."""
    cells = _where(grid != "")
    filled = cells.sum(axis=1)
    if cells[0].mean() > 0.5:  # row names have no name above them
        filled += ~cells[0] & cells.iloc[:, 1:].all(axis=1)
    unmeasured = grid.isin(["NA", "NaN", "nan", *missing]).any(axis=1) & (grid.index > grid.index[0])
    usual, usual_numerals = (counts[len(counts) // 2 :].mode()[0] for counts in (filled, numerals))
    least = max(usual - 1, min(usual, 2))
    above = ~((filled >= least) & (numerals >= max(usual_numerals / 2, 1))).cummax()
    block = (filled.index.diff() != 1).cumsum()
    lines = [
        (count, own, -line)
        for line, count, own in zip(filled.index, filled, block)
        if above[line] and not numerals[line] and not unmeasured[line]
    ]
    if not lines or max(lines)[0] < least:
        line = above.idxmin()
        raise InputError(
            f"No column names stand above the numbers on {filled.index.name} {line}. If that is the header, "
            f"give --header {line}; if there is none, give --header 0. In Python the argument is header=."
        )
    rivals = [-line for *alike, line in lines if tuple(alike) == max(lines)[:2]]
    # In a table of words, the rows repeat one another's levels, and the names stand alone.
    repeats = (
        grid.loc[rivals].apply(lambda column: column.duplicated(keep=False) & (column != "")).any(axis=1)
    )
    if len(rivals) > 2 and (repeats.iloc[0] or not repeats.iloc[1:].all()):  # more than names and units
        raise InputError(
            f"Any {filled.index.name} of {quote(rivals)} may be the header. Give it as --header."
        )
    return rivals[0]


def _decimal_mark(numerals: pd.DataFrame) -> str:
    """Tell it from the numbers that can be read in one way only."""
    evidence = {}
    doubt = ""
    for _, column in numerals.items():
        for mark, other in ".,", ",.":
            groups = rf"[-+]?[1-9][0-9]{{0,2}}(?:\{mark}[0-9]{{3}})+"
            marked = column[column.str.fullmatch(rf"(?:[^{mark}]*\{mark}[^.,]*|{groups})", na=False)]
            grouped = marked.str.fullmatch(groups)
            for meaning, found in (mark, marked[~grouped]), (other, marked[grouped & (marked.str.len() > 8)]):
                if len(found):
                    evidence[meaning] = f"{found.iloc[0]!r} on {found.index.name} {found.index[0]}"
            if len(marked) and (mark == "," or len(marked) < column.count()):
                doubt = f"{marked.iloc[0]!r} on {marked.index.name} {marked.index[0]}"
    if len(evidence) == 2:
        raise InputError(f"The file mixes decimal marks: {' and '.join(evidence.values())}. Use one.")
    if doubt and not evidence:
        raise InputError(
            f"The mark in {doubt} may be for decimals or thousands. Give --decimal , or --decimal ."
        )
    return next(iter(evidence), ".")


def _without_ornaments(column: pd.Series) -> pd.Series:
    adorned = column.str.contains(f"[<>≤≥%{CURRENCIES}\u2212]", na=False)
    return column.mask(
        adorned, column[adorned].str.replace(ORNAMENT, "", regex=True).str.replace("\u2212", "-")
    )


def _as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    grouped = column.str.fullmatch(
        rf"[-+]?[1-9][0-9]{{0,2}}(?:{THOUSANDS[decimal]}[0-9]{{3}})+(?:\{decimal}[0-9]*)?"
    )
    column = column.mask(grouped, column[grouped].str.replace(THOUSANDS[decimal], "", regex=True))
    if decimal == ",":
        column = column.str.replace(".", "?").str.replace(",", ".")
    return column.where(column.str.fullmatch(FLOAT)).astype("float64[pyarrow]").astype(float)


def _are_row_names(first: pd.Series, others: int) -> bool:
    """Ask for distinct words or whole numbers, which before a lone column must count the rows."""
    numbers = pd.to_numeric(first.astype(object), errors="coerce").dropna()
    plausible = numbers.empty or ((numbers.diff().dropna() == 1) if others == 1 else (numbers % 1 == 0)).all()
    return first.is_unique and bool(plausible)


def _names(header: list[str] | None, body: pd.DataFrame, aligned: bool) -> list[str]:
    """Name every column, and refuse rows that do not fit the header."""
    names = header or [""] * body.shape[1]
    widths = body.notna().sum(axis=1)
    if (
        len(body)
        and (widths == len(names) + 1).all()
        and (body[len(names)] != "").any()
        and _are_row_names(body[0], len(names))
    ):
        names = ["", *names]  # R writes no name above its row names
    wrong = (widths != len(names)) if aligned else _where(body.iloc[:, len(names) :] != "").any(axis=1)
    if wrong.any():
        count = "more" if widths[wrong.idxmax()] > len(names) else "fewer"
        raise InputError(
            f"Line {wrong.idxmax()} has {count} cells than the table has columns ({len(names)})."
        )
    return names


def _where(test: pd.DataFrame) -> pd.DataFrame:
    return test.fillna(False).astype(bool)


def _asides(grid: pd.DataFrame, given: pd.DataFrame, numeric: pd.Series, numerals: pd.Series) -> pd.Series:
    """Mark the lines under the header that are units before any number, or short notes after the last."""
    present = given.notna()
    named = present.loc[:, ~numeric & (present.mean() > 0.5)].any(axis=1)
    dashes = _where(grid.loc[:, numeric] == "-").any(axis=1)
    units = (numerals.cumsum() == 0) & (present.loc[:, numeric].any(axis=1) | (dashes & ~named))
    notes = (numerals.cumsum() == numerals.sum()) & (numerals == 0) & (_where(grid != "").sum(axis=1) == 1)
    asides = (units | (notes & present.any(axis=1))) & numeric.any()
    for line, cells in given[asides].iterrows():
        only_a_name = (
            cells[numeric].isna().all() and cells.str.fullmatch(r"\S*[^\s`~*=_-]\S*", na=False).any()
        )
        asides[line] = not (cells[numeric].str.match(SPOILT, na=False).any() or (notes[line] and only_a_name))
    return asides


def tabulate(
    grid: pd.DataFrame,
    typed: pd.DataFrame | None,
    header: int | None,
    decimal: str | None,
    missing: Collection[str],
) -> Cells:
    """Read a grid of text. `typed` has the cells that a workbook holds as numbers, which are not parsed."""
    lines = grid.index
    aligned = grid.attrs.pop("aligned", False)
    grid = grid.apply(lambda column: column.str.strip())
    filled = _where(grid != "").sum(axis=1)
    grid = grid[filled > 0]
    filled = filled[filled > 0]
    if grid.empty:
        raise InputError("The file is empty.")
    given = grid.apply(lambda column: column.mask(column.str.lower().isin(MISSING) | column.isin(missing)))
    bare = given.apply(_without_ornaments)
    is_numeral = _where(bare.apply(lambda column: column.str.fullmatch(NUMERAL)))
    numerals = is_numeral.sum(axis=1)
    header = _header(grid.iloc[:200], numerals.iloc[:200], missing) if header is None else header
    if header and header not in grid.index:
        raise InputError(f"{lines.name.capitalize()} {header} is empty, so it cannot be the header.")

    body = slice(header + 1, None)
    numeric = is_numeral.loc[body].sum() > given.loc[body].count() / 2
    asides = _asides(grid.loc[body], given.loc[body], numeric, numerals.loc[body])
    rows = asides.index[~asides]
    names = _names(grid.loc[header].dropna().tolist() if header else None, grid.loc[rows], aligned)
    kept = [j for j, name in enumerate(names) if name or given.loc[rows, j].notna().any()]
    given = given.loc[rows, kept]
    bare = bare.loc[rows, kept]
    typed = None if typed is None else typed.loc[rows, kept].where(given.notna())
    bare = bare if typed is None else bare.where(typed.isna())
    decimal = decimal or _decimal_mark(bare.where(is_numeral).loc[:, numeric[kept]])
    numbers = pd.DataFrame({j: _as_numbers(bare[j].fillna(""), decimal) for j in kept}, rows)
    numbers = numbers if typed is None else numbers.fillna(typed)
    for j in given.columns[~numeric[kept] & given.notna().any()]:  # among words, "none" is a level
        written = grid.loc[rows, j]
        given[j] = given[j].fillna(written.where((written.str.lower() == NONE) & ~written.isin(missing)))
    given.columns = numbers.columns = pd.Index([names[j] or f"column_{j + 1}" for j in kept])
    skipped = {
        f"above or below the table: {lines.name}": grid.index.difference(rows).difference([header]),
        f"and given no label: the empty {lines.name}": lines[
            (lines > rows.min()) & (lines < rows.max())
        ].difference(rows),
    }
    return Cells(
        given, numbers, [f"Skipped, {why} {quote(at)}." for why, at in skipped.items() if len(at)], {}
    )
