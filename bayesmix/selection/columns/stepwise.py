"""The greedy search of clustvarsel, by BIC.

References
----------
Scrucca and Raftery (2018), clustvarsel: variable selection for Gaussian model-based clustering, JSS 84.
"""

from collections.abc import Iterable

from bayesmix.selection.columns.candidates import Candidates
from bayesmix.selection.columns.mixtures import Scored

FORCED = 2  # columns that are taken whatever they gain, since clusters often show in no single one


def _best_toggle(candidates: Candidates, current: Scored, among: Iterable[int]) -> tuple[float, Scored]:
    rivals = (candidates.toggled(current, j) for j in sorted(among))
    factors = [(candidates.log_factor(rival, current), rival) for rival in rivals]
    return max(factors, key=lambda pair: pair[0], default=(0.0, current))


def stepwise(candidates: Candidates) -> tuple[Scored, dict[int, float]]:
    """Add the best column and drop the worst in turn, until neither gains.

    Returns
    -------
    The chosen candidate, and for each column the BIC that the candidate gains by having it.
    """
    current = candidates.mixtures.of(frozenset())
    for _ in range(FORCED):
        current = _best_toggle(candidates, current, candidates.every - current.columns)[1]
    visited = set()
    while current.columns not in visited:
        visited.add(current.columns)
        factor, rival = _best_toggle(candidates, current, candidates.every - current.columns)
        current = rival if factor > 0 else current
        factor, rival = _best_toggle(candidates, current, current.columns)
        current = rival if factor > 0 else current
    factors = {
        j: 2 * candidates.log_factor(candidates.toggled(current, j), current) for j in candidates.every
    }
    return current, {j: -factor if j in current.columns else factor for j, factor in factors.items()}
