"""Mixtures of regressions and of experts, against SciPy, R's peers and simulation."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import ROWS

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.supervision import Supervision
from bayesmix.inference.em import starts
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.mixture_density import MixtureDensity

AIS = bm.datasets.load("ais")
BLOOD = ["RCC", "WCC", "Hc", "Hg", "Fe"]
AS_PEERS = {"limits": False, "resolution": False}
EVERYTHING = {"weight_formula": "age + sex + (1|site)", "loc_formula": "dose + sex + (1|site)"}
LOG_ODDS = -0.5, 0.06  # at the age of 50, and for each year
DOSE = np.array([[1.0, 0.0], [-0.5, 1.5]])


def study(n=400, seed=0, apart=4.0):
    """Two clusters whose odds depend on age, and whose centres on the dose."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(50, 12, n),
            "sex": rng.choice(["f", "m"], n),
            "dose": rng.normal(2, 1, n),
            "site": rng.choice(["a", "b", "c"], n),
        }
    )
    label = (rng.random(n) < special.expit(LOG_ODDS[0] + LOG_ODDS[1] * (table["age"] - 50))).to_numpy(int)
    values = apart * label[:, None] + DOSE[label] * (table[["dose"]].to_numpy() - 2) + rng.normal(size=(n, 2))
    return pd.DataFrame(values, columns=["u", "v"]), table, label


def problem_of(model, X, table, **marks):
    return model.checked(model.table(X, Supervision(covariates=table, **marks)))


def somewhere(problem, seed=0):
    """EM's objective, and a position at which no effect is 0."""
    rng = np.random.default_rng(seed)
    objective = EMObjective(problem, problem.table.fitted)
    position = objective.position(starts.fresh(problem, problem.table.fitted, 1, rng))
    for variable, (slot, _) in objective.layout.slots.items():
        if variable.name.endswith(("_slope", "_shift")):
            position[:, slot] += 0.05 * rng.normal(size=slot.stop - slot.start)
    return objective, position


@pytest.fixture(scope="module")
def experts():
    X, table, _ = study()
    model = bm.Mixture("normal", 2, weight_formula="age + sex", loc_formula="dose")
    return model.fit(X, covariates=table, seed=1), X, table


# The likelihood


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_the_density_against_scipy(seed, noise, gaps):
    X, table, _ = study(70, seed)
    if gaps:
        X.iloc[::5, 0] = np.nan
    problem = problem_of(bm.Mixture("t", 3, noise=noise, **EVERYTHING), X, table)
    objective, position = somewhere(problem, seed)
    batch = objective.params(position)
    params = take(batch, 0)
    male = (table["sex"] == "m") * 1.0
    of_weight, of_loc = (np.column_stack([table[name], male]) for name in ("age", "dose"))
    site = table["site"].map({"a": 0, "b": 1, "c": 2}).to_numpy()
    expected = []
    for i, row in enumerate(X.to_numpy()):
        tilt = params["weight_slope"] @ (of_weight[i] - of_weight.mean(axis=0))
        weight = special.softmax(np.log(params["weight"]) + tilt + params["weight_shift"][:, site[i]])
        loc = params["loc"] + (of_loc[i] - of_loc.mean(axis=0)) @ params["loc_slope"]
        loc += params["loc_shift"][:, site[i]]
        seen = ~np.isnan(row)
        laws = zip(loc[:, seen], params["scale"][:, seen][..., seen], params["df"])
        density = weight @ [stats.multivariate_t(*law).pdf(row[seen]) for law in laws]
        share = params.get("noise", 0)
        expected.append(np.log((1 - share) * density + share / (X.max() - X.min())[seen].prod()))
    np.testing.assert_allclose(
        problem.likelihood.by_row(problem.table.rows, batch)[0][0], expected, atol=1e-8
    )


GRADIENTS = {row.name: {"family": row.name} for row in ROWS} | {
    name: {"family": "skew_t", "covariance": name}
    for name in ("VVI", "EVE", "FFFH", "EDDD", "factor:UUU:1", "common_factor:1")
}
GRADIENTS["noise"] = {"family": "t", "noise": True}


