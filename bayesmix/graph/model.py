"""The PyMC model: the only statement of the posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmix.arrays import Symbolic
from bayesmix.centred import assemble
from bayesmix.graph.latent import declare_hierarchy
from bayesmix.graph.observed import EXTRAS, mixture_distribution
from bayesmix.graph.ops import Kernel, apply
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
        given = {
            key: pm.Data(f"{name}_{key}", inputs[f"{name}_{key}"], dims=dims or None) for key in parameters
        }
        options: dict[str, Any] = {"transform": Standardised()} if name == "centre" else {}
        values[name] = getattr(pm, kind)(name, **given, dims=dims or None, **options)

    structure = problem.structure
    by_component = [
        values[name] if dims[0] == "component" else values[name] + pt.zeros_like(values["weight"])[:, None]
        for name, dims, _ in structure.variables
    ]
    (matrix,) = apply(structure.map, None, *by_component)
    matrix = matrix + pm.Data("floor", inputs["floor"])
    params = assemble(problem.family, structure.free, values, matrix, pt, apply)
    return {
        name: values[name] if name in values else pm.Deterministic(name, value, dims=dims_of(name))
        for name, value in params.items()
    }


def build_model(problem: Problem) -> pm.Model:
    with pm.Model() as model:
        params = declare_parameters(problem)
        dims = ("observation", "feature")
        inputs = problem.model_inputs
        data = pm.Data("data", np.nan_to_num(inputs["data"]), dims=dims)
        if problem.latent:
            declare_hierarchy(problem.family, params, data)
        else:
            parameters = [params[name] for name in ("weight", *problem.family.parameter_names)]
            if problem.noise:
                parameters[0] = pt.concatenate(
                    [params["weight"] * (1 - params["noise"]), params["noise"][None]]
                )
            extras = [pm.Data(name, inputs[name]) for name in EXTRAS]
            kernel = Kernel(problem.family.name, problem.table.rows.limited)
            mixture_distribution(kernel)("y", extras + parameters, observed=data, dims=dims)
            data.set_value(inputs["data"])  # PyMC would impute a NaN, which the sweep integrates out
    return model
