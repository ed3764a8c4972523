"""Discrete columns, against SciPy, exact sums, R's peers and simulation."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.cli import main
from bayesmix.data.supervision import Supervision
from bayesmix.inference.em import starts
from bayesmix.inference.em.objective import EMObjective
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.sklearn import MixtureClassifier, MixtureClusterer

COUNTS = {"visits": "count", "falls": "poisson"}
STAGES = "early", "middle", "late"


def cohort(n=300, seed=0, gaps=0.0):
    """Two classes, and a column of every kind."""
    rng = np.random.default_rng(seed)
    label = (rng.random(n) < 0.4).astype(int)

    def levels(*probabilities):
        return (rng.random((n, 1)) > np.cumsum(probabilities, axis=1)[label]).sum(axis=1)

    X = pd.DataFrame(
        {
            "lab": 2.0 * label + rng.normal(size=n),
            "visits": rng.poisson(np.array([2, 30])[label] * rng.gamma(2, 0.5, n)),
            "stage": pd.Categorical.from_codes(
                levels([0.6, 0.3, 0.1], [0.1, 0.3, 0.6]), STAGES, ordered=True
            ),
            "smokes": levels([0.8, 0.2], [0.3, 0.7]) > 0,
            "blood": pd.Categorical.from_codes(levels([0.5, 0.3, 0.2], [0.2, 0.2, 0.6]), ["O", "A", "B"]),
            "falls": rng.poisson(np.array([0.5, 2])[label]),
            "sex": np.array(["f", "m"])[levels([0.5, 0.5], [0.2, 0.8])],
        }
    )
    return X.mask(rng.random(X.shape) < gaps) if gaps else X, label


def answers(n, seed=0, slope=1.5):
    """Eight binary items of two classes, which share one trait."""
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=n)
    odds = np.where(np.arange(8) % 2 == label[:, None], 1.5, -1.5) + slope * rng.normal(size=(n, 1))
    return (rng.logistic(size=odds.shape) < odds).astype(int), label


def somewhere(model, X, seed=0, **marks):
    problem = model.checked(model.table(X, Supervision(**marks)))
    rng = np.random.default_rng(seed)
    objective = EMObjective(problem, problem.table.fitted)
    position = objective.position(starts.fresh(problem, problem.table.fitted, 1, rng))
    return problem, objective, position + 0.05 * rng.normal(size=position.shape)


@pytest.fixture(scope="module")
def mixed():
    X, label = cohort(gaps=0.05)
    return bm.Mixture("normal", 2, columns=COUNTS).fit(X, seed=1), X, label


# The likelihood


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_the_density_against_scipy(seed, moved):
    X, _ = cohort(50, seed, gaps=0.1)
    x = np.random.default_rng(seed).normal(size=50)
    model = bm.Mixture("normal", 2, columns=COUNTS, loc_formula="x" if moved else None)
    problem, objective, position = somewhere(model, X, seed, covariates={"x": x} if moved else None)
    batch = objective.params(position)
    params = take(batch, 0)
    chance = dict(zip(problem.table.schema.level_names, params["probability"].T))
    slope = (
        dict(zip(["smokes", "sex", "stage", "falls", "visits"], params["item_slope"][:, 0].T))
        if moved
        else {}
    )
    expected = []
    for (_, row), term in zip(X.iterrows(), x - x.mean()):
        change = {name: slope.get(name, np.zeros(2)) * term for name in X}
        loc = params["loc"][:, 0] + (params["loc_slope"][:, 0, 0] * term if moved else 0)
        size = 1 / params["dispersion"][:, 0]
        falls, visits = params["rate"].T * np.exp([change["falls"], change["visits"]])
        laws = {
            "lab": stats.norm(loc, params["scale"][:, 0, 0] ** 0.5).pdf,
            "falls": stats.poisson(falls).pmf,
            "visits": stats.nbinom(size, size / (size + visits)).pmf,
        }
        joint = params["weight"].copy()
        for name, cell in row.dropna().items():
            if name in laws:
                joint *= laws[name](cell)
                continue
            own = [key for key in chance if key.startswith(name)]
            odds = np.array([chance[key] * np.exp(level * change[name]) for level, key in enumerate(own)])
            joint *= odds[own.index(f"{name}[{cell}]")] / odds.sum(axis=0)
        expected.append(np.log(joint.sum()))
    np.testing.assert_allclose(
        problem.likelihood.by_row(problem.table.rows, batch)[0][0], expected, atol=1e-9
    )


@pytest.mark.parametrize("traits", [1, 2])
def test_traits_against_adaptive_quadrature(traits):
    X, _ = answers(30)
    problem, objective, position = somewhere(bm.Mixture(n_components=1, n_traits=traits), X)
    batch = objective.params(position)
    batch["trait_slope"] *= 2 / traits
    odds = np.diff(np.log(batch["probability"].reshape(8, 2)))[:, 0]
    for row, found in zip(X[:2], problem.likelihood.by_row(problem.table.rows, batch)[0][0]):

        def joint(z, row=row):
            chance = special.expit((2 * row - 1) * (odds + z @ batch["trait_slope"][0, 0].T))
            return chance.prod(axis=1) * stats.norm.pdf(z).prod(axis=1)

        exact = integrate.cubature(joint, [-8] * traits, [8] * traits, rtol=1e-8).estimate
        assert found == pytest.approx(np.log(exact), abs=2e-5 * traits)


MODELS = {
    "mixed": {},
    "skewed, with noise and a gate": {"family": "skew_t", "noise": True, "weight_formula": "x + (1|site)"},
    "regressions": {"loc_formula": "x"},
    "a trait": {"n_traits": 1},
    "a shared trait": {"n_traits": 1, "tied_traits": True, "covariance": "EII"},
}


def case(name, continuous):
    X, label = cohort(120, gaps=0.05)
    stated = {"family": "normal", "n_components": 3, "columns": COUNTS} | MODELS[name]
    marks = {"weights": 1 + label, "labels": np.where(np.arange(120) % 9, -1, label)}
    if "formula" in str(stated):
        marks["covariates"] = {"x": np.sin(np.arange(120)), "site": np.arange(120) % 3}
    return somewhere(bm.Mixture(**stated), X if continuous else X.drop(columns="lab"), **marks)


@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_ems_gradient_and_its_ascent(name, continuous):
    _, objective, position = case(name, continuous)
    here = objective(position)
    steps = 1e-6 * np.eye(position.size)
    slopes = (objective(position + steps).value - objective(position - steps).value) / 2e-6
    np.testing.assert_allclose(here.gradient[0], slopes, rtol=1e-4, atol=1e-4)
    assert objective(position + here.base_step).value > here.value


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_the_posterior_is_the_likelihood_and_a_prior(name, continuous):
    problem, objective, position = case(name, continuous)
    target = MixtureDensity(problem)
    params = objective.params(position)
    here = target.start(params)
    np.testing.assert_allclose(target.params(here)["probability"], params["probability"], atol=1e-9)
    value, gradient = target(here)
    likelihood = problem.likelihood.sums(problem.table.fitted, target.params(here)).log_likelihood
    np.testing.assert_allclose(value - target.prior(here)[0], likelihood, rtol=1e-10)
    steps = 1e-6 * np.eye(target.size)
    slopes = (target(here + steps)[0] - target(here - steps)[0]) / 2e-6
    np.testing.assert_allclose(gradient[0], slopes, rtol=1e-4, atol=1e-3)


def exact_evidence(codes, count):
    """Sum over all labels, with uniform priors on the weights and on each item's probabilities."""
    member = np.eye(count)[np.array(list(itertools.product(range(count), repeat=len(codes))))]

    def marginal(counts):
        levels = counts.shape[-1]
        return (
            special.gammaln(counts + 1).sum(-1)
            + special.gammaln(levels)
            - special.gammaln(counts.sum(-1) + levels)
        )

    of_items = sum(marginal(member.mT @ np.eye(column.max() + 1)[column]).sum(axis=1) for column in codes.T)
    return special.logsumexp(marginal(member.sum(axis=1)) + of_items)


