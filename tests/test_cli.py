from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.cli import main


def test_no_file_fits_the_athletes(capsys):
    assert main(["fit"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("skew_t", "Bfat", "90% intervals", "Converged: R-hat"))


def test_a_table_gets_its_labels(tmp_path, faithful, capsys):
    faithful.set_axis(faithful.index[::-1]).assign(place="Yellowstone").to_csv(tmp_path / "in.csv")
    command = f"fit {tmp_path}/in.csv --family t -k 2 --method em --labels {tmp_path}/out.csv"
    assert main(command.split()) == 0
    assert "column_1 (an identifier), place (text)" in capsys.readouterr().err
    labels, fit = pd.read_csv(tmp_path / "out.csv"), bm.Mixture("t", 2).fit(faithful, method="em", seed=1)
    np.testing.assert_array_equal(labels["label"], fit.labels)
    np.testing.assert_allclose(labels[["probability_0", "probability_1"]], fit.membership, atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("in.csv --columns height", "no column 'height'"),
        ("in.csv --family gauss", "no family"),
        ("in.csv -k 0", "n_components"),
        ("in.csv --labels in.csv", "is the input file"),
        ("in.csv --labels out.ods", "cannot be written as out.ods"),
        ("in.csv --sheet a", "no workbook"),
        ("in.csv --compensate", "no FCS file"),
        ("in.csv --labels nowhere/out.csv", "folder is missing"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, tmp_path, faithful, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faithful.to_csv("in.csv", index=False)
    assert main(["fit", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_an_empty_line_is_reported(tmp_path, faithful, capsys):
    faithful.mask(np.outer(faithful.index == 3, [True, True])).to_csv(tmp_path / "in.csv", index=False)
    assert main(f"fit {tmp_path}/in.csv --method em".split()) == 0
    assert "the empty line 5." in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_labels_have_their_suffix_format_and_the_identifier(name, tmp_path, faithful, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = [f"{row:05d}" for row in range(272)]
    faithful.assign(sample_id=keys, kind=["=1+1", "b"] + [""] * 270).to_csv("in.csv", index=False)
    for command in (
        "fit in.csv --classes kind -k 3 --family normal --method em --save fit.nc",
        "predict fit.nc in.csv",
    ):
        assert main([*command.split(), "--labels", name]) == 0
        if name == "out.parquet":
            found = pd.read_parquet(name)
        elif name == "out.xlsx":
            found = pd.read_excel(name, engine="openpyxl", dtype={"sample_id": str})
        else:
            found = pd.read_csv(name, sep="\t" if "tsv" in name else ",", dtype={"sample_id": str})
        assert list(found)[:2] == ["sample_id", "label"]
        assert list(found["sample_id"]) == keys
        assert ("'=1+1" if "sv" in name else "=1+1") in set(found["label"])
        np.testing.assert_allclose(found.iloc[2:, 2:], bm.load("fit.nc").membership[2:], atol=1e-7)


def test_codes_and_limits_reach_the_fit(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(10, 1, 300).round(4)
    cells = ["-999", "n.d.", *("<9" if value < 9 else ">12.2" if value > 12.2 else str(value) for value in x)]
    Path("in.csv").write_text("\n".join(["x", *cells]))
    assert main(["fit", "in.csv"]) == 2
    assert "'n.d.' on line 3" in capsys.readouterr().err
    command = "fit in.csv --missing n.d. -999 -k 1 --family normal --method em --save fit.nc"
    assert main(command.split()) == 0
    fit = bm.load("fit.nc")
    censored = stats.CensoredData(
        x[(x >= 9) & (x <= 12.2)], left=[9] * sum(x < 9), right=[12.2] * sum(x > 12.2)
    )
    assert fit.limits == {"x": (9, 12.2)}
    assert (fit.params["loc"].item(), fit.params["scale"].item() ** 0.5) == pytest.approx(
        stats.norm.fit(censored), rel=1e-4
    )


@pytest.fixture
def cohort(tmp_path):
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=120)
    table = pd.DataFrame({"id": np.arange(120), "age": rng.normal(50 + 10 * label, 10).round(1)})
    table["drug"] = rng.choice(["none", "low", "high"], 120)
    table["site"] = rng.choice([11, 12, 13], 120)
    table["y"] = (rng.normal(8 * label) + (table["drug"] == "none")).round(3)
    table["pain"] = np.where(label, "severe", "none")
    table.to_csv(tmp_path / "in.csv", index=False)
    return table


def test_covariates_and_an_outcome_come_from_the_file(cohort, tmp_path, capsys):
    formulas = {"weight_formula": "age + (1|site)", "loc_formula": "drug"}
    options = [word for name, text in formulas.items() for word in ("--" + name.replace("_", "-"), text)]
    command = f"fit {tmp_path}/in.csv --family normal --method em --relate pain --save {tmp_path}/fit.nc"
    assert main([*command.split(), *options]) == 0
    printed = capsys.readouterr().out
    assert all(
        word in printed for word in ("1 column\n", "drug[none]", "sd(site)", "proportion 0       none")
    )
    assert main(f"predict {tmp_path}/fit.nc {tmp_path}/in.csv --labels {tmp_path}/out.csv".split()) == 0
    fit = bm.Mixture("normal", 2, **formulas).fit(cohort[["y"]], covariates=cohort, method="em", seed=1)
    labels = pd.read_csv(tmp_path / "out.csv", index_col="id")
    np.testing.assert_allclose(labels[["probability_0", "probability_1"]], fit.membership, atol=1e-6)


def test_a_word_among_a_covariates_numbers_is_named(cohort, tmp_path, capsys):
    cohort.astype({"age": object}).replace(cohort["age"][4], "forty").to_csv(tmp_path / "in.csv", index=False)
    assert main(["fit", f"{tmp_path}/in.csv", "--weight-formula", "age"]) == 2
    assert "'forty' on line 6" in capsys.readouterr().err
