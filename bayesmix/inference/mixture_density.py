"""The PyMC model's log density, over one vector of its free coordinates."""

import copy
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows, RowSource
from bayesmix.inference.em.evident import stand_apart
from bayesmix.inference.programs import Compiled, program
from bayesmix.inference.tape.recorder import Tape
from bayesmix.kernels.log_density import evaluate
from bayesmix.model.inputs import row_inputs
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import overall_weights
from bayesmix.posterior.density import LogDensity
from bayesmix.schema.parameters import is_tilted
from bayesmix.schema.scales import LowRank, Scale, scale_of

MAX_SD = 2.0  # the coordinates have no units, and no default prior is much wider
DEAR_CURVATURE = 5e10  # operations in a sweep for each coordinate, which take about a minute
PRIOR_STEP = 1e-4  # of the finite difference that gives the prior's curvature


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
        self.n_rows = len(problem.table.fitted)
        self.n_observations = problem.table.size
        self._program: Tape | Compiled | None = None
        self._pullback: Tape | Compiled | None = None
        self._take(problem.table.every_row if rows is None else rows)

    def _take(self, rows: RowSource) -> None:
        problem = self.problem
        self.rows = rows
        self.work = problem.likelihood.work(rows, problem.n_components)
        here = rows if isinstance(rows, Rows) else problem.table.fitted[:0]
        self._data = [np.require(each, float, "C") for each in row_inputs(problem, here).values()]
        self._program = self._program or program(problem, "flat_log_density", self._data)
        self.address = self._program.address
        self.table = self._program.table(self._data)

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        values, gradients = super().__call__(positions)
        if isinstance(self.rows, Rows):
            return values, gradients
        params = self.params(positions)
        sums = self.problem.likelihood.sums(self.rows, params)
        by_name = self.problem.likelihood.gradient(params, sums)
        flat = np.hstack([by_name[name].reshape(len(positions), -1) for name in sorted(by_name)])
        flat = np.ascontiguousarray(flat)
        self._pullback = self._pullback or program(self.problem, "flat_pullback", [flat[0]])
        tables = [self._pullback.table([row]) for row in flat]
        addresses = np.array([table.ctypes.data for table in tables], dtype=np.intp)
        _, pulled = evaluate(self._pullback.address, addresses, positions)
        return values + sums.log_likelihood, gradients + pulled

    def on_rows(self, rows: Rows) -> MixtureDensity:
        """Return the same prior with the likelihood of other rows."""
        other = copy.copy(self)
        other._take(rows)
        return other

    @cached_property
    def prior(self) -> MixtureDensity:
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

    def component_blocks(self, position: Array) -> Array | None:
        """Return `blocks` that are the components, if they hardly overlap and sweeps are dear."""
        dear = self.size * self.work > DEAR_CURVATURE
        apart = dear and stand_apart(self.problem, self.params(position[None]))
        return self.problem.space.by_component(self.layout) if apart else None

    def blocks(self, position: Array) -> Array:
        if "sample_id" in self.layout.sizes:
            return self.layout.numbered("sample_id")
        found = self.component_blocks(position)
        return super().blocks(position) if found is None else found

    def central(self, positions: Array) -> Array:
        return self.layout.central(positions)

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
            elif "direction" in variable.dims:  # whose order is not settled yet
                parts.append(self.layout.unpack(positions)[variable.name].sum(axis=-1))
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
        shares = (
            overall_weights(problem, params)[:, : problem.n_components]
            if is_tilted(params)
            else params["weight"]
        )
        count = shares * problem.table.size + 1
        spread = problem.family.spread(params)
        # Each component tells a hyperparameter about as much as a row tells a parameter.
        variances = {
            name: np.full((len(count), *(1,) * len(dims)), 1 / problem.n_components)
            for name, dims, *_ in problem.prior.hyperpriors
        }
        for predictor in problem.space.predictors:
            for name, variance in predictor.rough_variances(count, spread.diagonal).items():
                variances[name] = variance / problem.prior.standardised.get(name, (0, 1))[1] ** 2
        for name, dims, support, tied in problem.space.prior_layout.variables:
            if name in variances:
                continue
            own = dims[:1] == ("component",) and (len(dims) > 1 or support != "simplex")
            rows = count if own else count.sum(axis=1)
            variances[name] = 1 / rows.reshape(*rows.shape, *[1] * (len(dims) + 1 - rows.ndim))
            if name in problem.prior.standardised:
                widths = spread.diagonal.mean(axis=1) if tied else spread.diagonal
                variances[name] = variances[name] * widths / problem.prior.standardised[name][1] ** 2
        return 1 / (1 / self.layout.join(variances) + self._prior_curvature(positions)), spread

    def rough_sd(self, position: Array) -> Array:
        return np.sqrt(self.rough_variance(position[None], self.params(position[None]))[0][0])

    def max_sd(self, rough_sd: Array) -> float:
        return MAX_SD
