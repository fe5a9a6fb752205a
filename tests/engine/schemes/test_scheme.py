import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from initx.engine.errors import InputError
from initx.engine.kernel import Kernel
from initx.engine.schemes.catalogue import FRAMEWORKS
from initx.engine.schemes.scheme import Scheme, starting_points

SPELLINGS = {
    "keras.he_normal": [
        "he_normal",
        "HeNormal",
        " He-Normal ",
        "'he_normal'",
        "he_normal:",
        "tf.keras.initializers.HeNormal(seed=42)",
        "keras.HeNormal(42)",
        "he_normal:seed_offset=4",
        "kernel_initializer='he_normal',",
        'kernel_initializer="he_normal"),  # for ReLU (see above)',
        '"kernel_initializer": "he_normal",',
        "init = keras.initializers.HeNormal();",
        "layers.Dense(64, activation='relu', kernel_initializer='he_normal'),",
        "x = Conv2D(64, (3, 3), bias_initializer='zeros', kernel_initializer = 'he_normal')(x)",
        "model.add(Dense(64, kernel_initializer=keras.initializers.HeNormal(seed=0)))",
        'padding="same", kernel_initializer="he_normal", use_bias=False)(x)',
        "values = keras.initializers.get('he_normal')(shape=(2, 2))",
        "he-normal(seed=1)",
    ],
    "keras.random_normal:stddev=0.01": [
        "naive-small",
        "naive_small",
        "normal:std=0.01",
        "normal: STD = 1e-2",
        "RandomNormal(0, 0.01)",
        "kernel_initializer='normal:mean=0,std=0.01', name='a')",
        "W = np.random.normal(scale=0.01, size=(784, 256))",
        "keras.initializers.RandomNormal(mean=0., stddev=1/100, seed=None)",
    ],
    "keras.he_normal:input_axes=[0],output_axes=[1,2]": [
        "keras.HeNormal(input_axes=[0], output_axes=[1, 2])",
        "keras.HeNormal(None, (0,), (1, 2))",
        "he_normal:output_axes=[1,2],input_axes=0",
    ],
    "keras.variance_scaling:scale=2,distribution=untruncated_normal": [
        "he",
        "VarianceScaling(2.0, “fan_in”, “untruncated_normal”)",
    ],
    "torch.kaiming_uniform:a=2": [
        "kaiming_uniform_:a=2",
        "pytorch.KaimingUniform(2)",
        "torch.nn.init.kaiming_uniform_(self.fc.weight, a=math.sqrt(4))",
        "nn.init.kaiming_uniform_(torch.empty(3, 5), 2, 'fan_in', 'leaky_relu', generator=g)",
        "init.kaiming_uniform_(tensor=w, a=2)",
    ],
    "torch.normal:std=0.02": [
        "nn.init.normal_(w, std=0.08/math.sqrt(2*8))",
        "normal_(layer.weight, std=.02)",
        "m.weight.data.normal_(0, 0.02)",
        "self.layers[0].weight[:, 1:].normal_(mean=0.0, std=2e-2)  # as in GPT-2",
        "torch.nn.init.normal_(\n    w,  # the head\n    std=0.02,\n)",
        "for p in model.parameters(): nn.init.normal_(p, std=min(0.02, math.pow(4, -0.5)))",
        "model.apply(lambda m: nn.init.normal_(m.weight, std=0.02))",
        "init_fn = functools.partial(nn.init.normal_, std=0.02)",
        "self.w = nn.Parameter(torch.empty(3, 4).normal_(std=0.02).to(device))",
    ],
    "torch.uniform:a=-0.5,b=0.5": ["w.uniform_(-1 / 4**0.5, to=0.5)", "uniform_(w, -.5, .5)"],
    "torch.trunc_normal:std=0.02": ["timm.layers.trunc_normal_(m.weight, std=.02)"],
    "torch.normal:gain=0.02": [
        "self.pos_embed = nn.Parameter(torch.randn(1, n + 1, dim) * .02)",
        "nn.Parameter(math.sqrt(4) * torch.randn(64, 64) / 100, requires_grad=True)",
    ],
    "keras.random_normal:stddev=1,gain=0.5": ["W = np.random.randn(8, n) * np.sqrt(2 / 8)"],
    "torch.constant:val=0.01": ["m.bias.data.fill_(0.01)"],
    "torch.ones:gain=2": ["torch.ones(gain=2)", "gamma = nn.Parameter(2 * torch.ones(dim, **dd))"],
    "torch.zeros": ["m.bias.data.zero_()"],
    "torch.xavier_normal:gain=0.75": [
        "xavier_normal_(w, gain=0.45 * calculate_gain('tanh'))",
        "xavier_normal:gain=3/4",
        "nn.init.xavier_normal_(w, gain=nn.init.calculate_gain('selu'))",
        "torch.xavier_normal(calculate_gain(nonlinearity='selu'))",
    ],
    "jax.normal:stddev=0.02": [
        "flax.normal:std=0.02",
        "nn.initializers.normal(0.02)",
        "nnx.initializers.normal(0.02)",
        "kernel_init=initializers.normal(0.02),",
        "kernel_init: Initializer = nn.initializers.normal(0.02)",
        "jax.nn.initializers.normal(0.02, jnp.bfloat16)",
        "kernel_init=normal(0.02), bias_init=constant(0.0)",
        "kernel_init=nn.with_partitioning(nn.initializers.normal(0.02), (None, 'model')),",
        "pos = self.param('pos', nn.initializers.normal(stddev=0.02), (1, n, d))",
    ],
    "jax.truncated_normal:stddev=0.5,lower=-1,upper=3": [
        "jax.truncated_normal(0.5, jnp.float32, −1, 3)"
    ],
    "jax.glorot_uniform": ["flax.linen.initializers.xavier_uniform()"],
    "jax.zeros": ["flax.zeros_init()"],
    "jax.delta_orthogonal": ["delta_orthogonal"],
    "flax.default": ["jax.default"],
}


