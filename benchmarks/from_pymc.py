"""`from_pymc` on an exported model beside `fit`: effective draws a second on the clock, once compiled.

python from_pymc.py
"""

import warnings

import numpy as np
from harness import skewed_clusters, timed

import bayesmix as bm

TABLES = {
    "AIS": (bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]], 2),
    "5,000 rows": (skewed_clusters(5000, 4, 3), 3),
}
SEEDS = range(1, 8)

if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for name, (X, k) in TABLES.items():
        model = bm.Mixture("skew_t", k)
        model.fit(X, seed=0)
        exported = model.to_pymc(X)
        _, first = timed(lambda exported=exported: bm.from_pymc(exported, seed=0))
        rates, gaps = [], []
        for seed in SEEDS:
            ours, own = timed(lambda model=model, X=X, seed=seed: model.fit(X, seed=seed))
            theirs, other = timed(lambda exported=exported, seed=seed: bm.from_pymc(exported, seed=seed))
            rates.append([ours.diagnostics.ess_bulk / own, theirs.diagnostics.ess_bulk / other])
            membership = np.abs(ours.membership - theirs.membership).max()
            gaps.append(
                [membership, ours.waic().elpd - theirs.waic().elpd, bm.bayes_factor(ours, theirs).value]
            )
        own, other = np.median(rates, axis=0)
        print(f"{name}: first call {first:.0f} s; ESS a second {other:.0f} / {own:.0f} = {other / own:.2f}")
        print("  largest gaps in membership, WAIC and log evidence:", np.abs(gaps).max(axis=0).round(3))
