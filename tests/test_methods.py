"""ADVI, MAP and the fallback, and recovery of known parameters by every method."""

import warnings

import numpy as np
import pytest
from support import BY_NAME, ROWS, errors

import bayesmix as bm
from bayesmix.inference.mixture_density import MixtureDensity


def simulated(row, n, p=2):
    rng = np.random.default_rng(0)
    params = row.mixture(2, p, rng)
    params["loc"][:, 0] = [0, 9]
    return params, *row.simulate_mixture(params, n, rng)


@pytest.fixture(scope="module")
def large():
    X = simulated(BY_NAME["skew_t"], 10_000)[1]
    return X, bm.Mixture("skew_t", 2).fit(X, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=BY_NAME)
def test_known_parameters_are_recovered(row):
    truth, X, labels = simulated(row, 3000)
    fits = {
        method: bm.Mixture(row.name, 2).fit(X, method=method, seed=0, fallback=False)
        for method in ("nuts", "map", "em")
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Pareto k is above")
        fits["advi"] = bm.Mixture(row.name, 2).fit(X, method="advi", seed=0, fallback=False)
    for method, fit in fits.items():
        assert errors(fit.labels, labels) < 0.05 * len(X)
        for name, value in truth.items():
            draws = fits["nuts"].posterior.params[name]
            # The other methods' points lie within an sd or so of the posterior's median.
            limit = 4 if method == "nuts" else 5
            found = fit.params[name]
            if name == "skew" and row.shift == "matrix":  # whose columns have no order
                value, found, draws = (np.sort(each, axis=-1) for each in (value, found, draws))
            assert (np.abs(found - value) < limit * draws.std(axis=0)).all(), (method, name)


@pytest.mark.parametrize("options", [{}, {"batch_size": 2000}])
@pytest.mark.slow
def test_advi_agrees_with_nuts(options, large):
    X, exact = large
    fit = bm.Mixture("skew_t", 2).fit(X, method="advi", seed=0, **options)
    assert (fit.method, fit.diagnostics.ok) == ("advi", True)
    assert (fit.labels == exact.labels).mean() >= 0.99
    np.testing.assert_allclose(fit.summary()["sd"], exact.summary()["sd"], rtol=0.25)
    assert (abs(fit.summary()["estimate"] - exact.summary()["estimate"]) < 0.5 * exact.summary()["sd"]).all()
    assert set(fit.idata["posterior"]) == set(exact.idata["posterior"])


@pytest.mark.slow
def test_mean_field_has_the_centre_but_is_flagged(large):
    X, exact = large
    with pytest.warns(bm.ConvergenceWarning, match="Pareto k is above") as flagged:
        for seed in range(5):  # k has an error of 0.15
            fit = bm.Mixture("skew_t", 2).fit(X, method="advi", mean_field=True, seed=seed)
    assert len(flagged) >= 3
    assert fit.diagnostics.converged
    assert (abs(fit.params["loc"] - exact.params["loc"]) < exact.standard_errors["loc"]).all()
    assert abs(np.corrcoef(*fit.posterior.values["centre"][:, 0].T)[0, 1]) < 0.1


def test_map_is_the_mode_and_laplace_gives_its_errors(large):
    X, exact = large
    fit = bm.Mixture("skew_t", 2).fit(X, method="map", seed=0)
    target = MixtureDensity(fit.problem)
    mode = target.position({name: value[None] for name, value in fit.initvals.items()})
    slope = target(mode)[1][0]
    low, high = fit.problem.prior.bounds(target.layout)
    held = (np.isclose(mode[0], low) & (slope < 0)) | (np.isclose(mode[0], high) & (slope > 0))
    assert np.abs(slope[~held]).max() < 0.05
    assert target(mode)[0] > exact.posterior.statistics["lp"].max()
    np.testing.assert_allclose(fit.summary()["sd"], exact.summary()["sd"], rtol=0.2)
    np.testing.assert_allclose(fit.standard_errors["loc"], exact.standard_errors["loc"], rtol=0.2)
    assert fit.log_likelihood == exact.log_likelihood


def test_a_bug_is_no_reason_to_fall_back(faithful, monkeypatch):
    monkeypatch.setattr("nutpie.sample", lambda: None)
    with pytest.raises(TypeError):
        bm.Mixture().fit(faithful, seed=0)


def broken(*_, **__):
    raise bm.FitError("out of order")


@pytest.mark.parametrize(
    ("method", "part", "result"),
    [
        ("nuts", "nutpie.sample", "map"),
        ("advi", "bayesmix.fitting.methods.approximate_modes", "map"),
        ("nuts", "bayesmix.fitting.methods.MixtureDensity", "em"),
    ],
)
def test_the_fallback(method, part, result, faithful, monkeypatch):
    monkeypatch.setattr(part, broken)
    with pytest.warns(bm.FallbackWarning, match=f"out of order.*the {result.upper()} fit"):
        fit = bm.Mixture().fit(faithful, method=method, seed=0)
    assert fit.method == result
    assert f"FALLBACK: {method.upper()} failed" in str(fit)
    with pytest.raises(bm.FitError, match=r"no draws.*out of order"):
        _ = fit.idata
    with pytest.raises(bm.FitError, match="out of order"):
        bm.Mixture().fit(faithful, method=method, seed=0, fallback=False)
