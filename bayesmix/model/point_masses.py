"""Point masses: the components that hold heaps of repeated rows.

The likelihood of a heap rewards a spike without limit, in every family. So a heap is a point mass beside the
mixture. The likelihood is then a product of the mixture's, for the other rows, and a multinomial one for the
shares of the point masses. Those have a uniform prior, and so a Dirichlet posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.table import Table, is_copy


class PointMass(NamedTuple):
    mean: Array

    @property
    def variance(self) -> Array:
        return np.zeros_like(self.mean)


def components(table: Table) -> tuple[PointMass, ...]:
    return tuple(map(PointMass, table.heap_rows))


def shares(params: Params) -> Array:
    """Return each point mass's share of the rows (..., H)."""
    return params["heap"] if "heap" in params else params["weight"][..., :0]


def continuous_share(params: Params) -> Array:
    """Return the share of the rows that the point masses leave to the mixture."""
    return 1 - shares(params).sum(axis=-1)


def _counts(table: Table) -> Array:
    """Count the rows of each point mass, and last those of the mixture."""
    return np.array([*(heap.mass for heap in table.point_masses), table.size])


def posterior_counts(table: Table) -> Array:
    """Return the parameters of the shares' Dirichlet posterior, the mixture's last."""
    return 1 + _counts(table)


def _as_params(shares: Array) -> Params:
    return {"heap": shares[..., :-1]} if shares.shape[-1] > 1 else {}


def best_shares(table: Table) -> Params:
    """Return the parameter ``heap`` (H,) of highest likelihood, if there are point masses."""
    return _as_params(_counts(table) / _counts(table).sum())


def draw_shares(table: Table, count: int, rng: np.random.Generator) -> Params:
    """Draw the parameter ``heap`` (count, H) from its posterior, if there are point masses."""
    return {"heap": rng.dirichlet(posterior_counts(table), count)[:, :-1]} if table.point_masses else {}


def prior_shares(table: Table, count: int, rng: np.random.Generator) -> Params:
    """Do as `draw_shares` does, from the prior."""
    return _as_params(rng.dirichlet(np.ones(len(table.point_masses) + 1), count))


def share_root(table: Table) -> Array:
    """Return R (H + 1, H) such that ``R'R`` is the covariance of `best_shares`."""
    counts = _counts(table)
    shares = counts / counts.sum()
    return np.sqrt(shares / counts.sum())[:, None] * (np.eye(len(shares)) - shares)[:, :-1]


def log_likelihood(table: Table) -> float:
    """Return what `best_shares` add to the mixture's log-likelihood."""
    counts = _counts(table)
    return float(counts @ np.log(counts / counts.sum()))


def log_evidence(table: Table) -> float:
    """Return what the shares add to the mixture's log evidence."""
    counts = posterior_counts(table)
    return math.lgamma(len(counts)) + sum(map(math.lgamma, counts)) - math.lgamma(counts.sum())


def log_densities(table: Table, values: Array, params: Params, of_mixture: Array) -> Array:
    """Turn the mixture's log densities (S, n) into the whole model's. A point mass's row gets its share."""
    if "heap" not in params:
        return of_mixture
    densities = of_mixture + np.log(continuous_share(params))[:, None]
    for row, share in zip(table.heap_rows, params["heap"].T):
        densities[:, is_copy(values, row)] = np.log(share)[:, None]
    return densities


def overwrite(rows: Array, table: Table, draws: Params, rng: np.random.Generator) -> None:
    """Replace simulated rows by the point masses, as often as each row's own draw says."""
    if "heap" in draws:
        chosen = (draws["heap"].cumsum(axis=1) < rng.random((len(rows), 1))).sum(axis=1)
        heaped = chosen < len(table.heap_rows)
        rows[heaped] = table.heap_rows[chosen[heaped]]
