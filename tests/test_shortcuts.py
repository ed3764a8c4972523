"""The shortcuts that large, wide and incomplete tables take: do they lead where the long way does?"""

import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BY_NAME

import bayesmix as bm
from bayesmix._utils import progress
from bayesmix._utils.arrays import take
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.inference import partitions
from bayesmix.inference.em import evident, stand_in
from bayesmix.inference.mcmc import surrogate
from bayesmix.inference.optimise.lbfgs import LBFGS, Point
from bayesmix.model.likelihood import Likelihood

slow = pytest.mark.slow


def clusters(n, p, count, apart, seed=0):
    rng = np.random.default_rng(seed)
    params = BY_NAME["skew_t"].mixture(count, p, rng)
    params["loc"] = apart * rng.permutation(np.eye(p))[:count]
    params["weight"] = np.full(count, 1 / count)
    params["df"] = np.full(count, 8.0)
    return BY_NAME["skew_t"].simulate_mixture(params, n, rng)


def problem_of(model, X):
    return model.checked(model.table(X))


@given(st.integers(2, 30), st.integers(0, 1000))
def test_ward_finds_every_cluster_that_stands_apart(count, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(60 * count) % count
    rows = 30 * np.array(divmod(labels, 6)).T + rng.normal(size=(len(labels), 2))
    member, distinctness = partitions.by_ward(rows, count, rng)
    assert bm.metrics.adjusted_rand(labels, member.argmax(axis=0)) == 1
    assert distinctness > evident.MIN_DISTINCTNESS


@pytest.mark.parametrize(("family", "missing"), [("normal", 0), ("skew_t", 0), ("t", 0.05)])
def test_evident_clusters_get_the_fit_that_a_search_finds(family, missing):
    X, _ = clusters(3000, 16, 4, 60)
    X[np.random.default_rng(0).random(X.shape) < missing * (np.arange(16) > 12)] = np.nan
    X = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0] if not missing else X
    model = bm.Mixture(family, 4)
    searched = model.fit(X, method="em", seed=0, n_starts=16)
    assert model.fit(X, method="em", seed=0).log_likelihood == pytest.approx(
        searched.log_likelihood, abs=0.01
    )


@pytest.mark.parametrize(
    ("apart", "count", "expected"), [(60, 4, True), (60, 5, False), (60, 3, False), (2, 4, False)]
)
def test_only_a_natural_number_of_distinct_clusters_is_evident(apart, count, expected):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(16, 16)))[0]
    X = (apart * np.eye(16)[rng.integers(4, size=3000)] + rng.normal(size=(3000, 16))) @ turn
    assert evident.first_look(problem_of(bm.Mixture("normal", count), X), rng)[1] == expected


@pytest.mark.parametrize("case", ["two groups in one", "outliers"])
def test_the_nearest_groups_are_not_joined_where_the_likelihood_would_do_otherwise(case):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=1500)
    centres = 3 * rng.normal(size=(4, 16))
    centres[1] = centres[0] + 1.5 * rng.choice([-1, 1], 16)
    sd = np.where(labels == 0, 0.1, 1) if case != "outliers" else np.where(rng.random(1500) < 0.05, 2, 0.3)
    X = centres[labels] + sd[:, None] * rng.normal(size=(1500, 16))
    model = bm.Mixture("normal", 4 if case == "outliers" else 3)
    searched = model.fit(X, method="em", seed=0, n_starts=32)
    assert model.fit(X, method="em", seed=0).log_likelihood > searched.log_likelihood - 1


