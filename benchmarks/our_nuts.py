"""A default fit of the AIS athletes, measured as `handwritten_pymc.py` measures its own.

python our_nuts.py FAMILY SEED
"""

import json
import sys
import time

import arviz as az
import nutpie  # noqa: F401  (the baseline's clock starts after its imports too)

import bayesmix as bm

X = bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]]
model = bm.Mixture(sys.argv[1], 2)
start = time.process_time()
fit = model.fit(X, seed=int(sys.argv[2]))
seconds = time.process_time() - start
posterior = fit.idata["posterior"].to_dataset()
names = [name for name in ("weight", "loc", "skew", "df", "index", "concentration") if name in posterior]
ess = min(float(value.min()) for value in az.ess(posterior[names]).values())
print(json.dumps({"ess_per_s": ess / seconds, "r_hat": fit.diagnostics.r_hat, "ok": fit.diagnostics.ok}))
