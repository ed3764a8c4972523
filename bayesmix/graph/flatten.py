"""A PyMC model's log density and gradient as one function of pointers, with every size an input."""

import warnings
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, rewrite_graph

from bayesmix.kernels import density


def flat_log_density(model: pm.Model, data_names: list[str]) -> Any:
    """A function of the signature `kernels.density.DENSITY`, for Numba to compile."""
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
