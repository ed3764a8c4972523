"""A local maximum of the posterior, and Laplace's approximation there."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix._utils.progress import doing
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.diagnostics import OptimiserDiagnostics
from bayesmix.posterior.gaussian import Gaussian

CURVATURE_STEP = 0.02  # in sds; a shorter one would magnify the small jumps of a numerical density


class Peak(NamedTuple):
    position: Array
    log_density: float
    diagnostics: OptimiserDiagnostics

    def rank(self) -> tuple[bool, float]:
        return self.diagnostics.degenerate, -self.log_density


@doing("Measuring the curvature")
def laplace_law(target: LogDensity, position: Array) -> Gaussian:
    """Return the normal law that has the density's curvature at a peak, by differences of the gradient."""
    sd = target.rough_sd(position)
    steps = np.diag(CURVATURE_STEP * sd)
    curvature = (target(position - steps)[1] - target(position + steps)[1]) * sd / (2 * CURVATURE_STEP)
    curvature = np.nan_to_num(curvature + curvature.T, posinf=0, neginf=0) / 2
    sizes, directions = np.linalg.eigh(curvature)
    root = directions.T * sd
    relative = root / target.max_sd(sd)
    return Gaussian(
        position, root / np.sqrt(np.maximum(np.abs(sizes), np.vecdot(relative, relative)))[:, None]
    )
