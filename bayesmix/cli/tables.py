"""A file's cells as the table to fit, and as the columns that have other roles."""

import sys
from argparse import Namespace
from typing import Any
from unicodedata import normalize

import pandas as pd

from bayesmix import datasets
from bayesmix._utils.display import quote
from bayesmix.data.coding import sample_column, used_columns
from bayesmix.data.kinds import DISCRETE
from bayesmix.data.table import no_such_column
from bayesmix.errors import InputError
from bayesmix.io.cells import NONE, Cells
from bayesmix.io.columns import identifiers, measurements
from bayesmix.io.read import read_cells, split
from bayesmix.io.write import check_format
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit

MAX_NUMBERED_LEVELS = 10  # that may stand beside levels that are words, as in 0, 1, 2 and "3+"


def by_column(option: str, given: list[str]) -> Any:
    """Read ``NAME=VALUE`` for each of some columns, or one value for all."""
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    if alone := [each for each in given if "=" not in each]:
        raise InputError(f"{option} takes one word, or pairs such as NAME={alone[0]}.")
    return {name: value for name, _, value in (each.rpartition("=") for each in given)}


def _read(options: Namespace, wanted: list[str] | None) -> Cells:
    if options.file is None:
        athletes = datasets.load("ais")
        return Cells(athletes, athletes.apply(pd.to_numeric, errors="coerce"), [], {})
    layout = {
        name: getattr(options, name) for name in ("header", "decimal", "missing", "sheet", "compensate")
    }
    cells = read_cells(options.file, wanted, **layout)
    if options.labels:
        check_format(options.labels, len(cells.given))
    return cells


def _without(cells: Cells, names: list[str]) -> Cells:
    if unknown := [name for name in names if name not in cells.given]:
        raise no_such_column(unknown[:1], cells.given.columns)
    return cells._replace(given=cells.given.drop(columns=names), numbers=cells.numbers.drop(columns=names))


def _text(cells: Cells, name: str) -> pd.Series:
    given = cells.given[name]
    if given.dtype == "category":
        return given
    levels = {level: normalize("NFC", level) for level in given.unique() if isinstance(level, str)}
    spellings: dict[str, str] = {}
    for level in dict.fromkeys(levels.values()):
        first = spellings.setdefault(normalize("NFKC", level).casefold().rstrip("."), level)
        if first != level:
            print(
                f"Column {name!r} has both {first!r} and {level!r}, which are taken to differ.",
                file=sys.stderr,
            )
    return given.astype(object).replace({old: new for old, new in levels.items() if old != new})


def _mark(cells: Cells, name: str) -> pd.Series:
    """Return a column as numbers if all its cells are, and else as text."""
    return (
        cells.numbers[name]
        if cells.numbers[name].count() == cells.given[name].count()
        else _text(cells, name)
    )


def _sample(cells: Cells, name: str) -> pd.Series:
    """Names such as 1.1 and 1.10 are no numbers."""
    return (
        _mark(cells, name)
        if cells.numbers[name].nunique() == cells.given[name].nunique()
        else _text(cells, name)
    )


def _holds_words(cells: Cells, name: str) -> bool:
    """A few words among many numbers are slips, which would else make every value a level."""
    numbers = cells.numbers[name]
    count = cells.given[name].count()
    return numbers.count() < count and (
        numbers.nunique() <= MAX_NUMBERED_LEVELS or 2 * numbers.count() < count
    )


def _variable(cells: Cells, name: str) -> pd.Series:
    return _text(cells, name) if _holds_words(cells, name) else measurements(cells, [name])[name]


