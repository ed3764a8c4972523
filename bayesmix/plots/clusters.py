"""The rows in their clusters' colours, under the fitted components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesmix._utils.arrays import Array, take
from bayesmix.model.simulation import overall_weights
from bayesmix.plots import canvas, tags
from bayesmix.results.clustering import Clustering
from bayesmix.results.clusters import merged
from bayesmix.results.fit import Fit
from bayesmix.results.labels import DOUBTFUL, PlotSample
from bayesmix.results.margins import marginal_densities
from bayesmix.results.palette import colour
from bayesmix.schema.parameters import by_component

MAX_POINTS = 10_000
MASSES = 0.9, 0.5  # of a component, inside its contours
MAX_RINGED = 1000
MAX_TICKED = 60
FEW_CLUSTERS = 5  # past which colour alone cannot tell them apart, and their outer contours would tangle
FAINT = 0.003  # of a curve's peak, below which it is not drawn
INK = "#222222"
FADED = "#CCCCCC"


def _has_many(fit: Clustering) -> bool:
    return fit.n_clusters > FEW_CLUSTERS


def _curves(ax: Axes, fit: Fit, j: int, x: Array) -> Array:
    """Draw each cluster's part of a column's density, and return the highest of them at each point."""
    densities = marginal_densities(fit.problem.family, take(fit.params, None), [j], x[:, None])[0]
    densities *= overall_weights(fit.problem, fit.params)[: len(densities), None]
    parts = merged(densities, fit.owners[: len(densities)], 0)
    for cluster, part in enumerate(parts):
        visible = np.where(part > FAINT * part.max(), part, np.nan)  # or all would meet on the axis
        ax.plot(x, visible, color=colour(cluster), linewidth=1.5)
    return parts.max(axis=0)


def _histogram(ax: Axes, fit: Clustering, shown: PlotSample, j: int) -> None:
    """Draw each cluster's part of the rows under its part of the density. Ticks mark doubtful rows."""
    table = fit.table
    column = shown.rows.values[:, j]
    edges = canvas.bin_edges(fit, j)
    x = np.linspace(*canvas.view(fit, j), 400)
    trimmed = (shown.cluster < 0) & (not canvas.has_noise(fit))
    shares = shown.membership[:, : fit.n_clusters].T * ~trimmed
    outside = {-1: 1 - shares.sum(axis=0)} if (shown.cluster < 0).any() else {}
    heights = []
    for cluster, share in (outside | dict(enumerate(shares))).items():
        heights.append(canvas.bin_heights(column, edges, shown.rows.frequency, share))
        ax.stairs(heights[-1], edges, fill=True, color=colour(cluster), alpha=0.3, linewidth=0)
    heights += [_curves(ax, fit, j, x)] if isinstance(fit, Fit) else []
    doubtful = column[shown.doubtful][: 0 if _has_many(fit) else MAX_TICKED]
    ax.plot(doubtful, 0 * doubtful, "|", color=INK, markersize=9, markeredgewidth=0.6)
    ax.set(xlim=x[[0, -1]], ylim=(0, canvas.height_limit(table, j, edges, *heights)))
    canvas.in_given_units(ax.xaxis, table, j)


def _contours(ax: Axes, fit: Fit, k: int, pair: list[int]) -> None:
    """Draw contours on a grid of the component's own, so that a small one is as smooth as a large one."""
    family = fit.problem.family
    one = take(by_component(fit.params), (None, [k]))
    root = np.linalg.cholesky(family.spread(one).matrix[0, 0][np.ix_(pair, pair)])
    steps = np.linspace(-4, 4, 121)
    white = np.stack(np.meshgrid(np.sinh(steps), np.sinh(steps)), axis=-1)
    points = family.centre(one)[0, 0, pair] + white @ root.T
    density = marginal_densities(family, one, pair, points.reshape(-1, 2))[0, 0]
    area = (
        np.outer(np.cosh(steps), np.cosh(steps)).ravel() * np.prod(np.diag(root)) * (steps[1] - steps[0]) ** 2
    )
    order = np.argsort(-density)
    levels = np.unique(
        np.interp(
            MASSES[-1:] if _has_many(fit) else MASSES, np.cumsum((density * area)[order]), density[order]
        )
    )
    style: dict[str, Any] = {"colors": colour(fit.owners[k]), "linewidths": [0.9, 1.6][-len(levels) :]}
    ax.contour(*np.moveaxis(points, -1, 0), density.reshape(white.shape[:2]), levels, **style)


def _are_faded(fit: Clustering, shown: PlotSample) -> bool:
    """Tell whether doubtful rows are pale, because rings would hide the rest."""
    return len(shown.cluster) > MAX_RINGED or _has_many(fit)


def _points(ax: Axes, fit: Clustering, shown: PlotSample, x: Array, y: Array, size: float) -> None:
    doubtful = shown.doubtful
    colours = np.array([colour(cluster) for cluster in shown.cluster])
    if _are_faded(fit, shown):
        ax.scatter(x[doubtful], y[doubtful], size, FADED, linewidths=0, rasterized=True)
        ax.scatter(
            x[~doubtful], y[~doubtful], size, colours[~doubtful], alpha=0.4, linewidths=0, rasterized=True
        )
    else:
        ax.scatter(x, y, size, colours, alpha=0.7, linewidths=0)
        ax.scatter(x[doubtful], y[doubtful], 2 * size, facecolors="none", edgecolors=INK, linewidths=0.7)