@pytest.mark.parametrize(("family", "covariance"), [("normal", "VVI"), ("skew_t", bm.Factor("UUU", 2))])
@pytest.mark.slow_but("VVI")
def test_the_search_of_a_wide_table_writes_out_no_matrix_for_each_start(family, covariance):
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    X = rng.normal(size=(300, 400)) + 0.6 * rng.normal(size=(3, 400))[labels]
    model = bm.Mixture(family, 3, covariance=covariance)
    model.fit(X[:, :10], method="em", seed=0, n_starts=2)
    tracemalloc.start()
    fit = model.fit(X, method="em", seed=0, n_starts=32, tol=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert bm.metrics.adjusted_rand(labels, fit.labels) > 0.95
    assert peak < 2 * 32 * 3 * 400**2 * 8


def test_blocks_learn_their_own_curvature():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(30, 4, 4)) * np.exp(rng.normal(size=(30, 1, 4)))
    matrices = roots @ roots.mT + 0.01 * np.eye(4)
    highest = np.linalg.eigvalsh(matrices).max()

    def objective(position, _):
        gradient = -np.matvec(matrices, position.reshape(-1, 30, 4)).reshape(position.shape)
        return Point(np.vecdot(gradient, position) / 2, gradient, gradient / highest, np.zeros(1, dtype=bool))

    def evaluations(blocks):
        bounds = np.full(120, -np.inf), np.full(120, np.inf)
        optimiser = LBFGS(objective, np.ones((1, 120)), np.full(120, 10.0), bounds, blocks)
        optimiser.run(np.arange(1), 5000, 1e-9)
        assert optimiser.point.value[0] > -1e-6
        return optimiser.evaluations[0]

    assert evaluations(np.arange(120) // 4) < evaluations(None) / 2


@given(st.integers(1, 31), st.integers(0, 1000))
def test_a_few_rows_that_share_a_lattice_get_their_own_densities(count, seed):
    rng = np.random.default_rng(seed)
    params = take(BY_NAME["unrestricted_skew_t"].mixture(2, 5, rng), None)
    X = 2 * rng.normal(size=(32, 5))
    X[count - 1] = X[max(count - 2, 0)]
    likelihood = Likelihood(FAMILIES["unrestricted_skew_t"])
    alone = likelihood.sums(Rows(X[:count]), params)
    in_a_full_block = likelihood.sums(Rows(X, 1.0 * (np.arange(32) < count)), params)
    for ours, theirs in zip(alone, in_a_full_block):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)


@slow
@pytest.mark.parametrize("seed", range(3))
def test_a_search_by_a_stand_in_ends_as_high_as_the_exact_one(seed, monkeypatch):
    X, _ = clusters(1500, 5, 3, 5, seed)
    X = np.maximum(X, np.quantile(X, 0.3, axis=0))
    model = bm.Mixture("skew_t", 3)
    assert stand_in.saves_time(problem_of(model, X))
    quick = model.fit(X, method="em", seed=0)
    monkeypatch.setattr(stand_in, "MIN_WORK", np.inf)
    assert quick.log_likelihood > model.fit(X, method="em", seed=0).log_likelihood - 1


def agree(one, other):
    """Compare two posteriors by their quartiles, since `df` has too long a tail for its sd to be known."""
    for name in one.draws:
        ours, theirs = (np.quantile(fit.draws[name], [0.25, 0.5, 0.75], axis=0) for fit in (one, other))
        sd = (theirs[2] - theirs[0]) / 1.35
        np.testing.assert_array_less(abs(ours[1] - theirs[1]), 0.25 * sd)
        np.testing.assert_allclose((ours[2] - ours[0]) / 1.35, sd, rtol=0.2)


@pytest.mark.parametrize("variance", [surrogate.VARIANCE, pytest.param(1.0, marks=slow)])
def test_a_surrogate_leaves_the_exact_posterior(variance, monkeypatch):
    X, _ = clusters(4000, 2, 2, 8)
    model = bm.Mixture("t", 2)
    exact = model.fit(X, seed=0)
    for name, value in {"MIN_WORK": 0, "MIN_SAMPLE": 50, "VARIANCE": variance}.items():
        monkeypatch.setattr(surrogate, name, value)
    corrected = []
    correct = surrogate.Surrogate.corrected
    monkeypatch.setattr(
        surrogate.Surrogate, "corrected", lambda *given: corrected.append(correct(*given)) or corrected[-1]
    )
    fit = model.fit(X, seed=1)
    assert corrected
    agree(fit, exact)
    assert fit.log_evidence().value == pytest.approx(exact.log_evidence().value, abs=0.2)


