"""What every structure states: its parts, the `scale` that they make, and its M-step.

Structures see every variable with one entry for each component, tied or not, beside their own constants.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.schema.algebra import Algebra
from bayesmix.schema.laws import Law
from bayesmix.schema.variables import Variable
from bayesmix.structures.charts import Chart
from bayesmix.structures.extent import Extent

type Values = dict[str, Symbolic]


class Moments(NamedTuple):
    """What an M-step fits, for a batch (S, K)."""

    scatter: Any  # the mean one about `loc`: `Dense`, or for a low-rank structure's update a `Sketch`
    rows: Array  # how many each component has
    loc: Array  # the best, if it is free
    precision: Array  # the mean of 1/W

    def pooled(self, values: Array) -> Array:
        """Return the mean over the components, for each of them."""
        share = self.rows / self.rows.sum(axis=1, keepdims=True)
        return np.einsum("sk,sk...->s...", share, values)[:, None].repeat(share.shape[1], axis=1)

    def pooled_if(self, tied: bool, values: Array) -> Array:
        return self.pooled(values) if tied else values

    def about(self, loc: Array) -> Moments:
        offset = np.sqrt(self.precision)[..., None] * (self.loc - loc)
        return self._replace(scatter=self.scatter.plus(offset[..., None]), loc=loc)


class Structure(ABC):
    @property
    def free(self) -> bool:
        """Whether any matrices are allowed. Only then can the sampler work on `spread`, not `scale`."""
        return False

    @property
    def low_rank(self) -> bool:
        """Whether `compose` gives `uniqueness` and `loadings`, and not `scale`."""
        return False

    @property
    def ties_loc(self) -> bool:
        """Whether `compose` gives `loc` too."""
        return False

    @property
    @abstractmethod
    def invariant(self) -> bool:
        """Whether the model is the same in any units and from any origin."""

    @property
    @abstractmethod
    def parts(self) -> tuple[Variable, ...]:
        """EM's variables."""

    @property
    def chart(self) -> Chart | None:
        """The sampler's coordinates for a part that it cannot take as it is."""
        return None

    @property
    def column_sets(self) -> dict[str, tuple[int, ...]]:
        """The places of the columns, for each dim that runs over only some of them."""
        return {}

    @property
    def polish(self) -> int:
        """How many updates make `guess` a fair fit."""
        return 0

    @abstractmethod
    def compose(self, values: Values, algebra: Algebra) -> Values: ...

    @abstractmethod
    def pullback(self, values: Params, grad: Params) -> Params:
        """Return the gradient in the parts, from the one in what `compose` gives."""

    @abstractmethod
    def guess(self, moments: Moments, constants: Params) -> Params:
        """Return parts near the moments, and exactly theirs if they obey the structure."""

    def update(self, moments: Moments, values: Params) -> Params:
        """Return parts that fit the moments better than these, and that are near them where there is a
        choice.
        """
        return self.guess(moments, values)

    def encode(self, values: Params) -> Params:
        """Return the sampler's variables that stand for the chart's part."""
        return self.chart.encode(values) if self.chart else {}

    def sizes(self, p: int) -> dict[str, int]:
        """Return the sizes of the structure's own dims."""
        return {}

    def constants(self, extent: Extent) -> Params:
        return {"unit": extent.unit}

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        return {}

    def kinds(self, n_components: int) -> Array:
        """Number the kinds of component. Those of one kind can swap places."""
        return np.zeros(n_components, dtype=int)

    def for_fewer(self, n_components: int) -> Structure:
        """Return a structure for fewer components that can hold any of this one's."""
        return self

    def uncounted(self, extent: Extent) -> tuple[int, int]:
        """Count the sampler's coordinates that have no effect, and the parameters that convention adds."""
        return 0, 0

    def regular_at(self, values: Params) -> bool:
        """Tell whether every part is identified at this one fit."""
        return True

    def check(self, p: int, n_components: int) -> None:  # noqa: B027
        """Refuse sizes that the structure cannot have."""
