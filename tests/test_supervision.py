"""Known labels, background noise and trimming."""

import numpy as np
import pytest
from support import errors

import bayesmix as bm


@pytest.fixture(scope="module")
def littered(faithful):
    return np.vstack([faithful, np.random.default_rng(0).uniform([-5, 0], [12, 140], (30, 2))])


def test_all_rows_labelled_is_discriminant_analysis(ais, sex):
    fit = bm.Mixture("normal", 2).fit(ais, labels=sex, method="em", seed=0)
    assert list(fit.classes) == ["female", "male"]
    assert (fit.labels == sex).all()
    np.testing.assert_allclose(fit.params["loc"], ais.groupby(sex).mean())
    np.testing.assert_allclose(fit.params["scale"][1], np.cov(ais[sex == "male"].T, ddof=0), rtol=1e-5)
    assert (fit.predict(ais) == sex).mean() > 0.95


@pytest.mark.parametrize("method", ["em", "nuts"])
@pytest.mark.slow_but("em")
def test_a_few_labels_name_the_clusters(method, ais, sex):
    known = sex.map({"female": "z", "male": "a"}).where(sex.index % 10 == 0)
    fit = bm.Mixture("skew_t", 2).fit(ais, labels=known, method=method, seed=0)
    assert ((fit.labels == "a") != (sex == "male")).sum() <= 9
    np.testing.assert_array_equal(fit.predict(ais)[known.isna()], fit.labels[known.isna()])


def test_a_class_that_nobody_labelled():
    rng, truth = np.random.default_rng(0), np.repeat([7, 3, 8], 50)
    x = rng.normal(np.repeat([0, 10, -10], 50))
    fit = bm.Mixture("normal", 3).fit(
        x, labels=np.where((np.arange(150) % 5 == 0) & (truth < 8), truth, -1), seed=0
    )
    np.testing.assert_array_equal(fit.labels, truth)
    with pytest.raises(bm.InputError, match="3 classes"):
        bm.Mixture("normal", 2).fit(x, labels=truth)


def test_the_evidence_of_known_classes_has_no_factor_for_labellings():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 40)
    x, model = rng.normal(10 * truth), bm.Mixture("normal", 2)
    free, known = (model.fit(x, labels=labels, seed=0).log_evidence().value for labels in (None, truth))
    assert free - known == pytest.approx(np.log(2), abs=0.05)


def test_fractional_supervision(ais, sex):
    known, model = sex.where(sex.index % 3 == 0), bm.Mixture("normal", 2)
    loc = {
        share: model.fit(ais, labels=known, label_weight=share, method="em", seed=0).params["loc"]
        for share in (None, 0.5, 1)
    }
    np.testing.assert_allclose(loc[0.5], loc[None], rtol=1e-4)
    np.testing.assert_allclose(loc[1], ais.groupby(known).mean())


@pytest.mark.parametrize("method", ["em", "nuts"])
def test_background_noise(method, littered):
    fit = bm.Mixture("normal", 2, noise=True).fit(littered, method=method, seed=0)
    assert fit.membership.shape == (302, 3)
    np.testing.assert_allclose(fit.membership.sum(axis=1), 1)
    assert (fit.labels[272:] == -1).sum() >= 24
    assert errors(fit.labels[:272], littered[:272, 0] > 3) <= 4
    assert fit.params["noise"] == pytest.approx(0.1, abs=0.03)
    assert (fit.predict(fit.sample(2000, seed=0)) == -1).mean() == pytest.approx(0.095, abs=0.03)
    assert (fit.latents(20, seed=0)["label"] == -1).mean().item() == pytest.approx(0.1, abs=0.03)


def test_trimming(littered):
    fit = bm.Mixture("normal", 2).fit(littered, method="em", trim=0.1, seed=0)
    assert (fit.labels == -1).sum() == 30
    assert (fit.labels[272:] == -1).sum() >= 24
    np.testing.assert_array_equal(fit.predict(littered), fit.labels)
    kept = bm.Mixture("normal", 2).fit(littered[fit.labels >= 0], method="em", seed=0)
    assert fit.bic == pytest.approx(kept.bic, abs=1e-3)


def test_incomplete_rows_are_ranked_whatever_the_units(faithful):
    X = faithful.assign(waiting=faithful["waiting"].mask(faithful.index % 4 == 0))
    one, other = (
        bm.Mixture("normal", 2).fit(X * [1, unit], method="em", trim=0.1, seed=0) for unit in (1, 1e-3)
    )
    np.testing.assert_array_equal(one.labels, other.labels)
    np.testing.assert_allclose(one.outlier_score(), other.outlier_score(), atol=1e-3)
    assert 0.35 < np.median(one.outlier_score()[::4]) < 0.7
    assert one.predict([[np.nan, np.nan]]) >= 0


def test_a_fractional_weight_does_not_hide_a_heap(faithful):
    X = np.vstack([faithful, [[3, 70]] * 100])
    fit = bm.Mixture("normal", 2).fit(X, weights=np.r_[1.01, np.ones(371)], method="em", seed=0)
    assert fit.params["weight"][0] == pytest.approx(0.355, abs=0.01)
