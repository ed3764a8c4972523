"""The normal family: W = 1 and no skew."""

from bayesmix.families.base import Family
from bayesmix.kernels import truncated
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.component import DISTANCE, LOG_DENSITY, PRECISION, PREPARE, TERMS
from bayesmix.kernels.elementary import LOG_2PI
from bayesmix.kernels.lanes import Pointer, fill


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    constants[0] = -p / 2 * LOG_2PI


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    row[LOG_DENSITY] = constants[0] - 0.5 * row[DISTANCE]
    row[PRECISION] = fill(1.0)


NORMAL = Family("normal", (prepare, terms), (truncated.prepare_normal, truncated.terms))
