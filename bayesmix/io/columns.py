"""Which of a file's columns are measurements, and which name its rows."""

import re

import numpy as np
import pandas as pd

from bayesmix.data.checks import is_identifier
from bayesmix.data.robust import is_nines
from bayesmix.data.table import no_such_column
from bayesmix.errors import InputError
from bayesmix.io.cells import Cells

SUMMARY = r"(?i)(grand |sub-?)?(totals?|sum|averages?|avg|means?|medians?)( values?| ?\(.*\))?:?"
PERSON = r"(subject|patient|participant)[ _.]?(id|no\.?|nr\.?|number)?"
ROW_NAME = re.compile(
    rf"(?i)column_1|unnamed: 0|(sample|case|record)?[ _.]?(id|no\.?|nr\.?|#)?|barcode|{PERSON}"
)
MIN_JUDGED = 6  # rows, below which a pattern in them may be chance


def _at(column: pd.Series) -> str:
    return f"Column {column.name!r} has {column.iloc[0]!r} on {column.index.name} {column.index[0]}"


def _text(cells: Cells, name: str) -> pd.Series:
    return cells.given[name][cells.given[name].notna() & cells.numbers[name].isna()]


def _why_left_out(cells: Cells, name: str) -> str | None:
    numbers = cells.numbers[name].dropna()
    text = _text(cells, name)
    if name in cells.unwanted:
        return cells.unwanted[name]
    # A failed formula stands for a number, and is to be named.
    failed = text[:100].astype(str).str.match(r"=\.\.\. |#[A-Z/0]+[!?]$").any()
    coded = (numbers % 1).any() and numbers.nunique() > 1 and text.nunique() <= 2  # as by "ND" in an assay
    if len(text) >= len(numbers) and not (failed or coded):
        return "text" if len(text) else "empty"
    whole = len(numbers) >= MIN_JUDGED and (numbers % 1 == 0).all()
    padded = whole and cells.given[name][:1000].astype(str).str.fullmatch("00[0-9]+").any()
    named = (
        ROW_NAME.fullmatch(name)
        and (name != "column_1" or "column_2" not in cells.given)
        and cells.given.shape[1] > 1
    )
    # No measurement takes nearly every whole number in its range exactly once.
    dense = len(numbers) >= 20 and np.ptp(numbers) < 1.25 * len(numbers)
    person = re.fullmatch(PERSON, name, re.IGNORECASE)
    serial = whole and (person or ((named or padded or dense) and numbers.is_unique))
    return "an identifier" if len(numbers) and (serial or is_identifier(name, numbers.to_numpy())) else None


def identifiers(cells: Cells) -> pd.DataFrame:
    """Return the columns that name the rows, as the file has them."""
    reasons = {name: _why_left_out(cells, name) for name in cells.given}
    unique = [
        name
        for name, why in reasons.items()
        if why == "text"
        and cells.given[name].dropna().is_unique
        and 2 * cells.given[name].count() > len(cells.given)
    ]
    named = [
        name
        for name, why in reasons.items()
        if why == "an identifier"
        or (why == "text" and (ROW_NAME.fullmatch(name) or is_identifier(name, np.empty(0))))
    ]
    return cells.given[named or unique[:1]]


def _check_no_summary(cells: Cells, chosen: pd.DataFrame) -> None:
    """Refuse a row that is labelled as a summary, or one of the last that sums or averages those above it."""
    for name in cells.given:
        text = _text(cells, name).astype(str)
        labels = text[text.str.fullmatch(SUMMARY)]
        if len(labels := labels[~labels.duplicated(keep=False) | labels.str.match("(?i)sub")]):
            raise InputError(f"{_at(labels)}, so that row seems to summarise others. Delete it.")
    for place in range(max(len(chosen) - 4, MIN_JUDGED - 1), len(chosen)):
        row = chosen.iloc[place].dropna()
        above = chosen.iloc[:place][row.index]
        totals = np.allclose(row, above.sum(), 1e-3, 0) and (row.abs() > 2 * above.abs().max()).any()
        means = len(row) > 1 and (abs(row - above.mean()) <= 1e-3 * above.std()).all() and (row % 1).any()
        if totals or means:
            where = f"{chosen.index.name} {chosen.index[place]}"
            what = "totals" if totals else "means"
            raise InputError(f"A row ({where}) holds the {what} of those above it. Delete it from the file.")


def _limit(numbers: pd.Series, marked: pd.Series, side: int, notes: list[str]) -> float | None:
    """Return the one limit that covers all the cells marked as below (-1) or above (1) theirs."""
    if marked.empty:
        return None
    limit = side * (side * numbers[marked.index]).min()
    past = (side * numbers > side * limit).drop(marked.index).sum()
    if past > len(marked):
        raise InputError(
            f"{_at(marked)}, but {past} measured values lie past {limit:g}. A column takes one limit."
        )
    far = numbers[side * numbers > 10 * abs(limit)]
    if len(codes := far[far.isin(list(filter(is_nines, far.unique())))]):
        raise InputError(f"{_at(codes.map('{:g}'.format))}. If it means 'missing', give it as --missing.")
    if past or numbers[marked.index].nunique() > 1:
        notes.append(f"All values of {numbers.name} past {limit:g} are taken as censored there.")
    return float(limit)


def measurements(cells: Cells, wanted: list[str] | None) -> pd.DataFrame:
    """Return the wanted columns, or else all that hold measurements. `read_table` describes the `attrs`."""
    left_out = {name: why for name in cells.given if wanted is None and (why := _why_left_out(cells, name))}
    names = (
        [name for name in cells.given if name not in left_out]
        if wanted is None
        else list(dict.fromkeys(wanted))
    )
    described = [f"{name} ({why})" for name, why in left_out.items()]
    if unknown := [name for name in names if name not in cells.given]:
        raise no_such_column(unknown, cells.given.columns)
    if cells.given.empty:
        raise InputError("The table has no rows.")
    if not names:
        raise InputError(f"No column holds measurements: {', '.join(described)}.")
    chosen = cells.numbers[names].copy()
    limits = {}
    limit_rows = {}
    notes = list(cells.notes)
    _check_no_summary(cells, chosen)
    for name in names:
        if len(text := _text(cells, name)):
            raise InputError(
                f"{_at(text)}, which is not a number. If it means 'missing', give it as --missing."
            )
        if not isinstance((given := cells.given[name].dropna()).dtype, pd.StringDtype):
            continue
        if (percent := given.str.endswith("%")).any() and len(plain := given[~percent & (chosen[name] != 0)]):
            raise InputError(f"{_at(plain)}, among percentages. Give all its cells a percent sign, or none.")
        below = given[given.str.startswith(("<", "≤"))]
        above = given[given.str.startswith((">", "≥"))]
        low = _limit(chosen[name], below, -1, notes)
        high = _limit(chosen[name], above, 1, notes)
        if (low, high) != (None, None):
            chosen[name] = chosen[name].clip(low, high)
            limits[name] = (low, high)
            limit_rows[name] = below.index[:20].tolist(), above.index[:20].tolist()
    chosen.attrs = {"left_out": described, "notes": notes, "limits": limits} | (
        {"limit_rows": limit_rows} if limits else {}
    )
    return chosen
