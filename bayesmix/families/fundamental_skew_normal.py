"""The canonical fundamental skew-normal family: W = 1, and `skew` is a p by q matrix.

References
----------
Arellano-Valle and Genton (2005), On fundamental skew distributions, J. Multivariate Anal. 96.
"""

from bayesmix.families.base import Family
from bayesmix.families.shifts import FUNDAMENTAL
from bayesmix.kernels.orthant.truncated import prepare_normal, terms

FUNDAMENTAL_SKEW_NORMAL = Family(
    "fundamental_skew_normal",
    (prepare_normal, terms),
    (prepare_normal, terms),
    shift=FUNDAMENTAL,
    restricted="skew_normal",
    contains=("skew_normal",),
    lacks=("jumps",),
)