@pytest.mark.parametrize(("resolved", "texts"), SPELLINGS.items())
def test_spellings_resolve_to_one_scheme(resolved, texts):
    assert {text: Scheme.parse(text).resolved for text in texts} == dict.fromkeys(texts, resolved)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("he_nromal", "did you mean he_normal"),
        ("lecun", "did you mean lecun_normal or lecun_uniform"),
        ("qqq", "initx list"),
        ("kerass.he_normal", "unknown framework 'kerass'; did you mean keras"),
        ("torch.he_normal", "use torch.kaiming_normal, keras.he_normal or jax.he_normal"),
        ("keras.xavier_uniform", "use keras.glorot_uniform"),
        ("keras.STFT(side='imag')", "fixed filter bank"),
        ("normal:sigma=1", "takes mean, stddev, gain, bias_std and seed_offset"),
        ("normal:std=1,stddev=2", "stddev twice"),
        ("normal(0, mean=1)", "mean twice"),
        ("normal:std=0,02", "point for decimals"),
        ("normal(0,02)", "ambiguous"),
        ("nn.init.normal_(w, 0, 0,02)", "ambiguous"),
        ("w.normal_(mean, 0.02)", "a value in place of 'mean'"),
        ("normal_(w, std=0.02/math.sqrt(2 * config.n_layer))", "in place of 'config.n_layer'"),
        ("w.normal_(0, 1).mul_(0.02)", "changes the tensor twice"),
        ("w.uniform_(1, 16).log()", "changes the tensor twice"),
        ("torch.rand(4, 4) * 2 - 1", "does more than draw and multiply"),
        ("1 / torch.randn(4, 4)", "does more than draw and multiply"),
        ("torch.randn(4, 4) ** 2", "does more than draw and multiply"),
        ("torch.randn(4, 4) / math.sqrt(dim)", "a value in place of 'dim'"),
        ("torch.abs(torch.randn(4, 4))", "unknown scheme 'torch.abs'"),
        ("Dense(4, bias_initializer='zeros')", "names no initializer for its weights"),
        ("kernel_init=self.kernel_init,", "is a variable"),
        ("hk.initializers.TruncatedNormal(0.02)", "no initializer that initx knows"),
        ("init.lecun_normal_(w)", "torch has no"),  # that of transformers is not cut, as timm's is
        ("normal:std=-1", "at least 0"),
        ("normal:std=nan", "finite number"),
        ("normal:std=__import__('os').getpid()", "finite number"),
        ("normal:0.02", "would set keras.random_normal's mean"),
        ("jax.normal(0, 0.02)", "takes its dtype where it got '0.02'"),
        ("jax.normal(dtype=jnp.complex64)", "dtype"),
        ("torch.kaiming_normal:fan_out", "a must be a finite number"),
        ("torch.kaiming_normal('relu')", "a must be a finite number"),
        ("torch.eye(w, 2)", "too many unnamed arguments"),
        ("he_normal:seed=3", "seed_offset"),
        ("he_normal:2", "it takes input_axes"),
        ("variance_scaling:mode=fan_geo_avg", "must be fan_in, fan_out or fan_avg"),
        ("jax.he_normal:in_axis=", "whole number"),
        ("torch.sparse", "needs sparsity, as in torch.sparse:sparsity=0.1"),
        ("jax.variance_scaling", "needs scale, mode and distribution"),
        ("variance_scaling:scale=0", "above 0"),
        ("", "not of the form"),
        ("he_normal(", "not of the form"),
    ],
)
def test_a_wrong_scheme_is_told_the_cause(text, message):
    with pytest.raises(InputError) as refusal:
        Scheme.parse(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "shape", "reason"),
    [
        ("identity", (3, 3, 4, 4), "exactly 2 axes"),
        ("torch.dirac:groups=3", (3, 4, 4), "3 groups do not divide"),
        ("delta_orthogonal", (3, 8, 4), "as many outputs as inputs"),
        ("jax.he_normal:in_axis=2", (4, 4), "no axis 2"),
        ("uniform:minval=1,maxval=0", (4, 4), "lower bound, 1, is above"),
        ("normal:std=1e300,gain=1e300", (4, 4), "too large for float64"),
    ],
)
def test_a_scheme_that_cannot_fill_a_kernel_says_why(text, shape, reason):
    with pytest.raises(InputError, match=f"cannot fill .* kernel: .*{reason}"):
        Scheme.parse(text).recipe(Kernel(shape))


