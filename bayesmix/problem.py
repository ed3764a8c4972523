"""A model joined to a table: all that an engine is given."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.arrays import Array, Params, diagonal
from bayesmix.centred import LONGEST_SLANT, centred_form, uncentred
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.families.base import Family
from bayesmix.kernels.dense import whitener
from bayesmix.layout import Layout, Variable, dim_sizes
from bayesmix.priors.priors import Priors, default_laws, prior_name, pymc_law
from bayesmix.structures.base import Structure

NARROWEST = 1e-7  # a component's conditional width, in the table's units, that counts as collapsed
BY_FEATURE = ("component", "feature")


@dataclass(frozen=True)
class Problem:
    family: Family
    structure: Structure
    n_components: int
    table: Table
    given_priors: Priors = field(default_factory=Priors)
    noise: bool = False
    latent: bool = False  # whether the sampler has W and U among its variables

    def _layout(self, position: str, direction: str) -> Layout:
        variables = (
            Variable("weight", ("component",), "simplex"),
            Variable(position, BY_FEATURE, "real"),
            *self.structure.variables,
            *([Variable(direction, BY_FEATURE, "real")] if self.family.skewed else []),
            *(Variable(shape.name, ("component",), shape.prior.support) for shape in self.family.shapes),
            *([Variable("noise", (), "unit")] if self.noise else []),
        )
        return Layout(variables, dim_sizes(self.table.n, self.n_components, self.table.p))

    @cached_property
    def em_layout(self) -> Layout:
        return self._layout("loc", "skew")

    @cached_property
    def prior_layout(self) -> Layout:
        return self._layout("centre", "slant")

    @cached_property
    def sampler_layout(self) -> Layout:
        latents = [
            Variable(name, dims, "positive") for name, dims in self.family.latent_dims.items() if self.latent
        ]
        return replace(self.prior_layout, variables=(*self.prior_layout.variables, *latents))

    @property
    def n_parameters(self) -> int:
        return self.em_layout.size

    def bounds(self, layout: Layout) -> tuple[Array, Array]:
        """The lowest and highest free coordinates that an optimiser may try."""
        limits = {
            shape.name: np.log(shape.bounds) if shape.positive else shape.bounds
            for shape in self.family.shapes
        }
        low, high = ({name: pair[side] for name, pair in limits.items()} for side in (0, 1))
        return layout.filled(-np.inf, low), layout.filled(np.inf, high)

    def collapsed(self, params: Params) -> Array:
        """Which fits of a batch have a component with next to no width in some direction."""
        widths = 1 / (diagonal(whitener(self.family.spread(params))) * self.table.unit)
        return ~(widths > NARROWEST).all(axis=(1, 2))

    @property
    def classes(self) -> Array:
        """Each group's label: the known classes, numbers for the other components, and -1 for noise."""
        known = list(self.table.classes)
        numeric = all(type(name) is int for name in known)
        first = max(known) + 1 if known and numeric else len(known)
        others = [*range(first, first + self.n_components - len(known)), *[-1] * self.noise]
        return np.array(known + others, dtype=None if numeric else object)

    def stable_order(self, params: Params) -> Array:
        """The order in which components are reported: known classes, then by centres in the first column."""
        pinned = np.arange(self.n_components) < len(self.table.classes)
        return np.argsort(
            np.where(pinned, -np.inf, self.family.centre(params)[..., 0]), axis=-1, kind="stable"
        )

    def to_params(self, values: Params) -> Params:
        """For a batch of the sampler's variables. The floor is added to the structure's matrices."""
        return uncentred(
            self.family,
            self.structure.free,
            values,
            self.structure.matrices(values) + np.diag(self.table.floor),
        )

    def from_params(self, params: Params, longest: float = LONGEST_SLANT) -> Params:
        values, matrix = centred_form(self.family, self.structure.free, params, longest)
        above = matrix - np.diag(self.table.floor)
        above = np.where(np.isfinite(whitener(above)).all(axis=(-2, -1), keepdims=True), above, matrix)
        return values | self.structure.update(above, params["weight"])

    def on_ties(self, params: Params) -> Array:
        """(S, K): which components rest on a repeated row or one level of a column, held up by the floor."""
        return self.narrower_than(params, 1.5)

    def narrower_than(self, params: Params, floors: float) -> Array:
        """(S, K): which components have less spread in some direction than this many times the floor."""
        if not self.table.floor.any():
            return np.zeros(params["weight"].shape, dtype=bool)
        return np.isnan(
            whitener(self.family.spread(params) - floors * np.diag(self.table.floor))[..., -1, -1]
        )

    @cached_property
    def priors(self) -> Priors:
        """One law for each of the sampler's variables: the user's, or else the default."""
        laws = default_laws(self.table.origin, self.table.unit)
        laws |= self.family.default_laws(self.table.p) | self.given_priors.laws
        return Priors(**{name: laws[name] for name in map(prior_name, self.prior_layout.variables)})

    @cached_property
    def pymc_laws(self) -> dict[str, tuple[str, Params]]:
        """For each variable, the name of its PyMC distribution and that distribution's parameters."""
        layout = self.prior_layout
        return {v.name: pymc_law(self.priors.laws[prior_name(v)], v, layout) for v in layout.variables}

    @property
    def applicable_priors(self) -> Priors:
        """The user's, without those of variables that this model lacks."""
        return Priors(
            **{name: law for name, law in self.given_priors.laws.items() if name in self.priors.laws}
        )

    def check_enough_rows(self) -> None:
        """For a likelihood to have a maximum, each free matrix needs p + 1 rows."""
        needed = (
            self.n_components * (self.table.p + 1)
            if self.structure.free
            else self.n_components + self.table.p
        )
        if self.table.size < needed:
            raise InputError(f"this model needs {needed} rows, and there are {self.table.size:g}.")

    def check_priors(self) -> None:
        """Refuse a prior of the wrong length, or of something that the model does not have."""
        used = [prior_name(variable) for variable in self.prior_layout.variables]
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
        box = np.vstack([table.box, table.ends])
        return (
            self.row_inputs(table.rows[table.scored]) | {"box": box, "floor": np.diag(table.floor)} | by_prior
        )

    @staticmethod
    def row_inputs(rows: Rows) -> Params:
        return {
            "data": rows.values,
            "row_weight": rows.weight,
            "known_label": rows.label,
            "frame": rows.frame,
        }

    @property
    def coords(self) -> dict[str, Any]:
        columns, index = self.table.columns.to_flat_index(), self.table.index[self.table.scored]
        columns = columns.astype(str) if columns.dtype == object else columns
        storable = index.to_numpy().dtype != object or index.inferred_type == "string"
        usable = index.is_unique and index.nlevels == 1 and storable
        pairs = [f"{columns[j]}:{columns[i]}" for i in range(len(columns)) for j in range(i)]
        return {
            "component": range(self.n_components),
            "feature": columns.to_numpy(),
            "other_feature": columns.to_numpy(),
            "pair": pairs,
            "observation": index.to_numpy() if usable else range(len(index)),
        }


def dims_of(name: str) -> tuple[str, ...]:
    """Those of a parameter, or of the `centre` derived from the parameters."""
    if name == "noise":
        return ()
    if name == "scale":
        return (*BY_FEATURE, "other_feature")
    return BY_FEATURE if name in ("loc", "skew", "centre") else ("component",)
