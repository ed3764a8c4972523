"""Moments, risk and backtests."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import BY_NAME, ROWS, component_of

import bayesmix as bm
from bayesmix import risk
from bayesmix._utils.arrays import take
from bayesmix.families import FAMILIES

PORTFOLIO = np.array([0.7, -0.2, 0.5])


def fit_with(family, params, ais):
    model = bm.Mixture(family, len(params["weight"]))
    problem = model.checked(model.table(ais))
    base = bm.Mixture("normal", 1).fit(ais, method="em", seed=0, n_starts=1)
    return replace(
        base,
        model=model,
        problem=replace(problem, family=FAMILIES[family]),
        estimates=(replace(base.estimates[0], params=params),),
    )


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_moments_against_the_definition(row):
    params = row.mixture(2, 3, np.random.default_rng(0))
    found = FAMILIES[row.name].moments(take(params, None))
    for k in range(2):
        mean, covariance = row.moments(component_of(params, k))
        np.testing.assert_allclose([part[0, k] for part in found], [mean, np.diag(covariance)], rtol=1e-6)


def test_the_moments_of_a_fit(posterior, ais):
    moments = posterior.moments().loc["mixture"]
    assert (moments.loc["mean", "lower"] < ais.mean()).all() and (
        ais.mean() < moments.loc["mean", "upper"]
    ).all()
    np.testing.assert_allclose(moments.loc["sd", "estimate"], ais.std(), rtol=0.05)
    params = BY_NAME["t"].mixture(2, 3, np.random.default_rng(0)) | {"df": np.array([1.5, 9])}
    heavy = fit_with("t", params, ais).moments()["estimate"]
    assert list(np.isinf(heavy.xs("BMI", level="feature"))) == [False, True, False, False, False, True]


@pytest.mark.parametrize("df", [0.8, 1.5, 4, 1e5])
@pytest.mark.parametrize("alpha", [1e-4, 0.05])
def test_the_risk_of_a_t_law(df, alpha, ais):
    params = BY_NAME["t"].mixture(1, 3, np.random.default_rng(0)) | {"df": np.array([df])}
    fit, mean, sd = (
        fit_with("t", params, ais),
        params["loc"][0] @ PORTFOLIO,
        np.sqrt(PORTFOLIO @ params["scale"][0] @ PORTFOLIO),
    )
    z = stats.t(df).ppf(alpha)
    shortfall = sd * (df + z**2) / (df - 1) * stats.t(df).pdf(z) / alpha - mean if df > 1 else np.inf
    assert float(risk.value_at_risk(fit, PORTFOLIO, alpha)) == pytest.approx(-mean - sd * z, rel=1e-4)
    assert float(risk.expected_shortfall(fit, PORTFOLIO, alpha)) == pytest.approx(shortfall, rel=1e-3)


@pytest.mark.parametrize("row", ROWS, ids=BY_NAME)
@pytest.mark.slow_but("^(normal|t|skew_t|sal|gh|unrestricted_skew_t)$")
def test_risk_against_simulation(row, ais):
    rng = np.random.default_rng(0)
    params = row.mixture(2, 3, rng)
    fit, returns = fit_with(row.name, params, ais), row.simulate_mixture(params, 100_000, rng)[0] @ PORTFOLIO
    losses = -returns[risk.violations(returns, risk.value_at_risk(fit, PORTFOLIO, 0.05))]
    assert abs(len(losses) - 5000) < 4.5 * np.sqrt(5000)
    assert float(risk.expected_shortfall(fit, PORTFOLIO, 0.05)) == pytest.approx(
        losses.mean(), abs=6 * stats.sem(losses)
    )


def test_a_posterior_gives_an_interval(posterior, ais):
    found = risk.value_at_risk(posterior, {"Bfat": -1}, 0.05)
    assert found.lower < found.estimate < found.upper
    assert found.lower < ais["Bfat"].quantile(0.95) < found.upper
    assert risk.backtest(-ais["Bfat"], found).exceeding_ratio == pytest.approx(1, abs=0.3)
    for weights, message in ({"Wt": 1}, "column 'Wt'"), ([1, 2], "3 finite numbers"):
        with pytest.raises(bm.InputError, match=message):
            risk.value_at_risk(posterior, weights)


@pytest.mark.parametrize(
    ("days", "moves"),
    [
        ([], [[249, 0], [0, 0]]),
        ([10, 11, 12, 100, 249], [[242, 3], [2, 2]]),
        ([5, 50, 90], [[243, 3], [3, 0]]),
    ],
    ids=["none", "consecutive", "apart"],
)
def test_the_backtests(days, moves):
    returns, count = np.where(np.isin(np.arange(250), days), -3.0, -2.0), len(days)
    coverage = 2 * (stats.binom.logpmf(count, 250, count / 250) - stats.binom.logpmf(count, 250, 0.01))
    independence = (
        stats.chi2_contingency(moves, correction=False, lambda_="log-likelihood").statistic if days else 0
    )
    found = risk.backtest(returns, 2.0)
    assert found[:3] == (250, count, pytest.approx(count / 2.5))
    assert found.kupiec == pytest.approx((coverage, stats.chi2(1).sf(coverage)))
    assert found.christoffersen == pytest.approx((independence, stats.chi2(1).sf(independence)))
    assert found.joint == pytest.approx((coverage + independence, np.exp(-(coverage + independence) / 2)))


def test_a_backtest_names_bad_input():
    with pytest.raises(bm.InputError, match="missing"):
        risk.backtest([0.1, np.nan], 1)
    with pytest.raises(bm.InputError, match="True or False"):
        risk.kupiec([0.3, -1.2])
