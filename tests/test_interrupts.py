"""Ctrl-C at any moment is a prompt KeyboardInterrupt, and spoils nothing."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import faulthandler, json, os, signal, sys, threading, time
import numpy as np
import bayesmix as bm

count, longest, methods = int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]
X, rng = bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]], np.random.default_rng(0)
model, delays = bm.Mixture("skew_t", 2), []


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored


def interrupt():
    global sent
    sent = time.process_time()
    os.kill(os.getpid(), signal.SIGINT)


for attempt in range(count):
    faulthandler.dump_traceback_later(200, exit=True)
    method = methods[attempt % len(methods)]
    fit = model.fit(X, method="em", seed=0) if method == "predict" else None
    try:
        sent = np.inf
        threading.Timer(rng.uniform(0, longest), interrupt).start()
        while time.process_time() < sent + 5:
            result = fit.predict(X) if fit else model.fit(X, method=method, seed=0)
            assert fit or result.method == method
        sys.exit(f"An interrupt of {method} was lost.")
    except KeyboardInterrupt:
        delays.append(time.process_time() - sent)
fit = model.fit(X, seed=1)
print(json.dumps({"delays": delays, "method": fit.method, "loc": fit.params["loc"].tolist()}))
"""


def interrupted(count, longest, methods, posterior, **environment):
    command = [sys.executable, "-c", PROGRAM, str(count), str(longest), *methods]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stderr
    found = json.loads(run.stdout)
    assert (len(found["delays"]), found["method"]) == (count, "nuts")
    assert found["loc"] == posterior.params["loc"].tolist()
    print(f"CPU seconds to KeyboardInterrupt: at most {max(found['delays']):.2f}")


pytestmark = pytest.mark.skipif(os.name == "nt", reason="it sends itself SIGINT")


def test_interrupts_of_every_method(posterior):
    interrupted(15, 0.6, ["em", "map", "advi", "nuts", "predict"], posterior)


@pytest.mark.slow
def test_many_interrupts(posterior):
    interrupted(80, 2, ["em", "map", "advi", "nuts", "predict"], posterior)


@pytest.mark.slow
def test_interrupts_of_the_first_compilation(posterior, tmp_path):
    caches = {
        "NUMBA_CACHE_DIR": f"{tmp_path}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}/pytensor",
    }
    interrupted(40, 2, ["nuts"], posterior, **caches)
