"""The PyMC model: the only statement of the posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmix._utils.arrays import Symbolic
from bayesmix.data import heaps
from bayesmix.model.priors import prior_name
from bayesmix.model.problem import Problem, dims_of
from bayesmix.pymc.draws import dense_scale
from bayesmix.pymc.latent import declare_hierarchy
from bayesmix.pymc.observed import EXTRAS, mixture_distribution
from bayesmix.pymc.ops import PYTENSOR, Kernel, in_double_precision
from bayesmix.schema.scales import LowRank
from bayesmix.schema.variables import Variable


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


def _declare_variable(problem: Problem, variable: Variable) -> Symbolic:
    """With one entry for each component, even if it is tied."""
    name, dims, _, tied = variable
    inputs = problem.model_inputs
    kind, parameters = problem.pymc_laws[name]
    given = {key: pm.Data(f"{name}_{key}", inputs[f"{name}_{key}"], dims=dims or None) for key in parameters}
    options: dict[str, Any] = {"transform": Standardised()} if prior_name(variable) == "centre" else {}
    value = getattr(pm, kind)(name, **given, dims=dims or None, **options)
    return value + pt.shape_padright(0 * pm.modelcontext(None)["equal_weight"], len(dims)) if tied else value


@in_double_precision
def declare_parameters(problem: Problem) -> dict[str, Symbolic]:
    """Add the priors and the parameters to the model in context."""
    model = pm.modelcontext(None)
    model.add_coords(problem.coords)
    values = {name: pm.Data(name, value) for name, value in problem.constants.items()}
    values["weight"] = values["equal_weight"]
    values |= {
        variable.name: _declare_variable(problem, variable) for variable in problem.prior_layout.variables
    }
    params = problem.parameters(values, PYTENSOR)
    params["scale"] = dense_scale(params)
    for name, value in params.items():
        of_no_rank = name in LowRank._fields and "factor" not in problem.coords
        if name not in problem.prior_layout.names and not of_no_rank:
            params[name] = pm.Deterministic(name, value, dims=dims_of(name))
    return params


def _declare_heaps(problem: Problem) -> Symbolic:
    """The point masses' shares do not depend on the rest, so they are declared by their exact posterior."""
    if not problem.table.point_masses:
        return pt.zeros(0)
    shares = pm.Dirichlet("heap_and_rest", heaps.posterior_counts(problem.table))
    return pm.Deterministic("heap", shares[:-1], dims=dims_of("heap"))


@in_double_precision
def build_model(problem: Problem) -> pm.Model:
    with pm.Model() as model:
        params = declare_parameters(problem)
        dims = ("observation", "feature")
        inputs = problem.model_inputs
        data = pm.Data("data", np.nan_to_num(inputs["data"]), dims=dims)
        if problem.latent:
            declare_hierarchy(problem.family.with_guard(model["guard"]), params, data)
        else:
            kernel = Kernel(problem.family.name, problem.table.rows.limited, problem.structure.low_rank)
            parameters = [params[name] for name in kernel.parameter_names]
            if problem.noise:
                parameters[0] = pt.concatenate(
                    [params["weight"] * (1 - params["noise"]), params["noise"][None]]
                )
            declared = {"guard": model["guard"], "heap": _declare_heaps(problem)}
            extras = [declared[name] if name in declared else pm.Data(name, inputs[name]) for name in EXTRAS]
            mixture_distribution(kernel)("y", extras + parameters, observed=data, dims=dims)
            data.set_value(inputs["data"])  # PyMC would impute a NaN, which the sweep integrates out
    return model
