"""The block of discrete columns, or *items*, which are independent given the component and any latent traits.

A binary or categorical item has free probabilities in each component. The components share an ordinal item's
baseline probabilities, and each has a `tendency` that adds to the log odds of every level over the one
before. A count is Poisson, or negative binomial with the variance ``rate + dispersion rate^2``.

References
----------
Gollini and Murphy (2014), Mixture of latent trait analyzers for model-based clustering of categorical data,
Statistics and Computing 24.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix._utils.arrays import TINY, Array, Params, Symbolic
from bayesmix.data.kinds import COUNTS, ORDERED, Item, Schema
from bayesmix.kernels.sweep.arguments import SCORE
from bayesmix.kernels.sweep.items import NONE, Slots
from bayesmix.schema.algebra import Algebra

MAX_TRAITS = 3
# The traits are integrated on a grid, whose error falls exponentially once its step is below the sd of a
# row's trait. That is about `SHARPNESS` over the root of the number of items, if their slopes are steep.
STEPS = 0.2, 0.4, 0.65  # for one, two and three traits
SHARPNESS = 0.8, 1.6, 3.2
REACH = 5.5, 5.0, 4.6  # in sds: the mass beyond is about the grid's own error
FINER = 0.7  # of the step, for the rule that the usual one's error is measured against
OF_NODE = 20  # operations in a node's weight, an exponential
OF_ROW_TERM = 60  # operations in an item whose law differs by row


class Levels:
    """The levels of some items, end to end."""

    def __init__(self, items: list[Item]) -> None:
        self.sizes = np.array([len(item.levels) for item in items], dtype=int)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.owner = np.repeat(np.arange(len(items)), self.sizes)
        self.number = np.arange(len(self.owner)) - self.starts[self.owner]
        self.place = self.number - (self.sizes[self.owner] - 1) / 2

    def __len__(self) -> int:
        return len(self.owner)

    def totals(self, values: Array) -> Array:
        """Sum values (..., levels) within each item."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def normalised(self, odds: Array) -> Array:
        return odds / self.totals(odds)[..., self.owner]

    def softmax(self, log_odds: Array) -> Array:
        return self.normalised(
            np.exp(log_odds - np.maximum.reduceat(log_odds, self.starts, axis=-1)[..., self.owner])
        )

    # A Dirichlet law is sampled as independent beta *sticks*: each level's share of what is left.

    @cached_property
    def _has_stick(self) -> Array:
        return self.number < self.sizes[self.owner] - 1

    @property
    def levels_after(self) -> Array:
        """The number of levels after each stick's."""
        return (self.sizes[self.owner] - 1 - self.number)[self._has_stick]

    @cached_property
    def stick_matrix(self) -> Array:
        """The matrix that takes the logs of the sticks and of their complements to log probabilities."""
        same = self.owner[self._has_stick, None] == self.owner
        ahead = self.number - self.number[self._has_stick, None]
        return np.vstack([same & (ahead == 0), same & (ahead > 0)]).astype(float)

    def sticks(self, probability: Array) -> Array:
        beyond = probability @ self.stick_matrix[len(self.levels_after) :].T
        own = probability[..., self._has_stick]
        return np.clip(own / (own + beyond + TINY), 1e-15, 1 - 1e-15)


def times(values: Symbolic, matrix: Symbolic, algebra: Algebra) -> Symbolic:
    """Multiply values (..., K, a) by one matrix (1, a, b)."""
    return algebra.matmul(values[..., None, :, :], matrix)[..., 0, :, :]


def item_vector(params: dict[str, Symbolic], xp: Any = np) -> Symbolic:
    """Return the items' parameters (..., K, W), as the sweep takes them."""
    parts = [xp.log(params[name] + TINY) for name in ("probability", "rate", "dispersion") if name in params]
    matrices = [params["trait_slope"]] if "trait_slope" in params else []
    if (slope := params.get("item_slope")) is not None:
        matrices.append(xp.concatenate([0 * slope[..., :1, :], slope], axis=-2))
    for matrix in matrices:
        *batch, rows, columns = (matrix.shape[axis] for axis in range(matrix.ndim))
        parts.append(matrix.reshape((*batch, rows * columns)))
    return xp.concatenate(parts, axis=-1)


