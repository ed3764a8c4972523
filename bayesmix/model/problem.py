"""A model joined to a table. It only holds the settings; each of its parts answers one kind of question."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.table import Table
from bayesmix.families.base import Family
from bayesmix.model.coordinates import Coordinates
from bayesmix.model.degeneracy import Degeneracy
from bayesmix.model.fixed import Stated
from bayesmix.model.gate import Gate
from bayesmix.model.items import Items
from bayesmix.model.joint_prior import JointPrior
from bayesmix.model.likelihood import Likelihood
from bayesmix.model.priors import Priors
from bayesmix.model.space import Space
from bayesmix.schema.symmetry import Symmetry
from bayesmix.structures.base import Structure


@dataclass(frozen=True, eq=False)
class Problem:
    family: Family
    structure: Structure
    n_components: int
    table: Table
    gate: Gate = field(default_factory=Gate)
    tied_shape: bool = False
    given_priors: Priors = field(default_factory=Priors)
    items: Items | None = None
    sparse: bool = False  # whether the differences between the centres are shrunk
    given_values: Stated = field(default_factory=dict)  # of the parameters that are held fixed
    latent: bool = False  # whether the sampler has W and U among its variables
    basis: Array | None = None  # of the structure's chart, if it is not the identity
    slants: Array | None = None  # whose order the columns of each component's skew matrix are put in

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.family, self.gate, self.items)

    @cached_property
    def space(self) -> Space:
        return Space(
            self.family,
            self.structure,
            self.n_components,
            self.table,
            self.gate,
            self.tied_shape,
            self.basis,
            self.items,
            self.slants,
            self.given_values,
        )

    @cached_property
    def prior(self) -> JointPrior:
        return JointPrior(self.space, self.given_priors, self.sparse)

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.space, self.prior, self.latent)

    @cached_property
    def degeneracy(self) -> Degeneracy:
        return Degeneracy(self.space)

    @cached_property
    def symmetry(self) -> Symmetry:
        """Components are exchangeable if they agree in known class, structure and fixed values."""
        count = self.n_components
        kinds = self.known_class + count * (self.space.fixed.kinds + count * self.structure.kinds(count))
        symmetry = Symmetry.of_kinds(kinds)
        distinct = any("component" in variable.dims for variable in self.space.prior_layout.variables)
        of_labels = symmetry.log_copies if distinct else 0.0
        return replace(symmetry, log_copies=of_labels + self.space.log_reorderings)

    @property
    def known_class(self) -> Array:
        """Each component's place (K,) among the known classes; one past them if it has none."""
        return np.minimum(self.gate.clusters(self.n_components)[: self.n_components], len(self.table.classes))

    @property
    def invariant(self) -> bool:
        """Whether the model is the same in any units and from any origin."""
        return self.structure.invariant and not self.given_values

    @property
    def n_clusters(self) -> int:
        return self.n_components // self.gate.n_subcomponents

    @property
    def n_known(self) -> int:
        """The number of components that belong to known classes, which come first."""
        return len(self.table.classes) * self.gate.n_subcomponents

    @cached_property
    def n_parameters(self) -> int:
        by_convention = self.structure.uncounted(self.space.extent)[1]
        return self.space.dimension + by_convention + len(self.table.point_masses)

    def bic_score(self, log_likelihood: float) -> float:
        """Return minus half of BIC, which is a rough log evidence."""
        return float(log_likelihood - self.n_parameters * np.log(self.table.size) / 2)

    def stable_order(self, params: Params) -> Array:
        """Return the order in which components are reported: by their centres in the first column."""
        if self.items and not self.table.p:
            return self.symmetry.order(self.items.first_mean(params))
        return self.symmetry.order(self.family.centre(params)[..., 0])

    def centred_on(self, params: Params) -> Self:
        """Return the same model, in the chart that suits this one fit."""
        if not (self.structure.chart or self.family.has_skew_matrix):
            return self
        return replace(self, basis=self.space.basis_at(params), slants=self.space.slants_at(params))
