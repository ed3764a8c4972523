"""Laws whose parameters are laws."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesmix as bm

PRIORS = bm.Priors(centre=bm.Normal(bm.Normal(20, 5), 10), variance=bm.InverseGamma(2, bm.Gamma(0.2, 0.016)))


@pytest.fixture(scope="module")
def velocity():
    return bm.datasets.load("galaxies").iloc[:, 0] / 1000


def test_the_evidence_and_the_posterior_against_quadrature(velocity):
    """With one component the hyperparameters integrate out: the variance has a beta prime law."""
    x = velocity.to_numpy()[::6]
    fit = bm.Mixture("normal", 1, priors=PRIORS, resolution=False).fit(x, seed=1)
    log_variance = np.linspace(-3, 9, 2001)
    terms = np.array(
        [
            stats.multivariate_normal(np.full(len(x), 20), v * np.eye(len(x)) + 125).logpdf(x)
            for v in np.exp(log_variance)
        ]
    )
    terms += stats.betaprime(0.2, 2, scale=1 / 0.016).logpdf(np.exp(log_variance)) + log_variance
    evidence = fit.log_evidence()
    expected = special.logsumexp(terms) + np.log(log_variance[1] - log_variance[0])
    assert evidence.value == pytest.approx(expected, abs=4 * evidence.error)
    mean_beta = special.softmax(terms) @ (2.2 / (0.016 + np.exp(-log_variance)))
    drawn = fit.idata["posterior"]["variance_beta"]
    assert drawn.dims == ("chain", "draw", "feature")
    assert float(drawn.mean()) == pytest.approx(
        mean_beta, abs=4 * float(drawn.std()) / fit.diagnostics.ess_bulk**0.5
    )
    assert fit.n_parameters == 2


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("method", ["nuts", "advi", "map"])
def test_every_method_and_saving(method, velocity, tmp_path):
    fit = bm.Mixture("normal", 3, priors=PRIORS).fit(velocity, method=method, seed=1, fallback=False)
    assert np.bincount(fit.labels)[0] == 7
    assert fit.summary().loc[("shared", "variance_beta"), "estimate"].item() > 0
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    assert loaded.summary().equals(fit.summary())
    assert loaded.log_evidence().value == pytest.approx(fit.log_evidence().value)
    assert set(fit.initvals) == {each.name for each in fit.model.to_pymc(velocity).free_RVs}


@pytest.mark.parametrize(
    ("covariance", "name", "law"),
    [
        ("VVV", "correlation", lambda given: bm.LKJ(given)),
        ("VVV", "weight", lambda given: bm.Dirichlet(given)),
        ("VVV", "df", lambda given: bm.Gamma(2, given)),
        ("VVV", "slant", lambda given: bm.Normal(0, given)),
        ("VVV", "centre", lambda given: bm.StudentT(4, 50, given)),
        ("EEV", "variance", lambda given: bm.LogNormal(0, given)),
        ("factor:UUU:1", "loading", lambda given: bm.Normal(0, given)),
    ],
)
def test_given_its_value_a_hyperprior_is_the_plain_prior(covariance, name, law, ais):
    hyperprior = bm.Gamma(3, bm.LogNormal(0, 1))
    others = {"slant": bm.Normal(0, 1), "df": bm.Gamma(2, 0.1), "variance": bm.LogNormal(2, 2)}
    plain, open_ = (
        bm.Mixture(
            "skew_t", 2, covariance=covariance, priors=bm.Priors(**others | {name: law(given)})
        ).to_pymc(ais)
        for given in (1.7, hyperprior)
    )
    rate, hyper = open_.free_RVs[:2]
    assert rate.name == f"{hyper.name}_beta"
    assert [each.name for each in open_.free_RVs[2:]] == [each.name for each in plain.free_RVs]
    fixed = {hyper: np.full(hyper.shape.eval(mode="FAST_COMPILE"), 1.7)}
    for variable in plain.free_RVs:
        value = pm.draw(variable, random_seed=0, mode="FAST_COMPILE")
        found = pm.logp(open_[variable.name], value, warn_rvs=False).eval(
            fixed, on_unused_input="ignore", mode="FAST_COMPILE"
        )
        np.testing.assert_allclose(
            found, pm.logp(variable, value).eval(mode="FAST_COMPILE"), err_msg=variable.name
        )


def test_a_hyperprior_must_suit_its_parameter(ais):
    with pytest.raises(bm.InputError, match="must be positive"):
        bm.Gamma(2, bm.Normal(1, 1))
    with pytest.raises(bm.InputError, match="cannot be Dirichlet"):
        bm.Normal(bm.Dirichlet(1), 1)
    with pytest.raises(bm.InputError, match="must have mu=0"):
        bm.Priors(loading=bm.Normal(bm.Normal(0, 1), 1))
    with pytest.raises(bm.InputError, match="variance_beta, beta has 2 numbers"):
        bm.Mixture(priors=bm.Priors(variance=bm.InverseGamma(2, bm.Gamma(1, [1, 2])))).fit(ais)
    assert repr(PRIORS.variance) == "InverseGamma(alpha=2, beta=Gamma(alpha=0.2, beta=0.016))"