@pytest.mark.parametrize("stated", GRADIENTS.values(), ids=GRADIENTS)
def test_ems_gradient_and_its_ascent(stated):
    X, table, label = study(150)
    known = np.where(np.arange(150) % 9, -1, label)
    problem = problem_of(bm.Mixture(**stated, **EVERYTHING), X, table, labels=known, weights=1 + label)
    objective, position = somewhere(problem)
    here = objective(position)
    slots = [slot for each, (slot, _) in objective.layout.slots.items() if each.support != "orthonormal"]
    steps = 1e-6 * np.eye(position.size)[np.r_[*slots]]
    slopes = (objective(position + steps).value - objective(position - steps).value) / 2e-6
    np.testing.assert_allclose(here.gradient[0, np.r_[*slots]], slopes, rtol=2e-4, atol=2e-3)
    assert objective(position + here.base_step).value > here.value


def test_censored_and_missing_cells_keep_the_gradient_right():
    X, table, _ = study(120)
    X = X.clip(lower=-0.5).mask(np.eye(120, 2, dtype=bool))
    problem = problem_of(bm.Mixture("skew_t", 2, limits=(-0.5, None), **EVERYTHING), X, table)
    objective, position = somewhere(problem)
    steps = 1e-5 * np.eye(position.size)
    slopes = (objective(position + steps).value - objective(position - steps).value) / 2e-5
    np.testing.assert_allclose(objective(position).gradient[0], slopes, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize(
    "formulas",
    [
        EVERYTHING,
        pytest.param({"weight_formula": "(1|site)"}, marks=pytest.mark.slow),
        pytest.param({"loc_formula": "(1|site)", "noise": True}, marks=pytest.mark.slow),
        pytest.param({"loc_formula": "dose", "covariance": "factor:UUU:1"}, marks=pytest.mark.slow),
    ],
)
def test_the_posterior_is_the_likelihood_and_a_prior_that_treats_components_alike(formulas):
    X, table, _ = study(90)
    problem = problem_of(bm.Mixture("skew_t", 3, **formulas), X, table)
    target = MixtureDensity(problem)
    objective, position = somewhere(problem)
    here = target.start(objective.params(position)) + 0.05 * np.random.default_rng(0).normal(size=target.size)
    value, gradient = target(here)
    likelihood = problem.likelihood.sums(problem.table.fitted, target.params(here)).log_likelihood
    np.testing.assert_allclose(value - target.prior(here)[0], likelihood, rtol=1e-10)
    steps = 1e-6 * np.eye(target.size)
    slopes = (target(here + steps)[0] - target(here - steps)[0]) / 2e-6
    np.testing.assert_allclose(gradient[0], slopes, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(target(target.permuted(here, np.array([[2, 0, 1]])))[0], value, rtol=1e-10)


# R's peers: the data, the responses, the family, K, the settings, the log-likelihood and its parameters.
PEERS = {
    "tone": ("tonedata", ["tuned"], "normal", 2, {"loc_formula": "stretchratio"}, 141.198, 7),
    "tone, one sd": (
        "tonedata",
        ["tuned"],
        "normal",
        2,
        {"loc_formula": "stretchratio", "covariance": "EEE"},
        107.257,
        6,
    ),
    "loc on sex": ("ais", BLOOD, "normal", 2, {"loc_formula": "sex"}, -1892.372, 51),
    "both": (
        "ais",
        BLOOD,
        "normal",
        2,
        {"loc_formula": "sex", "weight_formula": "BMI", "covariance": "EVE"},
        -1897.880,
        41,
    ),
    "gate": ("ais", BLOOD, "normal", 2, {"weight_formula": "SSF + Ht", "covariance": "EEE"}, -1993.642, 28),
    "skew-normal regression": ("ais", ["Fe"], "skew_normal", 1, {"loc_formula": "BMI + LBM"}, -1020.112, 5),
    "skew-t regression": ("ais", ["Fe"], "skew_t", 1, {"loc_formula": "BMI + LBM"}, -1018.237, 6),
    "two responses": ("ais", ["BMI", "LBM"], "skew_t", 1, {"loc_formula": "sex"}, -1104.010, 10),
}


def peer_fit(name, seed, read=None):
    data, columns, family, count, stated, *_ = PEERS[name]
    table = AIS if data == "ais" else read(data)
    model = bm.Mixture(family, count, **stated, **AS_PEERS)
    return model.fit(table[columns], covariates=table, method="em", seed=seed)


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.slow_but("gate|tone")
def test_every_seed_reaches_the_peers(name, unshipped):
    *_, log_likelihood, n_parameters = PEERS[name]
    for seed in range(10):
        fit = peer_fit(name, seed, unshipped)
        assert fit.log_likelihood > log_likelihood - 0.1
        assert fit.n_parameters == n_parameters


def test_the_peers_coefficients():
    slopes = peer_fit("skew-t regression", 0).effects().loc["loc", 0].droplevel("feature").loc[["BMI", "LBM"]]
    np.testing.assert_allclose(slopes["estimate"], [2.162, 0.251], atol=2e-3)
    np.testing.assert_allclose(slopes["sd"], [0.805, 0.196], rtol=0.1)
    male = peer_fit("two responses", 0).effects().loc["loc", 0, "sex[male]"]
    np.testing.assert_allclose(male["estimate"], [2.173, 20.017], atol=5e-3)


@pytest.mark.slow
def test_the_peers_logit():
    odds = peer_fit("both", 0).effects(reference=0).loc["weight", 1]["estimate"].to_numpy()
    np.testing.assert_allclose(odds * np.sign(odds[1]), [-5.030, 0.208], rtol=0.01)


def test_one_normal_component_is_least_squares():
    X, table, _ = study()
    fit = bm.Mixture("normal", 1, loc_formula="dose * sex").fit(X, covariates=table, method="em", seed=0)
    male = table["sex"] == "m"
    design = np.column_stack([np.ones(len(X)), table["dose"], male, table["dose"] * male])
    expected = np.linalg.lstsq(design, X)[0]
    np.testing.assert_allclose(fit.params["loc_slope"][0], expected[1:], atol=1e-4)
    assert fit.n_parameters == 4 * 2 + 3


# What a fit gives


def test_nuts_finds_the_truth(experts):
    fit, *_ = experts
    effects = fit.effects(reference=0)
    truth = {("weight", 1, "age", ""): LOG_ODDS[1], ("weight", 1, "sex[m]", ""): 0}
    truth["weight", 1, "Intercept", ""] = LOG_ODDS[0] - 50 * LOG_ODDS[1]
    truth |= {("loc", k, "dose", "uv"[j]): DOSE[k, j] for k, j in np.ndindex(2, 2)}
    truth |= {("loc", k, "Intercept", "uv"[j]): 4 * k - 2 * DOSE[k, j] for k, j in np.ndindex(2, 2)}
    assert set(effects.index) == set(truth)
    for key, value in truth.items():
        assert abs(effects.loc[key, "estimate"] - value) < 3.5 * effects.loc[key, "sd"]
    assert effects.loc[("loc", 0, "dose", "u"), "sd"] < 0.1
    assert fit.idata["posterior"]["loc_slope"].sel(loc_term="dose", feature="u").shape[2:] == (2,)
    assert "log odds ~ age" in repr(fit)
    assert (0, "loc_slope", "u ~ dose") in fit.summary().index


def test_weights_at_follows_the_effects(experts):
    fit, *_ = experts
    shares = fit.weights_at({"age": [30, 70], "sex": ["f", "f"]})
    odds = fit.effects(reference=0).loc["weight", 1]["estimate"].to_numpy()
    expected = special.expit(odds[0] + odds[1] * np.array([30, 70]))
    np.testing.assert_allclose(shares["estimate"].xs(1, level="cluster"), expected, atol=0.01)
    np.testing.assert_allclose(shares["estimate"].groupby("row").sum(), 1)
    assert ((shares["lower"] < shares["estimate"]) & (shares["estimate"] < shares["upper"])).all()


def test_new_rows_in_any_form(experts):
    fit, X, table = experts
    shuffled = table.sample(frac=1, random_state=0)
    for rows, covariates in [
        (X, shuffled),
        (X.to_numpy(), table),
        (pl.from_pandas(X), pl.from_pandas(table)),
        (X, table.to_dict("list")),
        (X.join(table), None),
        (X, dict(shuffled)),
        (X, pd.concat([table.set_axis(-1 - table.index), table])),
    ]:
        np.testing.assert_allclose(fit.predict_proba(rows, covariates=covariates), fit.membership)
    blank = fit.predict_proba(X[:2] * np.nan, covariates=table[:2])
    np.testing.assert_allclose(blank.ravel(), fit.weights_at(table[:2])["estimate"], atol=0.003)


def test_draws_and_imputations_follow_the_covariates(experts):
    fit, *_ = experts
    young = pd.DataFrame({"age": -200.0, "sex": "f", "dose": [10.0] * 2000})
    assert fit.sample(covariates=young, seed=0)["u"].mean() == pytest.approx(8, abs=1.5)
    filled = fit.impute(np.array([[np.nan, 0.0]]), covariates=young[:1]).filled
    assert filled[0, 0] == pytest.approx(8, abs=1.5)
    X, table, _ = study(500, seed=5)
    assert stats.kstest(fit.outlier_score(X, covariates=table), "uniform").statistic < 0.1


def test_criteria_prefer_the_true_terms(experts):
    fit, X, table = experts
    plain = bm.Mixture("normal", 2).fit(X, seed=1)
    assert bm.bayes_factor(fit, plain).value > 20
    assert bm.compare({"plain": plain, "experts": fit}, "waic").index[0] == "experts"
    found = bm.select(
        X, ["normal"], [1, 2, 3], method="em", criterion="bic", loc_formula="dose", covariates=table, seed=0
    )
    assert found.best.model.n_components == 2
    assert np.isfinite(found.score_samples(X, covariates=table)).all()


def test_a_likelihood_ratio_of_terms(experts):
    _, X, table = experts
    small, large, other = (
        bm.Mixture("normal", 2, loc_formula=formula).fit(X, covariates=table, method="em", seed=0)
        for formula in ("dose", "dose + sex", "age + sex")
    )
    found = bm.likelihood_ratio_test(small, large)
    assert (found.df, found.method) == (4, "chi-squared")
    assert bm.likelihood_ratio_test(small, large, n_bootstrap=9, seed=0).replicates.mean() < 12
    with pytest.raises(bm.InputError, match="lacks a term"):
        bm.likelihood_ratio_test(small, other)


@pytest.mark.parametrize("method", ["map", "advi"])
def test_the_methods_agree(experts, method):
    fit, X, table = experts
    exact = fit.effects()
    found = fit.model.fit(X, covariates=table, method=method, seed=0).effects()
    assert (np.abs(found["estimate"] - exact["estimate"]) < 0.25 * exact["sd"]).all()
    np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.15)


def test_units_do_not_matter(experts):
    fit, X, table = experts
    before = fit.model.fit(X, covariates=table, method="map", seed=0)
    scaled = table.assign(age=1e6 * table["age"] + 1e9, dose=table["dose"] / 1e5)
    after = fit.model.fit(1e3 * X, covariates=scaled, method="map", seed=0)
    np.testing.assert_allclose(after.membership, before.membership, atol=1e-3)
    np.testing.assert_allclose(
        after.params["loc_slope"], 1e8 * before.params["loc_slope"], rtol=0.01, atol=1e5
    )


def test_the_prior_keeps_a_separated_logit_finite(experts):
    fit, X, table = experts
    *_, label = study()
    found = fit.model.fit(X, covariates=table.assign(sex=np.array(["f", "m"])[label]), seed=0)
    odds = found.effects(reference=0).loc["weight", 1, "sex[m]", ""]
    assert 5 < odds["lower"] < odds["upper"] < 25


def test_frequencies_are_copies(experts):
    fit, X, table = experts
    counts = np.arange(len(X)) % 3
    copies = np.repeat(np.arange(len(X)), counts)
    weighted = fit.model.fit(X, covariates=table, weights=counts, method="em", seed=0)
    repeated = fit.model.fit(X.to_numpy()[copies], covariates=table.iloc[copies], method="em", seed=0)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood, abs=1e-3)
    np.testing.assert_allclose(weighted.params["loc"], repeated.params["loc"], atol=1e-3)


