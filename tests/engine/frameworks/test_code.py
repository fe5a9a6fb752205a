"""Every snippet is run in its real framework, and its draw compared with ours."""

import numpy as np
import pytest

from initx.engine.errors import InputError
from initx.engine.frameworks.code import bias_snippets, snippets
from initx.engine.frameworks.description import describe, sample
from initx.engine.frameworks.overview import catalogue
from initx.engine.kernel import Kernel
from initx.engine.schemes.scheme import Scheme

DENSE, CONV = Kernel((200, 300)), Kernel((3, 4, 60, 80))
TORCH_CONV = Kernel((80, 60, 3, 4), "torch")
FRAMEWORKS = ("keras", "torch", "jax")


def a_kernel_for(scheme):
    try:
        scheme.recipe(CONV)
    except InputError:
        return DENSE
    return CONV


ENTRIES = [
    (str(scheme.having(gain=gain)), a_kernel_for(scheme))
    for scheme in catalogue().schemes
    for gain in (1.0, 1.7)
]
OTHERS = [
    ("jax.variance_scaling(3, fan_geo_avg, truncated_normal)", CONV),
    ("jax.variance_scaling(3, fan_geo_avg, uniform)", CONV),
    ("jax.variance_scaling(2, fan_out, normal)", CONV),
    ("torch.kaiming_uniform:a=0.2,mode=fan_out,gain=2", TORCH_CONV),
    ("torch.kaiming_normal:nonlinearity=tanh", TORCH_CONV),
    ("he_normal:gain=0", CONV),
    ("he_uniform:gain=1e-12", CONV),
    ("he_normal:input_axes=[2],output_axes=[0,3]", CONV),
    ("he_normal:input_axes=[0],output_axes=[1]", TORCH_CONV),
    ("jax.glorot_uniform:in_axis=1,out_axis=0,batch_axis=[2,3]", CONV),
    ("glorot_uniform", Kernel((60_000,))),
    ("normal:mean=2,std=0.5,gain=-1", DENSE),
    ("uniform:minval=1,maxval=3,gain=-2", DENSE),
    ("truncated_normal:mean=-1,std=3", DENSE),
    ("torch.trunc_normal:std=0.02", DENSE),
    ("torch.trunc_normal:std=0.02,a=0", DENSE),
    ("torch.trunc_normal:mean=0.5,a=1,b=3,gain=-2", DENSE),
    ("jax.truncated_normal:stddev=0.5,lower=-1,upper=3", DENSE),
    ("orthogonal:gain=-2", DENSE),
    ("jax.orthogonal:column_axis=0,scale=2", DENSE),
    ("jax.orthogonal:column_axis=-2,scale=2,gain=2", CONV),
    ("jax.orthogonal:column_axis=2", TORCH_CONV),
    ("jax.delta_orthogonal:scale=-2", TORCH_CONV),
    ("torch.dirac:groups=2,gain=-3", TORCH_CONV),
    ("torch.sparse:sparsity=2/3", DENSE),
    ("torch.sparse:sparsity=0.07,gain=-3", DENSE),
    ("mirrored", Kernel((101, 301))),
    ("mirrored:layer=first,gain=2", Kernel((61, 201))),
    ("siren:layer=first", DENSE),
]


@pytest.mark.parametrize(("scheme", "kernel"), ENTRIES + OTHERS, ids=str)
def test_each_snippet_draws_the_schemes_distribution(scheme, kernel, run_in, assert_alike):
    description = describe(scheme, kernel)
    drawn = sample(scheme, kernel).transpose(kernel.keras_axes)
    for framework in FRAMEWORKS:
        torch = framework == "torch" and drawn.ndim > 1
        ours = np.moveaxis(drawn, (-1, -2), (0, 1)) if torch else drawn
        assert description.shape_in(framework) in (None, ours.shape)
        theirs = run_in(framework, description.code[framework], ours.shape)
        assert_alike(theirs, ours, description.recipe.weights)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("scheme", ["he_normal", "glorot_normal:gain=2", "he:mode=fan_out,gain=3"])
