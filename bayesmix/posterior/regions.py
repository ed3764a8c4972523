"""Partitions of the sampler's space: into the K! labellings of a point, and into modes.

An integral over a region needs only that the region is well defined. So the rules here may be rough:
a poor boundary costs precision, and never correctness.
"""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.matching import best_orders
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.gaussian import Gaussian

SAME_POSITION = 1e-4  # a round trip through a chart's basis moves a position by far less


@dataclass(frozen=True)
class Labelling:
    """Picks one of the K! labellings of any point: the one whose components best match a sample's."""

    target: LogDensity
    mean: Array  # (K, coordinates)
    precision: Array

    @classmethod
    def like(cls, target: LogDensity, positions: Array) -> Labelling:
        own = target.by_component(positions)
        return cls(target, own.mean(axis=0), 1 / (own.var(axis=0) + 1e-12))

    def orders(self, positions: Array) -> Array:
        own = self.target.by_component(positions)
        misfit = [(own - mean) ** 2 @ precision for mean, precision in zip(self.mean, self.precision)]
        return best_orders(
            -np.stack(misfit, axis=1),
            self.target.symmetry.kinds,
        )

    def applied(self, positions: Array) -> Array:
        return self.target.permuted(positions, self.orders(positions))

    def holds(self, positions: Array) -> Array:
        if self.target.reorders_axes:
            return (np.abs(self.applied(positions) - positions) < SAME_POSITION).all(axis=1)
        return (self.orders(positions) == np.arange(len(self.mean))).all(axis=1)


@dataclass(frozen=True)
class Basin:
    """A normal approximation of one mode, whatever the labels."""

    law: Gaussian
    labelling: Labelling

    @classmethod
    def of(cls, target: LogDensity, law: Gaussian) -> Basin:
        steps = np.sqrt(len(law.mean)) * law.root  # points with exactly the law's mean and covariance
        return cls(law, Labelling.like(target, np.vstack([law.mean + steps, law.mean - steps])))

    def distance(self, positions: Array) -> Array:
        return self.law.distance(self.labelling.applied(positions))


@dataclass(frozen=True)
class Region:
    """The points that are nearer to one of the `own` basins than to the others."""

    basins: tuple[Basin, ...] = ()
    own: tuple[int, ...] = ()

    def nearest(self, positions: Array) -> Array:
        """Find the nearest basin by a heavy-tailed form of each law, so that a wide basin does not claim a
        narrow one's fringe.
        """
        size = positions.shape[1]
        costs = [
            size * np.log1p(basin.distance(positions) / size) + basin.law.log_volume for basin in self.basins
        ]
        return np.argmin(costs, axis=0)

    def holds(self, positions: Array) -> Array:
        if len(self.own) == len(self.basins):
            return np.ones(len(positions), dtype=bool)
        return np.isin(self.nearest(positions), self.own)
