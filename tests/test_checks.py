"""Predictive checks and prior sensitivity, through ArviZ."""

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm

matplotlib.use("agg")


@pytest.fixture(scope="module")
def checked(faithful):
    priors = bm.Priors(centre=bm.Normal(70, 15), variance=bm.InverseGamma(3, 60), weight=bm.Dirichlet(2))
    model = bm.Mixture("normal", 2, priors=priors, resolution=False)
    return model.fit(faithful["waiting"], seed=0).with_predictive()


def test_the_log_prior_is_scipys(checked):
    drawn = checked.idata["posterior"]
    found = checked.idata["log_prior"]
    np.testing.assert_allclose(found["centre"], stats.norm.logpdf(drawn["centre"], 70, 15).sum(axis=(2, 3)))
    np.testing.assert_allclose(
        found["variance"], stats.invgamma.logpdf(drawn["variance"], 3, scale=60).sum(axis=(2, 3))
    )
    np.testing.assert_allclose(found["weight"], stats.beta.logpdf(drawn["weight"][..., 0], 2, 2))


def test_the_prior_groups_follow_the_prior(checked):
    prior = checked.idata["prior"]
    assert stats.kstest(prior["centre"].values.ravel(), stats.norm(70, 15).cdf).pvalue > 0.001
    assert stats.kstest(prior["variance"].values.ravel(), stats.invgamma(3, scale=60).cdf).pvalue > 0.001


@pytest.mark.parametrize("group", ["prior", "posterior"])
def test_each_table_comes_from_its_own_draw(checked, group):
    drawn = checked.idata[group]
    rows = checked.idata[f"{group}_predictive"]["waiting"].values[:, :200, :, None]
    weight, loc, scale = (
        drawn[name].values[:, :200].reshape(-1, 200, 1, 2) for name in ("weight", "loc", "scale")
    )
    levels = (weight * stats.norm.cdf(rows, loc, scale**0.5)).sum(axis=-1)
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 0.001


@pytest.mark.filterwarnings("error::UserWarning")
def test_arviz_checks_by_column(posterior, tmp_path):
    fit = posterior.with_predictive(draws=200)
    assert list(fit.idata["posterior_predictive"]) == ["BMI", "LBM", "Bfat"]
    assert fit.idata["posterior_predictive"].sizes == {"chain": 4, "draw": 50, "observation": 202}
    assert az.plot_ppc_dist(fit.idata).viz["plot"].data_vars.keys() == {"BMI", "LBM", "Bfat"}
    az.plot_ppc_tstat(fit.idata, var_names=["Bfat"], t_stat="median")
    az.plot_prior_posterior(fit.idata, var_names=["weight"])
    matplotlib.pyplot.close("all")
    assert fit.idata["log_likelihood"].identical(posterior.idata["log_likelihood"])
    assert "prior" not in posterior.idata
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").idata.identical(fit.idata)


@pytest.mark.slow
def test_replicates_keep_units_gaps_levels_and_covariates():
    rng = np.random.default_rng(0)
    age = rng.normal(size=300)
    high = rng.random(300) < 1 / (1 + np.exp(-3 * age))
    X = pd.DataFrame(
        {"CD4/CD8": np.exp(rng.normal(3 * high, 0.4)), "y": 1 + rng.binomial(2, 0.2 + 0.5 * high)}
    )
    X.iloc[0, 0] = np.nan
    model = bm.Mixture("normal", 2, transform="log", weight_formula="age")
    idata = model.fit(X, covariates=pd.DataFrame({"age": age}), seed=0).with_predictive(400).idata
    np.testing.assert_allclose(idata["observed_data"]["CD4_CD8"], X["CD4/CD8"])
    np.testing.assert_array_equal(idata["observed_data"]["y_"], X["y"])
    ratio = idata["posterior_predictive"]["CD4_CD8"].values.reshape(400, 300)
    assert np.isnan(ratio[:, 0]).all()
    assert np.corrcoef(np.log(ratio[:, 1:]).mean(axis=0), age[1:])[0, 1] > 0.9
    assert np.unique(idata["posterior_predictive"]["y_"]).tolist() == [1, 2, 3]


def test_sensitivity_is_arvizs(checked):
    table = checked.prior_sensitivity()
    for group in "prior", "likelihood":
        theirs = az.psense(checked.idata, var_names=["weight"], group=group)["weight"]
        np.testing.assert_allclose(table.xs("weight", level="parameter")[group], theirs, rtol=1e-6)
    assert (table.xs("centre", level="parameter")["diagnosis"] == "").all()


def test_a_prior_that_fights_the_data_is_found(faithful):
    priors = bm.Priors(centre=bm.Normal(60, 1), variance=bm.InverseGamma(3, 60), weight=bm.Dirichlet(2))
    fit = bm.Mixture("normal", 1, priors=priors).fit(faithful["waiting"], seed=0)
    assert "conflict" in fit.prior_sensitivity().loc[(0, "centre", "waiting"), "diagnosis"]
    assert fit.prior_sensitivity(["weight"])["prior"].max() == 0
    with pytest.raises(bm.InputError, match="no prior 'df'"):
        fit.prior_sensitivity("df")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bm.Mixture("gh", 2, covariance="VEV"),
        bm.Mixture("t", 2, covariance="factor:UUU:1", noise=True),
        bm.Mixture("normal", "auto"),
        bm.Mixture("t", 2, fixed={"df": 4, 0: {"loc": [22, 55, 17]}}),
        bm.Mixture("normal", 2, sparse=True, covariance="VVI"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_other_models_have_the_groups(model, ais):
    fit = model.fit(ais, seed=0).with_predictive(100)
    assert np.isfinite(fit.idata["log_prior"].to_dataset().to_array()).all()
    assert np.isfinite(fit.idata["posterior_predictive"]["BMI"]).all()
    assert fit.prior_sensitivity().index.isin(fit.summary().index).all()


def test_a_point_has_no_checks(faithful):
    fit = bm.Mixture("normal", 2).fit(faithful, method="em", seed=0)
    for check in fit.with_predictive, fit.prior_sensitivity:
        with pytest.raises(bm.FitError, match="no draws"):
            check()