@pytest.mark.slow
def test_the_pymc_model_draws_and_comes_back(experts):
    import pymc as pm

    fit, X, table = experts
    model = fit.model.to_pymc(X, covariates=table)
    drawn = pm.sample_posterior_predictive(
        fit.idata.isel(draw=slice(50), missing_dims="ignore"), model, random_seed=0, progressbar=False
    )
    mean = drawn["posterior_predictive"]["y"].mean(["chain", "draw"]).to_numpy()
    ours = np.mean([fit.sample(covariates=table, seed=seed) for seed in range(200)], axis=0)
    assert np.abs(mean - ours).mean() < 0.25 < mean.std() / 3
    assert np.abs(bm.from_pymc(model, seed=0).membership - fit.membership).max() < 0.03


def test_em_gives_a_separated_logit_no_false_precision(experts):
    _, X, table = experts
    rare = np.arange(len(X)) == np.argsort(X.sum(axis=1).to_numpy())[-3:, None]
    fit = bm.Mixture("normal", 2, weight_formula="rare", loc_formula="dose", noise=True)
    fit = fit.fit(X, covariates=table.assign(rare=rare.any(axis=0)), method="em", seed=0)
    assert fit.effects(reference=0).loc[("weight", 1, "rare", ""), "lower"] < 2
    assert fit.weights_at({"rare": True})["upper"].iloc[0] > 0.05


