"""How sure the clustering is, row by row and pair by pair."""

import numpy as np
from matplotlib.axes import Axes

from bayesmix._utils.arrays import Array
from bayesmix.plots import canvas
from bayesmix.results.clustering import Clustering
from bayesmix.results.labels import PlotSample
from bayesmix.results.palette import colour

MAX_ROWS = 2000
MAX_PAIRED = 500


def _in_order(shown: PlotSample) -> Array:
    """Order the rows by cluster, with the doubtful rows on the side of the cluster that they lean to."""
    ranked = np.argsort(shown.membership, axis=1)
    lean = np.sign(ranked[:, -2:][:, 0] - ranked[:, -1]) * (1 - shown.membership.max(axis=1))
    return np.lexsort((lean, np.where(shown.cluster < 0, np.inf, shown.cluster)))


def _row_label(fit: Clustering, shown: PlotSample) -> str:
    return (
        "rows, by cluster"
        if len(shown.cluster) >= fit.table.n
        else f"{len(shown.cluster)} random rows, by cluster"
    )


def plot_membership(fit: Clustering, *, ax: Axes | None = None) -> Axes:
    """Draw a bar for each row, divided by its probability of each cluster."""
    shown = canvas.checked(fit).plot_sample(MAX_ROWS)
    axes = canvas.panels(1, 1, ax, (7, 2.8))
    tops = np.cumsum(shown.membership[_in_order(shown)], axis=1).T
    panel = axes.item()
    for cluster, (top, bottom) in enumerate(zip(tops, [0 * tops[0], *tops])):
        shade = colour(cluster if cluster < fit.n_clusters else -1)
        panel.stairs(top, baseline=bottom, fill=True, color=shade, linewidth=0)
    if (trimmed := int((shown.cluster < 0).sum())) and not canvas.has_noise(fit):
        panel.axvspan(tops.shape[1] - trimmed, tops.shape[1], color=colour(-1), linewidth=0)
    panel.set(xlim=(0, tops.shape[1]), ylim=(0, 1), xlabel=_row_label(fit, shown), ylabel="probability")
    canvas.legend(
        axes,
        canvas.cluster_keys(fit, np.append(shown.cluster, -1 if canvas.has_noise(fit) else 0)),
        inside=ax is not None,
    )
    canvas.name_lone_mode(axes, fit)
    return panel


def plot_coclustering(fit: Clustering, *, ax: Axes | None = None) -> Axes:
    """Draw the probability that two rows share a cluster, for at most 500 rows."""
    shown = canvas.checked(fit).plot_sample(MAX_PAIRED)
    axes = canvas.panels(1, 1, ax, (5.6, 4.9))
    order = _in_order(shown)
    panel = axes.item()
    count = len(order)
    cluster = shown.cluster[order]
    together = fit.together(shown.positions[order])
    image = panel.imshow(
        together, cmap="Greys", vmin=0, vmax=1, extent=(0, count, count, 0), interpolation="nearest"
    )
    for own in np.unique(cluster):
        first = np.argmax(cluster == own)
        length = (cluster == own).sum()
        strip = -0.03 * count
        panel.bar(first, strip, length, align="edge", color=colour(own))
        panel.barh(first, strip, length, align="edge", color=colour(own))
    panel.set(xlim=(strip, count), ylim=(count, strip), xlabel=_row_label(fit, shown), yticks=[])
    panel.figure.colorbar(image, ax=panel, label="probability of the same cluster", shrink=0.8)
    if ax is None:
        canvas.legend(axes, canvas.cluster_keys(fit, shown.cluster))
    canvas.name_lone_mode(axes, fit)
    return panel
