"""From a Dask collection to a table: a sample that stays here, and `DaskRows` that stay on the workers."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.utils import key_split

from bayesmix._utils.arrays import Array
from bayesmix._utils.display import quote
from bayesmix.data.coding import MAX_SAMPLES, MAX_TERMS
from bayesmix.data.columns import like_fitted
from bayesmix.data.convert import as_given, is_dask
from bayesmix.data.covariates import covariate_frame, matched
from bayesmix.data.dask_rows import DaskRows
from bayesmix.data.design import NO_DESIGN
from bayesmix.data.kinds import MAX_LEVELS, Item, Words
from bayesmix.data.rows import Rows
from bayesmix.data.supervision import Supervision, reweighted, weight_totals, with_supervision
from bayesmix.data.table import Heap, Table, is_copy
from bayesmix.errors import InputError

SAMPLE_SIZES = 5000, 50_000  # the least and the most; between them, a quarter of the rows
EACH_CLASS = 50  # rows that the sample has of every known class
SHUFFLE = re.compile("shuffle|p2p|hash.?join")  # in the names of the tasks that move rows between blocks
MARK = "bayesmix: "  # starts the name of a column that holds weights, labels or a covariate
COVARIATE = "the covariate "  # starts the name of such a mark


def blocks_of(data: Any) -> list[Any]:
    """Return delayed runs of whole rows."""
    if not isinstance(data, da.Array):
        return list(data.to_delayed())
    if data.ndim not in (1, 2):
        raise InputError(f"The data must be a table of shape (n,) or (n, p), not {data.shape}.")
    return list(
        (data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data).to_delayed().ravel()
    )


def lengths_of(data: Any, blocks: list[Any]) -> Array:
    known = isinstance(data, da.Array) and not np.isnan(data.shape[0])
    return np.array(data.chunks[0] if known else dask.compute(*map(dask.delayed(len), blocks)))


def is_shuffled(collection: Any) -> bool:
    """Tell whether the order of its rows may change from one computation to the next."""
    if not is_dask(collection):
        return False
    graph = collection.dask if isinstance(collection, da.Array) else collection.optimize().dask
    return any(SHUFFLE.search(key_split(key)) for key in graph)


def is_column_of(column: Any, data: Any) -> bool:
    if not all(is_dask(each) and not isinstance(each, da.Array) for each in (column, data)):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return column.ndim == 1 and are_co_aligned(data.expr, column.expr)


def _joined(data: Any, marks: dict[str, Any]) -> tuple[list[Any], dict[str, list[Any]]]:
    """Cut the data into blocks, with those of the marks that are columns of the same Dask table.

    Two graphs may shuffle the rows differently, so such columns go through one graph with the data.
    """
    columns = {name: column for name, column in marks.items() if is_column_of(column, data)}
    if not columns:
        return blocks_of(data), {}
    frame = data if data.ndim == 2 else data.to_frame()
    blocks = frame.assign(**{MARK + name: column for name, column in columns.items()}).to_delayed()
    own = list(frame.columns) if data.ndim == 2 else frame.columns[0]
    return [block[own] for block in blocks], {
        name: [block[MARK + name] for block in blocks] for name in columns
    }


def aligned(marks: Any, name: str, data: Any, lengths: Array) -> da.Array:
    """Cut a mark as the rows are."""
    if isinstance(marks, pd.Series):  # whose index Dask may have sorted the rows by
        raise InputError(
            f"Give {name} as a column of the Dask table, or as an array in the order of its rows."
        )
    if is_shuffled(data) or is_shuffled(marks):
        raise InputError(
            f"The rows of a Dask table that is sorted, merged or shuffled have no fixed order, so {name} "
            f"cannot be matched by position. Give the table, and {name} as one of its columns."
        )
    if not is_dask(marks):
        marks = da.from_array(np.asarray(marks), chunks=-1, name=False)
    elif not isinstance(marks, da.Array):
        marks = (marks if marks.dtype.kind in "fiub" else marks.astype(object)).to_dask_array()
    marks = marks.compute_chunk_sizes() if np.isnan(marks.shape).any() else marks
    if marks.shape != (lengths.sum(),):
        raise InputError(
            f"{name} must have one entry for each of the {lengths.sum()} rows, not the shape {marks.shape}."
        )
    return marks.rechunk((tuple(lengths.tolist()),))


def covariate_marks(covariates: Any, names: list[str], data: Any) -> dict[str, Any]:
    """Return each of these covariates as a mark of a collection."""
    if not names:
        return {}
    if not (isinstance(covariates, Mapping) or is_dask(covariates)):
        covariates = covariate_frame(covariates)
    if getattr(covariates, "ndim", 2) == 1:
        covariates = {covariates.name: covariates}
    known = covariates if isinstance(covariates, Mapping) else getattr(covariates, "columns", ())
    if absent := [name for name in names if name not in known]:
        raise InputError(f"The covariates lack the column {quote(absent)}.")
    by_position = isinstance(data, da.Array) and isinstance(covariates, pd.DataFrame)
    return {
        COVARIATE + name: covariates[name].to_numpy() if by_position else covariates[name] for name in names
    }


def with_marks(table: Table, marks: dict[str, Any]) -> Table:
    """Attach the blocks of marks to the table of their rows."""
    table = with_supervision(table, marks.get("weights"), marks.get("labels"))
    columns = {
        name.removeprefix(COVARIATE): pd.Series(mark).array
        for name, mark in marks.items()
        if name.startswith(COVARIATE)
    }
    return replace(table, covariates=matched(table, columns)) if columns else table


def _table(block: Any, marks: dict[str, Any], first: int) -> Table:
    if isinstance(block, np.ndarray):  # so that an error names the row by its place in the whole
        table = replace(
            as_given(pd.DataFrame(block, pd.RangeIndex(first, first + len(block)))), form="matrix"
        )
        table = replace(table, form="vector") if block.ndim == 1 else table
    else:
        table = as_given(block)
    return with_marks(table, marks)


def _may_be_discrete(column: Array) -> bool:
    some = column[:1000]
    return (
        len(pd.unique(some)) <= MAX_LEVELS and len(pd.unique(column)) <= min(MAX_LEVELS, len(column) / 2) + 1
    )


def _telling_rows(column: pd.Series) -> Array:
    """Choose the rows that a covariate's coding must see: its extremes, its gaps and each of its levels."""
    codes, levels = pd.factorize(column, sort=True)
    measured = column.dtype.kind == "f" and len(levels) > MAX_TERMS and (levels % 1).any()
    if measured or len(levels) > MAX_SAMPLES:
        return np.array([codes.argmin(), codes.argmax()])
    return np.unique(codes, return_index=True)[1]


