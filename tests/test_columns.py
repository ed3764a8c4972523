"""Which columns carry the clusters: selection, sparse centres, importance and directions."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats
from support import BY_NAME

import bayesmix as bm
from bayesmix._utils.arrays import take

pytestmark = pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
ROLES = ["relevant"] * 3 + ["redundant"] * 2


def hidden_clusters(seed, n=500, noise=45):
    """Three skewed clusters in three columns, two columns that follow those, and noise."""
    rng = np.random.default_rng(seed)
    params = {
        "weight": np.array([0.4, 0.35, 0.25]),
        "loc": np.array([[0.0, 0, 0], [4, 3, -1], [1, 4, 4]]),
        "scale": np.tile(0.64 * np.eye(3), (3, 1, 1)),
        "skew": np.array([[2.0, 1, 0], [-1, 2, 1], [1, -1, 2]]),
        "df": np.full(3, 8),
    }
    relevant, label = BY_NAME["skew_t"].simulate_mixture(params, n, rng)
    redundant = relevant @ np.array([[0.8, 0], [0, 1], [0, -0.5]]) + rng.normal(size=(n, 2))
    return np.hstack([relevant, redundant, rng.normal(size=(n, noise))]), label


def test_the_roles_and_the_fit():
    X = pd.DataFrame(hidden_clusters(0, 300, 3)[0], columns=[*"abcdefgh"])
    found = bm.select_columns(X, bm.Mixture("normal", 3), seed=0)
    assert found.columns == [*"abc"]
    assert list(found.table["role"]) == ROLES + ["noise"] * 3
    assert found.table.loc["e", "explained_by"] == ("b", "c")
    assert ((found.table["probability"] > 0.5) == (found.table["role"] == "relevant")).all()
    np.testing.assert_array_equal(found.best.predict(X), found.best.labels)
    assert "3 relevant, 2 redundant, 3 noise" in str(found)


@pytest.mark.slow
@pytest.mark.parametrize("awkward", [False, True])
def test_every_role_on_nine_seeds_of_ten(awkward):
    right = 0
    for seed in range(10):
        X, _ = hidden_clusters(seed)
        if awkward:  # skewed, heavy-tailed, flat and correlated noise
            rng = np.random.default_rng(seed + 100)
            laws = stats.expon(), stats.t(3), stats.uniform(), stats.lognorm(0.7)
            X[:, 5:29] = np.hstack([law.rvs((500, 6), rng) for law in laws])
            X[:, 35:] += rng.normal(size=(500, 1))
        roles = bm.select_columns(X, bm.Mixture("skew_t", 3), seed=seed).table["role"]
        right += list(roles) == ROLES + ["noise"] * 45
    print(f"Every role is right on {right} seeds.")
    assert right >= 9


@pytest.mark.slow
def test_the_probabilities_are_calibrated(monkeypatch):
    """Beside two clear columns, each of twelve is relevant by chance, with means from the stated prior."""
    monkeypatch.setattr(bm.Mixture, "fit", lambda *_, **__: None)  # the last fit plays no part, and is slow
    probability, truth = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        relevant = rng.random(12) < rng.random()
        shift = np.concatenate([[3, 3], relevant * np.ptp(rng.normal(size=(2, 12)), axis=0)])
        X = rng.normal(size=(150, 14)) + np.outer(rng.integers(2, size=150), shift)
        model = bm.Mixture("normal", 2, covariance="EEE")
        probability.extend(bm.select_columns(X, model, seed=seed).table["probability"][2:])
        truth.extend(relevant)
    table = pd.DataFrame({"probability": probability, "truth": truth})
    bins = table.groupby(pd.cut(table["probability"], [-1, 0.1, 0.5, 0.9, 1]))
    means = bins.mean().assign(count=bins.size())
    print(means)
    assert (abs(means["probability"] - means["truth"]) < 0.05 + 3 * np.sqrt(0.25 / means["count"])).all()


@pytest.mark.parametrize("covariances", [None, pytest.param("eigen", marks=pytest.mark.slow)])
def test_the_crabs_get_clustvarsels_columns(covariances, unshipped):
    crabs = unshipped("crabs").iloc[:, :5]
    found = bm.select_columns(crabs, bm.Mixture("normal", 4), method="bic", covariances=covariances, seed=0)
    assert found.columns == ["FL", "RW", "CW", "BD"]
    assert found.best.log_likelihood > -1180.378
    assert found.best.model.covariance == ("EEV" if covariances else "VVV")


def test_the_gain_in_bic_is_that_of_whole_fits():
    X, _ = hidden_clusters(1, 400, 1)
    model = bm.Mixture("normal", 3)
    found = bm.select_columns(X, model, method="bic", seed=0)
    assert found.columns == [0, 1, 2]
    alone = bm.Mixture("normal", 1).fit(X[:, 5], method="em")
    joint = model.fit(X[:, [0, 1, 2, 5]], method="em", seed=0)
    assert found.table.loc[5, "bic_gain"] == pytest.approx(found.best.bic + alone.bic - joint.bic, abs=0.5)


def test_vscc_leaves_out_noise():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=300)
    X = rng.normal(size=(300, 6)) + np.outer(label, [3, 2, 0, 0, 0, 0])
    found = bm.select_columns(X, bm.Mixture("normal", 2, covariance="EEE"), method="vscc", seed=0)
    assert found.columns[:2] == [0, 1]
    assert found.table["within_variance"][0] == pytest.approx(1 / (1 + 9 / 4), abs=0.05)


@pytest.mark.parametrize("method", ["bic", pytest.param("posterior", marks=pytest.mark.slow)])
def test_every_kind_of_column_with_gaps_and_k_unknown(method):
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=600)
    lab = 4 * label + rng.normal(size=600)
    X = pd.DataFrame(
        {
            "lab": np.exp(lab / 3),
            "sign": rng.random(600) < np.array([0.1, 0.9, 0.1])[label],
            "visits": rng.poisson(np.array([8, 2, 2])[label]),
            "flag": lab + rng.logistic(size=600) > 8,
            "region": pd.Categorical(rng.choice([*"nsew"], 600)),
            "age": rng.normal(size=600),
        }
    ).mask(rng.random((600, 6)) < 0.02)
    model = bm.Mixture(
        "normal", "auto", columns={"visits": "poisson"}, transform={"lab": "log", "age": "arcsinh:5"}
    )
    found = bm.select_columns(X, model, method=method, seed=0)
    assert list(found.table["role"]) == ["relevant"] * 3 + ["redundant", "noise", "noise"]
    assert bm.metrics.adjusted_rand(label, found.best.labels) > 0.9


def test_the_sum_over_sets_against_enumeration():
    from bayesmix.selection.columns.posterior import inclusion_probabilities

    log_factors = np.array([30, 2, 0, -1, -4.0])
    sets = np.indices([2] * 5).reshape(5, -1).T
    expected = special.softmax(sets @ log_factors - np.log(special.comb(5, sets.sum(axis=1)))) @ sets
    np.testing.assert_allclose(inclusion_probabilities(log_factors), expected)


def two_and_noise():
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, 4)) + np.outer(np.arange(200) % 2, [4, 3, 0, 0])


@pytest.mark.parametrize(
    ("stated", "method"),
    [
        ({"covariance": "VVI"}, "vscc"),
        ({"covariance": bm.Factor("UUU", 2)}, "bic"),
        ({"family": "fundamental_skew_normal", "n_skews": 3}, "bic"),
        pytest.param({"covariance": "VVI"}, "posterior", marks=pytest.mark.slow),
    ],
)
def test_a_model_that_wants_more_columns_takes_no_noise(stated, method):
    model = bm.Mixture(**{"family": "normal"} | stated)
    columns = bm.select_columns(two_and_noise(), model, method=method, seed=0).columns
    assert 0 in columns
    assert method == "vscc" or columns == [0, 1]


def test_outliers_make_no_column_relevant():
    X = two_and_noise()
    X[:2, 2] = 12, -9
    assert bm.select_columns(X, bm.Mixture("normal", 2, noise=True), method="bic", seed=0).columns == [0, 1]


def test_many_gaps_neither_hide_a_column_nor_make_one():
    X = two_and_noise()
    X[:110, 1:3] = np.nan
    assert bm.select_columns(X, bm.Mixture("normal", 2), method="bic", seed=0).columns == [0, 1]


def test_a_projection_takes_out_the_covariates():
    x = np.random.default_rng(1).normal(size=200)
    X = two_and_noise() + np.outer(x, [5, 0, 5, 0])
    fit = bm.Mixture("normal", 2, loc_formula="x").fit(X, covariates={"x": x}, method="em", seed=0)
    directions = fit.directions()
    np.testing.assert_allclose(directions.project().std(), 1, atol=0.05)
    np.testing.assert_allclose(directions.project(X[:5], covariates={"x": x[:5]}), directions.project()[:5])


def test_noise_alone_has_no_columns():
    found = bm.select_columns(np.random.default_rng(0).normal(size=(200, 4)), bm.Mixture("normal", 2), seed=0)
    assert found.columns == []
    assert found.table["probability"].max() < 0.5
    assert "No column shows clusters" in str(found)


@pytest.mark.parametrize(
    ("p", "model", "method", "words"),
    [
        (3, "normal", "bic", "must be a bayesmix.Mixture"),
        (3, bm.Mixture(), "em", "no method 'em'"),
        (3, bm.Mixture(n_components=1), "bic", "One component"),
        (3, bm.Mixture(weight_formula="x"), "bic", "no formulas"),
        (301, bm.Mixture(), "bic", "sparse=True"),
    ],
)
def test_bad_selections(p, model, method, words):
    with pytest.raises(bm.InputError, match=words):
        bm.select_columns(np.random.default_rng(0).normal(size=(50, p)), model, method=method)


# Sparse centres


def wide(n=150, p=400):
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=n)
    X = rng.normal(size=(n, p))
    X[:, -9:] += 2.2 * (np.arange(9) % 3 == label[:, None])
    return X, label


def test_the_lasso_finds_clusters_that_noise_hides(tmp_path):
    X, label = wide()
    plain, sparse = (
        bm.Mixture("normal", 3, covariance="EEI", sparse=each).fit(X, method="em", seed=0)
        for each in (False, True)
    )
    assert bm.metrics.adjusted_rand(label, sparse.labels) > 0.9
    assert sparse.bic < plain.bic
    differing = np.flatnonzero(np.ptp(sparse.params["loc"], axis=0) > 1e-9)
    assert set(differing) >= set(range(391, 400))
    assert len(differing) < 20
    assert sparse.n_parameters == 2 + 400 + sum(
        len(np.unique(each.round(6))) for each in sparse.params["loc"].T
    )
    assert min(sparse.leading_columns(8, sparse.table.columns)) > 390
    assert "centre 39" in str(sparse)
    sparse.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").bic == sparse.bic


def test_the_lassos_step_against_a_general_optimiser():
    from bayesmix.inference.em.lasso import Lasso

    rng = np.random.default_rng(0)
    problem = bm.Mixture("normal", 2).problem(bm.Mixture().table(rng.normal(size=(60, 3))))
    params = take(BY_NAME["normal"].mixture(2, 3, rng), None)
    free, counts, lasso = params["loc"].copy(), np.array([[20.0, 40]]), Lasso(problem, 2)
    for _ in range(10):
        params["loc"] = free + lasso.pull(params, free, counts)
    mean = counts[0] @ free[0] / 60
    for k in range(2):

        def cost(centre, k=k):
            gap = centre - free[0, k]
            return counts[0, k] * gap @ np.linalg.solve(
                params["scale"][0, k], gap
            ) / 2 + lasso.strength @ abs(centre - mean)

        assert cost(params["loc"][0, k]) < optimize.minimize(cost, free[0, k], method="Powell").fun + 1e-6


@pytest.mark.slow
def test_the_sparse_prior_shrinks_noise_and_spares_differences():
    X, label = wide(120, 30)
    fit = bm.Mixture("normal", 3, covariance="EEI", sparse=True).fit(X, seed=0)
    assert fit.diagnostics.ok
    assert bm.metrics.adjusted_rand(label, fit.labels) > 0.9
    ratio = fit.params["loc"].std(axis=0) / pd.DataFrame(X).groupby(label).mean().std(ddof=0).to_numpy()
    assert np.median(ratio[:-9]) < 0.6
    assert ratio[-9:].min() > 0.9


# Importance and directions


def test_importance_against_integration(ais):
    athletes = bm.datasets.load("ais")
    X = ais.assign(male=athletes["sex"] == "male", events=np.random.default_rng(0).poisson(ais["Bfat"]))
    fit = bm.Mixture("t", 2, columns={"events": "poisson"}).fit(X, method="em", seed=0)
    params = fit.params
    weight = params["weight"]
    law = stats.t(params["df"], params["loc"][:, 0], params["scale"][:, 0, 0] ** 0.5)

    def information(masses):
        return special.rel_entr(weight * masses, weight * (masses @ weight)[..., None]).sum()

    expected = {
        "BMI": integrate.quad(lambda x: information(law.pdf(x)), 0, 60, points=[20, 25])[0],
        "male": information(params["probability"].T),
        "events": information(stats.poisson(params["rate"][:, 0]).pmf(np.arange(90)[:, None])),
    }
    found = fit.importance()
    for name, value in expected.items():
        assert found.loc[name, "estimate"] == pytest.approx(value / stats.entropy(weight), abs=0.005)
    assert found["estimate"].is_monotonic_decreasing
    assert (found["lower"] < found["upper"]).all()


@pytest.mark.parametrize("family", BY_NAME)
@pytest.mark.slow_but("^(normal|skew_t|power_exponential)$")
def test_every_family_has_directions_and_importances(family, faithful):
    fit = bm.Mixture(family, 2).fit(faithful, method="em", n_starts=2, seed=0)
    assert fit.leading_columns(1, fit.table.columns) == [0]
    first = fit.directions().project()[1]
    assert abs(np.corrcoef(first, fit.labels)[0, 1]) > 0.9


@pytest.mark.parametrize(
    ("data", "p", "classes", "expected"),
    [
        ("crabs", 5, "group", [0.829046, 0.682587, 0.230513, 0.209073, 0.043475]),
        ("wine13", 13, "cultivar", [1.017220, 0.931389, 0.808880]),
    ],
)
def test_the_eigenvalues_are_mclusts(data, p, classes, expected, unshipped):
    table = unshipped(data)
    model = bm.Mixture("normal", table[classes].nunique())
    fit = model.fit(table.iloc[:, :p], labels=table[classes], method="em", seed=0)
    np.testing.assert_allclose(fit.directions().eigenvalues[: len(expected)], expected, atol=1e-6)


def test_one_shared_matrix_gives_the_linear_discriminant(ais):
    import matplotlib.pyplot as plt
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    sex = bm.datasets.load("ais")["sex"]
    fit = bm.Mixture("normal", 2, covariance="EEE").fit(ais, labels=sex, method="em", seed=0)
    directions = fit.directions()
    (ours,) = directions.project(ais[ais.columns[::-1]]).to_numpy().T
    (theirs,) = LinearDiscriminantAnalysis().fit_transform(ais, sex).T
    assert abs(np.corrcoef(ours, theirs)[0, 1]) == pytest.approx(1)
    assert ours.std() == pytest.approx(1, abs=1e-4)
    gappy = directions.project(ais.assign(BMI=np.nan))[1]
    np.testing.assert_allclose(gappy, ours - residual(ours, ais[["LBM", "Bfat"]]), atol=1e-4)
    np.testing.assert_allclose(bm.plot_directions(fit).collections[0].get_offsets()[:, 0], ours)
    plt.close("all")


def residual(response, regressors):
    centred = (regressors - regressors.mean()).to_numpy()
    return response - centred @ np.linalg.lstsq(centred, response)[0]


def test_plots_of_a_wide_table_show_the_separating_columns():
    import matplotlib.pyplot as plt

    fit = bm.Mixture("normal", 3, covariance="EEI").fit(wide(p=20)[0], method="em", seed=0)
    assert all(int(ax.get_xlabel().split()[1]) > 10 for ax in bm.plot_density(fit))
    plt.close("all")
