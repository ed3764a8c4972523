"""Discrete and mixed columns beside StepMix, in CPU seconds on one core.

    python columns.py [em] [posterior]

Set OPENBLAS_NUM_THREADS=1. The first part needs stepmix, and the second `election.csv` in BAYESMIX_DATA.
"""

import os
import sys
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import cpu

import bayesmix as bm

N_ROWS = 20_000
N_CLASSES = 4


def table(n_items, n_continuous, seed):
    """Items of three levels, and normal columns, in classes that overlap."""
    rng = np.random.default_rng(seed)
    label = rng.choice(N_CLASSES, N_ROWS, p=[0.4, 0.3, 0.2, 0.1])
    items = rng.multinomial(1, rng.dirichlet([2, 2, 2], (N_CLASSES, n_items))[label]).argmax(axis=2)
    continuous = rng.normal(rng.normal(size=(N_CLASSES, n_continuous))[label])
    return pd.DataFrame(np.hstack([items, continuous]))


def stepmix(X, n_items, seed):
    from stepmix.stepmix import StepMix

    blocks = {"items": {"model": "categorical", "n_columns": n_items}}
    if X.shape[1] > n_items:
        blocks["continuous"] = {"model": "gaussian_diag", "n_columns": X.shape[1] - n_items}
    peer = StepMix(N_CLASSES, measurement=blocks, random_state=seed, verbose=0, progress_bar=0)
    _, seconds = cpu(peer.fit, X)
    return peer.score(X) * len(X), seconds


def em():
    for name, n_items, n_continuous in ("latent classes", 12, 0), ("mixed columns", 5, 5):
        kinds = dict.fromkeys(range(n_items), "categorical")
        model = bm.Mixture("normal", N_CLASSES, covariance="VVI", columns=kinds)
        model.fit(table(n_items, n_continuous, 0)[:500], method="em")
        runs = []
        for seed in range(5):
            X = table(n_items, n_continuous, seed)
            fit, seconds = cpu(model.fit, X, method="em", seed=seed, cores=1)
            likelihood, theirs = stepmix(X, n_items, seed)
            runs.append((seconds, theirs, seconds / theirs, fit.log_likelihood - likelihood))
        ours, theirs, ratios, gains = zip(*runs)
        print(f"{name}: {median(ours):.2f} s; one start of StepMix {median(theirs):.2f} s")
        print(f"  ratios {np.round(ratios, 2)}; our log-likelihood less its {np.round(gains, 2)}", flush=True)


def posterior():
    X = pd.read_csv(Path(os.environ["BAYESMIX_DATA"], "election.csv")).iloc[:, :12]
    model = bm.Mixture(n_components=3, columns="categorical")
    model.fit(X[:200], method="map")
    for seed in range(3):
        fit, seconds = cpu(model.fit, X, seed=seed, cores=1)
        print(f"election, K = 3: {seconds:.1f} s. {fit.diagnostics}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["em", "posterior"]:
        globals()[part]()
