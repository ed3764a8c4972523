"""Every structure passes the same checks: a new one adds a rule to `structure_table`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from structure_table import EVERY, judged, same
from support import BY_NAME, ROWS, errors, slope

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.inference.em import starts
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.model.likelihood import Likelihood
from bayesmix.schema.scales import dense, reported, scale_of
from bayesmix.structures import members

every_structure = pytest.mark.parametrize("covariance", EVERY, ids=str)
# One of each kind of decomposition.
SOME = [
    "VEI",
    "VEV",
    "FFHH",
    "EDED",
    "factor:UCUU:1",
    "common_factor:2",
    "subspace:ABkQkD:2",
    "cholesky:EVA:1",
]


@pytest.fixture(scope="module")
def athletes():
    return bm.datasets.load("ais")[["BMI", "LBM", "Bfat", "Hc", "WCC"]]


def problem_of(X, covariance, family="normal", components=3, **settings):
    model = bm.Mixture(family, components, covariance=covariance, **settings)
    return model.checked(model.table(X))


def prior_draws(problem, count, rng):
    """The sampler's variables, by SciPy and NumPy from the laws that the PyMC model is given."""
    draw = {
        "Normal": lambda size, mu, sigma: rng.normal(mu, sigma, size),
        "StudentT": lambda size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
        "LogNormal": lambda size, mu, sigma: rng.lognormal(mu, sigma, size),
        "Gamma": lambda size, alpha, beta: rng.gamma(alpha, 1 / beta, size),
        "Beta": lambda size, alpha, beta: rng.beta(alpha, beta, size),
        "Dirichlet": lambda size, a: special.softmax(np.log(rng.gamma(a, size=size)), axis=-1),
    }
    layout = problem.space.prior_layout
    laws = {variable: problem.prior.declarations[variable.name][1:3] for variable in layout.variables}
    return {v.name: draw[kind]((count, *layout.shape(v)), **law) for v, (kind, law) in laws.items()}


def test_the_groups_are_whole():
    sizes = {"eigen": 14, "mixtrv": 22, "bgmm": 16, "factor:1": 12, "subspace:1": 16, "cholesky": 8}
    assert {group: len(set(members(group))) for group in sizes} == sizes
    assert all(members(str(each)) == [each] for each in EVERY)


@every_structure
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_em_obeys_the_constraint_and_counts_the_parameters(covariance, athletes):
    fit = bm.Mixture("normal", 3, covariance=covariance).fit(athletes, method="em", seed=0, n_starts=4)
    assert judged(covariance, fit.params) == (True, fit.n_parameters)
    laws = map(stats.multivariate_normal, fit.params["loc"], fit.params["scale"])
    density = fit.params["weight"] @ [law.pdf(athletes) for law in laws]
    assert fit.log_likelihood == pytest.approx(np.log(density).sum(), abs=1e-6)


@every_structure
@pytest.mark.parametrize("family", ["skew_t", "gh"])
def test_the_gradient_and_the_base_step(covariance, family, athletes):
    rng, problem = np.random.default_rng(0), problem_of(athletes, covariance, family, resolution=False)
    objective = EMObjective(problem, problem.table.fitted)
    position = objective.position(starts.fresh(problem, objective.rows, 3, rng))
    direction, point = rng.normal(size=position.shape) * (position != 0), objective(position)
    found = slope(lambda x: objective(x).value, position, direction, 1e-7)
    np.testing.assert_allclose(
        found, np.vecdot(point.gradient, direction), rtol=1e-4, atol=2e-5
    )  # rounding: 1e-16 * 3000 / 1e-7
    for length in 0.1, 1:
        assert (objective(position + length * point.base_step).value > point.value).all()


