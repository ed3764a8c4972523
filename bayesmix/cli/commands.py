"""What each command does. Each returns whether its result converged."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix import datasets
from bayesmix.data.columns import choose_columns
from bayesmix.data.readers import read_cells
from bayesmix.data.table import as_table, no_such_column, quote
from bayesmix.errors import ConvergenceWarning, InputError
from bayesmix.files import check_writable, replacing
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection.select import Selection
from bayesmix.selection.select import select as select_model

PICTURES = ".png", ".pdf", ".svg"


def _as_typed(column: pd.Series) -> pd.Series:
    """Among text, a number is a name too."""
    if column.dtype != object:
        return column
    return column.map(lambda cell: f"{cell:.15g}" if isinstance(cell, float) else cell, na_action="ignore")


def _read(options: Namespace) -> pd.DataFrame:
    frame = read_cells(options.file, options.header, options.decimal)
    if skipped := frame.attrs.pop("empty_lines", None):
        print(f"Skipped, and given no label: the empty line {quote(skipped)}.", file=sys.stderr)
    return frame


def _note_rows_without_values(frame: pd.DataFrame) -> None:
    if len(empty := frame.index[frame.isna().all(axis=1)]):
        where = f"{frame.index.name or 'row'} {quote(empty)}"
        print(f"No values, so its probabilities are the mixture's weights: {where}.", file=sys.stderr)


def _table(options: Namespace) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The columns to fit, and the weights and the labels."""
    frame = _read(options) if options.file else datasets.load("ais")
    marks = {
        name: column
        for name, column in {"weights": options.weights, "labels": options.classes}.items()
        if column
    }
    if unknown := [column for column in marks.values() if column not in frame]:
        raise no_such_column(unknown[:1], frame.columns)
    wanted = options.columns or (None if options.file else ["BMI", "LBM", "Bfat"])
    chosen, left_out = choose_columns(frame.drop(columns=list(marks.values())), wanted)
    if left_out:
        print(f"Left out: {', '.join(left_out)}. Choose others with --columns.", file=sys.stderr)
    _note_rows_without_values(chosen)
    return chosen.astype(float), {name: _as_typed(frame[column]) for name, column in marks.items()}


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before the work, so that none of it is lost."""
    taken = {path.resolve(): "the input file" for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"{path} is {taken[path.resolve()]}. Name another for this output.")
        taken[path.resolve()] = "another output"


def _write_labels(frame: pd.DataFrame, path: Path | None) -> None:
    # A spreadsheet would run a class's name as a formula.
    frame["label"] = frame["label"].map(
        lambda name: f"'{name}" if isinstance(name, str) and name[:1] in "=+-@\t\r" else name
    )
    with replacing(path) if path else nullcontext(sys.stdout) as target:
        frame.to_csv(target, index=False, float_format="%.8g")


def _write_plot(fit: Fit, path: Path) -> None:
    import matplotlib  # slow to import

    matplotlib.use("agg")
    from bayesmix.plots.clusters import plot_clusters

    with replacing(path) as draft:
        np.ravel(plot_clusters(fit))[0].figure.savefig(draft, dpi=150)


def _settings(options: Namespace) -> dict[str, Any]:
    flags = {name: getattr(options, name) for name in ("noise", "equal_weights", "tied_shape")}
    return flags | {
        "n_subcomponents": options.subcomponents,
        "limits": False if options.no_limits else "auto",
    }


def _run(options: Namespace, work: Callable[..., Fit | Selection]) -> bool:
    _check_outputs([options.labels, options.save, options.plot], [options.file])
    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise InputError(f"The name of the plot must end in {', '.join(PICTURES)}; it is {options.plot}.")
    table, marks = _table(options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the printed fit says it
        result = work(
            table,
            sampling_weights=options.sampling_weights,
            method=options.method,
            seed=options.seed,
            cores=options.cores,
            **marks,
        )
    best = result.best if isinstance(result, Selection) else result
    if options.save:
        best.save(options.save)
    if options.labels:
        _write_labels(best.to_frame(), options.labels)
    if options.plot:
        _write_plot(best, options.plot)
    print(best if best is result else f"{result}\n\n{best}")
    return best.diagnostics.ok and not best.fallback


def fit(options: Namespace) -> bool:
    return _run(
        options,
        Mixture(options.family, options.components, covariance=options.covariance, **_settings(options)).fit,
    )


def predict(options: Namespace) -> bool:
    from bayesmix.storage import load

    _check_outputs([options.labels], [options.file, options.fit])
    saved, frame = load(options.fit), _read(options)
    named = saved.problem.table.named
    chosen = choose_columns(frame, [str(name) for name in saved.problem.table.columns] if named else None)[0]
    _note_rows_without_values(chosen)
    _write_labels(saved.to_frame(as_table(chosen.astype(float)).values), options.labels)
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