def test_whole_numbers_do_not_overflow():
    income = np.random.default_rng(0).integers(5_000_000, size=100)
    y = (income / 1e6) ** 3 + np.random.default_rng(1).normal(size=100)
    fit = bm.Mixture("normal", 1, loc_formula="I(income ** 3)").fit(
        y, covariates={"income": income}, method="em"
    )
    assert fit.params["loc_slope"].item() == pytest.approx(1e-18, rel=0.02, abs=0)


@pytest.mark.slow
def test_an_unknown_number_of_experts(experts):
    fit, X, table = experts
    found = bm.Mixture("normal", "auto", weight_formula="age + sex", loc_formula="dose").fit(
        X, covariates=table, seed=0
    )
    assert found.n_components_posterior[2] > 0.8
    assert (
        np.abs(found.score_samples(X, covariates=table) - fit.score_samples(X, covariates=table)).mean()
        < 0.02
    )


# Formulas

FORMULAS = [
    "site",
    "C(site, Sum) + dose",
    "T(site, 'b')",
    "sex * dose + site:sex",
    "poly(dose, 3)",
    "poly(dose, 2, raw=True) + scale(age)",
    "bs(dose, df=5)",
    "cr(age, df=4)",
    "np.log(age) + sqrt(age) + I(dose ** 2) + {dose > 2}",
    "C(visits) + `year of birth`",
    "dose + (1|visits)",
    "Treatment + C(site, Treatment('b'))",
    "cc(age, df=4, period=24)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_rows_are_coded_alike_when_fitted_alone_and_after_loading(formula, tmp_path):
    X, table, _ = study(200)
    table = table.assign(
        visits=np.arange(200) % 4,
        Treatment=np.arange(200) % 3,
        **{"year of birth": 2020 - table["age"].round()},
    )
    fit = bm.Mixture("normal", 2, weight_formula=formula, loc_formula=formula)
    fit = fit.fit(X, covariates=table, method="em", n_starts=2, seed=0)
    fit.save(tmp_path / "fit.nc")
    for each in fit, bm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert each.model == fit.model
        for rows in [3], [150, 7, 20]:
            found = each.predict_proba(X.iloc[rows], covariates=table.iloc[rows])
            np.testing.assert_allclose(found, fit.membership[rows], atol=1e-9)


def test_a_saved_posterior_keeps_its_effects(experts, tmp_path):
    fit, *_ = experts
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bm.load(tmp_path / "fit.nc").effects(), fit.effects())


