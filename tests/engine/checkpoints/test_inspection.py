"""What `inspect` concludes from a checkpoint's values."""

import math

import numpy as np
import pytest

import initx

PLAIN = "*.weight=normal:std=0.02"
GPT2 = [PLAIN, "*ln_*.weight=ones", "*.bias=zeros", "*.c_proj.weight=normal:std=0.02/sqrt(24)"]


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape, std=0.02: (std * rng.standard_normal(shape)).astype(np.float32)


def found(result):
    return [(finding.code, finding.severity, finding.name) for finding in result.findings]


@pytest.mark.parametrize("scaled", [True, False])
def test_exactly_the_24_projections_that_missed_gpt2s_scaling_are_found(tmp_path, scaled):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=100, n_positions=16, n_embd=32, n_head=4)
    model = transformers.GPT2Model(config)
    projections = [f"h.{i}.{part}.c_proj.weight" for i in range(12) for part in ("attn", "mlp")]
    for name in projections:
        torch.nn.init.normal_(model.get_parameter(name), std=0.02 / math.sqrt(24 if scaled else 1))
    model.bfloat16().save_pretrained(tmp_path, max_shard_size="100KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    result = initx.inspect(tmp_path, expect=GPT2)
    assert found(result) == [("unexpected_std", "error", n) for n in projections if not scaled]
    assert result.ok == scaled


def test_right_draws_pass_at_every_size_and_a_tenth_more_fails_on_a_large_one(save, draw):
    tensors = {f"{i}.weight": draw(1 + i % 7, 1 + i % 31) for i in range(600)}
    tensors["off.weight"] = draw(128, 128, std=0.022)
    tensors["shifted.weight"] = draw(128, 128) + 0.002
    result = initx.inspect(save(tensors), expect=[PLAIN])
    assert [name for _, _, name in found(result)] == ["off.weight", "shifted.weight"]


def test_the_last_matching_glob_wins_and_one_without_a_match_is_refused(save, draw):
    path = save({"a.weight": draw(64, 64), "b.weight": draw(64, 64, std=1)})
    assert initx.inspect(path, expect=[PLAIN, "b.*=normal:std=1"]).ok
    assert not initx.inspect(path, expect=["b.*=normal:std=1", PLAIN]).ok
    for expect, words in (("c.*=he", "matches no"), ("a.weight", "GLOB=SCHEME"), ("*=hee", "hee")):
        with pytest.raises(initx.InputError, match=words):
            initx.inspect(path, expect=[expect])


def test_the_layout_decides_the_fans(save, draw):
    path = save({"kernel": draw(3, 3, 16, 64, std=math.sqrt(2 / 144))})
    keras = initx.inspect(path, layout="keras", expect=["*=he"])
    assert keras.ok and (keras.rows()[0]["fan_in"], keras.rows()[0]["fan_out"]) == (144, 576)
    torch = initx.inspect(path, expect=["*=he"])
    assert not torch.ok and torch.rows()[0]["fan_in"] == 3 * 16 * 64


def test_schemes_of_one_std_are_told_apart_by_their_range(save, draw):
    limit = math.sqrt(6 / 256)
    uniform = np.random.default_rng(1).uniform(-limit, limit, (64, 256))
    path = save({"normal": draw(64, 256, std=math.sqrt(2 / 256)), "uniform": uniform})
    schemes = [row["consistent_with"] for row in initx.inspect(path).rows()]
    assert schemes == [["torch.kaiming_normal"], ["he_uniform", "torch.kaiming_uniform"]]
    result = initx.inspect(path, expect=["*=he"])
    assert found(result) == [("unexpected_distribution", "warning", "uniform")]


def test_faults_that_show_in_values_alone(save, draw):
    original, spiked, with_nan = draw(32, 32), draw(32, 32), draw(32, 32)
    spiked[3, 4], with_nan[5, 6] = 1, np.nan
    tensors = {
        "a.constant": np.full((8, 8), 0.5, np.float32),
        "b.huge": draw(8, 8, std=1e30),
        "c.integers": np.arange(64, dtype=np.int32).view(np.float32).reshape(8, 8),
        "d.nan": with_nan,
        "e.spiked": spiked,
        "f.zero": np.zeros((8, 8), np.float32),
        "g.original": original,
        "h.copy": original,
    }
    assert found(initx.inspect(save(tensors))) == [
        ("symmetric", "error", "a.constant"),
        ("uninitialized", "error", "b.huge"),
        ("uninitialized", "error", "c.integers"),
        ("uninitialized", "error", "d.nan"),
        ("outliers", "warning", "e.spiked"),
        ("dead", "warning", "f.zero"),
        ("duplicate_weights", "warning", "h.copy"),
    ]


def test_a_checkpoint_of_nothing_but_zeros_is_uninitialized(save):
    result = initx.inspect(save({"weight": np.zeros((8, 8)), "bias": np.zeros(8)}))
    assert found(result) == [("uninitialized", "error", "weight")]


def test_what_trained_checkpoints_hold_is_not_called_corrupt(save, draw):
    causal = np.tril(np.ones((32, 32), np.float32))[None, None]
    tensors = {
        "heavy.weight": np.random.default_rng(0).standard_t(2, (256, 256)),
        "norm.weight": np.ones(32, np.float32),
        "0.attn.bias": causal,
        "1.attn.bias": causal,
        "attn.masked_bias": np.array(-1e4, np.float32),
        "additive": np.where(causal, 0, -np.inf),
        "position_ids": np.arange(32)[None],
        "pruned.weight": draw(64, 64) * (draw(64, 64) > 0.03),
    }
    assert found(initx.inspect(save(tensors))) == [("outliers", "note", "heavy.weight")]


@pytest.mark.parametrize("layout", ["torch", "keras"])
def test_repeated_units_are_found_in_either_layout(save, draw, layout):
    tensors = {
        "all.weight": np.tile(draw(1, 8, 3), (16, 1, 1)),
        "half.weight": np.tile(draw(8, 32), (2, 1)),
        "inputs.weight": np.tile(draw(16, 1), (1, 32)),
        "mixer.A_log": np.tile(np.log(np.arange(1.0, 17)), (32, 1)),
        "blur.filter": np.tile(draw(1, 1, 3), (16, 1, 1)),
        "padded.weight": np.concatenate([draw(4, 32), np.zeros((12, 32), np.float32)]),
    }
    tensors = {name: w if layout == "torch" else w.T for name, w in tensors.items()}
    tensors["tokens.embedding"] = np.tile(draw(1, 8), (16, 1))
    assert found(initx.inspect(save(tensors), layout=layout)) == [
        ("symmetric", "error", "all.weight"),
        ("symmetric", "error", "tokens.embedding"),
        ("symmetric", "warning", "half.weight"),
        ("symmetric", "warning", "inputs.weight"),
    ]


def test_a_stack_of_norm_scales_is_not_symmetric(save, draw):
    tensors = {"scan/norm/scale": np.ones((6, 64)), "scan/fc/bias": np.zeros((6, 64))}
    assert found(initx.inspect(save(tensors | {"scan/fc/kernel": draw(6, 8, 64)}))) == []


@pytest.mark.parametrize(
    ("drawn", "zero"),
    [
        ("q.lora_A.default.weight", "q.lora_B.default.weight"),
        ("lora_unet_q.lora_down.weight", "lora_unet_q.lora_up.weight"),
        ("wte.lora_embedding_B", "wte.lora_embedding_A"),
        ("q/lora_a", "q/lora_b"),
    ],
)
def test_a_fresh_lora_has_one_zero_factor_but_not_two(save, draw, drawn, zero):
    tensors = {drawn: draw(4, 32), zero: np.zeros((32, 4)), "other": draw(8, 8)}
    assert found(initx.inspect(save(tensors))) == []
    tensors[drawn] = np.zeros((4, 32))
    assert found(initx.inspect(save(tensors))) == [("dead", "error", min(drawn, zero))]


def test_float8_scales_raise_no_alarm_but_for_nan(tmp_path):
    torch = pytest.importorskip("torch")
    save_file = pytest.importorskip("safetensors.torch").save_file
    torch.manual_seed(0)
    every_byte = torch.arange(256, dtype=torch.uint8).view(torch.float8_e8m0fnu)
    tensors = {f"{i}.weight": (99 * torch.randn(32, 32)).to(torch.float8_e4m3fn) for i in range(4)}
    tensors["0.weight_scale_inv"] = torch.full((4, 4), 2e-4)
    tensors["1.scale"] = torch.full((4, 4), 1e-35)
    tensors["2.weight_scale"] = torch.ones(32, 32).index_fill(0, torch.tensor(0), 400)
    tensors["3.exponents"] = every_byte[:255].reshape(15, 17).clone()
    save_file(tensors, tmp_path / "model.safetensors")
    result = initx.inspect(tmp_path, expect=["*=normal:std=0.02"])
    assert found(result) == [] and "quantization" in result.notes[0]
    [row] = (row for row in result.rows() if row["dtype"] == "e8m0")
    assert (row["low"], row["high"], row["not_finite"]) == (2.0**-127, 2.0**127, 0)
    save_file(tensors | {"3.exponents": every_byte}, tmp_path / "model.safetensors")
    assert found(initx.inspect(tmp_path)) == [("uninitialized", "error", "3.exponents")]


def test_trained_outliers_make_one_note_and_a_corrupt_value_still_stands_out(save, draw):
    tensors = {f"{i}.weight": draw(64, 64) * np.exp(draw(64, 1, std=0.5)) for i in range(9)}
    for weight in tensors.values():
        weight[1, 2] = 1
    tensors["5.weight"][1, 2] = 500
    result = initx.inspect(save(tensors))
    assert found(result) == [("outliers", "warning", "5.weight"), ("outliers", "note", "0.weight")]
    assert result.to_dict()["trained"]
