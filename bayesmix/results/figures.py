"""Draws as a table of estimates and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params
from bayesmix.posterior.diagnostics import convergence


def intervals(values: Array, prob: float) -> Params:
    """Return the median and, if there are draws, a central interval.

    Each is a draw, so infinite ones do no harm.
    """
    levels = {"estimate": 0.5} | (
        {"lower": (1 - prob) / 2, "upper": (1 + prob) / 2} if len(values) > 1 else {}
    )
    return dict(zip(levels, np.quantile(values, list(levels.values()), axis=0, method="inverted_cdf")))


def figures_table(index: pd.Index | None, values: Array, chains: int, prob: float) -> pd.DataFrame:
    """Summarise draws (S, quantities). `chains` is 0 if they are independent."""
    figures = {"estimate": np.median(values, axis=0)}
    if len(values) > 1:
        lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        figures |= {"sd": values.std(axis=0, ddof=1), "lower": lower, "upper": upper}
    if chains:
        figures |= convergence(values.reshape(chains, -1, values.shape[1]))
    return pd.DataFrame(figures, index)


def about_estimate(index: pd.Index | None, estimate: Array, draws: Array, prob: float) -> pd.DataFrame:
    """Do as `figures_table` does, with an estimate other than the median, which the interval then holds."""
    table = figures_table(index, draws, 0, prob)
    return table.assign(
        estimate=estimate,
        lower=np.minimum(table["lower"], estimate),
        upper=np.maximum(table["upper"], estimate),
    )


def in_given_order(keys: list[Any], names: list[str]) -> pd.MultiIndex:
    """Make an index with levels in order of appearance, so that pandas can slice it without a warning."""
    codes, levels = zip(*(pd.factorize(pd.Index(level)) for level in zip(*keys)))
    return pd.MultiIndex(levels, codes, names=names)