def _survey(table: Table, share: float) -> tuple[Table, Array, Array]:
    """Return a sample of a block, its least and greatest values, and its `weight_totals`."""
    rng = np.random.default_rng(table.n)
    scored = table.values[table.scored]
    chosen = [np.flatnonzero(rng.random(table.n) < share)]
    chosen += [np.flatnonzero(table.label == k)[:EACH_CLASS] for k in range(len(table.classes))]
    covariates = pd.DataFrame() if table.covariates is None else table.covariates
    chosen += [_telling_rows(column) for _, column in covariates.items()]
    chosen += [_telling_rows(pd.Series(column)) for column in table.values.T if _may_be_discrete(column)]
    rows = np.unique(np.concatenate(chosen))
    marks: dict[str, Any] = {
        name: mark[rows]
        for name in ("values", "index", "weight", "label")
        if (mark := getattr(table, name)) is not None
    }
    if table.covariates is not None:
        marks["covariates"] = covariates.iloc[rows]
    box = [function.reduce(scored, initial=np.nan) for function in (np.fmin, np.fmax)]
    return replace(table, **marks), np.array(box), weight_totals(table)


def _in_one_coding(samples: tuple[Table, ...]) -> tuple[Array, dict[Any, Words]]:
    """Join the values of blocks, each of which has numbered its own words."""
    values = np.concatenate([sample.values for sample in samples])
    words = {}
    for j, name in enumerate(samples[0].columns):
        if own := [sample.words[name] for sample in samples if name in sample.words]:
            levels = pd.Index([level for each in own for level in each.levels], dtype=object).unique()
            levels = levels if own[0].form == "ordered" else pd.factorize(levels, sort=True)[1]
            words[name] = Words(tuple(levels), own[0].form)
            whole = Item(name, "categorical", tuple(levels))
            values[:, j] = np.concatenate(
                [whole.coded(each.values[:, j], each.words.get(name), each.index) for each in samples]
            )
    return values, words


