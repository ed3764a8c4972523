"""Small steps on one block of `WIDTH` rows."""

import numpy as np

from bayesmix._backend.lanes import WIDTH, Lanes, Pointer, after, fill, floats_in, maximum, where
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import inline
from bayesmix.kernels.special.elementary import exp, log

# Products of smaller shares than exp of this are subnormal numbers, which are very slow.
MIN_LOG_SHARE = -300.0


@inline
def gather(lanes: Pointer, slot: int, matrix: Array, column: int, start: int, count: int) -> None:
    """Turn a block of one column into lanes. Spare lanes repeat the last row."""
    cells = floats_in(after(lanes, slot))
    for lane in range(WIDTH):
        cells[lane] = matrix[start + min(lane, count - 1), column]


@inline
def normalise(share: Pointer, groups: int) -> Lanes:
    """Turn the groups' joint log densities into probabilities, and return the mixture's log density."""
    highest = fill(-1e300)
    for k in range(groups):
        highest = maximum(highest, share[k])
    mass = fill(0.0)
    for k in range(groups):
        gap = share[k] - highest
        share[k] = where(gap < MIN_LOG_SHARE, 0.0, exp(gap))
        mass += share[k]
    per_mass = 1.0 / mass
    for k in range(groups):
        share[k] = share[k] * per_mass
    return where(highest >= np.inf, highest, highest + log(mass))
