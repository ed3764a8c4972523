"""Selecting columns, and the fundamental skew-t, in CPU seconds on one core.

    python wide_tables.py [stepwise] [real] [fundamental]

Set OPENBLAS_NUM_THREADS=1. The second part needs the crabs and the wines in BAYESMIX_DATA.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import cpu

import bayesmix as bm

REAL = {"crabs": (5, "group"), "wine13": (13, "cultivar"), "wine27": (27, "cultivar")}


def simulated(n, seed):
    """Three relevant columns, two redundant ones and five of noise."""
    rng = np.random.default_rng(seed)
    relevant = rng.normal(rng.normal(0, 2.5, (3, 3))[rng.integers(3, size=n)])
    return np.hstack([relevant, rng.normal(relevant @ rng.normal(size=(3, 2))), rng.normal(size=(n, 5))])


def stepwise():
    model = bm.Mixture("normal", 3)
    bm.select_columns(simulated(200, 0), model, method="bic")
    for seed in range(3):
        found, seconds = cpu(
            bm.select_columns, simulated(20_000, seed), model, method="bic", seed=seed, cores=1
        )
        print(f"By BIC at 20,000 rows: {seconds:.1f} s, columns {found.columns}", flush=True)


def real():
    for name, (p, truth) in REAL.items():
        table = pd.read_csv(Path(os.environ["BAYESMIX_DATA"], f"{name}.csv"))
        model = bm.Mixture("normal", table[truth].nunique())
        for method in "posterior", "bic", "vscc":
            found, seconds = cpu(bm.select_columns, table.iloc[:, :p], model, method=method, seed=1, cores=1)
            agreement = bm.metrics.adjusted_rand(table[truth], found.best.labels)
            print(
                f"{name}, {method}: {len(found.columns)} columns, {agreement:.3f}, {seconds:.1f} s",
                flush=True,
            )


def fundamental():
    X = bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]]
    model = bm.Mixture("fundamental_skew_t", 2)
    model.fit(X, method="map", n_starts=2)
    for seed in range(5):
        fit, seconds = cpu(model.fit, X, method="em", seed=seed, cores=1)
        print(f"EM: {seconds:.1f} s, log-likelihood {fit.log_likelihood:.2f}", flush=True)
    fit, seconds = cpu(model.fit, X, seed=1, cores=1)
    print(f"NUTS: {seconds:.0f} s. {fit.diagnostics}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for part in sys.argv[1:] or ["stepwise", "real", "fundamental"]:
        globals()[part]()
