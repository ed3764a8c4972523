"""Clusters too rare for EM's sample to show, and families against those that they contain."""

import dask.array as da
import numpy as np
import pytest

import bayesmix as bm


def with_a_rare_cluster(seed, n=300_000, rare=40):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + rare, 3))
    X[2 * n // 3 : n, 0] += 5
    X[n:] = [2, 7, 7] + X[n:] / 2
    return X


@pytest.mark.parametrize("family", ["normal", "t", "skew_t"])
@pytest.mark.parametrize(("n", "rare"), [(300_000, 40), (9000, 12)])
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 10))]
)
@pytest.mark.slow_but("0-9000")
def test_a_rare_cluster_is_found(family, n, rare, seed):
    fit = bm.Mixture(family, 3).fit(with_a_rare_cluster(seed, n, rare), method="em", seed=seed)
    np.testing.assert_array_equal(np.flatnonzero(fit.labels == fit.labels[-1]), np.arange(n, n + rare))
    assert "Nearly empty" not in str(fit)


@pytest.mark.slow
def test_it_is_found_in_dask_and_by_the_other_methods():
    X = with_a_rare_cluster(0, 60_000, 25)
    for table, method in (da.from_array(X, chunks=25_000), "em"), (X, "map"):
        labels = bm.Mixture("t", 3).fit(table, method=method, seed=0, fallback=False).predict(X)
        assert (labels == labels[-1]).sum() == 25


@pytest.mark.slow
def test_t_does_not_end_below_normal():
    X = with_a_rare_cluster(0)
    normal, t = (bm.Mixture(family, 3).fit(X, method="em", seed=0) for family in ("normal", "t"))
    assert t.log_likelihood > normal.log_likelihood - 0.01


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow_but("1")
def test_two_rare_clusters(seed):
    X = with_a_rare_cluster(seed, 60_000, 40)
    X[-20:] *= -1
    labels = bm.Mixture("normal", 4).fit(X, method="em", seed=seed).labels
    assert [(labels == labels[row]).sum() for row in (-1, -21)] == [20, 20]


def test_a_rare_cluster_beside_noise():
    X = with_a_rare_cluster(0, 6000, 20)
    labels = bm.Mixture("normal", 3, noise=True).fit(X, method="em", seed=0).labels
    assert (labels == labels[-1]).sum() == 20
