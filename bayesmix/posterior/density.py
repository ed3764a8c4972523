"""What the engines, relabelling and the evidence know of a model."""

from abc import ABC, abstractmethod

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix._utils.parallel import in_threads, shares
from bayesmix.kernels.log_density import evaluate
from bayesmix.schema.symmetry import Symmetry

OF_GRAPH = 50_000  # operations that a graph spends on the priors and transforms, whatever the rows


class LogDensity(ABC):
    """A mixture's log posterior, compiled, over unconstrained positions (S, size).

    Attributes
    ----------
    size
        The number of coordinates.
    address, table
        The machine code and the table of its inputs, as in `kernels.log_density`.
    work
        The operations of one evaluation.
    n_rows, n_observations
        The rows that `memberships` chooses from, and their total weight.
    reorders_axes
        Whether `permuted` may move a position even if it leaves the components in their order.
    """

    size: int
    address: int
    table: Array
    work: int
    n_rows: int
    n_observations: float
    symmetry: Symmetry
    reorders_axes: bool = False

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        """Return the log density (S,), Jacobians included, and its gradient (S, size)."""
        return self._evaluate(np.full(len(positions), self.table.ctypes.data, dtype=np.intp), positions)

    def _evaluate(self, tables: Array, positions: Array) -> tuple[Array, Array]:
        parts = shares(len(positions), OF_GRAPH + self.work)
        results = in_threads(lambda part: evaluate(self.address, tables[part], positions[part]), parts)
        values, gradients = zip(*results)
        return np.concatenate(values), np.concatenate(gradients)

    def blocks(self, position: Array) -> Array:
        """Number from 1 the blocks of coordinates that interact, near here, only through those with a 0."""
        return np.zeros(self.size, dtype=int)

    @abstractmethod
    def central(self, positions: Array) -> Array:
        """Return one position (1, size) that stands for these draws."""

    @abstractmethod
    def memberships(self, positions: Array, rows: Array) -> Array:
        """Return the probability (S, K, rows) of each component, for the rows with these numbers."""

    @abstractmethod
    def permuted(self, positions: Array, order: Array) -> Array:
        """Return positions whose component k is component ``order[s, k]`` of position s."""

    @abstractmethod
    def by_component(self, positions: Array) -> Array:
        """Return figures (S, K, figures) that tell the components apart, and that `permuted` moves along."""

    @abstractmethod
    def quantities(self, positions: Array) -> Params:
        """Return the quantities by name whose chains must converge."""

    @abstractmethod
    def rough_sd(self, position: Array) -> Array:
        """Guess each coordinate's posterior sd (size,) near one position."""

    @abstractmethod
    def max_sd(self, rough_sd: Array) -> Array | float:
        """Return the most that each coordinate's sd is taken to be, where the density is flat."""
