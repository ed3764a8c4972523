"""The extended skew-t family: T is a t variable that shares the noise's W, given that T > -threshold.

References
----------
Arellano-Valle and Genton (2010), Multivariate extended skew-t distributions and related families, Metron 68.
"""

from bayesmix._backend.lanes import Pointer
from bayesmix.families.base import DF, THRESHOLD, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.families.shifts import EXTENDED, truncated_sizes
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.orthant.truncated import prepare_extended, terms
from bayesmix.kernels.sweep.component import PREPARE


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_extended(constants, p, q, shape, squared_skew, shape[0], 1)


EXTENDED_SKEW_T = Family(
    "extended_skew_t",
    (prepare, terms),
    (prepare, terms),
    shapes=(DF, THRESHOLD),
    mixing=student_mixing,
    shift=EXTENDED,
    sizes=truncated_sizes,
    restricted="skew_t",
    contains=("skew_t", "extended_skew_normal"),
    lacks=("latent=True", "jumps"),
)
