"""Several samples that share their clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmix as bm

CENTRES = np.array([[0.0, 0.0], [6.0, 0.0], [12.0, 4.0]])
BOTH = {"weight_formula": "condition + (1|sample)", "loc_formula": "(1|sample)"}


def samples(count, rows, seed=0, effect=0.0, odds_sd=0.5, shift_sd=0.4):
    """Return the cells, their covariates, their clusters, and each sample's weights and centres."""
    rng = np.random.default_rng(seed)
    treated = np.arange(count) % 2
    weights = special.softmax(
        rng.normal(0, odds_sd, (count, 3)) + effect * np.outer(treated, [0, 0, 1]), axis=1
    )
    centres = CENTRES + rng.normal(0, shift_sd, (count, 3, 2))
    sample = np.repeat(np.arange(count), rows)
    label = (rng.random((len(sample), 1)) > weights.cumsum(axis=1)[sample]).sum(axis=1)
    X = centres[sample, label] + rng.normal(size=(len(sample), 2))
    table = pd.DataFrame({"sample": sample, "condition": np.array(["control", "treated"])[treated[sample]]})
    return X, table, label, weights, centres


@pytest.fixture(scope="module")
def twelve():
    X, table, *truth = samples(12, 250, effect=1.5)
    fitted = table["sample"] < 10
    return bm.Mixture("normal", 3, **BOTH).fit(X[fitted], covariates=table[fitted], seed=0), X, table, *truth


def test_each_sample_gets_its_own_weights_and_centres(twelve):
    fit, _, table, label, weights, centres = twelve
    assert (fit.labels == label[:2500]).mean() > 0.98
    shares = fit.weights_at(table[:2500].drop_duplicates())
    assert (np.abs(shares["estimate"] - weights[:10].ravel()) < 4 * shares["sd"]).all()
    found = fit.params["loc"][:, None] + fit.params["loc_shift"]
    assert np.abs(found.swapaxes(0, 1) - centres[:10]).mean() < 0.12
    sds = fit.effects().xs("sd(sample)", level="term")
    assert sds.loc["loc", "estimate"].between(0.25, 0.6).all()


def test_the_condition_is_judged_against_the_samples(twelve):
    fit, _, _, label, *_ = twelve
    counts = np.array([np.bincount(each) for each in label[:2500].reshape(10, -1)])
    odds = np.log(counts[:, 2] / counts[:, 0])
    low, high = stats.ttest_ind(odds[1::2], odds[::2]).confidence_interval(0.9)
    found = fit.effects(reference=0).loc["weight", 2, "condition[treated]", ""]
    assert found["estimate"] == pytest.approx((low + high) / 2, abs=0.2)
    assert found["upper"] - found["lower"] == pytest.approx(high - low, rel=0.3)


def test_new_samples_are_fitted_against_the_shared_clusters(twelve):
    fit, X, table, label, weights, centres = twelve
    with pytest.raises(bm.InputError, match=r"level 10, 11.*fit_new_samples"):
        fit.predict(X[2500:], covariates=table[2500:])
    with pytest.raises(bm.InputError, match="sample 9 was fitted"):
        fit.fit_new_samples(X[2400:], covariates=table[2400:])
    new = fit.fit_new_samples(X[2500:], covariates=table[2500:])
    assert (new.labels == label[2500:]).mean() > 0.98
    for found, truth in (new.weights, weights[10:]), (new.centres, centres[10:]):
        assert (np.abs(found["estimate"] - truth.ravel()) < 4 * found["sd"]).all()
    binomial = np.sqrt(weights * (1 - weights) / 250)[10:].ravel()
    np.testing.assert_allclose(new.weights["sd"], binomial, rtol=0.3)
    assert "11" in repr(new)


def test_an_outcome_of_whole_samples_is_judged_against_the_samples(twelve):
    fit, _, table, *_ = twelve
    outcome = np.random.default_rng(0).normal(size=10)[table["sample"][:2500]]
    assert (fit.relate(outcome).loc["mean", "sd"] > 0.7 * outcome.std() / np.sqrt(10)).all()


def test_em_matches_clusters_that_move_and_that_are_absent():
    X, table, label, *_ = samples(6, 600, seed=1, shift_sd=0.9)
    kept = (table["sample"] > 1) | (label != 1)
    fit = bm.Mixture("t", 3, **BOTH).fit(X[kept], covariates=table[kept], method="em", seed=0)
    assert (fit.labels == label[kept]).mean() > 0.96
    assert (fit.weights_at(table.drop_duplicates()[:2]).xs(1, level="cluster")["estimate"] < 0.02).all()
    assert fit.n_parameters == 6 * (2 + 3 * 2) + 3 * (3 + 1)
    with pytest.raises(bm.InputError, match="not the samples"):
        bm.likelihood_ratio_test(fit, fit)


def test_the_order_of_the_rows_does_not_matter():
    X, table, *_ = samples(5, 100)
    order = np.random.default_rng(0).permutation(len(X))
    model = bm.Mixture("normal", 3, **BOTH)
    together = model.fit(X, covariates=table, method="em", seed=0)
    mixed = model.fit(X[order], covariates=table.iloc[order], method="em", seed=0)
    np.testing.assert_allclose(mixed.membership, together.membership[order], atol=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize(("method", "replicates"), [("nuts", 60), ("advi", 150), ("map", 150), ("em", 150)])
def test_no_effect_is_found_one_time_in_ten(method, replicates):
    model = bm.Mixture("normal", 3, weight_formula="condition + (1|sample)")
    excluded = []
    for seed in range(replicates):
        X, table, *_ = samples(10, 300, seed, shift_sd=0)
        found = model.fit(X, covariates=table, method=method, seed=seed).effects()
        found = found.xs("condition[treated]", level="term")
        excluded.append((found["lower"] > 0) | (found["upper"] < 0))
    print(f"{method}: {np.mean(excluded):.3f} of the intervals exclude 0")
    assert abs(np.mean(excluded) - 0.1) < 2.7 * np.sqrt(0.09 / (2 * replicates))  # two of three are free


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("method", ["em", "advi"])
def test_a_rare_population_of_one_sample(method):
    X, table, *_ = samples(10, 10_000, seed=2)
    rare = np.arange(len(X)) // 10 == 3000
    X[rare] = [3, 10] + 0.5 * np.random.default_rng(0).normal(size=(10, 2))
    fit = bm.Mixture("skew_t", 4, **BOTH).fit(X, covariates=table, method=method, seed=0)
    cluster = fit.labels[rare][0]
    np.testing.assert_array_equal(fit.labels == cluster, rare)
    shares = fit.weights_at(table.drop_duplicates()).xs(cluster, level="cluster")
    assert shares["lower"].iloc[3] < 0.001 < shares["upper"].iloc[3]
    assert (shares["estimate"].drop(shares.index[3]) < 1e-4).all()
