"""What each command does. Each returns whether its result converged."""

import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.files import check_writable, replacing
from bayesmix.cli import tables
from bayesmix.errors import ConvergenceWarning, InputError
from bayesmix.io.cells import Cells
from bayesmix.io.columns import identifiers
from bayesmix.io.write import check_format, write_labels
from bayesmix.mixture import Mixture
from bayesmix.model.statement import FLAGS, REGRESSIONS
from bayesmix.results.fit import Fit
from bayesmix.results.outcomes import Outcomes
from bayesmix.selection.select import select as select_model
from bayesmix.selection.selection import Selection

FIGURE = "{:.4g}".format
PICTURES = ".png", ".pdf", ".svg"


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
    from bayesmix.plots.items import plot_probabilities

    with replacing(path) as draft:
        np.ravel((plot_clusters if fit.table.p else plot_probabilities)(fit))[0].figure.savefig(
            draft, dpi=150
        )


def _settings(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in (*FLAGS, *REGRESSIONS)} | {
        "n_subcomponents": options.subcomponents,
        "n_traits": options.traits,
        "n_skews": options.skews,
        "sparse": options.sparse,
        "columns": tables.by_column("--kinds", options.kinds) or "auto",
        **({"transform": tables.by_column("--transform", options.transform)} if options.transform else {}),
        "limits": False if options.no_limits else "auto",
    }


def _run(options: Namespace, work: Callable[..., Fit | Selection]) -> bool:
    _check_outputs([options.labels, options.save, options.plot], [options.file])
    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise InputError(f"The name of the plot must end in {', '.join(PICTURES)}; it is {options.plot}.")
    if options.labels:
        check_format(options.labels)
    cells, table, marks = tables.to_fit(options)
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
    cells, table, covariates = tables.to_predict(options, saved)
    rows = table.set_axis(saved.table.all_columns, axis=1) if saved.table.named else table
    _write_labels(saved.to_frame(rows, covariates=covariates), cells, table.columns, options.labels)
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