@dataclass(frozen=True, eq=False)
class Items:
    schema: Schema
    n_traits: int = 0
    tied_traits: bool = False
    n_terms: int = 0  # of `loc_formula`, which move the binary and ordinal items and the counts
    fineness: float = 1.0  # of the traits' grid

    @property
    def finer(self) -> Items:
        return replace(self, fineness=FINER) if self.n_traits else self

    @cached_property
    def levels(self) -> Levels:
        return Levels([item for item in self.schema.items if item.levels])

    @cached_property
    def free(self) -> Levels:
        return Levels(self.schema.of_kind("categorical", "binary"))

    @cached_property
    def ordinal(self) -> Levels:
        return Levels(self.schema.of_kind("ordinal"))

    @property
    def ordered(self) -> slice:
        """Where the binary and the ordinal items are among all."""
        return slice(len(self.schema.of_kind("categorical")), len(self.levels.sizes))

    @property
    def counts(self) -> slice:
        """Where the counts are among all the items."""
        return slice(len(self.levels.sizes), None)

    @cached_property
    def columns(self) -> dict[str, list[Item]]:
        """The items along each dim."""
        of_kind = self.schema.of_kind
        return {
            "ordinal_item": of_kind("ordinal"),
            "count": of_kind(*COUNTS),
            "dispersed_count": of_kind("count"),
            "ordered_item": of_kind(*ORDERED) if self.n_traits else [],
            "item": of_kind(*ORDERED, *COUNTS) if self.n_terms else [],
        }

    @cached_property
    def parts(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        """Where each parameter is in `item_vector`, and its shape there."""
        shapes = {
            "probability": (len(self.levels),),
            "rate": (len(self.columns["count"]),),
            "dispersion": (len(self.columns["dispersed_count"]),),
            "trait_slope": (len(self.columns["ordered_item"]), self.n_traits),
            "item_slope": (1 + self.n_terms, len(self.columns["item"])),
        }
        edges = [0, *itertools.accumulate(int(np.prod(shape)) for shape in shapes.values())]
        spans = (slice(*pair) for pair in itertools.pairwise(edges))
        return {
            name: (span, shape)
            for (name, shape), span in zip(shapes.items(), spans)
            if span.stop > span.start
        }

    def unpacked(self, vector: Array) -> Params:
        """Split anything (..., W) that is laid out as `item_vector` is."""
        return {
            name: vector[..., span].reshape(*vector.shape[:-1], *shape)
            for name, (span, shape) in self.parts.items()
        }

    @cached_property
    def slots(self) -> Array:
        def slot(name: str, dim: str, item: Item, step: int = 1) -> int:
            own = [each.name for each in self.columns[dim]]
            return self.parts[name][0].start + step * own.index(item.name) if item.name in own else NONE

        found = [
            Slots(
                self.levels.starts[j] if item.levels else slot("rate", "count", item),
                len(item.levels),
                slot("dispersion", "dispersed_count", item),
                slot("trait_slope", "ordered_item", item, self.n_traits),
                slot("item_slope", "item", item),
                len(self.columns["item"]),
            )
            for j, item in enumerate(self.schema.items)
        ]
        return np.array(found, dtype=float)

    @cached_property
    def nodes(self) -> Array:
        """The log weights and the points (Q, 1 + traits) of the rule for standard normal traits."""
        if not (count := self.n_traits):
            return np.zeros((1, 1))
        steps = sum(len(item.levels) - 1 for item in self.columns["ordered_item"])
        step = self.fineness * min(STEPS[count - 1], SHARPNESS[count - 1] / np.sqrt(steps))
        half = int(REACH[count - 1] / step)
        points = step * (np.indices([2 * half + 1] * count).reshape(count, -1).T - half)
        points = points[np.vecdot(points, points) <= REACH[count - 1] ** 2]
        weight = np.exp(-np.vecdot(points, points) / 2)
        return np.ascontiguousarray(np.column_stack([np.log(weight / weight.sum()), points]))

    def inputs(self, codes: Array) -> Params:
        """Return the sweep's data for these cells (n, J)."""
        return {"items": codes, "item_slots": self.slots, "trait_nodes": self.nodes}

    @property
    def work(self) -> int:
        """The operations for one row and component."""
        by_row = len(self.columns["count"]) + len(self.columns["item"])
        by_node = len(self.levels) + (OF_NODE if self.n_traits else 0)
        return len(self.nodes) * by_node + by_row * (OF_ROW_TERM + self.n_terms)

    def gradient(self, params: Params, by_item: Array) -> Params:
        found = self.unpacked(by_item[:, :, SCORE])
        logged = {
            name: found[name] / (params[name] + TINY)
            for name in ("probability", "rate", "dispersion")
            if name in found
        }
        return (
            found | logged | ({"item_slope": found["item_slope"][:, :, 1:]} if "item_slope" in found else {})
        )

    def uniform_log_density(self, codes: Array) -> Array:
        """Return the log density of noise: all levels alike, and all counts up to the highest fitted."""
        return ~np.isnan(codes) @ -np.log([item.size for item in self.schema.items])

    def _predictors(self, own: Params, traits: Array, terms: Array | None = None) -> Array:
        """Return each item's linear predictor (n, J), for rows that each have one component's parameters."""
        total = np.zeros((len(traits), len(self.schema.items)))
        if "trait_slope" in own:
            total[:, self.ordered] += np.matvec(own["trait_slope"], traits)
        if terms is not None and "item_slope" in own:
            total[:, self.ordered.start :] += np.vecmat(terms, own["item_slope"])
        return total

    def _probability(self, own: Params, predictors: Array) -> Array:
        levels = self.levels
        return levels.softmax(np.log(own["probability"] + TINY) + levels.place * predictors[:, levels.owner])

    def draw(self, own: Params, terms: Array, n: int, rng: np.random.Generator) -> Array:
        """Draw cells (n, J), for rows that each have one component's parameters."""
        predictors = self._predictors(own, rng.normal(size=(n, self.n_traits)), terms)
        levels = self.levels
        parts = []
        if len(levels):
            below = self._probability(own, predictors).cumsum(axis=1) - levels.owner
            passed = levels.totals(1.0 * (below < rng.random((n, len(levels.sizes)))[:, levels.owner]))
            parts.append(np.minimum(passed, levels.sizes - 1))
        if "rate" in own:
            mean = own["rate"] * np.exp(predictors[:, self.counts])
            if (dispersion := own.get("dispersion")) is not None:
                mean[:, -dispersion.shape[1] :] *= rng.gamma(1 / dispersion, dispersion)
            parts.append(rng.poisson(np.minimum(mean, 1e15)))
        return np.hstack(parts).astype(float)

    def marginal_probability(self, params: Params) -> Array:
        """Return `probability` (..., K, levels) averaged over the traits, at the terms' means."""
        if not self.n_traits:
            return params["probability"]
        shape = params["probability"].shape
        own = {"probability": params["probability"].reshape(-1, shape[-1])}
        own["trait_slope"] = params["trait_slope"].reshape(-1, *params["trait_slope"].shape[-2:])
        total = np.zeros(own["probability"].shape)
        for log_weight, *point in self.nodes:
            traits = np.tile(point, (len(total), 1))
            total += np.exp(log_weight) * self._probability(own, self._predictors(own, traits))
        return total.reshape(shape)

    def intercepts(self, params: Params) -> Array:
        """Return the log odds or log rate (..., K, items) of those that terms move; NaN if ordinal."""
        found = []
        for item, slots in zip(self.schema.items, self.slots.astype(int)):
            first = Slots(*slots).first
            if item.kind in COUNTS:
                found.append(np.log(params["rate"][..., first - len(self.levels)]))
            elif item.kind in ORDERED:
                odds = np.diff(np.log(params["probability"][..., first : first + 2] + TINY))[..., 0]
                found.append(odds if item.kind == "binary" else np.nan * odds)
        return np.stack(found, axis=-1)

    def first_mean(self, params: Params) -> Array:
        """Return each component's mean (..., K) of the item that comes first in the user's table."""
        j = min(
            range(len(self.schema.items)), key=lambda j: self.schema.columns.get_loc(self.schema.names[j])
        )
        if not self.schema.items[j].levels:
            return params["rate"][..., j - len(self.levels.sizes)]
        return params["probability"] @ (self.levels.number * (self.levels.owner == j))
