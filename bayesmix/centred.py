"""The sampler's variables, and their map to the parameters.

`loc`, `scale` and `skew` trade off along a curved ridge, while a cluster's centre and spread are well
determined. So the priors are stated on those, and on a `slant` without units.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmix.arrays import Array, Params, Symbolic
from bayesmix.families.base import Family
from bayesmix.kernels.dense import whitener
from bayesmix.kernels.maps import LEAN, Map
from bayesmix.structures.base import Structure

LONGEST_SLANT = 2.5  # of a start: the likelihood is flat beyond, and the prior has little there

type Apply = Callable[..., tuple[Symbolic, ...]]


def assemble(
    family: Family, centred: bool, values: dict[str, Symbolic], matrix: Symbolic, xp: Any, apply: Apply
) -> dict[str, Symbolic]:
    """The parameters, from the variables and the structure's matrices, which are `spread` if `centred`.

    `xp` is NumPy or ``pytensor.tensor``, and ``apply(map, setting, *inputs)`` runs a `Map` on its arrays.
    """
    shapes = family.shape_values(values)
    params = {"weight": values["weight"], "loc": values["centre"], "scale": matrix}
    if not family.skewed:
        return params | shapes
    mean, variance, size = (xp.expand_dims(value, -1) for value in family.sizes(xp, **shapes))
    rest, lean = apply(LEAN, centred, matrix, values["slant"])
    skew = lean * ((1 if centred else size) / variance) ** 0.5
    scale = rest / size[..., None] if centred else matrix
    return params | {"loc": values["centre"] - mean * skew, "scale": scale, "skew": skew} | shapes


def _apply_to_batch(function: Map, setting: bool, matrix: Array, vector: Array) -> tuple[Array, ...]:
    p = vector.shape[-1]
    rest, lean = function.forward(setting, matrix.reshape(-1, p, p), vector.reshape(-1, p))
    return rest.reshape(matrix.shape), lean.reshape(vector.shape)


def to_params(family: Family, structure: Structure, values: Params) -> Params:
    """For a batch of values."""
    return assemble(family, structure.free, values, structure.matrices(values), np, _apply_to_batch)


def from_params(family: Family, structure: Structure, params: Params) -> Params:
    """The inverse of `to_params`, but for a slant that is cut to `LONGEST_SLANT`."""
    matrix = family.spread(params) if structure.free else params["scale"]
    values = params | {"centre": family.centre(params)} | structure.update(matrix, params["weight"])
    if family.skewed:
        _, variance, size = (value[..., None] for value in family.size_arrays(params))
        white = np.matvec(
            whitener(matrix), params["skew"] * np.sqrt(variance / (1 if structure.free else size))
        )
        length = np.linalg.norm(white, axis=-1, keepdims=True) + 1e-300
        slant = np.arctanh(np.minimum(length, 1 - 1e-12)) if structure.free else np.arcsinh(length)
        values["slant"] = white / length * np.minimum(slant, LONGEST_SLANT)
    return values
