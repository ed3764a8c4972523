"""The PyMC model's log density, compiled, over one vector of its free coordinates.

Sizes, data and the priors' values are inputs, so one compilation serves a family, a structure and a
choice of laws. Once that is cached, PyMC is not even imported.
"""

import hashlib
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix._utils.parallel import in_threads, shares
from bayesmix._utils.sources import PACKAGE, fingerprint
from bayesmix.data.rows import Rows
from bayesmix.data.sources import DaskRows
from bayesmix.inference.em.m_step import gradient
from bayesmix.kernels.compiler import Routine
from bayesmix.kernels.log_density import DENSITY, evaluate
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem

# The graph is handed its structure, and so does not import that.
SOURCES = PACKAGE / "pymc" / "flatten.py", PACKAGE / "structures" / "__init__.py"
SOURCE = fingerprint(*SOURCES)
STEP = 1e-5
_densities: dict[str, Routine] = {}


def _density(problem: Problem) -> Routine:
    def build() -> Any:
        from bayesmix.pymc.flatten import flat_log_density

        return flat_log_density(problem)

    form = repr(
        (
            problem.structure,
            problem.latent,
            problem.prior_layout.variables,
            problem.table.rows.limited,
            [kind for kind, _ in problem.pymc_laws.values()],
            list(problem.model_inputs),
        )
    )
    name = f"posterior.{problem.family.name}.{hashlib.sha256(form.encode()).hexdigest()[:12]}"
    if name not in _densities:
        stamp = SOURCE + version("pymc") + version("pytensor")
        _densities.setdefault(name, Routine(name, DENSITY, build, stamp))
    return _densities[name]


class Target:
    def __init__(self, problem: Problem, rows: Rows | None = None) -> None:
        self.problem = problem
        self.layout = problem.sampler_layout
        self.size = self.layout.size
        self.density = _density(problem).address
        self.rows = problem.table.every_row if rows is None else rows
        here = problem.table.fitted[:0] if isinstance(self.rows, DaskRows) else self.rows
        self._inputs = [
            np.require(value, requirements="C")
            for value in (problem.model_inputs | problem.row_inputs(here)).values()
        ]
        entries = [(slot.start, *shape) for slot, shape in self.layout.slots.values()]
        entries += [(value.ctypes.data, *value.shape) for value in self._inputs]
        self.table = np.array([(*entry, 0, 0, 0)[:4] for entry in entries], dtype=np.intp)

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        """The log density (S,), Jacobians included, and its gradient (S, size)."""
        if isinstance(self.rows, DaskRows):
            return self._from_workers(positions)
        parts = shares(
            len(positions), 5000 + likelihood.cost(self.problem.family, self.rows, self.problem.n_components)
        )
        values, gradients = zip(
            *in_threads(lambda part: evaluate(self.density, self.table.ctypes.data, positions[part]), parts)
        )
        return np.concatenate(values), np.concatenate(gradients)

    def _from_workers(self, positions: Array) -> tuple[Array, Array]:
        """They send the gradient in the parameters, and central differences of `params` carry it back."""
        values, gradients = self.prior(positions)
        params = self.params(positions)
        sums = likelihood.sums(self.problem.family, self.rows, params)
        grad = gradient(self.problem.family, params, sums)
        steps = STEP * np.eye(self.size)
        for s, position in enumerate(positions):
            ahead = self.params(position + steps)
            behind = self.params(position - steps)
            for name, value in ahead.items():
                gradients[s] += (
                    (value - behind[name]).reshape(self.size, -1) @ grad[name][s].ravel() / (2 * STEP)
                )
        return values + sums.log_likelihood, gradients

    def on_rows(self, rows: Rows) -> "Target":
        """The same priors, with the likelihood of other rows."""
        return Target(self.problem, rows)

    def prior_curvature(self, positions: Array) -> Array:
        """About the prior's precision in each coordinate. They barely interact, so one step moves all."""
        ahead, here = np.split(self.prior(np.vstack([positions + 1e-4, positions]))[1], 2)
        return np.abs(np.nan_to_num(here - ahead)) / 1e-4

    @cached_property
    def prior(self) -> "Target":
        return self.on_rows(self.problem.table.fitted[:0])

    def position(self, values: Params) -> Array:
        return self.problem.position(values)

    def values(self, positions: Array) -> Params:
        """The model's random variables."""
        return self.problem.values(positions)

    def params(self, positions: Array) -> Params:
        return self.problem.to_params(self.values(positions))

    def start(self, params: Params) -> Array:
        """Positions at or near a batch of parameters."""
        return self.position(self.problem.from_params(params))

    def permuted(self, positions: Array, order: Array) -> Array:
        """Component k of position s becomes its component ``order[s, k]``. Axes take their usual order."""
        moved = np.flatnonzero((order != np.arange(order.shape[1])).any(axis=1) | self.problem.unordered_axes)
        positions = positions.copy()
        positions[moved] = self.position(
            self.problem.in_basis(self.values(positions[moved]), self.problem, order[moved])
        )
        return positions
