"""Paths between a normal law and the posterior, for a bridge whose two ends do not overlap.

A path's *work* takes the place of a point's log ratio of the two densities, and varies far less.

References
----------
Neal (2001), Annealed importance sampling, Statistics and Computing 11.
Crooks (2000), Path-ensemble averages in systems driven far from equilibrium, Physical Review E 61.
"""

from collections.abc import Callable

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.gaussian import Gaussian

STEP = 0.4  # of a leapfrog, in the normal law's sds, at most
SHORTEST = 0.4  # times that, for where the posterior is narrower
PERSISTENCE = 0.8  # of the momentum from one step to the next


def works(
    target: LogDensity,
    law: Gaussian,
    inside: Callable[[Array], Array],
    proposals: Array,
    draws: Array,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the works of paths from the law's `proposals` to the posterior, and from its `draws` back.

    All start `inside`, and stay there.
    """
    forward = np.arange(len(proposals) + len(draws)) < len(proposals)
    powers = (1 - np.cos(np.linspace(0, np.pi, steps + 1))) / 2  # closest at the ends, where most changes
    log_volume = law.log_volume

    def log_ratio(white: Array) -> tuple[Array, Array]:
        positions = law.positions(white)
        value, gradient = target(positions)
        usable = np.isfinite(value) & np.isfinite(gradient).all(axis=1)
        usable[usable] = inside(positions[usable])
        ratio = np.where(usable, value + np.vecdot(white, white) / 2 + log_volume, -np.inf)
        return ratio, np.where(usable[:, None], gradient @ law.root.T + white, 0)

    white = law.white(np.vstack([proposals, draws]))
    momentum = rng.normal(size=white.shape)
    ratio, slope = log_ratio(white)
    work = powers[1] * ratio
    for step in range(1, steps):
        power = np.where(forward, powers[step], powers[steps - step])
        length = STEP * rng.uniform(SHORTEST, 1, (len(white), 1))
        halfway = momentum + length / 2 * (power[:, None] * slope - white)
        moved = white + length * halfway
        new_ratio, new_slope = log_ratio(moved)
        pushed = halfway + length / 2 * (power[:, None] * new_slope - moved)
        gain = power * (new_ratio - ratio) + (white**2 - moved**2 + momentum**2 - pushed**2).sum(axis=1) / 2
        accepted = np.log(rng.random(len(white))) < gain
        white[accepted] = moved[accepted]
        ratio[accepted] = new_ratio[accepted]
        slope[accepted] = new_slope[accepted]
        momentum = PERSISTENCE * np.where(accepted[:, None], pushed, -momentum)
        momentum += np.sqrt(1 - PERSISTENCE**2) * rng.normal(size=white.shape)
        work += (powers[step + 1] - powers[step]) * ratio
    return work[forward], work[~forward]
