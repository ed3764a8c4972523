"""Laplace's approximation at a mode, and the standard errors that it gives."""

from dataclasses import dataclass

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.inference.mode import laplace_root
from bayesmix.inference.target import Target

STEP = 1e-4  # in standard deviations


@dataclass(frozen=True, eq=False)
class Laplace:
    values: Params  # the model's random variables: at the mode, then one small step along each axis
    log_evidence: float  # of this one mode, with one labelling of its components

    @classmethod
    def at(cls, target: Target, mode: Array) -> "Laplace":
        root = laplace_root(target, mode)
        volume = np.linalg.slogdet(root)[1] + target.size / 2 * np.log(2 * np.pi)
        return cls(
            target.values(np.vstack([mode, mode + STEP * root])), float(target(mode[None])[0][0] + volume)
        )


def standard_error(quantity: Array) -> Array:
    """By the delta method, from a quantity's values at the points of a `Laplace`."""
    return np.linalg.norm(quantity[1:] - quantity[0], axis=0) / STEP
