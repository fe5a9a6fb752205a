import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import initx
from initx.engine.notation.data import Data
from initx.engine.notation.labels import Labels
from initx.engine.notation.tables import Table


@pytest.fixture
def saved(tmp_path):
    def save(array, name="data.npy"):
        np.save(tmp_path / name, array)
        return str(tmp_path / name)

    return save


def test_integer_images_are_flattened_unscaled_and_cut_to_the_batch(saved):
    images = np.random.default_rng(0).integers(0, 256, (40, 5, 6), np.uint8)
    report = initx.propagate("he", input=saved(images), batch=16, depth=2)
    assert (report.experiment["kernel"], report.experiment["batch"]) == ([30, 64], 16)
    assert report.runs[0].at("activation_std", 0) == pytest.approx(images[:16].std())
    assert "sets the kernel to 30x64" in report.notes[0]


def test_channels_follow_the_layout(saved):
    images = np.random.default_rng(0).standard_normal((3, 5, 7, 2))
    last = initx.propagate("he", input=saved(images), kernel="3x3x9x4", spatial="8x8")
    first = initx.propagate(
        "he", input=saved(images.transpose(0, 3, 1, 2)), kernel="4x9x3x3", layout="torch"
    )
    assert (last.experiment["kernel"], last.experiment["spatial"]) == ([3, 3, 2, 4], [5, 7])
    assert last.runs[0].rows() == first.runs[0].rows()


@pytest.mark.parametrize(
    "form", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a.astype("f2")]
)
def test_how_an_array_is_stored_does_not_matter(saved, form):
    rows = np.random.default_rng(0).integers(-9, 9, (6, 4)).astype(float)
    plain, other = (initx.propagate("he", input=saved(a), depth=2) for a in (rows, form(rows)))
    assert plain.runs[0].rows() == other.runs[0].rows()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((0, 4)), "empty"),
        (np.array([[1, 2], [3, np.nan]]), "nan or an inf in row 1"),
        (np.zeros((3, 3)), "only zeros"),
        (np.ones(5), "one row for each example"),
        (np.ones((2, 2), complex), "not real numbers"),
        (np.array([["a"]]), "not real numbers"),
        (np.array([[{}, None]], object), "pickles"),
    ],
)
def test_unusable_data_is_refused_with_the_cause(saved, array, message):
    with pytest.raises(initx.InputError, match=message):
        initx.propagate(input=saved(array))


def test_a_pickle_is_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    (tmp_path / "x.npy").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(initx.InputError, match="pickles"):
        initx.propagate(input=tmp_path / "x.npy")
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize("length", [0, 5, 60, 200])
def test_a_cut_file_is_refused(saved, tmp_path, length):
    path = tmp_path / "cut.npy"
    path.write_bytes((tmp_path / saved(np.ones((9, 9)))).read_bytes()[:length])
    with pytest.raises(initx.InputError, match="not a complete"):
        initx.propagate(input=path)


ROWS = np.array([[1.5, -2, 0.25], [4, 5, 1234]])


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,0.25\n4,5,1234",
        '\ufeffMy data\r\n\r\na,"b, c",d\r\n1.5, -2, .25,\r\n,,\r\n4,5,"1234",\r\n',
        "a;b;c\n1,5;−2;0,25\n4;5;1234\n",
        "1.5\t-2\t0.25\n4\t5\t1234\n",
        "# from savetxt\n 1.5e+00  -2 0.25\n4 5 1.234e3\n",
        "# seed 0, run 1\n1.5 -2 0.25\n4 5 1234\n# seed 0, run 1\n",
        "label,a,b,c\ncat,1.5,-2,0.25\ndog,4,5,1234\n# the end\n",
        "2024 survey\nlabel,a,b,c\ncat,1.5,-2,0.25\ndog,4,5,1234\n",
        ",0,1,2\n0,1.5,-2,0.25\n1,4,5,1234\n",
        "0,1,2\n1.5,-2.0,0.25\n4.0,5.0,1234.0\n",
        "a,ID,b,c\n1.5,7,-2,0.25\n4,9,5,1234\n",
        "id,a,label,b,c\n7,1.5,cat,-2,0.25\n9,4,dog,5,1234\n",
    ],
)
def test_csv_is_read_as_numpy_pandas_and_spreadsheets_save_it(text, tmp_path):
    (tmp_path / "x.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(Data.read(tmp_path / "x.csv").rows, ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no row of numbers"),
        ("1,x,3\n4,5,6", "'x' in line 1"),
        ("a,species\n1,setosa", "'setosa' in line 2.*name a column of classes as in FILE:COLUMN"),
        ("NA,2,3\n4,5,6", "'NA' in line 1"),
        ("#N/A,2,3\n4,5,6", "'#N/A' in line 1"),
        ("1,2,3\n4,,6", "an empty cell in line 2"),
        ("a,b,c\n1,2,3\n4,5", "2 cells in line 3"),
        ("1,2,3\n4,5,6\nSource: a survey", "1 cell in line 3"),
        ("```csv\n1;2;3\n4;5;6\n```", "1 cell in line 4"),
        ("1,234;5\n6;7", "decimals or thousands"),
        ("0,5;2.5\n6;7", "decimals or thousands"),
        ("0,1,2\n7,8,9", "an example or the columns' numbers"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_line(text, message, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(initx.InputError, match=message):
        Data.read(tmp_path / "x.csv")


def test_a_number_in_the_title_does_not_decide_how_labels_are_split():
    assert Table(b"3 classes\nname;label\na;cat\nb;dog\n", "y", names=True).labels == ["cat", "dog"]


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(2, 1e300)),
    st.sampled_from(",;\t "),
    st.text("a1,;| \n", max_size=8),
)
def test_what_savetxt_writes_comes_back_exactly(rows, delimiter, remark):
    saved = io.BytesIO()
    np.savetxt(saved, rows, delimiter=delimiter, header=remark, footer=remark)
    np.testing.assert_array_equal(Table(saved.getvalue(), "x").features.array(), rows)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_the_array_that_is_meant_or_asks(save, tmp_path):
    path, labels = tmp_path / "d.npz", np.array([3, 4])
    save(path, labels, np.asfortranarray(ROWS))
    np.testing.assert_array_equal(Data.read(path).rows, ROWS)
    assert Labels.read(path).names == (3, 4)
    save(path, x_test=2 * ROWS, x_train=ROWS)
    assert "its array 'x_train'" in initx.propagate(input=path, depth=1).notes[0]
    np.testing.assert_array_equal(Data.read(f"{path}:x_test").rows, 2 * ROWS)
    save(path, a=ROWS, b=np.array([[{}, None]]))
    for given_path, message in ((path, "holds 'a' and 'b'; name one"), (f"{path}:b", "pickles")):
        with pytest.raises(initx.InputError, match=message):
            Data.read(given_path)


def test_bfloat16_gives_the_results_of_the_same_values_in_float32(saved):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = np.random.default_rng(0).standard_normal((40, 4)).astype(bfloat16)
    y = (np.arange(40) % 3).astype(bfloat16)
    wide, narrow, in_memory = (
        initx.train("he", input=rows, labels=labels, depth=1, steps=2, lr=0.1).to_dict()["runs"]
        for rows, labels in (
            (x.astype("f4"), y.astype("f4")),
            (saved(x), saved(y, "y.npy")),
            (x, y),
        )
    )
    assert wide == narrow == in_memory
