"""Where a mixture's likelihood rewards a useless fit: collapsed components, ties, and too few rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.errors import InputError
from bayesmix.model.space import Space
from bayesmix.schema.bijections import BIJECTIONS
from bayesmix.schema.variables import Layout

MIN_WIDTH = 1e-7  # in the table's units; the variance of a narrower component is lost in rounding error
ON_TIES = 1.5  # times the floor; rows on two neighbouring levels in any fair share have more spread
MAX_MIN_DF = 100  # a t law with more is normal, and the condition on `df` says no more


@dataclass(frozen=True, eq=False)
class Degeneracy:
    space: Space

    def narrower_than(self, params: Params, floors: float) -> Array:
        """Tell which components (S, K) have less spread in some direction than this many times the floor."""
        floor = self.space.table.floor
        if not floor.any():
            return np.zeros(params["weight"].shape, dtype=bool)
        return ~(self.space.family.spread(params).exceeds(floors * floor) | self.space.fixed.holds("scale"))

    def on_ties(self, params: Params) -> Array:
        """Tell which components (S, K) rest on a repeated row or a column's level, held up by the floor."""
        return self.narrower_than(params, ON_TIES)

    @cached_property
    def least_spread(self) -> Array:
        """The diagonal above which a component is neither below the floor nor collapsed."""
        return np.maximum(self.space.table.floor, (MIN_WIDTH * self.space.table.unit) ** 2)

    def collapsed(self, params: Params) -> Array:
        """Tell which fits of a batch have a component with next to no width in some direction."""
        least = (MIN_WIDTH * self.space.table.unit) ** 2
        return ~self.space.family.spread(params).exceeds(least).all(axis=1)

    @cached_property
    def rows_each(self) -> int:
        """The rows that fix a component's own share of the structure: p + 1 for a free matrix."""
        space = self.space
        parts = {part.name for part in space.structure.parts} | space.unidentified
        slots = space.prior_layout.slots.items()
        own = sum(math.prod(shape) for each, (_, shape) in slots if each.name in parts and not each.tied)
        slopes = space.prior_layout.sizes.get("loc_term", 0)
        return 1 + slopes + math.ceil(2 * own / space.n_components / (space.table.p + 1)) if own else 0

    def least_df(self, rows: Array | float) -> Array:
        """Return the `df` below which a component of this many rows gains without limit by shrinking.

        This is the condition of Kent and Tyler (1991), for a subspace of the structure's rank.
        """
        rank = self.space.prior_layout.sizes.get("factor", 0)
        least = ((rank + 1) * self.space.table.p - rows * rank) / np.maximum(rows - rank - 1, 1e-9)
        return np.clip(least, 1e-9, MAX_MIN_DF)

    def too_few(self, rows: Array, params: Params) -> Array:
        """Tell which components (S, K) estimate a matrix from too few of these many rows."""
        few = (rows < self.rows_each - 0.5) | (params.get("df", np.inf) < self.least_df(rows))
        return few & ~self.space.fixed.holds("scale")

    def bounds(self, layout: Layout) -> tuple[Array, Array]:
        """Return the lowest and the highest free coordinates that an optimiser may try."""
        space = self.space
        limits = {
            shape.name: BIJECTIONS[shape.prior.support].free(np.array(shape.bounds))
            for shape in space.family.shapes
        }
        limits |= space.of_items.bounds if space.of_items else {}
        if "df" in limits:
            half_a_share = space.table.size / space.n_components / 2
            limits["df"] = np.maximum(limits["df"], np.log(self.least_df(half_a_share)))
        low, high = ({name: pair[side] for name, pair in limits.items()} for side in (0, 1))
        return layout.filled(-np.inf, low), layout.filled(np.inf, high)

    def check_enough_rows(self) -> None:
        """Refuse a table on which the likelihood has no maximum."""
        space = self.space
        shared = space.prior_layout.sizes.get("factor", 1) if space.structure.low_rank else space.table.p
        needed = max(space.n_components * self.rows_each, space.n_components + shared)
        if space.table.size < needed:
            raise InputError(f"this model needs {needed} rows, and there are {space.table.size:g}.")
