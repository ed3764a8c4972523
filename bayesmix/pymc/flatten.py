"""A PyMC model's log density and gradient as one function of pointers, with every size an input."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, rewrite_graph

from bayesmix.kernels import log_density as density
from bayesmix.model.problem import Problem
from bayesmix.pymc.model import build_model
from bayesmix.pymc.ops import in_double_precision


def check_coordinates(model: pm.Model, problem: Problem) -> None:
    """Make sure that PyMC orders and transforms the free variables as the NumPy side does.

    Otherwise the sampler would explore one space, and its draws would be read in another.
    """
    layout = problem.sampler_layout
    names = tuple(variable.name for variable in model.free_RVs)
    if names != layout.names:
        raise RuntimeError(f"PyMC has the variables {names}, where bayesmix expects {layout.names}.")
    position = np.sin(1.0 + np.arange(layout.size))
    free = [position[slot].reshape(shape) for slot, shape in layout.slots.values()]
    transformed = model.replace_rvs_by_values(model.free_RVs)
    theirs = pytensor.function(model.value_vars, transformed, mode="FAST_COMPILE")(*free)
    ours = problem.values(position[None])
    for name, value in zip(names, theirs):
        if not np.allclose(value, ours[name][0], rtol=1e-9):
            raise RuntimeError(f"This PyMC transforms {name} in another way than bayesmix expects.")


@in_double_precision
def flat_log_density(problem: Problem) -> Any:
    """Return a function of the signature `kernels.density.DENSITY`, for Numba to compile."""
    # The shares of point masses are drawn exactly, and so are no business of the sampler's.
    model = build_model(replace(problem, table=problem.table.changed(heaps=())))
    check_coordinates(model, problem)
    data_names = list(problem.model_inputs)
    shared = [
        model.named_vars.get(name, pt.dvector()) for name in data_names
    ]  # not every model uses them all
    data = {variable: variable.type() for variable in shared}
    lengths = {
        model.dim_lengths[dim]: data[model[name]].shape[axis]
        for name in data_names
        for axis, dim in enumerate(model.named_vars_to_dims.get(name, ()))
    }
    log_density = graph_replace(model.logp(), data | lengths, strict=False)
    # The transforms keep every value in its support, and the priors' parameters are checked already.
    log_density = rewrite_graph(
        log_density, include=["canonicalize", "stabilize", "local_remove_check_parameter"]
    )
    inputs = [*model.value_vars, *data.values()]
    # With fast-math, code fresh from the compiler and code from the cache round differently.
    with warnings.catch_warnings(), pytensor.config.change_flags(numba__fastmath=False):
        warnings.filterwarnings(
            "ignore", "PyTensor could not link to a BLAS"
        )  # this graph has no use for one
        outputs = [log_density, *pt.grad(log_density, model.value_vars)]
        function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")

    free = len(model.value_vars)
    arguments = ", ".join(
        f"view({'position' if slot < free else 'None'}, table, {slot}, {variable.ndim})"
        for slot, variable in enumerate(inputs)
    )
    lines = [
        "def log_density(table, position, gradient):",
        f"    results = graph({arguments})",
        *(f"    write(gradient, table, {slot}, results[{slot + 1}])" for slot in range(free)),
        "    return results[0].item()",
    ]
    scope = {
        "__name__": density.__name__,
        "graph": function.vm.jit_fn,
        "view": density.view,
        "write": density.write,
    }
    exec("\n".join(lines), scope)
    return scope["log_density"]