@every_structure
def test_the_sampler_obeys_the_constraint_in_any_chart(covariance, athletes):
    """The resolution is so coarse that its bound is at work."""
    rng, problem = np.random.default_rng(0), problem_of(athletes, covariance, "skew_normal", resolution=1)
    layout = problem.space.prior_layout
    values = layout.unpack(rng.normal(size=(3, layout.size)) / 3)
    values |= problem.prior.hyperparameters_near(values)
    params = problem.space.to_params(values)
    assert judged(covariance, take(reported(params), 0))[0]
    assert (scale_of(params).diagonal > 1 / 12).all()
    other, order = problem.centred_on(take(params, 1)), np.tile([2, 1, 0], (3, 1))
    moved = dense(other.space.to_params(other.coordinates.in_basis(values, problem.space, order)))
    again = dense(other.space.to_params(other.space.from_params(params, np.inf)))
    for name, value in dense(params).items():
        np.testing.assert_allclose(moved[name], value[:, ::-1], atol=1e-7, err_msg=name)
        np.testing.assert_allclose(again[name], value, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("covariance", ["VEV", "subspace:ABQkD:3", "subspace:AkjBQkD:2", "factor:UUU:3"])
def test_the_prior_favours_no_direction(covariance):
    rng, turn = np.random.default_rng(0), stats.ortho_group.rvs(5, random_state=0)
    problem = problem_of(
        np.column_stack([rng.permutation(50) for _ in range(5)]) / 7,
        covariance,
        components=1,
        resolution=False,
    )
    params = problem.space.to_params(prior_draws(problem, 40_000, rng))
    matrices = (params["loadings"] @ params["loadings"].mT if "loadings" in params else params["scale"])[:, 0]
    one, other = np.split(matrices / np.trace(matrices, 0, 1, 2)[:, None, None], 2)
    for i, j in zip(*np.tril_indices(5)):
        assert stats.ks_2samp(one[:, i, j], (turn @ other @ turn.T)[:, i, j]).pvalue > 1e-4


@pytest.mark.parametrize("row", ROWS, ids=BY_NAME)
@pytest.mark.parametrize("rank", [0, 2])
def test_the_low_rank_sweep_is_the_dense_one(row, rank):
    rng, family = np.random.default_rng(0), FAMILIES[row.name].for_rows(70)
    params = row.mixture(2, 4, rng)
    values, limits = row.simulate_mixture(params, 70, rng)[0], np.full((2, 4), [[-np.inf], [np.inf]])
    if not family.lacks:
        values[rng.random(values.shape) < 0.2], limits[0, 1] = np.nan, 0
    rows = Rows(values, rng.random(70), limits=limits)
    params = take(
        params | {"uniqueness": rng.uniform(0.2, 1, (2, 4)), "loadings": rng.normal(size=(2, 4, rank))}, None
    )
    found, expected = (Likelihood(family).sums(rows, each) for each in (params, dense(params)))
    packed = np.concatenate(
        [np.diagonal(expected.grad_scale, 0, 2, 3)[..., None], expected.grad_scale @ params["loadings"]], -1
    )
    for ours, theirs in zip(found, expected._replace(grad_scale=packed)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-8)


@given(st.sampled_from(ROWS), st.sampled_from(EVERY), st.booleans(), st.booleans())
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.slow
def test_any_family_goes_with_any_structure(row, covariance, equal_weights, tied_shape):
    X = bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]]
    model = bm.Mixture(row.name, 3, covariance=covariance, equal_weights=equal_weights, tied_shape=tied_shape)
    fit = model.fit(X, method="em", seed=0, n_starts=2, max_iter=40)
    obeys, count = judged(covariance, fit.params)
    count += np.size(fit.params.get("skew", [])) + (1 if tied_shape else 3) * len(row.shapes)
    assert obeys
    assert fit.n_parameters == count - 2 * (equal_weights and str(covariance)[0] != "H")
    assert same(fit.params["weight"]) or not equal_weights
    assert all(same(fit.params[name]) or not tied_shape for name in row.shapes)
    assert fit.score_samples(X).sum() == pytest.approx(fit.log_likelihood, abs=1e-3)


