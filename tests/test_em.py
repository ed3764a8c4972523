import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.mixture import GaussianMixture
from support import BY_NAME, ROWS, errors, having, slope

import bayesmix as bm
from bayesmix._utils import parallel
from bayesmix._utils.arrays import take
from bayesmix.data.convert import as_table
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.inference.em import starts
from bayesmix.inference.em.objective import EMObjective
from bayesmix.model.likelihood import Likelihood

# The best log-likelihoods that other packages reach on AIS, bankruptcy, Old Faithful and GvHD.
PEERS = {
    "normal": (-1747.12, -652.03, -1130.26, -209452.2),
    "t": (-1733.69, -641.37, -1129.96, -209347.0),
    "skew_normal": (-1710.16, -630.92, -1110.23, -208808.8),
    "skew_t": (-1709.27, -622.18, -1110.22, -208589.2),
    "unrestricted_skew_normal": (-1739.03, -640.15, -1116.38),  # by direct maximisation: no package has it
    "unrestricted_skew_t": (-1725.01, -627.70, -1115.71),
    "gh": (-1715.92, -624.15, -1111.66, -208916.2),
    "nig": (-1715.98, -624.04, -1111.21),  # by direct maximisation
}
DATA = ("ais", "bankruptcy", "faithful", "gvhd_positive")
every_family = pytest.mark.parametrize("row", ROWS, ids=BY_NAME)


@pytest.mark.parametrize(
    "seeds", [range(1), pytest.param(range(1, 11), marks=pytest.mark.slow)], ids=["one", "ten"]
)
@pytest.mark.parametrize(
    ("family", "name", "target"), [(family, *pair) for family in PEERS for pair in zip(DATA, PEERS[family])]
)
@pytest.mark.slow_but("^(normal|t|skew_t)-(ais|faithful)")
def test_reaches_the_best_peer(family, name, target, seeds, ais, unshipped):
    X = (
        ais
        if name == "ais"
        else unshipped(name).iloc[:, :2]
        if name == "bankruptcy"
        else bm.datasets.load(name)
    )
    model = bm.Mixture(family, 5 if name == "gvhd_positive" else 2, limits=False, resolution=False)
    assert min(model.fit(X, method="em", seed=seed).log_likelihood for seed in seeds) >= target - 0.1


@pytest.mark.parametrize(
    ("covariance", "theirs"), [("VVV", "full"), ("EEE", "tied"), ("diag", "diag"), ("spherical", "spherical")]
)
def test_normal_agrees_with_scikit_learn(covariance, theirs, faithful):
    fit = bm.Mixture("normal", 2, covariance=covariance).fit(faithful, method="em", seed=0)
    peer = GaussianMixture(2, covariance_type=theirs, tol=1e-10, reg_covar=0, random_state=0).fit(faithful)
    order = np.argsort(peer.means_[:, 0])
    assert (fit.bic, fit.aic) == pytest.approx((peer.bic(faithful), peer.aic(faithful)), abs=1e-4)
    np.testing.assert_allclose(fit.params["loc"], peer.means_[order], rtol=1e-5)
    np.testing.assert_allclose(fit.membership, peer.predict_proba(faithful)[:, order], atol=1e-4)
    assert fit.icl == pytest.approx(
        fit.bic - 2 * np.log(peer.predict_proba(faithful).max(axis=1)).sum(), abs=1e-2
    )


@every_family
@pytest.mark.parametrize("covariance", ["VVV", "EEE"])
def test_the_likelihood_never_falls(row, covariance, ais):
    rng = np.random.default_rng(0)
    problem = bm.Mixture(row.name, 2, covariance=covariance).problem(as_table(ais))
    objective = EMObjective(problem, problem.table.fitted)
    position = objective.position(starts.fresh(problem, objective.rows, 4, rng))
    direction = rng.normal(size=position.shape)
    found = slope(lambda x: objective(x).value, position, direction, 1e-5)
    np.testing.assert_allclose(found, np.vecdot(objective(position).gradient, direction), rtol=1e-5)
    for _ in range(10):  # plain EM, with nothing to catch a fall
        before = objective(position)
        # Without a true W the step is not EM's, and promises only to set out uphill.
        position = position + before.base_step * (1 if row in having("latent variables") else 0.25)
        assert (objective(position).value > before.value).all()
    optimiser, values = objective.optimiser(position), []
    with np.errstate(all="ignore"):
        for evaluations in range(40):
            optimiser.run(np.arange(4), evaluations, 1e-9)
            values.append(objective(optimiser.position).value)
    assert (np.diff(values, axis=0) >= 0).all()


