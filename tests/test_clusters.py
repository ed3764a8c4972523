"""Renaming and merging clusters, and starting from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm


@pytest.fixture(scope="module")
def crosses():
    """Two crosses, each of two normal arms, with a covariate."""
    rng = np.random.default_rng(0)
    arm = rng.integers(4, size=800)
    X = rng.normal(size=(800, 2)) * np.where(arm[:, None] % 2, [2, 0.3], [0.3, 2]) + 12 * (arm[:, None] // 2)
    return pd.DataFrame(X, columns=["a", "b"]), arm // 2


@pytest.fixture(scope="module")
def arms(crosses):
    return bm.Mixture("normal", 4).fit(crosses[0], method="em", seed=0)


def test_names_reach_every_table(posterior, ais, sex, tmp_path):
    names = ["=women", "$men$"]
    fit = posterior.rename(names)
    np.testing.assert_array_equal(fit.labels, np.array(names)[posterior.labels])
    assert fit.predict(ais[:3]).tolist() == fit.labels[:3].tolist()
    assert fit.to_frame().columns.tolist() == ["label", "probability_=women", "probability_$men$"]
    assert fit.classification().table.index.tolist() == fit.profile("BMI").columns.tolist() == names
    np.testing.assert_array_equal(fit.summary().loc["$men$"], posterior.summary().loc[1])
    np.testing.assert_array_equal(fit.moments().loc["=women"], posterior.moments().loc[0])
    assert "$men$" in fit.relate(sex == "male").index.get_level_values("cluster")
    assert "$men$" in str(fit)
    assert posterior.classes.tolist() == [0, 1]
    assert fit.rename({"$men$": 7}).classes.tolist() == ["=women", 7]
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bm.load(tmp_path / "fit.nc").to_frame(), fit.to_frame())


def test_a_renamed_fit_does_not_repeat_its_work(arms):
    assert arms.plausible is arms.merge(2).rename(["a", "b"]).plausible


def test_noise_keeps_its_label(faithful):
    X = pd.concat([faithful, pd.DataFrame({"eruptions": [9.0], "waiting": [5]})], ignore_index=True)
    fit = bm.Mixture("normal", 3, noise=True).fit(X, method="em", seed=0).merge(2).rename(["short", "long"])
    assert fit.classes.tolist() == ["short", "long", -1]
    assert fit.labels[-1] == -1
    np.testing.assert_allclose(fit.membership.sum(axis=1), 1)


def test_merging_joins_what_overlaps(arms, crosses, tmp_path):
    X, cross = crosses
    fit = arms.merge(2)
    assert (fit.labels == cross).all()
    assert fit.cluster_of.tolist() == [0, 0, 1, 1]
    np.testing.assert_array_equal(fit.score_samples(X), arms.score_samples(X))
    assert fit.classification().relative_entropy > 0.999 > arms.classification().relative_entropy
    np.testing.assert_allclose(
        fit.profile(statistic="sd").astype(float)[1:].T, X.groupby(cross).std(ddof=0), 1e-3
    )
    two_level = bm.Mixture("normal", 2, n_subcomponents=2).fit(X, method="em", seed=0)
    np.testing.assert_allclose(fit.membership, two_level.membership, atol=1e-6)
    fit.save(tmp_path / "fit.nc")
    assert str(bm.load(tmp_path / "fit.nc")) == str(fit)


@given(st.lists(st.integers(0, 3), min_size=4, max_size=4))
def test_memberships_add_up_over_any_groups(arms, owner):
    groups = [[k for k in range(4) if owner[k] == group] for group in dict.fromkeys(owner)]
    fit = arms.merge(groups)
    expected = np.column_stack([arms.membership[:, group].sum(axis=1) for group in groups])
    np.testing.assert_allclose(fit.membership, expected)
    np.testing.assert_array_equal(fit.labels, expected.argmax(axis=1))


def test_names_and_known_classes_survive_a_merge(arms, crosses):
    assert arms.rename(list("wxyz")).merge([["w", "z"]]).classes.tolist() == ["w + z", "x", "y"]
    X, cross = crosses
    known = np.where(abs(X["a"] - 12 * cross) > 3, np.array(["low", "high"])[cross], None)
    fit = bm.Mixture("normal", 4).fit(X, labels=known, method="em", seed=0).merge(2)
    assert adjusted_rand_score(cross, fit.labels) == 1
    assert [name.split(" + ")[0] for name in fit.classes] == ["high", "low"]


def test_a_start_from_labels_keeps_to_its_own_maximum():
    rng = np.random.default_rng(0)
    corner = rng.integers(2, size=(400, 2))
    X = rng.normal(corner * [12, 8])
    model = bm.Mixture("normal", 2)
    searched = model.fit(X, method="em", seed=0)
    lesser = model.fit(X, method="em", init=np.where(np.arange(400) % 5, corner[:, 1], -1), seed=0)
    assert adjusted_rand_score(searched.labels, corner[:, 0]) == 1
    assert adjusted_rand_score(lesser.labels, corner[:, 1]) == 1
    assert "started from a given partition" in lesser.describe()
    for other in model, bm.Mixture("skew_t", 2, covariance="VVI"):
        assert adjusted_rand_score(other.fit(X[:300], method="em", init=lesser).labels, corner[:300, 1]) == 1
    assert adjusted_rand_score(model.fit(X, init=lesser, seed=0).labels, corner[:, 1]) == 1


def test_a_merged_fit_starts_by_its_clusters_or_its_components(arms, crosses):
    X, cross = crosses
    assert (bm.Mixture("normal", 2).fit(X, init=arms.merge(2), method="em").labels == cross).all()
    again = bm.Mixture("normal", 4, covariance="VVI").fit(X, init=arms.merge(2), method="em")
    assert adjusted_rand_score(again.labels, arms.labels) > 0.95


def test_a_fit_is_its_own_end(ais):
    model = bm.Mixture("skew_t", 2)
    fit = model.fit(ais, method="em", seed=0)
    assert model.fit(ais, method="em", init=fit).log_likelihood >= fit.log_likelihood - 1e-3


def test_a_start_is_matched_to_the_known_classes(faithful):
    long = (faithful["eruptions"] > 3).to_numpy()
    known = np.where(np.arange(272) < 6, np.where(long, "long", "short"), None)
    fit = bm.Mixture("normal", 2).fit(faithful, labels=known, init=long, method="em", seed=0)
    assert ((fit.labels == "long") == long).mean() > 0.98


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.rename("abcd"), "takes a list"),
        (lambda fit: fit.rename(["a", "b"]), "4 clusters, and 2 names"),
        (lambda fit: fit.rename({4: "a"}), "no cluster 4"),
        (lambda fit: fit.rename({0: 1}), "use merge"),
        (lambda fit: fit.rename({0: -1}), "marks noise"),
        (lambda fit: fit.merge(5), "at most 4"),
        (lambda fit: fit.merge(0), "at least 1"),
        (lambda fit: fit.merge([0, 1]), "groups such as"),
        (lambda fit: fit.merge([[0, 1], [1, 2]]), "only one"),
        (lambda fit: bm.Mixture("t", 3).fit(fit.table.values, init=fit), "4 different labels"),
        (lambda fit: bm.Mixture("t", 4).fit(fit.table.values, init=[0, 1]), "one entry for each"),
        (lambda fit: bm.Mixture("t", 4).fit(fit.table.values, init="kmeans"), "must be a fit, or a label"),
        (lambda fit: bm.Mixture("t", "auto").fit(fit.table.values, init=fit), "needs a number"),
    ],
)
def test_mistakes_are_named(arms, call, message):
    with pytest.raises(bm.InputError, match=message):
        call(arms)
