"""A local maximum of the posterior, and Laplace's approximation there."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.progress import doing
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.diagnostics import OptimiserDiagnostics
from bayesmix.posterior.gaussian import Gaussian

CURVATURE_STEP = 0.02  # in sds; a shorter one would magnify the small jumps of a numerical density
LARGE_TABLE = 100_000  # rows


class Peak(NamedTuple):
    position: Array
    log_density: float
    diagnostics: OptimiserDiagnostics

    def rank(self) -> tuple[bool, float]:
        return self.diagnostics.degenerate, -self.log_density


def _curvature(target: LogDensity, position: Array, sd: Array) -> Array:
    """Return minus the Hessian in units of `sd`, by differences of the gradient.

    One step moves a coordinate of every block, since blocks do not interact (Curtis, Powell and Reid 1974).
    """
    blocks = target.blocks(position)
    own = blocks > 0
    together = blocks[:, None] == blocks
    step_of = np.tril(together, -1).sum(axis=1) + np.where(own, np.count_nonzero(~own), 0)
    steps = np.zeros((step_of.max() + 1, target.size))
    steps[step_of, np.arange(target.size)] = CURVATURE_STEP * sd
    # The density of a large table is quadratic over one step, so one side will do.
    back, span = (position[None], 1) if target.n_observations > LARGE_TABLE else (position - steps, 2)
    change = (target(back)[1] - target(position + steps)[1]) * sd / (span * CURVATURE_STEP)
    curvature = change[step_of]
    curvature = np.where(together | ~own[:, None], curvature, np.where(own, 0, curvature.T))
    return np.nan_to_num(curvature + curvature.T, posinf=0, neginf=0) / 2


@doing("Measuring the curvature")
def laplace_law(target: LogDensity, position: Array) -> Gaussian:
    """Return the normal law that has the density's curvature at a peak."""
    sd = target.rough_sd(position)
    sizes, directions = np.linalg.eigh(_curvature(target, position, sd))
    root = directions.T * sd
    relative = root / target.max_sd(sd)
    return Gaussian(
        position, root / np.sqrt(np.maximum(np.abs(sizes), np.vecdot(relative, relative)))[:, None]
    )
