"""The sampler's variables, and their map to the parameters.

`loc`, `scale` and `skew` trade off along a curved ridge, while a cluster's centre and spread are well
determined. So the priors are stated on those, and on a `slant` without units.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmix.arrays import Array, Params, Symbolic, shared
from bayesmix.families.base import Family
from bayesmix.kernels.maps import Map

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
    params |= shared(values)
    if not family.shift:
        return params | shapes
    mean, variance, size = (xp.expand_dims(value, -1) for value in family.sizes(xp, **shapes))
    rest, lean = apply(family.shift.lean, centred, matrix, values["slant"])
    skew = lean * ((1 if centred else size) / variance) ** 0.5
    scale = rest / size[..., None] if centred else matrix
    return params | {"loc": values["centre"] - mean * skew, "scale": scale, "skew": skew} | shapes


def _apply_to_batch(function: Map, setting: bool, matrix: Array, vector: Array) -> tuple[Array, ...]:
    p = vector.shape[-1]
    rest, lean = function.forward(setting, matrix.reshape(-1, p, p), vector.reshape(-1, p))
    return rest.reshape(matrix.shape), lean.reshape(vector.shape)


def uncentred(family: Family, centred: bool, values: Params, matrix: Array) -> Params:
    """`assemble` for a batch of arrays."""
    return assemble(family, centred, values, matrix, np, _apply_to_batch)


def centred_form(family: Family, centred: bool, params: Params, longest: float) -> tuple[Params, Array]:
    """The inverse of `uncentred`, but for a slant that is cut to `longest`."""
    values = (
        {"weight": params["weight"], "centre": family.centre(params)}
        | shared(params)
        | family.shape_values(params)
    )
    if not family.shift:
        return values, params["scale"]
    _, variance, size = (value[..., None] for value in family.size_arrays(params))
    rest = params["scale"] * size[..., None] if centred else params["scale"]
    lean = params["skew"] * np.sqrt(variance / (1 if centred else size))
    matrix, slant = family.shift.unlean(centred, rest, lean, longest)
    return values | {"slant": slant}, matrix
