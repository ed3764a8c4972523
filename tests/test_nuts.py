import os
import signal
import subprocess
import sys
import threading

import arviz as az
import numpy as np
import pytest
from support import BY_NAME, errors

import bayesmix as bm
from bayesmix.data.convert import as_table
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.posterior.relabel import relabel


def test_the_default_fit_of_the_athletes(posterior, sex, ais):
    assert posterior.diagnostics.ok
    assert errors(posterior.labels, sex) <= 7
    np.testing.assert_array_equal(posterior.predict(ais), posterior.labels)
    assert posterior.log_likelihood == bm.Mixture("skew_t", 2).fit(ais, method="em", seed=1).log_likelihood


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 11))
def test_every_seed_converges(seed, ais, sex, posterior):
    fit = bm.Mixture("skew_t", 2).fit(ais, seed=seed)
    assert fit.diagnostics.ok
    assert errors(fit.labels, sex) <= 7
    np.testing.assert_allclose(fit.membership, posterior.membership, atol=0.08)


def test_arviz_reads_the_tree(posterior, ais):
    idata = posterior.idata
    assert set(idata.children) >= {"posterior", "sample_stats", "observed_data", "log_likelihood"}
    assert idata["posterior"]["loc"].dims == ("chain", "draw", "component", "feature")
    assert list(idata["posterior"]["feature"].to_numpy()) == list(ais.columns)
    summary = az.summary(idata, round_to="none")
    assert summary["r_hat"].max() == pytest.approx(posterior.diagnostics.r_hat)
    assert summary["ess_bulk"].min() == pytest.approx(posterior.diagnostics.ess_bulk)
    assert posterior.score_samples(ais).sum() - 40 < az.loo(idata).elpd < posterior.score_samples(ais).sum()
    for plot in az.plot_trace_dist, az.plot_rank, az.plot_forest:
        plot(idata, var_names=["weight", "df"], backend="none")


def test_a_large_pointwise_likelihood_waits_to_be_asked_for(posterior, monkeypatch):
    monkeypatch.setattr("bayesmix.results.clustering.MAX_POINTWISE", 1000)
    fit = bm.Mixture("skew_t", 2).fit(posterior.problem.table.values, seed=1)
    assert "log_likelihood" not in fit.idata.children
    pointwise = fit.with_log_likelihood().idata["log_likelihood"]["y"]
    np.testing.assert_array_equal(pointwise, posterior.idata["log_likelihood"]["y"])


def test_cores_do_not_change_the_draws(posterior, ais):
    again = bm.Mixture("skew_t", 2).fit(ais, seed=1, cores=1)
    np.testing.assert_array_equal(again.idata["posterior"]["loc"], posterior.idata["posterior"]["loc"])


@pytest.mark.slow
def test_units_change_only_the_units(posterior, ais):
    factor = np.array([1e6, 1e-6, 1])
    scaled = bm.Mixture("skew_t", 2).fit(ais * factor, seed=1)
    ours, theirs = posterior.idata["posterior"]["centre"], scaled.idata["posterior"]["centre"] / factor
    error = np.hypot(az.mcse(ours), az.mcse(theirs))
    assert (abs(ours.mean(("chain", "draw")) - theirs.mean(("chain", "draw"))) < 4 * error).all()
    np.testing.assert_allclose(scaled.membership, posterior.membership, atol=0.08)


def test_relabelling_undoes_random_switches(posterior):
    target = MixtureDensity(posterior.problem)
    positions = target.position(posterior.posterior.values)[:500]
    order = np.random.default_rng(0).permuted(np.tile([0, 1], (500, 1)), axis=1)
    np.testing.assert_allclose(
        relabel(target, target.permuted(positions, order), positions[0]), positions, atol=1e-9
    )


@pytest.mark.parametrize("n_components", [2, "auto"])
@pytest.mark.slow
def test_the_priors_do_not_blur_a_tight_cluster(n_components):
    rng = np.random.default_rng(0)
    tight = rng.normal(4, 0.02, (60, 2))
    X = np.array([*rng.normal(0, 1, (200, 2)), *tight])
    width = bm.Mixture("skew_t", n_components).fit(X, seed=0).summary().loc[(1, "width"), "estimate"]
    np.testing.assert_allclose(width, tight.std(axis=0), rtol=0.12)


