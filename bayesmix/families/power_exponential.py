"""The power exponential family, whose density falls as ``exp(-d^power / 2)`` in the squared distance d.

A power of 1 is the normal. Below it the tails are heavier, and above it lighter. Its margins are not of the
family.
"""

import math
from typing import Any

import numpy as np

from bayesmix._backend.lanes import Pointer, get, maximum, minimum, put
from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.families.base import INSTEAD, Family, Shape
from bayesmix.families.mixing import Gamma
from bayesmix.families.source import Source
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.special.elementary import LOG_2, digamma, exp, log
from bayesmix.kernels.sweep.component import DISTANCE, LOG_DENSITY, PRECISION, PREPARE, SCORE, TERMS
from bayesmix.schema.laws import LogNormal
from bayesmix.schema.scales import scale_of


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    power = shape[0]
    a = p / (2 * shape[0])
    constant = math.lgamma(1 + p / 2) - p / 2 * math.log(math.pi) - math.lgamma(1 + a) - a * LOG_2
    put(constants, (power, constant, a / power * (digamma(1 + a) + LOG_2)))


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    power, constant, constant_slope = get(constants, 3)
    distance = maximum(row[DISTANCE], 1e-200)
    log_distance = log(distance)
    fall = 0.5 * exp(minimum(power * log_distance, 500.0))
    row[LOG_DENSITY] = constant - fall
    row[SCORE] = constant_slope - fall * log_distance
    row[PRECISION] = 2 * power * fall / distance


def construct(params: dict[str, Symbolic], source: Source) -> Symbolic:
    """Draw a uniform direction, at a distance for which ``d^power`` is a gamma variable."""
    noise = source.noise()
    power = params["power"]
    distance = source.draw(Gamma(source.p / (2 * power), 0.5)) ** (1 / power[..., None])
    return params["loc"] + noise * (distance / (noise * source.solve(noise)).sum(axis=-1)[..., None]) ** 0.5


def moments(params: Params) -> tuple[Array, Array]:
    from scipy.special import poch  # slow to import

    p = params["loc"].shape[-1]
    power = params["power"][..., None]
    return params["loc"], 2 ** (1 / power) * poch(p / (2 * power), 1 / power) / p * scale_of(params).diagonal


def sizes(_: Any, p: Symbolic, power: Symbolic) -> tuple[Symbolic, Symbolic, Symbolic]:
    """Return as W's size a typical squared distance, over p."""
    return 0.0, 0.0, (p / power) ** (1 / power) / p


def _information(p: int, power: Array) -> Array:
    return 1 + p / (2 * power) * np.log1p(p / power) ** 2


POWER_EXPONENTIAL = Family(
    "power_exponential",
    (prepare, terms),
    None,
    shapes=(Shape("power", LogNormal(0, 0.5), (0.6, 0.8, 1.2), (0.25, 10), _information),),
    sizes=sizes,
    peaked=True,
    construct=construct,
    own_moments=moments,
    contains=("normal",),
    lacks=tuple(INSTEAD),
)
