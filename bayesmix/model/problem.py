"""A model joined to a table: all that an engine is given."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows
from bayesmix.errors import InputError
from bayesmix.model.priors import Priors, default_laws, prior_name, pymc_law
from bayesmix.model.space import BY_FEATURE, Space

NARROWEST = 1e-7  # a component's width in any direction, in the table's units, that counts as collapsed


@dataclass(frozen=True, eq=False)
class Problem(Space):
    given_priors: Priors = field(default_factory=Priors)

    @property
    def n_clusters(self) -> int:
        return self.n_components // self.table.span

    @property
    def classes(self) -> Array:
        """Each cluster's label: the known classes, numbers for the other clusters, and -1 for noise."""
        known = list(self.table.classes)
        numeric = all(type(name) is int for name in known)
        first = max(known) + 1 if known and numeric else len(known)
        others = [*range(first, first + self.n_clusters - len(known)), *[-1] * self.noise]
        return np.array(known + others, dtype=None if numeric else object)

    @cached_property
    def kinds(self) -> Array:
        """Components of one kind can swap places: they have one known class or none, and one structure."""
        known = np.minimum(np.arange(self.n_components) // self.table.span, len(self.table.classes))
        return np.unique(
            known + self.n_components * self.structure.kinds(self.n_components), return_inverse=True
        )[1]

    @property
    def log_symmetry(self) -> float:
        """How many times each mode occurs among the sampler's variables."""
        distinct = any("component" in variable.dims for variable in self.prior_layout.variables)
        labellings = sum(math.lgamma(count + 1) for count in np.bincount(self.kinds))
        return distinct * labellings + self.unordered_axes * math.lgamma(self.table.p + 1)

    def stable_order(self, params: Params) -> Array:
        """The order in which components are reported: within each kind, by centres in the first column."""
        first = self.family.centre(params)[..., 0]
        order = np.lexsort((first, np.broadcast_to(self.kinds, first.shape)))
        return order[..., np.argsort(np.argsort(self.kinds, kind="stable"))]

    def narrower_than(self, params: Params, floors: float) -> Array:
        """(S, K): which components have less spread in some direction than this many times the floor."""
        if not self.table.floor.any():
            return np.zeros(params["weight"].shape, dtype=bool)
        return ~self.family.spread(params).exceeds(floors * self.table.floor)

    def on_ties(self, params: Params) -> Array:
        """(S, K): which components rest on a repeated row or one level of a column, held up by the floor."""
        return self.narrower_than(params, 1.5)

    @cached_property
    def least_spread(self) -> Array:
        """A component above this diagonal is neither below the floor nor collapsed."""
        return np.maximum(self.table.floor, (NARROWEST * self.table.unit) ** 2)

    def collapsed(self, params: Params) -> Array:
        """Which fits of a batch have a component with next to no width in some direction."""
        return ~self.family.spread(params).exceeds((NARROWEST * self.table.unit) ** 2).all(axis=1)

    @cached_property
    def rows_each(self) -> int:
        """The rows that fix a component's own share of the structure: p + 1 for a free matrix."""
        parts = {part.name for part in self.structure.parts} | self.unidentified
        slots = self.prior_layout.slots.items()
        own = sum(math.prod(shape) for v, (_, shape) in slots if v.name in parts and not v.tied)
        return 1 + math.ceil(2 * own / self.n_components / (self.table.p + 1)) if own else 0

    @cached_property
    def priors(self) -> Priors:
        """One law for each of the sampler's variables: the user's, or else the default."""
        laws = default_laws(self.table.origin, self.table.unit)
        laws |= self.structure.default_laws(self.extent) | self.family.default_laws(self.table.p)
        laws |= self.given_priors.laws
        return Priors(
            **{name: laws[name] for name in map(prior_name, self.prior_layout.variables) if name in laws}
        )

    @cached_property
    def pymc_laws(self) -> dict[str, tuple[str, Params]]:
        """For each variable, the name of its PyMC distribution and that distribution's parameters."""
        layout = self.prior_layout
        laws = {}
        for variable in layout.variables:
            if law := self.priors.laws.get(prior_name(variable)):
                laws[variable.name] = pymc_law(law, variable, layout)
            else:  # a chart's uniform prior, which users cannot replace
                beta = self.constants[f"{variable.name}_law"][0 if variable.tied else slice(None)]
                laws[variable.name] = "Beta", {"alpha": beta, "beta": beta}
        return laws

    @cached_property
    def standardised(self) -> dict[str, tuple[Array, Array]]:
        """The variables that are sampled as ``(value - mu)/sigma``, with their priors' `mu` and `sigma`."""
        laws = {
            v.name: self.pymc_laws[v.name][1]
            for v in self.prior_layout.variables
            if prior_name(v) == "centre"
        }
        return {name: (law["mu"], law["sigma"]) for name, law in laws.items()}

    def position(self, values: Params) -> Array:
        """Map a batch of the model's random variables to the sampler's coordinates (S, size)."""
        standard = {name: (values[name] - mu) / sigma for name, (mu, sigma) in self.standardised.items()}
        return self.sampler_layout.pack(values | standard)

    def values(self, positions: Array) -> Params:
        """Invert `position`."""
        values = self.sampler_layout.unpack(positions)
        return values | {name: mu + sigma * values[name] for name, (mu, sigma) in self.standardised.items()}

    @property
    def applicable_priors(self) -> Priors:
        """The user's, without those of variables that this model lacks."""
        return Priors(
            **{name: law for name, law in self.given_priors.laws.items() if name in self.priors.laws}
        )

    def check_enough_rows(self) -> None:
        """For the likelihood to have a maximum."""
        shared = self.prior_layout.sizes.get("factor", 1) if self.structure.low_rank else self.table.p
        if self.table.size < (needed := max(self.n_components * self.rows_each, self.n_components + shared)):
            raise InputError(f"this model needs {needed} rows, and there are {self.table.size:g}.")

    def check_priors(self) -> None:
        """Refuse a prior of the wrong length, or of something that the model does not have."""
        used = [name for name in map(prior_name, self.prior_layout.variables) if name in self.priors.laws]
        if unused := [name for name in self.given_priors.laws if name not in used]:
            raise InputError(
                f"This model has no {' or '.join(unused)} to put a prior on; it has {', '.join(used)}."
            )
        _ = self.pymc_laws

    @cached_property
    def model_inputs(self) -> Params:
        """Every number that the PyMC model depends on, by the name of its `pm.Data`."""
        by_prior = {
            f"{name}_{key}": value for name, (_, law) in self.pymc_laws.items() for key, value in law.items()
        }
        table = self.table
        for_draws = {"box": np.vstack([table.box, table.ends]), "heap_rows": table.heap_rows}
        return self.row_inputs(table.rows[table.scored]) | for_draws | self.constants | by_prior

    @staticmethod
    def row_inputs(rows: Rows) -> Params:
        return {
            "data": rows.values,
            "row_weight": rows.weight,
            "allowed": rows.allowed,
            "frame": rows.frame,
        }

    @property
    def coords(self) -> dict[str, Any]:
        columns = self.table.columns.to_flat_index()
        index = self.table.index[self.table.scored]
        columns = columns.astype(str) if columns.to_numpy().dtype == object else columns
        storable = index.to_numpy().dtype != object or index.inferred_type == "string"
        usable = index.is_unique and index.nlevels == 1 and storable
        paired = "vine" in self.prior_layout.names
        pairs = [f"{columns[j]}:{columns[i]}" for i in range(paired * len(columns)) for j in range(i)]
        return {dim: range(size) for dim, size in self.prior_layout.sizes.items()} | {
            "feature": columns.to_numpy(),
            "other_feature": columns.to_numpy(),
            "pair": pairs,
            "point": range(len(self.table.point_masses)),
            "observation": index.to_numpy() if usable else range(len(index)),
        }


def dims_of(name: str) -> tuple[str, ...]:
    """Those of a parameter, or of the `centre` derived from the parameters."""
    if name == "noise":
        return ()
    if name == "heap":
        return ("point",)
    if name == "scale":
        return (*BY_FEATURE, "other_feature")
    if name == "loadings":
        return (*BY_FEATURE, "factor")
    return BY_FEATURE if name in ("loc", "skew", "centre", "uniqueness") else ("component",)