@pytest.mark.parametrize(
    "covariance",
    [each if each.startswith("factor") else pytest.param(each, marks=pytest.mark.slow) for each in SOME],
)
@pytest.mark.slow
def test_nuts_converges_with_a_skewed_family(covariance, ais, tmp_path):
    fit = bm.Mixture("skew_t", 2, covariance=covariance).fit(ais, seed=1, fallback=False)
    print(covariance, fit.diagnostics, fit.log_evidence(), len(fit.modes))
    for draw in range(0, len(fit.draws["weight"]), 400):
        assert judged(fit.model.covariance, take(fit.draws, draw))[0]
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert (loaded.model, str(loaded), loaded.log_evidence()) == (fit.model, str(fit), fit.log_evidence())
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("method", ["map", "advi"])
@pytest.mark.parametrize("covariance", [*SOME, "EVV", "EVE"])
def test_the_other_methods(covariance, method, ais):
    model = bm.Mixture("skew_t", 2, covariance=covariance)
    fit = model.fit(ais, method=method, seed=1, fallback=False)
    assert judged(model.covariance, fit.params)[0]
    assert (
        fit.log_likelihood - fit.n_parameters < fit.modes[0].score_samples(ais).sum() < fit.log_likelihood + 1
    )
    assert np.isfinite(fit.summary()["sd"]).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    "covariance", ["EVE", "VEV", "factor:UCU:2", "subspace:AkBQkDk:2,1", "common_factor:2"]
)
def test_the_evidence_against_averaging_over_the_prior(covariance):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 3)) * [1, 1.5, 0.7]
    priors = {"variance": bm.LogNormal(0, 0.5)} | (
        {} if "common" in covariance else {"centre": bm.Normal(0, 0.7)}
    )
    fit = bm.Mixture("normal", 2, covariance=covariance, priors=bm.Priors(**priors)).fit(
        X, seed=0, draws=3000, fallback=False
    )
    params = fit.problem.space.to_params(prior_draws(fit.problem, 1_000_000, rng))
    terms = fit.problem.likelihood.pointwise(Rows(X), params).sum(axis=1)
    expected = special.logsumexp(np.nan_to_num(terms, nan=-np.inf)) - np.log(len(terms))
    print(covariance, expected, fit.log_evidence(), fit.diagnostics)
    assert fit.log_evidence().value == pytest.approx(expected, abs=0.2)


def test_the_compiled_model_has_the_gradient_of_its_density(ais):
    problem = problem_of(ais, "factor:UCUU:1", "skew_t", 2)
    target, rng = MixtureDensity(problem), np.random.default_rng(0)
    position, direction = rng.normal(size=(2, 1, target.size)) / 3
    assert slope(lambda x: target(x)[0], position, direction) == pytest.approx(
        np.vecdot(target(position)[1], direction)
    )


@pytest.mark.parametrize("covariance", ["VVI", "factor:UUU:2", "common_factor:3", "subspace:AkjBkQkD:2"])
def test_more_columns_than_rows(covariance):
    rng, truth = np.random.default_rng(0), np.arange(60) < 25
    X = np.column_stack([rng.normal(size=(60, 2)), 5 * truth]) @ rng.normal(size=(3, 90)) + rng.normal(
        size=(60, 90)
    )
    fit = bm.Mixture("t", 2, covariance=covariance).fit(X, method="em", seed=0)
    assert errors(fit.labels, truth) <= 1
    assert np.linalg.eigvalsh(fit.params["scale"]).min() > 0.01  # with a small df it would collapse
    with pytest.raises(bm.InputError, match=r"more rows than columns.*factor"):
        bm.Mixture("t", 2).fit(X)


def test_each_component_chooses_its_dimension():
    rng = np.random.default_rng(0)
    parts = [
        20 * rank + 4 * rng.normal(size=(150, rank)) @ stats.ortho_group.rvs(12, random_state=rng)[:rank]
        for rank in (1, 3)
    ]
    X = np.vstack(parts) + rng.normal(size=(300, 12))
    fit = bm.Mixture("normal", 2, covariance=bm.Subspace("AkBkQkDk", 5)).fit(X, method="em", seed=0)
    assert fit.model.covariance.n_dimensions == (1, 3)
    assert errors(fit.labels, np.arange(300) < 150) == 0


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ("VVX", "no covariance structure 'VVX'"),
        (None, "no covariance structure None"),
        ("factor:UUX:1", "no factor model 'UUX'"),
        ("factor:UUU:0", "n_factors must be a whole number"),
        ("factor:UUU:2", "n_factors must be below the number of columns, 2"),
        ("subspace:AkjBkQkDk:1,1,1", "3 entries, for 2 components"),
    ],
)
def test_a_wrong_structure_is_named(covariance, message, faithful):
    with pytest.raises(bm.InputError, match=message):
        bm.Mixture(covariance=covariance).fit(faithful)
