"""The normal family: W = 1 and no skew."""

from bayesmix._backend.lanes import Pointer, fill
from bayesmix.families.base import Family
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.orthant import truncated
from bayesmix.kernels.special.elementary import LOG_2PI
from bayesmix.kernels.sweep.component import DISTANCE, LOG_DENSITY, PRECISION, PREPARE, TERMS


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    constants[0] = -p / 2 * LOG_2PI


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    row[LOG_DENSITY] = constants[0] - 0.5 * row[DISTANCE]
    row[PRECISION] = fill(1.0)


NORMAL = Family("normal", (prepare, terms), (truncated.prepare_normal, truncated.terms))
