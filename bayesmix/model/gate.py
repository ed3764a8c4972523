"""The gate: each row's prior probability of each component.

A model is a gate and blocks: ``log p(row i, component k) = gate[i, k] + block[i, k]``. The sweep computes the
family's block. Everything else reaches it as the components' weights and as a log offset for each row.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.data.rows import Rows
from bayesmix.model.uniform import Uniform
from bayesmix.schema.variables import Variable

NO_OFFSET = np.empty((0, 0))


@dataclass(frozen=True)
class Gate:
    """Free or equal weights. A row of a known class has no probability outside its class's components.

    A gate shares the rows among G groups: the K components, and then `n_outside` more that have no
    parameters of their own and whose rows get the label -1.
    """

    equal: bool = False
    n_subcomponents: int = 1  # components for each cluster, and so for each known class

    n_outside: ClassVar[int] = 0

    @property
    def variables(self) -> tuple[Variable, ...]:
        return () if self.equal else (Variable("weight", ("component",), "simplex"),)

    def outside(self, box: Array) -> tuple[Uniform, ...]:
        """Return the laws of the groups past the components, for a table with this range."""
        return ()

    def weights(self, params: dict[str, Symbolic], xp: Any = np) -> Symbolic:
        """Return the groups' weights (..., G)."""
        return params["weight"]

    def clusters(self, n_components: int) -> Array:
        """Return the cluster (G,) that each group belongs to if the clusters are known classes."""
        return np.arange(n_components + self.n_outside) // self.n_subcomponents

    def log_allowed(self, label: Array, n_components: int) -> Array:
        """Return 0 for each group (n, G) that a row's label allows, and minus infinity for the others."""
        clusters = self.clusters(n_components)
        by_class = np.where(np.arange(clusters[-1] + 1)[:, None] == clusters, 0, -np.inf)
        return np.vstack([by_class, np.zeros(len(clusters))]).take(label, axis=0)  # -1 takes the last

    def offset(self, rows: Rows, n_components: int) -> Array:
        """Return what the sweep adds to each group's log density: (n, G), (1, G) for all rows, or nothing."""
        return self.log_allowed(rows.label, n_components) if len(rows.label) else NO_OFFSET

    def gradient(self, params: Params, counts: Array) -> Params:
        """Return the gradient in the gate's parameters, from that in the log weights (S, G)."""
        return {"weight": counts / params["weight"]}

    def update(self, counts: Array) -> Params:
        """Take EM's step, from expected counts (S, G)."""
        return {"weight": counts / counts.sum(axis=1, keepdims=True)}

    def start(self, sizes: Array, rng: np.random.Generator) -> Params:
        """Make starts from the sizes (S, K) of the parts of partitions."""
        return Gate.update(self, sizes + 1)


@dataclass(frozen=True)
class GateWithNoise(Gate):
    """One group more, which is uniform over the table's range. `weight` is then shares of the other rows."""

    n_outside: ClassVar[int] = 1
    START_SHARES: ClassVar = 0.01, 0.2  # from a few stray rows to a thick background
    MIN_SHARE: ClassVar = 1e-12  # so that its logit stays finite

    @property
    def variables(self) -> tuple[Variable, ...]:
        return *super().variables, Variable("noise", (), "unit")

    def outside(self, box: Array) -> tuple[Uniform, ...]:
        return (Uniform(*box),)

    def weights(self, params: dict[str, Symbolic], xp: Any = np) -> Symbolic:
        noise = params["noise"][..., None]
        inside = params["weight"] * (1 - noise)
        return xp.concatenate([inside, noise + 0 * inside[..., :1]], axis=-1)

    def offset(self, rows: Rows, n_components: int) -> Array:
        density = Uniform(*rows.box).log_density(rows)
        offset = np.zeros((len(density), n_components + 1))
        offset[:, -1] = density
        return offset + super().offset(rows, n_components) if len(rows.label) else offset

    def gradient(self, params: Params, counts: Array) -> Params:
        inside = counts[:, :-1]
        grad_noise = counts[:, -1] / params["noise"] - inside.sum(axis=1) / (1 - params["noise"])
        return super().gradient(params, inside) | {"noise": grad_noise}

    def update(self, counts: Array) -> Params:
        noise = np.maximum(counts[:, -1] / counts.sum(axis=1), self.MIN_SHARE)
        return super().update(counts[:, :-1]) | {"noise": noise}

    def start(self, sizes: Array, rng: np.random.Generator) -> Params:
        return super().start(sizes, rng) | {"noise": rng.uniform(*self.START_SHARES, len(sizes))}
