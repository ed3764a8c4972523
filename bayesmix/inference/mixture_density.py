"""The PyMC model's log density, compiled, over one vector of its free coordinates.

Sizes, data and the priors' values are inputs, so one compilation serves a family, a structure and a
choice of laws. Once that is cached, PyMC is not even imported.
"""

import hashlib
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from importlib.metadata import version

import numpy as np

from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import Array, Params
from bayesmix._utils.sources import PACKAGE, fingerprint
from bayesmix.data.rows import Rows, RowSource
from bayesmix.kernels.log_density import DENSITY, evaluate, input_table
from bayesmix.model.inputs import fixed_inputs, row_inputs
from bayesmix.model.problem import Problem
from bayesmix.posterior.density import LogDensity
from bayesmix.schema.scales import LowRank, Scale, scale_of

# The graph is handed its structure, and so does not import that.
SOURCES = PACKAGE / "pymc" / "flatten.py", PACKAGE / "structures" / "__init__.py"
SOURCE = fingerprint(*SOURCES)
MAX_SD = 2.0  # the coordinates have no units, and no default prior is much wider
PRIOR_STEP = 1e-4  # of the finite difference that gives the prior's curvature
_routines: dict[str, Routine] = {}


def _compiled(problem: Problem, function: str) -> Routine:
    """Return the routine that a function of `pymc.flatten` builds, which is imported only if need be."""

    def build() -> Callable[..., float]:
        return getattr(import_module("bayesmix.pymc.flatten"), function)(problem)

    declarations = [(each.variable, each.kind, each.links) for each in problem.prior.declarations.values()]
    model = problem.structure, type(problem.gate).__name__, problem.latent, problem.table.rows.limited
    form = repr((function, model, declarations, list(fixed_inputs(problem))))
    name = f"posterior.{problem.family.name}.{hashlib.sha256(form.encode()).hexdigest()[:12]}"
    if name not in _routines:
        stamp = SOURCE + version("pymc") + version("pytensor")
        _routines.setdefault(name, Routine(name, DENSITY, build, stamp))
    return _routines[name]


