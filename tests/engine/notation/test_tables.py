"""One file as both the input and the labels: no label becomes a feature, and no row is lost."""

import io
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import initx
from initx import InputError
from initx.engine.notation import cells
from initx.engine.notation.data import Data
from initx.engine.notation.labels import Labels, read_together
from initx.engine.notation.tables import Table

FEATURES, CLASSES = [[1.5, 2], [3, 4.5], [5, 6]], [0, 1, 0]
ROWS = ["1.5,2,7", "3,4.5,8", "5,6,7"]


def lines(heading, row="{}", rows=ROWS):
    return "\n".join([heading, *(row.format(text, n + 1) for n, text in enumerate(rows))])


@pytest.fixture
def read(tmp_path):
    def read(text, column=""):
        (path := tmp_path / "data.csv").write_text(text)
        return read_together(path, f"{path}:{column}" if column else path)

    return read


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (lines("# a,b,label"), ""),
        (lines("# a,b,label", rows=[row.replace(",", " ") for row in ROWS]), ""),
        (lines("# a in cm,b in cm,label", rows=[row.replace(",", " ") for row in ROWS]), ""),
        (lines("# a b label", rows=[row.replace(",", " ") for row in ROWS]), ""),
        (lines("a,b,label\nleft,right,"), ""),
        (lines("2019,2020,label"), ""),
        (lines("label,a,b\n#7,9,9", rows=["7,1.5,2", "8,3,4.5", "7,5,6"]), ""),
        (lines("a,b,label\n# metres,seconds,none"), ""),
        (lines("a,b,label,remark", "{},"), ""),
        (lines("a,b,label,", "{},"), ""),
        (lines("id,a,b,label", "#{1},{0}"), ""),
        (lines('"","a","b","label"', '"{1}",{0}'), ""),
        (lines('"a","b","label"', '"{1}",{0}'), ""),
        (lines(",0,1,label", "{1},{0}"), ""),
        (lines("0,1,kind"), "kind"),
        (lines("a,b,Kind: of it"), "kind: of it"),
        (lines("a,b,label,target", "{},{}"), "label"),
        (lines("a,b,kind"), "last"),
        (lines(""), "last"),
    ],
)
def test_the_labels_are_found_and_are_no_feature(read, text, column):
    data, labels = read(text, column)
    assert (data.rows.tolist(), labels.numbers.tolist()) == (FEATURES, CLASSES)
    assert "3 rows of 2 columns" in data.notes[0]


def test_a_last_column_without_a_title_does_not_cost_the_heading(read):
    data, labels = read(lines("a,b,label,", "{},0.5"))
    assert (data.rows[0].tolist(), labels.numbers.tolist()) == ([1.5, 2, 0.5], CLASSES)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        (lines("a,b,label,target", "{},{}"), "", "'label' and 'target'; name one"),
        (lines("a,b,kind"), "", "none headed `label`"),
        (lines("a,b,kind"), "kinds", "no column 'kinds'; try 'a', 'b', 'kind', first or last"),
        (lines("a,a,kind"), "a", "2 columns 'a'"),
        (lines("a,b,c,label"), "", "3 columns and none headed `label`"),
    ],
)
def test_doubt_about_the_labels_names_the_columns(read, text, column, words):
    with pytest.raises(initx.InputError, match=words):
        read(text, column)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,1\n0.5,2\n3,4", "its columns' numbers in line 1"),
        ("a,b\n,\n0.5,2\n3,4", "empty cells in 1 line, from line 2"),
        ("a,b\n0.5,2\n,\n3,4", "empty cells in 1 line, from line 3"),
        ("a,b\n#1,2\n0.5,2\n3,4\n#5,6", "a comment or empty cells in 2 lines, from line 2"),
    ],
)
def test_a_line_that_could_be_a_row_is_not_left_out_in_silence(text, words):
    table = Table(text.encode(), "x")
    assert table.features.array().tolist() == [[0.5, 2], [3, 4]] and words in table.notes[0]


