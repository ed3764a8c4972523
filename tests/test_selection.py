import numpy as np
import pytest
from scipy import special
from sklearn.mixture import GaussianMixture
from support import BY_NAME

import bayesmix as bm
from bayesmix.cli import main

SKEWED = {
    "weight": np.array([0.6, 0.4]),
    "loc": np.array([[0.0, 0], [9, -3]]),
    "scale": np.array([[[1, 0.3], [0.3, 1]], [[1, -0.4], [-0.4, 0.7]]]),
    "skew": np.array([[3.0, 3], [3, -2]]),
    "df": np.array([6.0, 6]),
}


@pytest.fixture(scope="module")
def normal(ais):
    return bm.Mixture("normal", 2).fit(ais, seed=1)


@pytest.mark.slow
def test_bayes_factors(posterior, normal, ais):
    factor = bm.bayes_factor(posterior, normal)
    assert factor.value == posterior.log_evidence().value - normal.log_evidence().value
    assert "first model is very strong" in str(factor)
    itself = bm.bayes_factor(posterior, bm.Mixture().fit(ais, seed=2))
    assert abs(itself.value) < 3 * itself.error
    assert itself.reading == "not worth more than a bare mention"


def test_compare(posterior, normal, ais):
    table = bm.compare({"normal": normal, "skew": posterior})
    assert list(table.index) == ["skew", "normal"]
    assert "higher log_evidence is better" in str(table)
    assert table.loc["normal", "difference"] == bm.bayes_factor(posterior, normal).value
    assert table[["probability", "stacking_weight"]].sum().tolist() == pytest.approx([1, 1])
    density = np.exp([posterior.waic().pointwise, normal.waic().pointwise])
    best = max(np.linspace(0, 1, 1001), key=lambda weight: np.log([weight, 1 - weight] @ density).sum())
    assert table.loc["skew", "stacking_weight"] == pytest.approx(best, abs=0.005)
    assert (
        bm.compare({"normal": normal, "skew": posterior}, "loo")["elpd_loo"].iloc[0] == posterior.loo().elpd
    )

    point = bm.Mixture("t", 2).fit(ais, method="em", seed=0)
    assert "lower bic is better" in str(bm.compare({"point": point, "skew": posterior}))
    with pytest.raises(bm.InputError, match="needs draws"):
        bm.compare({"point": point, "skew": posterior}, "waic")


def test_fits_of_other_data_are_refused_and_bad_ones_marked(posterior, ais):
    with pytest.raises(bm.InputError, match="differ in their data"):
        bm.bayes_factor(posterior, bm.Mixture().fit(ais[1:], method="em", seed=0))
    with pytest.warns(bm.ConvergenceWarning):
        brief = bm.Mixture().fit(ais, seed=0, draws=80)
    assert not bm.compare({"brief": brief, "full": posterior}).loc["brief", "converged"]
    assert "NOT CONVERGE" in str(bm.bayes_factor(brief, posterior))


def test_select(faithful):
    found = bm.select(faithful, ["normal", "skew_t"], range(1, 3), seed=0)
    assert found.best.model == bm.Mixture("skew_t", 2)
    assert found.best.method == "nuts"
    assert (found.table["status"] == "ranked").equals(found.table["probability"].notna())
    assert found.n_components_posterior.idxmax() == 2
    assert found.n_components_posterior.sum() == pytest.approx(1)
    weights = found.table["probability"].dropna()
    density = sum(
        weight * np.exp(found.fits[name].score_samples(faithful[:5])) for name, weight in weights.items()
    )
    np.testing.assert_allclose(found.score_samples(faithful[:5]), np.log(density), atol=1e-5)
    assert "Best: skew_t K=2." in str(found)
    assert "at the edge of the grid, so try more" in str(found)


@pytest.fixture(scope="module")
def surveyed(faithful):
    return bm.select(faithful, ["normal", "skew_t"], seed=0)


