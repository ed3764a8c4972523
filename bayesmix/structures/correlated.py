"""Matrices as variances and correlations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, diagonal, outer
from bayesmix.kernels.linalg.dense import drawn_back, inverse, solve
from bayesmix.kernels.linalg.matrices import CORRELATE, uncorrelate
from bayesmix.schema.algebra import NUMPY, Algebra, batched, geometric_mean
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Values
from bayesmix.structures.diagonal import Diagonal, WithDiagonal


def vine(matrices: Array) -> Array:
    """Return canonical partial correlations r, as (1 + r)/2, in the order of the lower triangle's rows."""
    return batched(uncorrelate, matrices)[0]


def scoring_step(information: Array, score: Array, own: Array, shared: Array) -> Array:
    """Return Newton's step (S, K, m), where each component moves along `own` and all move along `shared`."""
    alone = own @ inverse(own.T @ information @ own) @ own.T
    left = np.eye(len(own)) - information @ alone
    pooled = (shared.T @ left @ information @ shared).sum(axis=1)
    together = (solve(pooled, (np.matvec(left, score) @ shared).sum(axis=1)) @ shared.T)[:, None]
    return together + np.matvec(alone, score - np.matvec(information, together))


@dataclass(frozen=True)
class Correlated(WithDiagonal):
    tied: bool  # the correlations

    @property
    def others(self) -> tuple[Variable, ...]:
        return (Variable.each("vine", ("pair",), "unit", self.tied),)

    @property
    def free(self) -> bool:
        return self._in_closed_form and not self.tied

    @property
    def _in_closed_form(self) -> bool:
        return self.diagonal == Diagonal(*("EE" if self.tied else "VV")) and not self.ties_loc

    @property
    def polish(self) -> int:
        return 0 if self._in_closed_form else 3

    def _variances(self, values: Values, xp: Any) -> Symbolic:
        return self.diagonal.compose(values, xp)

    def compose(self, values: Values, algebra: Algebra) -> Values:
        return {
            "scale": algebra.apply(CORRELATE, None, self._variances(values, algebra.xp), values["vine"])[0]
        }

    def _by_log_variance(self, values: Params, grad: Params) -> tuple[Array, Array]:
        """Return the gradient in the log variances, and that in `vine`."""
        variances = self._variances(values, np)
        grad_variance, grad_vine = batched(CORRELATE.pullback, variances, values["vine"], grad["scale"])
        return grad_variance * variances, grad_vine

    def pullback(self, values: Params, grad: Params) -> Params:
        grad_log, grad_vine = self._by_log_variance(values, grad)
        return self.diagonal.pullback(values, grad_log) | {"vine": grad_vine}

    def guess(self, moments: Moments, constants: Params) -> Params:
        parts = self.diagonal.fitted(moments.scatter.diagonal, moments, constants)
        scatter = moments.scatter
        if self.tied:
            scatter = scatter.in_units(self._variances(parts | constants, np) ** -0.5)
        return parts | {"vine": vine(moments.pooled_if(self.tied, scatter.scale))}

    def update(self, moments: Moments, values: Params) -> Params:
        """Take a step of Fisher scoring in the variances, and then one in the correlations."""
        if self._in_closed_form:
            return self.guess(moments, values)
        sd, correlation = self._standardised(values)
        step = scoring_step(
            *self._variance_score(moments, sd, correlation), *self.diagonal.directions(sd.shape[2])
        )
        return self._with_correlations(moments, values, sd * np.exp(_shortened(step)), correlation)

    def _standardised(self, values: Params) -> tuple[Array, Array]:
        sd = np.sqrt(self._variances(values, np))
        return sd, NUMPY.apply(CORRELATE, None, np.ones(sd.shape), values["vine"])[0]

    def _variance_score(self, moments: Moments, sd: Array, correlation: Array) -> tuple[Array, Array]:
        """Return the information and the score of log `sd`.

        Free correlations follow it, and tied ones stay.
        """
        scatter = moments.scatter.scale / outer(sd, sd)
        count = moments.rows[..., None]
        if self.tied:
            precision = inverse(correlation)
            information = np.eye(sd.shape[2]) + correlation * precision
            score = np.vecdot(precision, scatter) - 1
        else:
            information = 2 * inverse(correlation**2)
            score = np.matvec(information, diagonal(scatter) - 1) / 2
        return count[..., None] * information, count * score

    def _with_correlations(self, moments: Moments, values: Params, sd: Array, present: Array) -> Params:
        scatter = moments.scatter.scale / outer(sd, sd)
        if self.tied:  # each column's variances may be rescaled together, which makes the step exact
            target = moments.pooled(scatter)
            sd = sd * np.sqrt(diagonal(target))
        else:
            target = scatter - present * solve(present**2, diagonal(scatter) - 1)[..., None, :] @ present
            target = drawn_back(target, present)
        return self.diagonal.parts_of(sd**2, values) | {"vine": vine(target)}


