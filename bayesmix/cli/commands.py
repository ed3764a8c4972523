"""What each command does. Each returns whether its result converged."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmix import datasets
from bayesmix.arrays import Array
from bayesmix.data.columns import choose_columns
from bayesmix.data.delimited import read_delimited
from bayesmix.errors import ConvergenceWarning, InputError
from bayesmix.files import check_writable, replacing
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection.select import Selection
from bayesmix.selection.select import select as select_model


def _table(options: Namespace) -> pd.DataFrame:
    if options.file is None:
        return choose_columns(datasets.load("ais"), options.columns or ["BMI", "LBM", "Bfat"])[0]
    frame, left_out = choose_columns(
        read_delimited(options.file, options.header, options.decimal), options.columns
    )
    if left_out:
        print(f"Left out: {', '.join(left_out)}. Choose others with --columns.", file=sys.stderr)
    return frame


def _check_output(path: Path | None, source: Path | None) -> None:
    """Before the work, so that none of it is lost."""
    if path is None:
        return
    check_writable(path)
    if source is not None and path.exists() and path.samefile(source):
        raise InputError(f"{path} is the input file. Name another for the output.")


def _write_labels(path: Path, membership: Array) -> None:
    frame = pd.DataFrame(membership).add_prefix("probability_")
    frame.insert(0, "label", membership.argmax(axis=1))
    with replacing(path) as draft:
        frame.to_csv(draft, index=False, float_format="%.8g")


def _run(options: Namespace, work: Callable[..., Fit | Selection]) -> bool:
    _check_output(options.labels, options.file)
    table = _table(options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the printed fit says it
        result = work(table, method=options.method, seed=options.seed, cores=options.cores)
    best = result.best if isinstance(result, Selection) else result
    if options.labels:
        _write_labels(options.labels, best.membership)
    print(best if best is result else f"{result}\n\n{best}")
    return best.diagnostics.ok and not best.fallback


def fit(options: Namespace) -> bool:
    return _run(options, Mixture(options.family, options.components, covariance=options.covariance).fit)


def select(options: Namespace) -> bool:
    grid: dict[str, Any] = {"covariances": options.covariances, "criterion": options.criterion}
    if options.families:
        grid["families"] = [name for names in options.families for name in names.split(",")]
    if options.components:
        grid["n_components"] = [number for numbers in options.components for number in numbers]
    return _run(options, partial(select_model, **grid))
