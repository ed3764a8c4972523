"""Profiles, distribution functions, cut-offs and the other tables of a paper."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import bayesmix as bm
from bayesmix.families import FAMILIES


@pytest.fixture(scope="module")
def waits(faithful):
    return bm.Mixture("normal", 2).fit(faithful["waiting"], seed=0)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    high = rng.random(400) < 0.4
    X = pd.DataFrame(
        {
            "dose": np.exp(rng.normal(4 * high, 0.4)),
            "smoker": np.where(rng.random(400) < 0.2 + 0.5 * high, "yes", "no"),
            "visits": rng.poisson(2 + 6 * high),
            "grade": rng.binomial(3, 0.3 + 0.4 * high),
            "site": pd.Categorical(rng.choice(list("abc"), 400)),
        }
    )
    model = bm.Mixture("normal", 2, transform="log", columns={"visits": "poisson"})
    return X, high, model.fit(X, method="em", seed=0)


def normals(fit):
    """SciPy's law of each component (S, K) of a fit of one column."""
    return stats.norm(fit.draws["loc"][..., 0], np.sqrt(fit.draws["scale"][..., 0, 0]))


def assert_summarises(row, draws):
    """The table may rest on a thousand of the draws."""
    figures = np.quantile(draws, [0.5, 0.05, 0.95])
    np.testing.assert_allclose(row, figures, atol=0.25 * np.std(draws))


def test_a_normal_profile_is_its_posterior(waits):
    table = waits.profile()
    assert table.index.tolist() == ["share of rows", "waiting"]
    for k in range(2):
        for cell, draws in zip(table[k], [waits.draws["weight"][:, k], waits.draws["loc"][:, k, 0]]):
            assert_summarises([cell.estimate, cell.lower, cell.upper], draws)
    cell = waits.profile(statistic="sd").loc["waiting", 1]
    assert_summarises([cell.estimate, cell.lower, cell.upper], normals(waits).std()[:, 1])
    assert str(cell) == f"{cell.estimate:.1f} [{cell.lower:.1f}, {cell.upper:.1f}]"
    assert str(table.loc["waiting", 0]) in table.to_csv()


def test_each_kind_of_column_is_in_the_users_units(mixed):
    X, high, fit = mixed
    groups = X.groupby(high)
    expected = {
        "share of rows": groups.size() / 400,
        "dose": np.exp(np.log(X["dose"]).groupby(high).mean()),
        "smoker = yes": (X["smoker"] == "yes").groupby(high).mean(),
        "visits (mean)": groups["visits"].mean(),
        "grade (mean)": groups["grade"].mean(),
    } | {f"site = {level}": (X["site"] == level).groupby(high).mean() for level in "abc"}
    table = fit.profile()
    assert table.index.tolist() == list(expected)
    np.testing.assert_allclose(table.astype(float), list(expected.values()), rtol=1e-3)
    assert table.map(lambda cell: cell.lower < cell.estimate < cell.upper).all(axis=None)
    assert fit.profile(["grade", "dose"], statistic="mean").index[1:].tolist() == [
        "grade (mean)",
        "log(dose)",
    ]


@pytest.mark.slow_but("^(skew_t|sal)$")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_quantiles_agree_with_simulation(family, faithful):
    fit = bm.Mixture(family, 2).fit(faithful, method="em", n_starts=1, seed=0)
    levels = np.array([0.01, 0.3, 0.5, 0.9])
    drawn = fit.sample(200_000, seed=0)["waiting"].to_numpy()
    found = fit.quantile(levels, "waiting")["estimate"].to_numpy()
    error = np.sqrt(
        levels * (1 - levels) / (20_000 if "missing cells" in FAMILIES[family].lacks else 200_000)
    )
    assert (abs((drawn[:, None] <= found).mean(axis=0) - levels) < 4 * error).all()


def test_the_distribution_function_is_scipys(waits):
    weight = waits.draws["weight"]
    for value, row in waits.cdf([45, 70, 95]).iterrows():
        assert_summarises(
            row[["estimate", "lower", "upper"]], (weight * normals(waits).cdf(value)).sum(axis=1)
        )
    row = waits.quantile(0.975, cluster=0).iloc[0]
    assert_summarises(row[["estimate", "lower", "upper"]], normals(waits).ppf(0.975)[:, 0])


