"""Each class's probabilities and rates in the discrete columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, at_most
from bayesmix.data.table import named_columns
from bayesmix.errors import InputError
from bayesmix.plots import canvas
from bayesmix.results.fit import Fit
from bayesmix.results.palette import colour

DRAWS = 400
DODGE = 0.6  # the height over which the classes stand beside one another in a row
MAX_ROWS = 60  # that are shown unasked
ROW_HEIGHT = 0.26  # inches


def _dots(ax: Axes, fit: Fit, draws: Array, names: list[str], columns: list[Any], prob: float) -> None:
    """Draw a row for each of the quantities (S, K, rows), on a band that changes with its column."""
    lower, middle, upper = np.quantile(draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    count = len(middle)
    for k in range(count):
        y = np.arange(len(names)) + DODGE * ((k + 0.5) / count - 0.5)
        ax.hlines(y, lower[k], upper[k], color=colour(fit.owners[k]), linewidth=1.3)
        ax.plot(middle[k], y, "o", color=colour(fit.owners[k]), markersize=4)
    order = list(dict.fromkeys(columns))
    for row, column in enumerate(columns):
        if order.index(column) % 2:
            ax.axhspan(row - 0.5, row + 0.5, color="#F1F1F1", linewidth=0, zorder=0)
    ax.set_yticks(range(len(names)), names, **canvas.AS_TEXT)
    ax.set_ylim(len(names) - 0.5, -0.5)


def plot_probabilities(fit: Fit, columns: Any = None, *, prob: float = 0.9, ax: Axes | None = None) -> Any:
    """Draw each class's probability of each level, and its mean of each count, with any `prob` intervals.

    A column of two levels shows the second. Latent traits are averaged over.
    """
    check_between("prob", prob, 0, 1)
    items = canvas.with_densities(fit).problem.items
    if not items:
        raise InputError("This plot shows discrete columns, and the fit has none. Use plot_clusters.")
    schema = items.schema
    discrete = schema.columns[schema.columns.isin(schema.names)]
    wanted = named_columns(discrete if columns is None else columns, discrete)
    draws = at_most(fit.estimates[0].draws, DRAWS)
    levels = [(item, level) for item in schema.items for level in item.levels]
    rows = [
        at
        for name in wanted
        for at, (item, level) in enumerate(levels)
        if item.name == name and item.levels[:-1] != (level,)
    ]
    rows = rows[: MAX_ROWS if columns is None else None]
    counts = [at for at, item in enumerate(items.columns["count"]) if item.name in wanted]
    heights = [len(each) + 2 for each in (rows, counts) if each]
    axes = canvas.panels(len(heights), 1, ax, (5.6, 0.6 + ROW_HEIGHT * sum(heights))).ravel()
    if rows:
        names = [f"{levels[at][0].name}: {levels[at][1]}" for at in rows]
        _dots(
            axes[0],
            fit,
            items.marginal_probability(draws)[..., rows],
            names,
            [levels[at][0].name for at in rows],
            prob,
        )
        axes[0].set(xlim=(-0.02, 1.02), xlabel="probability")
    if counts:
        names = [str(items.columns["count"][at].name) for at in counts]
        _dots(axes[-1], fit, draws["rate"][..., counts], names, names, prob)
        axes[-1].set(xlim=(0, None), xlabel="mean count")
    if len(heights) > 1:
        axes[0].get_gridspec().set_height_ratios(heights)
    canvas.legend(axes, canvas.cluster_keys(fit, np.arange(fit.n_clusters)), inside=ax is not None)
    canvas.name_mode(axes, fit.mode_note)
    return canvas.one_or_all(axes)
