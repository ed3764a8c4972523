"""From a function's values at Chebyshev nodes to the coefficients that Horner's rule wants."""

import numpy as np
from numpy.polynomial import chebyshev

from bayesmix._utils.arrays import Array


def powers_from_values(count: int) -> tuple[Array, Array, Array]:
    """Return the nodes, the matrix from values there to a Chebyshev series, and the matrix from that to
    powers.

    The two must be applied in turn: their product is too ill-conditioned to store.
    """
    nodes = chebyshev.chebpts1(count)
    to_series = chebyshev.chebvander(nodes, count - 1).T * 2 / count
    to_series[0] /= 2
    to_powers = np.eye(count)
    for degree in range(2, count):
        to_powers[:, degree] = 2 * np.roll(to_powers[:, degree - 1], 1) - to_powers[:, degree - 2]
    return nodes, to_series, to_powers
