"""A form of a table that is the same, bit for bit, whatever its units and its origin were.

A search among many nearly equal maxima amplifies rounding error, so only identical input makes it end
at the same one.
"""

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.data.table import Table, as_table

GRID = 2.0**-26  # far above rounding error and far below any cluster's width, in a column's unit


def lattice_step(column: Array) -> float:
    """The step h if the values are ``a + h * whole numbers``, as rounded measurements are; else 0."""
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


def canonical(table: Table, rows: Array) -> tuple[Table, Array, Array]:
    """Some of the table's rows in that form, and the origin and unit that take it back."""
    origin, unit, values = table.origin.copy(), table.unit.copy(), np.empty_like(rows)
    for j, column in enumerate(rows.T):
        step, middle = lattice_step(column), np.sort(column)[len(column) // 2]
        steps = np.round((column - middle) / step) if step else column
        if step and np.abs(middle + step * steps - column).max() < 100 * GRID * unit[j]:
            values[:, j], origin[j], unit[j] = steps, middle, step
        else:
            values[:, j] = np.round((column - origin[j]) / unit[j] / GRID) * GRID
    return as_table(values), origin, unit


def in_units(params: Params, origin: Array, unit: Array) -> Params:
    moved = {"loc": origin + unit * params["loc"], "scale": params["scale"] * np.outer(unit, unit)}
    return params | moved | ({"skew": unit * params["skew"]} if "skew" in params else {})
