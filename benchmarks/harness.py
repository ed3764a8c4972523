"""What the benchmarks share: a clock, simulated data, and scripts run on caches of their own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def run_script(name, *arguments, caches):
    """The JSON that the script prints last, and its seconds from start to exit as ``wall_s``."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": f"{caches}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={caches}/pytensor",
    }
    start = time.perf_counter()
    command = [sys.executable, str(HERE / name), *map(str, arguments)]
    output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
    return json.loads(output.splitlines()[-1]) | {"wall_s": time.perf_counter() - start}


def timed(work):
    """The result, and the seconds on the clock."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def cpu(work, *arguments, **options):
    """Return the result of a call, and its CPU seconds."""
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def skewed_clusters(n, p, components, apart=8):
    rng = np.random.default_rng(0)
    label, root = rng.integers(components, size=n), np.sqrt(6 / rng.chisquare(6, (n, 1)))
    loc, skew = (
        apart * np.arange(components)[:, None] * rng.choice([-1, 1], p),
        rng.normal(0, 2, (components, p)),
    )
    return loc[label] + root * (skew[label] * np.abs(rng.normal(size=(n, 1))) + rng.normal(size=(n, p)))


def r_seconds(setup, work):
    """The seconds that R takes over `work`, and the `result` that this leaves; None if R cannot run it."""
    program = (
        f"suppressMessages({{{setup}}}); t <- system.time({{{work}}})[[3]]; cat(t, sprintf('%.3f', result))"
    )
    try:
        printed = subprocess.run(
            ["Rscript", "-e", program], check=True, capture_output=True, text=True
        ).stdout
    except OSError, subprocess.CalledProcessError:
        return None
    return [float(number) for number in printed.split()]
