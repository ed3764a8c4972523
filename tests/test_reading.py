"""Text files and workbooks as people save them."""

import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesmix as bm

CLEAN = {"mass": [1.5, 1200.25, -3.0], "height": [10.0, 20.0, 30.0]}
PLAIN = "mass,height\n1.5,10\n1200.25,20\n-3,30\n"
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(contents, name="t.csv", **options):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return bm.read_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "contents",
    [
        PLAIN,
        "\ufeffmass;height\r\n1,5;10\r\n1.200,25;20\r\n-3;30\r\n;\r\n",
        "mass|height\r1,5|10\r1 200,25|20\r\u22123|30",
        'Survey of 2020,,\n\n mass , height ,\n1.5, 10,\n\n"1,200.25", 20,\n-3, 30,\n',
        "Exported by,Ann\n\nmass,height\n(kg),(cm)\n1.5,10\n1200.25,20\n-3,30\nSource: lab\n",
        "mass,height\n-,-\n1.5,10\n1200.25,20\n-3,30\n",
        "name\tmass\theight\nAl, Jr\t1.5\t10\nBo\t1200.25\t2e1\nCy\t-3\t30\n",
        '"mass","height"\n"a",1.5,10\n"b",1200.25,20\n"c",-3,30\n',
        "     mass  height\n      1.5      10\n  1200.25      20 \n       -3      30\n",
        "day;mass;height\n01.02.2024;1,5;10\n02.02.2024;1200,25;20\n03.02.2024;-3;30\n",
        "```\nid,mass,height\na,1.5,10\nb,1200.25,20\nc,-3,30\n```\n",
        "mass height\n1,5 10\n1200,25 20\n-3 30\n",
        "mass,height\n$1.5,10%\n$1200.25,20 %\n-$3,30%\n",
        'mass,height,note\n1.5,10,"two\nlines"\n1200.25,20,5" long\n-3,30,\n',
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", ",µg °C\n").encode("cp1252"),
    ],
    ids=range(16),
)
def test_a_table_as_people_save_it(contents, read):
    assert read(contents).to_dict("list") == CLEAN
    assert read(
        gzip.compress(contents.encode() if isinstance(contents, str) else contents), "t.csv.gz"
    ).shape == (3, 2)


def test_one_column(read):
    assert read("body mass\n1,5\n20,25\n-3\n").to_dict("list") == {"body mass": [1.5, 20.25, -3]}
    assert read("x\n1.234,5\n4.100,25\n")["x"].tolist() == [1234.5, 4100.25]
    assert read("Größe\n1.5\nNA\n".encode("cp1252")).columns[0] == "Größe"


def test_a_first_or_last_row_without_values_is_a_row(read):
    table = read('"","x"\n"a",NA\n"b",1.5\n"c",2.5\n"d",4.1\n"e",\n')
    assert table["x"].isna().tolist() == [True, False, False, False, True]


def test_every_line_that_is_no_row_is_named(read):
    table = read("Title\nmass,height\nkg,cm\n1.5,10\n\n2.5,20\nSource: lab\n")
    assert list(table.index) == [4, 6]
    assert table.attrs["notes"] == [
        "Skipped, above or below the table: line 1, 3, 7.",
        "Skipped, and given no label: the empty line 5.",
    ]


