"""The way back from users' own PyMC models."""

import math
import pickle
import runpy
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from support import BY_NAME, errors

import bayesmix as bm
from bayesmix.distributions import MvMixture

MODELS = Path(__file__).parents[1] / "models"
VALUES = np.array([-2.4, -1.9, -1.7, -1.2, -0.3, 0.9, 1.4, 1.6, 2.2, 2.9])


def crossing_lines(seed, n=300):
    """Two regressions that cross, in units far from 1, with skewed and heavy-tailed errors."""
    rng = np.random.default_rng(seed)
    dose, label = rng.uniform(0, 100, n), rng.random(n) < 0.4
    component = {"loc": np.zeros(1), "scale": np.full((1, 1), 100.0), "skew": np.full(1, 30.0), "df": 5}
    noise = BY_NAME["skew_t"].simulate(component, n, rng)[:, 0]
    return dose, np.where(label, 1400 - 4 * dose, 1000 + 3 * dose) + noise, label


def regressions(dose, response):
    with pm.Model(coords={"component": range(2)}) as model:
        weight = pm.Dirichlet("weight", np.ones(2), dims="component")
        intercept = pm.Normal("intercept", 0, 2000, dims="component")
        slope = pm.Normal("slope", 0, 10, dims="component")
        sd = pm.LogNormal("sd", 2.5, 1, dims="component")
        skew = pm.Normal("skew", 0, 50, dims="component")
        df = pm.Gamma("df", 2, 0.1)
        loc = (intercept + slope * dose[:, None])[..., None]
        scale = sd[:, None, None] ** 2
        MvMixture(
            "y",
            "skew_t",
            weight=weight,
            loc=loc,
            scale=scale,
            skew=skew[:, None],
            df=df,
            observed=response[:, None],
        )
    return model


@pytest.fixture(scope="module")
def lines():
    dose, response, label = crossing_lines(0)
    return bm.from_pymc(regressions(dose, response), seed=1), label


def test_a_mixture_of_regressions_needs_no_starting_values(lines):
    fit, label = lines
    assert fit.diagnostics.ok
    assert fit.exchangeable
    assert errors(fit.labels, label) < 0.06 * len(label)
    slopes = fit.summary().xs("slope", level="parameter").sort_values("estimate")
    assert (abs(slopes["estimate"] - [-4, 3]) < 4 * slopes["sd"]).all()
    assert ("shared", "df", "") in fit.summary().index


def test_the_result_has_what_a_fit_has(lines):
    fit, label = lines
    np.testing.assert_allclose(fit.membership.sum(axis=1), 1)
    assert errors(fit.partition().labels, fit.labels) <= 6
    assert fit.loo().elpd == pytest.approx(fit.waic().elpd, abs=0.5)
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loo().elpd, abs=0.05)
    assert fit.log_evidence().reliable
    assert fit.membership_interval().shape == (len(label), 2, 2)
    assert fit.idata["posterior"]["slope"].dims == ("chain", "draw", "component")
    assert "cluster 1" in str(fit)
    assert "Converged" in fit._repr_html_()
    for plot in bm.plot_clusters, bm.plot_membership, bm.plot_coclustering:
        plt.close(plot(fit).figure)
    with pytest.raises(bm.InputError, match="densities at new rows"):
        bm.plot_density(fit)
    with pytest.raises(bm.InputError, match="only the rows of that model"):
        fit.predict(np.ones((2, 1)))
    with pytest.raises(pickle.PicklingError, match="idata"):
        pickle.dumps(fit)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_other_regressions(seed):
    dose, response, label = crossing_lines(seed, 200 * seed)
    assert errors(bm.from_pymc(regressions(dose, response), seed=seed).labels, label) < 0.07 * len(label)


def assert_agree(theirs, ours):
    assert np.abs(theirs.membership - ours.membership).max() < 0.03
    assert theirs.waic().elpd == pytest.approx(ours.waic().elpd, abs=1)
    factor = bm.bayes_factor(theirs, ours)
    assert abs(factor.value) < 4 * factor.error + 0.02


