"""Frequencies and sampling weights, in memory and in Dask."""

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesmix as bm


def two_clusters(n, rng):
    return rng.normal(size=(n, 2)) + 5 * (np.arange(n) % 2)[:, None]


@pytest.mark.parametrize("population", [1, 3000])
@pytest.mark.slow
def test_sampling_weights_do_not_invent_clusters(population):
    chosen = []
    for rng in map(np.random.default_rng, range(10)):
        X, weights = two_clusters(300, rng), population * rng.lognormal(0, 0.5, 300)
        found = bm.select(X, "normal", range(1, 5), weights=weights, criterion="bic", method="em", seed=0)
        chosen.append(found.best.model.n_components)
    assert chosen.count(2) >= 9


def test_sampling_weights_count_as_their_effective_number():
    rng = np.random.default_rng(0)
    X, weights = two_clusters(300, rng), rng.integers(100, 900, 300)

    def rows(weights, **options):
        fit = bm.Mixture("normal", 2).fit(X, weights=weights, method="em", seed=0, **options)
        return np.exp((fit.bic + 2 * fit.log_likelihood) / fit.n_parameters)

    effective = weights.sum() ** 2 / (weights**2).sum()
    assert rows(weights, sampling_weights=True) == pytest.approx(effective)
    assert rows(weights / 7) == pytest.approx(effective)
    assert rows(weights) == pytest.approx(weights.sum())
    assert rows(weights / 7, sampling_weights=False) == pytest.approx(weights.sum() / 7)


@pytest.mark.slow
def test_arviz_gives_the_right_loo_or_none(faithful):
    weights = np.random.default_rng(0).integers(0, 4, 272)
    fit = bm.Mixture("normal", 2).fit(faithful, weights=weights, seed=0)
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loo().elpd)
    fit = bm.Mixture("normal", 2).fit(faithful, weights=weights + 0.5, seed=0)
    with pytest.raises(TypeError, match=r"log.likelihood"):
        az.loo(fit.idata)
    with pytest.raises(bm.InputError, match=r"fit\.loo\(\)"):
        fit.with_log_likelihood()
    assert fit.loo().elpd == pytest.approx(fit.waic().elpd, abs=0.5)


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 6000
    table = pd.DataFrame(two_clusters(n, rng), columns=["a", "b"]).assign(key=rng.integers(20, size=n))
    odd = table.index % 2 == 1
    return table.assign(w=rng.lognormal(odd, 0.3), known=np.where(rng.random(n) < 0.5, odd, -1))


REORDERINGS = {
    "sort_values": lambda table: table.sort_values("key"),
    "set_index": lambda table: table.set_index("key"),
    "shuffle": lambda table: table.shuffle("key"),
    "merge": lambda table: table.merge(dd.from_dict({"key": range(20), "z": range(20)}, 4), broadcast=False),
}


@pytest.mark.parametrize("how", REORDERINGS)
@pytest.mark.slow_but("sort_values")
def test_marks_stay_with_their_rows_in_a_reordered_dask_table(how, frame):
    moved = REORDERINGS[how](dd.from_pandas(frame, npartitions=4))
    fit, expected = (
        bm.Mixture("normal", 2).fit(
            each[["a", "b"]], weights=each["w"], labels=each["known"], method="em", seed=0
        )
        for each in (moved, frame)
    )
    assert fit.bic == pytest.approx(expected.bic, abs=0.01)
    np.testing.assert_allclose(fit.params["weight"], expected.params["weight"], atol=1e-5)
    labels = fit.to_frame().compute()["label"]
    assert labels.value_counts().to_dict() == pd.Series(expected.labels).value_counts().to_dict()
    for X, labels in (moved[["a", "b"]].to_dask_array(), moved["known"]), (moved[["a", "b"]], np.zeros(6000)):
        with pytest.raises(bm.InputError, match="no fixed order"):
            bm.Mixture("normal", 2).fit(X, labels=labels, method="em")


@pytest.mark.parametrize("kind", ["frame", "array"])
def test_a_dask_fit_keeps_the_labels_that_were_given(kind, frame):
    known = frame["known"].to_numpy().copy()
    known[:6] = [1, 0] * 3  # against the rows' values
    X = dd.from_pandas(frame[["a", "b"]], npartitions=3)
    X = X if kind == "frame" else X.to_dask_array(lengths=True)
    fit, expected = (
        bm.Mixture("normal", 2).fit(each, labels=known, method="em", seed=0)
        for each in (X, frame[["a", "b"]])
    )
    np.testing.assert_array_equal(fit.labels.compute(), expected.labels)
    np.testing.assert_allclose(fit.to_frame().compute(), expected.to_frame(), atol=1e-4)


def test_a_partition_counts_the_weights():
    rng = np.random.default_rng(0)
    x = rng.normal(np.arange(200) % 2 * 3.5)
    weights = np.where(abs(x - 1.75) > 1.5, 6, rng.integers(2, size=200))
    weighted, repeated = (
        bm.Mixture("normal", 2, resolution=False).fit(rows, weights=own, seed=0).partition()
        for rows, own in ((x, weights), (np.repeat(x, weights), None))
    )
    assert weighted.expected_loss == pytest.approx(repeated.expected_loss, abs=0.02)


def test_lazy_labels_can_be_assigned_to_their_table(frame, tmp_path):
    frame = frame.assign(known=frame.index % 2)
    for part in range(3):
        frame[part::3].to_csv(tmp_path / f"{part}.csv", index=False)
    table = dd.read_csv(tmp_path / "*.csv")
    fit = bm.Mixture("normal", 2).fit(table[["a", "b"]], labels=table["known"], method="em", seed=0)
    for _ in range(5):
        found = table.assign(label=fit.labels).compute()
        assert (found["label"] == found["known"]).all()
