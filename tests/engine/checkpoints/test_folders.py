"""A folder gives one copy of each of the model's tensors."""

import json

import numpy as np
import pytest

from initx import InputError
from initx.engine.checkpoints.inspection import inspect


@pytest.fixture
def put(tmp_path, encode):
    """Writes text, or a safetensors file whose tensors each hold one number."""

    def put(name, text=None, **numbers):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = {key: np.array([float(number)]) for key, number in numbers.items()}
        path.write_bytes(encode(arrays) if text is None else text.encode())
        return path

    return put


def numbers(path):
    return {row["name"]: row["mean"] for row in inspect(path).rows()}


def index(**weight_map):
    return json.dumps({"weight_map": weight_map})


def test_a_cache_folder_gives_its_main_revision_through_links_to_blobs(tmp_path, put):
    cache = tmp_path / "models--org--name"
    put("models--org--name/snapshots/aaa/model.safetensors", a=0)
    snapshot = cache / "snapshots" / "bbb"
    snapshot.mkdir()
    blobs = {
        "model.safetensors.index.json": put(
            "models--org--name/blobs/1", index(a="one.safetensors", b="two.safetensors")
        ),
        "one.safetensors": put("models--org--name/blobs/2", a=1),
        "two.safetensors": put("models--org--name/blobs/3", b=2),
    }
    for name, blob in blobs.items():
        (snapshot / name).symlink_to(f"../../blobs/{blob.name}")
    with pytest.raises(InputError, match="no main revision"):
        inspect(cache)
    put("models--org--name/refs/main", "bbb\n")
    for path in (cache, snapshot, snapshot / "model.safetensors.index.json"):
        assert numbers(path) == {"a": 1, "b": 2}
    with pytest.raises(InputError, match=r"cache of models.*models--org--name"):
        inspect(tmp_path)
    blobs["two.safetensors"].unlink()
    with pytest.raises(InputError, match=r"two\.safetensors', which is missing"):
        inspect(cache)


def test_a_pipeline_gives_one_variant_of_each_component(tmp_path, put):
    put("model_index.json", "{}")
    put("all_in_one.safetensors", w=0)
    put("scheduler/scheduler_config.json", "{}")
    put("vae/diffusion_pytorch_model.safetensors", w=1)
    put("vae/diffusion_pytorch_model.fp16.safetensors", w=0)
    put("vae/diffusion_pytorch_model.bin", "not read")
    shard = "diffusion_pytorch_model.fp16-0000{}-of-00002.safetensors".format
    put("unet/diffusion_pytorch_model.safetensors.index.fp16.json", index(w=shard(1), v=shard(2)))
    put(f"unet/{shard(1)}", w=2)
    put(f"unet/{shard(2)}", v=3)
    for path in (tmp_path, tmp_path / "model_index.json"):
        assert numbers(path) == {"vae/w": 1, "unet/w": 2, "unet/v": 3}
    assert "fp16" in inspect(tmp_path).notes[0]


def test_a_training_run_gives_its_last_step_without_the_trainers_own_files(tmp_path, put):
    put("checkpoint-900/pytorch_model.bin", w=0)
    put("checkpoint-1000/pytorch_model.bin", w=1)
    for name in ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state_0.pth"):
        put(f"checkpoint-1000/{name}", "not read")
    assert numbers(tmp_path) == {"w": 1}


def test_files_that_share_names_are_told_apart_and_a_folder_without_any_is_refused(tmp_path, put):
    put("config.json", "{}")
    with pytest.raises(InputError, match="no file of weights"):
        inspect(tmp_path)
    put("a.safetensors", w=1)
    put("b.safetensors", w=2)
    assert numbers(tmp_path) == {"a.safetensors/w": 1, "b.safetensors/w": 2}


@pytest.mark.parametrize("first", [0, 1])
def test_shards_without_an_index_are_read_together_or_refused(tmp_path, put, first):
    shards = [
        put(f"model-0000{first + n}-of-00003.safetensors", **{name: n})
        for n, name in enumerate("abc")
    ]
    assert numbers(tmp_path) == numbers(shards[1]) == {"a": 0, "b": 1, "c": 2}
    shards[2].unlink()
    for path in tmp_path, shards[0]:
        with pytest.raises(InputError, match=f"one of 3 shards.*{shards[2].name}"):
            inspect(path)


def test_a_file_that_an_index_names_stands_for_all_that_it_names(put):
    put("model.safetensors.index.json", index(a="one.safetensors", b="two.safetensors"))
    put("two.safetensors", b=2)
    assert numbers(put("one.safetensors", a=1)) == {"a": 1, "b": 2}
    assert numbers(put("consolidated.safetensors", c=3)) == {"c": 3}


def test_no_part_of_a_pipeline_or_a_sentence_encoder_is_left_out(tmp_path, put):
    put("pipeline/model_index.json", "{}")
    put("pipeline/vae/diffusion_pytorch_model.safetensors", w=1)
    put("pipeline/unet/config.json", "{}")
    with pytest.raises(InputError, match="unet' has no file of weights"):
        inspect(tmp_path / "pipeline")
    put("pipeline/unet/diffusion_pytorch_model.safetensors", w=1)
    put(
        "pipeline/model_index.json",
        '{"text": ["transformers", "CLIPTextModel"], "x": [null, null]}',
    )
    with pytest.raises(InputError, match="text' has no file of weights"):
        inspect(tmp_path / "pipeline")
    put("encoder/modules.json", json.dumps([{"path": x} for x in ("", "1_Pooling", "2_Dense")]))
    put("encoder/model.safetensors", w=1)
    put("encoder/1_Pooling/config.json", "{}")
    with pytest.raises(InputError, match="2_Dense' has no file of weights"):
        inspect(tmp_path / "encoder")
    put("encoder/2_Dense/model.safetensors", w=2)
    assert numbers(tmp_path / "encoder") == {"w": 1, "2_Dense/w": 2}


def test_an_index_that_leaves_a_shard_out_is_refused_and_a_fold_is_no_shard(tmp_path, put):
    first, _ = (put(f"model_{n}_of_2_fp16.safetensors", **{f"w{n}": n}) for n in (1, 2))
    assert numbers(first) == {"w1": 1, "w2": 2}
    put("model.safetensors.index.json", index(w1=first.name))
    with pytest.raises(InputError, match="leaves out the shard 'model_2_of_2"):
        inspect(tmp_path)
    assert numbers(put("fold-1-of-5.safetensors", w=1)) == {"w": 1}


def test_mistrals_consolidated_copy_is_read_only_where_it_is_alone(put, tmp_path):
    put("consolidated.safetensors", wq=1)
    assert numbers(tmp_path) == {"wq": 1}
    put("model.safetensors", q_proj=1)
    assert numbers(tmp_path) == {"q_proj": 1}