def sampled(data: Any, marks: Supervision, covariates: list[str]) -> Table:
    """Return a sample of a collection, with the covariates of these names.

    Its `DaskRows` have only tables, until `distributed` makes blocks of rows of them.
    """
    given = {"weights": marks.weights, "labels": marks.labels}
    given = {name: each for name, each in given.items() if each is not None}
    given |= covariate_marks(marks.covariates, covariates, data)
    blocks, cut = _joined(data, given)
    lengths = lengths_of(data, blocks)
    if not (n := int(lengths.sum())):
        raise InputError("The data have no rows.")
    for name in given.keys() - cut.keys():
        given[name] = aligned(given[name], name, data, lengths)
        cut[name] = given[name].to_delayed()
    firsts = (np.cumsum(lengths) - lengths).tolist()
    tables = [
        dask.delayed(_table)(blocks[at], {name: cut[name][at] for name in given}, firsts[at])
        for at in np.flatnonzero(lengths)
    ]
    share = np.clip(n / 4, *SAMPLE_SIZES) / n
    samples, boxes, totals = zip(*dask.compute(*(dask.delayed(_survey)(table, share) for table in tables)))
    scaled = partial(
        reweighted, scale=marks.weight_scale(np.sum(totals, axis=0)), label_weight=marks.label_weight
    )
    samples = tuple(map(scaled, samples))
    tables = [dask.delayed(scaled)(table) for table in tables]
    classes = tuple(
        pd.factorize(pd.Series([name for sample in samples for name in sample.classes]), sort=True)[
            1
        ].tolist()
    )
    values, words = _in_one_coding(samples)
    return replace(
        samples[0],
        values=values,
        words=words,
        index=samples[0].index.append([sample.index for sample in samples[1:]]),
        weight=None if samples[0].weight is None else np.concatenate([sample.weight for sample in samples]),
        copies=None if samples[0].copies is None else np.concatenate([sample.copies for sample in samples]),
        label=np.concatenate([sample.codes(classes) for sample in samples]) if classes else None,
        classes=classes,
        covariates=pd.concat([sample.covariates for sample in samples]) if covariates else None,
        distributed=DaskRows(
            n,
            n,
            np.array([np.fmin.reduce(boxes)[0], np.fmax.reduce(boxes)[1]]),
            0.0,
            data,
            {name: each for name, each in given.items() if name != "weights"},
            tables,
        ),
    )


def _copies(block: Table, row: tuple[float, ...], settled: Table) -> float:
    return float(block.frequency @ is_copy(like_fitted(block, settled).values, row))


def _in_whole(heap: Heap, sample: Table) -> Heap:
    assert sample.distributed
    copies = sum(
        dask.compute(
            *(
                dask.delayed(partial(_copies, row=heap.row, settled=_settings(sample)))(block)
                for block in sample.distributed.tables
            )
        )
    )
    return Heap(heap.row, copies, copies * heap.mass / heap.copies)


def settled_block(block: Table, settled: Table) -> Table:
    """Return a block under the limits, heaps, classes and coding of the whole table."""
    block = like_fitted(block, settled)
    marked: dict[str, Any] = {
        "values": block.values,
        "items": block.items,
        "untransformed": None,
        "index": block.index,
        "weight": block.weight,
        "copies": block.copies,
        "label": block.codes(settled.classes) if settled.classes else None,
    }
    if settled.coding:
        marked["design"] = settled.coding.design(block.covariates)
    return replace(settled, **marked)


def _rows(block: Table, settled: Table) -> Rows:
    return settled_block(block, settled).fitted


def _settings(table: Table) -> Table:
    """Return a settled table without its rows, for the workers."""
    assert table.distributed
    return replace(
        table,
        values=table.values[:0],
        index=table.index[:0],
        weight=None,
        copies=None,
        label=None,
        items=table.items[:0],
        untransformed=None,
        design=NO_DESIGN,
        distributed=DaskRows(table.distributed.n, table.distributed.size, table.distributed.box),
    )


def _counts(rows: Rows, settled: Table) -> tuple[int, float, float, Array]:
    return (
        len(rows),
        rows.frequency.sum(),
        float(rows.frequency @ settled.log_jacobian(rows)),
        np.pad(rows.censored_counts, (0, rows.p + 1 - len(rows.censored_counts))),
    )


def distributed(table: Table) -> Table:
    """Make the blocks of a settled table. A cluster's workers keep the rows, and remake lost ones."""
    table = table.changed(heaps=tuple(_in_whole(heap, table) for heap in table.heaps))
    assert table.distributed
    settings = _settings(table)
    blocks = [dask.delayed(partial(_rows, settled=settings))(block) for block in table.distributed.tables]
    on_a_cluster = hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")
    whole = replace(table.distributed, blocks=list(dask.persist(*blocks)) if on_a_cluster else blocks)
    lengths, sizes, jacobians, censored = map(np.array, zip(*whole.each(partial(_counts, settled=settings))))
    counts = np.trim_zeros(censored.sum(axis=0), "b")
    return table.changed(
        distributed=replace(
            whole,
            size=float(sizes.sum()),
            log_jacobian=float(jacobians.sum()),
            lengths=lengths,
            censored_counts=counts,
        )
    )
