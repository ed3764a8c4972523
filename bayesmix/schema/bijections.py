"""Each support's map to free coordinates, as PyMC's default transforms define it, for NumPy arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.schema.algebra import orthonormal
from bayesmix.schema.laws import Support


class Bijection(NamedTuple):
    free: Callable[[Array], Array]
    bound: Callable[[Array], Array]
    pullback: Callable[[Array, Array], Array]  # (bound value, its cotangent) -> the free one's


def _free_simplex(value: Array) -> Array:
    logs = np.log(value)
    return logs[..., :-1] - logs.mean(axis=-1, keepdims=True)


def _bound_simplex(free: Array) -> Array:
    logs = np.concatenate([free, -free.sum(axis=-1, keepdims=True)], axis=-1)
    value = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return value / value.sum(axis=-1, keepdims=True)


def _simplex_pullback(value: Array, cotangent: Array) -> Array:
    grad_log = value * (cotangent - (value * cotangent).sum(axis=-1, keepdims=True))
    return grad_log[..., :-1] - grad_log[..., -1:]


BIJECTIONS: dict[Support, Bijection] = {
    "real": Bijection(lambda x: x, lambda x: x, lambda _, grad: grad),
    "positive": Bijection(np.log, np.exp, lambda x, grad: grad * x),
    "unit": Bijection(
        lambda x: np.log(x / (1 - x)), lambda x: 1 / (1 + np.exp(-x)), lambda x, grad: grad * x * (1 - x)
    ),
    "simplex": Bijection(_free_simplex, _bound_simplex, _simplex_pullback),
    # For EM alone, whose coordinates stay so near orthonormal that the gradient there serves.
    "orthonormal": Bijection(
        lambda x: x, orthonormal, lambda x, grad: grad - x @ (x.mT @ grad + grad.mT @ x) / 2
    ),
}
