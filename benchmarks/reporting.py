"""The tables and figures of a paper, beside mclust's where it has them. Caches are warm.

python reporting.py
"""

import tempfile
from pathlib import Path

import matplotlib
import pandas as pd
from harness import cpu, r_seconds, skewed_clusters

import bayesmix as bm

SIZES = (300, 3, 3), (20_000, 8, 6), (400, 200, 3)  # rows, columns and components
JOBS = {
    "profile": lambda fit: fit.profile(),
    "classification": lambda fit: fit.classification(),
    "merge": lambda fit: fit.merge(2).labels,
    "cutoffs": lambda fit: fit.cutoffs(0),
    "quantile": lambda fit: fit.quantile([0.025, 0.975], 0),
    "plot_profiles": lambda fit: bm.plot_profiles(fit).figure.canvas.draw(),
    "with_predictive": lambda fit: fit.with_predictive().idata,
    "prior_sensitivity": lambda fit: fit.prior_sensitivity(),
}
REPLICATES = 99  # of mclust's bootstrap, whose default is ten times as many
PEERS = {"profile": f"MclustBootstrap(m, nboot = {REPLICATES}, verbose = FALSE)", "merge": "clustCombi(m)"}


def mclust_seconds(X, components, structure, work):
    with tempfile.TemporaryDirectory() as folder:
        X.to_csv(path := Path(folder, "rows.csv"), index=False)
        fit = f"m <- Mclust(read.csv('{path}'), {components}, '{structure}', verbose = FALSE)"
        found = r_seconds(f"library(mclust); {fit}", f"{work}; result <- 0")
    return found and found[0]


def times(n, p, components):
    X = pd.DataFrame(skewed_clusters(n, p, components, apart=4))
    structure = "VVV" if p < 20 else "VVI"
    model = bm.Mixture("normal", components, covariance=structure)
    fit, seconds = cpu(model.fit, X, method="advi" if X.size > 10_000 else "nuts", seed=1, cores=1)
    row = {"fit": seconds} | {name: cpu(job, fit)[1] for name, job in JOBS.items()}
    return row | {f"mclust's {name}": mclust_seconds(X, components, structure, PEERS[name]) for name in PEERS}


if __name__ == "__main__":
    matplotlib.use("agg")
    warm = bm.Mixture("normal", 2).fit(skewed_clusters(100, 2, 2), seed=1)
    for job in JOBS.values():
        job(warm)
    print(pd.DataFrame({str(size): times(*size) for size in SIZES}).round(3))