@pytest.mark.slow
def test_our_own_model_comes_back_as_it_was(ais):
    """At the default number of draws, Monte Carlo error alone moves a membership by 0.05."""
    posterior = bm.Mixture("skew_t", 2).fit(ais, seed=1, draws=6000)
    fit = bm.from_pymc(posterior.model.to_pymc(ais), seed=2, draws=6000)
    assert_agree(fit, posterior)
    assert set(fit.summary().index.get_level_values("parameter")) >= {"weight", "loc", "scale", "skew", "df"}
    table = bm.compare({"ours": posterior, "theirs": fit})
    assert table["elpd_waic"].notna().all()
    with pytest.raises(bm.InputError, match="is a PyMC model"):
        bm.compare({"ours": posterior, "theirs": fit}, "bic")


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["labels", "noise", "gaps and limits", "weights", "heap", "sal", "structure"]
)
def test_every_kind_of_our_own_model_comes_back(case, faithful):
    rng = np.random.default_rng(0)
    X, model, marks = faithful, bm.Mixture("t", 2, noise=case == "noise"), {}
    if case == "labels":
        marks["labels"] = np.where(rng.random(272) < 0.2, faithful["waiting"] < 68, -1)
    if case == "gaps and limits":
        X = X.mask(rng.random(X.shape) < 0.15).clip(upper=85)
    if case == "weights":
        marks["weights"] = rng.integers(3, size=272)
    if case == "heap":
        X = X.iloc[[*range(272), *[5] * 80]]
    if case == "sal":
        model = bm.Mixture("sal", 2)
    if case == "structure":
        model = bm.Mixture("normal", 2, covariance="VVI")
    ours, theirs = model.fit(X, seed=1, **marks), bm.from_pymc(model.to_pymc(X, **marks), seed=1)
    assert np.abs(theirs.membership - ours.membership[ours.table.scored]).max() < 0.03
    assert theirs.waic().elpd == pytest.approx(ours.waic().elpd, abs=1)
    assert bm.bayes_factor(theirs, ours).value == pytest.approx(0, abs=0.2)


def two_normals(prior_means=(0.0, 0.0), **options):
    with pm.Model() as model:
        mu = pm.Normal("mu", np.array(prior_means), 2, shape=2, **options)
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), mu, 1.0, observed=VALUES)
    return model


def exact_evidence(prior_means):
    """By the sum over all 2^n labellings, with the weights and the means integrated out."""
    terms = []
    for code in range(2 ** len(VALUES)):
        first = (code >> np.arange(len(VALUES))) % 2 == 1
        term = special.betaln(1 + first.sum(), 1 + (~first).sum())
        for own, mean in zip((VALUES[first], VALUES[~first]), prior_means):
            if len(own):
                term += stats.multivariate_normal(np.full(len(own), mean), np.eye(len(own)) + 4).logpdf(own)
        terms.append(term)
    return special.logsumexp(terms)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("prior_means", [(0.0, 0.0), (-2.0, 2.0), (-0.2, 0.2)])
@pytest.mark.slow
def test_the_evidence_counts_only_the_copies_that_there_are(prior_means):
    fit = bm.from_pymc(two_normals(prior_means), seed=0)
    assert fit.exchangeable == (prior_means[0] == prior_means[1])
    assert fit.log_evidence().value == pytest.approx(exact_evidence(prior_means), abs=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_an_ordered_model_is_not_exchangeable():
    fit = bm.from_pymc(two_normals(transform=pm.distributions.transforms.ordered), seed=0)
    assert not fit.exchangeable
    assert fit.log_evidence().value == pytest.approx(exact_evidence((0, 0)) - math.log(2), abs=0.1)
    assert "1/K!" in fit.log_evidence().reason


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.slow
def test_the_users_own_draws_are_relabelled():
    fit = bm.from_pymc(two_normals(), seed=0)
    given = fit.idata.copy(deep=True)
    for name in "mu", "w":
        draws = given["posterior"][name].to_numpy()
        draws[::2] = draws[::2, :, ::-1].copy()
    before = given["posterior"]["mu"].to_numpy().copy()
    assert az.rhat(given)["mu"].max() > 1.5
    again = bm.from_pymc(two_normals(), given)
    assert again.diagnostics.r_hat < 1.02
    np.testing.assert_allclose(again.membership, fit.membership, atol=0.01)
    np.testing.assert_array_equal(given["posterior"]["mu"], before)
    assert again.log_evidence().value == pytest.approx(exact_evidence((0, 0)), abs=0.1)
    given["posterior"]["mu"] = given["posterior"]["mu"] + 1.5
    with pytest.raises(bm.InputError, match="to one side"):
        bm.from_pymc(two_normals(), given)
    del given["posterior"]["w"]
    with pytest.raises(bm.InputError, match="no draws of 'w'"):
        bm.from_pymc(two_normals(), given)


@pytest.mark.slow
def test_mirror_modes_give_one_clustering():
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(-2, 1, 60), rng.normal(3, 1, 40))
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.NormalMixture("y", pt.stack([p, 1 - p]), pm.Normal("mu", 0, 5, shape=2), 1.0, observed=y)
    fit = bm.from_pymc(model, seed=2)
    assert [mode.probability for mode in fit.modes] == pytest.approx([0.5, 0.5], abs=0.03)
    assert fit.membership.max(axis=1).mean() > 0.98
    assert errors(fit.labels, np.arange(100) < 60) <= 1
    half = bm.from_pymc(model, fit.idata).log_evidence()
    assert half.value == pytest.approx(fit.log_evidence().value - math.log(2), abs=0.1)
    assert "miss some" in half.reason


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_a_spare_component_whose_prior_is_a_funnel():
    truth = np.arange(150) < 60
    X = np.random.default_rng(0).normal(size=(150, 3)) + 5 * truth[:, None]
    with pm.Model() as model:
        roots = [
            pm.LKJCholeskyCov(f"chol_{k}", n=3, eta=2, sd_dist=pm.Exponential.dist(1))[0] for k in range(3)
        ]
        scale = pt.stack([root @ root.T for root in roots])
        weight, loc = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", 0, 5, shape=(3, 3))
        MvMixture("y", "normal", weight=weight, loc=loc, scale=scale, observed=X)
    for seed in range(3):
        fit = bm.from_pymc(model, seed=seed, draws=200, chains=2, target_accept=0.9)
        assert not set(fit.labels[truth]) & set(fit.labels[~truth])
        assert (2, "chol_2") in fit.summary().index


