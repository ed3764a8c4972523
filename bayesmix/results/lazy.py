"""Predictions for a Dask collection, which are computed only when they are asked for."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from bayesmix.arrays import Array
from bayesmix.data.scattered import blocks_of
from bayesmix.data.table import Table
from bayesmix.parallel import alone


def lazily(method: Any, data: Any, fitted: Table, tables: list[Any] | None = None) -> Any:
    """Apply `method` to each block, for a collection like the data; for a Dask DataFrame if it gives frames.

    `tables` are delayed blocks to use in place of the data's own.
    """
    if not isinstance(data, da.Array):
        blank = data._meta.reindex([0])
        blank = pd.Series([np.nan]) if blank.ndim == 1 else pd.DataFrame(np.nan, blank.index, blank.columns)
        example = _labelled(method(blank), blank.index).iloc[:0].set_axis(data._meta.index)
        if tables:
            from dask.dataframe import from_delayed

            task = dask.delayed(partial(_of_frame, method=method, example=example))
            return from_delayed(list(map(task, tables)), example, verify_meta=False)
        return data.map_partitions(partial(_of_frame, method=method, example=example), meta=example)
    example = method(np.full((1, *data.shape[1:]), np.nan))
    if isinstance(example, pd.DataFrame):
        from dask.dataframe import from_dask_array

        return lazily(
            method,
            from_dask_array(data, columns=list(fitted.columns) if data.ndim > 1 else None),
            fitted,
            tables,
        )
    task = dask.delayed(partial(_of_array, method=method, example=example))
    lengths = [length for length in data.chunks[0] if length or not tables]
    parts = [
        da.from_delayed(task(block), (length, *example.shape[1:]), example.dtype)
        for block, length in zip(tables or blocks_of(data), lengths)
    ]
    return da.concatenate(parts)


def _labelled(result: Any, index: pd.Index) -> Any:
    if isinstance(result, pd.DataFrame):
        return result
    return pd.Series(result, index) if result.ndim == 1 else pd.DataFrame(result, index)


def _of_array(block: Array, method: Any, example: Array) -> Array:
    return alone(method, block) if len(block) else example[:0]


def _of_frame(block: Any, method: Any, example: Any) -> Any:
    return _labelled(alone(method, block), block.index) if len(block) else example
