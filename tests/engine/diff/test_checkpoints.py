"""Pairing and fixing, on files that hold each framework's names and layouts."""

import json

import numpy as np
import pytest

import initx

RNG = np.random.default_rng(0)


def normal(*shape, std=0.1):
    return RNG.normal(0, std, shape).astype("f")


def orthogonal(rows, columns):
    return initx.sample("orthogonal", (rows, columns), seed=int(RNG.integers(1000))).astype("f")


@pytest.fixture
def diff(tmp_path):
    def compare(a, b, **options):
        np.savez(tmp_path / "a.npz", **a)
        np.savez(tmp_path / "b.npz", **b)
        return initx.diff(tmp_path / "a.npz", str(tmp_path / "b.npz"), **options)

    return compare


def partners(result):
    return {pair.a: pair.b for pair in result.pairs}


def different(result):
    return [pair.b for pair in result.pairs if pair.differs]


def mended(diff, a, b):
    """The diff after the printed code, run as a user would."""
    result = diff(a, b)
    assert not result.ok and not result.fix.remaining
    exec(result.fix.code, {"weights": b})
    return diff(a, b)


def dense(name, inputs, outputs, std=0.1):
    return {f"{name}/kernel": normal(inputs, outputs, std=std), f"{name}/bias": np.zeros(outputs)}


def linear(name, inputs, outputs, std=0.1):
    return {f"{name}.weight": normal(outputs, inputs, std=std), f"{name}.bias": np.zeros(outputs)}


def test_names_pair_layers_whatever_their_order(diff):
    a = dense("params/head", 16, 16, 1) | dense("params/hidden", 16, 16)
    result = diff(a, linear("hidden", 16, 16) | linear("head", 16, 16, 1))
    assert result.ok and partners(result)["params/head/kernel"] == "head.weight"
    assert {pair.paired_by for pair in result.pairs} == {"name"}


def test_equal_numbers_do_not_pair_layers_that_are_counted_differently(diff):
    a = {k: v for i in range(3) for k, v in linear(f"net.{2 * i}", 16, 16, 10**-i).items()}
    b = {k: v for i in range(3) for k, v in linear(f"net.{i}", 16, 16, 10**-i).items()}
    result = diff(a, b, strict=True)
    assert result.ok and partners(result)["net.2.weight"] == "net.1.weight"


def test_a_guess_and_a_layer_without_a_partner_are_told(diff):
    a = dense("one", 8, 8) | dense("two", 8, 8) | dense("head", 8, 3)
    b = linear("x", 8, 8) | linear("head", 8, 5)
    result = diff(a, b)
    assert {pair.paired_by for pair in result.pairs} == {"guess"} and "guess" in result.notes[-1]
    alone = {(x.side, x.name): x.message for x in result.unmatched}
    assert len(alone) == 6 and "8×3" in alone["b", "head.weight"]
    assert alone["b", "head.bias"].endswith("has the shape 3.")
    assert result.ok and not diff(a, b, strict=True).ok


def test_a_pooler_of_the_same_shape_does_not_keep_the_blocks_from_pairing(diff):
    def blocks(out, down):
        layers = (linear(f"h.{i}.{out}", 8, 8) | linear(f"h.{i}.{down}", 4, 8) for i in range(2))
        return {name: values for layer in layers for name, values in layer.items()}

    extra = linear("a_stem", 4, 8) | linear("pooler", 8, 8)
    result = diff(extra | blocks("mix", "reduce"), blocks("proj", "fc"))
    assert partners(result) == dict(zip(blocks("mix", "reduce"), blocks("proj", "fc"), strict=True))
    assert {x.name for x in result.unmatched} == set(extra)
    assert "only in A: pooler.bias" in result._repr_html_()


def test_nothing_paired_is_not_ok(diff):
    result = diff(dense("one", 64, 10), linear("other", 10, 64))
    assert not result.pairs and len(result.unmatched) == 4 and not result.ok