SMALL = np.array(
    [
        [0, 0, 0, 0],
        [0, 0, 0, 1],
        [0, 0, 1, 0],
        [0, 0, 0, 0],
        [1, 1, 2, 1],
        [1, 1, 2, 1],
        [1, 0, 2, 1],
        [1, 1, 1, 0],
    ]
)


@pytest.mark.parametrize("count", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_the_evidence_is_the_exact_sum_over_labels(count):
    found = bm.Mixture(n_components=count, columns="categorical").fit(SMALL, seed=0).log_evidence()
    assert found.error < 0.05
    assert found.value == pytest.approx(exact_evidence(SMALL, count), abs=4 * found.error + 0.01)


@pytest.mark.slow
def test_an_unknown_number_of_classes_against_exact_sums(tmp_path):
    priors = bm.Priors(n_components=bm.DiscreteUniform(1, 4))
    fit = bm.Mixture(n_components="auto", columns="categorical", priors=priors).fit(SMALL, seed=0)
    exact = np.array([exact_evidence(SMALL, count) for count in range(1, 5)])
    np.testing.assert_allclose(fit.n_components_posterior, special.softmax(exact), atol=0.03)
    assert fit.log_evidence().value == pytest.approx(special.logsumexp(exact) - np.log(4), abs=0.1)
    assert fit.occupied_components().sum() == pytest.approx(1)
    every = np.array(list(itertools.product([0, 1], [0, 1], [0, 1, 2], [0, 1])))
    assert np.exp(fit.score_samples(every)).sum() == pytest.approx(1)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bm.load(tmp_path / "fit.nc").count_table(), fit.count_table())


