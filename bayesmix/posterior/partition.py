"""A point estimate of the clustering, and the credible ball about it (Wade and Ghahramani 2018)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, strided
from bayesmix.errors import InputError
from bayesmix.kernels.partitions import improve

# A loss is the sum of f over the clusters of both partitions, less twice that over their overlaps.
LOSSES: dict[str, Callable[[Array, int], Array]] = {
    "vi": lambda size, n: size * np.log(np.maximum(size, 1)) / n,
    "binder": lambda size, n: size * (size - 1) / (n * (n - 1)),
}
SPARE_CLUSTERS = 20  # Binder's loss puts doubtful rows in clusters of their own
FINENESS = 64  # copies that a row of average weight counts as
MAX_COPIES = 4_000_000  # in all, for the search has a table of that length


def integer_copies(weight: Array) -> Array:
    """Return whole numbers from 1 that are in proportion to the weights, for the losses to count."""
    if np.ptp(weight) == 0:
        return np.ones(len(weight), dtype=np.int64)
    scale = np.clip(MAX_COPIES // len(weight), 1, FINENESS) / weight.mean()
    return np.maximum(np.round(weight * scale), 1).astype(np.int64)


def distances(labels: Array, draws: Array, loss: str, copies: Array | None = None) -> Array:
    """Return the distance from one partition to each of (S, n): the variation of information, or the share of
    pairs.
    """
    f = LOSSES[loss]
    n = len(labels) if copies is None else int(copies.sum())
    width = int(draws.max()) + 1
    tables = np.array(
        [np.bincount(labels * width + draw, copies, minlength=(labels.max() + 1) * width) for draw in draws]
    )
    tables = tables.reshape(len(draws), -1, width)
    margins = f(tables.sum(axis=1), n).sum(axis=1) + f(tables.sum(axis=2), n).sum(axis=1)
    return np.maximum(margins - 2 * f(tables, n).sum(axis=(1, 2)), 0)


@dataclass(frozen=True, eq=False)
class CredibleBall:
    """The smallest ball that holds `prob` of the posterior, with three partitions on its edge."""

    radius: float
    prob: float
    farthest: Array = field(repr=False)
    coarsest: Array = field(repr=False)  # the farthest of those with the fewest clusters
    finest: Array = field(repr=False)  # the farthest of those with the most


@dataclass(frozen=True, eq=False)
class Partition:
    """NumPy reads it as its `labels`."""

    labels: Array = field(repr=False)
    n_clusters: int
    loss: str
    expected_loss: float
    draws: Array = field(repr=False)
    copies: Array = field(repr=False)

    @classmethod
    def best(cls, draws: Array, likeliest: Array, loss: str, weight: Array) -> Partition:
        if loss not in LOSSES:
            raise InputError(f"There is no loss {loss!r}. Choose from {', '.join(LOSSES)}.")
        n = len(likeliest)
        components = int(draws.max()) + 1
        by_row = np.ascontiguousarray(draws.T)
        copies = integer_copies(weight)
        total = int(copies.sum())
        f = total * LOSSES[loss](np.arange(total + 1.0), total)
        starts = [start.astype(np.int64) for start in (likeliest, np.zeros(n), *strided(draws, 3))]
        for labels in starts:
            improve(
                labels,
                by_row,
                copies,
                f,
                np.zeros(
                    (max(components, likeliest.max() + 1) + SPARE_CLUSTERS, len(draws), components),
                    dtype=np.int64,
                ),
            )
        losses = [distances(labels, draws, loss, copies).mean() for labels in starts]
        used, labels = np.unique(starts[np.argmin(np.round(losses, 12))], return_inverse=True)
        return cls(labels, len(used), loss, float(min(losses)), draws, copies)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.labels, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.labels)

    def credible_ball(self, prob: float = 0.95) -> CredibleBall:
        check_between("prob", prob, 0, 1)
        distance = distances(self.labels, self.draws, self.loss, self.copies)
        radius = float(np.quantile(distance, prob, method="inverted_cdf"))
        inside = self.draws[distance <= radius]
        distance = distance[distance <= radius]
        clusters = np.array([len(np.unique(draw)) for draw in inside])
        edges = (
            inside[np.lexsort((distance, key))[-1]].astype(int) for key in (distance, -clusters, clusters)
        )
        return CredibleBall(radius, prob, *edges)
