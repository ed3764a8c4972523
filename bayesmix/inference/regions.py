"""Partitions of the sampler's space: into the K! labellings of a point, and into modes.

An integral over a region needs only that the region is well defined. So the rules here may be rough:
a poor boundary costs precision, and never correctness.
"""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.matching import best_orders
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.target import Target


def _by_component(target: Target, positions: Array) -> Array:
    """Each component's own coordinates, (S, K, coordinates)."""
    layout = target.layout
    shape = len(positions), layout.sizes["component"], -1
    parts = [np.zeros((*shape[:2], 1))]
    for variable, (slot, _) in layout.slots.items():
        if variable.dims[:1] == ("component",) and variable.name not in target.problem.unidentified:
            simplex = variable.support == "simplex"
            own = np.log(layout.unpack(positions)[variable.name] + 1e-300) if simplex else positions[:, slot]
            parts.append(own.reshape(shape))
    return np.concatenate(parts, axis=2)


@dataclass(frozen=True)
class Labelling:
    """Picks one of the K! labellings of any point: the one whose components best match a sample's."""

    target: Target
    mean: Array  # (K, coordinates)
    precision: Array

    @classmethod
    def like(cls, target: Target, positions: Array) -> "Labelling":
        own = _by_component(target, positions)
        return cls(target, own.mean(axis=0), 1 / (own.var(axis=0) + 1e-12))

    def orders(self, positions: Array) -> Array:
        own = _by_component(self.target, positions)
        misfit = [(own - mean) ** 2 @ precision for mean, precision in zip(self.mean, self.precision)]
        return best_orders(
            -np.stack(misfit, axis=1),
            self.target.problem.kinds,
        )

    def applied(self, positions: Array) -> Array:
        return self.target.permuted(positions, self.orders(positions))

    def holds(self, positions: Array) -> Array:
        if self.target.problem.unordered_axes:
            return (np.abs(self.applied(positions) - positions) < 1e-4).all(axis=1)
        return (self.orders(positions) == np.arange(len(self.mean))).all(axis=1)


@dataclass(frozen=True)
class Basin:
    """A normal approximation of one mode, whatever the labels."""

    law: Gaussian
    labelling: Labelling

    @classmethod
    def of(cls, target: Target, law: Gaussian) -> "Basin":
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
        """By a heavy-tailed form of each law, so that a wide basin does not claim a narrow one's fringe."""
        size = positions.shape[1]
        costs = [
            size * np.log1p(basin.distance(positions) / size) + basin.law.log_volume for basin in self.basins
        ]
        return np.argmin(costs, axis=0)

    def holds(self, positions: Array) -> Array:
        if len(self.own) == len(self.basins):
            return np.ones(len(positions), dtype=bool)
        return np.isin(self.nearest(positions), self.own)