@given(st.floats(0.001, 0.999), st.sampled_from([None, 0, 1]))
def test_a_quantile_is_exact_on_a_transformed_scale(mixed, level, cluster):
    fit = mixed[2]
    laws = fit._laws(fit.draws)
    (value,) = fit.table.recorded(0, laws.quantiles(0, cluster, np.array([level]))[0])
    weight = fit.params["weight"] if cluster is None else np.eye(2)[cluster]
    assert weight @ normals(fit).cdf(np.log(value))[0] == pytest.approx(level, abs=5e-5)


def test_values_outside_a_transforms_domain(mixed):
    assert mixed[2].cdf([-1, 0, np.inf])["estimate"].tolist() == [0, 0, 1]


def test_heaps_limits_and_noise_are_in_the_distribution():
    rng = np.random.default_rng(0)
    x = np.r_[
        rng.normal(0, 1, 600).clip(-1), rng.normal(8, 1, 300), np.full(100, 4.0), rng.uniform(0, 30, 50)
    ]
    fit = bm.Mixture("normal", 2, noise=True, limits=(-1, None)).fit(x, method="em", seed=0)
    assert fit.table.point_masses
    points = np.array([-1.01, -1, 3.999, 4, 9, 20])
    drawn = fit.sample(200_000, seed=0)
    np.testing.assert_allclose(
        fit.cdf(points)["estimate"], (drawn[:, None] <= points).mean(axis=0), atol=0.005
    )
    on_heap = (drawn < 4).mean() + 0.01
    assert fit.quantile([0.01, on_heap])["estimate"].tolist() == pytest.approx([-1, 4])


def test_a_cutoff_is_where_the_clusters_are_equally_likely(waits):
    def crossing(weight, loc, scale):
        def log_odds(x):
            return np.diff(np.log(weight) + stats.norm.logpdf(x, loc, scale**0.5))[0]

        return optimize.brentq(log_odds, *loc)

    draws = [waits.draws[name].reshape(-1, 2)[::8] for name in ("weight", "loc", "scale")]
    row = waits.cutoffs().loc[0, 1]
    assert_summarises(row[["estimate", "lower", "upper"]], [crossing(*each) for each in zip(*draws)])
    assert row["exists"] == 1


def test_cutoffs_far_out_in_the_tails_and_where_there_is_none():
    rng = np.random.default_rng(0)
    apart = {0: {"loc": 0, "scale": 1}, 1: {"loc": 200, "scale": 1}}
    x = np.r_[rng.normal(0, 1, 100), rng.normal(200, 1, 100)]
    fit = bm.Mixture("normal", 2, fixed=apart).fit(x, method="em", seed=0)
    assert fit.cutoffs()["estimate"].item() == pytest.approx(100)
    hidden = {"weight": [0.9, 0.1], 0: {"loc": 0, "scale": 4}, 1: {"loc": 0.5, "scale": 1}}
    row = bm.Mixture("normal", 2, fixed=hidden).fit(2 * x[:100], method="em", seed=0).cutoffs().iloc[0]
    assert np.isnan(row["estimate"])
    assert row["exists"] == 0


@pytest.mark.slow
def test_the_intervals_of_a_profile_cover():
    laws = [stats.skewnorm(4, 0, 1.5), stats.skewnorm(-3, 7, 2)]
    cutoff = optimize.brentq(lambda x: 0.6 * laws[0].pdf(x) - 0.4 * laws[1].pdf(x), 1, 6)
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = np.where(rng.random(500) < 0.6, *(law.rvs(500, random_state=rng) for law in laws))
        fit = bm.Mixture("skew_normal", 2).fit(x, seed=seed)
        cells = [*fit.profile().iloc[1], fit.cutoffs().iloc[0]]
        covered.append(
            [c.lower < t < c.upper for c, t in zip(cells, [*(law.median() for law in laws), cutoff])]
        )
    print("coverage", np.mean(covered, axis=0))
    assert all(stats.binomtest(int(count), 60, 0.9).pvalue > 0.003 for count in np.sum(covered, axis=0))