def test_kernels_pair_across_layouts(diff):
    keras = {"conv": (3, 3, 4, 8), "depthwise": (3, 3, 8, 1), "up": (2, 2, 5, 8)}
    torch = {"a": (8, 4, 3, 3), "b": (8, 1, 3, 3), "c": (8, 5, 2, 2), "d": (30, 6)}
    a = {f"{name}/kernel": normal(*shape) for name, shape in keras.items()}
    a["words/embeddings"] = normal(30, 6)
    result = diff(a, {f"{name}.weight": normal(*shape) for name, shape in torch.items()})
    assert sorted(partners(result).items()) == list(
        zip(sorted(a), sorted(partners(result).values()), strict=True)
    )
    assert result.ok and not result.unmatched


@pytest.mark.parametrize("fused", ["in_proj_", "c_attn."])
def test_fused_attention_pairs_with_separate(diff, fused):
    a = {"attn/out/kernel": normal(4, 8, 32)}
    for name, std in (("key", 0.1), ("query", 0.02), ("value", 0.1)):
        a |= {
            f"attn/{name}/kernel": normal(32, 4, 8, std=std),
            f"attn/{name}/bias": np.zeros((4, 8)),
        }
    shape, part = ((96, 32), "[0:32]") if fused == "in_proj_" else ((32, 96), "[:, 0:32]")
    b = {f"sa.{fused}weight": normal(*shape), f"sa.{fused}bias": np.zeros(96)}
    b["sa.proj.weight"] = normal(32, 32)
    result = diff(a, b)
    assert different(result) == [f"sa.{fused}weight{part}"] and not result.unmatched
    assert mended(diff, a, b).ok


def block(index, **layers):
    return {f"h.{index}.{name}.weight": normal(units, 16) for name, units in layers.items()}


def test_a_fused_layer_is_not_confused_with_another_of_its_shape(diff):
    """With fewer heads for keys and values, the fused attention is as wide as the gate."""
    separate = {"q_proj": 16, "k_proj": 8, "v_proj": 8, "gate_proj": 32, "up_proj": 32}
    a = block(0, **separate) | block(1, **separate)
    result = diff(a, block(0, qkv=32, gate_up=64) | block(1, qkv=32, gate_up=64), strict=True)
    assert result.ok and partners(result)["h.1.v_proj.weight"] == "h.1.qkv.weight[24:32]"
    shallow = diff(a, block(0, **separate))
    assert all(ours == theirs for ours, theirs in partners(shallow).items())
    assert [x.name for x in shallow.unmatched] == list(block(1, **separate))


def keras_cell(gates):
    bias = np.repeat([0.0, 1, 0, 0], 16) if gates == 4 else np.zeros((2, 48))
    kernels = {"kernel": normal(8, 16 * gates), "recurrent_kernel": orthogonal(16, 16 * gates)}
    return {f"rnn/cell/{name}": values for name, values in (kernels | {"bias": bias}).items()}


def torch_cell(gates):
    shapes = {"weight_ih": (8,), "weight_hh": (16,), "bias_ih": (), "bias_hh": ()}
    return {
        f"rnn.{name}_l0": RNG.uniform(-0.25, 0.25, (16 * gates, *rest))
        for name, rest in shapes.items()
    }


def flax_cell(gates):
    cell = {}
    for gate in "ifgo" if gates == 4 else "rzn":
        cell |= {f"Cell_0/i{gate}/kernel": normal(8, 16, std=0.4)}
        cell |= {f"Cell_0/h{gate}/kernel": orthogonal(16, 16)}
        cell |= {f"Cell_0/{'h' if gates == 4 else 'i'}{gate}/bias": np.zeros(16)}
    return cell | ({"Cell_0/hn/bias": np.zeros(16)} if gates == 3 else {})


@pytest.mark.parametrize("gates", [3, 4])
@pytest.mark.parametrize(
    ("a", "b"), [(keras_cell, torch_cell), (torch_cell, flax_cell), (flax_cell, keras_cell)]
)
def test_a_cell_of_one_framework_is_made_to_start_as_that_of_another(diff, a, b, gates):
    result = mended(diff, a(gates), b(gates))
    assert result.ok and len(result.pairs) == 3 and not result.unmatched


