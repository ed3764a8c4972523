"""The posterior as a PyMC model. `inference/jump/encoding.py` restates its prior for the jumps."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmix._utils.arrays import Params, Symbolic
from bayesmix.model import point_masses
from bayesmix.model.inputs import coords, model_inputs, prior_inputs
from bayesmix.model.joint_prior import VOLUME, Declaration
from bayesmix.model.problem import Problem
from bayesmix.pymc.draws import dense_scale
from bayesmix.pymc.latent import declare_hierarchy
from bayesmix.pymc.observed import EXTRAS, mixture_distribution
from bayesmix.pymc.ops import PYTENSOR, Kernel, in_double_precision
from bayesmix.pymc.spreads import declare_spreads
from bayesmix.schema.parameters import dims_of, effects, of_items
from bayesmix.schema.scales import LowRank


@dataclass(frozen=True)
class Standardised(Transform):
    """Samples a location as ``(value - mu)/sigma``, so that a sampler's jitter does not depend on units.

    Both laws of a location have `mu` and `sigma` as their last two parameters.
    """

    name = "standardised"
    ndim_supp = 0

    def forward(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        mu, sigma = inputs[-2:]
        return (value - mu) / sigma

    def backward(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        mu, sigma = inputs[-2:]
        return mu + sigma * value

    def log_jac_det(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        sigma = inputs[-1]
        return pt.log(sigma) + pt.zeros_like(value)


def _declare(problem: Problem, declaration: Declaration, known: dict[str, Symbolic]) -> dict[str, Symbolic]:
    """Declare a variable from the data and variables that are `known`. A tied one is repeated."""
    name, dims, _, tied = declaration.variable
    given = {key: known[declaration.data_name(key)] for key in declaration.numbers}
    given |= {key: link.value(given[key], known[link.source]) for key, link in declaration.links.items()}
    if declaration.kind == "PooledWishart":
        return declare_spreads(**given, volume=known[VOLUME.name]) if given else {}
    if name in problem.prior.standardised and not declaration.links:
        given["transform"] = Standardised()
    value = getattr(pm, declaration.kind)(name, **given, dims=dims or None)
    return {name: value + pt.shape_padright(0 * known["equal_weight"], len(dims)) if tied else value}


@in_double_precision
def declare_parameters(problem: Problem) -> dict[str, Symbolic]:
    """Add the priors and the parameters to the model in context."""
    model = pm.modelcontext(None)
    model.add_coords(coords(problem))
    space = problem.space
    values = {name: pm.Data(name, value) for name, value in space.constants.items()}
    values |= {
        name: pm.Data(name, value, dims=dims or None) for name, (dims, value) in prior_inputs(problem).items()
    }
    for declaration in problem.prior.declarations.values():
        values |= _declare(problem, declaration, values)
    values = space.fixed.applied(values, values, pt) | {name: values[at] for name, at in space.known.items()}
    params = space.parameters(values, PYTENSOR)
    params["scale"] = dense_scale(params)
    for name, value in params.items():
        of_no_rank = name in LowRank._fields and "factor" not in space.prior_layout.sizes
        if name not in space.prior_layout.names and not of_no_rank:
            params[name] = pm.Deterministic(name, value, dims=problem.family.dims_of(name))
    return params


@in_double_precision
def draw_prior(problem: Problem, count: int, rng: np.random.Generator) -> Params:
    """Draw the free variables from their prior. So few draws would not repay compiling."""
    with pm.Model() as model:
        declare_parameters(problem)
    drawn = pm.draw(model.free_RVs, count, random_seed=rng, mode="FAST_COMPILE")
    layout = problem.coordinates.layout
    return {
        each.name: value.reshape(count, *layout.shape(each)) for each, value in zip(layout.variables, drawn)
    }


def _declare_heaps(problem: Problem) -> Symbolic:
    """The point masses' shares do not depend on the rest, so they are declared by their exact posterior."""
    if not problem.table.point_masses:
        return pt.zeros(0)
    shares = pm.Dirichlet("heap_and_rest", point_masses.posterior_counts(problem.table))
    return pm.Deterministic("heap", shares[:-1], dims=dims_of("heap"))


@in_double_precision
def build_model(problem: Problem) -> pm.Model:
    with pm.Model() as model:
        params = declare_parameters(problem)
        dims = ("observation", "feature")
        inputs = model_inputs(problem)
        # PyMC refuses a NaN or would impute it, so the gaps, which the sweep integrates out, come last.
        data = pm.Data("data", np.nan_to_num(inputs["data"]), dims=dims)
        if problem.latent:
            declare_hierarchy(problem.family.with_guard(model["guard"]), params, data)
        else:
            kernel = Kernel(
                problem.family.name,
                problem.table.rows.limited,
                problem.structure.low_rank,
                tuple(effects(params) | of_items(params)),
            )
            grouped = params | {"weight": problem.gate.weights(params, pt)}
            parameters = [grouped[name] for name in kernel.parameter_names]
            declared = {"guard": model["guard"], "heap": _declare_heaps(problem)}
            declared["items"] = pm.Data("items", np.nan_to_num(inputs["items"]))
            extras = [declared[name] if name in declared else pm.Data(name, inputs[name]) for name in EXTRAS]
            mixture_distribution(kernel)("y", extras + parameters, observed=data, dims=dims)
            for name in "data", "items":
                model[name].set_value(inputs[name])
        model["y"].tag.table = problem.table  # so that `from_pymc` knows its names, classes and heaps
    return model
