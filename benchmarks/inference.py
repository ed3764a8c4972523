"""ADVI against NUTS, the evidence against its sampling, and censored cells. Caches are warm.

python inference.py
"""

import warnings

import numpy as np
from harness import skewed_clusters, timed

import bayesmix as bm

AIS = bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]]


def advi():
    X, model = skewed_clusters(10_000, 3, 3, apart=5), bm.Mixture("skew_t", 3)
    (exact, slow), (approximate, quick) = (
        timed(lambda m=m: model.fit(X, method=m, seed=1)) for m in ("nuts", "advi")
    )
    ratio = approximate.summary()["sd"] / exact.summary()["sd"]
    print(
        f"10,000 rows: NUTS {slow:.2f} s (ok: {exact.diagnostics.ok}), "
        f"ADVI {quick:.2f} s, ratio {quick / slow:.2f}"
    )
    print(
        f"  labels agree {np.mean(exact.labels == approximate.labels):.2%}; "
        f"sd ratios {ratio.min():.2f} to {ratio.max():.2f}"
    )


def evidence():
    fit, sampling = timed(lambda: bm.Mixture().fit(AIS, seed=2))
    print(f"AIS: sampling {sampling:.2f} s, evidence {timed(fit.log_evidence)[1]:.2f} s")


def censored():
    for subject in "09", "12":
        cells = bm.datasets.load(f"hsct_subject{subject}")
        gate = cells.pop("label")
        fit, seconds = timed(lambda cells=cells: bm.Mixture("skew_t", 4).fit(cells, seed=1))
        score = bm.metrics.adjusted_rand(gate[gate > 0], fit.labels[gate > 0])
        print(
            f"HSCT {subject} by NUTS: {seconds:.0f} s, adjusted Rand {score:.4f}. {fit.diagnostics}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    bm.Mixture().fit(AIS, seed=0).log_evidence()
    advi()
    evidence()
    censored()
