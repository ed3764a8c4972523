"""Default EM fits: as the rows grow, on a second core, and beside scikit-learn. Also the time to import.

python scaling.py
"""

import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial
from statistics import median

import numpy as np
from harness import skewed_clusters, timed
from sweep import unit
from threadpoolctl import threadpool_limits

import bayesmix as bm
from bayesmix._utils import parallel


def spoilt(n, fault):
    X = skewed_clusters(n, 3, 2)
    if fault == "missing":
        X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    if fault == "censored":
        X[:, 0] = np.maximum(X[:, 0], np.quantile(X[:, 0], 0.2))
    return X


def by_em(X, components, **options):
    return bm.Mixture("skew_t", components).fit(X, method="em", seed=0, **options)


def measure(X, components=2):
    fit = partial(by_em, X, components)
    seconds = timed(fit)[1]
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def with_gaps():
    for fault in "clean", "missing", "censored":
        measure(spoilt(1500, fault))
        (small, low), (large, high) = (measure(spoilt(n, fault)) for n in (10_000, 100_000))
        print(
            f"{fault}, 10,000 to 100,000 rows: {small:.2f} s to {large:.2f} s; {low:.0f} MB to {high:.0f} MB"
        )


def large_tables():
    for n in 10**6, 10**7:
        seconds, peak = measure(X := skewed_clusters(n, 4, 4), 4)
        print(f"{n:,} rows: {seconds:.1f} s; {1e6 * peak / X.nbytes:.2f} times the data, beside the data")
    one, (fit, two) = timed(lambda: by_em(X, 4, cores=1))[1], timed(lambda: by_em(X, 4, cores=2))
    passes = []
    for cores in 1, 2:
        with parallel.using(cores):
            sweep = partial(fit.problem.likelihood.sums, fit.problem.table.fitted, fit.draws)
            passes.append(min(timed(sweep)[1] for _ in range(5)))
    print(f"A second core: {passes[0] / passes[1]:.2f} times for a pass, {one / two:.2f} for the whole fit")


def cytometry():
    X, model = bm.datasets.load("gvhd_positive"), bm.Mixture("skew_t", 5, limits=False, resolution=False)
    with threadpool_limits(1):
        iteration, costs = unit(X.to_numpy(), 5), []
    for seed in range(5):
        start = time.process_time()
        costs.append(
            (model.fit(X, method="em", seed=seed, cores=1).log_likelihood, time.process_time() - start)
        )
    worst, seconds = min(value for value, _ in costs), median(cost for _, cost in costs)
    print(f"GvHD, five seeds: at least {worst:.1f}, in a median of {seconds / iteration:.0f} iterations")


def imports():
    def seconds(*arguments):
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        return min(timed(run)[1] for _ in range(3))

    peer = seconds("-c", "import sklearn.mixture")
    for arguments in ("-c", "import bayesmix"), ("-m", "bayesmix", "--help"):
        print(f"{' '.join(arguments[1:])}: {seconds(*arguments) / peer:.2f} of importing sklearn.mixture")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    for part in with_gaps, large_tables, cytometry, imports:
        part()
