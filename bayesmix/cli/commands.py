"""What each command does. Each returns whether its result converged."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix import datasets
from bayesmix._utils.display import quote
from bayesmix._utils.files import check_writable, replacing
from bayesmix.data.coding import sample_column, used_columns
from bayesmix.data.table import no_such_column
from bayesmix.errors import ConvergenceWarning, InputError
from bayesmix.io.cells import NONE, Cells
from bayesmix.io.columns import identifiers, measurements
from bayesmix.io.read import read_cells, split
from bayesmix.io.write import check_format, write_labels
from bayesmix.mixture import Mixture
from bayesmix.model.statement import FLAGS, REGRESSIONS, Statement
from bayesmix.results.fit import Fit
from bayesmix.results.outcomes import Outcomes
from bayesmix.selection.select import select as select_model
from bayesmix.selection.selection import Selection

FIGURE = "{:.4g}".format
MAX_NUMBERED_LEVELS = 10  # that may stand beside levels that are words, as in 0, 1, 2 and "3+"
PICTURES = ".png", ".pdf", ".svg"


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


def _measurements(cells: Cells, wanted: list[str] | None) -> pd.DataFrame:
    """Choose the columns, and tell the user of all that the fit will not see."""
    table = measurements(cells, wanted)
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


def _mark(cells: Cells, name: str) -> pd.Series:
    """Return a column as numbers if all its cells are, and else as text."""
    given = cells.given[name]
    return cells.numbers[name] if cells.numbers[name].count() == given.count() else given.astype(object)


def _variable(cells: Cells, name: str) -> pd.Series:
    """Do as `_mark` does, but refuse a few words among numbers, which would make every value a level."""
    numbers = cells.numbers[name]
    if numbers.nunique() <= MAX_NUMBERED_LEVELS or 2 * numbers.count() < cells.given[name].count():
        return _mark(cells, name)
    return measurements(cells, [name])[name]


def _covariates(cells: Cells, model: Statement) -> pd.DataFrame | None:
    sample = sample_column(model.formulas)
    names = used_columns(model.formulas)
    columns = {name: _mark(cells, name) if name == sample else _variable(cells, name) for name in names}
    return pd.DataFrame(columns) if columns else None


def _without(cells: Cells, names: list[str]) -> Cells:
    if unknown := [name for name in names if name not in cells.given]:
        raise no_such_column(unknown[:1], cells.given.columns)
    return cells._replace(given=cells.given.drop(columns=names), numbers=cells.numbers.drop(columns=names))


def _table(options: Namespace) -> tuple[Cells, pd.DataFrame, dict[str, Any]]:
    """Return the cells that may name the rows, the columns to fit, and the other columns by their roles."""
    wanted = options.columns or (None if options.file else ["BMI", "LBM", "Bfat"])
    model = Mixture(weight_formula=options.weight_formula, loc_formula=options.loc_formula)
    marked = list(filter(None, [options.weights, options.classes, options.relate]))
    others = [*marked, *used_columns(model.formulas)]
    cells = _read(options, [*(split(wanted, ()) or []), *others])
    measured = _without(cells, others)
    chosen = split(wanted, cells.given.columns)
    if both := [name for name in chosen or () if name in others]:
        raise InputError(f"Column {quote(both)} has another role, so leave it out of --columns.")
    marks = {"covariates": _covariates(cells, model)}
    if options.weights:
        marks["weights"] = measurements(cells, [options.weights])[options.weights]
    if options.classes:
        marks["labels"] = _mark(cells, options.classes).mask(
            lambda known: known.astype(str).str.lower() == NONE
        )
    if options.relate:
        marks["outcome"] = _variable(cells, options.relate)
    return _without(cells, marked), _measurements(measured, chosen), marks


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Check the outputs before the work, so that none of it is lost."""
    taken = {path.resolve(): "the input file" for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"{path} is {taken[path.resolve()]}. Name another for this output.")
        taken[path.resolve()] = "another output"


def _write_labels(frame: pd.DataFrame, cells: Cells, fitted: pd.Index, path: Path | None) -> None:
    """Put the columns that name the rows first, so that the labels can be joined back."""
    names = identifiers(cells).drop(columns=fitted, errors="ignore")
    names = names.rename(columns=lambda name: f"given_{name}" if name in frame else name)
    write_labels(pd.concat([names, frame], axis=1), path)


def _write_plot(fit: Fit, path: Path) -> None:
    import matplotlib  # slow to import

    matplotlib.use("agg")
    from bayesmix.plots.clusters import plot_clusters

    with replacing(path) as draft:
        np.ravel(plot_clusters(fit))[0].figure.savefig(draft, dpi=150)


def _settings(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in (*FLAGS, *REGRESSIONS)} | {
        "n_subcomponents": options.subcomponents,
        "limits": False if options.no_limits else "auto",
    }


def _run(options: Namespace, work: Callable[..., Fit | Selection]) -> bool:
    _check_outputs([options.labels, options.save, options.plot], [options.file])
    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise InputError(f"The name of the plot must end in {', '.join(PICTURES)}; it is {options.plot}.")
    if options.labels:
        check_format(options.labels)
    cells, table, marks = _table(options)
    outcome = marks.pop("outcome", None)
    if outcome is not None:
        Outcomes.coded(outcome)  # so that a fault in it costs no fit
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the printed fit says it
        result = work(
            table,
            sampling_weights=options.sampling_weights,
            method=options.method,
            seed=options.seed,
            cores=options.cores,
            **marks,
            **({} if options.draws is None else {"draws": options.draws}),
        )
    best = result.best if isinstance(result, Selection) else result
    if options.save:
        best.save(options.save)
    if options.labels:
        _write_labels(best.to_frame(), cells, table.columns, options.labels)
    if options.plot:
        _write_plot(best, options.plot)
    print(best if best is result else f"{result}\n\n{best}")
    if best.model.formulas or best.model.responses:
        print(f"\nEffects, with 90% intervals:\n{best.effects().to_string(float_format=FIGURE)}")
    if outcome is not None:
        print(
            f"\n{options.relate}, with 90% intervals:\n{best.relate(outcome).to_string(float_format=FIGURE)}"
        )
    return best.diagnostics.ok and not best.fallback


def fit(options: Namespace) -> bool:
    return _run(
        options,
        Mixture(options.family, options.components, covariance=options.covariance, **_settings(options)).fit,
    )


def predict(options: Namespace) -> bool:
    from bayesmix.io.load import load

    _check_outputs([options.labels], [options.file, options.fit])
    saved = load(options.fit)
    fitted = saved.problem.table
    wanted = [str(name) for name in fitted.columns] if fitted.named else None
    others = used_columns(saved.model.formulas)
    cells = _read(options, wanted and [*wanted, *others])
    table = _measurements(_without(cells, others), wanted)
    rows = table.set_axis(fitted.columns, axis=1) if fitted.named else table
    _write_labels(
        saved.to_frame(rows, covariates=_covariates(cells, saved.model)), cells, table.columns, options.labels
    )
    return True


def select(options: Namespace) -> bool:
    grid: dict[str, Any] = {"covariances": options.covariances, "criterion": options.criterion} | _settings(
        options
    )
    if options.families:
        grid["families"] = [name for names in options.families for name in names.split(",")]
    if options.components:
        grid["n_components"] = [number for numbers in options.components for number in numbers]
    return _run(options, partial(select_model, **grid))
