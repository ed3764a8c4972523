"""What the plots share: panels, names that stay text, legends and ranges."""

from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from bayesmix._utils.arrays import Array, strided
from bayesmix.data.table import Table, named_columns
from bayesmix.errors import InputError
from bayesmix.plots import ticks
from bayesmix.results.clustering import Clustering
from bayesmix.results.fit import Fit
from bayesmix.results.palette import colour

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_COLUMNS = 6  # that are shown unasked
SIZE = 5.6, 4.0  # inches
VIEWED_ROWS = 5000
REACH = 12  # a component's widths


def checked(fit: Any) -> Clustering:
    if not isinstance(fit, Clustering):
        raise InputError(
            f"This plot takes a fit, such as model.fit(X) or selection.best, not {type(fit).__name__}."
        )
    return fit


def with_densities(fit: Any) -> Fit:
    """Check that a fit can give its density anywhere, and not at its own rows only."""
    if not isinstance(checked(fit), Fit):
        raise InputError(
            "This plot needs densities at new rows, which a fit of a PyMC model lacks. Use plot_clusters, or "
            "pm.sample_posterior_predictive with fit.idata."
        )
    return cast(Fit, fit)


def has_noise(fit: Clustering) -> bool:
    return len(fit.classes) > fit.n_clusters


def chosen_columns(fit: Clustering, columns: Any) -> list[int]:
    table = fit.table
    if not table.p:
        raise InputError("This plot shows continuous columns, and the fit has none. Use plot_probabilities.")
    if columns is not None:
        return table.columns.get_indexer(pd.Index(named_columns(columns, table.columns))).tolist()
    if isinstance(fit, Fit):
        return fit.leading_columns(MAX_COLUMNS, table.columns)
    return list(range(table.p))[:MAX_COLUMNS]


def column_name(table: Table, j: int) -> str:
    return str(table.columns[j]) if table.named else f"column {j}"


def adjusted_name(fit: Clustering, j: int) -> str:
    """Name a column whose rows are shown without what their covariates add."""
    moved = isinstance(fit, Fit) and "loc" in fit.model.formulas
    return column_name(fit.table, j) + (", adjusted" if moved else "")


def in_given_units(axis: Axis, table: Table, j: int) -> None:
    """Put round values of a column on its axis."""
    ticks.space(axis, table.column_transforms[j])


def panels(rows: int, columns: int, ax: Axes | None, size: tuple[float, float] = SIZE) -> Array:
    """Return a grid (rows, columns) of axes."""
    if not isinstance(ax, Axes | None):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    if ax is not None and rows * columns > 1:
        raise InputError("ax= is for a plot of one panel. Choose fewer columns with columns=.")
    if ax is not None:
        return np.array([[ax]])
    axes = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1]
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
        ticks.space(each.xaxis)
        ticks.space(each.yaxis)
    return axes


def panel_each(count: int, ax: Axes | None) -> Array:
    """Return so many panels, up to three abreast."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    axes = panels(rows, columns, ax, SIZE if count == 1 else (3.4 * columns, 2.7 * rows + 0.4)).ravel()
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def one_or_all(axes: Array) -> Any:
    return axes.item() if axes.size == 1 else axes


def view(fit: Clustering, j: int, adjusted: bool = True) -> tuple[float, float]:
    """Return the column's range, without rows that are far from every component."""
    low, high = fit.table.box[:, j]
    if isinstance(fit, Fit) and (adjusted or "loc" not in fit.model.formulas):
        family = fit.problem.family
        centre = family.centre(fit.params)[:, j]
        reach = REACH * np.sqrt(family.spread(fit.params).diagonal[:, j])
        if "loc" in fit.model.formulas:
            values = fit.adjusted(strided(fit.table.fitted, VIEWED_ROWS)).values
            low, high = np.nanquantile(values[:, j], [0, 1])
        low, high = np.clip([low, high], (centre - reach).min(), (centre + reach).max())
    return low - 0.05 * (high - low), high + 0.05 * (high - low)


def bin_heights(column: Array, edges: Array, frequency: Array, share: Array | float = 1.0) -> Array:
    """Return the histogram of a share of each row, on the footing of the whole column's density."""
    counts = np.histogram(column, edges, weights=frequency * share)[0]
    return counts / np.diff(edges) / (frequency @ ~np.isnan(column))


def bin_edges(fit: Clustering, j: int, adjusted: bool = True) -> Array:
    """A bin holds a whole number of a rounded column's levels, or the histogram would be a comb."""
    table = fit.table
    low, high = view(fit, j, adjusted)
    step = np.sqrt(12 * table.floor[j])
    width = (high - low) / np.clip(1.5 * np.sqrt(table.n), 12, 80)
    width = step * np.ceil(width / step) if step else width
    first = table.summaries[j].ends[0] - step / 2
    return np.arange(first + width * np.floor((low - first) / width), high + width, width)


def height_limit(table: Table, j: int, edges: Array, *heights: Array) -> float:
    """Return a height above these bars and curves.

    The bar of a pile-up or heap is cut off, or it would flatten the rest.
    """
    plain = (edges[:-1] > table.ends[0, j]) & (edges[1:] < table.ends[1, j])
    plain &= np.histogram(table.heap_rows[:, j], edges)[0] == 0
    return 1.08 * max(
        each.max(initial=1e-300, where=plain if len(each) == len(plain) else True) for each in heights
    )


def cluster_name(fit: Clustering, cluster: int) -> str:
    if cluster < 0:
        return "noise" if has_noise(fit) else "trimmed"
    return fit.titles[cluster]


def cluster_keys(fit: Clustering, shown: Array) -> list[tuple[Any, str]]:
    clusters = [*range(fit.n_clusters), *([-1] if (shown < 0).any() else [])]
    return [
        (Line2D([], [], color=colour(k), marker="o", linestyle=""), cluster_name(fit, k)) for k in clusters
    ]


def legend(axes: Array, keys: list[tuple[Any, str]], inside: bool = False) -> None:
    """Put a legend above the panels, where it hides nothing; inside them if the figure is the user's."""
    handles, labels = zip(*keys)
    first = axes.flat[0]
    style = {"frameon": False, "fontsize": "small", "handletextpad": 0.4, "columnspacing": 1.2}
    if inside:
        made = first.legend(handles, labels, **style | {"frameon": True, "framealpha": 0.9})
    else:
        widths = np.sort([0.4 + 0.068 * len(label) for label in labels])[::-1]  # in inches
        abreast = int((widths.cumsum() <= first.figure.get_figwidth()).sum())
        made = first.figure.legend(
            handles, labels, loc="outside upper center", ncols=max(abreast, 1), **style
        )
    for text in made.get_texts():
        text.set(**AS_TEXT)


def name_mode(axes: Array, note: str) -> None:
    """Say, under the panels or above a lone one, that the picture is of one mode among several."""
    if note and axes.size == 1:
        axes.flat[0].set_title(note, fontsize="small", loc="left")
    elif note:
        axes.flat[0].figure.supxlabel(note, fontsize="small")


def name_lone_mode(axes: Array, fit: Clustering) -> None:
    """Do the same for a picture that averages over all the modes that the fit has."""
    name_mode(axes, "" if len(fit.modes) > 1 else fit.mode_note)
