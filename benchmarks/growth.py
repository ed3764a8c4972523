"""Time and memory of a default `skew_t` fit at ten times the usual n, p and K, on one core.

    python growth.py [METHOD ...]

Memory is the peak that Python traces, in a second run.
"""

import sys
import time
import tracemalloc
import warnings

from harness import skewed_clusters

import bayesmix as bm

USUAL = 3000, 3, 3
SHAPES = {"n": (30_000, 3, 3), "p": (3000, 30, 3), "K": (3000, 3, 30)}


def measure(method, shape):
    X = skewed_clusters(*shape)
    model = bm.Mixture("skew_t", shape[2])
    start = time.process_time()
    fit = model.fit(X, method=method, seed=1, cores=1)
    seconds = time.process_time() - start
    tracemalloc.start()
    model.fit(X, method=method, seed=1, cores=1)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return seconds, megabytes, fit.diagnostics.ok


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for method in sys.argv[1:] or ["em", "map", "advi", "nuts"]:
        measure(method, (300, 2, 2))
        seconds, megabytes, _ = measure(method, USUAL)
        print(f"{method} at {USUAL}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)
        for name, shape in SHAPES.items():
            longer, larger, ok = measure(method, shape)
            verdict = "" if ok else "; not converged"
            print(
                f"  10 {name}: {longer / seconds:.1f} and {larger / megabytes:.1f} times{verdict}", flush=True
            )
