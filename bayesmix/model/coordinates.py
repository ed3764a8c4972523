"""The sampler's coordinates: one unconstrained vector for all of the PyMC model's free variables."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.model.centred import LONGEST_SLANT
from bayesmix.model.joint_prior import JointPrior
from bayesmix.model.space import Space
from bayesmix.schema.algebra import NUMPY
from bayesmix.schema.variables import Layout, Variable


@dataclass(frozen=True, eq=False)
class Coordinates:
    space: Space
    prior: JointPrior
    latent: bool  # whether W and U are among the variables

    @cached_property
    def layout(self) -> Layout:
        """The hyperparameters, the prior's variables, and any latent ones."""
        latent_dims = self.space.family.latent_dims if self.latent else {}
        latents = (Variable(name, dims, "positive") for name, dims in latent_dims.items())
        layout = self.space.prior_layout
        return replace(layout, variables=(*self.prior.hyperpriors, *layout.variables, *latents))

    def position(self, values: Params) -> Array:
        """Map a batch of the variables to positions (S, size)."""
        standard = {name: (values[name] - mu) / sd for name, (mu, sd) in self.prior.standardised.items()}
        return self.layout.pack(values | standard)

    def values(self, positions: Array) -> Params:
        """Map positions (S, size) to a batch of the variables."""
        values = self.layout.unpack(positions)
        return values | {name: mu + sd * values[name] for name, (mu, sd) in self.prior.standardised.items()}

    def values_near(self, params: Params, longest: float = LONGEST_SLANT) -> Params:
        """Return variables at or near a batch of parameters, with typical hyperparameters."""
        values = self.space.from_params(params, longest)
        return self.prior.hyperparameters_near(values) | values

    def in_basis(self, values: Params, source: Space, order: Array | None = None) -> Params:
        """Take variables from another's chart to this one's. Component k of set s was ``order[s, k]``."""
        space = self.space
        chart = space.structure.chart
        moved = space.in_order(values if order is None else self.layout.permute(values, order))
        if not chart:
            return moved
        part = chart.decode(source.expanded(self.layout, values), NUMPY)
        part = part if order is None else np.take_along_axis(part, order[..., None, None], 1)
        encoded = space.structure.encode(space.expanded(self.layout, moved) | {chart.part: part})
        return moved | self.layout.reduced(encoded)