@pytest.mark.parametrize(
    ("text", "std", "limit"),
    [
        ("lecun_normal_(module.weight)", 0.1, 0.2 / 0.87962566),
        ("variance_scaling_(w, 4.0, mode='fan_out')", 0.4, None),
        ("timm.layers.trunc_normal_tf_(w, std=.02)", 0.02 * 0.87962566, 0.04),
    ],
)
def test_timms_own_initializers_read_a_shape_as_pytorch_does(text, std, limit):
    scheme = Scheme.parse(Scheme.parse(text).resolved)
    weights = scheme.recipe(Kernel((25, 100), scheme.layout)).weights
    assert (weights.std, weights.limit) == pytest.approx((std, limit))


def test_gain_multiplies_the_weights_and_leaves_the_bias_alone():
    recipe = Scheme.parse("torch.default:gain=3").recipe(Kernel((100, 7)))
    assert recipe.weights.bounds == pytest.approx((-0.3, 0.3))
    assert recipe.bias.bounds == pytest.approx((-0.1, 0.1))


def test_bias_std_replaces_a_default_bias():
    bias = Scheme.parse("torch.default:bias_std=0.5").recipe(Kernel((100, 7))).bias
    assert (bias.name, bias.std) == ("normal", 0.5)


def test_a_label_leaves_out_the_seed_offset():
    scheme = Scheme.parse("naive-large:seed_offset=1")
    assert (scheme.label, scheme.seed_offset) == ("naive-large", 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kaiming_uniform:a=2.236", "a sixth of He's"),
        ("kaiming_normal:a=0.2", "a leaky ReLU of slope 0.2"),
        ("kaiming_normal:nonlinearity=relu,mode=fan_out", "2/fan_out, the choice for ReLU"),
        ("glorot_uniform:gain=2**0.5", "the choice for ReLU"),
        ("he:gain=2", "multiplies the variance by 4"),
        ("naive-small:gain=10", "a fan-in near 200"),
        ("torch.trunc_normal:std=0.02", "too far to matter"),
        ("jax.delta_orthogonal:scale=3", "size by 3"),
        ("torch.constant:val=0", "neither signal nor gradient"),
        ("he:seed_offset=2", "He et al."),
    ],
)
def test_a_note_follows_the_arguments(text, words):
    assert words in Scheme.parse(text).note


STARTS = [scheme for framework in FRAMEWORKS for scheme in starting_points(framework)]


@pytest.mark.parametrize("scheme", STARTS, ids=str)
def test_every_entry_reads_back_from_its_own_text_and_has_a_note(scheme):
    changed = scheme.having(gain=math.pi, seed_offset=2)
    assert Scheme.parse(str(changed)) == changed
    assert Scheme.parse(changed.resolved).arguments == changed.arguments | {"seed_offset": 0}
    assert len(scheme.note) > 40


PIECES = [*"()[],:=.'- \x1b", "he", "torch", "jax", "normal", "gain", "std", "1", "in_axis", "w"]
PIECES += [*"_#*", "init=", "randn", "Parameter", "partial"]


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from([*PIECES, "calculate_gain"])).map("".join))
def test_any_text_is_a_scheme_or_one_printable_line(text):
    try:
        scheme = Scheme.parse(text)
    except InputError as error:
        assert str(error).isprintable()
    else:
        assert Scheme.parse(scheme.label).resolved == scheme.resolved