def test_every_probability_comes_from_an_evidence_with_an_error(surveyed):
    table = surveyed.ranks
    ranked = table[table["status"] == "ranked"]
    assert table["probability"].notna().equals(table["evidence_error"].notna())
    assert (ranked["evidence_error"] > 0).all()
    odds = ranked["log_evidence"] + ranked["n_components"] * np.log(0.5)
    np.testing.assert_allclose(ranked["probability"], special.softmax(odds.to_numpy()))
    assert ranked["probability"].is_monotonic_decreasing
    assert "edge" not in surveyed.verdict
    assert "evidence_error" in str(surveyed)


@pytest.mark.parametrize("family", ["normal", "skew_t"])
def test_the_surveys_evidence_is_that_of_the_fit_alone(family, surveyed, faithful):
    alone = bm.Mixture(family, 2).fit(faithful, seed=1).log_evidence()
    value, error = surveyed.ranks.loc[f"{family} K=2", ["log_evidence", "evidence_error"]]
    assert value == pytest.approx(alone.value, abs=4 * np.hypot(error, alone.error))


def test_a_survey_has_every_fit_and_the_other_criteria(surveyed):
    assert len(surveyed.fits) == len(surveyed.table) == 18
    assert surveyed.fits["normal K=1"].method == "em"
    assert surveyed.table.loc["skew_t K=2", "bic"] == surveyed.fits["skew_t K=2"].bic
    assert surveyed.table.loc["skew_t K=2", "elpd_waic"] == surveyed.fits["skew_t K=2"].waic().elpd


def test_the_picture_shows_the_criterion_that_chose(surveyed):
    ax = bm.plot_selection(surveyed)
    best = surveyed.ranks.iloc[0]
    assert ax.get_ylabel().startswith("log evidence + log prior")
    ring = ax.lines[-1].get_xydata()
    np.testing.assert_allclose(ring, [[best["n_components"], best["log_evidence"] + best["log_prior"]]])


@pytest.mark.parametrize("method", ["nuts", "map"])
def test_the_prior_of_k_can_be_replaced(method, faithful):
    priors = bm.Priors(n_components=bm.DiscreteUniform(1, 3))
    table = bm.select(faithful, "normal", [2, 3], priors=priors, method=method, seed=0).ranks
    np.testing.assert_allclose(table["probability"], special.softmax(table["log_evidence"].to_numpy()))
    with pytest.raises(bm.InputError, match="rules out K = 4"):
        bm.select(faithful, "normal", [3, 4], priors=priors, method=method)


def test_fewer_components_than_classes_is_a_failure(faithful):
    known = np.where(faithful.index < 20, faithful["eruptions"] > 3, -1)
    found = bm.select(faithful, "normal", range(1, 4), labels=known, seed=0)
    assert "2 classes" in found.ranks.loc["normal K=1", "status"]
    assert sorted(dict(found.fits)) == ["normal K=2", "normal K=3"]


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.slow
def test_a_family_that_fails_leaves_the_others(faithful):
    X = faithful.assign(waiting=faithful["waiting"].where(faithful.index > 0, 1e9))
    found = bm.select(X, ["normal", "t"], [2, 3], transform=None, seed=0)
    assert found.ranks.loc["normal K=2", "status"].startswith("failed")
    assert found.best.model.family == "t"


def test_select_goes_on_while_the_evidence_rises():
    X = np.random.default_rng(0).normal(size=(150, 8))
    X[:50, 0] += 5.5
    X[50:100, 1] += 5.5
    found = bm.select(X, "normal", range(1, 7), method="map", seed=0)
    table = found.table.set_index("n_components").sort_index()
    last = table["log_evidence"].last_valid_index()
    assert table["log_evidence"].idxmax() < last < 6
    assert found.n_components_posterior.isna().equals(table["log_evidence"].isna())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_no_model_is_ruled_out_by_bic(unshipped):
    X = np.log(unshipped("pbc")[["bili", "chol", "albumin", "copper", "alk.phos", "ast", "protime"]])
    found = bm.select(X, ["normal", "t"], range(1, 5), priors=bm.Priors(correlation=bm.LKJ(1)), seed=1)
    print(found)
    assert found.table.loc["normal K=3", "log_evidence"] == pytest.approx(-762.4, abs=1)
    assert not (found.n_components_posterior == 0).any()


