import io
import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import flowio
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesmix as bm
from bayesmix.cli import main

DATA = Path(__file__).parent / "data" / "format_1"
FORMAT_1 = json.loads((DATA / "expected.json").read_text())
ODD_NAMES = ["=1+1", "<b>$x^$ a/b"]


def assert_alike(one, other, X):
    assert (one.model, one.method, one.diagnostics, one.priors, one.bic) == (
        other.model,
        other.method,
        other.diagnostics,
        other.priors,
        other.bic,
    )
    assert str(one) == str(other)
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())
    pd.testing.assert_frame_equal(one.summary(), other.summary())
    np.testing.assert_array_equal(one.score_samples(X), other.score_samples(X))
    np.testing.assert_array_equal(one.sample(5, seed=0), other.sample(5, seed=0))
    np.testing.assert_equal(one.log_evidence().value, other.log_evidence().value)


def test_a_posterior_opens_in_a_new_process_and_in_arviz(posterior, ais, tmp_path):
    posterior.save(path := tmp_path / "fit.nc")
    loaded = bm.load(path)
    assert_alike(loaded, posterior, ais)
    assert loaded.idata.identical(posterior.idata)
    assert az.summary(az.from_netcdf(path)).equals(az.summary(posterior.idata))
    program = f"import bayesmix as bm; print(bm.load({str(path)!r}).score_samples([[20, 60, 10]])[0])"
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    assert float(printed) == posterior.score_samples([[20, 60, 10]])[0]


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@settings(max_examples=12)
@given(
    st.sampled_from(["em", "map", "advi"]),
    st.sampled_from(["range", "dates", "names", "levels", "array"]),
    st.booleans(),
)
def test_a_saved_fit_reloads_equal(faithful, tmp_path_factory, method, index, marked):
    X = faithful.set_axis(ODD_NAMES, axis=1).mask(np.eye(272, 2, dtype=bool))
    indexes = {
        "dates": pd.date_range("2020", periods=272, tz="UTC", unit="ns"),
        "names": [f"é{i % 99}" for i in range(272)],
    }
    X = X.set_axis(
        (indexes | {"levels": pd.MultiIndex.from_product([range(136), list("ab")])}).get(index, X.index)
    )
    X = X.to_numpy() if index == "array" else X
    marks = {"weights": 1 + np.arange(272) % 3, "labels": ["long", "short"] + [None] * 270} if marked else {}
    fit = bm.Mixture(priors=bm.Priors(df=bm.Gamma(3, 0.2))).fit(X, method=method, seed=0, **marks)
    fit.save(path := tmp_path_factory.mktemp("fit") / "fit.nc")
    loaded = bm.load(path)
    if index == "dates":
        X.index.freq = fit.problem.table.index.freq = None
    assert_alike(loaded, fit, X)