@pytest.mark.parametrize(("p", "others", "n_components"), [(2, 2, 3), (8, 2, 3), (5, 3, "auto")])
@pytest.mark.slow_but("2-2-3")
def test_a_cluster_a_hundred_times_tighter_stays_sharp(p, others, n_components):
    rng = np.random.default_rng(0)
    tight = rng.normal(0, 0.01, (50, p))
    X = np.vstack([tight, *(rng.normal(8 * rng.normal(size=p), 1, (100, p)) for _ in range(others))])
    fit = bm.Mixture("normal", n_components).fit(X, seed=0)
    sd = np.sqrt(fit.params["scale"][fit.labels[0]].diagonal())
    assert np.mean(sd / tight.std(axis=0, ddof=1)) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_rows_that_were_entered_twice_are_no_clusters():
    X = np.random.default_rng(0).normal(size=(150, 8))
    fit = bm.Mixture("normal", "auto").fit(np.vstack([X, X[:3], X[:1]]), seed=0)
    assert fit.n_components_posterior[1] > 0.9


@pytest.mark.slow
def test_given_priors_are_used_and_compile_nothing(faithful):
    program = (
        "import sys, bayesmix as bm\n"
        "priors = bm.Priors(centre=bm.StudentT(1e3, 60, 0.01), df=bm.Gamma(3, 1))\n"
        "fit = bm.Mixture('skew_t', 1, priors=priors).fit(bm.datasets.load('faithful')['waiting'], seed=0)\n"
        "assert abs(fit.summary().loc[(0, 'centre', 'waiting'), 'estimate'] - 60) < 0.01\n"
        "assert fit.priors.df == priors.df and fit.priors.weight == bm.Dirichlet(1)\n"
        "assert 'pytensor' not in sys.modules"
    )
    bm.Mixture("skew_t", 2, priors=bm.Priors(df=bm.Gamma(2, 0.1))).fit(faithful, seed=0)
    subprocess.run([sys.executable, "-c", program], check=True)


def test_too_few_draws_are_returned_with_a_warning(ais):
    with pytest.warns(bm.ConvergenceWarning, match="Bulk ESS.*more draws"):
        fit = bm.Mixture("skew_t", 2).fit(ais, seed=0, draws=30, chains=1)
    assert not fit.diagnostics.ok
    assert fit.idata["posterior"]["weight"].shape == (1, 30, 2)
    assert "NOT CONVERGED" in str(fit)


@pytest.mark.slow
def test_divergences_are_answered_with_a_smaller_step(ais, monkeypatch):
    monkeypatch.setattr("bayesmix.inference.mcmc.nuts.ACCEPTANCE", (0.3, 0.95, 0.99))
    diagnostics = bm.Mixture("skew_t", 2).fit(ais, seed=0).diagnostics
    assert diagnostics.ok
    assert diagnostics.target_accept > 0.3


def test_sampling_stops_at_the_budget(faithful, monkeypatch):
    monkeypatch.setattr("bayesmix.inference.mcmc.nuts.BUDGET", 2000)
    monkeypatch.setattr("bayesmix.posterior.diagnostics.MIN_ESS", 10**6)
    with pytest.warns(bm.ConvergenceWarning):
        assert bm.Mixture("skew_t", 2).fit(faithful, seed=0, target_accept=0.9).diagnostics.draws == 2000


def test_the_progress_bar(faithful, capsys):
    bm.Mixture("skew_t", 2).fit(faithful, seed=0, progress=True)
    assert "Sampling" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_the_chains(posterior, ais):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        bm.Mixture("skew_t", 2).fit(ais, seed=0, draws=200_000)


def test_an_outlier_does_not_move_the_priors(posterior, ais):
    spoilt = bm.Mixture().problem(as_table(np.vstack([ais, [1e8, -1e8, 0]]))).prior.priors
    np.testing.assert_allclose(spoilt.centre.mu, posterior.priors.centre.mu, rtol=0.01)
    np.testing.assert_allclose(spoilt.centre.sigma, posterior.priors.centre.sigma, rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("family", BY_NAME)
def test_every_family_converges_on_the_athletes(family, seed, ais, sex):
    fit = bm.Mixture(family, 2).fit(ais, seed=seed)
    print(family, "misclassifies", errors(fit.labels, sex))
    assert fit.diagnostics.ok
