"""ArviZ's statistics of plain arrays, whose interface it does not promise to keep. It is slow to import."""

from typing import Any

from bayesmix._utils.arrays import Array

AXES = {"chain_axis": 0, "draw_axis": 1}


def _statistics() -> Any:
    from arviz_stats.base import array_stats

    return array_stats


def r_hat(draws: Array) -> Array:
    """Return the rank-normalised R-hat of draws (chains, draws, ...)."""
    return _statistics().rhat(draws, **AXES)


def effective_size(draws: Array, method: str, **options: Any) -> Array:
    """Return the effective sample size of draws (chains, draws, ...)."""
    return _statistics().ess(draws, method=method, **options, **AXES)


def pareto_k(log_ratios: Array) -> float:
    """Return the shape of the upper tail of importance ratios. Above 0.7 their mean cannot be trusted."""
    return float(_statistics().psislw(-log_ratios)[1])  # it takes log-likelihoods, and negates them
