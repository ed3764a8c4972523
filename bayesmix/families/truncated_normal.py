"""Exact draws from a normal or t law that is cut to an orthant."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesmix._utils.arrays import Array, diagonal
from bayesmix.errors import FitError
from bayesmix.kernels.special.elementary import LOG_2PI


def _hazard(x: Array) -> Array:
    return np.exp(-(x**2 + LOG_2PI) / 2 - log_ndtr(x))


def _below(limit: Array, rng: np.random.Generator) -> Array:
    """Draw standard normal variables below these limits."""
    return np.minimum(ndtri_exp(log_ndtr(limit) - rng.exponential(size=limit.shape)), limit)


class TruncatedNormal:
    """r ~ chi(order) and a standard normal Z, given ``factor Z <= r x``. Without an order, r is 1.

    This is rejection from tilted sequential draws (Botev 2017). The log ratio of target to proposal is
    concave, and the tilts are set to make it stationary at one point. So its value there is a true
    bound, however roughly that point was found.
    """

    def __init__(self, x: Array, factor: Array, order: Array | None) -> None:
        self.limit = x / diagonal(factor)
        self.unit = factor / diagonal(factor)[..., None]
        self.order = order
        self.lower = np.tril(self.unit, -1)
        radius, room = self._saddle()
        hazard = _hazard(room)
        self.tilt = -np.vecmat(hazard, self.lower)
        self.radius_tilt = (
            0 * radius if order is None else (order - 1) / radius + np.vecdot(self.limit, hazard)
        )
        # The point at which each coordinate has exactly this room. The last coordinate does not enter.
        normal = np.zeros_like(room)
        wanted = radius[:, None] * self.limit - self.tilt - room
        self.bound = self._log_ratio(slice(None), radius, normal, room) + np.vecdot(hazard, wanted)

    def _saddle(self) -> tuple[Array, Array]:
        gram = self.unit @ self.unit.mT
        identity = np.eye(self.limit.shape[1])
        radius = (
            np.ones(len(self.limit))
            if self.order is None
            else np.sqrt(self.order / (1 + np.minimum(self.limit, 0).min(axis=1) ** 2))
        )
        room = radius[:, None] * self.limit
        for step in range(40):
            hazard = _hazard(room)
            if self.order is not None and 3 <= step < 30:
                pull = np.minimum(np.vecdot(self.limit, hazard) / radius, 0.5)
                radius = np.sqrt(radius * np.sqrt((self.order - 0.5) / (1 - pull)))
            slope = np.clip(hazard * (room + hazard), 0, 1)
            gap = radius[:, None] * self.limit + np.matvec(gram - identity, hazard) - room
            room = (
                room + np.linalg.solve(identity + (gram - identity) * slope[:, None], gap[..., None])[..., 0]
            )
        return radius, room

    def _log_ratio(self, chosen: Array | slice, radius: Array, normal: Array, room: Array) -> Array:
        ratio = log_ndtr(room).sum(axis=1) - np.vecdot(self.tilt[chosen], normal)
        if self.order is None:
            return ratio
        return ratio + (self.order[chosen] - 1) * np.log(radius) - self.radius_tilt[chosen] * radius

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        radius = np.ones(len(self.limit))
        normal = np.zeros_like(self.limit)
        waiting = np.arange(len(radius))
        for _ in range(100_000):
            if self.order is not None:
                radius[waiting] = self.radius_tilt[waiting] - _below(self.radius_tilt[waiting], rng)
            room = radius[waiting, None] * self.limit[waiting] - self.tilt[waiting]
            for i in range(room.shape[1]):
                room[:, i] -= np.vecdot(self.lower[waiting, i], normal[waiting])
                normal[waiting, i] = self.tilt[waiting, i] + _below(room[:, i], rng)
            ratio = self._log_ratio(waiting, radius[waiting], normal[waiting], room) - self.bound[waiting]
            if not (waiting := waiting[~(ratio > -rng.exponential(size=len(waiting)))]).size:
                return radius, normal
        raise FitError(
            "The latent variables of some rows cannot be drawn: a component's scale is too near singular."
        )
