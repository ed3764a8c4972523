"""The components' laws in some of the columns."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, log_sum_exp, take
from bayesmix.data.rows import Rows
from bayesmix.families.base import Family
from bayesmix.kernels.linalg.dense import cholesky, inverse
from bayesmix.model.likelihood import Likelihood
from bayesmix.schema.parameters import continuous_part
from bayesmix.schema.scales import Dense, LowRank, scale_of, with_scale

# of the t law that other columns are integrated with, where there is no formula
POINTS = 512
ORDER = 3
SIMULATED_ROWS = 20_000  # of a component, where its distribution function has no formula either
NODE_UNIT = 0.02  # in widths: the nodes are evenly spaced this near the middle, and geometrically beyond
FAR_LOC = 5  # widths from the centre


def apart(params: Params) -> Params:
    """Return each component of a batch (S, K) as a mixture by itself, (S K, 1), of the continuous columns."""
    count = params["weight"].size
    flat = {
        name: value.reshape(count, 1, *value.shape[2:]) for name, value in continuous_part(params).items()
    }
    return flat | {"weight": np.ones_like(flat["weight"])}


def _dropped(params: Params, columns: list[int]) -> Params:
    scale = scale_of(params)
    kept = (
        LowRank(scale.uniqueness[..., columns], scale.loadings[..., columns, :])
        if isinstance(scale, LowRank)
        else Dense(scale.scale[..., columns, :][..., columns])
    )
    return with_scale(params, kept) | {
        name: params[name][:, :, columns] for name in ("loc", "skew") if name in params
    }


def _integrated(family: Family, one: Params, columns: list[int], points: Array) -> Array:
    """Integrate by quasi-random points about the other columns' regression on these."""
    from scipy import stats  # slow to import

    spread = family.spread(one).matrix[0, 0]
    centre = family.centre(one)[0, 0]
    others = np.setdiff1d(np.arange(len(centre)), columns)
    precision = inverse(spread[np.ix_(columns, columns)])
    crossed = spread[np.ix_(others, columns)]
    root = cholesky(spread[np.ix_(others, others)] - crossed @ precision @ crossed.T)
    offset = points - centre[columns]
    levels = stats.qmc.Sobol(len(others) + 1, seed=0).random(POINTS)
    white = stats.norm.ppf(levels[:, 1:]) * np.sqrt(ORDER / stats.chi2.ppf(levels[:, :1], ORDER))
    widening = np.sqrt((ORDER + np.vecdot(offset @ precision, offset)) / (ORDER + len(columns)))
    rows = np.empty((len(points), len(centre)))
    terms = np.empty((POINTS, len(points)))
    rows[:, columns] = points
    for term, node in zip(terms, white):
        rows[:, others] = centre[others] + offset @ precision @ crossed.T + np.outer(widening, root @ node)
        term[:] = Likelihood(family).by_row(Rows(rows), one)[0][0]
    terms -= stats.multivariate_t(np.zeros(len(others)), df=ORDER).logpdf(white)[:, None]
    return log_sum_exp(terms) + np.log(np.diag(root)).sum() + len(others) * np.log(widening) - np.log(POINTS)


def has_formula(family: Family, params: Params, columns: list[int]) -> bool:
    return family.has_own_margins or len(columns) == params["loc"].shape[-1]


def marginal_log_densities(family: Family, params: Params, columns: list[int], points: Array) -> Array:
    """Return each component's log density (S, K, points) at points of these columns."""
    each = apart(params)
    if has_formula(family, params, columns):
        logs = Likelihood(family).pointwise(Rows(points), _dropped(each, columns))
    else:
        logs = np.array(
            [_integrated(family, take(each, [s]), columns, points) for s in range(len(each["weight"]))]
        )
    return logs.reshape(*params["weight"].shape, len(points))


def marginal_densities(family: Family, params: Params, columns: list[int], points: Array) -> Array:
    return np.exp(marginal_log_densities(family, params, columns, points))


def node_masses(family: Family, each: Params, steps: Array) -> tuple[Array, Array]:
    """Tabulate lone components of one column, as nodes (B, steps) and the probability about each.

    The nodes are at the sinh of the steps. They crowd about `loc`, where any edge or peak is, unless the bulk
    is far from that.
    """
    centre = family.centre(each)
    width = np.sqrt(family.spread(each).diagonal)
    middle = np.where(abs(centre - each["loc"]) < FAR_LOC * width, each["loc"], centre)
    unit = NODE_UNIT * width
    standard = with_scale(each, Dense((scale_of(each).diagonal / unit**2)[..., None]))
    standard["loc"] = (each["loc"] - middle) / unit
    if family.shift:
        standard["skew"] = each["skew"] / family.shift.along_features(unit)
    density = np.exp(Likelihood(family).pointwise(Rows(np.sinh(steps)[:, None]), standard))
    mass = np.nan_to_num(density) * np.cosh(steps)
    return middle[:, 0] + unit[:, 0] * np.sinh(steps), mass / mass.sum(axis=1, keepdims=True)


class Margins(NamedTuple):
    """The distribution functions of some laws of one column, under each of S draws."""

    x: Array  # (S, laws, nodes)
    below: Array  # the probability up to each node

    @classmethod
    def of(cls, family: Family, params: Params, j: int, steps: Array) -> Margins:
        """Tabulate the components' laws of column j."""
        shape = *params["weight"].shape, len(steps)
        if has_formula(family, params, [j]):
            x, mass = node_masses(family, apart(_dropped(params, [j])), steps)
            return cls(x.reshape(shape), (mass.cumsum(axis=1) - mass / 2).reshape(shape))
        levels = np.linspace(0, 1, len(steps))
        each = apart(params)
        x = np.empty((len(each["weight"]), len(steps)))
        for s in range(len(x)):  # with the same random numbers, which then add nothing to an interval
            rows = family.draw(take(each, (np.full(SIMULATED_ROWS, s), 0)), np.random.default_rng(0))
            x[s] = np.interp(levels, np.linspace(0, 1, SIMULATED_ROWS), np.sort(rows[:, j]))
        return cls(x.reshape(shape), np.broadcast_to(levels, shape))

    def with_uniform(self, low: float, high: float) -> Margins:
        """Add a law that is uniform between two values, and so a point mass if they are equal."""
        count, _, nodes = self.x.shape
        x = np.append(np.nextafter(low, -np.inf), np.linspace(low, high, nodes)[1:])
        added = x, np.linspace(0, 1, nodes)
        return Margins(*(np.hstack([own, np.tile(new, (count, 1, 1))]) for own, new in zip(self, added)))

    def _mixed(self, s: int, weight: Array, points: Array) -> Array:
        used = np.flatnonzero(weight)
        return weight[used] @ np.array([np.interp(points, self.x[s, k], self.below[s, k]) for k in used])

    def cdf(self, weights: Array, points: Array) -> Array:
        """Return the distribution function (S, points) of the laws' mixtures with these weights (S, laws)."""
        return np.array([self._mixed(s, weight, points) for s, weight in enumerate(weights)])

    def quantiles(self, weights: Array, levels: Array) -> Array:
        """Return the quantiles (S, levels) of the same."""
        found = np.empty((len(weights), len(levels)))
        for s, weight in enumerate(weights):
            first, *others = used = np.flatnonzero(weight)
            nodes = np.sort(self.x[s, used], axis=None) if others else self.x[s, first]
            found[s] = np.interp(
                levels, self._mixed(s, weight, nodes) if others else self.below[s, first], nodes
            )
        return found