def test_code_for_a_rule_stays_right_for_another_shape(scheme, framework, run_in):
    code = snippets(Scheme.parse(scheme), Kernel((64, 64)))[framework]
    drawn = run_in(framework, code, (TORCH_CONV if framework == "torch" else CONV).shape)
    assert drawn.std() == pytest.approx(describe(scheme, CONV).recipe.weights.std, rel=0.015)


def test_a_depthwise_kernel_keeps_its_std_in_pytorchs_own_shape(run_in):
    code = describe("keras.lecun_uniform", "5x5x2000x1", kind="depthwise").code["torch"]
    assert run_in("torch", code, (2000, 1, 5, 5)).std() == pytest.approx(50_000**-0.5, rel=0.01)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("scheme", "std"), [("torch.default", 600**-0.5), ("he:bias_std=2", 2)])
def test_bias_snippets_draw_the_bias(scheme, std, framework, run_in):
    code = bias_snippets(Scheme.parse(scheme), DENSE)[framework]
    assert run_in(framework, code, (60_000,)).std() == pytest.approx(std, rel=0.015)


def test_a_scheme_without_a_bias_has_no_bias_snippets():
    assert bias_snippets(Scheme.parse("keras.default"), DENSE) == {}


def test_keras_he_normal_is_not_pytorchs_kaiming_normal():
    code = describe("keras.he_normal", "64x64").code
    assert code["keras"] == "keras.initializers.HeNormal()"
    assert code["jax"] == "jax.nn.initializers.he_normal()"
    assert "trunc_normal_" in code["torch"]
    assert "kaiming" not in code["torch"]


def test_a_square_kernel_does_not_blur_glorot_into_lecun():
    assert describe("jax.glorot_uniform", "64x64").code == {
        "keras": "keras.initializers.GlorotUniform()",
        "torch": "torch.nn.init.xavier_uniform_(weight)",
        "jax": "jax.nn.initializers.glorot_uniform()",
    }


def test_a_far_tail_has_no_equivalent_where_erf_would_run_out_of_float32():
    code = describe("torch.trunc_normal:a=6,b=7", "64x64").code
    assert code == {
        "keras": None,
        "torch": "torch.nn.init.trunc_normal_(weight, a=6.0, b=7.0)",
        "jax": None,
    }


def test_built_code_serves_as_a_real_layers_initializer():
    keras, jax, linen = map(pytest.importorskip, ("keras", "jax", "flax.linen"))
    code = describe("torch.dirac", "4x4x3").code
    x = np.random.default_rng(0).standard_normal((1, 5, 4), np.float32)
    initializer = eval(code["keras"], {"keras": keras})
    in_keras = keras.layers.Conv1D(4, 3, padding="same", kernel_initializer=initializer)
    in_flax = linen.Conv(4, (3,), kernel_init=eval(code["jax"], {"jax": jax}))
    np.testing.assert_allclose(in_keras(x), x)
    np.testing.assert_allclose(in_flax.init_with_output(jax.random.key(0), x)[0], x)


def test_a_keras_model_with_the_code_survives_saving_and_loading(tmp_path):
    keras = pytest.importorskip("keras")
    schemes = ["mirrored", "torch.dirac", "delta_orthogonal", "jax.orthogonal:column_axis=1"]
    schemes += ["torch.trunc_normal:a=0", "siren"]

    def initializer(scheme, shape):
        return eval(describe(scheme, shape, layout="keras").code["keras"], {"keras": keras})

    layers = [
        keras.layers.Conv1D(4, 3, kernel_initializer=initializer(s, "3x4x4")) for s in schemes
    ]
    layers.append(keras.layers.Dense(4, kernel_initializer=initializer("sparse:0.5", "4x4")))
    model = keras.Sequential([keras.Input((16, 4)), *layers])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for layer, before in zip(loaded.layers, layers, strict=True):
        np.testing.assert_array_equal(layer.kernel, before.kernel)
        # Keras's own classes, so that another program can load it too.
        assert type(layer.kernel_initializer).__module__.startswith("keras.")
