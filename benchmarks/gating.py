"""Adjusted Rand index on cytometry samples, beside scikit-learn and mclust (if R has it).

python gating.py FAMILY[,FAMILY...] FILE.csv ...

Each file's last column is the manual gate. All rows are fitted, and those whose gate is not 0 are scored.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
from harness import timed
from sklearn.mixture import GaussianMixture

import bayesmix as bm

MCLUST = (
    "suppressMessages(library(mclust)); a <- commandArgs(TRUE); x <- read.csv(a[1]); set.seed(1);"
    "cat(Mclust(x[-ncol(x)], as.integer(a[2]), verbose = FALSE)$classification)"
)


def mclust(path, components):
    try:
        return subprocess.run(
            ["Rscript", "-e", MCLUST, path, str(components)], check=True, capture_output=True, text=True
        ).stdout.split()
    except OSError, subprocess.CalledProcessError:
        return None


def report(path, families):
    cells = pd.read_csv(path)
    X, gate = cells.iloc[:, :-1], cells.iloc[:, -1]
    components = int((gate[gate > 0].value_counts() > 1).sum())
    runs = {
        "scikit-learn": lambda: GaussianMixture(components, random_state=1).fit_predict(X),
        "mclust": lambda: mclust(path, components),
    }
    runs |= {
        family: lambda family=family: bm.Mixture(family, components).fit(X, method="em", seed=1).labels
        for family in families
    }
    for name, run in runs.items():
        labels, seconds = timed(run)
        if labels is not None and not len(labels):
            print(f"{Path(path).stem}, K = {components}, {name}: no fit", flush=True)
        elif labels is not None:
            score = bm.metrics.adjusted_rand(gate[gate > 0], pd.Series(labels)[gate > 0])
            print(f"{Path(path).stem}, K = {components}, {name}: {score:.3f} in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for path in sys.argv[2:]:
        report(path, sys.argv[1].split(","))
