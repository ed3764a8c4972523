"""Simulation-based calibration: the truth's rank among posterior draws must be uniform."""

import numpy as np
import pytest
from scipy import special, stats
from support import BY_NAME, component_of

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.convert import as_table

REPLICATES, RANKS, ROWS = 300, 39, 20
LAWS = {
    "weight": (bm.Dirichlet(4), lambda rng: rng.dirichlet([4, 4])),
    "centre": (bm.StudentT(8, 0, 1.5), lambda rng: 1.5 * rng.standard_t(8, (2, 2))),
    "variance": (bm.LogNormal(0, 0.5), lambda rng: rng.lognormal(0, 0.5, (2, 2))),
    "vine": (bm.LKJ(3), lambda rng: rng.beta(3, 3, (2, 1))),
    "slant": (bm.Normal(0, 1), lambda rng: rng.normal(size=(2, 2))),
    "df": (bm.Gamma(4, 0.5), lambda rng: rng.gamma(4, 2, 2)),
    "index": (bm.Normal(0, 1.5), lambda rng: rng.normal(0, 1.5, 2)),
    "concentration": (bm.LogNormal(0.7, 0.6), lambda rng: rng.lognormal(0.7, 0.6, 2)),
}


def without_labels(family, params, X):
    points = np.vstack([[[0, 0], [2, -1], [-4, -4]], X])
    joint = [bm.logpdf(family, points, **component_of(params, k)) for k in range(2)]
    density = special.logsumexp(joint, axis=0, b=params["weight"][:, None])
    means = [params["weight"] @ value.reshape(2, -1)[:, -1] for name, value in sorted(params.items())]
    return [*density[:3], density[3:].sum(), *means]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("family", ["skew_t", "gh", "unrestricted_skew_t"])
def test_ranks_are_uniform(family):
    rng, ranks = np.random.default_rng(0), []
    problem = bm.Mixture(family, 2).problem(as_table(np.eye(2)))
    names = [variable.name for variable in problem.space.prior_layout.variables]
    priors = bm.Priors(**{name.replace("vine", "correlation"): LAWS[name][0] for name in names})
    for _ in range(REPLICATES):
        values = take({name: LAWS[name][1](rng) for name in names}, None)
        truth = take(problem.space.to_params(values), 0)
        X = BY_NAME[family].simulate_mixture(truth, ROWS, rng)[0]
        draws = (
            bm.Mixture(family, 2, priors=priors).fit(X, seed=rng, chains=2, draws=500, fallback=False).draws
        )
        thinned = [
            without_labels(family, take(draws, s), X)
            for s in np.linspace(0, len(draws["weight"]) - 1, RANKS, dtype=int)
        ]
        ranks.append((np.array(thinned) < without_labels(family, truth, X)).sum(axis=0))
    p_values = [
        stats.chisquare(np.bincount(column // 5, minlength=8)).pvalue for column in np.transpose(ranks)
    ]
    print(family, np.round(p_values, 3))
    assert min(p_values) > 0.01 / len(p_values)
