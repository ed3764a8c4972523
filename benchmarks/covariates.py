"""Mixtures of experts beside flexmix, and many samples by ADVI, in CPU seconds on one core.

    python covariates.py [em] [nuts] [samples]

Set OPENBLAS_NUM_THREADS=1. The first part needs R with flexmix.
"""

import sys
import tempfile
import warnings
from statistics import median

import numpy as np
import pandas as pd
from harness import cpu, r_seconds

import bayesmix as bm

TERMS = "a + b + c"


def draw_labels(log_odds, rng):
    return (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)


def experts(n=20_000, gated=True, effects=1.0, seed=0):
    """One response, three covariates and three components, whose lines cross."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    label = draw_labels(gated * effects * x @ rng.normal(0, 0.7, (3, 3)), rng)
    y = 4.0 * label + effects * np.vecdot(x, rng.normal(size=(3, 3))[label]) + rng.normal(size=n)
    return pd.DataFrame(x, columns=[*"abc"]).assign(y=y)


def em():
    for gated in True, False:
        table = experts(gated=gated)
        model = bm.Mixture("normal", 3, loc_formula=TERMS, weight_formula=TERMS if gated else None)
        runs = [cpu(model.fit, table["y"], covariates=table, method="em", seed=s, cores=1) for s in range(6)][
            1:
        ]
        gate = f", concomitant = FLXPmultinom(~ {TERMS})" * gated
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.to_csv(file.name, index=False)
            peers = [
                r_seconds(
                    f"library(flexmix); d <- read.csv('{file.name}'); set.seed({seed})",
                    f"result <- flexmix(y ~ {TERMS}, d, k = 3{gate})@logLik",
                )
                for seed in range(3)
            ]
        seconds = median(each for _, each in runs)
        theirs = median(each for each, _ in peers)
        ours = min(fit.log_likelihood for fit, _ in runs)
        print(
            f"EM {'with' if gated else 'without'} a gate: {seconds:.2f} s; log-likelihood {ours:.1f} or more"
        )
        print(
            f"  one start of flexmix: {theirs:.2f} s; {max(each for _, each in peers):.1f} or less",
            flush=True,
        )


def nuts():
    for family in "normal", "skew_t":
        rates = []
        for formula in None, TERMS:
            table = experts(effects=float(bool(formula)))
            model = bm.Mixture(family, 3, loc_formula=formula, weight_formula=formula)
            covariates = table if formula else None
            model.fit(table["y"][:300], covariates=table[:300] if formula else None, method="map")
            fit, seconds = cpu(model.fit, table["y"], covariates=covariates, seed=1, cores=1)
            rates.append(fit.diagnostics.ess_bulk / seconds)
            print(f"NUTS, {family}, {formula}: {seconds:.1f} s. {fit.diagnostics}", flush=True)
        print(f"  ESS a second with covariates: {rates[1] / rates[0]:.2f} of that without", flush=True)


def cells(count, rows, components=8, p=4):
    rng = np.random.default_rng(0)
    sample = np.repeat(np.arange(count), rows)
    label = draw_labels(rng.normal(0, 0.5, (count, components))[sample], rng)
    centres = rng.normal(0, 8, (components, p)) + rng.normal(0, 0.4, (count, components, p))
    skewed = rng.normal(0, 1.5, (components, p))[label] * np.abs(rng.normal(size=(len(label), 1)))
    noise = np.sqrt(6 / rng.chisquare(6, (len(label), 1))) * (skewed + rng.normal(size=(len(label), p)))
    return centres[sample, label] + noise, pd.DataFrame({"sample": sample, "condition": sample % 2}), label


def samples():
    model = bm.Mixture("skew_t", 8, weight_formula="condition + (1|sample)", loc_formula="(1|sample)")
    X, table, _ = cells(4, 500)
    model.fit(X, covariates=table, method="map", n_starts=1, max_iter=5)
    X, table, label = cells(100, 10_000)
    fit, seconds = cpu(model.fit, X, covariates=table, method="advi", seed=1, cores=1)
    agreement = bm.metrics.adjusted_rand(label[::50], fit.predict(X[::50], covariates=table[::50]))
    print(f"100 samples of 10,000 cells: {seconds:.0f} s, adjusted Rand {agreement:.3f}. {fit.diagnostics}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for part in sys.argv[1:] or ["em", "nuts", "samples"]:
        globals()[part]()