@every_family
@pytest.mark.slow_but("^(normal|skew_t|sal|gh)$")
def test_the_reported_likelihood_is_that_of_the_params(row, faithful):
    fit = bm.Mixture(row.name, 2, covariance="EEE").fit(faithful, method="em", seed=0)
    assert fit.score_samples(faithful).sum() == pytest.approx(fit.log_likelihood, abs=1e-6)
    np.testing.assert_array_equal(*fit.params["scale"])
    assert fit.n_parameters == 1 + 4 + 3 + np.size(fit.params.get("skew", [])) + 2 * len(row.shapes)


def test_the_default_tolerance_does_not_stop_early():
    rng = np.random.default_rng(0)
    X, model = np.concatenate([rng.normal(0, 1, 300), rng.normal(2, 1, 100)]), bm.Mixture("normal", 2)
    default, tight = (model.fit(X, method="em", seed=0, **options) for options in ({}, {"tol": 1e-12}))
    np.testing.assert_allclose(default.params["weight"], tight.params["weight"], atol=1e-4)


@every_family
@pytest.mark.parametrize(("factor", "shift"), [([1e6, 1e-6, 1], 0), (1, 1e9)])
@pytest.mark.slow_but("(^|-)(normal|skew_t|gh)(-em)?$")
def test_units_change_only_the_units(row, factor, shift, ais):
    model = bm.Mixture(row.name, 2)
    fit, moved = (model.fit(X, method="em", seed=0, n_starts=16) for X in (ais, ais * factor + shift))
    np.testing.assert_array_equal(fit.labels, moved.labels)
    assert moved.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)
    np.testing.assert_allclose((moved.params["loc"] - shift) / factor, fit.params["loc"], rtol=1e-3)


@given(st.sampled_from(ROWS), st.integers(1, 3), st.integers(1, 3), st.integers(0, 10**6))
@pytest.mark.slow
def test_any_clear_mixture_is_found(row, components, p, seed):
    rng = np.random.default_rng(seed)
    params = row.mixture(components, p, rng) | {"weight": np.full(components, 1 / components)}
    params["loc"][:, 0] += 60 * np.arange(components)
    X, truth = row.simulate_mixture(params, 100 * components, rng)
    fit = bm.Mixture(row.name, components).fit(X, method="em", seed=seed)
    true_value = fit.problem.likelihood.by_row(Rows(X), take(params, None))[0].sum()
    assert fit.log_likelihood >= true_value
    assert errors(fit.labels, truth) <= 3
    np.testing.assert_allclose(fit.membership.sum(axis=1), 1)


def test_too_few_iterations_are_reported(ais):
    with pytest.warns(bm.ConvergenceWarning, match="max_iter"):
        assert not bm.Mixture().fit(ais, method="em", seed=0, max_iter=2).diagnostics.ok


def test_the_memory_of_a_sweep_does_not_grow_with_the_rows():
    rng, family = np.random.default_rng(0), FAMILIES["skew_t"]
    params, values = take(BY_NAME["skew_t"].mixture(8, 2, rng), None), rng.normal(size=(3_000_000, 2))
    Likelihood(family).sums(Rows(values[:1]), params)

    def peak(n):
        tracemalloc.start()
        with parallel.using(1):
            Likelihood(family).sums(Rows(values[:n]), params)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(3_000_000) < 1.1 * peak(600_000) < values[:600_000].nbytes / 10


def test_em_loads_neither_pymc_nor_a_plotting_library():
    program = (
        "import sys, bayesmix as bm\n"
        "fit = bm.Mixture().fit(bm.datasets.load('faithful'), method='em'); str(fit); fit.summary()\n"
        "assert not {'pymc', 'pytensor', 'matplotlib', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 11))])
def test_the_bankrupt_firms(seed, unshipped):
    firms = unshipped("bankruptcy")
    fit = bm.Mixture("unrestricted_skew_t", 2).fit(firms.iloc[:, :2], method="em", seed=seed)
    assert errors(fit.labels, firms["status"]) <= 5


@pytest.mark.parametrize("method", ["em", "map"])
@pytest.mark.parametrize("case", ["athletes", "wide", "ties"])
@pytest.mark.slow_but("(ties|athletes)-em")
def test_a_sal_location_stays_off_the_rows(case, method, ais):
    X = {"athletes": ais.to_numpy(), "wide": load_wine().data, "ties": np.vstack([ais, *[ais[5:6]] * 8])}[
        case
    ]
    fit = bm.Mixture("sal", 3 if case == "wide" else 2).fit(X, method=method, seed=0)
    for loc, spread in zip(fit.params["loc"], fit.problem.family.spread(fit.params).matrix):
        nearest, second = np.sort(
            cdist([loc], np.unique(X, axis=0), "mahalanobis", VI=np.linalg.inv(spread))[0]
        )[:2]
        assert nearest > max(second / 5, 0.03)
