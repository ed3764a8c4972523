import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mutual_info_score
from support import BY_NAME

import bayesmix as bm
from bayesmix import metrics
from bayesmix.posterior.partition import Partition

OVERLAPPING = {
    "weight": np.array([0.6, 0.4]),
    "loc": np.array([[0.0, 0], [4, 1]]),
    "scale": np.array([np.eye(2), np.eye(2)]),
    "skew": np.array([[1.0, 2], [1, -2]]),
    "df": np.array([6.0, 6]),
}


def test_each_row(posterior, ais):
    interval = posterior.membership_interval()
    assert interval.shape == (202, 2, 2)
    assert (np.abs(posterior.membership - interval.mean(axis=2)) < np.ptp(interval, axis=2) / 2 + 0.05).all()
    np.testing.assert_allclose(posterior.membership_interval(ais[:3]), interval[:3])
    np.testing.assert_allclose(posterior.entropy(), stats.entropy(posterior.membership, axis=1), atol=1e-12)
    assert stats.kstest(posterior.outlier_score(posterior.sample(400, seed=5)), "uniform").pvalue > 1e-3
    near, far = posterior.outlier_score([[60, 60, 60], [600, 60, 60]])
    assert 0.999 < near < far < 1


def test_coclustering(posterior):
    labels = posterior.latents(2000, seed=0)["label"].to_numpy()[:, 90:120]
    np.testing.assert_allclose(
        posterior.coclustering(range(90, 120)),
        (labels[:, :, None] == labels[:, None]).mean(axis=0),
        atol=0.05,
    )
    assert posterior.occupied_components().to_dict() == {1: 0, 2: 1}


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("seed", range(3))
def test_the_partition_is_the_best_of_all(loss, seed):
    rng, truth = np.random.default_rng(seed), np.array([0, 0, 0, 1, 1, 2])
    draws = np.where(rng.random((25, 6)) < 0.35, rng.integers(3, size=(25, 6)), truth).astype(np.int16)

    def distance(one, other):
        if loss == "binder":
            return ((one[:, None] == one) != (other[:, None] == other)).sum() / 30
        cells = np.bincount(one * 3 + other), np.bincount(one), np.bincount(other)
        return np.dot([2, -1, -1], [-(p[p > 0] / 6) @ np.log(p[p > 0] / 6) for p in cells])

    every = [np.array(labels) for labels in itertools.product(*(range(i + 1) for i in range(6)))]
    found = Partition.best(draws, truth, loss, np.ones(len(truth)))
    assert found.expected_loss == pytest.approx(
        min(np.mean([distance(labels, draw) for draw in draws]) for labels in every)
    )
    ball = found.credible_ball(0.8)
    assert ball.radius == pytest.approx(np.sort([distance(found.labels, draw) for draw in draws])[19])
    assert distance(found.labels, ball.farthest) == pytest.approx(ball.radius)


def test_the_partition_of_the_athletes(posterior):
    assert metrics.misclassification(posterior.labels, posterior.partition()) < 0.03
    assert 0 < posterior.partition().expected_loss < posterior.credible_ball().radius


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_memberships_are_calibrated():
    given, right = [], []
    for seed in range(25):
        X, truth = BY_NAME["skew_t"].simulate_mixture(OVERLAPPING, 1500, np.random.default_rng(seed))
        fit = bm.Mixture().fit(X, seed=seed, chains=2, draws=400)
        given.extend(fit.membership.max(axis=1))
        right.extend(fit.labels == truth)
    for level in 0.6, 0.7, 0.8, 0.9:
        chosen = np.abs(np.array(given) - level) < 0.05
        print(level, np.mean(right, where=chosen), chosen.sum())
        assert np.mean(right, where=chosen) == pytest.approx(level, abs=0.06)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), min_size=2, max_size=12))
def test_scores_against_their_definitions(pairs):
    truth, labels = map(np.array, zip(*pairs))
    fewest = min((np.array(names)[labels] != truth).mean() for names in itertools.permutations("abc"))
    assert metrics.misclassification(truth, labels) == pytest.approx(fewest)
    together = [each[:, None] == each for each in (truth, labels)]
    n = len(truth)
    assert metrics.rand(truth, labels) == pytest.approx(
        ((together[0] == together[1]).sum() - n) / (n * n - n)
    )
    information = (
        mutual_info_score(truth, truth)
        + mutual_info_score(labels, labels)
        - 2 * mutual_info_score(truth, labels)
    )
    assert metrics.variation_of_information(truth, labels) == pytest.approx(information, abs=1e-12)
    refinement = [
        ((one & ~other).sum(axis=1) / one.sum(axis=1)).mean() for one, other in (together, together[::-1])
    ]
    assert metrics.global_consistency_error(truth, labels) == pytest.approx(min(refinement), abs=1e-12)
    assert metrics.adjusted_rand(truth, truth) == 1
