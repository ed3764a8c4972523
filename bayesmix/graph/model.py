"""The PyMC model: the only statement of the posterior."""

from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmix.arrays import Symbolic
from bayesmix.centred import assemble
from bayesmix.graph.latent import declare_hierarchy
from bayesmix.graph.observed import mixture_distribution
from bayesmix.graph.ops import apply
from bayesmix.problem import Problem, dims_of


@dataclass(frozen=True)
class Standardised(Transform):
    """Samples a location as ``(value - mu)/sigma``, so that a sampler's jitter does not depend on units.

    Both laws of a location have `mu` and `sigma` as their last two parameters.
    """

    name = "standardised"
    ndim_supp = 0

    def forward(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


def declare_parameters(problem: Problem) -> dict[str, Symbolic]:
    """Add the priors and the parameters to the model in context."""
    values, inputs = {}, problem.model_inputs
    pm.modelcontext(None).add_coords(problem.coords)
    for name, dims, _ in problem.prior_layout.variables:
        kind, parameters = problem.pymc_laws[name]
        given = {key: pm.Data(f"{name}_{key}", inputs[f"{name}_{key}"], dims=dims) for key in parameters}
        options: dict[str, Any] = {"transform": Standardised()} if name == "centre" else {}
        values[name] = getattr(pm, kind)(name, **given, dims=dims, **options)

    structure = problem.structure
    by_component = [
        values[name] if dims[0] == "component" else values[name] + pt.zeros_like(values["weight"])[:, None]
        for name, dims, _ in structure.variables
    ]
    (matrix,) = apply(structure.map, None, *by_component)
    params = assemble(problem.family, structure.free, values, matrix, pt, apply)
    return {
        name: values[name] if name in values else pm.Deterministic(name, value, dims=dims_of(name))
        for name, value in params.items()
    }


def build_model(problem: Problem) -> pm.Model:
    with pm.Model() as model:
        params = declare_parameters(problem)
        dims = ("observation", "feature")
        data = pm.Data("data", problem.table.values, dims=dims)
        if problem.latent:
            declare_hierarchy(problem.family, params, data)
        else:
            parameters = [params[name] for name in ("weight", *problem.family.parameter_names)]
            mixture_distribution(problem.family.name)("y", parameters, observed=data, dims=dims)
    return model
