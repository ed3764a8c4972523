"""PyTensor's Numba backend: registering operations with it, and reaching the code that it compiles."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.graph.traversal import applys_between
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.scalar.math import Psi

from bayesmix._utils.arrays import Symbolic

jit = numba_njit
register_operation = register_funcify_default_op_cache_key
register_draws = numba_core_rv_funcify.register


def with_checks(graph: Symbolic) -> Symbolic:
    """Make a parameter outside its domain give minus infinity, and not an error."""
    return rewrite_graph(graph, include=["local_check_parameter_to_ninf_switch"], clone=True)


def before_gradient(graph: Symbolic, checked: bool) -> Symbolic:
    """Rewrite a log density so that its gradient is stable.

    If it is `checked`, a parameter outside its domain gives minus infinity. Otherwise none is looked for.
    """
    checks = "local_check_parameter_to_ninf_switch" if checked else "local_remove_check_parameter"
    return rewrite_graph(graph, include=["canonicalize", "stabilize", checks], clone=True)


def with_positive_digammas(graphs: list[Symbolic]) -> list[Symbolic]:
    """Give the digamma function 1 in place of any number that is not positive.

    For those, PyTensor calls back into Python, which code from our cache cannot do.
    """
    nodes = applys_between([], graphs)
    calls = [node for node in nodes if isinstance(getattr(node.op, "scalar_op", None), Psi)]
    guarded = {call.out: pt.psi(pt.switch(call.inputs[0] > 0, call.inputs[0], 1)) for call in calls}
    return list(graph_replace(graphs, guarded, strict=False))


def jitted(inputs: Sequence[Symbolic], outputs: Sequence[Symbolic]) -> Callable[..., tuple[Any, ...]]:
    """Return the bare Numba function of a graph without shared variables. It compiles on its first use."""
    # With fast-math, code fresh from the compiler and code from the cache round differently.
    with warnings.catch_warnings(), pytensor.config.change_flags(numba__fastmath=False):
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")  # Numba brings its own
        function = pytensor.function(list(inputs), list(outputs), mode="NUMBA", on_unused_input="ignore")
    return function.vm.jit_fn
