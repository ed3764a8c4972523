"""A form of a table that is the same, bit for bit, whatever its units and its origin were.

A search among many nearly equal maxima amplifies rounding error, so only identical input makes it end
at the same one.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.schema.scales import scale_of

GRID = 2.0**-26  # far above rounding error and far below any cluster's width, in a column's unit


def lattice_step(column: Array) -> float:
    """Return the step h if the values are ``a + h * whole numbers``, as rounded measurements are; else 0."""
    levels = np.unique(column)
    if len(levels) < 3:
        return float(np.ptp(levels))
    gaps = np.diff(levels)
    for parts in range(1, 11):  # the smallest gap may be several steps
        step = gaps.min() / parts
        near = gaps[gaps < 100 * step]
        step = near.sum() / np.round(near / step).sum()
        multiples = gaps[gaps < 1e4 * step] / step
        if 2 * len(multiples) > len(gaps) and np.abs(multiples - np.round(multiples)).max() < 0.02:
            return float(step * multiples.sum() / np.round(multiples).sum())
    return 0.0


def canonical(table: Table, rows: Rows) -> tuple[Table, Array, Array]:
    """Return some of the table's rows in that form, and the origin and unit that take it back."""
    origin = table.origin.copy()
    unit = table.unit.copy()
    grid = np.full(table.p, GRID)
    for j, column in enumerate(rows.values.T):
        column = np.sort(column[~np.isnan(column)])
        if step := lattice_step(column) if len(column) else 0:
            middle = column[len(column) // 2]
            if (
                np.abs(middle + step * np.round((column - middle) / step) - column).max()
                < 100 * GRID * unit[j]
            ):
                origin[j] = middle
                unit[j] = step
                grid[j] = 1

    def snapped(values: Array, grid: Array | float = GRID) -> Array:
        return np.round(values / unit / grid) * grid

    values = snapped(rows.values - origin, grid)
    limits = snapped(table.ends - origin)
    limits = np.where(
        np.isclose(limits, np.round(limits), rtol=0, atol=1e-4) & (grid == 1), np.round(limits), limits
    )
    values = np.where(rows.side == 0, values, np.where(rows.side > 0, *limits))
    resolution = np.sqrt(12 * table.floor) / unit
    resolution = np.where(grid == 1, np.round(resolution, 3), snapped(resolution * unit))
    return _sample(table, replace(rows, values=values), limits, resolution), origin, unit


def as_given(table: Table, rows: Rows) -> tuple[Table, Array, Array]:
    """Do as `canonical` does, in the table's own units, for a model that another form would change."""
    return _sample(table, rows, table.limits, table.resolution), np.zeros(table.p), np.ones(table.p)


def _sample(table: Table, rows: Rows, limits: Array | None, resolution: Array | None) -> Table:
    return replace(
        table,
        values=rows.values,
        index=pd.RangeIndex(len(rows)),
        weight=rows.weight if len(rows.weight) else None,
        label=rows.label.astype(int) if len(rows.label) else None,
        copies=rows.weight if len(rows.weight) and table.copies is not None else None,
        design=rows.design,
        items=rows.items,
        transforms=None,
        untransformed=None,
        heaps=(),
        distributed=None,
        limits=limits,
        resolution=resolution,
    )


def in_units(params: Params, origin: Array, unit: Array) -> Params:
    moved = {"loc": origin + unit * params["loc"]} | scale_of(params).in_units(unit)._asdict()
    lengths: Params = {name: unit * params[name] for name in ("loc_slope", "loc_shift") if name in params}
    if (skew := params.get("skew")) is not None:
        lengths["skew"] = skew * (unit[:, None] if skew.ndim > params["loc"].ndim else unit)
    return params | moved | lengths
