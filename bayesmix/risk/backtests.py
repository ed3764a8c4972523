"""Tests of a Value-at-Risk against the returns that followed. `violated` has a boolean for each period."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError


class Test(NamedTuple):
    statistic: float  # a likelihood ratio
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int) -> Test:
        return cls(max(float(statistic), 0.0), float(chdtrc(df, max(statistic, 0))))


class Backtest(NamedTuple):
    periods: int
    violations: int
    exceeding_ratio: float
    kupiec: Test
    christoffersen: Test
    joint: Test

    def __str__(self) -> str:
        return (
            f"{self.violations} violations in {self.periods} periods, "
            f"{self.exceeding_ratio:.2f} times those expected. "
            f"p-values: Kupiec {self.kupiec.p_value:.3f}, Christoffersen {self.christoffersen.p_value:.3f}, "
            f"joint {self.joint.p_value:.3f}."
        )


def violations(returns: Any, value_at_risk: Any) -> Array:
    """Tell where the portfolio's loss exceeded the Value-at-Risk, which is one loss or one a period."""
    both_indexed = isinstance(returns, pd.Series) and isinstance(value_at_risk, pd.Series)
    if both_indexed and not returns.index.equals(value_at_risk.index):
        raise InputError("The returns and the Value-at-Risk must have the same index, in the same order.")
    try:
        returns = np.asarray(returns, dtype=float)
        limit = np.asarray(value_at_risk, dtype=float)
    except TypeError, ValueError:
        raise InputError("The returns and the Value-at-Risk must be numbers.") from None
    if returns.ndim != 1 or limit.shape not in ((), returns.shape):
        raise InputError(
            "Give the portfolio's return in each period, and one Value-at-Risk or one for each period; "
            f"the shapes are {returns.shape} and {limit.shape}."
        )
    if np.isnan(returns).any() or np.isnan(limit).any():
        raise InputError("A return or a Value-at-Risk is missing. Leave those periods out.")
    return -returns > limit


def _checked(violated: Any) -> Array:
    flags = np.asarray(violated)
    if flags.ndim != 1 or not len(flags) or pd.isna(flags).any() or not np.isin(flags, (0, 1)).all():
        raise InputError("Give True or False for each period, as bayesmix.risk.violations does.")
    return flags.astype(int)


def _best_log_likelihood(counts: Array) -> float:
    return float(xlogy(counts, counts / max(counts.sum(), 1)).sum())


def exceeding_ratio(violated: Any, alpha: float = 0.01) -> float:
    """Return the violations over those expected."""
    check_between("alpha", alpha, 0, 0.5)
    return float(_checked(violated).mean() / alpha)


def kupiec(violated: Any, alpha: float = 0.01) -> Test:
    """Test whether violations have the probability `alpha`."""
    check_between("alpha", alpha, 0, 0.5)
    counts = np.bincount(_checked(violated), minlength=2)
    return Test.of(2 * (_best_log_likelihood(counts) - float(counts @ np.log([1 - alpha, alpha]))), 1)


def christoffersen(violated: Any) -> Test:
    """Test whether a violation is as likely after a violation as after none."""
    flags = _checked(violated)
    moves = np.bincount(2 * flags[:-1] + flags[1:], minlength=4).reshape(2, 2)
    return Test.of(2 * (sum(map(_best_log_likelihood, moves)) - _best_log_likelihood(moves.sum(axis=0))), 1)


def joint(violated: Any, alpha: float = 0.01) -> Test:
    """Run both tests at once, by the sum of their statistics."""
    return Test.of(kupiec(violated, alpha).statistic + christoffersen(violated).statistic, 2)


def backtest(returns: Any, value_at_risk: Any, alpha: float | None = None) -> Backtest:
    """Run all the tests. `alpha` is by default that of a `Risk`, and else 0.01.

    Examples
    --------
    >>> backtest([0.5, -3, 1, -0.2] * 5, 2.0, alpha=0.25).exceeding_ratio
    1.0
    """
    flags = violations(returns, value_at_risk)
    alpha = getattr(value_at_risk, "alpha", 0.01) if alpha is None else alpha
    tests = kupiec(flags, alpha), christoffersen(flags), joint(flags, alpha)
    return Backtest(len(flags), int(flags.sum()), exceeding_ratio(flags, alpha), *tests)
