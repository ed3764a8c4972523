"""What a structure knows of the table and the mixture."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.schema.laws import LogNormal

LOG_SD = 2.5  # of a variance's prior: a cluster 100 times tighter than the data is 3 sigma out


class Extent(NamedTuple):
    n_components: int
    origin: Array
    unit: Array

    @property
    def p(self) -> int:
        return len(self.unit)

    def variance_law(self, by_column: bool) -> LogNormal:
        """A variance that belongs to no one column must be able to be that of any."""
        middle = 2 * np.log(self.unit / 2)
        return (
            LogNormal(middle, LOG_SD)
            if by_column
            else LogNormal(middle.mean(), np.hypot(LOG_SD, middle.std()))
        )