@given(st.sampled_from(",;\t "), st.sampled_from([",", ", ", ";", "\t"]), st.integers(0, 3))
def test_the_header_of_savetxt_is_a_heading_however_it_is_delimited(delimiter, mark, place):
    rows, titles = np.arange(2, 22).reshape(5, 4), ["a", "b", "c"]
    titles.insert(place, "label")
    np.savetxt(saved := io.BytesIO(), rows, delimiter=delimiter, header=mark.join(titles))
    table = Table(saved.getvalue(), "x")
    assert list(map(float, table.labels)) == rows[:, place].tolist()
    assert table.features.array().tolist() == np.delete(rows, place, 1).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "# features without label\n0,1,5\n1,2,6",
        "Iris data\n0 1 5\n1 2 6",
        '"a" "b" "c"\n"7" 0 1 5\n"3" 1 2 6',
    ],
)
def test_prose_is_no_heading_but_the_row_names_of_r_are_no_feature(text):
    assert Table(text.encode(), "x").features.array().tolist() == [[0, 1, 5], [1, 2, 6]]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("file,kind\na,cat\nb,dog\nc,cat", ":last"),
        ("kind\ncat\ndog\ncat", ":kind"),
        ("# by me, in May\n4\n5\n4", ""),
        ("4,5,4", ""),
    ],
)
def test_a_file_of_labels_alone_needs_no_number(tmp_path, text, column):
    (path := tmp_path / "y.csv").write_text(text)
    assert Labels.read(f"{path}{column}").for_rows(3, "x").numbers.tolist() == CLASSES


def test_noise_does_not_train_and_a_feature_that_gives_the_labels_away_is_named(cli, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "data.csv"
    noise, labels = rng.normal(size=(500, 3)), rng.integers(3, size=500)
    race = "train", "--init", "he", "--depth", 2, "--steps", 60, "--input", path, "--labels"
    np.savetxt(path, np.c_[noise, labels], delimiter=",", header="a,b,c,kind")
    document = cli(*race, f"{path}:kind", "--format", "json").json
    assert document["runs"][0]["training"]["accuracy"] < 0.5
    assert (
        "500 rows of 3 columns: 'a', 'b' and 'c'; it is read without 'kind'" in document["notes"][0]
    )
    assert document["experiment"]["input"] == f"{path}:kind"

    np.savetxt(path, np.c_[noise, 10 - labels, labels], delimiter=",", header="a,b,c,code,label")
    refused = cli(*race, path)
    assert refused.status == 2 and "'code' of input" in refused.err


@pytest.mark.parametrize("packer", ["gzip", "bz2", "lzma"])
def test_a_compressed_table_is_refused_by_the_name_of_its_packer(tmp_path, packer):
    (tmp_path / "rows.csv").write_bytes(import_module(packer).compress(b"1,2\n3,4\n"))
    name = {"bz2": "bzip2", "lzma": "xz"}.get(packer, packer)
    with pytest.raises(InputError, match=f"compressed with {name}; unpack it"):
        Data.read(tmp_path / "rows.csv")


@given(
    st.lists(
        st.integers(-(2**53) + 1, 2**53 - 1) | st.integers(-300, 300) | st.floats(-9, 9), min_size=1
    )
)
def test_values_stay_exact_while_their_type_widens(values):
    with mock.patch.object(cells, "_BLOCK", 1):
        numbers = cells.Numbers("the table")
        for line, value in enumerate(values):
            numbers.add([repr(value)], line)
    assert numbers.array().ravel().tolist() == values
    assert (numbers.array().dtype.kind == "i") == all(value % 1 == 0 for value in values)


def test_pixels_take_no_more_memory_than_their_text(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.arange(512).reshape(-1, 2)[::-1] % 256, "%d", ",")
    assert Data.read(tmp_path / "rows.csv").rows.nbytes < (tmp_path / "rows.csv").stat().st_size
