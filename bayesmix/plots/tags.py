"""Short labels on the clusters themselves, for when there are too many to tell apart by colour."""

from itertools import product
from string import ascii_uppercase

import numpy as np
from matplotlib.axes import Axes

from bayesmix._utils.arrays import Array
from bayesmix.plots.canvas import AS_TEXT
from bayesmix.results.clustering import Clustering
from bayesmix.results.palette import colour

MAX_LETTERS = 3  # of a label that can be its own tag
ROOM = 19  # points that a tag takes, with some to spare since the layout may yet shrink the panel
# Where a tag may go, in units of that room from its cluster's middle, from the nearest.
RINGS = np.array([radius * np.exp(2j * np.pi * turn / 12) for radius in range(6) for turn in range(12)])


def _tags(fit: Clustering) -> list[str]:
    """A short label is its own tag, and the others get letters."""
    labels = list(map(str, fit.classes[: fit.n_clusters]))
    spare = (
        tag
        for size in (1, 2, 3)
        for tag in map("".join, product(ascii_uppercase, repeat=size))
        if tag not in labels
    )
    return [label if len(label) <= MAX_LETTERS else next(spare) for label in labels]


def keyed(fit: Clustering, cluster: int) -> str:
    """Return a cluster's entry in the legend, with its tag unless that is its label."""
    tag = _tags(fit)[cluster]
    return fit.titles[cluster] if tag == str(fit.classes[cluster]) else f"{tag}: {fit.titles[cluster]}"


def draw(ax: Axes, fit: Clustering, clusters: Array, x: Array, y: Array) -> None:
    """Tag each cluster at the median of its rows, or on a line from there if that place is taken."""
    ends = np.array([ax.get_xlim(), ax.get_ylim()])
    length = np.array(ax.bbox.size) * 72 / ax.figure.dpi / ROOM
    rows = np.column_stack([x, y])
    taken = np.empty(0, dtype=complex)
    for cluster, tag in enumerate(_tags(fit)):
        own = rows[(clusters == cluster) & np.isfinite(rows).all(axis=1)]
        if not len(own):
            continue
        middle = np.median(own, axis=0)
        places = complex(*((middle - ends[:, 0]) / np.diff(ends)[:, 0] * length)) + RINGS
        clear = (abs(places[:, None] - taken) >= 0.99).all(axis=1)
        inside = (abs(np.column_stack([places.real, places.imag]) - length / 2) < length / 2 - 0.3).all(
            axis=1
        )
        chosen = (clear & inside).argmax()
        taken = np.append(taken, places[chosen])
        ax.annotate(
            tag,
            tuple(middle),
            (ROOM * RINGS[chosen].real, ROOM * RINGS[chosen].imag),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=8,
            bbox={
                "boxstyle": "round,pad=0.2",
                "facecolor": "white",
                "edgecolor": colour(cluster),
                "alpha": 0.9,
            },
            arrowprops={"arrowstyle": "-", "color": "#222222", "linewidth": 0.6, "shrinkB": 0},
            in_layout=False,
            zorder=5,
            **AS_TEXT,
        )
