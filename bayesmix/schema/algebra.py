"""What lets one formula serve a batch of NumPy arrays and a PyTensor graph."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.kernels.linalg.maps import Map


class Algebra(NamedTuple):
    xp: Any  # NumPy or ``pytensor.tensor``
    apply: Callable[..., tuple[Symbolic, ...]]  # (map, its setting or None, *inputs)
    matmul: Callable[[Symbolic, Symbolic], Symbolic]


def batched(routine: Routine, *inputs: Any) -> tuple[Array, ...]:
    """Call a routine that takes one batch axis on arrays with any that broadcast."""
    split = {
        slot: value.ndim + 1 - kind.ndim
        for slot, (value, kind) in enumerate(zip(inputs, routine.signature.args))
        if isinstance(value, np.ndarray)
    }
    batches = {inputs[slot].shape[:at] for slot, at in split.items()}
    flat = list(inputs)
    batch = np.broadcast_shapes(*batches) if len(batches) > 1 else batches.pop()
    for slot, at in split.items():
        value = inputs[slot]
        core = inputs[slot].shape[at:]
        whole = value if value.shape[:at] == batch else np.broadcast_to(value, batch + core)
        flat[slot] = whole.reshape(math.prod(batch), *core)
    return tuple(result.reshape(batch + result.shape[1:]) for result in routine(*flat))


def _apply(function: Map, setting: bool | None, *inputs: Array) -> tuple[Array, ...]:
    return batched(function.forward, *([] if setting is None else [setting]), *inputs)


NUMPY = Algebra(np, _apply, np.matmul)


def geometric_mean(xp: Any, values: Symbolic, axis: int) -> Symbolic:
    return xp.exp(xp.log(values).mean(axis=axis, keepdims=True))


def inverse_root(matrices: Array) -> Array:
    """Return the symmetric inverse square root. A matrix that is not finite spoils only its own result."""
    sizes, directions = eigen(matrices)
    return directions / np.sqrt(sizes)[..., None, :] @ directions.mT


def eigen(matrices: Array) -> tuple[Array, Array]:
    """Decompose symmetric matrices, the largest first.

    One that is not finite gets NaN, and spares the rest.
    """
    finite = np.isfinite(matrices).all(axis=(-2, -1))
    sizes, directions = np.linalg.eigh(np.where(finite[..., None, None], matrices, 0))
    return np.where(finite[..., None], sizes[..., ::-1], np.nan), directions[..., ::-1]


def orthonormal(columns: Array) -> Array:
    """Return the nearest orthonormal columns. A column of zeros stays so."""
    empty = ~columns.any(axis=-2, keepdims=True) * np.eye(columns.shape[-1])
    for _ in range(2):  # the second pass removes the first's rounding error
        columns = columns @ inverse_root(columns.mT @ columns + empty)
    return columns


def special(xp: Any) -> Any:
    """Return the module that has `erfc` and its like."""
    if xp is not np:
        return xp
    import scipy.special  # slow to import

    return scipy.special
