"""Censored, gappy and wide tables, many clusters and the first run, in CPU seconds on one core.

    python hard.py [WORD ...]

With words, only the jobs whose names hold one of them. Set OPENBLAS_NUM_THREADS=1 and OMP_NUM_THREADS=1. The
questionnaire is read from the folder that BAYESMIX_DATA names.
"""

import json
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run_script, skewed_clusters
from sklearn.mixture import GaussianMixture

import bayesmix as bm


def cpu(work):
    start = time.process_time()
    return work(), time.process_time() - start


def ours(family, X, components, method="em", **settings):
    model = bm.Mixture(family, components, **settings)
    fit, seconds = cpu(lambda: model.fit(X, method=method, seed=1, cores=1))
    verdict = "" if fit.diagnostics.ok else ", not converged"
    return seconds, f"log-likelihood {fit.log_likelihood:.1f}{verdict}"


def scikit_learn(X, components, **settings):
    peer, seconds = cpu(lambda: GaussianMixture(components, random_state=0, **settings).fit(X))
    return seconds, f"scikit-learn, log-likelihood {peer.score(X) * len(X):.1f}"


def questionnaire():
    X = pd.read_csv(Path(os.environ["BAYESMIX_DATA"]) / "questionnaire.csv")
    return ours("skew_t", X, 2), ours("skew_t", X, 2, limits=False)


def gappy():
    X = skewed_clusters(5000, 20, 3)
    missing = np.random.default_rng(0).random(X.shape) < 0.1
    return ours("skew_t", np.where(missing, np.nan, X), 3), ours("skew_t", X, 3)


def beside_scikit_learn(family, shape, own=None, **theirs):
    X = skewed_clusters(*shape)
    return ours(family, X, shape[2], **(own or {})), scikit_learn(X, shape[2], **theirs)


def alone(family, shape, method="em"):
    return (ours(family, skewed_clusters(*shape), shape[2], method),)


def hsct(family, method):
    return (ours(family, bm.datasets.load("hsct_subject09").iloc[:, :4], 4, method),)


def mostly_censored():
    X = skewed_clusters(200, 9, 6)
    X[:, :3] = np.maximum(X[:, :3], np.quantile(X[:, :3], 0.7, axis=0))
    return (ours("skew_t", X, 6, "nuts"),)


def first_fits():
    """Print the CPU seconds so far after each family's first fit."""
    X = bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]]
    seconds = {}
    for family in "skew_t", "gh", "skew_normal":
        bm.Mixture(family, 2).fit(X, seed=1, cores=1)
        seconds[family] = time.process_time() - sum(seconds.values())
    print(json.dumps(seconds))


def new_install():
    with tempfile.TemporaryDirectory() as caches:
        seconds = run_script("hard.py", "--first", caches=caches)
    return [(each, family) for family, each in seconds.items() if family != "wall_s"]


JOBS = {
    "EM on the questionnaire, and without limits": questionnaire,
    "EM at 5000, 20, 3 with 10% missing, and complete": gappy,
    "EM on HSCT": lambda: hsct("skew_t", "em"),
    "EM on HSCT, unrestricted": lambda: hsct("unrestricted_skew_t", "em"),
    "EM, normal VVI at 300, 1000, 3": lambda: beside_scikit_learn(
        "normal", (300, 1000, 3), {"covariance": "VVI"}, covariance_type="diag", n_init=32
    ),
    "EM, normal at 20000, 40, 3": lambda: beside_scikit_learn("normal", (20_000, 40, 3)),
    "EM, normal at 20000, 3, 25": lambda: beside_scikit_learn("normal", (20_000, 3, 25)),
    "EM at 2000, 100, 3": lambda: alone("skew_t", (2000, 100, 3)),
    "EM at 20000, 3, 50": lambda: alone("skew_t", (20_000, 3, 50)),
    "EM, gh at 20000, 3, 25": lambda: alone("gh", (20_000, 3, 25)),
    "EM at 1000000, 15, 20": lambda: beside_scikit_learn("skew_t", (1_000_000, 15, 20)),
    "ADVI at 1000000, 15, 20": lambda: alone("skew_t", (1_000_000, 15, 20), "advi"),
    "NUTS at 200, 9, 6, with three columns 70% censored": mostly_censored,
    "NUTS at 1000, 50, 3": lambda: alone("skew_t", (1000, 50, 3), "nuts"),
    "NUTS on HSCT": lambda: hsct("skew_t", "nuts"),
    "NUTS at 200000, 4, 4": lambda: alone("skew_t", (200_000, 4, 4), "nuts"),
    "The first fits of a new install": new_install,
}


def warm_caches():
    X = skewed_clusters(100, 2, 2)
    for family in "normal", "skew_t", "gh", "unrestricted_skew_t":
        for rows in X, np.maximum(X, np.quantile(X, 0.2, axis=0)):
            bm.Mixture(family, 2).fit(
                rows, method="map" if family == "skew_t" else "em", n_starts=1, max_iter=5
            )
    bm.Mixture("normal", 2, covariance="VVI").fit(X, method="em", n_starts=1)
    bm.Mixture("skew_t", 2).fit(X, draws=20)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["--first"]:
        sys.exit(first_fits())
    warm_caches()
    for name, job in JOBS.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            print(f"{name}: " + "; ".join(f"{seconds:.2f} s ({note})" for seconds, note in job()), flush=True)
