"""Time and peak memory of a default EM fit at 10,000 and 100,000 rows.

python scaling.py
"""

import tracemalloc

import numpy as np
from harness import skewed_clusters, timed

import bayesmix as bm


def spoilt(n, fault):
    X = skewed_clusters(n, 3, 2)
    if fault == "missing":
        X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    if fault == "censored":
        X[:, 0] = np.maximum(X[:, 0], np.quantile(X[:, 0], 0.2))
    return X


def measure(X):
    def fit():
        return bm.Mixture().fit(X, method="em", seed=0).labels

    seconds = timed(fit)[1]
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


if __name__ == "__main__":
    for fault in "clean", "missing", "censored":
        measure(spoilt(1500, fault))
        (small, low), (large, high) = (measure(spoilt(n, fault)) for n in (10_000, 100_000))
        print(
            f"{fault}: {small:.2f} s to {large:.2f} s ({large / small:.1f} times); "
            f"{low:.0f} MB to {high:.0f} MB"
        )
