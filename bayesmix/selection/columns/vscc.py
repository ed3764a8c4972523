"""VSCC: columns that vary little within the clusters, and are not too correlated with one another.

References
----------
Andrews and McNicholas (2014), Variable selection for clustering and classification, J. Classification 31.
"""

import numpy as np

from bayesmix.errors import FitError
from bayesmix.selection.columns.candidates import Candidates
from bayesmix.selection.columns.mixtures import Scored
from bayesmix.selection.columns.regressions import residuals

POWERS = range(1, 6)  # a column of within-cluster variance W needs correlations below 1 - W^power


def _uncertainty(scored: Scored) -> float:
    return float((1 - scored.membership.max(axis=0)).sum()) if scored.model else np.inf


def vscc(candidates: Candidates) -> tuple[Scored, dict[int, float]]:
    """Return the set whose clustering is surest, and each column's share of variance within the clusters."""
    whole = candidates.mixtures.of(candidates.every, thorough=True)
    if not whole.model:
        raise FitError("VSCC starts from a fit to all the columns, and there is none. Try covariance='VVI'.")
    features = candidates.mixtures.parts.features
    labels = 1.0 * (whole.membership.argmax(axis=0)[:, None] == np.arange(len(whole.membership)))
    within = [float((residuals(own, labels) ** 2).mean()) for own in features]
    subsets = []
    for power in POWERS:
        chosen: list[int] = []
        for j in np.argsort(within).tolist():
            correlations = (np.abs(features[i].T @ features[j]).max() / len(labels) for i in chosen)
            if all(each < 1 - within[j] ** power for each in correlations):
                chosen.append(j)
        subsets.append(candidates.mixtures.of(frozenset(chosen), whole))
    return min([*subsets, whole], key=_uncertainty), dict(enumerate(within))
