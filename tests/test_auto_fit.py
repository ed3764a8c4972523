"""What a fit with K unknown gives its user, and a fixed K that is too large."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from support import errors

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.cli import main
from bayesmix.inference.jump.encoding import Encoding
from bayesmix.inference.jump.pruning import pruned
from bayesmix.posterior import counts


@pytest.fixture(scope="module")
def auto(faithful):
    return bm.Mixture("normal", "auto").fit(faithful, seed=0)


def blobs(sizes, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(labels), 2)) + 9 * labels[:, None], labels


def test_one_clustering_is_reported(auto, faithful):
    posterior = auto.n_components_posterior
    k = posterior.idxmax()
    assert posterior.sum() == pytest.approx(1) == auto.occupied_components().sum()
    assert auto.membership.shape == (272, k)
    assert auto.idata["posterior"]["weight"].shape[2] == len(auto.params["weight"]) == k
    assert (np.diff(auto.params["loc"][:, 0]) > 0).all()
    assert az.rhat(auto.idata, var_names=["loc"])["loc"].max() <= 1.05
    assert auto.summary().loc[("shared", "spread_strength"), "estimate"].item() > 0
    assert f"is {k} with probability {posterior[k]:.2f}" in str(auto)
    assert (auto.count_table()["n_components_error"][posterior > 0] > 0).all()
    assert auto.priors.n_components == bm.Geometric(0.5)
    np.testing.assert_array_equal(auto.predict(faithful), auto.labels)


def test_predictions_average_over_k(auto, faithful):
    posterior = auto.n_components_posterior
    likely = posterior[posterior > 0.015]
    fits = [auto.given(k) for k in likely.index]
    weight = (likely / likely.sum()).to_numpy()
    expected = special.logsumexp([fit.score_samples(faithful) for fit in fits], axis=0, b=weight[:, None])
    gap = abs(auto.score_samples(faithful) - expected).mean()
    assert gap < abs(auto.given(posterior.idxmax()).score_samples(faithful) - expected).mean() / 2
    together = np.tensordot(weight, [fit.coclustering(range(30)) for fit in fits], 1)
    np.testing.assert_allclose(auto.coclustering(range(30)), together, atol=0.04)
    assert auto.waic().elpd == pytest.approx(auto.loo().elpd, abs=1)
    assert auto.waic().elpd != auto.given(posterior.idxmax()).waic().elpd
    assert errors(auto.partition().labels, faithful["eruptions"] > 3) < 20
    np.testing.assert_allclose(auto.sample(20_000, seed=0).mean(), faithful.mean(), rtol=0.02)


@pytest.mark.parametrize("k", [1, 2])
def test_given_k_is_the_fit_for_k(k, auto, faithful):
    ours, alone = auto.given(k), bm.Mixture("normal", k).fit(faithful, seed=1)
    assert ours.model == alone.model
    assert ours.diagnostics.ok
    assert (abs(ours.params["loc"] - alone.params["loc"]) < 0.4 * alone.standard_errors["loc"]).all()


def test_it_saves_and_loads(auto, faithful, tmp_path):
    auto.save(tmp_path / "auto.nc")
    for loaded in bm.load(tmp_path / "auto.nc"), pickle.loads(pickle.dumps(auto)):
        assert (loaded.model, loaded.diagnostics, str(loaded)) == (auto.model, auto.diagnostics, str(auto))
        assert loaded.count_table().equals(auto.count_table())
        np.testing.assert_allclose(loaded.score_samples(faithful), auto.score_samples(faithful))
        np.testing.assert_allclose(loaded.given(4).params["loc"], auto.given(4).params["loc"])
        assert loaded.log_evidence().value == pytest.approx(auto.log_evidence().value)
    auto.given(2).save(tmp_path / "two.nc")
    assert bm.load(tmp_path / "two.nc").summary().equals(auto.given(2).summary())


@pytest.mark.slow
def test_neither_the_cores_nor_the_units_matter():
    X, _ = blobs([40, 30])
    model = bm.Mixture("skew_t", "auto")
    one, two = (model.fit(X, seed=0, cores=cores) for cores in (1, 2))
    assert one.count_table().equals(two.count_table())
    scaled = model.fit(X * [1e6, 1e-6] + [1e9, 0], seed=1)
    assert scaled.n_components_posterior[2] == pytest.approx(one.n_components_posterior[2], abs=0.05)
    np.testing.assert_array_equal(scaled.labels, one.labels)


@pytest.mark.slow
def test_a_small_remote_cluster_is_found():
    X, labels = blobs([1500, 1500, 12])
    X[3000:] += 200
    assert errors(bm.Mixture("normal", "auto").fit(X, seed=0).labels, labels) == 0


def test_only_a_duplicate_is_pruned():
    X, _ = blobs([1500, 1500])
    X[1500:] -= 7  # so that the two overlap
    problem = bm.Mixture("normal", 3).checked(bm.Mixture().table(X))
    centre = np.array([[0, 0], [2.05, 2], [1.95, 2]])
    values = {"centre": centre, "variance": np.ones((3, 2)), "vine": np.full((3, 1), 0.5)}
    found = pruned(problem, values | {"weight": np.array([0.5, 0.3, 0.2])}, np.random.default_rng(0))
    np.testing.assert_allclose(found["weight"], [0.5, 0.5, 0], atol=0.03)
    assert pruned(problem, found, np.random.default_rng(0)) is None


def test_gaps_heaps_labels_and_noise_together(tmp_path):
    X, labels = blobs([60, 60, 60])
    X[::11, 0] = np.nan
    X = np.vstack([X, np.tile([4.0, 4.5], (40, 1))])
    known = np.where(np.arange(220) < 10, "first", None)
    fit = bm.Mixture("normal", "auto", noise=True).fit(X, labels=known, seed=0)
    assert fit.classes.tolist() == ["first", 1, 2, -1]
    assert errors(pd.factorize(fit.labels[:180])[0], labels) <= 6
    assert np.nanmax(abs(fit.impute().filled[:180:11, 0] - 9 * labels[::11])) < 1
    assert np.exp(fit.score_samples(X[-1:])) == pytest.approx(40 / 220, abs=0.02)
    fit.save(tmp_path / "fit.nc")
    assert str(bm.load(tmp_path / "fit.nc")) == str(fit)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_spare_components_do_not_upset_the_reported_weights():
    X, _ = blobs([90, 110])
    fit = bm.Mixture("normal", 4, priors=bm.Priors(weight=bm.Dirichlet(0.05))).fit(X, seed=0, draws=100)
    np.testing.assert_allclose(np.sort(fit.params["weight"]), [0, 0, 0.45, 0.55], atol=0.03)


def test_chains_that_disagree_are_not_converged(monkeypatch):
    for move in "GROWTHS", "SPLITS", "BIRTHS", "RUNS", "OVERLAPS":
        monkeypatch.setattr(f"bayesmix.inference.jump.chain.{move}", 0)
    with pytest.warns(bm.ConvergenceWarning, match="disagree on the number"):
        fit = bm.Mixture("normal", "auto").fit(blobs([40, 40])[0], seed=0, draws=20)
    assert fit.count_table()["n_components_error"].max() > 0.1


@given(st.floats(0.05, 0.5), st.integers(0, 1000))
def test_the_error_is_that_of_a_markov_chain(flip, seed):
    chains = 1 + np.cumsum(np.random.default_rng(seed).random((4, 5000)) < flip, axis=1) % 2
    exact = np.sqrt(0.25 * (1 - flip) / flip / chains.size)
    assert counts.frequencies(chains)["error"][1] == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: bm.Mixture("t", "many"), "whole number or 'auto'"),
        (lambda X: bm.Mixture("t", "auto", covariance="EEE"), "needs covariance='VVV'"),
        (lambda X: bm.Mixture("t", "auto").fit(X, method="em"), "use select"),
        (lambda X: bm.Mixture("t", "auto").to_pymc(X), "model.given"),
        (lambda X: bm.Mixture("t", 2, priors=bm.Priors(n_components=bm.Poisson(2))).fit(X), "needs n_comp"),
        (lambda X: bm.select(X, n_components="auto"), "list of numbers"),
        (lambda X: bm.DiscreteUniform(3, 2), "lower at most upper"),
        (lambda X: bm.Geometric(1), "below 1"),
    ],
)
def test_mistakes_are_named(call, message, faithful):
    with pytest.raises(bm.InputError, match=message):
        call(faithful)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.slow
def test_the_edge_of_the_prior_is_noted():
    """Two components can cover three clusters in two ways, and chains may rightly say that they disagree."""
    priors = bm.Priors(n_components=bm.DiscreteUniform(1, 2))
    fit = bm.Mixture("normal", "auto", priors=priors).fit(blobs([90, 90, 10])[0], seed=0)
    assert "the most that the prior allows" in str(fit)


def test_a_spread_that_is_singular_to_rounding_error_still_has_a_density(auto):
    encoding = Encoding(auto.problem, auto.jumps.log_mass)
    position = encoding.position(take(auto.posterior.values, 0))
    components = position.components[None, : auto.problem.n_components].copy()
    components[0, 0, -5:-1] = 2e6, 0, 2e6, 1e-4
    values = encoding.values(components, np.ones((1, 20)))
    params = auto.problem.space.to_params(values)
    assert np.isfinite(auto.problem.likelihood.pointwise(auto.table.fitted, params)).all()


def test_the_command_line(tmp_path, capsys):
    pd.DataFrame(blobs([40, 40, 40])[0], columns=["a", "b"]).to_csv(tmp_path / "in.csv", index=False)
    assert main(f"fit {tmp_path}/in.csv -k auto --family normal --save {tmp_path}/fit.nc".split()) == 0
    assert "The number of components is 3" in capsys.readouterr().out
    assert main(f"predict {tmp_path}/fit.nc {tmp_path}/in.csv".split()) == 0


@pytest.mark.parametrize(("family", "components"), [("normal", 3), ("normal", 7), ("skew_t", 4)])
@pytest.mark.slow_but("normal-3")
def test_spare_components_are_routine(family, components):
    X, labels = blobs([150, 100])
    fit = bm.Mixture(family, components).fit(X, seed=0)
    assert fit.diagnostics.ok
    assert f"Components in use: 2 of {components}." in str(fit)
    assert bm.metrics.adjusted_rand(labels, fit.labels) > 0.95
    assert fit.idata["posterior"]["weight"].shape[::2] == (4, components)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.slow
def test_enough_draws_are_kept_of_a_number_that_is_seldom_visited(faithful):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)) + np.repeat([[0], [8]], 30, axis=0)
    assert bm.Mixture("normal", 8).fit(X, seed=1, draws=1000).posterior.size == 4000
    priors = bm.Priors(n_components=bm.DiscreteUniform(1, 20))
    found = bm.select(faithful[:10], "normal", range(1, 21), chains=1, priors=priors, seed=1)
    assert found.n_components_posterior.sum() == pytest.approx(1)