def test_the_order_of_categories_sets_the_reference():
    X, table, _ = study(100)
    table["site"] = pd.Categorical(table["site"], ["c", "unused", "a", "b"])
    fit = bm.Mixture("normal", 1, loc_formula="site").fit(X, covariates=table, method="em")
    assert fit.summary().loc[0, "loc_slope"].index.tolist() == [
        f"{y} ~ site[{x}]" for x in "ab" for y in "uv"
    ]


@pytest.mark.parametrize(
    "call", ["open({path!r}, 'w')", "I(open({path!r}, 'w'))", "np.save({path!r}, age)", "log.__call__(age)"]
)
def test_a_saved_formula_runs_no_code(experts, tmp_path, monkeypatch, call):
    fit, *_ = experts
    dumps = json.dumps

    def forged(description, **options):
        description["model"]["loc_formula"] = call.format(path=str(tmp_path / "made.npy"))
        return dumps(description, **options)

    with monkeypatch.context() as patch:
        patch.setattr("bayesmix.results.writing.json.dumps", forged)
        fit.save(tmp_path / "fit.nc")
    with pytest.raises(bm.InputError, match="can call only"):
        bm.load(tmp_path / "fit.nc")
    assert not (tmp_path / "made.npy").exists()


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"loc_formula": "age +"}, "not a formula"),
        ({"loc_formula": "`age"}, "not a formula"),
        ({"loc_formula": ["age"]}, "must be text"),
        ({"loc_formula": "u ~ age"}, "only what follows"),
        ({"loc_formula": "0 + age"}, "intercept"),
        ({"loc_formula": "(age|site)"}, r"\(1\|COLUMN\)"),
        ({"loc_formula": "(1|site) + (1|sex)"}, "one such term"),
        ({"loc_formula": "(1|site)", "weight_formula": "(1|sex)"}, "the same column"),
        ({"weight_formula": "age", "equal_weights": True}, "Equal weights"),
        ({"weight_formula": "height"}, "lack the column 'height'"),
        ({"weight_formula": "gappy"}, "'gappy' is missing in 1 row.*row 7"),
        ({"weight_formula": "age + months + dose"}, "terms 'age', 'months' are collinear"),
        ({"loc_formula": "age + one"}, "'one' is constant"),
        ({"loc_formula": "(1|one)"}, "'one' has 1 level"),
        ({"loc_formula": "name"}, "'name' has 400 level"),
        ({"loc_formula": "log(dose)"}, "'log.dose.' is not a finite number in row"),
        ({"loc_formula": "log(sex)"}, "cannot be worked out"),
        ({"loc_formula": "day"}, "'day' holds datetime"),
        ({"loc_formula": "u"}, "both in the data and in a formula"),
        ({"loc_formula": "sex/dose"}, r"a \+ a:b"),
        ({"loc_formula": "dose", "responses": "u"}, "not both"),
        ({}, "needs a model with a weight_formula"),
    ],
)
def test_bad_models_and_covariates(stated, words):
    X, table, _ = study()
    table = table.assign(
        gappy=table["age"].mask(table.index == 7), months=12 * table["age"] + 1, one=1, u=X["u"]
    )
    table = table.assign(name=table.index.astype(str), day=pd.Timestamp("2020"))
    with pytest.raises(bm.InputError, match=words):
        bm.Mixture(**stated).fit(X, covariates=table, method="em")