def ratings(table):
    return table.iloc[:, :12]


def byar(table):
    X = table.iloc[:, :12].astype(float)
    X.iloc[:, 8] = np.sqrt(X.iloc[:, 8])
    X.iloc[:, 10] = np.log(X.iloc[:, 10])
    return X


def yeas(table):
    return table.iloc[:, :16] == "y"


LATENT_CLASSES = {"columns": "categorical"}
OF_BYAR = dict.fromkeys(
    ["Performance.rating", "Cardiovascular.disease.history", "Electrocardiogram.code", "Bone.metastases"],
    "categorical",
)
ON_FIVE = {"columns": "poisson", "loc_formula": "fem + mar + kid5 + phd + ment"}
# The data, the rows that are kept, its columns, the settings, and by K the log-likelihood and its parameters.
PEERS = {
    "carcinoma": (
        "carcinoma",
        [],
        pd.DataFrame,
        {},
        {2: (-317.257, 15), 3: (-293.705, 23), 4: (-289.286, 31)},
    ),
    "election": ("election", [], ratings, LATENT_CLASSES, {3: (-21311.536, 110)}),
    "election, complete": ("election", range(12), ratings, LATENT_CLASSES, {3: (-16714.659, 110)}),
    "election, by party": (
        "election",
        [*range(12), 16],
        ratings,
        LATENT_CLASSES | {"weight_formula": "PARTY"},
        {3: (-16222.323, 112)},
    ),
    "votes": (
        "house_votes",
        [],
        lambda table: table.iloc[:, :16],
        {},
        {2: (-3104.698, 33), 3: (-2959.439, 50), 4: (-2892.399, 67)},
    ),
    "Poisson": (
        "biochemists",
        [],
        lambda table: table["art"],
        {"columns": "poisson"},
        {1: (-1742.573, 1), 2: (-1624.722, 3), 3: (-1604.753, 5)},
    ),
    "negative binomial": (
        "biochemists",
        [],
        lambda table: table["art"],
        {"columns": "count"},
        {1: (-1609.937, 2), 2: (-1605.002, 5)},
    ),
    "Poisson regression": ("biochemists", [], lambda table: table["art"], ON_FIVE, {2: (-1561.071, 13)}),
    "byar": ("byar", [], byar, {"columns": OF_BYAR, "covariance": "VVI"}, {2: (-11386.265, 55)}),
    "a trait by class": ("house_votes", [], yeas, {"n_traits": 1}, {2: (-3332.83, 65)}),
    "a shared trait": ("house_votes", [], yeas, {"n_traits": 1, "tied_traits": True}, {2: (-3359.23, 49)}),
}


