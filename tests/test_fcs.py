"""Cytometers' files, with the faults that instruments give them."""

import flowio
import numpy as np
import pytest

import bayesmix as bm

EVENTS = np.column_stack(
    [np.arange(60) // 3, np.random.default_rng(0).integers(1000, size=(60, 3)), np.full(60, 7)]
)
DETECTORS, MARKERS = ["TIME", "FSC-A", "FL1-A", "FL2-A", "FL3-A"], ["", "", "CD4/a", "CD8", ""]


def fcs(bits=(16,) * 5, order="big", flags=0, header=(0, 0), text=(0, 0), **extra):
    """`header` and `text` are errors in the offsets of DATA."""
    data = b"".join(
        (int(value) + flags).to_bytes(width // 8, order)
        for event in EVENTS
        for value, width in zip(event, bits)
    )
    keywords = {"$PAR": 5, "$TOT": 60, "$MODE": "L", "$DATATYPE": "I", "$SRC": ""}
    keywords["$BYTEORD"] = "4,3,2,1" if order == "big" else "1,2,3,4"
    for j, (detector, marker, width) in enumerate(zip(DETECTORS, MARKERS, bits), 1):
        keywords |= {f"$P{j}S": marker, f"$P{j}N": detector, f"$P{j}B": width, f"$P{j}R": 1024}
    keywords |= {"$BEGINDATA": 1024 + text[0], "$ENDDATA": 1023 + len(data) + text[1]} | extra
    segment = "/" + "".join(f"{key}/{str(value).replace('/', '//')}/" for key, value in keywords.items())
    offsets = 58, 57 + len(segment), 1024 + header[0], 1023 + len(data) + header[1], 0, 0
    return ("FCS3.0    " + "".join(f"{offset:8}" for offset in offsets) + segment).ljust(1024).encode() + data


@pytest.fixture
def read(tmp_path):
    def read(contents, *arguments, **options):
        (tmp_path / "sample.001").write_bytes(contents)
        return bm.read_table(tmp_path / "sample.001", *arguments, **options)

    return read


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"order": "little"},
        {"bits": (24,) * 5},
        {"bits": (32, 16, 16, 24, 8)},
        {"flags": 2**15},
        {"header": (0, 1), "text": (0, 1)},
        {"text": (46, 0)},
        {"header": (-1024, -1623)},
    ],
    ids=str,
)
def test_the_events_whatever_the_instrument(form, read):
    table = read(fcs(**form))
    np.testing.assert_array_equal(table, EVENTS[:, 1:4])
    assert list(table) == ["FSC-A", "CD4/a", "CD8"]
    assert table.attrs["left_out"] == ["TIME (a clock or counter)", "FL3-A (constant)"]


def test_a_column_keeps_the_name_that_it_was_asked_by(read):
    table = read(fcs(), ["FL2-A", "CD4/a", "TIME"])
    assert list(table) == ["FL2-A", "CD4/a", "TIME"]
    np.testing.assert_array_equal(table, EVENTS[:, [3, 2, 0]])


def test_a_second_data_set_is_named(read):
    assert "first of the file's data sets" in read(fcs(**{"$NEXTDATA": 5000})).attrs["notes"][0]


@pytest.mark.parametrize(
    "contents", [fcs()[:-10], fcs(header=(40, 0), text=(20, 0)), fcs()[:100]], ids=range(3)
)
def test_a_damaged_file_is_refused(contents, read):
    with pytest.raises(bm.InputError, match="cannot be read"):
        read(contents)


def test_compensation_undoes_the_spillover(read, tmp_path):
    true, spillover = np.random.default_rng(0).gamma(2, 100, (100, 3)), np.array([[1, 0.2], [0.05, 1]])
    seen = true.copy()
    seen[:, [2, 1]] = true[:, [2, 1]] @ spillover
    with (tmp_path / "written.fcs").open("wb") as file:
        keywords = {"spillover": "2,B,A,1,0.2,0.05,1"}
        flowio.create_fcs(file, seen.ravel().tolist(), ["FSC", "A", "B"], metadata_dict=keywords)
    contents = (tmp_path / "written.fcs").read_bytes()
    np.testing.assert_allclose(read(contents), seen, rtol=1e-6)
    np.testing.assert_allclose(read(contents, compensate=True), true, rtol=1e-5)
    with pytest.raises(bm.InputError, match="no spillover matrix"):
        read(fcs(), compensate=True)


def test_compensation_is_on_the_linear_scale(read):
    table = read(fcs(SPILL="2,FL1-A,FL2-A,1,0.5,0,1", **{"$P3E": "4,0", "$P4G": 2}), compensate=True)
    linear = 10 ** (4 * EVENTS[:, 2] / 1024)
    np.testing.assert_allclose(
        table[["CD4/a", "CD8"]], np.column_stack([linear, EVENTS[:, 3] / 2 - linear / 2])
    )
