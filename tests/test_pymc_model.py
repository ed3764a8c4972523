import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import BY_NAME, component_of

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.convert import as_table
from bayesmix.inference.mixture_density import MixtureDensity


@pytest.fixture(scope="module")
def model(ais):
    return bm.Mixture("skew_t", 2).to_pymc(ais)


def test_the_sampler_sees_this_model(model, posterior):
    target = MixtureDensity(posterior.problem)
    position = np.random.default_rng(0).normal(size=(1, target.size)) / 2
    slots = target.layout.slots.values()
    point = {
        value.name: position[0, slot].reshape(shape) for value, (slot, shape) in zip(model.value_vars, slots)
    }
    names = ["weight", "loc", "scale", "skew", "df"]
    outputs = [model.logp(), model.dlogp(), *model.replace_rvs_by_values([model[name] for name in names])]
    value, gradient, *params = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point)
    np.testing.assert_allclose(value, target(position)[0][0], rtol=1e-12)
    np.testing.assert_allclose(gradient, target(position)[1][0], rtol=1e-9, atol=1e-9)
    for name, found in zip(names, params):
        np.testing.assert_allclose(found, target.params(position)[name][0])


def test_the_density_is_the_documented_priors_times_the_likelihood(ais):
    stated = bm.Priors(correlation=bm.LKJ(1), slant=bm.Normal(0, 2 / np.sqrt(3)), df=bm.Gamma(2, 0.1))
    problem = bm.Mixture("skew_t", 2, priors=stated).problem(as_table(ais))
    target, priors = MixtureDensity(problem), problem.prior.priors
    position = np.random.default_rng(1).normal(size=(1, target.size)) / 2
    values, params = take(target.values(position), 0), take(target.params(position), 0)
    joint = [bm.logpdf("skew_t", ais, **component_of(params, k)) for k in range(2)]
    concentration = np.array([1.5, 1.5, 1])
    terms = [
        special.logsumexp(joint, axis=0, b=params["weight"][:, None]),
        np.log(2 * values["weight"].prod()),
        stats.t(4).logpdf((values["centre"] - priors.centre.mu) / priors.centre.sigma),
        stats.norm(priors.variance.mu, 2.5).logpdf(np.log(values["variance"])),
        stats.beta(concentration, concentration).logpdf(values["vine"])
        + np.log(values["vine"] * (1 - values["vine"])),
        stats.norm(0, 2 / np.sqrt(3)).logpdf(values["slant"]),
        stats.gamma(2, scale=10).logpdf(values["df"]) + np.log(values["df"]),
    ]
    assert target(position)[0][0] == pytest.approx(sum(np.sum(term) for term in terms), rel=1e-12)


def test_the_vine_prior_is_lkj():
    """Under LKJ(eta) every correlation is Beta(eta - 1 + p/2) on (-1, 1)."""
    rng, priors = np.random.default_rng(0), bm.Priors(correlation=bm.LKJ(3))
    problem = bm.Mixture("normal", 1, priors=priors).problem(as_table(rng.normal(size=(9, 4))))
    law = problem.prior.declarations["vine"].numbers
    values = {
        "vine": rng.beta(law["alpha"], law["beta"], (20_000, 1, 6)),
        "variance": np.ones((20_000, 1, 4)),
    }
    matrices = problem.space.to_params(
        values | {"weight": np.ones((20_000, 1)), "centre": np.zeros((20_000, 1, 4))}
    )["scale"]
    for i, j in zip(*np.tril_indices(4, -1)):
        assert stats.kstest(matrices[:, 0, i, j], stats.beta(4, 4, -1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("covariance", ["VVV", "EEE"])
@pytest.mark.parametrize("family", BY_NAME)
def test_starts_invert_the_map(family, covariance, ais):
    problem = bm.Mixture(family, 2, covariance=covariance).problem(as_table(ais))
    layout = problem.space.prior_layout
    values = layout.unpack(np.random.default_rng(0).normal(size=(3, layout.size)) / 2)
    again = problem.space.from_params(problem.space.to_params(values))
    np.testing.assert_allclose(layout.pack(again), layout.pack(values), atol=1e-9)


@pytest.mark.slow
def test_predictive_draws_and_the_pointwise_likelihood(model, posterior):
    idata = posterior.idata.isel(draw=slice(0, 200, 4))
    pointwise = pm.compute_log_likelihood(idata, model=model, extend_inferencedata=False, progressbar=False)
    np.testing.assert_allclose(pointwise["y"], idata["log_likelihood"]["y"], rtol=1e-10)
    predicted = pm.sample_posterior_predictive(idata, model=model, random_seed=0, progressbar=False)
    rows = predicted["posterior_predictive"]["y"].to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(
        np.quantile(rows, [0.1, 0.5, 0.9], axis=0),
        posterior.sample(50_000, seed=0).quantile([0.1, 0.5, 0.9]),
        rtol=0.03,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "components", "columns", "covariance"),
    [("skew_t", 2, 2, "VVV"), ("normal", 1, 1, "VVV"), ("skew_normal", 2, 2, "EEE")],
)
def test_pymc_samples_it_unaided(family, components, columns, covariance, faithful):
    X = (faithful * [1e6, 1e-6]).iloc[:, :columns]
    mixture = bm.Mixture(family, components, covariance=covariance)
    with mixture.to_pymc(X):
        prior = pm.sample_prior_predictive(50, random_seed=0)
        idata = pm.sample(500, chains=2, random_seed=0, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False)
    assert prior["prior_predictive"]["y"].shape == (1, 50, *X.shape)
    ours = mixture.fit(X, seed=0).idata["log_likelihood"]["y"].sum("observation").mean().item()
    assert idata["log_likelihood"]["y"].sum("observation").mean("draw").max().item() == pytest.approx(
        ours, abs=1
    )
