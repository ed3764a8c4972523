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

TINY = 1e-300  # added to what may be 0, before a logarithm or a division


def take(params: Params, index: Any) -> Params:
    """Index the first axis of every parameter; ``None`` adds a batch axis of one."""
    return {name: value[index] for name, value in params.items()}


def concatenate(batches: list[Params], axis: int = 0) -> Params:
    return {name: np.concatenate([batch[name] for batch in batches], axis) for name in batches[0]}


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def with_positive_diagonal(matrices: Array) -> Array:
    """Turn round each column whose entry on the diagonal is negative."""
    return np.where(diagonal(matrices)[..., None, :] < 0, -matrices, matrices)


def strided(rows: Any, most: int) -> Any:
    """Take at most this many entries of an array or of `Rows`, at even steps."""
    return rows[:: len(rows) // most + 1]


def outer(left: Symbolic, right: Symbolic) -> Symbolic:
    return left[..., :, None] * right[..., None, :]


def log_sum_exp(terms: Array) -> Array:
    """Sum over the first axis, in logs. SciPy's would add its import to every fit."""
    highest = terms.max(axis=0)
    shift = np.where(np.isfinite(highest), highest, 0)
    with np.errstate(divide="ignore"):
        return shift + np.log(np.exp(terms - shift).sum(axis=0))


def median_shares(draws: Array) -> Array:
    """Return the medians of draws (S, ..., K) of shares, scaled to sum to 1.

    The medians of their free coordinates would let one share that is next to 0 upset all the others.
    """
    shares = np.median(draws, axis=0) + TINY
    return shares / shares.sum(axis=-1, keepdims=True)


def batch_size(params: Params) -> int:
    """Count the draws or starts in a batch."""
    return len(next(iter(params.values())))


def evenly(params: Params, count: int) -> Params:
    """Take this many evenly spaced sets from a batch, repeating some if it has fewer."""
    return take(params, np.arange(count) * batch_size(params) // count)


def at_most(params: Params, count: int) -> Params:
    """Take up to this many evenly spaced sets from a batch."""
    return evenly(params, min(count, batch_size(params)))


def draw_labels(membership: Array, rng: np.random.Generator) -> Array:
    """Draw labels (S, n) from memberships (S, K, n)."""
    level = rng.random((len(membership), 1, membership.shape[2]))
    return (membership[:, :-1].cumsum(axis=1) < level).sum(axis=1)
