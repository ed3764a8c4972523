"""Each cluster's typical value in each column."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import is_number
from bayesmix._utils.arrays import Array
from bayesmix.data.kinds import Item
from bayesmix.errors import InputError
from bayesmix.model.items import Items
from bayesmix.results.distributions import Distributions
from bayesmix.results.figures import Interval, number_form

MOMENTS = "mean", "sd"
SHARE = "share of rows"


class Row(NamedTuple):
    """One row of a profile."""

    column: Any
    label: Any
    values: Array  # (S, clusters)
    scores: Array | None = None  # of a discrete column's levels, whose mean this is


def check_statistic(statistic: Any) -> None:
    named = isinstance(statistic, str) and statistic in ("median", *MOMENTS)
    if not (named or (is_number(statistic) and 0 < statistic < 1)):
        raise InputError(
            f"statistic must be 'median', 'mean', 'sd', or a level such as 0.25; not {statistic!r}."
        )


def _averaged(laws: Distributions, values: Array) -> Array:
    """Average the components' values (S, K, ...) within each cluster, to (S, clusters, ...)."""
    weights = laws.within.reshape(*laws.within.shape, *[1] * (values.ndim - 2))
    return (weights * np.where(weights > 0, values, 0)).sum(axis=2).swapaxes(0, 1)


@np.errstate(all="ignore")
def _moments(laws: Distributions, statistic: str) -> Array:
    """Return the clusters' means or sds (S, clusters, p), which are infinite where they do not exist."""
    mean, variance = laws.problem.family.moments(laws.draws)
    found = _averaged(laws, mean)
    if statistic == "sd":
        found = np.sqrt(_averaged(laws, variance + (mean - found[:, laws.owner[: mean.shape[1]]]) ** 2))
    return np.where(np.isnan(found), np.inf, found)


def _of_continuous(laws: Distributions, statistic: Any, columns: list[Any]) -> Iterator[Row]:
    table = laws.problem.table
    places = [j for j, name in enumerate(table.columns) if name in columns]
    labels = list(table.columns) if table.named else [f"column {name}" for name in table.columns]
    if statistic in MOMENTS and places:
        moments = _moments(laws, statistic)
        labels = [each.label(name) for each, name in zip(table.column_transforms, labels)]
        yield from (Row(table.columns[j], labels[j], moments[..., j]) for j in places)
        return
    level = 0.5 if statistic == "median" else statistic
    is_loc = (
        level == 0.5 and not laws.problem.family.skewed and len(laws.members) == laws.problem.n_components
    )
    for j in places:
        found = laws.draws["loc"][..., j] if is_loc else laws.of_clusters(j, np.array([level]))[..., 0].T
        yield Row(table.columns[j], labels[j], table.recorded(j, found))


def _scores(item: Item) -> dict[str, Array]:
    """List the figures of a column with levels, each as the mean of a score for each level."""
    if item.kind == "ordinal" and len(item.levels) > 2 and all(map(is_number, item.levels)):
        return {f"{item.name} (mean)": np.array(item.levels, dtype=float)}
    each = {f"{item.name} = {level}": score for level, score in zip(item.levels, np.eye(len(item.levels)))}
    return dict(list(each.items())[1:]) if len(each) == 2 else each


def _of_items(laws: Distributions, items: Items) -> Iterator[Row]:
    if len(items.levels):
        probability = _averaged(laws, items.marginal_probability(laws.draws))
        for item, own in zip(items.schema.items, np.split(probability, items.levels.starts[1:], axis=-1)):
            yield from (Row(item.name, label, own @ score, score) for label, score in _scores(item).items())
    for j, item in enumerate(items.columns["count"]):
        yield Row(item.name, f"{item.name} (mean)", _averaged(laws, laws.draws["rate"][..., j]))


def profile_rows(laws: Distributions, statistic: Any, columns: list[Any]) -> list[Row]:
    """List the clusters' shares, and then the rows of these columns in their order."""
    items = laws.problem.items
    rows = [*_of_continuous(laws, statistic, columns), *(_of_items(laws, items) if items else ())]
    place = {name: number for number, name in enumerate(columns)}
    chosen = sorted((row for row in rows if row.column in place), key=lambda row: place[row.column])
    return [Row(None, SHARE, laws.members.sum(axis=2).T), *chosen]


def as_cells(figures: pd.DataFrame, n_clusters: int) -> list[list[Interval]]:
    """Turn a table with a line for each row and cluster into cells, with like decimals along each row."""
    numbers = figures.filter(["estimate", "lower", "upper"]).to_numpy()
    cells = []
    for row in numbers.reshape(-1, n_clusters, numbers.shape[1]):
        with np.errstate(invalid="ignore"):
            widths = np.ptp(row, axis=1)
        widths = widths[np.isfinite(widths) & (widths > 0)]
        form = number_form(10 * widths.min()) if widths.size else ".4g"
        cells.append([Interval(*cell, form=form) for cell in row.tolist()])
    return cells
