"""Threads, processes and Dask."""

import multiprocessing
import os
import re
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from support import BY_NAME

import bayesmix as bm
from bayesmix._backend.numba import OPTIONS
from bayesmix.families import skew_t
from bayesmix.inference.mixture_density import MixtureDensity

TRUTH = {
    "weight": np.array([0.6, 0.4]),
    "loc": np.array([[0.0, 0], [6, -2]]),
    "scale": np.array([[[1, 0.3], [0.3, 1]]] * 2),
    "skew": np.array([[2.0, 1.5], [1.5, -2]]),
    "df": np.array([8.0, 8]),
}


def simulated(n):
    return BY_NAME["skew_t"].simulate_mixture(TRUTH, n, np.random.default_rng(n))


def by_em(X, **options):
    return bm.Mixture().fit(X, method="em", seed=0, **options)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_the_sweep_is_vector_code():
    """A family's terms, exp and log included, are whole vectors with no call to libm."""
    compiled = numba.njit(skew_t.terms.signature, no_cpython_wrapper=True, **OPTIONS)(skew_t.terms._build())
    (code,), (machine,) = compiled.inspect_llvm().values(), compiled.inspect_asm().values()
    assert code.count("<32 x double>") > 20 * len(re.findall(r"= f(?:mul|add|div)(?: \w+)? double", code))
    assert not re.search(r"call.*@(llvm\.)?(exp|log)", code)
    assert re.search(r"(mul|madd\d*)pd|fm(ul|la)\S*\s+v\d+\.2d|fm(ul|la)\.2d", machine)


@pytest.mark.parametrize("method", ["em", "advi"])
@pytest.mark.slow_but("em")
def test_the_threads_do_not_change_the_result(method):
    X = simulated(300_000)[0]
    one, three = (bm.Mixture().fit(X, method=method, seed=0, cores=cores) for cores in (1, 3))
    assert one.log_likelihood == three.log_likelihood
    np.testing.assert_equal(one.params, three.params)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_user_threads_and_a_fork(faithful):
    expected = by_em(faithful).params
    with ThreadPoolExecutor(3) as threads:
        fits = list(threads.map(by_em, [faithful] * 3))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as processes:
        fits.append(processes.submit(by_em, faithful).result(60))
    for fit in fits:
        np.testing.assert_equal(fit.params, expected)