def _table(cells: Cells, wanted: list[str] | None, words: list[str]) -> pd.DataFrame:
    """Choose the columns, of which `words` are text, and tell the user of all that the fit will not see."""
    numeric = _without(cells, words)
    names = wanted and [name for name in wanted if name not in words]
    if words and (
        names == [] or numeric.numbers.drop(columns=identifiers(numeric).columns).isna().all(axis=None)
    ):
        table = pd.DataFrame(index=cells.given.index)
        table.attrs = {"notes": cells.notes, "left_out": [] if wanted else list(numeric.given)}
    else:
        table = measurements(numeric, names)
    table = table.assign(**{name: _text(cells, name) for name in words})
    table = table[list(dict.fromkeys(wanted or [name for name in cells.given if name in table]))]
    notes = list(table.attrs["notes"])
    if table.attrs["left_out"]:
        notes.append(f"Left out: {', '.join(table.attrs['left_out'])}. Choose others with --columns.")
    if len(empty := table.index[table.isna().all(axis=1)]):
        notes.append(
            f"No values, so its probabilities are the mixture's weights: {table.index.name} {quote(empty)}."
        )
    for note in notes:
        print(note, file=sys.stderr)
    return table


def _fitted_words(cells: Cells, wanted: list[str] | None, kinds: Any) -> list[str]:
    """List the columns of text that are fitted. Each must be named, or have a kind that is."""
    if isinstance(kinds, dict):
        _without(cells, list(kinds))
        named = [name for name in cells.given if kinds.get(name) in DISCRETE and name in (wanted or kinds)]
        named += [name for name in wanted or () if name in cells.given and not cells.numbers[name].count()]
    else:
        named = (
            (wanted or list(cells.given.drop(columns=identifiers(cells).columns)))
            if kinds in DISCRETE
            else []
        )
    return [name for name in dict.fromkeys(named) if name in cells.given and _holds_words(cells, name)]


def to_fit(options: Namespace) -> tuple[Cells, pd.DataFrame, dict[str, Any]]:
    """Return the cells that may name the rows, the columns to fit, and the other columns by their roles."""
    wanted = options.columns or (None if options.file else ["BMI", "LBM", "Bfat"])
    formulas = Mixture(weight_formula=options.weight_formula, loc_formula=options.loc_formula).formulas
    marked = list(filter(None, [options.weights, options.classes, options.relate]))
    others = [*marked, *used_columns(formulas)]
    cells = _read(options, [*(split(wanted, ()) or []), *others])
    fitted = _without(cells, others)
    chosen = split(wanted, cells.given.columns)
    if both := [name for name in chosen or () if name in others]:
        raise InputError(f"Column {quote(both)} has another role, so leave it out of --columns.")
    marks: dict[str, Any] = {}
    if formulas:
        reader = {sample_column(formulas): _sample}
        columns = {name: reader.get(name, _variable)(cells, name) for name in used_columns(formulas)}
        marks["covariates"] = pd.DataFrame(columns)
    if options.weights:
        marks["weights"] = measurements(cells, [options.weights])[options.weights]
    if options.classes:
        marks["labels"] = (
            _mark(cells, options.classes)
            .astype(object)
            .mask(lambda known: known.astype(str).str.lower() == NONE)
            .infer_objects()
        )
    if options.relate:
        marks["outcome"] = _variable(cells, options.relate)
    words = _fitted_words(fitted, chosen, by_column("--kinds", options.kinds))
    return _without(cells, marked), _table(fitted, chosen, words), marks


def _are_words(levels: Any) -> bool:
    return any(isinstance(level, str) for level in levels)


def to_predict(options: Namespace, fit: Fit) -> tuple[Cells, pd.DataFrame, pd.DataFrame | None]:
    """Return the cells, the fitted columns and any covariates. What was fitted as text is read as text."""
    fitted = fit.table
    wanted = [str(name) for name in fitted.all_columns] if fitted.named else None
    frame = fitted.coding.frame if fitted.coding else pd.DataFrame()
    cells = _read(options, wanted and [*wanted, *frame])
    words = (
        [str(item.name) for item in fitted.schema.items if _are_words(item.levels)]
        if fitted.schema and wanted
        else []
    )
    table = _table(_without(cells, list(frame)), wanted, words)
    covariates = {
        name: _text(cells, name)
        if column.dtype == "category" and _are_words(column.cat.categories)
        else measurements(cells, [name])[name]
        for name, column in frame.items()
    }
    return cells, table, pd.DataFrame(covariates) if covariates else None