@pytest.mark.parametrize("path", sorted(DATA.parent.glob("format_[2-9]/*.nc")), ids=lambda path: path.stem)
def test_a_fit_of_a_later_format_predicts_what_it_did(path, tmp_path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    rows = pd.DataFrame(expected["rows"])
    bm.load(path).save(tmp_path / "again.nc")
    for fit in bm.load(path), bm.load(tmp_path / "again.nc"):
        assert fit.predict(rows).tolist() == expected["labels"]
        np.testing.assert_allclose(fit.predict_proba(rows), expected["membership"], rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(fit.score_samples(rows), expected["density"], rtol=1e-7)
        np.testing.assert_allclose([fit.bic, fit.waic().elpd], [expected["bic"], expected["waic"]], rtol=1e-7)
        assert "We used bayesmix 0.1.0" in fit.describe()
        assert ("PyMC" in fit.describe()) == (path.parent.name != "format_2")


def test_format_1_still_opens():
    fit = bm.load(DATA / "skew_t.nc")
    expected = pd.read_csv(DATA / "skew_t.csv", index_col=0)
    np.testing.assert_allclose(fit.to_frame().iloc[:, 1:], expected.iloc[:, 1:], atol=1e-9)
    assert list(fit.labels) == list(expected["label"])
    assert (fit.model.family, fit.method, len(fit.modes), fit.limits) == (
        "skew_t",
        "nuts",
        1,
        {"waiting": (50, None)},
    )
    assert np.isfinite(fit.waic().elpd)


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_fit_of_format_1_predicts_what_it_did(name, tmp_path):
    bm.load(DATA / f"{name}.nc").save(tmp_path / "again.nc")
    for fit in bm.load(DATA / f"{name}.nc"), bm.load(tmp_path / "again.nc"):
        expected = dict(FORMAT_1[name])
        rows = expected.pop("rows")
        assert fit.predict(rows).tolist() == expected.pop("labels")
        found = {
            "membership": fit.predict_proba(rows),
            "density": fit.score_samples(rows),
            "sample": fit.sample(2, seed=0),
            "value_at_risk": float(bm.risk.value_at_risk(fit)),
            "bic": fit.bic,
            "modes": [mode.probability for mode in fit.modes],
            "waic": fit.waic().elpd if fit.posterior else np.nan,
        }
        for key, value in expected.items():
            np.testing.assert_allclose(
                found[key], np.array(value, dtype=float), rtol=1e-7, atol=1e-9, err_msg=key
            )
        assert ("Ties: the row" in str(fit)) == (name == "heaps")


def test_a_full_disk_gives_one_error_and_leaves_the_old_file(tmp_path):
    pytest.importorskip("resource")
    (path := tmp_path / "fit.nc").write_text("old")
    program = f"""
import resource, bayesmix as bm
fit = bm.load({str(DATA / "skew_t.nc")!r})
fit.idata, fit.labels
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    fit.save({str(path)!r})
except OSError as error:
    print(error.filename, len(fit.labels))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stdout.split(), run.stderr) == (0, [str(path), "60"], "")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("fault", "message"),
    [("cut", "damaged"), ("edited", "checksum"), ("foreign", "not a fit"), ("newer", "Upgrade")],
)
def test_a_bad_file_is_named(fault, message, tmp_path):
    (path := tmp_path / "fit.nc").write_bytes(
        (DATA / "skew_t.nc").read_bytes()[: 9000 if fault == "cut" else None]
    )
    if fault == "foreign":
        xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    elif fault != "cut":
        with h5py.File(path, "r+") as file:
            file.attrs["bayesmix_format"] = 1000 if fault == "newer" else 1
            file["bayesmix/table.values"][0, 0] = 0
    with pytest.raises(bm.InputError, match=message):
        bm.load(path)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx", "fcs"])
def test_the_command_line_fits_saves_and_predicts(suffix, faithful, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, X = f"in.{suffix}", faithful.astype("float32").astype(float)
    if suffix == "fcs":
        with open(name, "wb") as file:
            flowio.create_fcs(file, X.to_numpy().ravel().tolist(), list(X.columns))
    elif suffix == "xlsx":
        X.to_excel(name, startrow=2, index=False)
    elif suffix == "parquet":
        X.assign(day=pd.Timestamp("2020")).to_parquet(name)
    else:
        X.to_csv(name, sep="," if suffix == "csv" else "\t", index=False)
    assert main(f"fit {name} --family t --method em --save fit.nc".split()) == 0
    capsys.readouterr()
    assert main(f"predict fit.nc {name}".split()) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found, bm.Mixture("t", 2).fit(X, method="em", seed=1).to_frame(), atol=1e-5)


def test_a_missing_reader_says_what_to_install(tmp_path, capsys, monkeypatch):
    (tmp_path / "in.xlsx").touch()
    monkeypatch.setitem(sys.modules, "bayesmix.io.workbook", None)
    assert main(["fit", f"{tmp_path}/in.xlsx"]) == 2
    assert "pip install python-calamine" in capsys.readouterr().err


def test_a_class_that_looks_like_a_formula_stays_text(faithful, tmp_path):
    faithful.assign(kind=["=1+1", "b"] + [""] * 270).to_csv(tmp_path / "in.csv", index=False)
    assert main(f"fit {tmp_path}/in.csv --classes kind --method em --labels {tmp_path}/out.csv".split()) == 0
    assert set(pd.read_csv(tmp_path / "out.csv")["label"]) == {"'=1+1", "b"}


@pytest.mark.parametrize(
    "index",
    [
        pd.timedelta_range(0, periods=272, freq="s"),
        pd.interval_range(0, 272),
        pd.period_range("2020", periods=272),
    ],
)
def test_unusual_names_are_saved(index, faithful, tmp_path):
    X = faithful.set_axis(index).set_axis([1 / 3, 2 / 3], axis=1)
    fit = bm.Mixture("normal", 2).fit(X, method="em", seed=0)
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.predict(X), fit.labels)
    assert list(map(str, loaded.to_frame().index)) == list(map(str, index))


@pytest.mark.parametrize("method", ["em", "nuts"])
@pytest.mark.parametrize(
    "columns",
    [pd.period_range("2020", periods=2, freq="Q"), pd.date_range("2020", periods=2)],
    ids=["period", "date"],
)
def test_columns_named_by_time_are_saved(method, columns, faithful, tmp_path):
    X = faithful.set_axis(columns, axis=1)
    fit = bm.Mixture("normal", 2, limits={columns[0]: (1.8, None)} if method == "em" else "auto").fit(
        X, method=method, seed=0
    )
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.predict(X.iloc[:, ::-1]), fit.labels)
    assert loaded.limits == fit.limits