def rows(count, line=lambda row: f"{row * 1.37 % 9:.2f},{row * 2.9 % 7:.2f}"):
    return "".join(f"{line(row)}\n" for row in range(count))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        ("1,2\n3,4\n", "--header 0"),
        ("a,b\n", "no rows"),
        ("a;b\n1,234;1\n2,500;2\n", "decimals or thousands"),
        ("a;b\n810;98\n1.203;170\n", "'1.203' on line 3 may be for decimals or thousands"),
        ("a;b\n1,5;1.5\n2,5;2.5\n", "mixes decimal marks"),
        ("a,b\n1,2\n3,4\n5,six\n", "'six' on line 4"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has more cells"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", "Line 3 has fewer cells"),
        ("a,b\n" + rows(9) + "<0.1,1\n<0.1,3\n-999,2\n", "'-999' on line 13. If it means 'missing'"),
        ("Operator,Ann\nSite,Leeds\nx,y\n1.5,2\n2.5,3\n3.5,4\n", "line of 1, 2, 3 may be the header"),
        ("id,x\na,1.5*\nb,2.5\nc,3.5\n", "'1.5.' on line 2"),
        ("x,y\nND,2.1\nND,3.1\n3.5,4.4\n1.2,5.5\n", "'ND' on line 2"),
        (
            "a,b\n" + rows(9, lambda row: f"{row + 0.5},{row * row + 1}") + "4.5,23.667\n2.7,22.7\n",
            "the means",
        ),
        ("a,a\n1,2\n3,4\n", "More than one column is named 'a'"),
        ("a,b\n5%,1\n0.07,2\n", "'0.07' on line 3, among percentages"),
        ('a,b,c\n1,2,ok\n3,4,"5 inch\n5,6,ok\n7,8,ok\n', "quote on line 3"),
        ('a,b,c\n1,2,ok\n3,4,"\n5,6,"\n7,8,ok\n', "quote on line 3"),
        ('a,b,c\n1,2,"\n3,4,"\n5,6,"\n7,8,"\n', "quote on line 2"),
        ("n,a\nx,1\ny,2\nAverage,1.5\nSource: lab\n", "'Average' on line 4"),
        (
            "a,b\n" + rows(9, lambda row: f"{row + 0.5},{row * row + 1}") + "40.5,213\n",
            r"line 11\) holds the totals",
        ),
        ("a,b\n" + rows(9, lambda row: f"{row + 0.5},{row * row + 1}") + "4.5,23.667\n", "holds the means"),
        ("a,b\n" + rows(9) + "<8,1\n", "'<8' on line 11, but 8 measured values"),
        ("масса,рост\n1,2\n".encode("cp1251") + b"\x81\x8d", "UTF-8"),
    ],
    ids=range(24),
)
def test_an_ambiguous_table_names_the_cause(contents, message, read):
    with pytest.raises(bm.InputError, match=message):
        read(contents)


def test_the_options_settle_what_is_ambiguous(read):
    assert read("a;b\n810;98\n1.203;170\n", decimal=",")["a"].tolist() == [810, 1203]
    assert read("  1.5  2\n  3.5  4\n", header=0).to_numpy().tolist() == [[1.5, 2], [3.5, 4]]
    assert read("2019,2020\n1.5,2\n", header=1).columns.tolist() == ["2019", "2020"]
    assert read("a,b\n-999.0,1\nn.d.,2\n3,9\n", missing=[-999, "n.d."])["a"].isna().tolist() == [
        True,
        True,
        False,
    ]


def test_a_last_row_that_is_a_sum_by_chance_is_kept(read):
    assert len(read("change\n3\n-2\n5\n-4\n1\n-1\n2\n")) == 7


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("Subject", lambda row: row // 3),
        ("Unnamed: 0", lambda row: row**2),
        ("tube", lambda row: f"{row**2:05}"),
        ("n", lambda row: (7 * row) % 31),
        ("", lambda row: row),
    ],
)
def test_an_identifier_is_left_out_and_named(name, key, read):
    table = read(
        f"{name},a,count\n" + rows(30, lambda row: f"{key(row)},{row * 1.37 % 9:.2f},{row * row % 17}")
    )
    assert list(table) == ["a", "count"]
    assert table.attrs["left_out"] == [f"{name or 'column_1'} (an identifier)"]


def test_marked_limits_follow_the_table(read):
    table = read(
        "a,b\n<0.5,1\n<0.4,2\n" + rows(40, lambda row: f"{1 + row * 1.37 % 9:.2f},{1 + row * 2.9 % 7:.2f}")
    )
    assert "past 0.5 are taken as censored" in table.attrs["notes"][0]

    def fitted(X):
        return bm.Mixture("normal", 1).fit(X, method="em", seed=0)

    assert fitted(table[["a"]]).limits == {"a": (0.5, None)}
    assert fitted(np.log(table)).limits == {"a": (np.log(0.5), None)}
    assert fitted(-table).limits == {}
    plain = fitted(table.iloc[2:][["a"]])
    assert plain.limits == {}
    law = stats.norm(plain.params["loc"].item(), plain.params["scale"].item() ** 0.5)
    assert plain.score_samples(table)[0] == pytest.approx(law.logcdf(0.5))


AWKWARD = st.text(st.sampled_from([*"ab ,;\t|\"'\n#é="]), max_size=8).map("x{}".format)
NUMBERS = st.integers(-(10**6), 10**6).flatmap(
    lambda whole: st.sampled_from([whole, whole / 8, whole / 1000, np.nan])
)


