"""The posterior of K from one evidence for each number, for models that reversible jumps cannot sample."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params, log_sum_exp
from bayesmix.inference.jump.draws import AtCount, draws_from, draws_to
from bayesmix.model.problem import Problem
from bayesmix.posterior.evidence import LogIntegral, combined


@dataclass(frozen=True, eq=False)
class Ladder:
    """It answers as `Jumps` does."""

    integrals: Array  # (numbers, 4): each number of components that was fitted, and its `LogIntegral`
    occupied: Array  # (numbers, most + 1): under each, the probability that so many hold a row
    log_mass: Array  # the prior of each number from 0, up to a constant
    draws: dict[int, AtCount]  # of each number, in proportion to its probability

    def arrays(self) -> Params:
        return {"integrals": self.integrals, "occupied": self.occupied, "log_mass": self.log_mass} | draws_to(
            self.draws
        )

    @classmethod
    def from_arrays(cls, named: Params) -> Ladder:
        return cls(named["integrals"], named["occupied"], named["log_mass"], draws_from(named))

    @cached_property
    def _total(self) -> tuple[LogIntegral, Array]:
        log_prior = self.log_mass - log_sum_exp(self.log_mass)
        return combined(
            [
                LogIntegral(log + log_prior[int(count)], error, bool(ok))
                for count, log, error, ok in self.integrals
            ]
        )

    def integral(self, problem: Problem) -> LogIntegral:
        return self._total[0]

    def _averaged(self, given: Array) -> pd.DataFrame:
        """Average probabilities (numbers, most + 1) over the numbers, with errors by the delta method."""
        shares = self._total[1]
        probability = shares @ given
        error = np.linalg.norm(
            (shares * np.minimum(self.integrals[:, 2], math.e))[:, None] * (given - probability), axis=0
        )
        return pd.DataFrame({"probability": probability, "error": error})[1:]

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        return self._averaged(1.0 * (self.integrals[:, :1] == np.arange(self.occupied.shape[1])))

    @property
    def occupied_frequencies(self) -> pd.DataFrame:
        return self._averaged(self.occupied)
