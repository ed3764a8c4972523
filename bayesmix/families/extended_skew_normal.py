"""The extended skew-normal family: T is a standard normal variable, given that T > -threshold.

References
----------
Azzalini and Capitanio (1999), Statistical applications of the multivariate skew normal
distribution, JRSS B 61.
"""

from bayesmix._backend.lanes import Pointer
from bayesmix.families.base import THRESHOLD, Family
from bayesmix.families.shifts import EXTENDED, truncated_sizes
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.orthant.truncated import NORMAL_DF, prepare_extended, terms
from bayesmix.kernels.sweep.component import PREPARE


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_extended(constants, p, q, shape, squared_skew, NORMAL_DF, 0)


EXTENDED_SKEW_NORMAL = Family(
    "extended_skew_normal",
    (prepare, terms),
    (prepare, terms),
    shapes=(THRESHOLD,),
    shift=EXTENDED,
    sizes=truncated_sizes,
    restricted="skew_normal",
    contains=("skew_normal",),
    lacks=("latent=True", "jumps"),
)
