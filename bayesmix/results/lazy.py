"""Predictions for a Dask collection, which are computed only when they are asked for."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from bayesmix._utils.parallel import alone
from bayesmix.data.convert import matching
from bayesmix.data.covariates import of_new_rows
from bayesmix.data.dask import (
    MARK,
    aligned,
    blocks_of,
    covariate_marks,
    is_column_of,
    is_shuffled,
    lengths_of,
    settled_block,
    with_marks,
)
from bayesmix.data.table import Table
from bayesmix.errors import FitError, InputError
from bayesmix.results.outcomes import Outcomes


def new_marks(fitted: Table, data: Any, covariates: Any) -> dict[str, Any]:
    """Return the covariates of a new collection, as `DaskRows` holds its marks."""
    formulas = fitted.coding.formulas if fitted.coding else {}
    covariates = of_new_rows(data, covariates, formulas)
    marks = covariate_marks(covariates, list(fitted.coding.frame) if fitted.coding else [], data)
    if apart := [name for name, mark in marks.items() if not is_column_of(mark, data)]:
        lengths = lengths_of(data, blocks_of(data))
        marks |= {name: aligned(marks[name], name, data, lengths) for name in apart}
    return marks


def _example(method: Any, blank: Any, fitted: Table) -> Any:
    """Apply `method` to one empty row, to learn the form of its results."""
    return method(blank, covariates=fitted.coding and fitted.coding.frame[:1].to_dict("list"))


def lazily(method: Any, data: Any, fitted: Table, marks: dict[str, Any]) -> Any:
    """Apply `method` to each block, for a collection like the data; for a Dask DataFrame if it gives frames.

    `marks` are the rows' known classes and covariates, as `DaskRows` holds them.
    """
    if not isinstance(data, da.Array):
        blank = data._meta.reindex([0])
        blank = pd.Series([np.nan]) if blank.ndim == 1 else pd.DataFrame(np.nan, blank.index, blank.columns)
        example = _labelled(_example(method, blank, fitted), blank.index).iloc[:0].set_axis(data._meta.index)
        if marks:
            columns = {MARK + name: mark for name, mark in marks.items()}
            data = (data if data.ndim == 2 else data.to_frame()).assign(**columns)
        task = partial(_of_frame, names=list(marks), method=method, fitted=fitted, example=example)
        return data.map_partitions(task, meta=example)
    example = _example(method, np.full((1, *data.shape[1:]), np.nan), fitted)
    if isinstance(example, pd.DataFrame):
        from dask.dataframe import from_dask_array

        frame = from_dask_array(data, columns=list(fitted.columns) if data.ndim > 1 else None)
        return lazily(method, frame, fitted, marks)
    task = dask.delayed(partial(_of_array, method=method, fitted=fitted, example=example))
    cut = {name: mark.to_delayed() for name, mark in marks.items()}
    parts = [
        da.from_delayed(
            task(block, {name: cut[name][at] for name in cut}), (length, *example.shape[1:]), example.dtype
        )
        for at, (block, length) in enumerate(zip(blocks_of(data), data.chunks[0]))
    ]
    return da.concatenate(parts)


def _labelled(result: Any, index: pd.Index) -> Any:
    if isinstance(result, pd.DataFrame):
        return result
    return pd.Series(result, index) if result.ndim == 1 else pd.DataFrame(result, index)


def _of_array(block: Any, marks: dict[str, Any], method: Any, fitted: Table, example: Any) -> Any:
    if not len(block):
        return example[:0]
    return alone(method, with_marks(matching(fitted, block), marks) if marks else block)


def _of_frame(block: Any, names: list[str], method: Any, fitted: Table, example: Any) -> Any:
    marks = {name: block[MARK + name] for name in names}
    rows = block.drop(columns=[MARK + name for name in names]) if names else block
    return _labelled(_of_array(rows, marks, method, fitted, example), block.index)


def blocks_with_outcome(fitted: Table, outcome: Any) -> Iterator[tuple[Table, Outcomes]]:
    """Bring here the blocks of a fitted collection, one at a time, each with its rows' outcomes."""
    whole = fitted.distributed
    if not (whole and whole.tables):
        raise FitError("This needs the Dask collection that was fitted, and a saved fit does not hold it.")
    if is_shuffled(whole.source):
        raise InputError(
            "relate needs rows in a fixed order, and Dask shuffles these. Save the table, and fit that."
        )
    mark = aligned(outcome, "outcome", whole.source, lengths_of(whole.source, blocks_of(whole.source)))
    coded, levels = Outcomes.coded(pd.Series(mark.compute()).infer_objects())
    start = 0
    for delayed in whole.tables:
        block = settled_block(delayed.compute(), fitted)
        yield block, Outcomes.of_rows(block, coded[start : start + block.n], levels)
        start += block.n
