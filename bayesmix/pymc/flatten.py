"""Functions of a PyMC model's free variables, with the data and every size as inputs."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayesmix._backend.pytensor import before_gradient, jitted, with_positive_digammas
from bayesmix._utils.arrays import Symbolic
from bayesmix.kernels.log_density import over_pointers
from bayesmix.model.inputs import fixed_inputs, model_inputs
from bayesmix.model.problem import Problem
from bayesmix.pymc.export import exported
from bayesmix.pymc.model import build_model, declare_parameters
from bayesmix.pymc.ops import in_double_precision
from bayesmix.schema.graph import Graph


def _standardised(
    model: pm.Model, problem: Problem, graphs: list[Symbolic]
) -> tuple[list[Symbolic], Symbolic]:
    """Standardise the locations that have hyperpriors, and return the log Jacobian too.

    A transform of PyMC's can read only its own distribution's parameters, which are unknowns here.
    """
    names = [name for name in problem.prior.standardised if problem.prior.declarations[name].links]
    free = {name: model.rvs_to_values[model[name]] for name in names}
    stand_ins = {
        value: model[f"{name}_origin"] + model[f"{name}_unit"] * value for name, value in free.items()
    }
    log_jacobian = sum(pt.log(model[f"{name}_unit"]).sum() for name in names)
    return graph_replace(graphs, stand_ins, strict=False), log_jacobian


def check_coordinates(model: pm.Model, problem: Problem) -> None:
    """Make sure that PyMC orders and transforms the free variables as the NumPy side does.

    Otherwise the sampler would explore one space, and its draws would be read in another.
    """
    layout = problem.coordinates.layout
    names = tuple(variable.name for variable in model.free_RVs)
    if names != layout.names:
        raise RuntimeError(f"PyMC has the variables {names}, where bayesmix expects {layout.names}.")
    position = np.sin(1.0 + np.arange(layout.size))
    free = [position[slot].reshape(shape) for slot, shape in layout.slots.values()]
    transformed, _ = _standardised(model, problem, model.replace_rvs_by_values(model.free_RVs))
    theirs = pytensor.function(model.value_vars, transformed, mode="FAST_COMPILE")(*free)
    ours = problem.coordinates.values(position[None])
    for name, value in zip(names, theirs):
        if not np.allclose(value, ours[name][0], rtol=1e-9):
            raise RuntimeError(f"This PyMC transforms {name} in another way than bayesmix expects.")


class Flat(NamedTuple):
    """A number, as a function of the free variables and the data."""

    free: list[Symbolic]
    data: list[Symbolic]
    value: Symbolic

    def graph(self) -> Graph:
        return exported(self.free + self.data, self.value)

    @in_double_precision
    def for_numba(self) -> Callable[..., float]:
        """Return it with its gradient, as a function of the signature `DENSITY`."""
        inputs = self.free + self.data
        gradient = pt.grad(self.value, self.free, disconnected_inputs="ignore")
        function = jitted(inputs, with_positive_digammas([self.value, *gradient]))
        return over_pointers(function, [variable.ndim for variable in inputs], len(self.free))


def _flat(model: pm.Model, value: Symbolic, data_names: list[str]) -> Flat:
    # Not every model uses all the data.
    shared = [model.named_vars.get(name, pt.dvector()) for name in data_names]
    data = {variable: variable.type() for variable in shared}
    lengths = {
        model.dim_lengths[dim]: data[model[name]].shape[axis]
        for name in data_names
        for axis, dim in enumerate(model.named_vars_to_dims.get(name, ()))
    }
    # The transforms keep every value in its support, and the priors' parameters are checked already.
    value = before_gradient(graph_replace(value, data | lengths, strict=False), checked=False)
    return Flat(model.value_vars, list(data.values()), value)


@in_double_precision
def flat_log_density(problem: Problem) -> Flat:
    """Return the log posterior."""
    # The shares of point masses are drawn exactly, and so are no business of the sampler's.
    model = build_model(replace(problem, table=problem.table.changed(heaps=())))
    check_coordinates(model, problem)
    (value,), log_jacobian = _standardised(model, problem, [model.logp()])
    return _flat(model, value + log_jacobian, list(model_inputs(problem)))


@in_double_precision
def flat_pullback(problem: Problem) -> Flat:
    """Return a function whose gradient carries another from the parameters to the position.

    Its first datum is that gradient, with the parameters end to end in the order of their names.
    """
    with pm.Model() as model:
        params = declare_parameters(problem)
        if problem.structure.low_rank:
            del params["scale"]
        (flat,) = model.replace_rvs_by_values(
            [pt.concatenate([params[name].ravel() for name in sorted(params)])]
        )
        (value,), _ = _standardised(model, problem, [(pm.Data("gradient", np.zeros(0)) * flat).sum()])
    return _flat(model, value, ["gradient", *fixed_inputs(problem)])


@in_double_precision
def flat_log_prior(problem: Problem) -> Flat:
    """Return the sum of the variables' log priors, with no Jacobian. Its first datum weighs each of them."""
    with pm.Model() as model:
        declare_parameters(problem)
        terms, _ = _standardised(model, problem, model.logp(jacobian=False, sum=False))
        chosen = pm.Data("chosen", np.zeros(0))
        value = sum(chosen[number] * term.sum() for number, term in enumerate(terms))
    return _flat(model, value, ["chosen", *fixed_inputs(problem)])
