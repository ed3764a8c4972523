"""The 14 Gaussian structures for K = 1 to 9 on GvHD beside mclust, and a factor model as p grows.

python structures.py [FOLDER]

With a folder that holds wine27.csv and crabs.csv, also the models that BIC picks for those.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import r_seconds, timed

import bayesmix as bm

MCLUST = "b <- mclustBIC(GvHD.pos, verbose = FALSE); result <- -max(b, na.rm = TRUE)"


def grid(cores=None):
    X, settings = bm.datasets.load("gvhd_positive"), {"limits": False, "resolution": False, "cores": cores}
    return bm.select(
        X, "normal", range(1, 10), covariances="eigen", method="em", criterion="bic", seed=1, **settings
    )


def factor_data(p, n=5000, components=3, factors=3):
    rng = np.random.default_rng(p)
    label = rng.integers(components, size=n)
    loadings, loc = rng.normal(size=(components, p, factors)), rng.normal(size=(components, p))
    return loc[label] + np.matvec(loadings[label], rng.normal(size=(n, factors))) + rng.normal(
        size=(n, p)
    ), label


def chosen_by_bic(path, label, groups):
    table = pd.read_csv(path)
    X, truth = table.select_dtypes("number"), table[label]
    for covariances in groups:
        found, seconds = timed(
            lambda c=covariances: bm.select(
                X, "normal", range(1, 10), covariances=c, method="em", criterion="bic", seed=1
            )
        )
        score = bm.metrics.adjusted_rand(truth, found.best.labels)
        print(
            f"{path.stem}: {found.table.index[0]}, BIC {found.best.bic:.1f}, "
            f"adjusted Rand {score:.3f}, {seconds:.1f} s"
        )
    setup = f"library(mclust); d <- read.csv('{path}')"
    work = (
        "m <- Mclust(Filter(is.numeric, d), verbose = FALSE);"
        f"result <- c(m$G, -m$bic, adjustedRandIndex(m$cl, d${label}))"
    )
    if peer := r_seconds(setup, work):
        print(
            "  mclust: K = {1:.0f}, BIC {2:.1f}, adjusted Rand {3:.3f}, {0:.1f} s".format(*peer), flush=True
        )


def main():
    bm.select(bm.datasets.load("faithful"), "normal", 2, covariances="eigen", method="em")  # load the kernels
    found, seconds = timed(grid)
    print(
        f"14 structures, K = 1 to 9: {seconds:.1f} s, best BIC {found.best.bic:.1f} ({found.table.index[0]})"
    )
    if peer := r_seconds("library(mclust); data(GvHD); set.seed(1)", MCLUST):
        print(f"mclustBIC: {peer[0]:.1f} s, best BIC {peer[1]:.1f}; we take {seconds / peer[0]:.2f} of that")
    model = bm.Mixture("normal", 3, covariance=bm.Factor("UUU", 3))
    for p in 25, 50, 100, 200, 400:
        X, label = factor_data(p)
        fit, seconds = timed(lambda X=X: model.fit(X, method="em", seed=1))
        score = bm.metrics.adjusted_rand(label, fit.labels)
        print(
            f"Factor model, n = 5000, p = {p}: {seconds:.1f} s, adjusted Rand index {score:.3f}", flush=True
        )


if __name__ == "__main__":
    main()
    for folder in map(Path, sys.argv[1:]):
        chosen_by_bic(
            folder / "wine27.csv", "cultivar", ["eigen", [f"factor:{rank}" for rank in range(1, 7)]]
        )
        chosen_by_bic(folder / "crabs.csv", "group", ["eigen", ["factor:1", "factor:2"]])