def test_an_unfaithful_surrogate_gives_way_to_plain_nuts(monkeypatch):
    monkeypatch.setattr(surrogate, "MIN_WORK", 0)
    monkeypatch.setattr(surrogate, "MAX_RATIO_SD", 0)
    fit = bm.Mixture("normal", 2).fit(clusters(4000, 2, 2, 8)[0], seed=0, fallback=False)
    assert fit.diagnostics.ok


@slow
def test_drawn_cells_leave_the_posterior_that_integrated_ones_do(monkeypatch):
    X, _ = clusters(300, 3, 2, 12)
    X[:, 0] = np.maximum(X[:, 0], np.quantile(X[:, 0], 0.15))
    X[:, 1:][np.random.default_rng(0).random((300, 2)) < 0.15] = np.nan
    model = bm.Mixture("skew_t", 2)
    integrated = model.fit(X, seed=0)
    for name in "fixed_count.DEAR_WORK", "fixed_count.DEAR_RATIO", "encoding.DRAWN_FROM":
        monkeypatch.setattr(f"bayesmix.inference.jump.{name}", 1)
    drawn = model.fit(X, seed=0)
    assert "lp" not in drawn.idata.sample_stats
    agree(drawn, integrated)


def test_the_line_moves_and_names_what_is_being_done(monkeypatch, capsys):
    beats = threading.Semaphore(0)
    beat = progress._Display.beat
    monkeypatch.setattr(progress._Display, "beat", lambda display: (beat(display), beats.release()))
    monkeypatch.setattr(progress, "QUIET", 0.01)
    monkeypatch.setattr(progress, "BEAT", 0.01)

    def after_two_beats():
        while beats.acquire(blocking=False):
            pass
        assert beats.acquire(timeout=10) and beats.acquire(timeout=10)
        return capsys.readouterr().err

    with progress.shown("Fitting", True):
        assert "Fitting [00:0" in after_two_beats()
        with progress.doing("Compiling"):
            assert "Compiling [00:0" in after_two_beats()
        with progress.bar("Sampling", None, " draws", True), progress.doing("Compiling"):
            line = after_two_beats().split("\r")[-1]
            assert line.startswith("Sampling") and "Compiling" in line
    assert "bayesmix progress" not in [thread.name for thread in threading.enumerate()]


@pytest.fixture
def three_apart():
    rng = np.random.default_rng(3)
    X = np.repeat(30.0 * np.eye(3), 2000, axis=0) + rng.standard_t(6, (6000, 3))
    return X, bm.Mixture("t", 3)


def test_curvature_in_blocks_is_the_whole_one(three_apart, monkeypatch):
    X, model = three_apart
    whole = model.fit(X, method="map", seed=0)
    monkeypatch.setattr("bayesmix.inference.mixture_density.DEAR_CURVATURE", 0)
    in_blocks = model.fit(X, method="map", seed=0)
    for name, errors in whole.standard_errors.items():
        np.testing.assert_allclose(in_blocks.standard_errors[name], errors, rtol=0.01)


def test_advi_along_fixed_axes_agrees_with_the_full_rank_one(three_apart, monkeypatch):
    X, model = three_apart
    full = model.fit(X, method="advi", seed=0).summary()
    monkeypatch.setattr("bayesmix.inference.advi.MAX_FULL_RANK", 0)
    axial = model.fit(X, method="advi", seed=1).summary()
    own = full.index.get_level_values("component") != "shared"
    assert (np.abs(axial["estimate"] - full["estimate"]) < 0.2 * full["sd"])[own].all()
    np.testing.assert_allclose(axial["sd"][own], full["sd"][own], rtol=0.12)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.slow
def test_advi_does_not_run_away_with_many_small_clusters():
    rng = np.random.default_rng(0)
    X = np.repeat(15.0 * np.arange(30), 100)[:, None] + rng.standard_t(6, (3000, 3))
    fit = bm.Mixture("skew_t", 30).fit(X, method="advi", seed=1)
    assert fit.diagnostics.converged
    assert np.median(fit.standard_errors["weight"]) == pytest.approx(np.sqrt(29 / 900 / 3000), rel=0.2)