def test_two_biases_count_by_their_sum_and_gate_by_gate(diff):
    a, b = keras_cell(4), torch_cell(4)
    b |= {"rnn.weight_ih_l0": normal(64, 8), "rnn.weight_hh_l0": orthogonal(64, 16)}
    b["rnn.bias_ih_l0"] = b["rnn.bias_hh_l0"] = np.repeat([0, 0.5, 0, 0], 16)
    assert diff(a, b).ok
    b["rnn.bias_ih_l0"] = b["rnn.bias_hh_l0"] = np.repeat([0, 0, 0.5, 0], 16)
    assert different(diff(a, b)) == ["rnn.bias_ih_l0 + rnn.bias_hh_l0"]


def test_keras_has_a_grus_gates_in_another_order(diff):
    a, b = keras_cell(3), torch_cell(3)
    a["rnn/cell/bias"][0, :16] = 2  # the update gate, which PyTorch has second
    assert mended(diff, a, b).ok
    assert (b["rnn.bias_ih_l0"] + b["rnn.bias_hh_l0"] == np.repeat([0, 2, 0], 16)).all()


def test_orthogonal_differs_from_normal_of_the_same_std(diff):
    a, b = {"w": orthogonal(16, 16)}, {"w": normal(16, 16, std=0.25)}
    assert "A is orthogonal" in diff(a, b).pairs[0].message
    assert mended(diff, a, b).ok and np.allclose(b["w"] @ b["w"].T, np.eye(16), atol=1e-5)


@pytest.mark.parametrize("scheme", ["torch.dirac", "jax.delta_orthogonal", "he_normal"])
def test_a_convolution_gets_the_structure_of_its_partner(diff, scheme):
    a = {"conv/kernel": initx.sample(scheme, (3, 3, 8, 8), layout="keras")}
    b = {"conv.weight": normal(8, 8, 3, 3, std=1)}
    assert mended(diff, a, b).ok
    assert (b["conv.weight"][:, :, 0, 0] == 0).all() == (scheme != "he_normal")


def test_a_forget_bias_written_by_hand_is_carried_over(diff):
    a, b = dense("gates", 8, 32), linear("gates", 8, 32)
    a["gates/bias"][8:16] = 1
    assert mended(diff, a, b).ok and (b["gates.bias"] == a["gates/bias"]).all()


def test_a_scanned_stack_pairs_block_by_block(diff):
    a = {
        k: v for i in range(3) for k, v in linear(f"h.{i}.fc", 16, 32, 1 if i == 1 else 0.1).items()
    }
    b = {"blocks/fc/kernel": normal(3, 16, 32), "blocks/fc/bias": np.zeros((3, 32))}
    assert different(diff(a, b)) == ["blocks/fc/kernel[1]"]
    assert mended(diff, a, b).ok


def test_tensors_that_are_only_numbered_pair_by_their_shapes(diff):
    cell = torch_cell(4)
    b = cell | {"norm.weight": np.ones(16), "norm.bias": np.zeros(16)} | linear("fc", 16, 4)
    b["rnn.bias_hh_l0"] *= 0
    leaves = [values for name, values in b.items() if name != "rnn.bias_hh_l0"]
    result = diff({str(place): values for place, values in enumerate(leaves)}, b, strict=True)
    assert result.ok and len(result.pairs) == 7


def test_a_start_that_no_scheme_gives_is_not_claimed_to_be_fixed(diff):
    result = diff({"w": RNG.lognormal(size=(40, 40))}, {"w": normal(40, 40)})
    assert result.fix.remaining == ["w"] and "still differed" in result.fix.reason


def test_values_that_are_not_finite_differ_and_reach_json(diff):
    sound, spoilt = {"w": normal(8, 8)}, {"w": np.full((8, 8), np.nan)}
    assert diff(spoilt, sound).fix.code is None
    json.dumps(diff(sound, spoilt).to_dict(), allow_nan=False)
    assert mended(diff, sound, spoilt).ok
