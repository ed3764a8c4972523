"""A gate joined to a family's block: the sweep for NumPy callers, with batches of S sets of parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayesmix._backend.lanes import WIDTH
from bayesmix._utils.arrays import Array, Params, log_sum_exp, take
from bayesmix._utils.interrupts import interruptible
from bayesmix._utils.parallel import in_threads, shares
from bayesmix.data.rows import Rows, RowSource
from bayesmix.families.base import Family
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.orthant import cone, lattice
from bayesmix.kernels.sweep.arguments import PRECISION, SCORE, ByRow, Data, Parameters, Sums
from bayesmix.kernels.sweep.mixture import sweep
from bayesmix.model.effects import coefficients, gate_slope_and_shift, n_regressors
from bayesmix.model.gate import Gate
from bayesmix.model.items import Items, item_vector
from bayesmix.model.work import operations
from bayesmix.schema.parameters import OF_ITEMS, is_tilted, without_effects
from bayesmix.schema.scales import LowRank, scale_of

# Rows are summed in blocks that depend on the job alone, so that no sum depends on the threads.
BLOCK_WORK = 1e7  # operations, which repay a thread
MIN_BLOCK_ROWS = 256  # so that preparing the components is a small part of a block's work
BLOCK_ROWS_EACH = 10  # the same, for each column
MAX_BLOCKS = 32
# Results for each row come in pieces that fit in a cache, and that an interrupt need not wait long for.
PIECE_CELLS = 2**19
PIECE_ROWS = 4096
PIECE_WORK = 5e9
SHARED_ERROR = 1e-9  # in a row's log density under either rule, from the cone's nudge and tabled functions
NOTHING_BY_ROW = ByRow()


@dataclass(frozen=True)
class Likelihood:
    """The density of rows under a mixture of K components, among the gate's G groups."""

    family: Family
    gate: Gate = field(default_factory=Gate)
    items: Items | None = None

    @property
    def finer(self) -> Likelihood:
        """The same, with any numerical integral by its finer rule."""
        return replace(self, family=self.family.finer, items=self.items and self.items.finer)

    def work(self, rows: RowSource, n_components: int) -> int:
        of_items = self.items.work * len(rows) * n_components if self.items else 0
        return operations(self.family, rows, n_components) + of_items

    def cost_of_unseen(self, rows: Rows) -> float:
        """Tell how many times as much work these rows are as they would be with every cell seen."""
        return self.work(rows, 1) / self.work(Rows(rows.values), 1)

    def offset(self, rows: Rows, n_components: int) -> Array:
        """Return the gate's, with the items' part in the density of any noise."""
        offset = self.gate.offset(rows, n_components)
        if self.items and self.gate.n_outside and rows.items.shape[1]:
            outside = np.arange(offset.shape[1]) >= n_components
            return offset + np.outer(self.items.uniform_log_density(rows.items), outside)
        return offset

    def _data(self, rows: Rows, params: Params) -> Data:
        offset = self.offset(rows, params["weight"].shape[1])
        of_items = self.items.inputs(rows.items) if self.items and rows.items.shape[1] else {}
        assert rows.values.dtype == rows.weight.dtype == rows.limits.dtype == float
        design = rows.design
        return Data(
            rows.values,
            rows.weight,
            rows.limits,
            offset,
            design.loc,
            gate_design=design.weight,
            sample=design.sample,
            **of_items,
        )

    @interruptible  # Numba calls Python to box the result, and crashes if Ctrl-C is raised there
    def _sweep(self, rows: Rows, data: Data, params: Params, by_row: ByRow) -> tuple[Array, ...]:
        params = params if rows.design else without_effects(params)
        if not data.item_slots.size:
            params = {name: params[name] for name in params if name not in OF_ITEMS}
        shapes = self.family.kernel_shapes(params)
        shape = np.empty((*params["weight"].shape, len(shapes)))
        for slot, value in enumerate(shapes):
            shape[..., slot] = value
        scale = scale_of(params)
        delta = self.family.skew_matrix(params)
        of_gate = gate_slope_and_shift(params) if is_tilted(params) else ()
        weight = self.gate.weights(params)
        parameters = Parameters(weight, coefficients(params), scale.packed, delta, shape, *of_gate)
        if data.item_slots.size:
            parameters = parameters._replace(item=item_vector(params))
        routines = self.family.kernel(rows.limited, isinstance(scale, LowRank), params)
        return sweep(routines, data, parameters, by_row is NOTHING_BY_ROW, by_row)

    def _of_block(self, rows: Rows, params: Params, work: float) -> tuple[Array, ...]:
        data = self._data(rows, params)
        parts = shares(len(params["weight"]), work)
        results = in_threads(lambda sets: self._sweep(rows, data, take(params, sets), NOTHING_BY_ROW), parts)
        return results[0] if len(results) == 1 else tuple(map(np.concatenate, zip(*results)))

    def sums(self, rows: RowSource, params: Params) -> Sums:
        """Return the log-likelihood, its gradient and EM's sums, for each set in the batch."""
        work = self.work(rows, params["weight"].shape[1])
        least = max(MIN_BLOCK_ROWS, BLOCK_ROWS_EACH * rows.p)
        blocks = max(int(min(work / BLOCK_WORK, len(rows) / least, MAX_BLOCKS)) // 2 * 2, 1)
        results = rows.each(partial(self._of_block, params=params, work=work / blocks), blocks)
        return Sums(*(results[0] if len(results) == 1 else (np.sum(part, axis=0) for part in zip(*results))))

    def gradient(self, params: Params, sums: Sums) -> Params:
        """Read the gradient in the parameters, by name, off their `sums`."""
        family = self.family
        gradient = self.gate.gradient(params, sums.grad_log_weight) | {"loc": sums.grad_location[..., 0]}
        gradient |= scale_of(params).gradient(sums.grad_scale)
        first_shift = n_regressors(params)
        if family.shift:
            gradient["skew"] = family.shift.pullback(sums.grad_location[..., first_shift:])
        of_effects = {
            "loc_slope": sums.grad_location[..., 1:first_shift].mT,
            "loc_shift": sums.by_sample[..., 1:PRECISION],
            "weight_slope": sums.by_term[..., SCORE, :],
            "weight_shift": sums.by_sample[..., SCORE],
        }
        gradient |= {name: value for name, value in of_effects.items() if name in params}
        if self.items:
            gradient |= self.items.gradient(params, sums.by_item)
        return gradient | {shape.name: sums.grad_shape[..., slot] for slot, shape in enumerate(family.shapes)}

    def by_row(self, rows: Rows, params: Params) -> tuple[Array, Array]:
        """Return the log densities (S, n) and the memberships (S, G, n)."""
        count, groups = self.gate.weights(params).shape
        log_density = np.empty((count, len(rows)))
        membership = np.empty((count, groups, len(rows)))
        grouped = rows.grouped
        data = self._data(grouped, params)

        def run(sets: slice) -> None:
            self._sweep(grouped, data, take(params, sets), ByRow(log_density[sets], membership[sets]))

        in_threads(run, shares(count, self.work(rows, groups)))
        back = slice(None) if rows.by_pattern is None else np.argsort(rows.by_pattern)
        return log_density[:, back], membership[:, :, back]

    def pieces(self, rows: Rows, params: Params) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Yield `by_row` in bounded memory: the sets and the rows of each piece, then its two results."""
        sets, groups = self.gate.weights(params).shape
        row_step = max(min(len(rows), PIECE_ROWS), 1)
        affordable = int(PIECE_WORK / self.work(rows[:row_step], groups))
        set_step = max(min(PIECE_CELLS // (row_step * groups), affordable), 2)
        for first_row in range(0, len(rows), row_step):
            span = slice(first_row, first_row + row_step)
            block = rows[span]
            for chosen in (slice(first, first + set_step) for first in range(0, sets, set_step)):
                yield chosen, span, *self.by_row(block, take(params, chosen))

    def all_draws(self, rows: Rows, params: Params) -> Iterator[tuple[Array, Array]]:
        """Yield `by_row` for consecutive blocks of rows, each under every set of the batch."""
        step = max(4 * PIECE_CELLS // params["weight"].size // WIDTH, 2) * WIDTH
        return (self.by_row(rows[start : start + step], params) for start in range(0, len(rows), step))

    def pointwise(self, rows: Rows, params: Params) -> Array:
        """Return the log densities (S, n) alone."""
        terms = np.empty((len(params["weight"]), len(rows)))
        for sets, span, densities, _ in self.pieces(rows, params):
            terms[sets, span] = densities
        return terms

    def averaged(self, rows: Rows, params: Params) -> tuple[Array, Array]:
        """Return the log of the mean density (n,) and the mean membership (n, G), over the batch."""
        sets, groups = self.gate.weights(params).shape
        log_density = np.full(len(rows), -np.inf)
        membership = np.zeros((len(rows), groups))
        for _, span, densities, memberships in self.pieces(rows, params):
            log_density[span] = np.logaddexp(log_density[span], log_sum_exp(densities))
            membership[span] += memberships.sum(axis=0).T
        return log_density - np.log(sets), membership / sets

    def is_numerical(self, rows: RowSource) -> bool:
        """Tell whether the density is a numerical integral, for which there is a finer rule."""
        return (
            self.family.most_shifts > 1
            or len(rows.censored_counts) > 1
            or bool(self.items and self.items.n_traits)
        )

    def integration_error(self, rows: RowSource, total: float, squares: float) -> float:
        """Estimate the error of a total by the finer rule, from the rows' differences between the rules.

        `total` is their sum, which allows for a shared bias, and `squares` that of their squares, which
        allows for independent errors. The finer lattice is taken to gain the root of its ratio of points, and
        the other rules to gain nothing. What the two rules have in common does not show, and is added.
        """
        entries = min(self.family.most_shifts, rows.p) + len(rows.censored_counts) - 1
        on_lattice = entries > cone.MAX_DIMENSION and self.family.shift is not BY_MIXING
        gain = np.sqrt(lattice.SIZES[1] // lattice.SIZES[0]) if on_lattice else 1
        common = SHARED_ERROR * len(rows) if self.is_numerical(rows) else 0
        return float((abs(total) + np.sqrt(squares)) / gain + common)
