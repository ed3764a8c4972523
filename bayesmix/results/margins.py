"""The components' densities in some of the columns."""

import numpy as np

from bayesmix._utils.arrays import Array, Params, log_sum_exp, take
from bayesmix.data.rows import Rows
from bayesmix.families.base import Family
from bayesmix.kernels.linalg.dense import cholesky, inverse
from bayesmix.model.likelihood import Likelihood
from bayesmix.schema.parameters import by_component
from bayesmix.schema.scales import Dense, LowRank, scale_of, with_scale

# of the t law that other columns are integrated with, where there is no formula
POINTS = 512
ORDER = 3


def apart(params: Params) -> Params:
    """Return each component of a batch (S, K) as a mixture by itself, (S K, 1)."""
    flat = {name: value.reshape(-1, 1, *value.shape[2:]) for name, value in by_component(params).items()}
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
    return "missing cells" not in family.lacks or len(columns) == params["loc"].shape[-1]


def marginal_densities(family: Family, params: Params, columns: list[int], points: Array) -> Array:
    """Return each component's density (S, K, points) at points of these columns."""
    each = apart(params)
    if has_formula(family, params, columns):
        logs = Likelihood(family).pointwise(Rows(points), _dropped(each, columns))
    else:
        logs = np.array(
            [_integrated(family, take(each, [s]), columns, points) for s in range(len(each["weight"]))]
        )
    return np.exp(logs).reshape(*params["weight"].shape, len(points))