def _shortened(step: Array, p: int | None = None) -> Array:
    """Shorten a step so that none of its first p entries, which are logarithms, moves by over 1/2."""
    return step / np.maximum(2 * np.abs(step[..., :p]).max(axis=(1, 2), keepdims=True), 1)


@dataclass(frozen=True)
class EqualDeterminant(Correlated):
    """Free matrices of one volume. The diagonal part is the variances over what the correlations take."""

    polish = 0

    def _variances(self, values: Values, xp: Any) -> Symbolic:
        return self.diagonal.compose(values, xp) / _correlations_volume(values, xp)

    def pullback(self, values: Params, grad: Params) -> Params:
        grad_log, grad_vine = self._by_log_variance(values, grad)
        x = values["vine"]
        grad_vine -= grad_log.mean(axis=-1, keepdims=True) * (1 - 2 * x) / (x * (1 - x))
        return self.diagonal.pullback(values, grad_log) | {"vine": grad_vine}

    def guess(self, moments: Moments, constants: Params) -> Params:
        parts = {"vine": vine(moments.scatter.scale)}
        target = moments.scatter.diagonal * _correlations_volume(constants | parts, np)
        return parts | self.diagonal.fitted(target, moments, constants)

    def update(self, moments: Moments, values: Params) -> Params:
        return self.guess(moments, values)


def _correlations_volume(values: Values, xp: Any) -> Symbolic:
    x = values["vine"]
    return xp.exp(xp.log(4 * x * (1 - x)).sum(axis=-1, keepdims=True) / values["unit"].shape[0])


@dataclass(frozen=True)
class Standardised(Correlated):
    """The components share ``loc / sqrt(variance)``. `location` is the `loc` of a typical component."""

    ties_loc = True
    invariant = False
    polish = 12

    @property
    def others(self) -> tuple[Variable, ...]:
        return *super().others, Variable("location", ("feature",), "real", True)

    def _stretch(self, values: Values, xp: Any) -> Symbolic:
        variances = self._variances(values, xp)
        return (variances / geometric_mean(xp, variances, -2)) ** 0.5

    def compose(self, values: Values, algebra: Algebra) -> Values:
        return super().compose(values, algebra) | {
            "loc": values["location"] * self._stretch(values, algebra.xp)
        }

    def pullback(self, values: Params, grad: Params) -> Params:
        grad_log, grad_vine = self._by_log_variance(values, grad)
        grad_location = grad["loc"] * self._stretch(values, np)
        pull = grad_location * values["location"] / 2
        grad_log += pull - pull.mean(axis=1, keepdims=True)
        return self.diagonal.pullback(values, grad_log) | {"vine": grad_vine, "location": grad_location}

    def guess(self, moments: Moments, constants: Params) -> Params:
        parts = super().guess(moments, constants)
        return parts | {"location": moments.pooled(moments.loc / self._stretch(constants | parts, np))}

    def update(self, moments: Moments, values: Params) -> Params:
        """The step is in log `sd` and the standardised mean together, for each moves `loc`."""
        sd, correlation = self._standardised(values)
        p = values["location"].shape[2]
        mean = values["location"] / geometric_mean(np, sd, 1)
        eye = np.eye(p)
        moves = np.concatenate(np.broadcast_arrays(mean[..., None] * eye, eye), axis=-1)
        pulled = (moments.rows * moments.precision)[..., None, None] * moves.mT @ inverse(correlation)
        information = pulled @ moves
        score = np.matvec(pulled, moments.loc / sd - mean)
        of_sd = self._variance_score(moments.about(mean * sd), sd, correlation)
        information[..., :p, :p] += of_sd[0]
        score[..., :p] += of_sd[1]
        own, shared = (np.pad(basis, ((0, p), (0, 0))) for basis in self.diagonal.directions(p))
        step = _shortened(scoring_step(information, score, own, np.hstack([shared, np.eye(2 * p, p, -p)])), p)
        # To first order `loc` is straight in the step, and that of a typical component is kept so.
        typical = step[..., :p].mean(axis=1, keepdims=True)
        location = geometric_mean(np, sd, 1) * (mean * (1 + typical) + step[..., p:])
        sd = sd * np.exp(step[..., :p])
        loc = location * sd / geometric_mean(np, sd, 1)
        return self._with_correlations(moments.about(loc), values, sd, correlation) | {"location": location}
