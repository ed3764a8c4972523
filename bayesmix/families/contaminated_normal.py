"""The contaminated normal family: W is ``1 + inflation`` with probability `contamination`, and else 1."""

import math
from typing import NamedTuple

import numpy as np

from bayesmix._backend.lanes import Lanes, Pointer, after, get, maximum, put, stack_lanes, where
from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.families.base import Family, Shape
from bayesmix.families.mixing import Bernoulli
from bayesmix.families.source import Source
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.orthant import truncated
from bayesmix.kernels.orthant.lattice import MOST, SQUARE
from bayesmix.kernels.special.elementary import LOG_2PI, exp, log
from bayesmix.kernels.sweep.component import (
    CENSORED,
    DISTANCE,
    LOG_DENSITY,
    MIN_SCORES,
    PRECISION,
    PREPARE,
    SCORE,
    SHIFT,
    TERMS,
    call_prepare,
    call_terms,
)
from bayesmix.schema.laws import Beta, LogNormal

HEAD = 6
SLOTS = MIN_SCORES + SHIFT + 2 * MOST + SQUARE
normal_prepare = truncated.prepare_normal.by_name
normal_terms = truncated.terms.by_name


@inline
def _prepare(constants: Pointer, plain: float, q: int, shape: Pointer) -> None:
    share = shape[0]
    w = 1 + shape[1]
    put(constants, (plain, share, 1 / w, math.log1p(-share), math.log(share) - plain / 2 * math.log(w), q))


@inline
def _mix(row: Pointer, constants: Pointer, good: Lanes, bad: Lanes, bad_distance: Lanes) -> Lanes:
    """Mix the standard normal's log densities at the row and at the row over sqrt(W). Returns P(bad)."""
    plain, share, per_w, log_good, log_bad = get(constants, 5)
    good = good + log_good
    bad = bad + log_bad
    odds = exp(-abs(good - bad))
    chance = where(bad > good, 1.0, odds) / (1.0 + odds)
    row[LOG_DENSITY] = maximum(good, bad) + log(1.0 + odds)
    row[SCORE] = (chance - share) * (1 / (share * (1 - share)))
    row[SCORE - 1] = chance * (bad_distance - plain) * (per_w / 2)
    row[PRECISION] = 1.0 + chance * (per_w - 1)
    return chance


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    _prepare(constants, float(p), q, shape)


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    constant = -constants[0] / 2 * LOG_2PI
    shrunk = constants[2] * row[DISTANCE]
    _mix(row, constants, constant - 0.5 * row[DISTANCE], constant - 0.5 * shrunk, shrunk)


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    _prepare(constants, p - shape[CENSORED], q, shape)
    call_prepare(normal_prepare(), (after(constants, HEAD), p, q, shape, gram))


@routine(TERMS)
def terms_censored(row: Pointer, constants: Pointer) -> None:
    q = int(constants[5])
    per_root = math.sqrt(constants[2])
    bad = after(stack_lanes(SLOTS), MIN_SCORES)
    distance = bad[DISTANCE] = constants[2] * row[DISTANCE]
    for i in range(q):
        bad[SHIFT + q + i] = per_root * row[SHIFT + q + i]
    call_terms(normal_terms(), (row, after(constants, HEAD)))
    call_terms(normal_terms(), (bad, after(constants, HEAD)))
    for i in range(q):
        distance -= bad[SHIFT + q + i] * bad[SHIFT + i]
    chance = _mix(row, constants, row[LOG_DENSITY], bad[LOG_DENSITY], distance)
    for i in range(q):
        row[SHIFT + i] += chance * (per_root * bad[SHIFT + i] - row[SHIFT + i])
    for slot in range(SHIFT + 2 * q, SHIFT + q * (2 + q)):
        row[slot] += chance * (bad[slot] - row[slot])


class TwoPoints(NamedTuple):
    contamination: Array
    inflation: Array

    def given(self, p: Array, distance: Array, _: Array | None) -> TwoPoints:
        w = 1 + self.inflation
        good_odds = np.exp((p * np.log(w) - distance * self.inflation / w) / 2) * (1 / self.contamination - 1)
        return TwoPoints(1 / (1 + good_odds), self.inflation)

    def moment(self, power: float) -> Array:
        return 1 + self.contamination * ((1 + self.inflation) ** power - 1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return 1 + self.inflation * Bernoulli(self.contamination).draw(rng, size)


def construct(params: dict[str, Symbolic], source: Source) -> Symbolic:
    mixing = 1 + params["inflation"][..., None] * source.draw(Bernoulli(params["contamination"]))
    return params["loc"] + mixing**0.5 * source.noise()


def _share_information(p: int, contamination: Array, inflation: Array) -> Array:
    return contamination * (1 - contamination)


def _inflation_information(p: int, contamination: Array, inflation: Array) -> Array:
    return contamination * p / 2 * (inflation / (1 + inflation)) ** 2


CONTAMINATED_NORMAL = Family(
    "contaminated_normal",
    (prepare, terms),
    (prepare_censored, terms_censored),
    shapes=(
        Shape("contamination", Beta(2, 12), (0.03, 0.1, 0.25), (1e-4, 0.5), _share_information),
        Shape("inflation", LogNormal(2, 1), (2, 5, 15), (0.01, 1e4), _inflation_information),
    ),
    mixing=TwoPoints,
    construct=construct,
    contains=("normal",),
    lacks=("latent=True",),
)
