import json
import math
from pathlib import Path

import numpy as np
import pytest

from initx.engine.errors import InputError
from initx.engine.frameworks.defaults import defaults
from initx.engine.frameworks.description import describe

ROWS = json.loads((Path(__file__).parents[2] / "reference/layer_defaults.json").read_text())


def ours(framework, *layer, **options):
    rows = defaults(*layer, **options).to_dict()["parameters"]
    return {row["name"]: row for row in rows if row["framework"] == framework}


def stated_for(row):
    """Our parameters for a recorded layer. Each has 128 inputs, and most have 256 outputs."""
    framework, _, api = row["framework"].partition(".")
    name, given = row["layer"].lower(), row["kwargs"]
    if name == "einsumdense":
        scheme = "keras.glorot_uniform(input_axes=[0], output_axes=[1, 2])"
        return {"kernel": describe(scheme, "128x8x256").to_dict()}
    if given.get("transpose_kernel"):
        kernel = describe("flax.default", "3x3x256x128").to_dict()
        return ours("flax", "conv_transpose", 128, 256) | {"kernel": kernel}
    if (api, name) == ("nnx", "lstmcell"):
        linen = ours("flax", "lstm", 128, 256)
        return {key.replace("if/", "if_/"): value for key, value in linen.items()}
    if "embed" in name:
        return ours(framework, "embedding", 1000, 256)
    if "attention" in name:
        return ours(framework, "attention", 128, heads=8, context=given.get("kdim"))
    if "conv" not in name:
        kind = next((kind for kind in ("lstm", "gru") if kind in name), "dense")
        return ours(framework, kind, 128, 256, flax=api or None)
    groups = given.get("groups", given.get("feature_group_count"))
    if "depthwise" in name or groups == 128:
        return ours(framework, "depthwise", 128, 1024)
    return ours(framework, name, 128, 256, window=given["kernel_size"], groups=groups)


@pytest.mark.parametrize("row", ROWS, ids=[f"{r['framework']}.{r['layer']}" for r in ROWS])
def test_every_recorded_layer_agrees_parameter_by_parameter(row):
    stated = stated_for(row)
    assert sorted(stated) == sorted(parameter["name"] for parameter in row["parameters"])
    for seen in row["parameters"]:
        parameter, error = stated[seen["name"]], seen["std"] / math.sqrt(seen["n"])
        assert parameter["shape"] == seen["shape"]
        assert parameter["std"] == pytest.approx(seen["std"], abs=3 * error)
        assert parameter["mean"] == pytest.approx(seen["mean"], abs=5 * error)
        if parameter["distribution"] in ("normal", "orthogonal"):
            assert abs(seen["kurtosis"]) < 0.05
        else:  # of n values, the extremes lie within some 1/n of the range's ends
            bounds = pytest.approx((seen["min"], seen["max"]), rel=1e-5 + 100 / seen["n"])
            assert (parameter["low"], parameter["high"]) == bounds


def test_dense_weights_differ_in_each_framework():
    rows = [row for row in defaults("dense", 128, 256).rows() if row["role"] == "weight"]
    stds = {row["framework"]: round(row["std"], 4) for row in rows}
    assert stds == {"keras": 0.0722, "torch": 0.0510, "flax": 0.0884}


@pytest.mark.parametrize("framework", ["keras", "torch", "flax"])
def test_the_default_schemes_are_a_fresh_layers_weights_and_biases(framework):
    weight, bias = ours(framework, "conv", 6, 10, window="3x5").values()
    stated = describe(f"{framework}.default", weight["shape"]).to_dict()
    assert stated["distribution"] == weight["distribution"]
    assert stated["limit"] == pytest.approx(weight["limit"])
    assert (stated["bias"] or {"std": 0})["std"] == pytest.approx(bias["std"])


def assert_built_alike(built, stated):
    assert {name: list(values.shape) for name, values in built.items()} == {
        name: row["shape"] for name, row in stated.items()
    }
    for name, values in built.items():
        rms = math.hypot(stated[name]["mean"], stated[name]["std"])
        assert np.sqrt(np.mean(values**2)) == pytest.approx(rms, rel=3 / math.sqrt(values.size))


@pytest.mark.parametrize(
    ("name", "arguments", "layer", "options"),
    [
        ("ConvTranspose3d", (30, 50, (1, 2, 3)), ("conv_transpose", 30, 50), {"window": "1x2x3"}),
        ("GRU", (300, 70), ("gru", 300, 70), {}),
        ("MultiheadAttention", (90, 3), ("attention", 90), {"heads": 3}),
    ],
)
def test_other_sizes_agree_with_real_pytorch_layers(name, arguments, layer, options):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    built = {k: v.numpy() for k, v in getattr(torch.nn, name)(*arguments).state_dict().items()}
    assert_built_alike(built, ours("torch", *layer, **options))


def test_cross_attention_agrees_with_real_keras_and_flax_layers():
    keras, jax, flax = map(pytest.importorskip, ("keras", "jax", "flax"))
    keras.utils.set_random_seed(0)
    layer, options = ("attention", 60, 200), {"heads": 3, "context": 60}

    attention = keras.layers.MultiHeadAttention(3, 20, output_shape=200)
    attention.build((1, 2, 60), (1, 2, 60))
    built = {weight.path.partition("/")[2]: weight.numpy() for weight in attention.weights}
    assert_built_alike(built, ours("keras", *layer, **options))

    attention = flax.linen.MultiHeadDotProductAttention(3, out_features=200)
    queries, context = np.ones((1, 2, 60)), np.ones((1, 2, 200))
    tree = jax.jit(attention.init)(jax.random.key(0), queries, context)["params"]
    built = {k: np.asarray(v) for k, v in flax.traverse_util.flatten_dict(tree, sep="/").items()}
    assert_built_alike(built, ours("flax", *layer, **options | {"context": 200}))


def test_only_pytorch_has_a_grouped_transposed_convolution():
    result = defaults("conv_transpose", 8, 8, groups=2)
    assert {parameter.framework for parameter in result.parameters} == {"torch"}
    assert "Only PyTorch" in result.notes[0]


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        (("lsmt", 4, 4), {}, "did you mean lstm"),
        (("dense", 4), {}, "--in 128 --out 256"),
        (("dense", 0, 4), {}, "--in must be at least 1"),
        (("dense", 4, 4), {"window": "3x3"}, "--window goes with conv"),
        (("conv", 6, 4), {"groups": 4}, "4 groups do not divide the 6 inputs"),
        (("conv", 4, 4), {"window": "3x3x3x3"}, "give 1, 2 or 3"),
        (("conv1d", 4, 4), {"window": "3x3"}, "give 1 for this layer"),
        (("depthwise", 4, 6), {}, "a multiple of its 4 inputs"),
        (("attention", 10), {"heads": 4}, "4 heads do not divide"),
    ],
)
def test_a_layer_that_cannot_be_built_is_refused(layer, options, message):
    with pytest.raises(InputError, match=message):
        defaults(*layer, **options)
