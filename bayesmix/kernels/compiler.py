"""The decorators and the types that kernels are declared with."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import types

from bayesmix._backend.helpers import linked_only
from bayesmix._backend.numba import Routine
from bayesmix._utils.sources import fingerprint


def reads(ndim: int, dtype: Any = types.float64) -> Any:
    """Return the type of an argument that is only read. Every memory layout converts to it for free."""
    return types.Array(dtype, ndim, "A", readonly=True)


def array(ndim: int, dtype: Any = types.float64) -> Any:
    """Return the type of a contiguous array that a routine returns or fills."""
    return types.Array(dtype, ndim, "C")


def arrays(*ndims: int) -> Any:
    return types.Tuple([array(ndim) for ndim in ndims])


def inline[F: Callable[..., Any]](function: F) -> F:
    """Mark a helper that only compiled code calls."""
    return cast(F, linked_only(function, inline=True))


def helper[F: Callable[..., Any]](function: F) -> F:
    """Do as `inline` does, for a helper that is too long to copy to each place that calls it."""
    return cast(F, linked_only(function, inline=False))


def routine(signature: Any) -> Callable[[Callable[..., Any]], Routine]:
    """Make a module's function a `Routine`. It may use all that its module imports."""

    def decorate(function: Callable[..., Any]) -> Routine:
        stamp = fingerprint(Path(inspect.getfile(function)))
        return Routine(f"{function.__module__}.{function.__name__}", signature, lambda: function, stamp)

    return decorate
