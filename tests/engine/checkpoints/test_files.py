"""Checkpoints are read right, or refused in one line."""

import io
import json
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import initx

RNG = np.random.default_rng(0)
SAMPLE = {"a.weight": RNG.standard_normal((4, 3), np.float32), "steps": np.arange(3)}


def npz(tensors, write=np.savez):
    buffer = io.BytesIO()
    write(buffer, **tensors)
    return buffer.getvalue()


def rows(path, **options):
    return {row["name"]: row for row in initx.inspect(path, **options).to_dict()["tensors"]}


def read_or_refused(path, content):
    """The result as strict JSON, or None after a one-line refusal."""
    path.write_bytes(content)
    try:
        return json.dumps(initx.inspect(path).to_dict(), allow_nan=False)
    except initx.InputError as error:
        assert str(error).isprintable()
        return None


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints") / "file"


VALUES = arrays.arrays(
    st.sampled_from([np.float16, np.float32, np.float64]),
    arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
)


@settings(max_examples=60)
@given(st.dictionaries(st.text("ab.0é", min_size=1), VALUES, min_size=1, max_size=3), st.booleans())
def test_any_tensors_come_back_with_numpys_figures(scratch, encode, tensors, zipped):
    assert read_or_refused(scratch, npz(tensors) if zipped else encode(tensors))
    found = rows(scratch)
    assert found.keys() == tensors.keys()
    for name, values in tensors.items():
        row, finite = found[name], values[np.isfinite(values)].astype(np.float64)
        assert (row["shape"], row["dtype"]) == (list(values.shape), values.dtype.name)
        assert row["not_finite"] == values.size - finite.size
        if peak := np.abs(finite).max(initial=0):
            for key, figure in (("mean", np.mean), ("std", np.std)):
                expected = float(figure(finite / peak)) * float(peak)
                assert row[key] == pytest.approx(expected, abs=max(1e-5 * peak, 1e-322))


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_file_never_crashes_and_a_cut_one_is_refused(scratch, encode, data):
    files = [encode(SAMPLE), npz(SAMPLE), npz(SAMPLE, np.savez_compressed)]
    content = bytearray(data.draw(st.sampled_from(files)))
    places = st.integers(0, len(content) - 1)
    assert read_or_refused(scratch, content[: data.draw(places)]) is None
    for place, byte in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=4)).items():
        content[place] = byte
    read_or_refused(scratch, content)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2**65) | st.sampled_from([0, 4, "F32", "F4", "x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["dtype", "shape", "data_offsets", "weight_map"]), inner)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["dtype", "shape", "data_offsets"]), JSON), JSON)
def test_no_header_and_no_index_crashes(scratch, changes, index):
    text = json.dumps({"t": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | changes})
    read_or_refused(scratch, struct.pack("<Q", len(text)) + text.encode() + bytes(4))
    assert read_or_refused(scratch.with_suffix(".json"), json.dumps(index).encode()) is None


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "int8"])
def test_narrow_formats_written_by_safetensors_read_as_torch_reads_them(tmp_path, dtype):
    torch = pytest.importorskip("torch")
    safetensors = pytest.importorskip("safetensors.torch")
    drawn = 9 * torch.randn(600, 500, generator=torch.Generator().manual_seed(0)) + 2
    stored = drawn.to(getattr(torch, dtype))
    safetensors.save_file({"w": stored}, tmp_path / "model.safetensors")
    row, values = rows(tmp_path)["w"], stored.double()
    assert (row["dtype"], row["low"], row["high"]) == (dtype, values.min(), values.max())
    assert row["mean"] == pytest.approx(values.mean().item(), rel=1e-5)
    assert row["std"] == pytest.approx(values.std(correction=0).item(), rel=1e-5)


def test_shards_read_alike_from_their_index_and_their_folder(tmp_path, save):
    shards = {"h.10.w": "b.safetensors", "h.2.w": "a.safetensors"}
    for index, (name, file) in enumerate(shards.items()):
        save({name: np.array([0.0, 2 + 2 * index])}, file)
    expected = [("h.2.w", 2.0), ("h.10.w", 1.0)]
    assert [(name, row["std"]) for name, row in rows(tmp_path).items()] == expected
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": shards}), encoding="utf-8-sig")
    save({"other": np.ones(2)}, "stray.safetensors")
    for path in (index, tmp_path):
        assert [(name, row["std"]) for name, row in rows(path).items()] == expected
    assert "stray.safetensors" in initx.inspect(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"w": "gone.safetensors"}, "missing"),
        ({"w": "../model.safetensors"}, "outside its folder"),
        ({"w": "model.safetensors"}, "lacks it"),
        (["model.safetensors"], "not a shard index"),
    ],
)
def test_a_wrong_index_is_refused(tmp_path, save, weight_map, words):
    save(SAMPLE)
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(initx.InputError, match=words):
        initx.inspect(tmp_path / "index.json")


def _zip(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, b"")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), "none of the formats"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (struct.pack("<Q", 500) + b'{"w": ', "truncated inside its header"),
        (pickle.dumps({"weights": [1.0]}), "plain pickle.*torch.save"),
        (_zip("notes.txt"), "zip archive, but not"),
        (_zip("archive/constants.pkl"), "TorchScript"),
        (npz({"state": np.array({"w": 1})}), "pickle.*numpy.savez"),
    ],
    ids=["empty", "png", "html", "lfs", "cut", "pickle", "zip", "script", "objects"],
)
def test_a_foreign_file_is_named_for_what_it_is(tmp_path, content, words):
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(initx.InputError, match=words):
        initx.inspect(tmp_path / "model.safetensors")


@pytest.mark.parametrize("zipped", [False, True])
def test_memory_stays_below_that_of_one_large_tensor(tmp_path, encode, zipped):
    large = {"w": np.tile(RNG.standard_normal(2000, np.float32), (3000, 1))}
    (tmp_path / "large").write_bytes(npz(large) if zipped else encode(large))
    initx.inspect(tmp_path / "large")  # so that imports do not count
    tracemalloc.start()
    initx.inspect(tmp_path / "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large["w"].nbytes / 3


def test_progress_rises_to_one(save):
    from initx.engine.checkpoints.inspection import inspect

    shares = []
    inspect(save(SAMPLE), progress=shares.append)
    assert shares == [12 / 15, 1]
