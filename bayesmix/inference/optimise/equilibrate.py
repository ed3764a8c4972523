"""Scales for coordinates whose units are unknown."""

from collections.abc import Callable

import numpy as np

from bayesmix._utils.arrays import Array

type Density = Callable[[Array, Array], tuple[Array, Array]]
"""A log density and its gradient, of positions and of the numbers of the starts that they belong to."""

# The scales of the coordinates come from this many random probes of the curvature, in this many passes.
PROBES = 4
PASSES = 4
PROBE_STEP = 1e-3  # in sds
MAX_RESCALING = 100  # in one pass, so that a flat direction keeps a finite scale
FIRST_SD = 0.1  # that of a coordinate without units, given a hundred rows


@np.errstate(all="ignore")
def equilibrated(density: Density, positions: Array) -> Array:
    """Find scales (S, size) in which the curvature at each position is about 1 in every coordinate.

    A user's variables may have any units. The scales are found from products of the Hessian with a few
    vectors of random signs, so that the cost does not grow with the number of coordinates.

    References
    ----------
    Bradley and Murray (2011), Matrix-free approximate equilibration, arXiv:1110.2805.
    """
    rng = np.random.default_rng(0)  # the scales are a property of the position
    starts = np.arange(len(positions))
    gradient = density(positions, starts)[1]
    sd = np.full(positions.shape, FIRST_SD)
    for _ in range(PASSES):
        steps = PROBE_STEP * sd * rng.choice([-1, 1], (PROBES, *positions.shape))
        ahead = density((positions + steps).reshape(-1, positions.shape[1]), np.tile(starts, PROBES))[1]
        products = (ahead.reshape(steps.shape) - gradient) * sd / PROBE_STEP
        length = np.sqrt(np.mean(products**2, axis=0))
        sd *= np.clip(np.nan_to_num(length**-0.5, nan=1 / MAX_RESCALING), 1 / MAX_RESCALING, MAX_RESCALING)
    return sd
