"""The lower tail of a weighted sum of a fit's columns, which are returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, Seed, evenly, take
from bayesmix._utils.display import quote
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.families.shifts import BY_MIXING
from bayesmix.inference.runtime import generator
from bayesmix.model import point_masses
from bayesmix.model.simulation import simulate
from bayesmix.results.figures import Interval, intervals
from bayesmix.results.fit import Fit
from bayesmix.results.margins import apart, node_masses
from bayesmix.schema.scales import Dense, scale_of, with_scale

DRAWS = 400
SIMULATED_DRAWS = 100
SIMULATED_ROWS = 4_000_000  # over all the draws
MIN_IN_TAIL = 100  # simulated rows
STEPS = np.linspace(-34, 34, 16_001)  # a component's density is integrated over the sinh of these


@dataclass(frozen=True, kw_only=True)
class Risk(Interval):
    """A loss, in the data's units. From a posterior it is the median, with a central interval."""

    alpha: float


def _portfolio(table: Table, weights: Any) -> Array:
    if not table.p:
        raise InputError("A portfolio holds continuous columns, and this fit has none.")
    if weights is None:
        return np.full(table.p, 1 / table.p)
    if isinstance(weights, Mapping | pd.Series):
        if unknown := [name for name in weights.keys() if name not in table.columns]:  # noqa: SIM118
            raise InputError(
                f"weights names the column {quote(unknown)}, which the fit lacks as a continuous one."
            )
        weights = [weights.get(name, 0) for name in table.columns]
    try:
        found = np.atleast_1d(np.array(weights, dtype=float))
    except TypeError, ValueError:
        found = np.empty(0)
    if found.shape != (table.p,) or not np.isfinite(found).all() or not found.any():
        raise InputError(f"weights must be {table.p} finite numbers, one for each column, and not all 0.")
    return found


def _by_integration(fit: Fit, draws: Params, portfolio: Array, alpha: float) -> Array:
    """One draw's portfolio follows a mixture of the same family, in one dimension."""
    family = fit.problem.family
    each = apart(draws)
    variance = (portfolio @ scale_of(each).times(portfolio[:, None]))[..., None]
    each = with_scale(each, Dense(variance)) | {
        name: np.tensordot(each[name], portfolio, (2, 0))[:, :, None]
        for name in ("loc", "skew")
        if name in each
    }
    x, mass = node_masses(family, each, STEPS)
    rest = point_masses.continuous_share(draws)[0]
    shares = point_masses.shares(draws)[0]
    points = fit.problem.table.heap_rows @ portfolio
    mass *= rest * draws["weight"][0, :, None]
    unit = np.diff(x).min(axis=1) / (STEPS[1] - STEPS[0])
    below, sum_below = (np.cumsum(terms, axis=1) - terms / 2 for terms in (mass, mass * x))

    def total(sums: Array, point: float) -> float:
        return sum(float(np.interp(point, own, running)) for own, running in zip(x, sums))

    def excess(point: float) -> float:
        return total(below, point) + float(shares @ (points <= point)) - alpha

    # The quantile lies among the point masses and the components' own quantiles.
    levels = alpha, min(alpha / rest, 1.0)
    near = [
        np.interp(level * running[-1], running, own) for own, running in zip(x, below) for level in levels
    ]
    near.extend(points)
    quantile = brentq(
        excess, min(near) - unit.max(), max(near) + unit.max(), xtol=1e-9 * unit.min(), maxiter=1000
    )
    past = (
        quantile * total(below, quantile)
        - total(sum_below, quantile)
        + shares @ np.maximum(quantile - points, 0)
    )
    return np.array([-quantile, past / alpha - quantile])


def _by_simulation(
    fit: Fit, draws: Params, portfolio: Array, alpha: float, count: int, rng: np.random.Generator
) -> Array:
    returns = np.concatenate(
        [
            fit.table.in_given_units(simulate(fit.problem, draws, 20_000, rng).values) @ portfolio
            for _ in range(count // 20_000)
        ]
    )
    quantile = np.quantile(returns, alpha)
    return np.array([-quantile, np.maximum(quantile - returns, 0).mean() / alpha - quantile])


def _has_no_mean(fit: Fit, draws: Params, portfolio: Array) -> Array:
    """Tell whether each draw's losses have a tail that falls no faster than Cauchy's."""
    if not fit.problem.family.heavy_tailed:
        return np.zeros(len(draws["weight"]), dtype=bool)
    if any(each.explodes(holding) for each, holding in zip(fit.table.column_transforms, portfolio)):
        return np.ones(len(draws["weight"]), dtype=bool)
    if fit.problem.family.shift is BY_MIXING:
        return ((draws["df"] <= 2) & (draws["skew"] @ portfolio < 0)).any(axis=1)
    return (draws["df"] <= 1).any(axis=1)


def _tail(fit: Fit, weights: Any, alpha: float, prob: float, seed: Seed) -> tuple[Risk, ...]:
    if not isinstance(fit, Fit):
        raise InputError(f"Give a fit of the returns, not {type(fit).__name__}.")
    check_between("alpha", alpha, 0, 0.5)
    check_between("prob", prob, 0, 1)
    fit = fit.averaged
    family = fit.problem.family
    table = fit.problem.table
    rng = generator(seed)
    portfolio = _portfolio(table, weights)
    closed = table.p == 1 or (family.most_shifts <= 1 and family.has_own_margins)
    exact = closed and not (
        fit.problem.gate.n_outside or table.rows.limited or table.coding or table.transforms
    )
    count = min(DRAWS if exact else SIMULATED_DRAWS, len(fit.draws["weight"]))
    draws = evenly(fit.draws, count)
    rows = min(SIMULATED_ROWS // count, 1_000_000)
    if not exact and alpha * rows < MIN_IN_TAIL:
        raise InputError(
            f"The risk of this fit is simulated, so alpha must be at least {MIN_IN_TAIL / rows:g}."
        )
    each = (take(draws, [draw]) for draw in range(count))
    figures = np.array(
        [
            _by_integration(fit, one, portfolio, alpha)
            if exact
            else _by_simulation(fit, one, portfolio, alpha, rows, rng)
            for one in each
        ]
    )
    figures[_has_no_mean(fit, draws, portfolio), 1] = np.inf
    return tuple(Risk(*map(float, intervals(column, prob).values()), alpha=alpha) for column in figures.T)


def value_at_risk(
    fit: Fit, weights: Any = None, alpha: float = 0.01, *, prob: float = 0.9, seed: Seed = 0
) -> Risk:
    """Return the loss that the portfolio exceeds with probability `alpha`.

    Parameters
    ----------
    weights
        The holding of each column: numbers in order, or a dict or Series by name. By default, 1/p of each.
    prob
        Of the credible interval.
    seed
        For the fits whose risk is simulated.

    Returns
    -------
    Risk
        Its `estimate`, and from a posterior the ends `lower` and `upper` of the interval.
    """
    return _tail(fit, weights, alpha, prob, seed)[0]


def expected_shortfall(
    fit: Fit, weights: Any = None, alpha: float = 0.01, *, prob: float = 0.9, seed: Seed = 0
) -> Risk:
    """Return the mean of the losses past `value_at_risk`, whose arguments it takes. It may be infinite."""
    return _tail(fit, weights, alpha, prob, seed)[1]
