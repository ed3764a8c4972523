"""The law `PooledWishart` for PyMC, over the spreads' variances and partial correlations.

The shared matrix is integrated out. The two variables are parts of one draw of the matrices, and their joint
density is stated with the second.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc import SymbolicRandomVariable
from pymc.logprob.transforms import LogOddsTransform, LogTransform

from bayesmix._backend.pymc import register_log_density, register_support_point, register_transform
from bayesmix._utils.arrays import Symbolic
from bayesmix.kernels.linalg.matrices import CORRELATE
from bayesmix.kernels.linalg.pooling import POOLED_LOG_DET, SHARED_EXCESS
from bayesmix.pymc.ops import apply

STRENGTH_RANGE = 1e-9, 1e9  # past which the density is lost in rounding error, and would trap a chain


def _bartlett(df: Symbolic, count: Symbolic, p: Symbolic) -> Symbolic:
    """Draw the lower Cholesky factors (count, p, p) of standard Wishart matrices."""
    diagonal = pm.ChiSquared.dist(df - pt.arange(p), shape=(count, p))
    below = pm.Normal.dist(shape=(count, p, p)) * pt.tri(p, k=-1)
    return below + pt.sqrt(diagonal)[..., None] * pt.eye(p)


def _draw_factors(strength: Symbolic, typical: Symbolic) -> Symbolic:
    """Draw the spreads' Cholesky factors (K, p, p). `typical` is (K, p)."""
    count, p = typical.shape
    df = p - 1 + strength
    shared_df = p + SHARED_EXCESS
    shared = pt.sqrt(typical[0] * df / shared_df)[:, None] * _bartlett(shared_df, 1, p)
    of_precision = _bartlett(df, count, p).mT[:, ::-1, ::-1]
    return shared @ pt.linalg.inv(of_precision)


def _log_multigamma(half_df: Symbolic, p: Symbolic) -> Symbolic:
    return p * (p - 1) / 4 * np.log(np.pi) + pt.gammaln(half_df - pt.arange(p) / 2).sum()


def _log_density(variance: Symbolic, vine: Symbolic, strength: Symbolic, typical: Symbolic) -> Symbolic:
    count, p = variance.shape.astype("float64")
    df = p - 1 + pt.clip(strength, *STRENGTH_RANGE)
    shared_df = p + SHARED_EXCESS
    total_df = shared_df + count * df
    rate = shared_df / (df * typical[0])
    (matrices,) = apply(CORRELATE, None, variance, vine)
    (log_det,) = apply(POOLED_LOG_DET, None, matrices, rate)
    constant = _log_multigamma(total_df / 2, p) - _log_multigamma(shared_df / 2, p)
    constant += shared_df / 2 * pt.log(rate).sum() - count * _log_multigamma(df / 2, p)
    # The powers join each matrix's determinant to the Jacobian of its coordinates.
    pair = pt.arange(vine.shape[1])
    row = pt.floor((1 + pt.sqrt(1.0 + 8 * pair)) / 2)
    column = pair - row * (row - 1) / 2
    of_vine = np.log(2) - (df + column + 3) / 2 * pt.log(4 * vine * (1 - vine))
    return constant - total_df / 2 * log_det[0] - (df / 2 + 1) * pt.log(variance).sum() + of_vine.sum()


class VarianceRV(SymbolicRandomVariable):
    extended_signature = "(k,p,p),(k,p)->(k,p)"
    _print_name = ("PooledWishart", r"\operatorname{PooledWishart}")


class VineRV(SymbolicRandomVariable):
    extended_signature = "(k,p,p),(k,p),(),(k,p),(k)->(k,m)"
    _print_name = VarianceRV._print_name


def _variance_of(factors: Symbolic, *_: Symbolic) -> Symbolic:
    return (factors**2).sum(axis=-1)


def _vine_of(factors: Symbolic, *_: Symbolic) -> Symbolic:
    left = (factors**2)[..., ::-1].cumsum(axis=-1)[..., ::-1]
    rows, columns = pt.tril_indices(factors.shape[-1], -1)
    return (1 + factors[:, rows, columns] / pt.sqrt(left[:, rows, columns])) / 2


def _declare(name: str, kind: Any, part: Any, dim: str, *inputs: Symbolic) -> Symbolic:
    inner = [each.type() for each in inputs]
    variable = kind(inputs=inner, outputs=[part(*inner)])(*inputs)
    return pm.modelcontext(None).register_rv(variable, name, dims=("component", dim))


def declare_spreads(strength: Symbolic, variance: Symbolic, volume: Symbolic) -> dict[str, Symbolic]:
    """Add `variance` and `vine` to the model in context, given parameters (K, p) and the volumes (K,)."""
    factors = pt.sqrt(volume)[:, None, None] * _draw_factors(strength[0, 0], variance)
    drawn = _declare("variance", VarianceRV, _variance_of, "feature", factors, variance)
    vine = _declare("vine", VineRV, _vine_of, "pair", factors, drawn, strength[0, 0], variance, volume)
    return {"variance": drawn, "vine": vine}


@register_log_density(VarianceRV)
def _variance_logp(_: VarianceRV, values: tuple[Symbolic], *__: Symbolic, **___: Any) -> Symbolic:
    return pt.switch((values[0] > 0).all(), np.float64(0), -np.inf)


@register_log_density(VineRV)
def _vine_logp(_: VineRV, values: tuple[Symbolic], __: Symbolic, *given: Symbolic, **___: Any) -> Symbolic:
    variance, strength, typical, volume = given
    log_jacobian = -variance.shape[1] * pt.log(volume).sum()
    return _log_density(variance / volume[:, None], values[0], strength, typical) + log_jacobian


@register_support_point(VarianceRV)
def _typical_variance(_: VarianceRV, __: Symbolic, ___: Symbolic, typical: Symbolic) -> Symbolic:
    return typical


@register_support_point(VineRV)
def _no_correlation(_: VineRV, __: Symbolic, *inputs: Symbolic) -> Symbolic:
    count, p = inputs[1].shape
    return pt.full((count, p * (p - 1) // 2), 0.5, dtype="float64")


class _JointLog(LogTransform):
    """A joint density is one number, and so must the Jacobian of its transform be."""

    def log_jac_det(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        return value.sum()


class _JointLogOdds(LogOddsTransform):
    def log_jac_det(self, value: Symbolic, *inputs: Symbolic) -> Symbolic:
        return super().log_jac_det(value, *inputs).sum()


register_transform(VarianceRV)(lambda *_: _JointLog())
register_transform(VineRV)(lambda *_: _JointLogOdds())