def _point_size(shown: PlotSample) -> float:
    return float(np.clip(250 / np.sqrt(len(shown.cluster)), 2.5, 20))


def _keys(fit: Clustering, shown: PlotSample, scattered: bool) -> list[tuple[Any, str]]:
    """List the legend's entries: the clusters, and the mark of any doubtful rows."""
    faded = scattered and _are_faded(fit, shown)
    style: dict[str, Any] = {"color": FADED} if faded else {"color": INK, "fillstyle": "none"}
    mark = Line2D([], [], marker="o" if scattered else "|", linestyle="", **style)
    marked = shown.doubtful.any() and (scattered or not _has_many(fit))
    keys = canvas.cluster_keys(fit, shown.cluster)
    if scattered and _has_many(fit):
        keys[: fit.n_clusters] = [
            (key, tags.keyed(fit, k)) for k, (key, _) in enumerate(keys[: fit.n_clusters])
        ]
    return keys + ([(mark, f"under {DOUBTFUL:.0%} sure")] if marked else [])


def _scatter(ax: Axes, fit: Clustering, shown: PlotSample, pair: list[int], size: float) -> None:
    x, y = shown.rows.values[:, pair].T
    _points(ax, fit, shown, x, y, size)
    if isinstance(fit, Fit):
        for k in range(fit.problem.n_components):
            _contours(ax, fit, k, pair)
    ax.set(xlim=canvas.view(fit, pair[0]), ylim=canvas.view(fit, pair[1]))
    canvas.in_given_units(ax.xaxis, fit.table, pair[0])
    canvas.in_given_units(ax.yaxis, fit.table, pair[1])
    if _has_many(fit):
        tags.draw(ax, fit, shown.cluster, x, y)


def _pairs(axes: Array, fit: Clustering, shown: PlotSample, columns: list[int], size: float) -> None:
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_visible(False)
        elif column == row:
            _histogram(ax, fit, shown, columns[row])
            ax.set_yticks([])
        else:
            _scatter(ax, fit, shown, [columns[column], columns[row]], size)
        ax.set_xlabel(canvas.adjusted_name(fit, columns[column]), **canvas.AS_TEXT)
        ax.set_ylabel(canvas.adjusted_name(fit, columns[row]) if row else "density", **canvas.AS_TEXT)
        ax.label_outer()


def plot_clusters(fit: Clustering, columns: Any = None, *, ax: Axes | None = None) -> Any:
    """Draw a histogram of one column, a scatter of two, or a grid of pairs. By default, of the best six.

    The contours hold 50% and 90% of each component's marginal law; a fit of a PyMC model has none. A row
    whose label is less than 90% sure has a ring, or in a large table is pale grey. At most 10,000 are drawn.
    Past five clusters, each has a tag and only its inner contour.
    """
    chosen = canvas.chosen_columns(canvas.checked(fit), columns)
    shown = fit.plot_sample(MAX_POINTS)
    if isinstance(fit, Fit):
        shown = shown._replace(rows=fit.adjusted(shown.rows))
    size = _point_size(shown)
    if len(chosen) > 2:
        side = (2.5 if _has_many(fit) else 1.9) * len(chosen) + 1
        axes = canvas.panels(len(chosen), len(chosen), ax, (side, side))
        _pairs(axes, fit, shown, chosen, 0.6 * size)
    else:
        axes = canvas.panels(1, 1, ax, (7.5, 6.0) if _has_many(fit) else canvas.SIZE)
        names = [*(canvas.adjusted_name(fit, j) for j in chosen), "density"]
        if len(chosen) == 1:
            _histogram(axes.item(), fit, shown, chosen[0])
        else:
            _scatter(axes.item(), fit, shown, chosen, size)
        axes.item().set_xlabel(names[0], **canvas.AS_TEXT)
        axes.item().set_ylabel(names[1], **canvas.AS_TEXT)
    canvas.legend(axes, _keys(fit, shown, len(chosen) > 1), inside=ax is not None)
    canvas.name_mode(axes, fit.mode_note)
    return canvas.one_or_all(axes)


def plot_directions(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw the rows along the first two of `fit.directions()`, or by cluster along the only one."""
    directions = canvas.with_densities(fit).directions()
    shown = fit.plot_sample(MAX_POINTS)
    x, *others = directions.scores(fit.adjusted(shown.rows).values).T
    axes = canvas.panels(1, 1, ax)
    panel: Axes = axes.item()
    shares = directions.eigenvalues / directions.eigenvalues.sum()
    names = [f"direction {number} ({share:.0%} of the separation)" for number, share in shares.items()]
    y = others[0] if others else shown.cluster + np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
    _points(panel, fit, shown, x, y, _point_size(shown))
    if _has_many(fit):
        tags.draw(panel, fit, shown.cluster, x, y)
    panel.set(xlabel=names[0], ylabel=names[1] if others else "")
    panel.yaxis.set_visible(bool(others))
    canvas.legend(axes, _keys(fit, shown, scattered=True), inside=ax is not None)
    canvas.name_mode(axes, fit.mode_note)
    return panel
