"""One mode's relabelled draws."""

from dataclasses import dataclass, field
from functools import cached_property

from bayesmix._utils.arrays import Params, batch_size
from bayesmix.model.problem import Problem
from bayesmix.posterior.evidence import LogIntegral
from bayesmix.schema.scales import reported


@dataclass(frozen=True, eq=False)
class Posterior:
    values: Params  # the model's random variables; the first axis runs over chains, then draws
    statistics: Params  # (chains, draws); draws that are not from Markov chains have none
    mass: LogIntegral | None = None  # of its region, where the posterior has several

    @cached_property
    def params(self) -> Params:
        """The draws as users get them."""
        return self.values

    @property
    def size(self) -> int:
        return batch_size(self.values)

    @property
    def chains(self) -> int:
        return batch_size(self.statistics) if self.statistics else 1


@dataclass(frozen=True, eq=False)
class MixturePosterior(Posterior):
    """Draws of one of the package's own models, whose parameters follow from its variables."""

    problem: Problem = field(kw_only=True)

    @cached_property
    def params(self) -> Params:
        return reported(self.problem.space.to_params(self.values))
