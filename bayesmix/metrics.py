"""Scores of a clustering against known labels. Each takes two sequences of labels of any kind."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, rand_score
from sklearn.metrics.cluster import contingency_matrix

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError
from bayesmix.posterior.partition import distances


def _codes(truth: Any, labels: Any) -> list[Array]:
    if np.ndim(truth) != 1 or np.shape(truth) != np.shape(labels) or not len(truth):
        raise InputError(
            f"The labels must share one shape (n,); they have {np.shape(truth)} and {np.shape(labels)}."
        )
    codes = [pd.factorize(np.asarray(each, dtype=object))[0] for each in (truth, labels)]
    if min(each.min() for each in codes) < 0:
        raise InputError("Some labels are missing. Leave those rows out.")
    return codes


def misclassification(truth: Any, labels: Any) -> float:
    """Return the share of rows that are wrong under the best one-to-one matching of labels.

    >>> misclassification(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.25
    """
    table = contingency_matrix(*_codes(truth, labels))
    return float(1 - table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())


def adjusted_rand(truth: Any, labels: Any) -> float:
    """Return the adjusted Rand index (Hubert and Arabie 1985): 1 for the same partition, and about 0 for
    chance.
    """
    return float(adjusted_rand_score(*_codes(truth, labels)))


def rand(truth: Any, labels: Any) -> float:
    """Return the share of pairs of rows on which the two agree."""
    return float(rand_score(*_codes(truth, labels)))


def variation_of_information(truth: Any, labels: Any) -> float:
    """Return the variation of information (Meila 2007) in nats, which is 0 for the same partition."""
    one, other = _codes(truth, labels)
    return float(distances(one, other[None], "vi")[0])


def global_consistency_error(truth: Any, labels: Any) -> float:
    """Return the global consistency error of Martin et al. (2001): 0 if one partition refines the other."""
    table = contingency_matrix(*_codes(truth, labels))
    kept = max((table**2 / table.sum(axis=axis, keepdims=True)).sum() for axis in (0, 1))
    return float(1 - kept / table.sum())
