"""What a method found for one mode: a point, perhaps with draws or with Laplace's approximation."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Params, take
from bayesmix.posterior.diagnostics import Diagnostics
from bayesmix.results.laplace import Laplace
from bayesmix.results.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Estimate:
    params: Params  # one good fit, read-only
    diagnostics: Diagnostics
    posterior: Posterior | None = None
    laplace: Laplace | None = None
    probability: float = 1.0  # among the posterior's modes

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", {name: np.array(value) for name, value in self.params.items()})
        for value in self.params.values():
            value.flags.writeable = False

    @property
    def draws(self) -> Params:
        """The posterior's draws, or else the point as a batch of one."""
        return self.posterior.params if self.posterior else take(self.params, None)


def describe_mode(number: int, probability: float, moved: int, draws: Params, leading: Params) -> str:
    """Say how a rival mode of the posterior differs from the leading one."""

    def separation(name: str) -> float:
        low, middle, high = np.quantile(leading[name], [0.25, 0.5, 0.75], axis=0)
        return float(
            np.max(np.abs(np.median(draws[name], axis=0) - middle) / (high - low + 1e-300), initial=0)
        )

    if moved:
        difference = f"moves {moved} row{'s' if moved > 1 else ''} to other clusters"
    else:
        difference = f"gives the same labels with another {max(leading, key=separation)}"
    return f"RIVAL: modes[{number}] has probability {probability:.2g}, and {difference}."
