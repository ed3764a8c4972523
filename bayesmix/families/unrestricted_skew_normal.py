"""The unrestricted skew-normal family: W = 1 and T = |U|, for a standard normal vector U."""

from bayesmix.families.base import Family
from bayesmix.families.shifts import UNRESTRICTED
from bayesmix.kernels.orthant.truncated import prepare_normal, terms

UNRESTRICTED_SKEW_NORMAL = Family(
    "unrestricted_skew_normal",
    (prepare_normal, terms),
    (prepare_normal, terms),
    shift=UNRESTRICTED,
    restricted="skew_normal",
    contains=("normal",),
)
