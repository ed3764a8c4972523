"""Every feature through Python and the command line, on small and large inputs. Caches are warm.

python wide.py [WORD ...]

With words, only the jobs whose names hold one of them.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import skewed_clusters, timed
from sklearn.mixture import GaussianMixture

import bayesmix as bm

FOLDER = tempfile.TemporaryDirectory()
HERE = Path(FOLDER.name)


@cache
def table(n, p, components, fault=None):
    X = skewed_clusters(n, p, components)
    if fault == "missing":
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    return np.maximum(X, np.quantile(X, 0.05, axis=0)) if fault == "censored" else X


@cache
def fit(n, p, components, fault=None, family="skew_t", method="em", covariance="VVV"):
    X = table(n, p, components, fault)
    return bm.Mixture(family, components, covariance=covariance).fit(X, method=method, seed=1)


def fitting(n, p, components, fault=None, **settings):
    X = table(n, p, components, fault)
    peer = settings == {"family": "normal"} and partial(GaussianMixture(components, random_state=1).fit, X)
    return partial(fit.__wrapped__, n, p, components, fault, **settings), peer


def of_posterior(n, work):
    fit.cache_clear()
    posterior = fit(n, 3, 3, method="nuts" if n < 10_000 else "advi")
    return lambda: work(posterior), None


def command(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], capture_output=True), None


def on_file(n, verb, suffix="csv"):
    frame, path = pd.DataFrame(table(n, 4, 4), columns=[*"abcd"]), HERE / f"rows.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    bm.Mixture("skew_t", 4).fit(frame[:2000], method="em", seed=1).save(HERE / "fit.nc")
    arguments = (
        ["fit", path, "-k", 4, "--method", "em"] if verb == "fit" else ["predict", HERE / "fit.nc", path]
    )
    return command("-m", "bayesmix", *arguments, "--labels", HERE / "labels.csv")


SHAPES = [(300, 2, 2), (100_000, 4, 4), (2_000_000, 4, 4), (20_000, 40, 3), (20_000, 3, 25)]
JOBS = {
    f"EM, {family}, n, p, K = {shape}": partial(fitting, *shape, family=family)
    for family in ("normal", "skew_t", "gh")
    for shape in SHAPES
}
JOBS |= {
    f"EM, {fault} cells, n, p, K = {shape}": partial(fitting, *shape, fault)
    for fault, shape in [
        ("missing", (100_000, 4, 4)),
        ("missing", (5000, 20, 3)),
        ("censored", (100_000, 4, 4)),
    ]
}
JOBS |= {
    f"EM, {name}, n, p, K = (20000, 20, 4)": partial(fitting, 20_000, 20, 4, covariance=name)
    for name in (
        "VEI",
        "VVE",
        "VEV",
        "FFHF",
        "FFFH",
        "factor:CUU:3",
        "common_factor:4",
        "subspace:AkBkQkD:3",
        "cholesky:EVA",
    )
}
JOBS |= {
    f"{method.upper()}, n, p, K = {shape}": partial(fitting, *shape, method=method)
    for method in ("map", "advi", "nuts")
    for shape in [(300, 2, 2), (3000, 10, 3), (30_000 if method == "nuts" else 1_000_000, 4, 4)]
}
AFTERWARDS = {
    "printing": str,
    "summary": lambda posterior: posterior.summary(),
    "prediction of 100,000 rows": lambda posterior: posterior.predict(table(100_000, 3, 3)),
    "membership intervals": lambda posterior: posterior.membership_interval(),
    "outlier scores": lambda posterior: posterior.outlier_score(),
    "100,000 predictive rows": lambda posterior: posterior.sample(100_000),
    "latents": lambda posterior: posterior.latents(20),
    "WAIC": lambda posterior: posterior.waic(),
    "evidence": lambda posterior: posterior.log_evidence(),
    "partition": lambda posterior: posterior.partition(),
    "saving and loading": lambda posterior: (posterior.save(HERE / "fit.nc"), bm.load(HERE / "fit.nc")),
}
JOBS |= {
    f"Posterior of {n} rows: {name}": partial(of_posterior, n, work)
    for n in (500, 100_000)
    for name, work in AFTERWARDS.items()
}
JOBS |= {
    f"Command line, {verb}, {n} rows of {suffix}": partial(on_file, n, verb, suffix)
    for verb, n, suffix in [
        ("fit", 300, "csv"),
        ("fit", 500_000, "csv"),
        ("fit", 500_000, "parquet"),
        ("predict", 500_000, "csv"),
    ]
}


def main(words):
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for fault, family in (None, "normal"), (None, "gh"), ("censored", "skew_t"):  # load the kernels
        fit(300, 2, 2, fault, family)
    for name, prepare in JOBS.items():
        if not words or any(word in name for word in words):
            work, peer = prepare()
            beside = f"; one start of scikit-learn, {timed(peer)[1]:.2f} s" if peer else ""
            print(f"{name}: {timed(work)[1]:.2f} s{beside}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