def test_bic_is_not_set_beside_an_evidence(posterior, ais):
    point = bm.Mixture("t", 2).fit(ais, method="em", seed=0)
    table = bm.compare({"point": point, "skew": posterior}, "evidence")
    assert table.loc["point", ["log_evidence", "probability"]].isna().all()
    table = bm.compare({"point": point, "skew": posterior})
    assert np.log(table["probability"]).diff().iloc[1] == pytest.approx(-table["difference"].iloc[1] / 2)
    with pytest.raises(bm.InputError, match="One fit is by EM"):
        bm.bayes_factor(posterior, point)


def test_impossible_models_are_marked():
    X = np.random.default_rng(0).normal(size=(30, 8))
    table = bm.select(X, ["normal"], range(1, 11), criterion="bic", method="em", seed=0).table
    assert table["status"].str.startswith("failed").tolist() == [False] * 3 + [True] * 7
    assert table["bic"][table["status"] == "ranked"].is_monotonic_increasing


def test_the_command_line(tmp_path, faithful, capsys):
    faithful.to_csv(tmp_path / "in.csv", index=False)
    assert (
        main(f"select {tmp_path}/in.csv --families normal t -k 1-3 --criterion bic --method em".split()) == 0
    )
    assert "Best: normal K=2." in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_two_skewed_clusters_are_two():
    ours, theirs = [], []
    for seed in range(20):
        X = BY_NAME["skew_t"].simulate_mixture(SKEWED, 500, np.random.default_rng(seed))[0]
        ours.append(bm.select(X, n_components=range(1, 5), seed=seed).best.model)
        theirs.append(
            1 + np.argmin([GaussianMixture(k, n_init=3, random_state=0).fit(X).bic(X) for k in range(1, 7)])
        )
    print([(model.family, model.n_components) for model in ours], theirs)
    assert sum(model.n_components == 2 and "skew" in model.family for model in ours) >= 18
    assert sum(k > 2 for k in theirs) >= 18


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_normal_clusters_are_normal():
    params = {name: SKEWED[name] for name in ("weight", "loc", "scale")}
    tables = (
        BY_NAME["normal"].simulate_mixture(params, 500, np.random.default_rng(seed))[0] for seed in range(10)
    )
    chosen = [bm.select(X, n_components=range(1, 4), seed=0).best.model for X in tables]
    print([(model.family, model.n_components) for model in chosen])
    assert chosen.count(bm.Mixture("normal", 2)) >= 7


@pytest.mark.slow
def test_a_large_grid_of_structures_is_screened_roughly(faithful):
    options = {"covariances": "eigen", "method": "em", "criterion": "bic", "seed": 0}
    table = bm.select(faithful, "normal", range(1, 5), **options).table
    whole = bm.select(faithful, "normal", [2, 3], **options).table
    assert (set(table["status"]), set(whole["status"])) == ({"ranked", "rough"}, {"ranked"})
    assert table.index[0] == whole.index[0] == "normal EEE K=3"
    pairs = whole.index[whole["n_components"] == 2]
    np.testing.assert_allclose(table["bic"][pairs], whole["bic"][pairs], atol=0.3)


def test_structures_that_coincide_contend_once():
    X = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 0.8], [0, 0.6]]
    X[:100] += [2.4, 1.92]
    table = bm.select(
        X, "normal", range(1, 5), covariances="eigen", method="em", criterion="bic", seed=1
    ).table
    assert table.loc["normal EEE K=2", "status"] == "ranked"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["t", "skew_normal", "skew_t"])
@pytest.mark.parametrize(("n", "p"), [(200, 1), (500, 2), (300, 5)])
def test_one_cluster_is_one(family, n, p):
    rng = np.random.default_rng(n)
    X = BY_NAME[family].simulate(BY_NAME[family].component(p, rng), n, rng)
    found = bm.select(X, seed=0)
    assert found.best.n_clusters == found.n_components_posterior.idxmax() == 1