@pytest.mark.slow
def test_the_memory_of_a_large_fit():
    X = np.tile(simulated(1_000_000)[0], 2) + np.random.default_rng(0).normal(size=(1_000_000, 4))
    by_em(X[:20_000])
    tracemalloc.start()
    by_em(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@pytest.mark.parametrize("method", ["em", "map", "advi"])
@pytest.mark.slow_but("em")
def test_a_dask_array_gives_the_fit_in_memory(method, client, tmp_path):
    X = simulated(40_000)[0]
    expected = bm.Mixture().fit(X, method=method, seed=0)
    with client.as_current(), dask.config.set(scheduler=client):
        fit = bm.Mixture().fit(da.from_array(X, chunks=(15_000, 1)), method=method, seed=0, fallback=False)
        assert (fit.labels.compute() == expected.labels).mean() > 0.999
    assert fit.problem.table.n < 11_000
    assert (fit.bic, fit.icl) == pytest.approx((expected.bic, expected.icl), abs=0.1)
    np.testing.assert_allclose(fit.params["loc"], expected.params["loc"], atol=0.01)
    if method != "em":
        np.testing.assert_allclose(fit.standard_errors["skew"], expected.standard_errors["skew"], rtol=0.1)
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert "to 40000 rows" in str(fit)
    for attempt in fit.partition, fit.coclustering, fit.impute, lambda: loaded.labels:
        with pytest.raises(bm.InputError, match="Dask"):
            attempt()


def test_a_dask_frame_with_every_kind_of_row():
    (X, truth), rng = simulated(24_000), np.random.default_rng(0)
    X[:12_000][rng.random((12_000, 2)) < 0.1] = np.nan
    frame = pd.DataFrame(X, columns=["a", "b"]).clip(-3).assign(w=rng.integers(3, size=24_000))
    frame["known"] = pd.Series(np.array(["low", "high"])[truth]).where(
        (frame.index > 20_000) | (frame.index < 9) & (truth == 0)
    )
    scattered = dd.from_pandas(frame, npartitions=3)
    fit, expected = (
        bm.Mixture("t", limits=(-3, None)).fit(
            each[["a", "b"]], weights=each["w"], labels=each["known"], method="em", seed=0
        )
        for each in (scattered, frame)
    )
    assert fit.bic == pytest.approx(expected.bic, abs=0.01)
    found = fit.to_frame(scattered).compute()
    assert list(found["label"]) == list(fit.predict(frame))
    np.testing.assert_allclose(found.iloc[:, 1:], expected.predict_proba(frame), atol=1e-3)


def test_a_heap_and_a_pandas_series_beside_dask():
    frame = pd.DataFrame(simulated(30_000)[0], columns=["a", "b"])
    frame.iloc[::10] = 1.0
    scattered = dd.from_pandas(frame, npartitions=2)
    assert by_em(scattered).bic == pytest.approx(by_em(frame).bic, abs=0.1)
    with pytest.raises(bm.InputError, match="column of the Dask table"):
        by_em(scattered, weights=frame["a"].abs())


def test_predictions_are_lazy(faithful):
    fit, calls = by_em(faithful), []

    def block():
        calls.append(1)
        return faithful.to_numpy()

    rows = da.from_delayed(dask.delayed(block)(), faithful.shape, float)
    lazy = fit.predict(rows), fit.predict_proba(rows), fit.score_samples(rows), fit.to_frame(rows)
    assert not calls
    expected = fit.labels, fit.membership, fit.score_samples(faithful), fit.to_frame()
    for found, wanted in zip(dask.compute(*lazy), expected):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("cell", "settings", "message"),
    [
        (np.inf, {"method": "em"}, "infinite value in row 29000"),
        (1e9, {"method": "em"}, r"has 1e\+09"),
        (0, {}, "method='em'"),
    ],
)
def test_a_fault_in_any_block_is_named(cell, settings, message):
    X = simulated(30_000)[0]
    X[29_000, 1] = cell
    with pytest.raises(bm.InputError, match=message):
        bm.Mixture("normal").fit(da.from_array(X, chunks=10_000), **settings)


@pytest.mark.slow
def test_select_with_an_executor(client, faithful):
    def chosen(executor):
        return bm.select(faithful, ["t", "skew_t"], [1, 2], method="map", seed=0, executor=executor).table

    expected = chosen(None)
    pd.testing.assert_frame_equal(chosen(client), expected)
    with ThreadPoolExecutor(2) as threads:
        pd.testing.assert_frame_equal(chosen(threads), expected)


def test_a_killed_worker_costs_only_time(client, monkeypatch):
    from bayesmix.data.dask_rows import DaskRows

    X, each, passes = simulated(40_000)[0], DaskRows.each, []
    before = client.run(os.getpid)

    def with_a_death(self, *arguments):
        passes.append(1)
        if len(passes) == 4:
            threading.Timer(0.01, os.kill, [next(iter(before.values())), 9]).start()
        return each(self, *arguments)

    monkeypatch.setattr(DaskRows, "each", with_a_death)
    with dask.config.set(scheduler=client):
        fit = by_em(da.from_array(X, chunks=5000))
    assert len(passes) > 10
    assert not set(before) <= set(client.scheduler_info()["workers"])
    assert fit.log_likelihood == pytest.approx(by_em(X).log_likelihood, abs=0.01)


@pytest.mark.parametrize("covariance", ["VVV", "factor:UUU:1"])
def test_the_gradient_from_the_workers_is_exact(covariance):
    X = np.column_stack([simulated(2000)[0], np.random.default_rng(0).normal(size=2000)])
    model = bm.Mixture("skew_t", 2, covariance=covariance, noise=True)
    here, there = (
        MixtureDensity(model.checked(model.table(rows))) for rows in (X, da.from_array(X, (700, 3)))
    )
    positions = np.random.default_rng(1).normal(size=(3, here.size)) / 2
    for ours, theirs in zip(here(positions), there(positions)):
        np.testing.assert_allclose(theirs, ours, rtol=1e-11, atol=1e-10)
