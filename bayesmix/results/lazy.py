"""Predictions for a Dask collection, which are computed only when they are asked for."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from bayesmix._utils.parallel import alone
from bayesmix.data.convert import matching
from bayesmix.data.dask import MARK, blocks_of
from bayesmix.data.supervision import with_supervision
from bayesmix.data.table import Table


def lazily(method: Any, data: Any, fitted: Table, labels: Any = None) -> Any:
    """Apply `method` to each block, for a collection like the data; for a Dask DataFrame if it gives frames.

    `labels` are the rows' known classes, as `DaskRows` holds them.
    """
    if not isinstance(data, da.Array):
        blank = data._meta.reindex([0])
        blank = pd.Series([np.nan]) if blank.ndim == 1 else pd.DataFrame(np.nan, blank.index, blank.columns)
        example = _labelled(method(blank), blank.index).iloc[:0].set_axis(data._meta.index)
        if labels is not None:
            data = (data if data.ndim == 2 else data.to_frame()).assign(**{MARK: labels})
        return data.map_partitions(
            partial(_of_frame, method=method, fitted=fitted, example=example), meta=example
        )
    example = method(np.full((1, *data.shape[1:]), np.nan))
    if isinstance(example, pd.DataFrame):
        from dask.dataframe import from_dask_array

        frame = from_dask_array(data, columns=list(fitted.columns) if data.ndim > 1 else None)
        return lazily(method, frame, fitted, labels)
    task = dask.delayed(partial(_of_array, method=method, fitted=fitted, example=example))
    blocks = blocks_of(data)
    known = [None] * len(blocks) if labels is None else labels.to_delayed()
    parts = [
        da.from_delayed(task(block, own), (length, *example.shape[1:]), example.dtype)
        for block, own, length in zip(blocks, known, data.chunks[0])
    ]
    return da.concatenate(parts)


def _labelled(result: Any, index: pd.Index) -> Any:
    if isinstance(result, pd.DataFrame):
        return result
    return pd.Series(result, index) if result.ndim == 1 else pd.DataFrame(result, index)


def _of_array(block: Any, labels: Any, method: Any, fitted: Table, example: Any) -> Any:
    if not len(block):
        return example[:0]
    return alone(method, block if labels is None else with_supervision(matching(fitted, block), None, labels))


def _of_frame(block: Any, method: Any, fitted: Table, example: Any) -> Any:
    labels = None
    if block.ndim == 2 and MARK in block:
        labels = block[MARK]
        block = block.drop(columns=MARK)
    return _labelled(_of_array(block, labels, method, fitted, example), block.index)