class MixtureDensity(LogDensity):
    """The posterior of a problem, given its own rows or others.

    Rows in memory are swept inside the compiled graph. Other rows are swept where they are, and the same
    graph's pullback carries their gradient to the position.
    """

    def __init__(self, problem: Problem, rows: RowSource | None = None) -> None:
        self.problem = problem
        self.layout = problem.coordinates.layout
        self.size = self.layout.size
        self.symmetry = problem.symmetry
        self.reorders_axes = problem.space.unordered_axes
        self.rows = problem.table.every_row if rows is None else rows
        self.work = problem.likelihood.work(self.rows, problem.n_components)
        self.n_rows = len(problem.table.fitted)
        self.n_observations = problem.table.size
        self.address = _compiled(problem, "flat_log_density").address
        here = self.rows if isinstance(self.rows, Rows) else problem.table.fitted[:0]
        self._of_rows = [np.require(each, requirements="C") for each in row_inputs(problem, here).values()]
        self._fixed = [np.require(each, requirements="C") for each in fixed_inputs(problem).values()]
        self.table = self._table(self._of_rows)

    def _table(self, leading: list[Array]) -> Array:
        slots = ((slot.start, shape) for slot, shape in self.layout.slots.values())
        return input_table(slots, [*leading, *self._fixed])

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        values, gradients = super().__call__(positions)
        if self.rows.in_memory:
            return values, gradients
        params = self.params(positions)
        sums = self.problem.likelihood.sums(self.rows, params)
        by_name = self.problem.likelihood.gradient(params, sums)
        flat = np.hstack([by_name[name].reshape(len(positions), -1) for name in sorted(by_name)])
        flat = np.ascontiguousarray(flat)
        tables = [self._table([row]) for row in flat]
        addresses = np.array([table.ctypes.data for table in tables], dtype=np.intp)
        _, pulled = evaluate(_compiled(self.problem, "flat_pullback").address, addresses, positions)
        return values + sums.log_likelihood, gradients + pulled

    def on_rows(self, rows: Rows) -> "MixtureDensity":
        """Return the same prior with the likelihood of other rows."""
        return MixtureDensity(self.problem, rows)

    @cached_property
    def prior(self) -> "MixtureDensity":
        return self.on_rows(self.problem.table.fitted[:0])

    def position(self, values: Params) -> Array:
        return self.problem.coordinates.position(values)

    def values(self, positions: Array) -> Params:
        """Return the model's random variables."""
        return self.problem.coordinates.values(positions)

    def params(self, positions: Array) -> Params:
        return self.problem.space.to_params(self.values(positions))

    def start(self, params: Params) -> Array:
        """Return positions at or near a batch of parameters."""
        return self.position(self.problem.coordinates.values_near(params))

    def memberships(self, positions: Array, rows: Array) -> Array:
        _, membership = self.problem.likelihood.by_row(
            self.problem.table.fitted[rows], self.params(positions)
        )
        return membership[:, : self.problem.n_components]

    def permuted(self, positions: Array, order: Array) -> Array:
        moved = np.flatnonzero((order != np.arange(order.shape[1])).any(axis=1) | self.reorders_axes)
        values = self.problem.coordinates.in_basis(
            self.values(positions[moved]), self.problem.space, order[moved]
        )
        positions = positions.copy()
        positions[moved] = self.position(values)
        return positions

    def by_component(self, positions: Array) -> Array:
        shape = len(positions), self.problem.n_components, -1
        parts = [np.zeros((*shape[:2], 1))]
        for variable, (slot, _) in self.layout.slots.items():
            if variable.dims[:1] != ("component",) or variable.name in self.problem.space.unidentified:
                continue
            if variable.support == "simplex":  # whose free coordinates are one too few
                parts.append(np.log(self.layout.unpack(positions)[variable.name] + 1e-300).reshape(shape))
            else:
                parts.append(positions[:, slot].reshape(shape))
        return np.concatenate(parts, axis=2)

    def quantities(self, positions: Array) -> Params:
        problem = self.problem
        values = self.values(positions)
        params = problem.space.to_params(values)
        scale = scale_of(params)
        if isinstance(scale, LowRank):  # the variances, and the covariances of neighbouring columns
            neighbours = np.vecdot(scale.loadings[..., 1:, :], scale.loadings[..., :-1, :])
            entries = np.concatenate([scale.diagonal, neighbours], axis=-1)
        else:
            entries = scale.matrix[..., *np.tril_indices(problem.table.p)]
        hidden = {*problem.family.latent_dims, *problem.space.unidentified, "loadings"}
        named = values | params | {"scale": entries}
        return {name: value for name, value in named.items() if name not in hidden}

    def _prior_curvature(self, positions: Array) -> Array:
        """Guess the prior's precision in each coordinate. They barely interact, so one step moves all."""
        ahead, here = np.split(self.prior(np.vstack([positions + PRIOR_STEP, positions]))[1], 2)
        return np.abs(np.nan_to_num(here - ahead)) / PRIOR_STEP

    def rough_variance(self, positions: Array, params: Params) -> tuple[Array, Scale]:
        """Guess each coordinate's variance if the labels were known, and give the components' spreads."""
        problem = self.problem
        count = params["weight"] * problem.table.size + 1
        spread = problem.family.spread(params)
        # Each component tells a hyperparameter about as much as a row tells a parameter.
        variances = {
            name: np.full((len(count), *(1,) * len(dims)), 1 / problem.n_components)
            for name, dims, *_ in problem.prior.hyperpriors
        }
        for name, dims, support, tied in problem.space.prior_layout.variables:
            own = dims[:1] == ("component",) and (len(dims) > 1 or support != "simplex")
            rows = count if own else count.sum(axis=1)
            variances[name] = 1 / (rows if len(dims) == rows.ndim - 1 else rows[..., None])
            if name in problem.prior.standardised:
                widths = spread.diagonal.mean(axis=1) if tied else spread.diagonal
                variances[name] = variances[name] * widths / problem.prior.standardised[name][1] ** 2
        return 1 / (1 / self.layout.join(variances) + self._prior_curvature(positions)), spread

    def rough_sd(self, position: Array) -> Array:
        return np.sqrt(self.rough_variance(position[None], self.params(position[None]))[0][0])

    def max_sd(self, rough_sd: Array) -> float:
        return MAX_SD
