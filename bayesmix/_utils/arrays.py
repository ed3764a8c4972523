"""Names for the array types that the package passes around, and small batched helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

type Params = dict[str, Array]
"""Parameters by name. Any batch axes (draws, starts) come first, then the component."""

type Symbolic = Any
"""An array or a PyTensor variable, in code that serves both."""

type Seed = int | np.random.Generator | None

SHARED = "noise", "heap"  # the shares of the background and of each point mass


def take(params: Params, index: Any) -> Params:
    """Index the first axis of every parameter; ``None`` adds a batch axis of one."""
    return {name: value[index] for name, value in params.items()}


def concatenate(batches: list[Params], axis: int = 0) -> Params:
    return {name: np.concatenate([batch[name] for batch in batches], axis) for name in batches[0]}


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def outer(left: Symbolic, right: Symbolic) -> Symbolic:
    return left[..., :, None] * right[..., None, :]


def shared(params: Params) -> Params:
    """Pick the parameters that belong to no component."""
    return {name: value for name, value in params.items() if name in SHARED}


def by_component(params: Params) -> Params:
    return {name: value for name, value in params.items() if name not in SHARED}


def group_weights(params: Params) -> Array:
    """Those of the components, then that of the noise. `weight` itself is shares of the rest."""
    if "noise" not in params:
        return params["weight"]
    noise = params["noise"][..., None]
    return np.concatenate([params["weight"] * (1 - noise), noise], axis=-1)


def continuous_share(params: Params) -> Array:
    """Return the share of the rows that is left by the point masses, if there are any."""
    return 1 - params["heap"].sum(axis=-1) if "heap" in params else np.ones(params["weight"].shape[:-1])


def overall_weights(params: Params) -> Array:
    """Return `group_weights` as shares of all the rows, those of point masses included."""
    return group_weights(params) * continuous_share(params)[..., None]
