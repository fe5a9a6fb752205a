"""Files that the real frameworks write come back with their names, values, layouts and roles."""

import argparse
import collections
import datetime
import pickle
import sys
import tracemalloc
import warnings
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from initx import InputError
from initx.engine.checkpoints.checkpoint import open_checkpoint
from initx.engine.checkpoints.inspection import inspect

RNG = np.random.default_rng(0)


def assert_holds(path, arrays, layout):
    """The checkpoint has exactly these arrays. Returns its tensors by name, in its own order."""
    with open_checkpoint(path) as checkpoint:
        tensors = {tensor.name: tensor for tensor in checkpoint.tensors}
        assert tensors.keys() == arrays.keys()
        for name, tensor in tensors.items():
            expected = np.asarray(arrays[name]).astype(np.float64)
            np.testing.assert_array_equal(tensor.values().astype(np.float64), expected, strict=True)
            assert tensor.layout == layout
    return tensors


def assert_refused_when_cut(path, file=None):
    file = file or path
    content = file.read_bytes()
    try:
        for kept in (3, 20, len(content) // 3, len(content) - 70):
            file.write_bytes(content[:kept])
            with pytest.raises(InputError, match=r"truncated|damaged") as refusal:
                inspect(path)
            assert str(refusal.value).isprintable()
    finally:
        file.write_bytes(content)


def failing(path, *expect):
    return [finding.name for finding in inspect(path, expect=expect).findings]


# Keras


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(scope="module")
def keras_files(tmp_path_factory, jax):
    """A fresh model in each of Keras's formats. Its sizes repeat, as each new one is compiled."""
    keras = pytest.importorskip("keras")
    layers, folder = keras.layers, tmp_path_factory.mktemp("keras")
    keras.utils.set_random_seed(0)

    class Block(keras.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.first, self.second = layers.Dense(16, name="inner"), layers.LayerNormalization()

        def call(self, x):
            return self.second(self.first(x))

    tokens = keras.Input((4,), dtype="int32")
    x = layers.LSTM(16, return_sequences=True)(layers.Embedding(16, 16, name="tokens")(tokens))
    x = Block(name="block")(layers.MultiHeadAttention(4, 4, name="attention")(x, x))
    x = layers.BatchNormalization(scale=False, name="norm")(x)
    model = keras.Model(tokens, layers.Dense(16, name="head", dtype="bfloat16")(x))
    model.compile(keras.optimizers.SGD(momentum=0.9), "mse")
    model.optimizer.build(model.trainable_variables)
    model.save(folder / "model.keras")
    model.save(folder / "legacy.h5")
    model.save_weights(folder / "model.weights.h5")
    (folder / "shards").mkdir()
    model.save_weights(folder / "shards" / "model.weights.json", max_shard_size=5e-6)
    with (
        zipfile.ZipFile(folder / "model.keras") as plain,
        zipfile.ZipFile(folder / "packed.keras", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        packed.writestr("model.weights.h5", plain.read("model.weights.h5"))
    return folder, {weight.path: weight.numpy() for weight in model.weights}


@pytest.mark.parametrize(
    "name", ["model.keras", "packed.keras", "model.weights.h5", "legacy.h5", "shards"]
)
def test_a_keras_file_has_the_models_variables_and_keras_defaults(keras_files, name):
    folder, weights = keras_files
    tensors = assert_holds(folder / name, weights, "keras")
    layers = list(dict.fromkeys(name.partition("/")[0] for name in tensors))
    assert layers == list(dict.fromkeys(name.partition("/")[0] for name in weights))
    roles = [tensors[name].role for name in list(weights)[:4]]
    assert roles == ["embedding", "kernel", "recurrent", "bias"]
    result = inspect(folder / name, expect="*=keras.default")
    assert not result.findings and len(result.expected) == len(weights)
    assert "optimizer" in result.notes[0]
    assert "tokens/embeddings" in failing(folder / name, "*=flax.default")


def test_one_keras_shard_stands_for_all_and_a_variable_may_have_any_name(keras_files, tmp_path):
    folder, weights = keras_files
    assert len(inspect(folder / "shards" / "model_00001.weights.h5").tensors) == len(weights)
    with pytest.importorskip("h5py").File(tmp_path / "own.weights.h5", "w") as file:
        file["layers/dense/vars/0"], file["layers/own/vars/gain"] = np.eye(2), np.full(2, np.nan)
    assert not inspect(tmp_path / "own.weights.h5").ok


def test_a_cut_keras_file_or_shard_is_refused(keras_files):
    folder, _ = keras_files
    for name in ("model.keras", "model.weights.h5", "legacy.h5"):
        assert_refused_when_cut(folder / name)
    assert_refused_when_cut(folder / "shards", folder / "shards" / "model_00001.weights.h5")


def test_a_given_layout_overrides_the_formats(keras_files, cli):
    path = keras_files[0] / "model.keras"
    for flags, layout, fan_in in (([], "keras", 16), (["--layout", "torch"], "torch", 64)):
        document = cli("inspect", path, *flags, "--format", "json").json
        [row] = (row for row in document["tensors"] if row["role"] == "recurrent")
        assert (document["layout"], row["fan_in"]) == (layout, fan_in)


def test_hdf5_from_keras_2_is_read_and_a_data_set_is_refused(tmp_path):
    h5py, kernel = pytest.importorskip("h5py"), RNG.standard_normal((3, 2))
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file["dense/dense/kernel:0"] = kernel
    with pytest.raises(InputError, match="not one of Keras weights"):
        inspect(tmp_path / "old.h5")
    with h5py.File(tmp_path / "old.h5", "a") as file:
        file.attrs["layer_names"] = [b"dense"]
    assert_holds(tmp_path / "old.h5", {"dense/kernel": kernel}, "keras")


# Flax, Orbax and Equinox


@pytest.fixture(scope="module")
def flax_state(jax):
    """A fresh linen model's training state, and its arrays by name."""
    flax, optax = map(pytest.importorskip, ("flax", "optax"))
    nn = flax.linen

    class Net(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            x = nn.LayerNorm()(nn.Embed(64, 16)(tokens))
            return nn.Dense(64, param_dtype=jax.numpy.bfloat16)(x)

    params = jax.jit(Net().init)(jax.random.key(0), np.zeros(2, int))["params"]
    state = {"params": params, "step": np.int32(3)}
    arrays = flax.traverse_util.flatten_dict(state, sep="/")
    return state | {"opt_state": optax.adam(1e-3).init(params)}, arrays


@pytest.mark.parametrize("largest", [2**30, 1000], ids=["whole", "in pieces"])
def test_a_flax_msgpack_has_the_parameters_and_flax_defaults(
    tmp_path, flax_state, monkeypatch, largest
):
    serialization, (state, arrays) = pytest.importorskip("flax.serialization"), flax_state
    monkeypatch.setattr(serialization, "MAX_CHUNK_SIZE", largest)
    path = tmp_path / "checkpoint_3"
    path.write_bytes(serialization.to_bytes(state))
    assert_holds(path, arrays, "keras")
    assert failing(tmp_path, "*=flax.default") == []
    assert failing(path, "*=keras.default") == ["params/Dense_0/kernel", "params/Embed_0/embedding"]
    assert_refused_when_cut(path)


def test_the_arrays_in_a_msgpack_list_are_read(tmp_path):
    serialization = pytest.importorskip("flax.serialization")
    tree = {
        "head": np.ones(3),
        "layers": [{"w": np.arange(3.0)}, [np.full(3, np.nan)]],
        "sizes": [3],
    }
    (path := tmp_path / "model.msgpack").write_bytes(serialization.msgpack_serialize(tree))
    result = inspect(path)
    means = {row["name"]: row["mean"] for row in result.rows()}
    assert not result.ok and means == {"head": 1, "layers/0/w": 1, "layers/1/0": None}


def test_an_orbax_manager_gives_its_last_step(tmp_path, flax_state):
    orbax, (state, arrays) = pytest.importorskip("orbax.checkpoint"), flax_state
    with orbax.CheckpointManager(tmp_path) as manager:
        manager.save(10, args=orbax.args.StandardSave(state))
    (tmp_path / "9").mkdir()
    for path in (tmp_path, tmp_path / "10", tmp_path / "10" / "default"):
        assert_holds(path, arrays, "keras")
    data = max(tmp_path.glob("10/default/ocdbt.process_0/d/*"), key=lambda f: f.stat().st_size)
    data.write_bytes(data.read_bytes()[:100])
    with pytest.raises(InputError, match="truncated or damaged"):
        inspect(tmp_path)


def test_orbax_without_ocdbt_is_read_and_a_lost_chunk_is_not_taken_for_zeros(tmp_path):
    orbax, weight = pytest.importorskip("orbax.checkpoint"), RNG.standard_normal((4, 3))
    handler = orbax.PyTreeCheckpointHandler(use_ocdbt=False, use_zarr3=True)
    tree = {"fc": {"weight": {"value": weight}}, "title": "text", "nothing": None}
    orbax.Checkpointer(handler).save(tmp_path / "saved", tree)
    assert_holds(tmp_path / "saved", {"fc/weight": weight}, "torch")
    (tmp_path / "saved/fc.weight.value/c/0/0").unlink()
    with pytest.raises(InputError, match="inside 'fc/weight'"):
        inspect(tmp_path / "saved")


@pytest.mark.parametrize("first_line", [b"", b'{"width": 16}\n'])
def test_an_equinox_file_has_the_leaves_in_order(tmp_path, jax, first_line):
    eqx = pytest.importorskip("equinox")
    linear = eqx.nn.Linear(16, 64, dtype=jax.numpy.bfloat16, key=jax.random.key(0))
    model, path = (linear, eqx.nn.LayerNorm((8, 8)), eqx.nn.Dropout(0.25)), tmp_path / "model.eqx"
    with path.open("wb") as file:
        file.write(first_line)
        eqx.tree_serialise_leaves(file, model)
    assert_holds(path, {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(model))}, "torch")
    assert failing(path, "0=torch.default") == []
    if not first_line:
        assert_refused_when_cut(path)


# GGUF


def write_gguf(path, tensors):
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(path, "llama")
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_gguf_is_dequantized_and_still_fits_its_scheme(tmp_path):
    gguf, path = pytest.importorskip("gguf"), tmp_path / "model.gguf"
    tensors, arrays = {}, {}
    for name in ("F32", "F16", "BF16", "Q8_0", "Q5_1", "Q4_0"):
        kind, drawn = gguf.GGMLQuantizationType[name], RNG.normal(0, 0.02, (1100, 256))
        tensors[name] = gguf.quantize(drawn.astype(np.float32), kind), name
        arrays[name] = gguf.dequantize(tensors[name][0], kind)
    write_gguf(path, tensors)
    assert assert_holds(path, arrays, "torch")["Q4_0"].dtype == "q4_0"
    assert failing(path, "*=normal:std=0.02") == [] and not inspect(path).trained
    assert len(failing(path, "*=normal:std=0.025")) == len(tensors)
    assert_refused_when_cut(path)
    write_gguf(path, {"odd": (np.zeros((2, 292), np.uint8), "Q8_K")})
    assert not inspect(path).ok and "does not decode q8_k" in inspect(path).findings[0].message


def test_one_part_of_a_split_gguf_stands_for_all_of_them_or_is_refused(tmp_path):
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama", split_max_tensors=1)
    for name, value in {"a": 1, "b": 2, "c": np.nan}.items():
        writer.add_tensor(name, np.full(4, value, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    first = min(tmp_path.iterdir())
    assert [finding.name for finding in inspect(first).findings] == ["c"]
    with pytest.raises(InputError, match="one of 3 parts"):
        inspect(first.rename(tmp_path / "renamed.gguf"))


# PyTorch


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before 1.6"])
def test_a_training_checkpoint_with_tied_nested_and_channels_last_tensors(tmp_path, torch, zipped):
    nn, path = torch.nn, tmp_path / "last.pt"
    conv = nn.Conv2d(8, 16, 3).to(memory_format=torch.channels_last).bfloat16()
    model = nn.ModuleDict({"wte": nn.Embedding(40, 32), "conv": conv, "head": nn.Linear(32, 40)})
    model.head.weight = model.wte.weight
    halves = list(torch.randn(8, 8).chunk(2))
    adam = {"state": {0: {"exp_avg": torch.zeros(4, 4)}}, "param_groups": []}
    saved = {"net": model.state_dict(keep_vars=True), "halves": halves, "adam": adam, "epoch": 3}
    saved |= {"args": argparse.Namespace(lr=0.1), "sparse": torch.eye(4).to_sparse()}
    torch.save(saved, path, _use_new_zipfile_serialization=zipped)
    arrays = {f"net.{name}": value.double() for name, value in model.state_dict().items()}
    arrays |= {"halves.0": halves[0], "halves.1": halves[1], "sparse": torch.eye(4)}
    tensors = assert_holds(path, {name: value.numpy() for name, value in arrays.items()}, "torch")
    assert list(tensors) == list(arrays)
    assert {t.name: t.tied_to for t in tensors.values() if t.tied_to} == {
        "net.head.weight": "net.wte.weight"
    }
    assert failing(path) == []
    assert_refused_when_cut(path)


def test_torch_default_holds_for_every_kind_of_fresh_layer(tmp_path, torch):
    nn, path = torch.nn, tmp_path / "pytorch_model.bin"
    layers = {
        "embedding": nn.Embedding(50, 32),
        "tokens": nn.Embedding(50, 32),
        "block": nn.TransformerEncoderLayer(32, 4, 64),
        "lstm": nn.LSTM(16, 64, 2, bidirectional=True),
        "cell": nn.GRUCell(16, 64),
        "conv": nn.Conv2d(8, 64, 3),
        "bn": nn.BatchNorm2d(64),
        "wide": nn.LayerNorm((4, 4)),
        "prelu": nn.PReLU(8),
        "head": nn.Linear(32, 64, bias=False),
    }
    model = nn.ModuleDict(layers)
    torch.save(model.state_dict(), path)
    result = inspect(path, expect="*=torch.default")
    unchecked = {row["name"] for row in result.rows() if not row["expected"]}
    assert not result.findings
    assert unchecked == {"tokens.weight", "prelu.weight", "bn.num_batches_tracked"}
    faulty = ["conv.bias", "embedding.weight", "head.weight", "lstm.weight_hh_l1"]
    for name in faulty:
        model.get_parameter(name).data *= 2
    torch.save(model.state_dict(), path)
    assert failing(path, "*=torch.default") == faulty


def test_a_file_that_needs_a_full_pickle_load_is_refused_and_its_code_never_runs(tmp_path, torch):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    for saved, zipped, words in (
        (torch.nn.Linear(2, 2), True, "holds 'torch.nn.modules.linear.Linear'"),
        ({"w": torch.eye(2), "model": [torch.nn.Linear(2, 2)]}, True, "full pickle load"),
        ({"ema": SimpleNamespace(x=argparse.Namespace(w=torch.eye(2)))}, True, "SimpleNamespace"),
        ({"best": argparse.Action, "log": collections.deque([1])}, True, "collections.deque"),
        (Writes(), True, "holds no weights"),
        (Writes(), False, "full pickle load"),
    ):
        torch.save(saved, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
        with pytest.raises(InputError, match=words):
            inspect(tmp_path / "model.pt")
    assert not (tmp_path / "written").exists()


def test_tensors_are_read_from_among_objects_that_are_never_built(tmp_path, torch):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    history = collections.defaultdict(list, loss=[np.float32(0.5)])
    others = {"best": np.float64(0.9), "out": tmp_path, "history": history, "trap": Writes()}
    others |= {"rng": np.random.get_state(), "day": datetime.date(2024, 1, 1)}
    torch.save({"model": {np.int64(7): torch.eye(3)}, **others}, tmp_path / "last.pt")
    assert_holds(tmp_path / "last.pt", {"model.0": np.eye(3)}, "torch")
    assert "Objects other than tensors are not read" in inspect(tmp_path / "last.pt").notes[0]
    assert not (tmp_path / "written").exists()


def test_a_tensor_may_be_expanded_but_not_without_limit(tmp_path, torch):
    path, row = tmp_path / "model.pt", torch.arange(4.0)
    torch.save({"ids": row.expand(3, 4)}, path)
    assert_holds(path, {"ids": np.tile(np.arange(4), (3, 1))}, "torch")
    nothing = torch.zeros(2, 0, dtype=int), torch.zeros(0)
    sparse = torch.sparse_coo_tensor(*nothing, (10**6, 10**6), check_invariants=True)
    for huge in (row.expand(10**12, 4), row.as_strided((2,) * 40, (0,) * 39 + (1,)), sparse):
        torch.save({"fine": row, "huge": huge}, path)
        with pytest.raises(InputError, match=r"above all in 'huge', which is past the limit"):
            inspect(path)


@pytest.fixture
def distributed(tmp_path, torch):
    """A checkpoint in two files, and the weights in it."""
    from torch.distributed import checkpoint

    model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Linear(7, 3).bfloat16())
    adam = {"state": {"0.weight": {"exp_avg": torch.zeros(7, 5)}}, "param_groups": [{"lr": 0.1}]}
    writer = checkpoint.FileSystemWriter(folder := tmp_path / "step-20", thread_count=2)
    with warnings.catch_warnings(action="ignore"):
        checkpoint.save({"model": model.state_dict(), "adam": adam}, storage_writer=writer)
    return folder, {f"model.{k}": v.float().numpy() for k, v in model.state_dict().items()}


def test_a_distributed_checkpoint_is_read_from_its_run_its_folder_or_a_part(distributed):
    folder, weights = distributed
    first, second = sorted(folder.glob("*.distcp"))
    for path in (folder.parent, folder, first):
        assert_holds(path, weights, "torch")
    for part in (first, second):
        part.write_bytes(part.read_bytes()[:-3000])
    with pytest.raises(InputError, match="truncated or damaged"):
        inspect(folder)
    second.unlink()
    with pytest.raises(InputError, match=f"{second.name}', which is missing"):
        inspect(folder)


def test_a_distributed_checkpoints_metadata_runs_no_code(distributed, tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    folder, weights = distributed
    metadata = pickle.loads((folder / ".metadata").read_bytes())
    metadata.planner_data = Writes()
    (folder / ".metadata").write_bytes(pickle.dumps(metadata))
    assert_holds(folder, weights, "torch")
    assert not (tmp_path / "written").exists()


def test_an_export_beside_a_distributed_checkpoint_is_read_and_lightnings_settings_are_not(
    distributed, torch
):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    folder, weights = distributed
    torch.save({"epoch": torch.tensor(3)}, folder / "meta.pt")
    assert_holds(folder, weights, "torch")
    save_file(export := {"w": np.eye(3, dtype=np.float32)}, folder / "model.safetensors")
    assert_holds(folder, export, "torch")
    assert "distcp" in inspect(folder).notes[0]


def test_weights_with_a_name_that_optax_also_has_are_read(tmp_path):
    flax, kernel = pytest.importorskip("flax"), np.eye(3, dtype=np.float32)
    tree = {"ema": kernel}, {"mu": kernel, "nu": kernel}, {"count": kernel, "params": kernel}
    (tmp_path / "last.msgpack").write_bytes(flax.serialization.to_bytes(tree))
    names = "0/ema", "1/mu", "1/nu", "2/count", "2/params"
    assert_holds(tmp_path, dict.fromkeys(names, kernel), "keras")


@pytest.mark.parametrize(
    "name", ["adamw", "sgd", "adafactor", "lion", "rmsprop", "adagrad", "rprop", "adan", "lbfgs"]
)
def test_an_optax_state_in_a_tuple_is_left_out_and_a_layer_called_mu_is_not(tmp_path, name):
    optax, flax = pytest.importorskip("optax"), pytest.importorskip("flax")
    kernel = RNG.standard_normal((4, 4)).astype(np.float32)
    weights = {"mu": {"kernel": kernel}}
    optimizer = getattr(optax, name)(0.1, **({"momentum": 0.9} if name == "sgd" else {}))
    state = optax.MultiSteps(optimizer, 2).init(weights), optimizer.init(weights)
    (tmp_path / "last.msgpack").write_bytes(flax.serialization.to_bytes((weights, *state)))
    assert_holds(tmp_path, {"0/mu/kernel": kernel}, "keras")


def test_the_last_step_of_an_orbax_run_is_found_whatever_its_prefix(tmp_path):
    ocp = pytest.importorskip("orbax.checkpoint")
    options = ocp.CheckpointManagerOptions(step_prefix="my_run")
    with ocp.CheckpointManager(tmp_path, options=options) as manager:
        for step in (9, 10):
            state = {"kernel": np.full(3, float(step))}, [{"count": 0, "nu": np.zeros(3)}]
            manager.save(step, args=ocp.args.StandardSave(state))
    assert_holds(tmp_path, {"0/kernel": np.full(3, 10)}, "keras")
    (tmp_path / "my_run_9").rename(tmp_path / "other_9")
    with pytest.raises(InputError, match="holds the runs"):
        inspect(tmp_path)


def test_values_stay_right_when_the_file_is_mapped_afresh(tmp_path, torch, monkeypatch):
    monkeypatch.setattr("initx.engine.checkpoints.readers.pytorch.saved._MAPPED", 1)
    saved = {name: torch.randn(5, 3).to(getattr(torch, name)) for name in ("half", "float8_e5m2")}
    torch.save(saved, tmp_path / "model.pth")
    assert_holds(tmp_path, {name: value.float().numpy() for name, value in saved.items()}, "torch")


# What holds for all


def test_a_transposed_array_keeps_its_order(tmp_path):
    arrays = {"w": RNG.standard_normal((2, 3, 4)).T}
    np.savez(tmp_path / "weights.npz", **arrays)
    assert_holds(tmp_path, arrays, "torch")


def test_safetensors_from_flax_have_its_layout(tmp_path):
    arrays, path = {"kernel": RNG.standard_normal((4, 3))}, tmp_path / "model.safetensors"
    save_file = pytest.importorskip("safetensors.numpy").save_file
    save_file(arrays, path, {"format": "flax"})
    assert_holds(path, arrays, "keras")
    save_file(arrays, path)
    assert "--layout keras" in inspect(path).notes[0]


@pytest.mark.parametrize(
    ("library", "extra", "name", "start"),
    [
        ("h5py", "h5", "a.h5", b"\x89HDF"),
        ("msgpack", "msgpack", "a.msgpack", b"\x81\xa6params"),
        ("tensorstore", "orbax", "_METADATA", b"{}"),
        ("gguf", "gguf", "a.gguf", b"GGUF"),
        ("torch", "torch", "a.pt", b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, library, extra, name, start):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / name).write_bytes(start + bytes(16))
    with pytest.raises(InputError, match=rf'needs {library}, .* pip install "\.\[{extra}\]"'):
        inspect(tmp_path)


@pytest.mark.parametrize("suffix", ["h5", "msgpack", "eqx", "gguf"])
def test_memory_follows_the_largest_tensor_and_not_the_file(tmp_path, suffix):
    one, path = RNG.standard_normal((512, 512), np.float32), tmp_path / f"model.{suffix}"
    arrays = {f"w{i}": one for i in range(24)}
    if suffix == "h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.update({f"layers/{name}/vars/0": one for name in arrays})
    elif suffix == "msgpack":
        path.write_bytes(pytest.importorskip("flax.serialization").to_bytes(arrays))
    elif suffix == "eqx":
        pytest.importorskip("equinox").tree_serialise_leaves(path, arrays)
    else:
        write_gguf(path, dict.fromkeys(arrays, (one, "F32")))
    inspect(path)  # so that imports do not count
    tracemalloc.start()
    tensors = inspect(path).tensors
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(tensors) == 24 and peak < 8 * one.nbytes
