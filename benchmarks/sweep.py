"""The log-likelihood and its gradient, in units of one iteration of scikit-learn's Gaussian EM, on one core.

python sweep.py
"""

import warnings

import numpy as np
from harness import skewed_clusters, timed
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bayesmix._utils import parallel
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.model.likelihood import Likelihood

ROWS, COMPONENTS = 100_000, 4
# One EM iteration of the fastest R package, in units, from another machine. These ratios are indirect.
PEERS = {"normal": 0.83, "t": 1.1, "skew_normal": 2.3, "skew_t": 9.4, "sal": 47, "gh": 113}
UNRESTRICTED_PEER = {2: 3500, 3: 45_000, 4: 270_000}


def unit(X, components=COMPONENTS):
    def seconds(steps):
        peer = GaussianMixture(
            components, max_iter=steps, tol=0, init_params="random_from_data", random_state=0
        )
        return min(timed(lambda: peer.fit(X))[1] for _ in range(2))

    return (seconds(21) - seconds(1)) / 20


def sweep(family, X):
    p, each = X.shape[1], np.ones((1, COMPONENTS))
    params = {"weight": each / COMPONENTS, "df": 6 * each, "index": -0.7 * each, "concentration": 1.5 * each}
    params |= {"power": 0.7 * each, "contamination": 0.1 * each, "inflation": 5 * each}
    params |= {
        "loc": X[None, :COMPONENTS],
        "skew": np.ones((1, COMPONENTS, p)),
        "scale": each[..., None, None] * (np.eye(p) + 0.3),
    }
    fitted = FAMILIES[family].for_rows(len(X) / COMPONENTS, p)
    return min(timed(lambda: Likelihood(fitted).sums(Rows(X), params))[1] for _ in range(4))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1), parallel.using(1):
        for p in 4, 3, 2:
            X = skewed_clusters(ROWS, p, COMPONENTS)
            print(f"p = {p}: one unit is {1000 * (one := unit(X)):.1f} ms")
            for family in FAMILIES if p == 4 else ["unrestricted_skew_t"]:
                units = sweep(family, X) / one
                peer = UNRESTRICTED_PEER[p] if family == "unrestricted_skew_t" else PEERS.get(family)
                print(
                    f"  {family}: {units:.3f} units"
                    + (f", {peer / units:.0f} times the peer" if peer else "")
                )