def test_bad_new_covariates(experts):
    fit, X, table = experts
    for covariates, words in [
        (None, "needs covariates="),
        (table[:5], "have 5 rows"),
        (table.set_axis(table.index + 1), "index of covariates"),
        (table.to_numpy(), "columns have names"),
        (table.drop(columns="dose"), "lack the column 'dose'"),
        (table.assign(sex="x"), "level 'x', which the fit has not seen"),
        (table.assign(age="old"), "fitted as numbers"),
        (table.assign(age=np.inf), "not a finite number"),
    ]:
        with pytest.raises(bm.InputError, match=words):
            fit.predict_proba(X, covariates=covariates)


# Dask


@pytest.mark.parametrize("kind", ["frame", "array"])
def test_dask_gives_the_fit_in_memory(kind):
    import dask.array as da
    import dask.dataframe as dd

    X, table, label = study(8000)
    table.loc[:3, "site"] = "rare"
    whole = dd.from_pandas(X.join(table).assign(outcome=label), npartitions=3)
    rows, covariates = (
        (whole[["u", "v"]], whole) if kind == "frame" else (da.from_array(X.to_numpy(), chunks=3000), table)
    )
    model = bm.Mixture("normal", 2, weight_formula="age + (1|site)", loc_formula="bs(dose, df=4) + sex")
    here = model.fit(X, covariates=table, method="em", seed=0)
    there = model.fit(rows, covariates=covariates, method="em", seed=0)
    assert there.log_likelihood == pytest.approx(here.log_likelihood, abs=2)  # their knots differ
    expected = there.predict_proba(X, covariates=table)
    np.testing.assert_allclose(there.membership.compute(), expected, atol=1e-9)
    np.testing.assert_allclose(
        there.predict_proba(rows, covariates=covariates).compute(), expected, atol=1e-9
    )
    assert (there.to_frame()["label"].compute().to_numpy() == expected.argmax(axis=1)).all()


