"""Value-at-Risk and expected shortfall of a portfolio, and backtests of them."""

from bayesmix.risk.backtests import (
    Backtest,
    Test,
    backtest,
    christoffersen,
    exceeding_ratio,
    joint,
    kupiec,
    violations,
)
from bayesmix.risk.measures import Risk, expected_shortfall, value_at_risk

__all__ = [
    "Backtest",
    "Risk",
    "Test",
    "backtest",
    "christoffersen",
    "exceeding_ratio",
    "expected_shortfall",
    "joint",
    "kupiec",
    "value_at_risk",
    "violations",
]
