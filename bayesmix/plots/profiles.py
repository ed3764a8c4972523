"""The clusters' profiles, as lines or as a heat map."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from bayesmix._utils.arguments import check_flag
from bayesmix._utils.arrays import TINY, Array
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.plots import canvas
from bayesmix.results.figures import number_form
from bayesmix.results.fit import Fit
from bayesmix.results.palette import colour
from bayesmix.results.profiles import Row

MAX_LINES = 5  # clusters, past which the default is a heat map
MAX_COLUMNS = 20  # that are shown unasked
DODGE = 0.3  # the width over which the clusters' intervals stand side by side
MAX_SCORE = 2.5  # sds, at which the colours of a heat map end
# In inches: the room for a letter of a name, for a line of text, and for a cell of a heat map.
LETTER = 0.09
LINE = 0.3
CELL = 0.62
STANDARDISED = "sds from the middle of the data"


class Profiles(NamedTuple):
    names: list[str]
    shares: Array  # (clusters,)
    estimates: Array  # (rows, clusters), in the data's units
    drawn: Array  # (lower, estimate and upper; rows; clusters), on the scale of the picture


def _standardised(table: Table, row: Row, values: Array) -> Array:
    """Measure from a column's median in its robust sds; from its mean in its sds, if it is discrete."""
    if row.column in table.columns:
        j = table.columns.get_loc(row.column)
        return (table.column_transforms[j].forward(values) - table.origin[j]) / table.unit[j]
    assert table.schema
    cells = table.items[:, table.schema.names.index(row.column)]
    seen = ~np.isnan(cells)
    scores = cells[seen] if row.scores is None else row.scores[cells[seen].astype(int)]
    mean = np.average(scores, weights=table.frequency[seen])
    return (values - mean) / np.sqrt(np.average((scores - mean) ** 2, weights=table.frequency[seen]) + TINY)


def _profiles(fit: Fit, columns: Any, prob: float | None, standardise: bool) -> Profiles:
    table = fit.table
    if columns is None:
        columns = table.all_columns[fit.leading_columns(MAX_COLUMNS, table.all_columns)]
    (_, *rows), figures = fit.profile_figures(columns, "median", prob)
    ends = [name if name in figures else "estimate" for name in ("lower", "estimate", "upper")]
    drawn = figures[ends].to_numpy().T.reshape(3, -1, fit.n_clusters)[:, 1:]
    estimates = drawn[1]
    if standardise:
        drawn = np.stack([_standardised(table, row, drawn[:, at]) for at, row in enumerate(rows)], axis=1)
    names = [str(row.label) for row in rows]
    return Profiles(names, figures["estimate"].to_numpy()[: fit.n_clusters], estimates, drawn)


def _name_columns(ax: Axes, names: list[str]) -> None:
    """Put names along the x axis, turned if they would touch."""
    room = 0.8 * ax.bbox.width / ax.figure.dpi / len(names)
    turned: dict[str, Any] = {"rotation": 45 if room > LINE else 90, "ha": "right", "va": "center_baseline"}
    style: dict[str, Any] = (
        turned | {"rotation_mode": "anchor"} if LETTER * max(map(len, names)) > room else {}
    )
    ax.set_xticks(range(len(names)), names, **style, **canvas.AS_TEXT)


def _titles(fit: Fit, profiles: Profiles) -> list[str]:
    shares = (f"{share:.0%}" if share >= 0.01 else f"{share:.2%}" for share in profiles.shares)
    return [f"{title} ({share})" for title, share in zip(fit.titles, shares)]


def _lines(fit: Fit, profiles: Profiles, scale: str, ax: Axes | None) -> Array:
    count = len(profiles.names)
    axes = canvas.panels(1, 1, ax, (max(5.6, 1.5 + 0.42 * count), 4.4))
    panel = axes.item()
    keys = []
    for k, title in enumerate(_titles(fit, profiles)):
        x = np.arange(count) + DODGE * ((k + 0.5) / fit.n_clusters - 0.5)
        lower, middle, upper = profiles.drawn[..., k]
        panel.vlines(x, lower, upper, color=colour(k), linewidth=1.6)
        keys.append((panel.plot(x, middle, "o-", color=colour(k), linewidth=1, markersize=4.5)[0], title))
    if scale == STANDARDISED:
        panel.axhline(0, color="#BBBBBB", linewidth=0.8, zorder=0)
    panel.set(xlim=(-0.5, count - 0.5), ylabel=scale)
    _name_columns(panel, profiles.names)
    canvas.legend(axes, keys, inside=ax is not None)
    return axes


def _heat_map(fit: Fit, profiles: Profiles, scale: str, ax: Axes | None) -> Array:
    """Each cell has the colour of its figure on the picture's scale, and its value in the data's units."""
    titles = _titles(fit, profiles)
    width = 1.6 + LETTER * max(map(len, titles)) + CELL * max(len(profiles.names), 3)
    height = 0.7 + 0.7 * LETTER * max(map(len, profiles.names)) + LINE * max(len(titles), 7)
    axes = canvas.panels(1, 1, ax, (width, height))
    panel = axes.item()
    figures = profiles.drawn[1].T
    reach = min(abs(figures).max(), MAX_SCORE)
    colours = (
        {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if scale == STANDARDISED else {"cmap": "Blues"}
    )
    image = panel.imshow(figures, aspect="auto", **colours)
    brightness = image.to_rgba(figures)[..., :3] @ [0.3, 0.6, 0.1]
    for column, values in enumerate(profiles.estimates):
        form = number_form(np.ptp(values) if np.ptp(values) > 1 else 2 * np.ptp(values))
        for cluster, value in enumerate(values):
            ink = "#222222" if brightness[cluster, column] > 0.5 else "white"
            panel.text(column, cluster, format(value, form), color=ink, ha="center", va="center", fontsize=8)
    panel.set_yticks(range(len(titles)), titles, **canvas.AS_TEXT)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    _name_columns(panel, profiles.names)
    panel.figure.colorbar(image, ax=panel, label=scale, fraction=0.3 / width, pad=0.15 / width)
    return axes


def plot_profiles(
    fit: Fit,
    columns: Any = None,
    *,
    kind: str | None = None,
    standardise: bool = True,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw `fit.profile()`: each cluster's median in each column, or else its probability or mean.

    Parameters
    ----------
    columns
        Their names, in order. By default all, or the 20 that separate the clusters best.
    kind
        ``"lines"``, with `prob` intervals, or ``"heatmap"``. By default, lines for up to five clusters.
    standardise
        Whether to put all columns on one scale. False suits columns that have the same units.
    """
    check_flag("standardise", standardise)
    if kind not in (None, "lines", "heatmap"):
        raise InputError(f"kind must be 'lines' or 'heatmap', not {kind!r}.")
    few = canvas.with_densities(fit).n_clusters <= MAX_LINES
    as_lines = kind == "lines" if kind else few
    profiles = _profiles(fit, columns, prob if as_lines else None, standardise)
    axes = (_lines if as_lines else _heat_map)(fit, profiles, STANDARDISED if standardise else "value", ax)
    canvas.name_mode(axes, fit.mode_note)
    return axes.item()