@pytest.mark.slow
def test_one_variable_for_each_component(faithful):
    with pm.Model() as model:
        parts = [
            pm.MvNormal.dist(
                pm.Normal(f"mu_{k}", [3, 70], [2, 20]),
                chol=pm.LKJCholeskyCov(f"chol_{k}", n=2, eta=2, sd_dist=pm.Exponential.dist([1, 0.1]))[0],
            )
            for k in range(2)
        ]
        pm.Mixture("y", pm.Dirichlet("w", np.ones(2)), parts, observed=faithful)
    fit = bm.from_pymc(model, seed=1)
    ours = bm.Mixture("normal", 2).fit(faithful, seed=1)
    assert fit.exchangeable
    assert np.abs(fit.membership - ours.membership).max() < 0.1
    assert bm.compare({"ours": ours, "theirs": fit}, "waic")["difference"].max() < 1


@pytest.mark.slow
def test_weights_that_depend_on_a_covariate():
    rng = np.random.default_rng(0)
    age = rng.normal(size=600)
    label = rng.random(600) < special.expit(2 * age)
    X = rng.normal(size=(600, 2)) + 4 * label[:, None]
    X[rng.random(X.shape) < 0.1] = np.nan
    with pm.Model(coords={"component": range(2), "feature": ["a", "b"]}) as model:
        effect = pm.ZeroSumNormal("effect", 3, dims="component")
        weight = pm.Deterministic("weight", pt.special.softmax(effect * age[:, None], axis=1))
        loc = pm.Normal("loc", 0, 10, dims=("component", "feature"))
        MvMixture("y", "normal", weight=weight, loc=loc, scale=np.eye(2), observed=X)
    fit = bm.from_pymc(model, seed=1)
    assert fit.exchangeable
    assert fit.params["effect"] == pytest.approx([-1, 1], abs=0.3)
    assert errors(fit.labels, label) < 15


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [*(name for name in BY_NAME if (MODELS / f"{name}.py").exists()), "latent=True"]
)
def test_the_templates_have_no_waic(name, faithful):
    X = faithful[::4]
    if name == "latent=True":
        model, family = bm.Mixture("skew_t", 2).to_pymc(X, latent=True), "skew_t"
    else:
        model, family = runpy.run_path(str(MODELS / f"{name}.py"))["build"](X, 2), name
    fit = bm.from_pymc(model, seed=1, draws=300, tune=500, chains=2, target_accept=0.9)
    ours = bm.Mixture(family, 2).fit(X, method="advi", seed=1)
    assert fit.exchangeable
    assert (fit.labels != ours.labels).sum() <= 1
    assert "log_likelihood" not in fit.idata.children
    for criterion in fit.waic, fit.loo, fit.with_log_likelihood:
        with pytest.raises(bm.FitError, match="conditional on its own"):
            criterion()
    assert "elpd_waic" not in bm.compare({"ours": ours, "theirs": fit})


def test_models_that_cannot_be_taken():
    with pytest.raises(bm.InputError, match=r"takes a pm\.Model"):
        bm.from_pymc(bm.Mixture())
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=VALUES)
    with pytest.raises(bm.InputError, match="no observed mixture"):
        bm.from_pymc(model)
    with two_normals() as model:
        pm.Bernoulli("switch", 0.5)
    with pytest.raises(bm.InputError, match="discrete variable 'switch'"):
        bm.from_pymc(model)
    with pytest.raises(bm.InputError, match="trim is not an option"):
        bm.from_pymc(two_normals(), trim=0.1)
    with pm.Model() as model:
        given = {"weight": [0.5, 0.5], "loc": pm.Normal("mu", shape=(2, 2)), "scale": [[1, 0], [0.9, 1]]}
        MvMixture("y", "normal", **given, observed=VALUES.reshape(5, 2))
    with pytest.raises(bm.InputError, match="must be symmetric"):
        bm.from_pymc(model)
    with pm.Model() as model:
        pm.NormalMixture("y", pm.Beta("w", 1, 1, shape=2), [0, 1], 1.0, observed=VALUES)
    with pytest.raises(bm.InputError, match="add up to 1"):
        bm.from_pymc(model)