@pytest.mark.parametrize("seeds", [1, pytest.param(10, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PEERS)
def test_every_seed_reaches_the_peers(name, seeds, unshipped):
    data, complete, columns, stated, peers = PEERS[name]
    table = unshipped(data)
    table = table.dropna(subset=table.columns[list(complete)])
    covariates = table if "formula" in str(stated) else None
    for (count, (log_likelihood, n_parameters)), seed in itertools.product(peers.items(), range(seeds)):
        model = bm.Mixture("normal", count, limits=False, resolution=False, **stated)
        fit = model.fit(columns(table), covariates=covariates, method="em", seed=seed)
        assert fit.log_likelihood > log_likelihood - 0.1
        assert fit.n_parameters == n_parameters


# Kinds


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_kinds_are_read_off_the_columns(form):
    X, _ = cohort()
    X = X.drop(columns=list(COUNTS)).assign(code=np.arange(300) % 2 * 2.5, grade=np.arange(300) % 5)
    given = form(X)
    given = (
        given
        if form is pd.DataFrame
        else given.with_columns(pl.col("stage").cast(pl.String).cast(pl.Enum(STAGES)))
    )
    fit = bm.Mixture("normal", 2).fit(given, method="em", n_starts=2, seed=0)
    assert list(fit.kinds.values()) == [
        "continuous",
        "ordinal",
        "binary",
        "categorical",
        "binary",
        "binary",
        "ordinal",
    ]
    assert "Taken as categorical: 'blood'; binary: 'smokes', 'sex', 'code'; ordinal: 'stage', 'grade'" in str(
        fit
    )
    drawn = fit.sample(20, seed=0)
    assert type(drawn) is type(given)
    assert list(drawn.columns) == list(X.columns)
    assert drawn["stage"].dtype == given["stage"].dtype
    assert MixtureClusterer(family="normal", random_state=0).fit(given).fit_.kinds == fit.kinds
    assert fit.predict(drawn).shape == (20,)


@pytest.mark.parametrize("levels", [2, 3, 5])
def test_a_column_of_few_levels_does_not_take_over(levels):
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=400)
    X = np.column_stack(
        [3 * label + rng.normal(size=(2, 400)).T.sum(axis=1) / 2, rng.binomial(levels - 1, 0.15, 400)]
    )
    assert bm.metrics.adjusted_rand(label, bm.Mixture("skew_t", 2).fit(X, method="em", seed=0).labels) > 0.8


def test_a_structure_keeps_ratings_continuous():
    rng = np.random.default_rng(0)
    X = np.clip(np.round(3 + rng.normal(size=(200, 1)) + rng.normal(size=(200, 5))), 1, 5)
    assert set(bm.Mixture("normal", 1).fit(X, method="em").kinds.values()) == {"ordinal"}
    found = bm.select(X, ["normal"], [1], covariances=["VVV", bm.Factor("UUU", 1)], method="em", seed=0)
    assert set(found.best.kinds.values()) == {"continuous"}
    assert found.best.model.covariance == bm.Factor("UUU", 1)


def test_quantile_bins_are_ordinal():
    X = cohort()[0][["lab", "smokes", "sex"]].assign(lab=lambda X: pd.qcut(X["lab"], 4))
    fit = bm.Mixture(n_components=2).fit(X, method="em", seed=0)
    assert fit.kinds["lab"] == "ordinal"
    np.testing.assert_array_equal(fit.predict(X), fit.labels)


def test_too_many_classes_are_said_to_be_unidentified():
    X = answers(300, slope=0)[0]
    model = bm.Mixture(n_components=2)
    assert "NOT IDENTIFIED: 4 patterns" in str(model.fit(X[:, :2], method="em", seed=0))
    assert "NOT IDENTIFIED" not in str(model.fit(X[:, :3], method="em", seed=0))


def test_other_counts_are_other_data():
    visits = cohort()[0]["visits"]
    fits = [
        bm.Mixture(n_components=1, columns="poisson").fit(each, method="em") for each in (visits, 3 * visits)
    ]
    with pytest.raises(bm.InputError, match="counts"):
        bm.compare(dict(enumerate(fits)))
    with pytest.raises(bm.InputError, match="has none"):
        bm.risk.value_at_risk(fits[0])


def test_a_file_of_words_alone(tmp_path, capsys):
    words = pd.DataFrame(np.array(["no", "yes"])[answers(200)[0]]).add_prefix("q")
    words.to_csv(tmp_path / "in.csv", index=False)
    assert main(f"fit {tmp_path}/in.csv --kinds binary --method em".split()) == 0
    assert "200 rows and 8 columns" in capsys.readouterr().out
    words.loc[:2, "q0"] = ["YES", "oui\u00e9", "ouie\u0301"]
    words.to_csv(tmp_path / "in.csv", index=False)
    assert main(f"fit {tmp_path}/in.csv --kinds categorical --method em".split()) == 0
    printed = capsys.readouterr()
    assert "has both 'YES' and 'yes'" in printed.err
    assert printed.out.count("q0[oui") == 1


def test_an_ordinal_column_may_be_reversed():
    X, _ = cohort()
    model = bm.Mixture("normal", 2, columns=COUNTS)
    reverse = X.assign(stage=X["stage"].cat.reorder_categories(STAGES[::-1]))
    one, other = (model.fit(each, method="em", seed=0) for each in (X, reverse))
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-3)


