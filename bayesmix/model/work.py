"""The size of a sweep, as a count of arithmetic operations.

It sets how many starts, proposals and draws a job can afford, and so it affects seeded results. That is why
it is counted from the algorithm, and never timed: a faster kernel or machine changes no result.
"""

import math

from bayesmix._backend.lanes import WIDTH
from bayesmix.data.rows import RowSource
from bayesmix.families.base import Family
from bayesmix.kernels.orthant import cone, lattice

OF_MIXING = 20  # operations in the exponential that mixes a component with the others
OF_NODE = 60  # those in one distribution or Bessel function, which is a few polynomials
NODES_OF_W = 20  # in a typical sum over W, which censored rows need where T is W


def _nodes(dimension: int) -> int:
    """Count the nodes of the usual rule for a normal or t probability in this many dimensions."""
    if dimension <= 1:
        return dimension
    if dimension <= cone.MAX_DIMENSION:
        return math.comb(dimension, 2) * int(cone.RULE_SIZES[0])
    return dimension * int(lattice.SIZES[0])


def _of_row(family: Family, p: int, censored: int) -> int:
    if family.shift and not family.shift.has_half_normal:
        nodes = max(NODES_OF_W * _nodes(censored), 1)
    else:
        nodes = _nodes(censored + min(family.most_shifts, p))
    return OF_MIXING + p * p + OF_NODE * nodes


def operations(family: Family, rows: RowSource, n_components: int) -> int:
    """Count those of one sweep. Each further pattern costs a factorisation and a part-empty block."""
    p = rows.p
    counts = rows.censored_counts.tolist()
    of_rows = sum(count * _of_row(family, p, censored) for censored, count in enumerate(counts))
    of_pattern = 10 * p**3 + WIDTH * _of_row(family, p, 0)
    return 1 + n_components * (of_rows + (rows.patterns - 1) * of_pattern)
