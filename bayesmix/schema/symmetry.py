"""Which components of a model can swap places without changing its posterior."""

import math
from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array


@dataclass(frozen=True, eq=False)
class Symmetry:
    kinds: Array  # (K,) numbers from 0; components of one kind are exchangeable
    log_copies: float  # the log of the number of times that each mode occurs among the sampler's variables

    @classmethod
    def of_kinds(cls, kinds: Array) -> Symmetry:
        """State the symmetry in which every order of each kind's components is a copy."""
        kinds = np.unique(kinds, return_inverse=True)[1]
        return cls(kinds, sum(math.lgamma(count + 1) for count in np.bincount(kinds)))

    @property
    def n_components(self) -> int:
        return len(self.kinds)

    @property
    def trivial(self) -> bool:
        """Whether no two components are exchangeable."""
        return bool(np.bincount(self.kinds).max() == 1)

    def order(self, key: Array) -> Array:
        """Return the orders (..., K) that sort the components of each kind by a key (..., K)."""
        order = np.lexsort((key, np.broadcast_to(self.kinds, key.shape)))
        return order[..., np.argsort(np.argsort(self.kinds, kind="stable"))]
