"""The sampler's variables, and their map to the parameters.

`loc`, `scale` and `skew` trade off along a curved ridge, while a cluster's centre and spread are well
determined. So the priors are stated on those, and on a `slant` without units.
"""

import numpy as np

from bayesmix._utils.arrays import Params, Symbolic
from bayesmix.families.base import Family
from bayesmix.schema.algebra import NUMPY, Algebra
from bayesmix.schema.parameters import carried
from bayesmix.schema.scales import Dense, LowRank, Scale, scale_of

LONGEST_SLANT = 2.5  # of a start: the likelihood is flat beyond, and the prior has little there


def assemble(
    family: Family, centred: bool, values: dict[str, Symbolic], matrix: Scale, algebra: Algebra = NUMPY
) -> dict[str, Symbolic]:
    """Return the parameters, from the variables and the structure's matrices, which are `spread` if
    `centred`.

    `values` hold `loc` if the structure ties it, and else `centre`.
    """
    position = values["loc" if "loc" in values else "centre"]
    skew = {}
    mean, variance, size = family.size_arrays(values, position.shape[-1], algebra.xp)
    if shift := family.shift:
        if isinstance(matrix, LowRank):  # to whiten would cost p cubed
            direction = shift.along_features(matrix.diagonal**0.5) * algebra.xp.sinh(values["slant"])
        else:
            rest, direction = shift.split(algebra, centred, matrix.scale, values["slant"])
            matrix = Dense(rest)
        skew["skew"] = direction * shift.along_features(
            ((1 if centred else size) / variance)[..., None] ** 0.5
        )
        position = values.get("loc", position - mean[..., None] * shift.total(skew["skew"]))
    scale = matrix.scaled(1 / size) if centred and family.sized else matrix
    located = {"weight": values["weight"], "loc": position}
    return located | scale._asdict() | carried(values) | skew | family.shape_values(values)


def centred_form(family: Family, centred: bool, params: Params, longest: float) -> tuple[Params, Scale]:
    """Invert `assemble`, but for a slant that is cut to `longest`."""
    values = {"weight": params["weight"], "centre": family.centre(params)} | carried(params)
    values |= family.shape_values(params)
    _, variance, size = family.size_arrays(params)
    matrix = scale_of(params).scaled(size) if centred else scale_of(params)
    if not (shift := family.shift):
        return values, matrix
    direction = params["skew"] * shift.along_features(np.sqrt(variance / (1 if centred else size))[..., None])
    if isinstance(matrix, LowRank):
        slant = np.arcsinh(direction / shift.along_features(np.sqrt(matrix.diagonal)))
        return values | {"slant": np.clip(slant, -longest, longest)}, matrix
    whole, slant = shift.slant_of(centred, matrix.scale, direction, longest)
    return values | {"slant": slant}, Dense(whole)
