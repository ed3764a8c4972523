"""What each heuristic of the searches is worth: the same fits with one of them switched off at a time.

python heuristics.py [em | nuts]
"""

import sys
import time
import warnings
from importlib import import_module
from unittest.mock import patch

import numpy as np
from harness import skewed_clusters

import bayesmix as bm

AIS = bm.datasets.load("ais")
THREE = AIS[["BMI", "LBM", "Bfat"]]
WILD = skewed_clusters(400, 3, 4, apart=4)
WILD[:3] = 1e8 * np.random.default_rng(0).normal(size=(3, 3))
EM_JOBS = [
    ("skew_t", 2, THREE),
    ("skew_normal", 3, THREE),
    ("gh", 2, THREE),
    ("normal", 4, AIS.iloc[:, :6]),
    ("sal", 2, AIS.iloc[:, :8]),
    ("t", 4, WILD),
    ("t", 5, bm.datasets.load("galaxies")),
    ("skew_t", 6, skewed_clusters(3000, 4, 6, apart=3)),
    ("skew_t", 5, bm.datasets.load("gvhd_positive")),
    ("normal", 8, skewed_clusters(60_000, 3, 6, apart=3)),
]
NUTS_JOBS = [("skew_t", 2, THREE), ("gh", 2, THREE), ("normal", 4, bm.datasets.load("galaxies"))]
SEEDS = range(4)

# Each heuristic's module under `bayesmix`, and the value of a name there that switches it off.
EM = {
    "variations on the best": ("inference.em.generations", "GENERATIONS", 0),
    "a second idle generation": ("inference.em.generations", "AGREEING", 0),
    "more starts on small tables": ("inference.em.search", "STARTS_BY_WORK", ()),
    "several finalists": ("inference.em.search", "FINALISTS", 1),
    "parents other than the best": ("inference.em.generations", "BEST_PARENT", 1),
    "running on rival clusterings": ("inference.em.generations", "RIVALS", 0),
    "repulsion from the rows": ("inference.optimise.repulsion", "MAX_ROWS", 0),
    "chance in the slants": ("inference.em.starts", "CHANCE", (0,)),
    "splitting skewed components": ("inference.em.starts", "SPLIT_SHARE", 0),
    "varied geometries": (
        "inference.partitions",
        "_views",
        lambda rows, count, _: np.tile(rows, (count, 1, 1)),
    ),
    "clipping far rows": ("inference.partitions", "CLIP", np.inf),
    "a looser tolerance on large tables": ("inference.em.halving", "MAX_TOLERANCE", 0),
    "plain steps first": ("inference.optimise.lbfgs", "PLAIN_STEPS", 0),
    "dropping hopeless starts": ("inference.optimise.lbfgs", "PATIENCE", 1e300),
    "the barrier": ("inference.em.objective", "BARRIER", 0),
}
NUTS = {
    "refining the metric": ("inference.mcmc.nuts", "MIN_SEEN", np.inf),
    "restarting stuck chains": ("inference.mcmc.nuts", "STUCK", np.inf),
    "merging drained regions": ("inference.modes.search", "DRAINED", 0),
    "drawing back far starts": ("inference.mcmc.warm_up", "MAX_SHRINKS", 0),
    "the lower limit on depth": ("inference.mcmc.warm_up", "DENSE_DEPTH", 10),
}


def fitted(jobs, method):
    start = time.process_time()
    fits = [
        bm.Mixture(family, k).fit(X, method=method, seed=seed, cores=1)
        for family, k, X in jobs
        for seed in SEEDS
    ]
    return fits, time.process_time() - start


def report(heuristics, jobs, method):
    for family, k, X in jobs:  # so that nothing is compiled on the clock
        bm.Mixture(family, k).fit(X, method="map" if method == "nuts" else method, seed=0, n_starts=1)
    usual, seconds = fitted(jobs, method)
    print(
        f"{method}: {seconds:.0f} CPU s; {sum(fit.diagnostics.ok for fit in usual)} of {len(usual)} converged"
    )
    for title, (module, name, off) in heuristics.items():
        with patch.object(import_module(f"bayesmix.{module}"), name, off):
            fits, without = fitted(jobs, method)
        changed = sum(not np.array_equal(a.params["loc"], b.params["loc"]) for a, b in zip(fits, usual))
        gain = np.array([a.log_likelihood - b.log_likelihood for a, b in zip(fits, usual)])
        quality = f"{(gain < -0.1).sum()} lower (worst {gain.min():.1f}), {(gain > 0.1).sum()} higher"
        if method == "nuts":
            quality = f"mean ESS {np.mean([fit.diagnostics.ess_bulk for fit in fits]):.0f}"
        converged = sum(fit.diagnostics.ok for fit in fits)
        print(
            f"  without {title}: time {without / seconds:.2f}, {changed} changed, {converged} ok, {quality}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for method in sys.argv[1:] or ("em", "nuts"):
        report(*((EM, EM_JOBS) if method == "em" else (NUTS, NUTS_JOBS)), method)
