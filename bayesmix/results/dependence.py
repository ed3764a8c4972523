"""Bivariate residuals: which pairs of columns break the independence that a model assumes within a class."""

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import TINY, Array, Params, evenly, take
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import simulate

REPLICATES = 400
MAX_ROWS = 5000
QUARTILES = 0.25, 0.5, 0.75  # at which counts and measurements are cut


def _edges(column: Array, n_levels: int) -> Array:
    """Return the upper ends of a column's bins, but the last."""
    if n_levels:
        return np.arange(n_levels - 1)
    return np.unique(np.nanquantile(column, QUARTILES, method="lower"))


def dependence_table(problem: Problem, draws: Params, rng: np.random.Generator) -> pd.DataFrame:
    table = problem.table
    assert table.schema
    rows = table.mixture_rows
    copies = rows.frequency if table.has_frequencies else np.ones(len(rows))
    chosen = (
        np.repeat(np.arange(len(rows)), copies.astype(int))
        if copies.sum() <= MAX_ROWS
        else rng.choice(len(rows), MAX_ROWS, p=copies / copies.sum())
    )
    weight = (rows.frequency / copies)[chosen, None]
    rows = rows[chosen]
    missing = np.isnan(rows.cells)
    levels = [0] * table.p + [len(item.levels) for item in table.schema.items]
    edges = list(map(_edges, rows.cells.T, levels))
    sizes = np.array([len(own) + 1 for own in edges])
    starts = np.cumsum(sizes) - sizes

    def two_way_tables(cells: Array) -> Array:
        bins = starts + np.column_stack(list(map(np.searchsorted, edges, cells.T)))
        indicators = np.zeros((len(cells), sizes.sum()), dtype=np.float32)
        np.put_along_axis(indicators, bins, ~missing, axis=1)
        return (weight.astype(np.float32) * indicators).T @ indicators

    some = evenly(draws, REPLICATES)
    label = rows.label if len(rows.label) else None
    replicates = [
        two_way_tables(simulate(problem, take(some, [s]), len(rows), rng, label, rows.design).cells)
        for s in range(REPLICATES)
    ]
    expected = np.mean(replicates, axis=0) + 1 / REPLICATES

    column = np.repeat(np.arange(len(sizes)), sizes)

    def association(counts: Array) -> Array:
        """A fit matches the margins of its table and not of a replicate, so they are taken out of both."""
        margins = np.add.reduceat(counts, starts, axis=1)[:, column]
        return counts - margins * margins.T / np.maximum(np.add.reduceat(margins, starts)[column], 1e-30)

    usual = np.mean(list(map(association, replicates)), axis=0)

    def statistics(counts: Array) -> Array:
        squares = (association(counts) - usual) ** 2 / expected
        return np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1)

    observed = statistics(two_way_tables(rows.cells))
    simulated = np.array(list(map(statistics, replicates)))
    is_discrete = np.arange(len(sizes)) >= table.p
    first, second = np.nonzero(np.triu(np.ones(observed.shape), 1) * is_discrete)
    names = pd.Index([*table.columns, *table.schema.names], tupleize_cols=False)
    figures = {
        "statistic": observed,
        "ratio": observed / (simulated.mean(axis=0) + TINY),
        "p_value": (1 + (simulated >= observed).sum(axis=0)) / (1 + REPLICATES),
    }
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["column", "other"])
    return pd.DataFrame(
        {name: value[first, second] for name, value in figures.items()}, index, dtype=float
    ).sort_values("ratio", ascending=False)