@pytest.mark.parametrize(
    ("stated", "change", "words"),
    [
        ({"columns": "nominal"}, {}, "'nominal' is none"),
        ({"columns": {"pulse": "count"}}, {}, "no column 'pulse'"),
        ({"columns": {"lab": "count"}}, {}, "'lab' has .* in row 0, and a count is a whole number"),
        ({"columns": {"blood": "binary"}}, {}, "'blood' has 3 levels"),
        ({"columns": {"lab": "categorical"}}, {}, "'lab' has 300 levels"),
        ({"columns": {"sex": "continuous"}}, {}, "'sex' does not hold numbers"),
        ({}, {"town": list("abc") * 100}, "columns={'town': 'categorical'}"),
        ({"columns": {"town": "ordinal"}}, {"town": list("abc") * 100}, "which level is higher"),
        ({"columns": {"blood": "ordinal"}}, {}, "which level is higher"),
        ({}, {"smokes": True}, "'smokes' is constant"),
        ({"n_traits": 2}, {}, "at least 5 binary or ordinal"),
        ({"tied_traits": True}, {}, "needs n_traits"),
        ({"transform": {"smokes": "log"}}, {}, "'smokes' was taken as discrete"),
    ],
)
def test_bad_columns(stated, change, words):
    with pytest.raises(bm.InputError, match=words):
        bm.Mixture(**stated).fit(cohort()[0].assign(**change), method="em")


# What a fit gives


def test_the_posterior_finds_the_truth(mixed):
    fit, X, label = mixed
    assert (fit.labels == label).mean() > 0.95
    summary = fit.summary()
    truth = {
        ("probability", "smokes[True]"): [0.2, 0.7],
        ("probability", "blood[B]"): [0.2, 0.6],
        ("probability", "stage[late]"): [0.1, 0.6],
        ("rate", "visits"): X["visits"].groupby(label).mean(),
        ("dispersion", "visits"): [0.5, 0.5],
    }
    for key, values in truth.items():
        for k, value in enumerate(values):
            assert abs(summary.loc[(k, *key), "estimate"] - value) < 3.5 * summary.loc[(k, *key), "sd"]
    assert fit.idata["posterior"]["probability"].sel(level="sex[m]").shape[2:] == (2,)
    assert abs(fit.waic().elpd - fit.loo().elpd) < 0.5


def test_new_rows(mixed):
    fit, X, _ = mixed
    plain = X.astype({"stage": object, "blood": object})[X.columns[::-1]]
    for rows in slice(3, 4), slice(None):
        np.testing.assert_allclose(fit.predict_proba(plain[rows]), fit.membership[rows], atol=1e-12)
    with pytest.raises(bm.InputError, match="'blood' has the level 'AB', which the fit has not seen"):
        fit.predict(plain.assign(blood="AB"))


