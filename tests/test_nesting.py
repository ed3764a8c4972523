"""Likelihood-ratio tests, and two-level mixtures."""

import numpy as np
import pytest
from scipy import stats
from support import errors

import bayesmix as bm


def fitted(X, family="normal", components=2, covariance="VVV", **settings):
    return bm.Mixture(family, components, covariance=covariance, **settings).fit(X, method="em", seed=0)


@pytest.mark.parametrize(
    ("null", "alternative", "method"),
    [
        ({"covariance": "EEE"}, {}, "chi-squared"),
        ({"covariance": "EII"}, {"covariance": "VEE"}, "chi-squared"),
        ({"covariance": "EEI"}, {"covariance": "EEV"}, "chi-squared"),
        ({"covariance": "factor:CCU:1"}, {"covariance": "factor:UUU:1"}, "chi-squared"),
        ({"covariance": "cholesky:VVA:1"}, {}, "chi-squared"),
        ({"equal_weights": True}, {}, "chi-squared"),
        ({"family": "t", "tied_shape": True}, {"family": "t"}, "chi-squared"),
        ({"covariance": "EII"}, {"covariance": "EEV"}, "bootstrap"),
        ({"covariance": "VVI"}, {"covariance": "factor:UUU:1"}, "bootstrap"),
        ({"covariance": "factor:UUC:1"}, {"covariance": "factor:UUC:2"}, "bootstrap"),
        ({"covariance": "factor:CCU:2"}, {"covariance": "factor:UUU:2"}, "bootstrap"),
        (
            {"components": 1, "covariance": "subspace:AkjBkQkD:1"},
            {"covariance": "subspace:AkjBkQkDk:1,2"},
            "bootstrap",
        ),
        ({"components": 1}, {}, "bootstrap"),
        ({}, {"family": "t"}, "bootstrap"),
        ({"components": 1}, {"components": 1, "family": "skew_normal"}, "bootstrap"),
    ],
    ids=str,
)
@pytest.mark.slow_but("chi-squared")
def test_the_law_suits_the_nesting(null, alternative, method, ais, monkeypatch):
    monkeypatch.setattr("bayesmix.selection.likelihood_ratio.REPLICATES", 2)
    small, large = fitted(ais, **null), fitted(ais, **alternative)
    test = bm.likelihood_ratio_test(small, large, seed=0)
    assert test.method == method
    assert test.statistic == pytest.approx(2 * (large.log_likelihood - small.log_likelihood))
    if method == "chi-squared":
        assert test.df == large.n_parameters - small.n_parameters
        assert test.p_value == pytest.approx(stats.chi2(test.df).sf(test.statistic))
    else:
        assert np.isfinite(test.replicates).all()


@pytest.mark.parametrize(
    ("null", "alternative", "message"),
    [
        ({}, {"covariance": "EEE"}, "smaller model first"),
        ({"covariance": "VVI"}, {"covariance": "EEV"}, "EEV does not contain VVI"),
        ({"family": "t"}, {"family": "skew_normal"}, "skew_normal does not contain t"),
        ({"covariance": "EII"}, {"equal_weights": True}, "equal weights"),
    ],
)
def test_fits_that_are_not_nested_are_refused(null, alternative, message, ais):
    with pytest.raises(bm.InputError, match=message):
        bm.likelihood_ratio_test(fitted(ais, **null), fitted(ais, **alternative))


@pytest.mark.slow
def test_the_bootstrap_agrees_with_chi_squared_where_both_hold(faithful):
    test = bm.likelihood_ratio_test(
        fitted(faithful, covariance="EEE"), fitted(faithful), n_bootstrap=199, seed=0
    )
    assert stats.kstest(test.replicates, stats.chi2(3).cdf).pvalue > 0.01


@pytest.mark.slow
def test_the_bootstrap_of_the_number_of_components_holds_its_level(faithful):
    def p_value(X):
        fits = (fitted(X, components=components, covariance="EEE") for components in (1, 2))
        return bm.likelihood_ratio_test(*fits, n_bootstrap=19, seed=0).p_value

    assert (
        0.35
        < np.mean([p_value(np.random.default_rng(seed).normal(size=(80, 2))) for seed in range(30)])
        < 0.7
    )
    assert p_value(faithful) == 0.05


@pytest.fixture(scope="module")
def crosses():
    """Two clusters, each of two thin bars."""
    rng, bar = np.random.default_rng(0), np.arange(400) % 4
    return rng.normal(size=(400, 2)) * np.where(bar[:, None] % 2, [2, 0.2], [0.2, 2]) + 7 * (
        bar[:, None] // 2
    ), bar // 2


@pytest.mark.parametrize("method", ["em", "nuts"])
def test_a_two_level_mixture(method, crosses, tmp_path):
    X, truth = crosses
    fit = bm.Mixture("normal", 2, n_subcomponents=2).fit(X, method=method, seed=0)
    assert (list(fit.cluster_of), fit.membership.shape) == ([0, 0, 1, 1], (400, 2))
    assert errors(fit.labels, truth) == errors(fit.partition().labels, truth) == 0
    assert fit.log_likelihood == pytest.approx(fitted(X, components=4).log_likelihood, abs=1e-3)
    assert fit.icl < fit.bic + 1
    assert fit.membership_interval(X[:3]).shape == (3, 2, 2)
    np.testing.assert_allclose(fit.coclustering([0, 1, 2])[0], [1, 1, 0], atol=0.01)
    fit.save(tmp_path / "fit.nc")
    assert str(bm.load(tmp_path / "fit.nc")) == str(fit)


def test_a_known_class_may_have_components_far_apart():
    rng, corner = np.random.default_rng(0), np.arange(400) % 4
    X, truth = (
        rng.normal(size=(400, 2)) + 8 * np.column_stack([corner % 2, corner // 2]),
        np.array([*"abba"])[corner],
    )
    fit = bm.Mixture("normal", 2, n_subcomponents=2).fit(X[:200], labels=truth[:200], method="em", seed=0)
    assert list(fit.cluster_of) == [*"aabb"]
    np.testing.assert_array_equal(fit.predict(X[200:]), truth[200:])
