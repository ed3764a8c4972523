"""What is particular to the fundamental and the extended families."""

import numpy as np
import pytest
from scipy import special, stats
from support import BY_NAME, slope

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.rows import Rows
from bayesmix.kernels.linalg.maps import CHOLESKY, STRETCH_COLUMNS


def test_the_special_cases():
    rng = np.random.default_rng(0)
    component = BY_NAME["skew_t"].component(3, rng)
    points = 2 * rng.normal(size=(20, 3))
    skew = component["skew"]
    cases = [
        ("skew_t", "fundamental_skew_t", {"skew": skew[:, None]}),
        ("skew_t", "fundamental_skew_t", {"skew": np.outer(skew, [0, 1])}),
        ("unrestricted_skew_t", "fundamental_skew_t", {"skew": np.diag(skew)}),
        ("skew_t", "extended_skew_t", {"threshold": 0}),
    ]
    for narrow, wide, given in cases:
        expected = bm.logpdf(narrow, points, **component)
        np.testing.assert_allclose(bm.logpdf(wide, points, **component | given), expected, atol=1e-6)


@pytest.mark.parametrize("df", [0.3, 1, 2.5, 40])
@pytest.mark.parametrize("threshold", [-6, -0.7, 2])
def test_the_extended_skew_t_against_its_formula(df, threshold):
    x = np.linspace(-8, 20, 15)
    whole = 1.5 + 2**2
    argument = (threshold + 2 * x / whole) / np.sqrt((1 - 2**2 / whole) * (df + x**2 / whole) / (df + 1))
    expected = (
        stats.t(df, scale=whole**0.5).logpdf(x)
        + stats.t(df + 1).logcdf(argument)
        - stats.t(df).logcdf(threshold)
    )
    found = bm.logpdf("extended_skew_t", x, loc=0, scale=1.5, skew=2, df=df, threshold=threshold)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("q", [1, 2, 5])
def test_the_slants_map_against_the_singular_values(q, centred):
    rng = np.random.default_rng(q)
    slant, cotangent, direction = rng.normal(size=(3, 3, 6, q))
    slant[0] = np.eye(6, q)  # whose singular values are equal
    left, lengths, right = np.linalg.svd(slant, full_matrices=False)
    expected = left * (np.tanh if centred else np.sinh)(lengths)[:, None] @ right
    np.testing.assert_allclose(STRETCH_COLUMNS.forward(centred, slant)[0], expected, atol=1e-10)
    along = slope(lambda x: (STRETCH_COLUMNS.forward(centred, x)[0] * cotangent).sum(), slant, direction)
    assert (STRETCH_COLUMNS.pullback(centred, slant, cotangent)[0] * direction).sum() == pytest.approx(along)


def test_the_cholesky_map_against_numpy():
    root, cotangent, direction = np.random.default_rng(0).normal(size=(3, 2, 4, 4))
    matrix = root @ root.mT + np.eye(4)
    np.testing.assert_allclose(CHOLESKY.forward(matrix)[0], np.linalg.cholesky(matrix), atol=1e-12)
    along = slope(lambda x: (np.linalg.cholesky(x) * cotangent).sum(), matrix, direction + direction.mT)
    assert 2 * (CHOLESKY.pullback(matrix, cotangent)[0] * direction).sum() == pytest.approx(along)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
@pytest.mark.parametrize(("family", "n_parameters"), [("fundamental_skew_t", 33), ("extended_skew_t", 29)])
def test_em_ends_no_lower_than_the_restricted_family(family, n_parameters, seed, ais):
    fit = bm.Mixture(family, 2).fit(ais, method="em", seed=seed)
    assert fit.log_likelihood > -1700.34  # EMMIXcskew stops at -1707.03
    assert fit.n_parameters == n_parameters


def test_a_skew_matrix_is_saved_and_summarised(ais, tmp_path):
    fit = bm.Mixture("fundamental_skew_normal", 1, n_skews=3).fit(ais, method="map", n_starts=2, seed=0)
    assert fit.params["skew"].shape == (1, 3, 3)
    assert fit.summary().loc[(0, "skew", "LBM:2"), "estimate"] == pytest.approx(fit.params["skew"][0, 1, 2])
    fit.save(tmp_path / "fit.nc")
    assert str(bm.load(tmp_path / "fit.nc")) == str(fit)


@pytest.mark.parametrize(
    ("family", "n_skews", "words"),
    [
        ("skew_t", 2, "for the fundamental"),
        ("fundamental_skew_t", 4, "at most the 3"),
        ("fundamental_skew_t", 0, "n_skews"),
    ],
)
def test_a_bad_number_of_skews(family, n_skews, words, ais):
    with pytest.raises(bm.InputError, match=words):
        bm.Mixture(family, n_skews=n_skews).fit(ais, method="em")


@pytest.mark.slow
def test_the_evidence_counts_each_order_of_the_skews():
    """It is the likelihood's mean over the prior, which knows nothing of orders."""
    rng = np.random.default_rng(0)
    X = np.abs(rng.normal(size=(12, 2))) + 0.3 * rng.normal(size=(12, 2))
    laws = {"centre": bm.Normal(0.8, 0.3), "variance": bm.LogNormal(-0.8, 0.4), "slant": bm.Normal(0, 1)}
    fit = bm.Mixture("fundamental_skew_normal", 1, priors=bm.Priors(correlation=bm.LKJ(1), **laws)).fit(
        X, seed=0
    )
    count = 200_000
    values = {
        "weight": np.ones((count, 1)),
        "centre": rng.normal(0.8, 0.3, (count, 1, 2)),
        "variance": rng.lognormal(-0.8, 0.4, (count, 1, 2)),
        "vine": rng.random((count, 1, 1)),
        "slant": rng.normal(size=(count, 1, 2, 2)),
    }
    terms = fit.problem.likelihood.pointwise(Rows(X), fit.problem.space.to_params(values)).sum(axis=1)
    assert fit.log_evidence().value == pytest.approx(special.logsumexp(terms) - np.log(count), abs=0.1)


@pytest.mark.slow
def test_the_columns_of_skew_are_told_apart():
    rng = np.random.default_rng(1)
    component = {"loc": np.zeros(3), "scale": np.eye(3), "skew": np.array([[4.0, 0], [2, -2], [0, 4]])}
    X = BY_NAME["fundamental_skew_normal"].simulate(component, 600, rng)
    fit = bm.Mixture("fundamental_skew_normal", 1).fit(X, seed=0)
    skew = take(fit.draws, (slice(None), 0))["skew"]
    skew = skew if np.median(skew[:, 0, 0]) > 2 else skew[..., ::-1]
    assert (np.abs(skew.mean(axis=0) - component["skew"]) < 4 * skew.std(axis=0)).all()
    assert skew.std(axis=0).max() < 0.6
    assert bm.bayes_factor(fit, bm.Mixture("skew_normal", 1).fit(X, seed=0)).value > 5
