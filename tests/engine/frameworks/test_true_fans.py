"""True fans against real layers.

With every weight and input at 1, an output counts the inputs summed into it, and an input's
gradient counts the outputs that it reaches.
"""

import math

import numpy as np
import pytest

from initx.engine.errors import InputError
from initx.engine.frameworks.description import describe, sample


def true_fans(scheme, shape, **layer):
    description = describe(scheme, shape, **layer)
    return description.true_fan_in, description.true_fan_out


def interior_mean(values, axes):
    """Over six positions in the middle of each axis: a whole number of strides of 1, 2 or 3."""
    values = np.asarray(values)
    for axis in axes:
        values = values.take(range(values.shape[axis] // 2 - 3, values.shape[axis] // 2 + 3), axis)
    return values.mean()


@pytest.mark.parametrize(
    ("scheme", "shape", "layer", "framework", "true"),
    [
        ("torch.kaiming_normal", "4x1x3x3", {"kind": "conv", "groups": 4}, (9, 36), (9, 9)),
        ("torch.kaiming_normal", "4x1x3x3", {"groups": "4"}, (9, 36), (9, 9)),
        ("keras.lecun_uniform", "3x3x64x1", {"kind": "depthwise"}, (576, 9), (9, 9)),
        ("kaiming_normal", "256x32x4x4", {"kind": "conv_transpose"}, (512, 4096), (4096, 512)),
        (
            "kaiming_normal",
            "256x32x4x4",
            {"kind": "ConvTranspose2d", "stride": 2},
            (512, 4096),
            (1024, 512),
        ),
        ("glorot_uniform", "128x1024", {"kind": "lstm"}, (128, 1024), (128, 256)),
        ("xavier_uniform", "768x128", {"kind": "gru"}, (128, 768), (128, 256)),
        ("flax.default", "128x256", {"kind": "gru"}, (128, 256), (128, 256)),
        ("xavier_uniform", "384x128", {"kind": "attention"}, (128, 384), (128, 128)),
        ("xavier_uniform", "128x256", {"kind": "attention"}, (256, 128), (256, 128)),
        ("he", "512x8x64", {"kind": "attention"}, (4096, 32768), (512, 512)),
        ("he", "8x64x512", {"kind": "attention"}, (512, 4096), (512, 512)),
        (
            "he:input_axes=0,output_axes=[1,2]",
            "16x2x64",
            {"kind": "attention"},
            (16, 128),
            (16, 128),
        ),
        ("he:input_axes=2,output_axes=3", "5x5x3x6", {}, (3, 6), (75, 150)),
        ("jax.he_normal:batch_axis=0", "512x8x64", {}, (8, 64), (8, 64)),
        ("he", "5x5x3x6", {}, (75, 150), (75, 150)),
        ("he", "7", {}, (7, 7), (None, None)),
    ],
)
def test_true_fans_stand_beside_the_frameworks(scheme, shape, layer, framework, true):
    description = describe(scheme, shape, **layer)
    assert (description.fan_in, description.fan_out) == framework
    assert (description.true_fan_in, description.true_fan_out) == true


@pytest.mark.parametrize(
    ("name", "kind", "inputs", "outputs", "window", "groups", "stride"),
    [
        ("Conv1d", "conv", 4, 6, (5,), 1, (3,)),
        ("Conv2d", "conv", 8, 12, (3, 2), 4, (2, 1)),
        ("Conv3d", "conv", 2, 6, (3, 1, 2), 2, (2, 2, 1)),
        ("Conv2d", "depthwise", 4, 12, (3, 3), 4, (2, 2)),
        ("ConvTranspose1d", "conv_transpose", 4, 6, (2,), 1, (3,)),
        ("ConvTranspose2d", "conv_transpose", 8, 12, (3, 4), 4, (2, 3)),
    ],
)
def test_pytorch_layers_have_these_fans(name, kind, inputs, outputs, window, groups, stride):
    torch = pytest.importorskip("torch")
    layer = getattr(torch.nn, name)(inputs, outputs, window, stride, groups=groups, bias=False)
    torch.nn.init.ones_(layer.weight)
    x = torch.ones(1, inputs, *[24] * len(window), requires_grad=True)
    y = layer(x)
    y.sum().backward()
    counted = [interior_mean(values, range(2, x.ndim)) for values in (y.detach(), x.grad)]
    stated = true_fans("torch.default", layer.weight.shape, kind=kind, groups=groups, stride=stride)
    assert stated == pytest.approx(counted)


def counted_by_jax(apply, channels):
    jax = pytest.importorskip("jax")
    y, pull_back = jax.vjp(apply, np.ones((1, 24, 24, channels), np.float32))
    return [interior_mean(values, (1, 2)) for values in (y, *pull_back(np.ones_like(y)))]


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("Conv2D", "conv", {"filters": 6, "groups": 2, "kernel_initializer": "ones"}),
        ("Conv2DTranspose", "conv_transpose", {"filters": 6, "kernel_initializer": "ones"}),
        ("DepthwiseConv2D", "depthwise", {"depth_multiplier": 3, "depthwise_initializer": "ones"}),
    ],
)
def test_keras_layers_have_these_fans(name, kind, options):
    keras = pytest.importorskip("keras")
    layer = getattr(keras.layers, name)(kernel_size=(3, 4), strides=2, use_bias=False, **options)
    layer.build((1, 24, 24, 4))
    shape, groups = layer.kernel.shape, options.get("groups")
    stated = true_fans("keras.default", shape, kind=kind, groups=groups, stride=2)
    assert stated == pytest.approx(counted_by_jax(layer, 4))


