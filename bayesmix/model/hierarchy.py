"""The default hierarchy, through which components learn from one another's spreads, skews and tails.

With independent, wide priors each further component pays for a whole matrix, and real clusters are merged.
"""

import math

import numpy as np

from bayesmix._utils.arguments import MAX_COMPONENTS
from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError
from bayesmix.model.space import Space
from bayesmix.schema.laws import (
    CountLaw,
    Gamma,
    Geometric,
    InverseGamma,
    Law,
    LogNormal,
    Normal,
    PooledWishart,
    StudentT,
)

# The shared matrix is typically worth a few rows more than the p + 1 that fix one. Two sigmas either way run
# from one row, which leaves the components' shapes free, to hundreds, which ties them.
SPARE_ROWS = 8
STRENGTH_LOG_SD = 1.25
SHARE_OF_VARIANCE = 0.5  # of the table's, in the shared matrix: between that of one cluster and of several
# The slants' common scale is from a third to 1.2 times that of a lone distribution. Its upper tail is light,
# since longer slants only sharpen a cluster's edge, which the data cannot measure and NUTS cannot cross.
SLANT_SHARE = 0.7
SLANT_ORDER = 10
RATE_LOG_SD = 0.75  # a typical `df` may be 4 or 100
DEFAULT_COUNT = Geometric(0.5)  # each further component must double the evidence
# A number of components is ruled out if it is above this, and its prior is this far below the best in logs.
ALWAYS_ALLOWED = 100
NEGLIGIBLE = 30


def _about_shared_level(law: Law) -> Law:
    """Give a shape's law an unknown level. Where that is a mean, it takes half of the law's variance."""
    if isinstance(law, Normal | LogNormal):
        sigma = np.asarray(law.sigma) / math.sqrt(2)
        return type(law)(Normal(law.mu, sigma), sigma)
    if isinstance(law, Gamma):
        return Gamma(law.alpha, LogNormal(np.log(law.typical_parameters["beta"]), RATE_LOG_SD))
    return law


def hierarchy(space: Space, independent: dict[str, Law]) -> dict[str, Law]:
    """Return the laws that take the place of these independent ones."""
    table = space.table
    strength = LogNormal(math.log(table.p + 1 + SPARE_ROWS), STRENGTH_LOG_SD)
    laws: dict[str, Law] = {"spread": PooledWishart(strength, SHARE_OF_VARIANCE * table.unit**2)}
    if shift := space.family.shift:
        laws["slant"] = Normal(0, Gamma(SLANT_ORDER, SLANT_ORDER / (SLANT_SHARE * shift.slant_sd(table.p))))
    if not space.tied_shape:
        laws |= {shape.name: _about_shared_level(independent[shape.name]) for shape in space.family.shapes}
    return laws


def sparse_centres(space: Space) -> dict[str, Law]:
    """Draw each column's centres together, to within about the standard error of its mean.

    Their sd has a heavy upper tail, which spares true differences, and next to no mass near 0, where NUTS
    would stall.
    """
    table = space.table
    sd = InverseGamma(1, table.unit / math.sqrt(table.size))
    return {"centre": Normal(StudentT(4, table.origin, table.unit), sd)}


def count_prior(law: CountLaw, least: int, most: int = MAX_COMPONENTS) -> Array:
    """Return the log mass of each number of components from 0 to the most that need be allowed for."""
    counts = np.arange(most + 1)
    log_mass = np.where(counts >= max(least, 1), law.log_mass(counts), -np.inf)
    if not np.isfinite(log_mass).any():
        needed = f"The labels have {least} classes, and " if least > 1 else ""
        raise InputError(f"{needed}{law} allows no K from {max(least, 1)} to {most}.")
    plausible = (log_mass > log_mass.max() - NEGLIGIBLE) | (
        np.isfinite(log_mass) & (counts <= ALWAYS_ALLOWED)
    )
    return log_mass[: counts[plausible][-1] + 1]
