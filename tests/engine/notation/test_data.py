import pickle

import numpy as np
import pytest

import initx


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
