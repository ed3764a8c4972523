"""`select` and ``n_components="auto"`` beside mclust, in CPU seconds on one core. Caches are warm.

    python unknown_k.py [small] [large] [seeds] [speed] [NAME OF A LARGE TABLE ...]

It needs R with mclust, and reads the tables that may not ship from the folder that BAYESMIX_DATA names.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import skewed_clusters
from sklearn.datasets import load_iris

import bayesmix as bm

LAB_VALUES = ["bili", "albumin", "alk.phos", "ast", "protime"]
# Each table's columns, or None for all its measurements, and its column of classes.
SMALL = {
    "iris": (None, "target"),
    "crabs": (["FL", "RW", "CL", "CW", "BD"], "group"),
    "seeds": (None, "variety"),
    "wine13": (None, "cultivar"),
    "ais": (["BMI", "LBM", "Bfat"], "sex"),
    "faithful": (None, None),
    "bankruptcy": (None, "status"),
    "turtles": (None, "sex"),
    "students": (None, "GENDER"),
    "galaxies": (None, None),
    "tonedata": (None, None),
    "pbc": (LAB_VALUES, None),
}
LARGE = {
    "wine27": (None, "cultivar"),
    "eustock_returns": (None, None),
    "dlbcl": (None, "label"),
    "gvhd_control": (None, None),
    "gvhd_positive": (None, None),
    "hsct_subject09": (None, "label"),
    "hsct_subject05": (None, "label"),
    "hsct_subject06": (None, "label"),
    "hsct_subject12": (None, "label"),
    "lympho": (None, None),
}
SCORED = "iris", "crabs", "seeds", "wine13"
MCLUST = """suppressMessages(library(mclust)); files <- commandArgs(TRUE); rows <- read.csv(files[1])
seconds <- sum(system.time(fit <- Mclust(rows, verbose = FALSE))[1:2])
held_out <- dens(modelName = fit$modelName, data = as.matrix(read.csv(files[2])),
                 parameters = fit$parameters, logarithm = TRUE)
cat(seconds, mean(held_out), fit$classification)"""


def read(name):
    columns, classes = (SMALL | LARGE)[name]
    path = Path(os.environ["BAYESMIX_DATA"]) / f"{name}.csv"
    table = load_iris(as_frame=True).frame if name == "iris" else pd.read_csv(path)
    truth = table.pop(classes) if classes else None
    return table[columns] if columns else table.select_dtypes("number"), truth


def cpu(work):
    start = time.process_time()
    return work(), time.process_time() - start


def mclust(rows, held_out):
    """Its seconds, its mean log density of the held-out rows, and its labels."""
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}" for name in ("run.R", "rows.csv", "held_out.csv")]
        Path(files[0]).write_text(MCLUST)
        rows.to_csv(files[1], index=False)
        held_out.to_csv(files[2], index=False)
        printed = subprocess.run(["Rscript", *files], check=True, capture_output=True, text=True).stdout
    seconds, density, *labels = map(float, printed.split())
    return seconds, density, labels


def select(rows):
    return cpu(lambda: bm.select(rows, seed=1, cores=1))


def held_out_gain(X):
    """Our mean log density of a third of the rows less mclust's, and the seconds of each."""
    held = np.random.default_rng(0).permutation(len(X)) < len(X) // 3
    found, ours = select(X[~held])
    theirs, density, _ = mclust(X[~held], X[held])
    return found.score_samples(X[held]).mean() - density, ours, theirs


def small():
    rows = {}
    for name in SMALL:
        X, truth = read(name)
        found, ours = select(X)
        theirs, _, labels = mclust(X, X)
        rows[name] = {"best": found.ranks.index[0], "ok": found.best.diagnostics.ok, "seconds": ours}
        rows[name] |= {"mclust": theirs, "ratio": ours / theirs, "gain": held_out_gain(X)[0]}
        if truth is not None:
            rows[name]["rand"] = bm.metrics.adjusted_rand(truth, found.best.labels)
            rows[name]["mclust_rand"] = bm.metrics.adjusted_rand(truth, labels)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(2).to_string())
    print(
        "Up to 8 columns:", table.drop("wine13")[["seconds", "mclust", "ratio"]].median().round(2).to_dict()
    )
    print("Mean adjusted Rand:", table.loc[list(SCORED), ["rand", "mclust_rand"]].mean().round(3).to_dict())


def large(names=LARGE):
    for name in names:
        gain, ours, theirs = held_out_gain(read(name)[0])
        print(f"{name}: gain {gain:.3f} a row, {ours:.0f} s against {theirs:.1f} s", flush=True)


def seeds():
    for name in SCORED:
        X, _ = read(name)
        runs = [cpu(lambda X=X, s=s: bm.Mixture("skew_t", "auto").fit(X, seed=s, cores=1)) for s in range(5)]
        table = pd.concat([fit.n_components_posterior for fit, _ in runs], axis=1).fillna(0)
        print(
            f"{name}: five seeds within {np.ptp(table.to_numpy(), axis=1).max():.3f}; "
            f"{sum(fit.diagnostics.ok for fit, _ in runs)} converged; "
            f"{np.median([seconds for _, seconds in runs]):.0f} s each",
            flush=True,
        )


def speed():
    from arviz_stats.base import array_stats

    span = 25.107
    priors = bm.Priors(
        n_components=bm.DiscreteUniform(1, 30),
        centre=bm.Normal(21.7255, span),
        variance=bm.InverseGamma(2, bm.Gamma(0.2, 10 / span**2)),
    )
    model = bm.Mixture("normal", "auto", priors=priors)
    velocity = bm.datasets.load("galaxies") / 1000
    model.fit(velocity, seed=0, draws=20)
    fit, seconds = cpu(lambda: model.fit(velocity, seed=1, cores=1))
    size = array_stats.ess(fit.jumps.counts.astype(float), method="mean", chain_axis=0, draw_axis=1)
    print(f"Galaxies: {size / seconds:.0f} effective draws of K a second")

    X = skewed_clusters(20_000, 3, 3)
    fit, seconds = cpu(lambda: bm.Mixture("skew_t", "auto").fit(X, seed=1, cores=1))
    print(f"20,000 rows: {seconds:.0f} s, P(3) = {fit.n_components_posterior[3]:.3f}. {fit.diagnostics}")

    tables = {
        "ais": (read("ais")[0], 2),
        "faithful": (read("faithful")[0], 2),
        "crabs": (read("crabs")[0], 4),
    }
    tables |= {f"{n} rows": (skewed_clusters(n, 3, 3), 3) for n in (300, 3000)}
    for name, (X, k) in tables.items():
        (_, plain), (fit, spare) = (
            cpu(lambda X=X, k=k: bm.Mixture("skew_t", k).fit(X, seed=1, cores=1)) for k in (k, k + 1)
        )
        print(
            f"One spare component, {name}: {spare / plain:.1f} times {plain:.1f} s; ok {fit.diagnostics.ok}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    bm.select(bm.datasets.load("faithful"), seed=0, draws=100)
    for part in sys.argv[1:] or ["small", "large", "seeds", "speed"]:
        large([part]) if part in LARGE else globals()[part]()