def test_outlier_scores_are_uniform():
    fit = bm.Mixture("normal", 2, columns=COUNTS).fit(cohort(20_000, seed=1)[0], method="em", seed=0)
    assert stats.kstest(fit.outlier_score(cohort(500, seed=3)[0]), "uniform").pvalue > 0.01


def test_draws_and_imputations_are_in_the_users_terms(mixed):
    fit, X, label = mixed
    drawn = fit.sample(4000, seed=0)
    assert drawn.dtypes["stage"] == X.dtypes["stage"]
    assert drawn["smokes"].mean() == pytest.approx(X["smokes"].mean(), abs=0.04)
    assert drawn["visits"].std() == pytest.approx(X["visits"].std(), rel=0.2)
    imputed = fit.impute()
    assert imputed.filled.notna().all(axis=None)
    assert ((imputed.filled.astype(object) == X.astype(object)) | X.isna()).all(axis=None)
    gaps = X["visits"].isna()
    assert (
        imputed.filled["visits"][gaps & (label == 1)].median()
        > 10
        > imputed.filled["visits"][gaps & (label == 0)].median()
    )
    assert (imputed.lower["stage"] <= imputed.upper["stage"]).all()


def test_saving(mixed, tmp_path):
    fit, X, _ = mixed
    classes = bm.Mixture(n_components=2, n_traits=1).fit(answers(100)[0], method="em", n_starts=1, seed=0)
    for each, rows in (fit, X), (classes, answers(5)[0]):
        each.save(tmp_path / "fit.nc")
        loaded = bm.load(tmp_path / "fit.nc")
        assert (str(loaded), loaded.model) == (str(each), each.model)
        np.testing.assert_array_equal(loaded.score_samples(rows), each.score_samples(rows))


@pytest.mark.parametrize("method", ["map", "advi"])
def test_the_methods_agree(mixed, method):
    fit, X, _ = mixed
    exact = fit.summary().xs("probability", level="parameter")
    found = fit.model.fit(X, method=method, seed=0).summary().xs("probability", level="parameter")
    assert (np.abs(found["estimate"] - exact["estimate"]) < 0.3 * exact["sd"]).all()
    np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.15)


def test_dependence_shows_and_a_trait_explains_it():
    X, _ = answers(1000)
    classes, traits = (
        bm.Mixture(n_components=2, n_traits=d, tied_traits=d > 0).fit(X, method="em", seed=0) for d in (0, 1)
    )
    assert (classes.dependence()["p_value"] < 0.01).mean() > 0.4
    assert traits.dependence()["p_value"].min() > 0.01
    assert traits.bic < classes.bic - 50
    np.testing.assert_allclose(np.abs(traits.params["trait_slope"]), 1.5, atol=0.5)
    evidence = X[:, 1::2].sum(axis=1) - X[:, ::2].sum(axis=1)  # its sign is the true model's label
    assert bm.metrics.adjusted_rand(evidence[evidence != 0] > 0, traits.labels[evidence != 0]) > 0.99


def test_dependence_names_the_pair():
    X, _ = cohort(600)
    X["inhales"] = X["smokes"] ^ (np.arange(600) % 4 == 0)
    found = bm.Mixture("normal", 2, columns=COUNTS).fit(X, method="em", seed=0).dependence()
    assert found.index[0] == ("smokes", "inhales")
    assert found["p_value"].iloc[0] < 0.01 < found["p_value"].iloc[2:].min()


@pytest.mark.slow
@pytest.mark.parametrize("tied", [False, True])
def test_the_posterior_of_a_trait(tied):
    X, _ = answers(600)
    fit = bm.Mixture(n_components=2, n_traits=1, tied_traits=tied).fit(X, seed=0)
    slopes = fit.summary().xs("trait_slope", level="parameter")
    assert (np.abs(slopes["estimate"] - 1.5) < 3.5 * slopes["sd"]).all()
    assert bm.bayes_factor(fit, bm.Mixture(n_components=2).fit(X, seed=0)).value > 10