@pytest.mark.slow
def test_advi_and_outcomes_under_dask():
    import dask.dataframe as dd

    X, table, label = study(40_000)
    whole = dd.from_pandas(X.join(table).assign(outcome=3.0 * label), npartitions=3)
    model = bm.Mixture("normal", 2, weight_formula="age", loc_formula="dose")
    here = model.fit(X, covariates=table, method="advi", seed=0)
    there = model.fit(whole[["u", "v"]], covariates=whole, method="advi", seed=0)
    for ours, theirs in (
        (there.effects(), here.effects()),
        (there.relate(whole["outcome"]), here.relate(3.0 * label)),
    ):
        assert (np.abs(ours["estimate"] - theirs["estimate"]) < 0.3 * theirs["sd"]).all()
        np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.2)


@pytest.mark.slow
def test_intervals_cover_as_often_as_they_say():
    model = bm.Mixture("normal", 2, weight_formula="age", loc_formula="dose")
    covered = []
    for seed in range(100):
        X, table, label = study(300, seed, apart=2.0)
        outcome = label + np.random.default_rng(seed).exponential(0.5, 300)
        fit = model.fit(X, covariates=table, seed=seed)
        effects = fit.effects(reference=0)
        naive = stats.ttest_ind(outcome[fit.labels == 1], outcome[fit.labels == 0], equal_var=False)
        intervals = [
            (LOG_ODDS[1], effects.loc[("weight", 1, "age", ""), ["lower", "upper"]]),
            *(
                (DOSE[k, j], effects.loc[("loc", k, "dose", "uv"[j]), ["lower", "upper"]])
                for k, j in np.ndindex(2, 2)
            ),
            (1, fit.relate(outcome).loc[("difference", "1 - 0"), ["lower", "upper"]]),
            (1, naive.confidence_interval(0.9)),
        ]
        covered.append([low < truth < high for truth, (low, high) in intervals])
    gate, *slopes, related, by_labels = np.mean(covered, axis=0)
    print(f"Coverage: gate {gate}, slopes {np.mean(slopes)}, relate {related}, labels {by_labels}")
    assert 0.82 <= min(gate, related) <= max(gate, related) <= 0.98  # 2.7 standard errors
    assert 0.85 <= np.mean(slopes) <= 0.95
    assert by_labels < 0.7
