"""Draws of all that a row leaves unseen, given its component: W, |U|, and its missing and censored cells."""

from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, outer, take
from bayesmix.families.base import Family
from bayesmix.families.mixing import InverseGamma
from bayesmix.families.shifts import BY_MIXING
from bayesmix.families.truncated_normal import TruncatedNormal
from bayesmix.kernels.linalg.dense import cholesky, inverse, whitener

GIBBS_STEPS = 30  # only for censored cells outside the normal and t kinds; every other draw is exact


class LatentDraws(NamedTuple):
    mixing: Array  # W (n,)
    half_normal: Array  # |U| (n, q)
    rows: Array  # (n, p), completed


def _cut_normal(
    z: Array, a: Array, own: int, law: Any, plain: Array, rng: np.random.Generator, threshold: Any = 0.0
) -> tuple[Array, Array]:
    """Return W, and ``T/sqrt(W)`` for a T whose first `own` entries are half-normal and the rest flat.

    Those entries start at minus the `threshold`.
    """
    prior = np.arange(a.shape[2]) < own
    covariance = inverse(np.diag(prior) + a.mT @ a)
    mean = np.matvec(covariance, np.vecmat(z, a))
    factor = cholesky(covariance)
    below = np.multiply.outer(threshold, prior)
    if law is None:
        normal = TruncatedNormal(mean + below, factor, None).draw(rng)[1]
        return np.ones(len(z)), mean - np.matvec(factor, normal)
    residual = z - np.matvec(a, mean)
    alpha, beta = law.given(plain, np.vecdot(residual, residual) + np.vecdot(mean, mean * prior), None)
    unit = np.sqrt(2 * beta)[:, None]  # as W = 2 beta / r^2, for r ~ chi(2 alpha)
    radius, normal = TruncatedNormal((mean + below) / unit, factor, np.maximum(2 * alpha, 1)).draw(rng)
    return 2 * beta / radius**2, radius[:, None] * mean / unit - np.matvec(factor, normal)


def _draw_alike(
    family: Family, rows: Array, side: Array, params: Params, rng: np.random.Generator
) -> LatentDraws:
    """Draw the latents of rows that have equally many censored cells, which stand at their limits."""
    n, p = rows.shape
    present = ~np.isnan(rows)
    censored = int(np.count_nonzero(side[0]))
    # A missing cell becomes an independent one that is exactly at its mean.
    white = whitener(np.where(outer(present, present), params["scale"], np.eye(p))) * present[:, None, :]
    depths = np.eye(p)[np.nonzero(side)[1].reshape(n, censored)].mT * side[..., None]
    z = np.matvec(white, np.nan_to_num(rows - params["loc"]))
    a = white @ family.skew_matrix(params)
    b = white @ depths
    law = family.mixing_law(params)
    count = present.sum(axis=1)
    half_normal = np.empty((n, 0))
    depth = np.zeros((n, censored))

    if law and (family.shift is BY_MIXING or not isinstance(law, InverseGamma)):
        for _ in range(GIBBS_STEPS if censored else 1):
            seen = z - np.matvec(b, depth)
            mixing = law.given(count, np.vecdot(seen, seen), (a**2).sum(axis=(1, 2))).draw(rng, (n,))
            root = np.sqrt(mixing)[:, None]
            depth = (
                root * _cut_normal(z / root - root * a.sum(axis=2), b, 0, None, count, rng)[1]
                if censored
                else depth
            )
    elif a.shape[2] + censored:
        threshold = family.shift.threshold(params) if family.shift else 0.0
        both = np.concatenate([a, b], axis=2)
        mixing, cut = _cut_normal(z, both, a.shape[2], law, count - censored, rng, threshold)
        half_normal = cut[:, : a.shape[2]]
        depth = cut[:, a.shape[2] :] * np.sqrt(mixing)[:, None]
    else:
        mixing = law.given(count, np.vecdot(z, z), None).draw(rng, (n,)) if law else np.ones(n)

    rows = rows - np.matvec(depths, depth)
    if not present.all():  # a draw of the whole row, moved to agree with the cells that are known
        noise = np.matvec(cholesky(params["scale"]), rng.normal(size=(n, p)))
        fresh = family.compose(params, mixing[:, None], half_normal, noise)
        pull = np.matvec(params["scale"], np.vecmat(np.matvec(white, np.nan_to_num(rows - fresh)), white))
        rows = np.where(present, rows, fresh + pull)
    return LatentDraws(mixing, half_normal, rows)


def draw_latents(
    family: Family, rows: Array, side: Array, params: Params, rng: np.random.Generator
) -> LatentDraws:
    """Draw the latents of rows (n, p) that each have one component's parameters.

    `side` is as in `data.rows.Rows`.
    """
    n, p = rows.shape
    censored = np.count_nonzero(side, axis=1)
    q = min(family.most_shifts, p) if family.shift and family.shift.has_half_normal else 0
    unseen = LatentDraws(np.empty(n), np.empty((n, q)), np.empty((n, p)))
    for count in np.unique(censored):
        chosen = censored == count
        for whole, part in zip(
            unseen, _draw_alike(family, rows[chosen], side[chosen], take(params, chosen), rng)
        ):
            whole[chosen] = part
    return unseen