@pytest.mark.slow
def test_select_on_classes_alone():
    found = bm.select(answers(400, slope=0)[0], seed=0)
    assert found.ranks.index[0] == "K=2"
    assert len(found.ranks) == 9


def test_dask_gives_the_fit_in_memory():
    import dask.dataframe as dd

    X, _ = cohort(9000, gaps=0.02)
    X["lab"] = np.exp(X["lab"])
    X["town"] = np.repeat(["c", "b", "a"], [1, 5999, 3000])
    X = X.drop(columns="smokes")
    model = bm.Mixture("normal", 2, columns=COUNTS | {"town": "categorical"}, transform="log")
    here = model.fit(X, method="em", seed=0)
    there = model.fit(dd.from_pandas(X, npartitions=3), method="em", seed=0)
    assert there.log_likelihood == pytest.approx(here.log_likelihood, abs=1e-2)
    np.testing.assert_allclose(there.membership.compute(), here.membership, atol=1e-3)


def test_the_estimators_take_any_column(mixed):
    _, X, label = mixed
    options = {"family": "normal", "model_options": {"columns": COUNTS}, "random_state": 0}
    assert (MixtureClusterer(**options).fit(X).predict(X) == label).mean() > 0.95
    assert MixtureClassifier(**options).fit(X, label).score(X, label) > 0.95


def test_the_command_line(tmp_path, capsys):
    X, _ = cohort()
    X = X.assign(stage=X["stage"].cat.codes, lab=np.exp(X["lab"]), id=X.index)
    X.to_csv(tmp_path / "in.csv", index=False)
    kinds = COUNTS | {"blood": "categorical", "sex": "binary", "smokes": "binary"}
    command = (
        f"fit {tmp_path}/in.csv --family normal --method em --transform log --save {tmp_path}/fit.nc --kinds"
    )
    assert main([*command.split(), *(f"{name}={kind}" for name, kind in kinds.items())]) == 0
    assert "ordinal: 'stage'" in capsys.readouterr().out
    assert main(f"predict {tmp_path}/fit.nc {tmp_path}/in.csv --labels {tmp_path}/out.csv".split()) == 0
    fit = bm.Mixture("normal", 2, columns=kinds, transform="log").fit(
        X.drop(columns="id"), method="em", seed=1
    )
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv")["probability_0"], fit.membership[:, 0], atol=1e-3
    )
    X[["id", "blood", "sex", "smokes"]].to_csv(tmp_path / "in.csv", index=False)
    assert (
        main(f"fit {tmp_path}/in.csv --kinds categorical --method em --plot {tmp_path}/classes.png".split())
        == 0
    )
    assert "2 latent classes, fitted by EM to 300 rows and 3 columns" in capsys.readouterr().out


def test_the_plot_shows_the_probabilities(mixed):
    import matplotlib

    matplotlib.use("agg")
    fit, *_ = mixed
    levels, counts = bm.plot_probabilities(fit)
    names = [label.get_text() for label in levels.get_yticklabels()]
    assert names[:4] == ["stage: early", "stage: middle", "stage: late", "smokes: True"]
    assert levels.lines[1].get_xdata()[3] == pytest.approx(0.7, abs=0.1)
    assert len(counts.get_yticklabels()) == 2
    bm.plot_clusters(fit)
    matplotlib.pyplot.close("all")


@pytest.mark.slow
def test_the_template_is_the_kernel_with_its_trait_integrated_out():
    import pytensor
    from pytensor.graph import graph_replace

    template = runpy.run_path(str(Path(__file__).parents[1] / "models" / "mixed_columns.py"))
    signs = pd.DataFrame(answers(80)[0][:, :4], columns=[*"abcd"])
    measurements = cohort(80)[0][["lab"]]
    X = measurements.join(signs)
    fit = template["statement"](signs, 2).fit(X, method="em", seed=0)
    model = template["build"](measurements, signs, 2)
    trait = pytensor.shared(np.zeros(80))
    given = {model[name]: pytensor.shared(value) for name, value in fit.params.items()} | {model["Z"]: trait}
    log_density = pytensor.function([], graph_replace(model["y"], given), mode="FAST_COMPILE")
    density = 0
    for node, weight in zip(*special.roots_hermitenorm(60)):
        trait.set_value(np.full(80, node))
        density += weight * np.exp(log_density()) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(np.log(density), fit.score_samples(X), atol=1e-4)


