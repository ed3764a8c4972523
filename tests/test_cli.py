import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.data.columns import choose_columns
from bayesmix.data.delimited import read_delimited

CLEAN = pd.DataFrame({"mass": [1.5, 1200.25, -3.0], "height": [10.0, 20.0, 30.0]})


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
        ("in.csv --labels nowhere/out.csv", "folder is missing"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, tmp_path, faithful, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faithful.to_csv("in.csv", index=False)
    assert main(["fit", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "text",
    [
        "mass,height\n1.5,10\n1200.25,20\n-3,30",
        "\ufeffmass;height\r\n1,5;10\r\n1.200,25;20\r\n-3;30\r\n;\r\n",
        'Survey of 2020,,\n\n mass , height ,\n1.5, 10,\n\n"1,200.25", 20,\n-3, 30,\n',
        "name\tmass\theight\nAl, Jr\t1.5\t10\nBo\t1200.25\t2e1\nCy\t-3\t30\n",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    frame, _ = choose_columns(read_delimited(tmp_path / "t.csv"), None)
    assert frame.to_dict("list") == CLEAN.to_dict("list")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "empty"),
        (b"1,2\n3,4\n", "--header 0"),
        (b"a;b\n1,234;1\n2,500;2\n", "decimals or thousands"),
        (b"a;b\n1,5;1.5\n2,5;2.5\n", "mixes decimal marks"),
        (b"a,b\n1,2\n3,4\n5,six\n", "'six' on line 4"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has more cells"),
        (b"a,\xe9\n1,2\n", "UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(text)
    with pytest.raises(bm.InputError, match=message):
        choose_columns(read_delimited(tmp_path / "t.csv"), None)


def test_an_empty_line_is_reported(tmp_path, faithful, capsys):
    faithful.mask(np.outer(faithful.index == 3, [True, True])).to_csv(tmp_path / "in.csv", index=False)
    assert main(f"fit {tmp_path}/in.csv --method em".split()) == 0
    assert "the empty line 5." in capsys.readouterr().err


@pytest.mark.parametrize("summed", [["eruptions", "waiting"], ["waiting"]])
def test_a_row_of_totals_is_not_taken_for_data(summed, tmp_path, faithful):
    path = tmp_path / "table.csv"
    pd.concat([faithful, faithful[summed].sum().round(1).to_frame().T]).to_csv(path, index=False)
    with pytest.raises(bm.InputError, match=r"line 274\) holds the totals"):
        bm.read_table(path)


def test_a_last_row_that_is_a_sum_by_chance_is_kept(tmp_path):
    (tmp_path / "table.csv").write_text("change\n3\n-2\n5\n-4\n1\n-1\n2\n")
    assert len(bm.read_table(tmp_path / "table.csv")) == 7