@pytest.mark.parametrize(
    ("name", "kind", "groups"),
    [("Conv", "depthwise", 4), ("ConvTranspose", "conv_transpose", None)],
)
def test_flax_layers_have_these_fans(name, kind, groups):
    linen = pytest.importorskip("flax.linen")
    options = {"feature_group_count": groups} if groups else {}
    layer = getattr(linen, name)(12, (3, 4), (2, 2), use_bias=False, **options)
    kernel = np.ones((3, 4, 4 // (groups or 1), 12), np.float32)  # Flax checks this shape
    counted = counted_by_jax(lambda x: layer.apply({"params": {"kernel": kernel}}, x), 4)
    stated = true_fans("flax.default", kernel.shape, kind=kind, groups=groups, stride=2)
    assert stated == pytest.approx(counted)


def test_the_stated_factor_and_gain_show_in_a_real_layers_output_variance():
    torch = pytest.importorskip("torch")
    scheme, shape = "torch.kaiming_normal:nonlinearity=linear", (256, 32, 4, 4)
    stated = describe(scheme, shape, kind="conv_transpose", stride=2).to_dict()
    x = torch.randn(2, 256, 12, 12, dtype=torch.float64, generator=torch.manual_seed(0))

    def output_variance(weight):
        y = torch.nn.functional.conv_transpose2d(x, torch.from_numpy(weight), stride=2)
        return float(y[..., 4:-4, 4:-4].var())

    weight = sample(scheme, shape)
    mended = sample(f"{scheme},gain={stated['mending_gain']}", shape)
    # The variance of 20,000 outputs is known to about 1%.
    assert output_variance(weight) / np.mean(weight**2) == pytest.approx(1024, rel=0.04)
    assert output_variance(weight) == pytest.approx(stated["variance_factor"], rel=0.04)
    assert output_variance(mended) == pytest.approx(1, rel=0.04)


@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ("lecun_uniform", "The variance is 64× too small; gain=8 mends it"),
        ("lecun_uniform:gain=8", "this scheme's gain mends it"),
        ("lecun_uniform:gain=2", "gain=16 in place of 2 mends it"),
        ("glorot_uniform", f"32.5× too small; gain={math.sqrt(32.5):.4g} mends it"),
        ("he:mode=fan_out", "uses fan_out, so its variance is right"),
        ("normal", "does not use them"),
    ],
)
def test_a_note_says_how_far_off_the_variance_is(scheme, words):
    assert words in describe(scheme, "3x3x64x1", kind="depthwise").notes[-1]


def test_axes_are_labelled_as_the_kind_uses_them():
    transposed = describe("torch.default", "256x32x4x4", kind="conv_transpose")
    assert transposed.labelled == "in 256 · out 32 · window 4×4"
    assert describe("he", "8x64x512", kind="attention").axes == ("heads", "head size", "out")


@pytest.mark.parametrize(
    ("scheme", "shape", "layer", "message"),
    [
        ("he", "64x64", {"kind": "conv"}, "needs a window"),
        ("he", "3x3x4x4", {"kind": "dense"}, "exactly 2 axes"),
        ("he", "3x3x4x4", {"kind": "cnv"}, "did you mean conv"),
        ("he", "3x3x4x6", {"groups": 4}, "4 groups do not divide its 6 outputs"),
        ("he", "3x3x4x6", {"groups": 0}, "at least 1"),
        ("he", "3x3x4x6", {"stride": "2x2x2"}, "does not fit the window 3x3"),
        ("he", "64x64", {"kind": "dense", "stride": 2}, "not with dense"),
        ("he", "3x3x4x1", {"kind": "depthwise", "groups": 2}, "groups must be 4"),
        ("torch.default", "8x4x3x3", {"kind": "depthwise"}, "PyTorch stores one as"),
        ("he", "64x65", {"kind": "lstm"}, "do not split into 4 gates"),
        ("he", "2x2x2x2", {"kind": "attention"}, "not an attention weight"),
    ],
)
def test_a_layer_that_does_not_fit_the_shape_is_refused(scheme, shape, layer, message):
    with pytest.raises(InputError, match=message):
        describe(scheme, shape, **layer)


def test_code_by_the_true_fans_keeps_the_variance_through_a_real_layer():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = torch.nn.ConvTranspose2d(256, 16, 4, stride=2, bias=False)
    scheme, options = "kaiming_normal:nonlinearity=linear", {"kind": "deconv", "stride": 2}
    code = describe(scheme, layer.weight.shape, **options).to_dict()["true_fan_code"]
    exec(code["torch"], {"torch": torch, "weight": layer.weight})
    inside = layer(torch.randn(4, 256, 8, 8))[..., 2:-2, 2:-2]
    assert inside.std().item() == pytest.approx(1, rel=0.03)
    mended = describe(scheme + ",gain=0.5", layer.weight.shape, **options)
    assert mended.to_dict()["true_fan_code"] is None