@pytest.mark.slow
@settings(max_examples=400)
@given(
    st.integers(1, 3).flatmap(
        lambda p: st.lists(st.tuples(AWKWARD, *[NUMBERS] * p), min_size=3, max_size=12)
    ),
    st.sampled_from(",;\t| "),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "A title, of 2020\n\n"]),
    st.integers(0, 3),
)
def test_any_dialect_reads_back_equal_or_is_refused(
    tmp_path_factory, body, separator, decimal, quoting, end, encoding, title, place
):
    names = [f"v {j}" for j in range(len(body[0]) - 1)]
    text = io.StringIO(title)
    text.seek(len(title))
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    for note, *cells in [("note", *names), *body]:
        cells = [
            cell if isinstance(cell, str) else "NA" if np.isnan(cell) else str(cell).replace(".", decimal)
            for cell in cells
        ]
        writer.writerow([*cells[:place], note, *cells[place:]])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    try:
        table = bm.read_table(path, names)
    except bm.InputError as error:
        assert error.__cause__ is None
        return
    np.testing.assert_array_equal(table, np.array([cells for _, *cells in body], dtype=float))


def workbook(**sheets):
    book, contents = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, body in sheets.items():
        sheet = book.create_sheet(name)
        for row in body:
            sheet.append(row)
    book.save(contents)
    return contents.getvalue()


def test_a_workbook_keeps_its_numbers(read):
    body = [
        ["Title"],
        [],
        [None, "a", "b", "day"],
        *([None, 10.131 + row, f"9,{row}7", pd.Timestamp(2020, 1, 1 + row)] for row in range(3)),
    ]
    table = read(workbook(Notes=[["Measured in 2020"]], Data=body), "t.xlsx")
    assert table.to_dict("list") == {"a": [10.131, 11.131, 12.131], "b": [9.07, 9.17, 9.27]}
    assert (list(table.index), table.attrs["left_out"]) == ([4, 5, 6], ["day (text)"])


def test_several_sheets_of_tables_need_a_choice(read):
    contents = workbook(Sites=[["x"], [1.5], [2.5]], Data=[["a"], [3.5], [4.5]])
    for options, message in (
        ({}, "'Sites', 'Data' all hold tables"),
        ({"sheet": "data"}, "no sheet 'data'.*'Data'"),
    ):
        with pytest.raises(bm.InputError, match=message):
            read(contents, "t.xlsx", **options)
    assert read(contents, "t.xlsx", sheet="Data")["a"].tolist() == [3.5, 4.5]


@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "#DIV/0!"), ("=A2*2", "formula with no saved value")]
)
@pytest.mark.parametrize("others", [2.5, None])
def test_a_failed_formula_is_named(cell, message, others, read):
    body = [["a", "b"], [1.5, others or cell], [2.5, cell], [3.5, others or cell]]
    with pytest.raises(bm.InputError, match=f"'b' has .*{message}.* on row {3 if others else 2}"):
        read(workbook(Data=body), "t.xlsx")


def test_an_error_cell_of_an_ods_file_is_named(read):
    cells = [
        'office:value-type="string"><text:p>x</text:p',
        'office:value-type="float" office:value="1.5"><text:p>1.5</text:p',
        'office:value-type="string" office:string-value=""><text:p>#DIV/0!</text:p',
        'office:value-type="float" office:value="2.5"><text:p>2.5</text:p',
    ]
    row = "<table:table-row><table:table-cell {}></table:table-cell></table:table-row>"
    with zipfile.ZipFile(contents := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml", f'<table:table table:name="a">{"".join(map(row.format, cells))}</table:table>'
        )
    with pytest.raises(bm.InputError, match="'#DIV/0!' on row 3"):
        read(contents.getvalue(), "t.ods")


def test_parquet_keeps_its_index_as_the_identifier(read):
    frame = pd.DataFrame(CLEAN, pd.Index([0.5, 1.5, 2.5], name="time")).assign(place="a")
    table = read(frame.to_parquet(), "t.parquet", missing=-3)
    np.testing.assert_array_equal(table, [[1.5, 10], [1200.25, 20], [np.nan, 30]])
    assert table.attrs["left_out"] == ["time (an identifier)", "place (text)"]
