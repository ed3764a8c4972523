import dataclasses
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesmix as bm

NORMAL = bm.Mixture("normal", 2)


@pytest.fixture(scope="module")
def fit(faithful):
    return NORMAL.fit(faithful, method="em", seed=0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda X: bm.Mixture("skewt"), "no family 'skewt'.*skew_t"),
        (lambda X: bm.Mixture("t", 0), "n_components"),
        (lambda X: bm.Mixture("t", 2.5), "n_components"),
        (lambda X: bm.Mixture(covariance="XYZ"), "VVV"),
        (lambda X: NORMAL.fit(X, method="gibbs"), "no method"),
        (lambda X: NORMAL.fit(X, method="em", draws=10), "draws is not an option.*'nuts'"),
        (lambda X: NORMAL.fit(X, n_starts=3), "n_starts is not an option.*'em'"),
        (lambda X: NORMAL.fit(X, target_accept=1), "target_accept"),
        (lambda X: NORMAL.fit(X, seed=-1), "seed"),
        (lambda X: NORMAL.fit(X, cores=0), "cores"),
        (lambda X: NORMAL.fit(X, tune=10**9), "tune must be at most"),
        (lambda X: NORMAL.fit(X, tune=10**7), r"chains times \(draws \+ tune\) must be at most"),
        (lambda X: NORMAL.fit(X, chains=10**9), "chains must be at most"),
        (lambda X: NORMAL.fit(X, method="advi", draws=10**9), "draws must be at most"),
        (lambda X: NORMAL.fit(X, method="em", n_starts=10**9), "n_starts must be at most"),
        (lambda X: NORMAL.fit(X, method="em").sample(10**12), "n must be at most"),
        (lambda X: bm.select(X, n_components=range(1, 10**9)), "at most 1000 entries"),
        (lambda X: bm.Priors(tau=bm.Normal(0, 1)), "no prior named 'tau'"),
        (lambda X: bm.Priors(df=bm.Normal(0, 1)), "prior of df must be"),
        (lambda X: bm.Gamma(0, 1), "alpha must be positive"),
        (lambda X: bm.Mixture("normal", priors=bm.Priors(df=bm.Gamma(2, 1))).fit(X), "no df"),
        (lambda X: bm.Mixture(priors=bm.Priors(centre=bm.Normal([1, 2, 3], 1))).fit(X), "mu has 3 numbers"),
        (lambda X: NORMAL.fit(X.assign(name="a")), "'name' does not hold numbers"),
        (lambda X: NORMAL.fit(X.assign(flat=1)), "'flat' is constant"),
        (lambda X: NORMAL.fit(X.assign(both=X.sum(axis=1))), "'eruptions', 'waiting', 'both' are linearly"),
        (lambda X: NORMAL.fit(X.replace(79, np.inf)), "'waiting' has an infinite value in row 0"),
        (lambda X: NORMAL.fit(X[:0]), "no rows"),
        (lambda X: NORMAL.fit(np.ones((1, 55))), "1 row.*55 column"),
        (lambda X: NORMAL.fit([[1, 2], [3]]), "differ in length"),
        (lambda X: bm.Mixture("t", 300).fit(X), "more components"),
        (lambda X: bm.datasets.load("iris"), "no data set"),
    ],
)
def test_a_mistake_is_named(make, message, faithful):
    with pytest.raises(bm.InputError, match=message):
        make(faithful)


def test_models_and_fits_are_immutable(fit):
    with pytest.raises(dataclasses.FrozenInstanceError):
        NORMAL.n_components = 3
    with pytest.raises(ValueError, match="read-only"):
        fit.params["loc"][0] = 0
    assert fit.model == bm.Mixture("normal", 2)


def test_priors_print_as_code(posterior):
    priors = eval(repr(posterior.priors), {name: getattr(bm, name) for name in dir(bm)})
    np.testing.assert_allclose(priors.centre.sigma, posterior.priors.centre.sigma, rtol=1e-5)


def test_new_columns_are_matched_by_name(fit, faithful):
    np.testing.assert_array_equal(
        fit.predict(faithful[["waiting", "eruptions"]].assign(note="a")), fit.labels
    )
    with pytest.raises(bm.InputError, match="'waiting'"):
        fit.predict(faithful[["eruptions"]])
    with pytest.raises(bm.InputError, match="2 columns"):
        fit.predict(np.ones((3, 3)))


def test_samples_have_the_form_of_the_input(fit, faithful):
    pd.testing.assert_frame_equal(fit.sample(5, seed=1), fit.sample(5, seed=1))
    pd.testing.assert_series_equal(fit.sample(20_000, seed=1).mean(), faithful.mean(), rtol=0.01)
    for X in faithful.to_numpy(), faithful["waiting"], faithful["waiting"].to_numpy():
        rows = NORMAL.fit(X, method="em", seed=0).sample(7)
        assert (type(rows), rows.shape) == (type(X), (7, *X.shape[1:]))


def test_a_point_has_no_draws(fit):
    assert fit.summary().loc[(0, "loc", "waiting"), "estimate"] == fit.params["loc"][0, 1]
    with pytest.raises(bm.FitError, match="no draws"):
        _ = fit.idata


def test_a_fit_crosses_processes(posterior, ais):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(posterior)).predict_proba(ais), posterior.membership
    )


def test_every_data_set_loads_with_its_credit():
    for name in bm.datasets.names():
        frame = bm.datasets.load(name)
        assert len(frame) > 10
        assert frame.attrs["credit"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(object),
        lambda X: X.map(lambda cell: Decimal(int(cell))),
        lambda X: pa.table(dict(X)),
        lambda X: pa.table(dict(X)).cast(pa.schema([(name, pa.decimal128(25, 2)) for name in X])),
        lambda X: X.astype(pd.ArrowDtype(pa.decimal128(25, 2))),
        lambda X: pl.from_pandas(X).cast(pl.Int128),
        lambda X: pl.from_pandas(X).cast(pl.Decimal(20, 2)),
    ],
    ids=["objects", "decimals", "arrow", "arrow decimals", "pandas decimals", "int128", "polars decimals"],
)
def test_every_kind_of_table_keeps_its_names_and_values(convert, faithful):
    X = (1000 * faithful).round().astype(int)
    fit, expected = (NORMAL.fit(table, method="em", seed=0) for table in (convert(X), X))
    pd.testing.assert_frame_equal(fit.summary(), expected.summary())
    np.testing.assert_array_equal(fit.predict(convert(X.iloc[:, ::-1])), expected.labels)
    assert type(fit.sample(2)) is type(convert(X))
