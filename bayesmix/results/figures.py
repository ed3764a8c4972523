"""Draws as a table of estimates and intervals."""

import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params
from bayesmix.posterior.diagnostics import convergence


@dataclass(frozen=True)
class Interval:
    """An `estimate`, and the ends `lower` and `upper` of its interval if it has one.

    It prints as all three, and ``float`` gives the estimate.
    """

    estimate: float
    lower: float | None = None
    upper: float | None = None
    form: str = field(default=".4g", kw_only=True, repr=False, compare=False)

    def __float__(self) -> float:
        return self.estimate

    def __format__(self, form: str) -> str:
        form = form or self.form
        ends = "" if self.lower is None else f" [{self.lower:{form}}, {self.upper:{form}}]"
        return f"{self.estimate:{form}}{ends}"

    def __str__(self) -> str:
        return format(self)


def number_form(precision: float) -> str:
    """Return the format that shows a number to about a hundredth of `precision`."""
    decimals = 2 - np.floor(np.log10(precision)) if precision > 0 else np.inf
    return f"z.{max(decimals, 0):.0f}f" if -4 < decimals < 7 else ".4g"


def intervals(values: Array, prob: float) -> Params:
    """Return the median and, if there are draws, a central interval.

    Each is a draw, so infinite ones do no harm.
    """
    levels = {"estimate": 0.5} | (
        {"lower": (1 - prob) / 2, "upper": (1 + prob) / 2} if len(values) > 1 else {}
    )
    return dict(zip(levels, np.quantile(values, list(levels.values()), axis=0, method="inverted_cdf")))


def figures_table(index: pd.Index | None, values: Array, chains: int, prob: float) -> pd.DataFrame:
    """Summarise draws (S, quantities), less any that are NaN. `chains` is 0 if they are independent."""
    plain = np.isfinite(values).all()
    quantile: Any = np.quantile if plain else partial(np.nanquantile, method="inverted_cdf")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a column with no number
        lower, median, upper = quantile(values, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
        spread = {"sd": np.nanstd(values, axis=0, ddof=1), "lower": lower, "upper": upper}
    figures = {"estimate": median} | (spread if len(values) > 1 else {})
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
