"""The posterior of a user's PyMC model, as the engines take it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from bayesmix._utils import interrupts
from bayesmix._utils.arrays import Array, Params, batch_size, median_shares
from bayesmix.errors import InputError
from bayesmix.inference.exchange import NO_EXCHANGE, Exchange, find_exchange
from bayesmix.inference.optimise.equilibrate import equilibrated
from bayesmix.kernels.log_density import input_table
from bayesmix.model.work import OF_MIXING, OF_NODE
from bayesmix.posterior.density import LogDensity
from bayesmix.pymc.reading import Reading
from bayesmix.schema.symmetry import Symmetry

# Two log densities are the same if they differ by rounding error: this much, and this share of their size.
SAME_DENSITY = 1e-6, 1e-9
SAME_MEMBERSHIP = 1e-5
TERMS_AT_ONCE = 2**21  # draws times rows and groups
MAX_SD_RATIO = 100  # of a coordinate's sd to that given the others, as for a slope beside an intercept


def _looped(function: Callable[..., Sequence[Array]], arguments: Iterator[Sequence[Array]]) -> list[Array]:
    """Call a compiled function on each set of arguments, and stack each of its results."""
    interrupts.check()
    return [np.array(results) for results in zip(*(function(*each) for each in arguments))]


def _each(positions: Array) -> Iterator[tuple[Array]]:
    return ((position,) for position in np.array(positions, order="C"))


class ModelDensity(LogDensity):
    """At first no components are taken to be exchangeable; see `with_symmetry`.

    Attributes
    ----------
    shapes
        Those of the free variables' values.
    n_groups
        The rows of the memberships, of which the first K are the components.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.functions = reading.functions
        self.size = len(reading.start)
        self.n_rows = reading.table.n
        self.n_observations = float(reading.table.rows.frequency.sum())
        *values, weight, _, count = self.functions.values(reading.start.copy())
        self.shapes = {name: np.shape(value) for name, value in zip(reading.free_shapes, values)}
        self.slots = dict(zip(self.shapes, self.functions.slots))
        self.n_groups = weight.shape[-1]
        self.symmetry = Symmetry.of_kinds(np.arange(int(count)))
        self.exchange = NO_EXCHANGE
        self.work = self.n_rows * self.n_groups * (OF_MIXING + reading.table.p**2 + OF_NODE)
        self._check(reading.start)
        self.address = self.functions.log_density.address
        self._no_offset = np.zeros((0, 0) if reading.offset_may_be_empty else (self.n_rows, self.n_groups))
        self.table = self._table(self._no_offset)

    def _check(self, position: Array) -> None:
        """Refuse what compiled code would only show as a density that is never finite, or as a wrong one."""
        for moved in position, position + np.sin(1.0 + np.arange(self.size)) / 10:
            *_, weight, scale, _ = self.functions.values(moved.copy())
            if (
                np.isfinite(scale).all()
                and (np.abs(scale - scale.mT) > 1e-8 * np.abs(scale).max(initial=0)).any()
            ):
                raise InputError("scale must be symmetric. For a Cholesky factor L, give L @ L.T.")
            if np.isfinite(weight).all() and not (
                (weight >= 0).all() and np.allclose(weight.sum(axis=-1), 1)
            ):
                raise InputError("The mixture's weights must be at least 0, and add up to 1.")
        try:
            self.functions.by_row(position.copy())
        except (ValueError, AssertionError) as error:
            raise InputError(f"The mixture's density cannot be computed: {error}") from error

    def _table(self, offset: Array) -> Array:
        return input_table(
            ((slot.start, (slot.stop - slot.start,)) for slot in self.slots.values()), [offset]
        )

    def given(self, offsets: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Return the density as a function of positions and of which of these offsets (S, n, G) each gets."""
        offsets = np.ascontiguousarray(offsets, dtype=float)
        tables = np.array([self._table(offset) for offset in offsets])

        def density(positions: Array, chosen: Array, kept_alive: Array = offsets) -> tuple[Array, Array]:
            return self._evaluate(tables.ctypes.data + tables.strides[0] * chosen.astype(np.intp), positions)

        return density

    def values(self, positions: Array) -> Params:
        """Return the free variables."""
        count = len(self.shapes)
        return dict(
            zip(self.shapes, _looped(lambda each: self.functions.values(each)[:count], _each(positions)))
        )

    def position(self, values: Params) -> Array:
        """Map a batch of the free variables to positions."""
        flat = [
            np.array(values[name], float, order="C").reshape(batch_size(values), -1) for name in self.shapes
        ]
        return _looped(self.functions.forward, zip(*flat))[0]

    @cached_property
    def deterministic_shapes(self) -> dict[str, tuple[int, ...]]:
        results = self.functions.deterministics(self.reading.start.copy())
        return {name: np.shape(value) for name, value in zip(self.reading.deterministics, results)}

    def deterministics(self, positions: Array, names: Sequence[str]) -> Params:
        chosen = [self.reading.deterministics.index(name) for name in names]

        def function(position: Array) -> list[Array]:
            results = self.functions.deterministics(position)
            return [results[number] for number in chosen]

        return dict(zip(names, _looped(function, _each(positions)))) if names else {}

    def by_row(self, positions: Array) -> Iterator[list[Array]]:
        """Yield the log densities (S, n) and the memberships (S, G, n), for a few positions at a time."""
        step = TERMS_AT_ONCE // (self.n_rows * self.n_groups) + 1
        for start in range(0, len(positions), step):
            yield _looped(self.functions.by_row, _each(positions[start : start + step]))

    def central(self, positions: Array) -> Array:
        middle = self.values(np.median(positions, axis=0)[None])
        for name, draws in self.values(positions).items():
            constrained = self.reading.free_shapes[name] != self.shapes[name]
            if constrained and (draws >= 0).all() and np.allclose(draws.sum(axis=-1), 1):
                middle[name] = median_shares(draws)[None]
        return self.position(middle)

    def memberships(self, positions: Array, rows: Array) -> Array:
        count = self.symmetry.n_components
        return np.concatenate([membership[:, :count, rows] for _, membership in self.by_row(positions)])

    def _by_row_shape(self, shape: tuple[int, ...]) -> bool:
        return any(length and length % self.n_rows == 0 for length in shape)

    def _moves_single_rows(self, name: str) -> bool:
        """Tell whether each of a few of a variable's coordinates changes the density of one row at most."""
        slot = self.slots[name]
        if slot.stop == slot.start:
            return False
        coordinates = np.linspace(slot.start, slot.stop - 1, 3).astype(int)
        # Off the initial point, where a factor of 0 could hide a variable's effect.
        positions = np.tile(self.reading.start + np.sin(1.0 + np.arange(self.size)) / 10, (4, 1))
        positions[[1, 2, 3], coordinates] += 0.1
        density = np.concatenate([density for density, _ in self.by_row(positions)])
        return bool(np.isfinite(density).all() and (density[1:] != density[0]).sum(axis=1).max() == 1)

    @cached_property
    def latents(self) -> tuple[str, ...]:
        """The free variables that single rows have for themselves."""
        return tuple(
            name
            for name, shape in self.shapes.items()
            if self._by_row_shape(shape) or self._moves_single_rows(name)
        )

    @property
    def is_latent(self) -> Array:
        """A mask of the `latents`' coordinates."""
        mask = np.zeros(self.size, dtype=bool)
        for name in self.latents:
            mask[self.slots[name]] = True
        return mask

    def quantities(self, positions: Array) -> Params:
        """Return the free variables and the deterministics, but for those of single rows."""
        names = [name for name, shape in self.deterministic_shapes.items() if not self._by_row_shape(shape)]
        free = {name: value for name, value in self.values(positions).items() if name not in self.latents}
        return free | {
            name: value.astype(float) for name, value in self.deterministics(positions, names).items()
        }

    def permuted(self, positions: Array, order: Array) -> Array:
        moved = np.flatnonzero((order != np.arange(order.shape[1])).any(axis=1))
        positions = positions.copy()
        if moved.size:
            positions[moved] = self.position(
                self.exchange.applied(self.values(positions[moved]), order[moved])
            )
        return positions

    def _figures(self, named: Params) -> list[Array]:
        count = self.symmetry.n_components
        arrays = [np.stack([named[name] for name in names], axis=1) for names in self.exchange.siblings]
        for name, axes in self.exchange.axes.items():
            value = named[name]
            if (
                len(axes) == 1
                and value.ndim == 1 + len(self.shapes[name])
                and value.shape[1 + axes[0]] == count
            ):
                arrays.append(np.moveaxis(value, 1 + axes[0], 1))
        return [each.reshape(len(each), count, -1) for each in arrays]

    def by_component(self, positions: Array) -> Array:
        """Use the free coordinates that each component has, or failing those the values."""
        nothing = np.zeros((len(positions), self.symmetry.n_components, 1))
        if self.symmetry.trivial or not len(positions):
            return nothing
        shapes = self.reading.free_shapes
        free = {
            name: positions[:, slot].reshape(len(positions), *shapes[name])
            for name, slot in self.slots.items()
        }
        return np.concatenate(
            [nothing, *(self._figures(free) or self._figures(self.values(positions)))], axis=2
        )

    def with_symmetry(self, positions: Array) -> ModelDensity:
        """Return the density with the symmetry that it has at all these positions, where it is finite.

        Two components are exchangeable if a swap of their variables leaves the density as it was, and swaps
        their memberships.
        """
        density = self(positions)[0]
        positions = positions[np.isfinite(density)]
        density = density[np.isfinite(density)]
        values = self.values(positions)
        rows = np.arange(self.n_rows)
        membership = self.memberships(positions, rows)

        def leaves_unchanged(exchange: Exchange, order: Array) -> bool:
            swapped = self.position(exchange.applied(values, np.tile(order, (len(positions), 1))))
            if not np.allclose(self(swapped)[0], density, atol=SAME_DENSITY[0], rtol=SAME_DENSITY[1]):
                return False
            return np.allclose(self.memberships(swapped, rows), membership[:, order], atol=SAME_MEMBERSHIP)

        found = copy.copy(self)
        count = self.symmetry.n_components
        found.exchange, found.symmetry = find_exchange(
            self.shapes, self.reading.dims, count, leaves_unchanged
        )
        return found

    def rough_sd(self, position: Array) -> Array:
        return equilibrated(lambda positions, _: self(positions), position[None])[0]

    def max_sd(self, rough_sd: Array) -> Array:
        return MAX_SD_RATIO * rough_sd
