"""Inputs that break other packages. Each must be right by default, for every family."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import BY_NAME, ROWS, errors, having

import bayesmix as bm

QUICK = {("normal", "nuts"), ("skew_t", "map"), *((family, "em") for family in BY_NAME)}
everything = pytest.mark.parametrize(
    ("family", "method"),
    [
        pytest.param(family, method, marks=() if (family, method) in QUICK else pytest.mark.slow)
        for family in BY_NAME
        for method in ("em", "map", "advi", "nuts")
    ],
)


def fitted(family, method, X, components=2, columns="auto", **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Pareto k is above")
        model = bm.Mixture(family, components, columns=columns)
        return model.fit(X, method=method, seed=0, fallback=False, **options)


@pytest.fixture(scope="module")
def long(faithful):
    return (faithful["eruptions"] > 3).to_numpy()


@everything
@pytest.mark.slow_but("(^|-)(normal|skew_t|gh)(-em)?$")
def test_one_wild_row(family, method, faithful, long):
    X = faithful.astype(float)
    X.loc[7] = 1e8
    if family == "gh_skew_t":  # only the tail along its skew is heavy, so the row gives the skew many modes
        warnings.simplefilter("ignore", bm.ConvergenceWarning)
    if "df" in BY_NAME[family].shapes:
        assert errors(np.delete(fitted(family, method, X).labels, 7), np.delete(long, 7)) <= 4
    else:
        with pytest.raises(bm.InputError, match=r"Row 7 has 1e\+08.*skew_t"):
            fitted(family, method, X)


@everything
@pytest.mark.parametrize("copied", [0, 1])
@pytest.mark.slow_but("(^|-)(normal|skew_t|gh)(-em)?$")
def test_a_row_repeated_a_hundred_times(family, method, copied, faithful, long):
    fit = fitted(family, method, pd.concat([faithful, faithful.iloc[[copied] * 100]]))
    assert errors(fit.labels[:272], long) <= 8
    assert np.isfinite(fit.log_likelihood)
    assert "Ties: the row" in str(fit)


@everything
@pytest.mark.parametrize("end", [0.05, 0.95])
@pytest.mark.slow_but("(^|-)(normal|skew_t|gh)(-em)?$")
def test_a_pile_up(family, method, end, faithful, long):
    limit = faithful["eruptions"].quantile(end)
    X = faithful.assign(
        eruptions=faithful["eruptions"].clip(*((limit, None) if end < 0.5 else (None, limit)))
    )
    if BY_NAME[family] not in having("censored cells"):
        with pytest.raises(bm.InputError, match=f"{family} does not support censored cells"):
            fitted(family, method, X)
        return
    fit = fitted(family, method, X, **({"n_starts": 16} if method == "em" else {}))
    assert errors(fit.labels, long) <= 4
    assert list(fit.limits) == ["eruptions"]
    assert "of eruptions at or" in str(fit)
    assert "Censored" in fit.summary().attrs["notes"]


def test_clean_data_have_no_limits(faithful):
    for X in faithful, bm.datasets.load("ais").iloc[:, :11], np.random.default_rng(0).geometric(0.1, 2000):
        assert bm.Mixture("t", 1).fit(X, method="em", seed=0).limits == {}


@everything
@pytest.mark.slow_but("(^|-)(normal|skew_t|gh)(-em)?$")
def test_a_few_levels(family, method):
    rng = np.random.default_rng(0)
    truth = np.arange(400) < 200
    X = np.clip(np.round(rng.normal(np.where(truth, 2.3, 5.7)[:, None], 0.9, (400, 2))), 1, 7).astype(int)
    fit = fitted(family, method, X, columns="continuous")
    assert fit.limits == {}
    assert errors(fit.labels, truth) <= 12
    assert fit.summary().xs("width", level="parameter")["estimate"].min() > 0.5


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("method", ["em", "map", "nuts"])
@pytest.mark.parametrize("family", ["normal", "skew_t"])
def test_no_component_is_narrower_than_the_resolution(family, method):
    x = np.random.default_rng(0).normal([0] * 100 + [5] * 100, 0.1)
    fit = bm.Mixture(family, 2, resolution=1).fit(
        x, method=method, seed=0, **({"draws": 100} if method == "nuts" else {})
    )
    assert fit.problem.family.spread(fit.draws).matrix.min() >= 1 / 12 - 1e-9
    assert errors(fit.labels, x > 2) == 0


@everything
@pytest.mark.slow_but("(^|-)(normal|skew_t|gh)(-em)?$")
def test_a_correlation_of_0_999(family, method):
    rng = np.random.default_rng(0)
    truth = np.arange(300) < 120
    X = rng.multivariate_normal([0, 0], [[1, 0.999], [0.999, 1]], 300) + truth[:, None] * [7, 7]
    fit = fitted(family, method, X)
    assert errors(fit.labels, truth) <= 2
    spread = fit.problem.family.spread(fit.params).matrix
    if "unrestricted" not in family:
        np.testing.assert_allclose(
            spread[:, 0, 1] / np.sqrt(spread[:, 0, 0] * spread[:, 1, 1]), 0.999, atol=7e-4
        )


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("family", "method"),
    [
        ("normal", "em"),
        ("skew_t", "em"),
        ("skew_t", "map"),
        pytest.param("normal", "nuts", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow_but("normal")
def test_twelve_components_for_two_clusters(family, method, faithful):
    fit = fitted(
        family,
        method,
        faithful,
        12,
        **({"draws": 200, "target_accept": 0.8} if method == "nuts" else {"n_starts": 8}),
    )
    assert all(np.isfinite(value).all() for value in (*fit.params.values(), fit.membership, fit.bic))
    assert "Nearly empty: cluster" in str(fit)
    # The spare components may split the two clusters, but must not join them or spoil the density.
    long = faithful["eruptions"] > 3
    assert (long != long.groupby(fit.labels).transform("median").round()).sum() <= 4
    assert fit.score_samples(faithful).sum() > -1130.3


def test_every_type_and_order_of_array(faithful):
    whole = (faithful * 1000).round().to_numpy()
    expected = fitted("skew_t", "em", whole)
    frozen = np.asfortranarray(whole)
    frozen.flags.writeable = False
    frames = pd.DataFrame(whole).astype("Int64"), pl.DataFrame(whole, schema=["a", "b"])
    for X in whole.astype(np.float32), whole.astype(np.int32), frozen, whole.tolist(), *frames:
        fit = fitted("skew_t", "em", X)
        np.testing.assert_array_equal(fit.membership, expected.membership)
    assert fit.sample(3).columns == ["a", "b"]
    np.testing.assert_array_equal(fit.predict(frames[1].select("b", "a")), fit.labels)
    np.testing.assert_array_equal(frozen, whole)


@pytest.mark.parametrize(
    "column", [np.arange(272), pd.date_range("2020", periods=272), "a"], ids=["id", "date", "text"]
)
def test_what_is_no_measurement_is_not_fitted(column, faithful):
    with pytest.raises(bm.InputError, match="'extra'"):
        fitted("t", "em", faithful.assign(extra=column))


def test_equal_centres_are_told_apart():
    x = np.random.default_rng(0).normal(0, [1] * 300 + [5] * 300)
    variance = fitted("normal", "nuts", x).draws["scale"][..., 0, 0]
    assert np.sort(variance, axis=1)[:, 0].max() < np.sort(variance, axis=1)[:, 1].min()
    assert len(np.unique(variance.argmin(axis=1))) == 1


@pytest.mark.slow
def test_symmetric_data_under_a_skewed_family():
    fits = [
        bm.Mixture("skew_t", 1).fit(np.random.default_rng(seed).normal(size=(200, 2)), seed=seed)
        for seed in range(30)
    ]
    skews = pd.concat([fit.summary().xs("skew", level="parameter") for fit in fits])
    assert ((skews["lower"] < 0) & (skews["upper"] > 0)).mean() >= 0.9


def test_a_chain_in_a_worse_mode_is_dealt_with(monkeypatch):
    from bayesmix.inference.mcmc import warm_up

    rng, dispersed, calls = np.random.default_rng(0), warm_up.dispersed, []
    x = np.concatenate([rng.normal(centre, 0.3, 60) for centre in (-3, 0, 7)])

    def one_astray(target, metric, chains, rng):
        starts = dispersed(target, metric, chains, rng)
        worse = {"weight": [[1 / 3, 2 / 3]], "loc": [[[-3], [3.5]]], "scale": [[[[0.1]], [[12]]]]}
        starts[0] = target.start({name: np.array(value, dtype=float) for name, value in worse.items()})[0]
        calls.append(1)
        return starts

    monkeypatch.setattr(warm_up, "dispersed", one_astray)
    fit = fitted("normal", "nuts", x)
    assert calls
    assert fit.draws["loc"][:, 1, 0].min() > 6.5


@pytest.mark.slow
def test_ten_seeds_agree(faithful):
    for seed in range(10):
        best = bm.select(faithful, ["t"], range(1, 5), method="em", criterion="bic", seed=seed).best
        np.testing.assert_array_equal(best.labels, fitted("t", "em", faithful).labels)


@pytest.mark.slow
def test_whole_weights_are_repeated_rows(faithful):
    weights = np.random.default_rng(0).integers(0, 4, 272)
    weighted, repeated = (
        fitted("t", "nuts", faithful, weights=weights),
        fitted("t", "nuts", faithful.loc[faithful.index.repeat(weights)]),
    )
    assert weighted.priors == repeated.priors
    assert len(weighted.labels) == 272
    assert (weighted.bic, weighted.icl) == pytest.approx((repeated.bic, repeated.icl), abs=0.01)
    for name in "waic", "loo":
        one, other = getattr(weighted, name)(), getattr(repeated, name)()
        assert (one.elpd, one.se, one.p) == pytest.approx((other.elpd, other.se, other.p), abs=0.7)
    assert weighted.log_evidence().value == pytest.approx(repeated.log_evidence().value, abs=0.1)


@given(st.sampled_from(ROWS), st.integers(0, 10**6))
@pytest.mark.slow
def test_the_order_of_rows_and_columns_does_not_matter(row, seed):
    rng = np.random.default_rng(seed)
    params = row.mixture(2, 2, rng)
    params["loc"][1] += 50
    X, rows = row.simulate_mixture(params, 200, rng)[0], rng.permutation(200)
    fit, other = (
        bm.Mixture(row.name, 2).fit(table, method="em", seed=0, n_starts=16)
        for table in (X, X[rows, ::-1] * [1e3, 1e-3])
    )
    assert errors(fit.labels[rows], other.labels) == 0


CELLS = st.sampled_from([np.nan, 0.0, 1.0, 1.0, -2.5, 1e9]) | st.floats(-10, 10, width=32)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("family", ["normal", "skew_t", "gh"])
@given(
    arrays(float, st.tuples(st.integers(0, 25), st.integers(1, 3)), elements=CELLS, fill=st.nothing()),
    st.integers(1, 3),
)
def test_any_table_gets_a_finite_fit_or_our_error(family, X, components):
    try:
        fit = bm.Mixture(family, components).fit(X, method="em", seed=0, n_starts=4, max_iter=100)
    except bm.InputError:
        return
    assert all(np.isfinite(value).all() for value in (*fit.params.values(), fit.log_likelihood))
    np.testing.assert_allclose(fit.membership.sum(axis=1), 1)
    assert "Mixture of" in str(fit)


@pytest.mark.parametrize(
    ("shape", "components", "message"),
    [((2000, 1001), 1, "limit is 1000"), ((1000, 900), 10, "at most 5,000,000")],
)
def test_sizes_past_the_limits_are_refused(shape, components, message):
    with pytest.raises(bm.InputError, match=message):
        fitted("t", "em", np.random.default_rng(0).normal(size=shape), components)


LABELLED = [
    "ais",
    "bankruptcy",
    "seeds",
    "turtles",
    "turtles_flury",
    "crabs",
    "wine13",
    "wine27",
    "rats_bodyweight",
    "students",
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", LABELLED)
@pytest.mark.parametrize("family", BY_NAME)
def test_every_labelled_set_fits(family, name, unshipped):
    table = unshipped(name)
    X = table.iloc[:, :-1].select_dtypes("number")
    if family.startswith("unrestricted") and X.shape[1] > 10:
        pytest.skip("past the family's limit")
    fit = fitted(family, "em", X, table.iloc[:, -1].nunique())
    assert all(np.isfinite(value).all() for value in (*fit.params.values(), fit.membership, fit.bic))