@pytest.mark.slow
def test_no_column_decides_the_liver_patients():
    patients = bm.datasets.load("pbc")
    X = patients.loc[:, "ascites":]
    logs = dict.fromkeys(["bili", "chol", "copper", "alk.phos", "ast", "trig"], "log")
    model = bm.Mixture("skew_t", 2, transform=logs, weight_formula="age + sex")
    fit = model.fit(X, covariates=patients, seed=0)
    assert fit.diagnostics.ok
    for name in X:
        column = X[name].fillna(X[name].median())
        assert max(bm.metrics.adjusted_rand(column > cut, fit.labels) for cut in column.unique()) < 0.7
    assert fit.impute().lower["chol"].min() > 0
    assert fit.relate(patients["status"] == 2).loc["difference", ["lower", "upper"]].prod(axis=1).item() > 0


@pytest.mark.slow
def test_the_pymc_model_comes_back(mixed):
    fit, X, _ = mixed
    theirs = bm.from_pymc(fit.model.to_pymc(X), seed=0)
    assert np.abs(theirs.membership - fit.membership).max() < 0.03
    assert abs(bm.bayes_factor(theirs, fit).value) < 0.3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_simulation_based_calibration():
    """The statistics do not depend on the components' order."""
    laws = {"centre": bm.Normal(0, 3), "variance": bm.InverseGamma(4, 3), "rate": bm.LogNormal(1, 1)}
    priors = bm.Priors(weight=bm.Dirichlet(4), dispersion=bm.LogNormal(-1, 0.7), **laws)
    kinds = {"lab": "continuous", "blood": "categorical", "stage": "ordinal", "visits": "count"}
    model = bm.Mixture("normal", 2, columns=kinds, priors=priors, limits=False, resolution=False)
    rng = np.random.default_rng(0)
    ranks = []
    while len(ranks) < 100:
        odds = np.log(rng.dirichlet(np.ones(3))) + np.outer(rng.normal(size=2), [-1, 0, 1])
        truth = {
            "weight": rng.dirichlet([4, 4]),
            "loc": rng.normal(0, 3, (2, 1)),
            "scale": 3 / rng.gamma(4, size=(2, 1, 1)),
        }
        truth["probability"] = np.hstack([rng.dirichlet(np.ones(3), 2), special.softmax(odds, axis=1)])
        truth |= {"rate": rng.lognormal(1, 1, (2, 1)), "dispersion": rng.lognormal(-1, 0.7, (2, 1))}
        own = take(truth, rng.choice(2, 60, p=truth["weight"]))
        blood, stage = (
            rng.multinomial(1, each).argmax(axis=1) for each in np.split(own["probability"], 2, axis=1)
        )
        visits = rng.poisson(own["rate"] * rng.gamma(1 / own["dispersion"], own["dispersion"]))[:, 0]
        X = pd.DataFrame(
            dict(
                zip(kinds, [rng.normal(own["loc"][:, 0], own["scale"][:, 0, 0] ** 0.5), blood, stage, visits])
            )
        )
        if X.nunique().min() < 3:  # a choice by the data alone leaves the posterior as it is
            continue
        draws = model.fit(X, seed=rng, draws=150).draws

        def statistics(params, names=tuple(truth)):
            every = np.concatenate(
                [params[name].reshape(*params["weight"].shape, -1) for name in names], axis=2
            )
            return np.vecmat(params["weight"], every)

        ranks.append((statistics(draws) < statistics(take(truth, None))).mean(axis=0))
    p_values = stats.kstest(ranks, "uniform").pvalue
    print(p_values.round(3))
    assert p_values.min() > 0.01 / len(p_values)
