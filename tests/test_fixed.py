"""Parameters that are held fixed, against SciPy's optimiser and against quadrature."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesmix as bm
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.em.screening import rough_starts

NULL = {0: {"loc": 0, "scale": 1}}


@pytest.fixture(scope="module")
def scores():
    rng = np.random.default_rng(0)
    return np.r_[rng.normal(size=240), rng.normal(-3.5, 1.3, 60)]


def highest(log_likelihood, start):
    found = optimize.minimize(lambda x: -log_likelihood(*x), start, method="Nelder-Mead", tol=1e-9)
    return -found.fun, found.x


def test_a_known_component_keeps_its_place_and_the_rest_is_at_its_maximum(scores):
    def log_likelihood(share, mean, sd):
        return np.log((1 - share) * stats.norm.pdf(scores) + share * stats.norm.pdf(scores, mean, sd)).sum()

    value, (share, mean, sd) = highest(log_likelihood, [0.2, -3, 1])
    fit = bm.Mixture("normal", 2, fixed=NULL).fit(scores, method="em", seed=0)
    assert fit.log_likelihood == pytest.approx(value, abs=1e-5)
    np.testing.assert_allclose(fit.params["weight"], [1 - share, share], atol=1e-3)
    np.testing.assert_allclose(fit.params["loc"].ravel(), [0, mean], rtol=1e-3)
    np.testing.assert_allclose(fit.params["scale"].ravel(), [1, sd**2], rtol=2e-3)
    assert fit.n_parameters == 3


def test_fixed_weights_and_tails(scores):
    def log_likelihood(one, two, first, second):
        parts = 0.7 * stats.t.pdf(scores, 5, one, first) + 0.3 * stats.t.pdf(scores, 5, two, second)
        return np.log(parts).sum()

    fit = bm.Mixture("t", 2, fixed={"df": 5, "weight": [0.7, 0.3]}).fit(scores, method="em", seed=0)
    assert fit.log_likelihood == pytest.approx(highest(log_likelihood, [0, -3, 1, 1])[0], abs=1e-5)
    assert fit.params["weight"].tolist() == [0.7, 0.3]
    assert fit.params["df"].tolist() == [5, 5]
    assert fit.n_parameters == 4


def test_a_fixed_loc_under_a_free_skew():
    x = stats.skewnorm(3, 1, 2).rvs(400, random_state=0)
    value, _ = highest(lambda slant, width: stats.skewnorm.logpdf(x, slant, 0.8, width).sum(), [2, 2])
    fit = bm.Mixture("skew_normal", 1, fixed={"loc": 0.8}).fit(x, method="em", seed=0)
    assert fit.log_likelihood == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "covariance", "fixed"),
    [
        ("skew_t", "VVV", {1: {"loc": [3, 70], "scale": [0.2, 30], "skew": [0.3, 2], "df": 6}}),
        ("skew_t", "VEI", {"df": 7, 0: {"loc": [2, 50]}}),
        ("gh", "VVV", {"index": -1, 0: {"scale": [0.2, 30], "skew": 0.1}}),
        ("gh", "VVV", {1: {"concentration": 2}}),
    ],
)
def test_em_has_the_gradient_of_the_model_that_is_left(faithful, family, covariance, fixed):
    model = bm.Mixture(family, 2, covariance=covariance, fixed=fixed)
    problem = model.checked(model.table(faithful))
    objective = EMObjective(problem, problem.table.fitted)
    position = objective.position(rough_starts(problem, np.random.default_rng(0)))[:1]
    steps = 1e-6 * np.eye(position.shape[1])
    slopes = (objective(position + steps).value - objective(position - steps).value) / 2e-6
    np.testing.assert_allclose(objective(position).gradient[0], slopes, rtol=1e-4, atol=1e-3)


def test_the_posterior_and_the_evidence_are_those_of_the_free_parameters(scores, tmp_path):
    priors = bm.Priors(centre=bm.Normal(-2, 3))
    fit = bm.Mixture("normal", 2, priors=priors, fixed=NULL | {1: {"scale": 1.5}}).fit(scores, seed=0)
    share, mean = np.meshgrid(np.linspace(0.05, 0.45, 161), np.linspace(-5, -2, 151))
    signal = share[..., None] * stats.norm.pdf(scores, mean[..., None], 1.5**0.5)
    log_joint = np.log((1 - share[..., None]) * stats.norm.pdf(scores) + signal).sum(axis=-1)
    log_joint += stats.norm.logpdf(mean, -2, 3)
    evidence = fit.log_evidence()
    exact = special.logsumexp(log_joint) + np.log(0.0025 * 0.02)
    assert evidence.value == pytest.approx(exact, abs=4 * evidence.error + 0.01)
    mass = special.softmax(log_joint)
    for grid, drawn in (share, fit.draws["weight"][:, 1]), (mean, fit.draws["loc"][:, 1, 0]):
        sd = np.sqrt((mass * grid**2).sum() - (mass * grid).sum() ** 2)
        assert drawn.mean() == pytest.approx((mass * grid).sum(), abs=4 * sd / fit.diagnostics.ess_bulk**0.5)
        assert drawn.std() == pytest.approx(sd, rel=0.1)
    np.testing.assert_allclose(fit.idata["posterior"]["centre"].sel(component=0), 0)
    np.testing.assert_allclose(fit.idata["posterior"]["variance"].sel(component=1), 1.5)
    assert "variance ~" not in fit.describe()
    fit.save(tmp_path / "fit.nc")
    assert str(bm.load(tmp_path / "fit.nc")) == str(fit)
    assert bm.load(tmp_path / "fit.nc").model == fit.model


@pytest.mark.slow
@pytest.mark.parametrize("method", ["nuts", "advi", "map"])
def test_every_method_holds_a_known_skewed_component(method):
    rng = np.random.default_rng(1)
    known = {"loc": [0, 0], "scale": 1, "skew": [2, 0], "df": 8}
    first = (np.abs(rng.normal(size=(300, 1))) * [2, 0] + rng.normal(size=(300, 2))) / np.sqrt(
        rng.chisquare(8, (300, 1)) / 8
    )
    X = np.vstack([first, rng.normal([-3, 5], 1, (200, 2))])
    fit = bm.Mixture("skew_t", 2, fixed={0: known}).fit(X, method=method, seed=0)
    assert fit.method == method
    assert (fit.draws["df"][:, 0] == 8).all()
    assert (fit.draws["scale"][:, 0] == np.eye(2)).all()
    np.testing.assert_allclose(fit.profile().astype(float)[1], [0.4, -3, 5], atol=0.25)


@pytest.mark.slow
def test_the_number_of_other_components_may_be_unknown(scores):
    fit = bm.Mixture("normal", "auto", fixed=NULL).fit(scores, seed=0)
    assert fit.n_components_posterior.idxmax() == 2
    assert np.isfinite(fit.score_samples([0.0, -3.0])).all()


def test_selection_and_tests_count_only_what_is_free(scores):
    found = bm.select(scores, ["normal", "t"], [2], fixed={"df": 4}, method="em", criterion="bic", seed=0)
    assert found.table["n_parameters"].tolist() == [5, 5]
    null = bm.Mixture("normal", 2, fixed=NULL).fit(scores, method="em", seed=0)
    test = bm.likelihood_ratio_test(null, found.fits["normal K=2"])
    assert (test.df, test.method) == (2, "chi-squared")
    other = bm.Mixture("normal", 2, fixed={0: {"loc": 0.1}}).fit(scores, method="em", seed=0)
    with pytest.raises(bm.InputError, match="fixes what the null does not"):
        bm.likelihood_ratio_test(null, other)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fixed": 4}, "must be a dict"),
        ({"fixed": {"nu": 4}}, "no parameter 'nu'"),
        ({"fixed": {"df": "four"}}, "finite numbers"),
        ({"fixed": {"df": -1}}, "between 0 and inf"),
        ({"fixed": {"df": [3, 4]}}, "Give a component its own"),
        ({"fixed": {"index": 1}}, "skew_t has no index"),
        ({"fixed": {2: {"df": 4}}}, "the last is 1"),
        ({"fixed": {0: {"weight": 0.5}}}, "all together"),
        ({"fixed": {"weight": [0.5, 0.6]}}, "sum to 1"),
        ({"fixed": {"loc": [1, 2, 3]}}, r"shape \(2,\)"),
        ({"fixed": {"scale": 1}}, "Fix both"),
        ({"fixed": {"scale": [[1, 2], [2, 1]], "skew": 0}}, "positive definite"),
        ({"fixed": {"scale": 1, "skew": 0}, "covariance": "EEE"}, "with covariance='EEE'"),
        ({"fixed": {0: {"df": 4}}, "tied_shape": True}, "with tied_shape"),
        ({"fixed": {"df": 4}, "priors": bm.Priors(df=bm.Gamma(2, 1))}, "no df to put a prior on"),
    ],
)
def test_mistakes_are_named(faithful, settings, message):
    with pytest.raises(bm.InputError, match=message):
        bm.Mixture("skew_t", 2, **settings).fit(faithful, method="em")


def test_named_values_go_to_their_columns(faithful, tmp_path):
    short = faithful[faithful["eruptions"] < 3][["waiting", "eruptions"]]
    model = bm.Mixture("normal", 2, fixed={0: {"loc": short.mean(), "scale": short.cov()}})
    fit = model.fit(faithful, method="em", seed=0)
    np.testing.assert_allclose(fit.params["loc"][0], short.mean()[::-1])
    np.testing.assert_allclose(fit.params["scale"][0], short.cov().iloc[::-1, ::-1])
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").model == model
    with pytest.raises(bm.InputError, match="must name 'eruptions', 'waiting'"):
        bm.Mixture("normal", 2, fixed={"loc": {"waiting": 50}}).fit(faithful)


@pytest.mark.parametrize("fixed", [{"weight": [0.65, 0.35]}, {1: {"scale": [0.07, 34]}}])
def test_a_start_is_matched_to_the_fixed_values(faithful, fixed):
    free = bm.Mixture("normal", 2).fit(faithful, method="em", seed=0)
    model = bm.Mixture("normal", 2, fixed=fixed)
    best = model.fit(faithful, method="em", seed=0).log_likelihood
    for init in free, free.labels:
        assert model.fit(faithful, method="em", init=init).log_likelihood == pytest.approx(best)