def test_the_classification_table(faithful):
    weights = np.arange(272) % 3
    fit = bm.Mixture("normal", 3).fit(faithful, weights=weights, method="em", seed=0)
    membership = pd.DataFrame(fit.membership.repeat(weights, axis=0))
    found = fit.classification()
    np.testing.assert_allclose(found.table, membership.groupby(fit.labels.repeat(weights)).mean())
    np.testing.assert_allclose(found.sizes, np.bincount(fit.labels, weights))
    assert found.relative_entropy == pytest.approx(1 - stats.entropy(membership, base=3, axis=1).mean())
    assert f"{found.relative_entropy:.3f}" in str(found)
    assert fit.classification(faithful[:10]).sizes.sum() == 10
    assert bm.Mixture("normal", 1).fit(faithful, method="em").classification().relative_entropy == 1


def test_sabic_and_caic(faithful):
    found = bm.select(faithful, ["normal"], [1, 2, 3], method="em", criterion="sabic", seed=0)
    table = found.table
    deviance = -2 * table["log_likelihood"]
    np.testing.assert_allclose(table["sabic"], deviance + table["n_parameters"] * np.log(274 / 24))
    np.testing.assert_allclose(table["caic"], deviance + table["n_parameters"] * (np.log(272) + 1))
    assert table["sabic"].is_monotonic_increasing
    assert bm.compare(found.fits, "caic")["caic"].is_monotonic_increasing
    assert "best SABIC among 3 (numbers of components 1, 2, 3)" in found.best.describe()
    assert found.best is found.fits[table.index[0]]


def test_the_paragraph_says_what_was_done(posterior, mixed, faithful):
    text = posterior.describe()
    for part in (
        "2 skew-t components",
        "202 observations",
        "No-U-Turn",
        "df ~ Gamma",
        "seed was 1",
        bm.__version__,
    ):
        assert part in text
    assert f"passed its convergence checks (R-hat {posterior.diagnostics.r_hat:.3f}" in text
    text = mixed[2].describe()
    assert all(part in text for part in ("log(dose)", "1 binary variable (smoker)", "EM algorithm"))
    assert "priors" not in text
    gappy = faithful.mask(np.eye(272, 2, dtype=bool))
    model = bm.Mixture("normal", 3, limits={"waiting": (50, None)}, priors=bm.Priors(weight=bm.Dirichlet(2)))
    with pytest.warns(bm.ConvergenceWarning):
        text = model.fit(gappy, method="map", max_iter=2, seed=0).merge(2).describe()
    censored = f"{(gappy['waiting'] <= 50).sum()} values at the limits of waiting"
    for part in (
        "2 missing values",
        censored,
        "chose the priors weight ~ Dirichlet(a=2).",
        "DID NOT",
        "into 2",
    ):
        assert part in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.profile("height"), "no column 'height'"),
        (lambda fit: fit.profile(statistic="mode"), "statistic must be"),
        (lambda fit: fit.profile(prob=90), "prob must be"),
        (lambda fit: fit.cdf(20), "Give column=, one of 'BMI'"),
        (lambda fit: fit.cdf("BMI", "BMI"), "values must be a number"),
        (lambda fit: fit.quantile([5, 95], "BMI"), "between 0 and 1"),
        (lambda fit: fit.quantile(0.5, "BMI", cluster=2), "no cluster 2"),
        (lambda fit: fit.merge(1).cutoffs("BMI"), "one cluster"),
    ],
)
def test_mistakes_are_named(posterior, call, message):
    with pytest.raises(bm.InputError, match=message):
        call(posterior)


def test_tables_say_no_more_than_is_so(faithful, ais, sex):
    cauchy = bm.Mixture("t", 2, fixed={"df": 1}).fit(faithful, method="em", seed=0)
    assert np.isinf(cauchy.profile(statistic="mean").astype(float)[1:]).all(axis=None)
    assert "[97.5% interval]" in cauchy.profile(prob=0.975).columns.name
    known = bm.Mixture("normal", 2).fit(ais, labels=sex, method="em", seed=0)
    assert known.classification().relative_entropy == known.classification(ais).relative_entropy < 0.95
    adjusted = bm.Mixture("normal", 1, loc_formula="BMI").fit(ais["LBM"], covariates=ais, method="em")
    assert "adjusted" in adjusted.quantile(0.5).columns.name
