"""A table's discrete columns are set apart, and its others are transformed."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.display import first_row, quote
from bayesmix.data.kinds import DISCRETE, Schema, as_quantities, item_of
from bayesmix.data.table import Table, no_such_column
from bayesmix.data.transforms import IDENTITY, Transforms
from bayesmix.errors import InputError

WIDE_RATIO = 30  # of a positive column's highest value to its lowest, from which logs are worth a try


def _check_names(given: Any, table: Table) -> None:
    if isinstance(given, dict) and (unknown := [name for name in given if name not in table.all_columns]):
        raise no_such_column(unknown, table.all_columns)


def schema_of(table: Table, kinds: Any) -> Schema | None:
    """Find the discrete columns of a table that is to be fitted, if it has any."""
    _check_names(kinds, table)
    n_rows = table.n if table.copies is None else table.copies.sum()
    stated = (kinds.get(name, "auto") if isinstance(kinds, dict) else kinds for name in table.columns)
    found = (
        item_of(name, kind, column, table.words.get(name), n_rows)
        for name, kind, column in zip(table.columns, stated, table.values.T)
    )
    items = sorted(filter(None, found), key=lambda item: DISCRETE.index(item.kind))
    return Schema(table.columns, tuple(items)) if items else None


def _frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values


def split(table: Table, schema: Schema | None) -> Table:
    """Move the discrete columns to `items`, and leave numbers in the others."""
    if not (schema or table.words):
        return table
    items = np.empty((table.n, len(schema.items)) if schema else (0, 0))
    for at, item in enumerate(schema.items if schema else ()):
        column = table.values[:, table.columns.get_loc(item.name)]
        items[:, at] = item.coded(column, table.words.get(item.name), table.index)
    kept = ~table.columns.isin(schema.names if schema else [])
    values = np.ascontiguousarray(table.values[:, kept])
    for at, name in enumerate(table.columns[kept]):
        values[:, at] = as_quantities(name, values[:, at], table.words.get(name))
    return replace(
        table,
        values=_frozen(values),
        columns=table.columns[kept],
        items=_frozen(items),
        schema=schema,
        words={},
        marked=None if table.marked is None else table.marked[:, kept],
        integer_columns=tuple(name for name in table.integer_columns if name in table.columns[kept]),
        distributed=table.distributed and replace(table.distributed, box=table.distributed.box[:, kept]),
    )


def _check_domain(table: Table, transforms: Transforms, values: Array) -> None:
    for j, transform in enumerate(transforms.each):
        low, high = transform.domain
        column = np.clip(values[:, j], *transforms.limits[:, j])
        if (wrong := (column <= low) | (column >= high)).any():
            name = quote(table.columns[[j]])
            where = f" in {first_row(table.index, wrong)}" if values is table.values else ""
            raise InputError(
                f"Column {name} has {values[wrong, j][0]:g}{where}, which has no {transform}. If "
                "it stands for "
                f"values past a limit of detection, state that limit: limits={{{name}: (LOW, HIGH)}}. "
                "bayesmix.Arcsinh takes any number."
            )


def _mapped(table: Table, transforms: Transforms) -> Table:
    _check_domain(table, transforms, table.values)
    return replace(
        table,
        values=_frozen(transforms.forward(table.values)),
        untransformed=table.values,
        transforms=transforms,
        marked=None if table.marked is None else transforms.of_limits(table.marked),
    )


def _check_continuous(table: Table, stated: Any) -> None:
    _check_names(stated, table)
    if not table.p:
        raise InputError("No column is continuous, so none can be transformed.")
    if isinstance(stated, dict) and (discrete := [name for name in stated if name not in table.columns]):
        raise InputError(
            f"Column {quote(discrete)} was taken as discrete, and so cannot be transformed. "
            f"Give columns={{{quote(discrete[:1])}: 'continuous'}} if it is a measurement."
        )


def transformed(table: Table, stated: Any) -> Table:
    """Transform a table whose limits, resolution and heaps were found in the user's units.

    The resolution becomes that at each column's median.
    """
    if stated is None:
        return table
    _check_continuous(table, stated)
    transforms = Transforms.of(stated, table.columns, table.ends)
    mapped = _mapped(table, transforms)
    if whole := table.distributed:
        _check_domain(table, transforms, whole.box)
        mapped = replace(mapped, distributed=replace(whole, box=transforms.forward(whole.box)))
    slope = np.exp(transforms.log_slopes(transforms.forward(table.origin)))
    return replace(
        mapped,
        limits=transforms.of_limits(transforms.limits),
        resolution=np.sqrt(12 * table.floor) * slope,
        heaps=tuple(
            heap._replace(row=tuple(transforms.forward(np.array(heap.row)).tolist())) for heap in table.heaps
        ),
    )


def like_fitted(table: Table, fitted: Table) -> Table:
    """Treat new rows, which have the fitted columns in their order, as the fitted ones were."""
    if not (fitted.schema or fitted.transforms):
        return split(table, None)
    words = {
        new: table.words[old] for old, new in zip(table.columns, fitted.all_columns) if old in table.words
    }
    table = split(replace(table, columns=fitted.all_columns, words=words), fitted.schema)
    return _mapped(table, fitted.transforms) if fitted.transforms else table


def wide_columns(table: Table) -> list[Any]:
    """List the positive columns that span orders of magnitude and are not transformed."""
    low, high = np.clip(table.box, *table.ends)
    plain = [each == IDENTITY for each in table.column_transforms]
    return table.columns[(low > 0) & (high >= WIDE_RATIO * low) & np.array(plain, dtype=bool)].tolist()
