"""Columns that are fitted through a logarithm, a logit or an arcsinh."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesmix as bm


def lognormal(n=300, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=n)
    return pd.DataFrame({"dose": np.exp(8 * label + rng.normal(size=n)), "age": rng.normal(50, 5, n)}), label


@pytest.fixture(scope="module")
def logged():
    X, label = lognormal()
    X.iloc[::20, 0] = np.nan
    return bm.Mixture("normal", 2, transform={"dose": "log"}).fit(X, seed=1), X, label


def test_one_component_is_scipys_lognormal():
    dose = lognormal()[0]["dose"]
    fit = bm.Mixture("normal", 1, transform="log").fit(dose, method="em")
    law = stats.lognorm(*stats.lognorm.fit(dose, floc=0))
    assert fit.log_likelihood == pytest.approx(law.logpdf(dose).sum(), abs=1e-4)
    np.testing.assert_allclose(fit.score_samples(dose), law.logpdf(dose), atol=1e-4)


@pytest.mark.parametrize(
    ("transform", "inverse", "ends"),
    [
        ("log", np.exp, (0, 3000)),
        ("logit", special.expit, (0, 1)),
        (bm.Arcsinh(150), lambda z: 150 * np.sinh(z), (-1e5, 1e5)),
    ],
)
def test_the_density_is_in_the_users_units(transform, inverse, ends, tmp_path):
    x = inverse(np.random.default_rng(0).normal(size=200))
    bm.Mixture("normal", 2, transform=transform).fit(x, method="em", seed=0).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    total = integrate.quad(
        lambda at: np.exp(fit.score_samples([at]))[0], *ends, points=np.quantile(x, np.linspace(0, 1, 9))
    )
    assert total[0] == pytest.approx(1, abs=1e-4)
    assert stats.ks_2samp(fit.sample(2000, seed=0), x).pvalue > 0.2


def test_criteria_differ_from_those_of_the_logs_by_the_jacobian(logged):
    fit, X, _ = logged
    by_hand = bm.Mixture("normal", 2).fit(X.assign(dose=np.log(X["dose"])), seed=1)
    jacobian = -np.log(X["dose"]).sum()
    assert fit.log_likelihood == pytest.approx(by_hand.log_likelihood + jacobian)
    assert fit.waic().elpd == pytest.approx(by_hand.waic().elpd + jacobian)
    assert fit.log_evidence().value == pytest.approx(by_hand.log_evidence().value + jacobian)
    raw = bm.Mixture("t", 2).fit(X, method="em", seed=0)
    assert bm.compare({"raw": raw, "logs": fit}).index[0] == "logs"
    assert "Logs would fit far better" in str(raw)
    assert "Logs would" not in str(fit)


def test_no_advice_where_logs_are_worse():
    x = np.append(np.abs(np.random.default_rng(0).normal(3, 1, 1000)), 0.1)
    assert "Logs would" not in str(bm.Mixture("normal", 1).fit(x, method="em"))


def test_imputations_and_axes_are_in_the_users_units(logged):
    import matplotlib

    matplotlib.use("agg")
    fit, X, _ = logged
    imputed = fit.impute()
    assert (imputed.lower["dose"] > 0).all()
    pd.testing.assert_frame_equal(imputed.filled.where(X.notna()), X, check_exact=True)
    assert "centre log(dose)" in str(fit)
    ax = bm.plot_clusters(fit)
    np.testing.assert_allclose(
        [float(label.get_text()) for label in ax.get_xticklabels()], np.exp(ax.get_xticks())
    )
    matplotlib.pyplot.close("all")


def test_limits_are_in_the_users_units():
    x = np.random.default_rng(0).lognormal(size=500)
    fit = bm.Mixture("normal", 1, transform="log", limits=(0.5, None)).fit(
        np.where(x < 0.5, 0, x), method="em"
    )
    law = stats.lognorm(
        *stats.lognorm.fit(stats.CensoredData.left_censored(np.maximum(x, 0.5), x < 0.5), floc=0)
    )
    assert fit.log_likelihood == pytest.approx(
        law.logpdf(x[x > 0.5]).sum() + (x < 0.5).sum() * law.logcdf(0.5), abs=1e-3
    )
    assert fit.limits == {0: (0.5, None)}
    assert fit.sample(100, seed=0).min() == 0.5


@pytest.mark.slow
def test_select_weighs_logs():
    X, _ = lognormal()
    found = bm.select(X, seed=0)
    assert found.best.model.transform == {"dose": "log"}
    by_hand = bm.select(X.assign(dose=np.log(X["dose"])), seed=0)
    np.testing.assert_array_equal(found.best.labels, by_hand.best.labels)
    evidence = by_hand.ranks["log_evidence"].iloc[0] - np.log(X["dose"]).sum()
    assert found.ranks["log_evidence"].iloc[0] == pytest.approx(evidence, abs=0.01)
    assert found.table["probability"].sum() == pytest.approx(1)
    assert found.fits["normal K=2"].method == "em"


@pytest.mark.slow
def test_select_keeps_both_scales_where_it_is_close():
    x = np.random.default_rng(1).gamma(2, size=60)
    found = bm.select(x, ["normal", "skew_normal"], [1, 2], seed=0)
    ranked = found.table.query("status == 'ranked'")
    assert set(ranked["transform"]) == {"log", "none"}
    assert ranked["probability"].is_monotonic_decreasing
    assert np.isfinite(found.score_samples(x)).all()


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        ("sqrt", "A transform is"),
        ({"pulse": "log"}, "no column 'pulse'"),
        ("logit", "'dose' has .* which has no logit"),
    ],
)
def test_bad_transforms(transform, words):
    with pytest.raises(bm.InputError, match=words):
        bm.Mixture(transform=transform).fit(lognormal()[0], method="em")


def test_a_new_row_outside_the_domain_is_named(logged):
    fit, X, _ = logged
    with pytest.raises(bm.InputError, match="'dose' has 0 in row 0, which has no log"):
        fit.predict(X.assign(dose=0.0))


def test_a_log_t_has_no_expected_shortfall_on_its_long_side():
    dose = np.exp(np.random.default_rng(0).standard_t(4, 300))
    fit = bm.Mixture("t", 1, transform="log").fit(dose, method="em")
    assert bm.risk.expected_shortfall(fit, [-1]).estimate == np.inf
    assert -1 < bm.risk.expected_shortfall(fit, [1]).estimate < 0
