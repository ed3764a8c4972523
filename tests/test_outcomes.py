"""`relate`: outcomes that have no part in the clustering."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm


def two_clusters(n, apart, seed=0):
    rng = np.random.default_rng(seed)
    label = (rng.random(n) < 0.4).astype(int)
    return apart * label[:, None] + rng.normal(size=(n, 2)), label, rng


@pytest.fixture(scope="module")
def crisp():
    X, label, rng = two_clusters(60, 20)
    return bm.Mixture("normal", 2).fit(X, seed=0), label, rng


def test_sure_labels_give_students_interval(crisp):
    fit, label, rng = crisp
    outcome = rng.normal(size=len(label)) + label
    found = fit.relate(outcome)
    for k in range(2):
        low, high = stats.ttest_1samp(outcome[label == k], 0).confidence_interval(0.9)
        np.testing.assert_allclose(
            found.loc[("mean", k), ["lower", "upper"]], [low, high], atol=0.1 * (high - low)
        )


def test_sure_labels_give_jeffreys_interval(crisp):
    fit, label, _ = crisp
    outcome = (np.arange(len(label)) % 3 == 0) & (label == 0)
    found = fit.relate(outcome)
    for k in range(2):
        events = outcome[label == k]
        law = stats.beta(events.sum() + 0.5, (~events).sum() + 0.5)
        np.testing.assert_allclose(
            found.loc[("proportion", k), ["lower", "upper"]], law.interval(0.9), atol=0.015
        )


@pytest.mark.parametrize("method", ["em", "advi"])
@pytest.mark.slow_but("em")
def test_misclassification_is_corrected(method):
    X, label, rng = two_clusters(20_000, 1.5)
    outcome = label + rng.exponential(size=len(label))
    level = pd.Categorical.from_codes(np.where(rng.random(len(label)) < 0.2, 2, label), ["z", "y", "x"])
    fit = bm.Mixture("normal", 2).fit(X, method=method, seed=0)
    assert outcome[fit.labels == 1].mean() - outcome[fit.labels == 0].mean() < 0.75
    found = fit.relate(outcome)
    assert (np.abs(found["estimate"] - [1, 2, 1]) < 3.5 * found["sd"]).all()
    assert found["sd"].max() < 0.06
    shares = fit.relate(pd.Series(level)).loc["proportion", "estimate"]
    assert shares.loc[0].index.tolist() == ["z", "y", "x"]
    np.testing.assert_allclose(shares, [0.8, 0, 0.2, 0, 0.8, 0.2], atol=0.05)


def test_rows_without_an_outcome_are_left_out(crisp):
    fit, label, _ = crisp
    outcome = np.where(np.arange(len(label)) % 2, np.nan, 5.0 * label)
    np.testing.assert_allclose(fit.relate(outcome)["estimate"], [0, 5, 5], atol=1e-2)
    np.testing.assert_allclose(
        fit.relate(pd.Series(outcome, dtype="Float64"))["estimate"], [0, 5, 5], atol=1e-2
    )


def test_frequencies_are_copies():
    X, _, rng = two_clusters(100, 20)
    outcome = rng.normal(size=100)
    counts = 1 + np.arange(100) % 4
    model = bm.Mixture("normal", 2)
    weighted = model.fit(X, weights=counts, method="map", seed=0).relate(outcome)
    repeated = model.fit(X.repeat(counts, 0), method="map", seed=0).relate(outcome.repeat(counts))
    np.testing.assert_allclose(weighted, repeated, atol=0.03)


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (np.ones(5), "one entry for each"),
        (np.full(60, np.nan), "no values"),
        (np.full(60, np.inf), "infinite"),
        (np.arange(60).astype(str), "60 levels"),
        (pd.date_range("2020", periods=60), "holds datetime"),
    ],
)
def test_bad_outcomes(crisp, outcome, words):
    with pytest.raises(bm.InputError, match=words):
        crisp[0].relate(outcome)


@pytest.mark.parametrize("fault", ["trimmed", "heap"])
def test_rows_that_are_in_no_cluster_are_left_out(fault):
    X, label, rng = two_clusters(400, 20)
    X[:20] = 0 if fault == "heap" else rng.uniform(-40, -20, (20, 2))
    outcome = np.where(np.arange(400) < 20, 100, 10.0 * label)
    fit = bm.Mixture("normal", 2).fit(X, method="em", trim=0.05 * (fault == "trimmed"), seed=0)
    np.testing.assert_allclose(fit.relate(outcome)["estimate"], [0, 10, 10], atol=0.01)
