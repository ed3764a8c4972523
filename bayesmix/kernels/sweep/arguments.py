"""What the sweep takes and returns, for n rows of p columns, K components and S sets of parameters.

The rows may come from M samples, and have r terms for the location and s for the gate.
The sweep mixes G >= K groups. Those past the components have no density but the rows' `offset`.
An input that does not apply is an empty array.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, reads


class Routines(NamedTuple):
    """The addresses of the code that is particular to a family, to a form of `scale` and to other parts."""

    prepare: int
    terms: int
    prepare_censored: int
    terms_censored: int
    factorise: int
    whiten: int
    add_squares: int
    unwhiten: int
    enter_sample: int  # this and the next three are 0 unless there are samples or terms for the gate
    tilt: int
    pull_gate: int
    leave_sample: int
    enter_items: int  # this and the next three are 0 unless there are discrete columns
    add_items: int
    pull_items: int
    leave_items: int
    rule: int  # of numerical integration: 0 for the usual one, and 1 for the finer
    low_rank: int  # 1 if `scale` is stored as a diagonal and loadings


class Data(NamedTuple):
    values: Array  # (n, p), NaN where missing
    weight: Array = np.empty(0)  # (n,)
    limits: Array = np.empty((0, 0))  # (2, p), past which cells are censored; needed for missing ones too
    offset: Array = np.empty((0, 0))  # (n, G) or (1, G), which is added to each group's log density
    design: Array = np.empty((0, 0))  # (n, r), in place of the constant 1
    row_loc: Array = np.empty((0, 0, 0))  # (n, K, p), which is added to each component's location
    gate_design: Array = np.empty((0, 0))  # (n, s), without a constant
    sample: Array = np.empty(0)  # (n,), numbers from 0
    items: Array = np.empty(
        (0, 0)
    )  # (n, J): discrete cells, as counts or as numbers of levels; NaN if missing
    item_slots: Array = np.empty((0, 0))  # (J, 6), contiguous, as `items.py` describes
    trait_nodes: Array = np.empty((0, 0))  # (Q, 1 + traits), contiguous: a log weight, and a point


class Parameters(NamedTuple):
    weight: Array  # (S, G)
    coefficients: Array  # (S, K, p, r)
    scale: Array  # (S, K, p, p), or of low rank (S, K, p, 1 + factors)
    delta: Array  # (S, K, p, q)
    shape: Array  # (S, K, shapes)
    gate_slope: Array = np.empty((0, 0, 0))  # (S, K, s), of the components' log odds
    shift: Array = np.empty((0, 0, 0, 0))  # (S, K, M, 1 + p): each sample's, of the log odds and the location
    item: Array = np.empty((0, 0, 0))  # (S, K, W): all that the discrete columns have, end to end


class ByRow(NamedTuple):
    """Arrays for the sweep to fill, with what is wanted for each row."""

    log_density: Array = np.empty((0, 0))  # (S, n)
    membership: Array = np.empty((0, 0, 0))  # (S, G, n); times the row's weight, the gradient in `offset`
    grad_loc: Array = np.empty((0, 0, 0))  # (n, K, p), weighted and added to; it needs a dense `scale`


class Sums(NamedTuple):
    """What a sweep returns. Every field adds over rows."""

    log_likelihood: Array  # (S,)
    counts: Array  # (S, G) expected numbers of rows
    grad_location: Array  # (S, K, p, r + q) gradient in the coefficients and Delta
    grad_scale: Array  # in the form of `scale`
    grad_shape: Array  # (S, K, shapes)
    latent: Array  # (S, K, r + q, r + q) sum of the conditional means of t t'/W, for t = (x, T)
    grad_log_weight: Array  # (S, G); without covariates, `counts`
    by_term: Array  # (S, K, 2, s): the gate's `SCORE` and `INFORMATION`, each times a term
    by_sample: Array  # (S, K, M or 1, p + 3), with the slots below
    by_item: Array  # (S, K, 2, W): the `SCORE` and the `INFORMATION` of each entry of `item`


# Slots of the covariates' sums. With each row's prior probability P and membership R, the gate's score is
# R - P and its information P (1 - P). The first p + 1 slots of a sample are the gradient in its `shift`.
SCORE = 0
INFORMATION = -1
PRECISION = -2  # the sum of the conditional means of 1/W


ROUTINES = types.NamedUniTuple(types.intp, len(Routines._fields), Routines)
DATA = types.NamedTuple([reads(ndim) for ndim in (2, 1, 2, 2, 2, 3, 2, 1, 2, 2, 2)], Data)
PARAMETERS = types.NamedTuple([reads(ndim) for ndim in (2, 4, 4, 4, 3, 3, 4, 3)], Parameters)
SUMS = types.NamedTuple([array(ndim) for ndim in (1, 2, 4, 4, 3, 4, 2, 4, 4, 4)], Sums)
BY_ROW = types.NamedTuple([array(ndim) for ndim in (2, 3, 3)], ByRow)
