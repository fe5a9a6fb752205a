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
    assert schemes == [["torch.kaiming_normal"], ["torch.kaiming_uniform"]]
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
    assert found(initx.inspect(save(tensors))) == [("outliers", "warning", "heavy.weight")]
