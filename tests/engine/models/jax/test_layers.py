"""What is read from a jaxpr. None of this compiles anything."""

import math

import numpy as np
import pytest

import initx
from initx.engine.models.adapter import Setup, subject_of

jax, eqx = pytest.importorskip("jax"), pytest.importorskip("equinox")
jnp = jax.numpy
from initx.engine.models.jax.recording import flattening  # noqa: E402
from initx.engine.models.jax.versions import require_known  # noqa: E402

ROWS = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)


class Function(eqx.Module):
    function: object = eqx.field(static=True)
    w: dict

    def __call__(self, x, key=None):
        return self.function(self.w, x, key)


def program(function, batch=ROWS, **shapes):
    weights = {name: np.full(shape, 0.25, np.float32) for name, shape in shapes.items()}
    return subject_of(Function(function, weights), batch, Setup()).program


def layers(function, batch=ROWS, **shapes):
    return [site.layer for site in program(function, batch, **shapes).sites[1:]]


@pytest.mark.parametrize(
    ("function", "name", "gain"),
    [
        (jax.nn.relu, "relu", math.sqrt(2)),
        (lambda x: jnp.maximum(x, 0), "activation", math.sqrt(2)),
        (lambda x: jax.nn.leaky_relu(x, 0.5), "leaky_relu", math.sqrt(2 / 1.25)),
        (lambda x: jax.nn.relu(x) ** 2, "activation", math.sqrt(2 / 3)),
        (lambda x: 2 * jax.nn.relu(x), "activation", math.sqrt(2) / 2),
        (jax.nn.selu, "selu", 1),
        (jax.nn.gelu, "gelu", 1.5335),
        (lambda x: x * jax.nn.sigmoid(x), "activation", 1.6765),
    ],
)
def test_an_activation_is_one_layer_however_it_is_written(function, name, gain):
    _, middle, _ = layers(lambda w, x, _: function(x @ w["a"]) @ w["b"], a=(6, 5), b=(5, 3))
    assert (middle.name, middle.activation.name) == (f"{name}(w.a)", name)
    assert middle.activation.gain == pytest.approx(gain, rel=1e-3)


def test_a_learned_slope_is_part_of_its_activation():
    def prelu(w, x, _):
        return jnp.where(x >= 0, x, w["slope"] * x)

    (layer,) = layers(prelu, slope=(6,))
    assert not layer.uses and layer.activation.gain == pytest.approx(math.sqrt(2 / (1 + 0.25**2)))


def test_the_sums_inside_a_norm_are_no_residual_sums():
    def block(w, x, key):
        h = jax.nn.relu(x @ w["a"])
        h = (h - h.mean()) / jnp.sqrt((h**2).mean() + 1e-6) * w["scale"] + w["bias"]
        return x + eqx.nn.Dropout(0.25)(h, key=key)

    found = layers(block, a=(6, 6), scale=(6,), bias=(6,))
    assert [layer.kind for layer in found] == [
        (True, None, False, False),
        (False, "relu", False, False),
        (False, None, True, False),
        (False, None, False, True),
    ]
    assert [use.role for use in found[2].uses] == ["scale", "shift"]
    assert (found[2].dropout, found[3].parents) == (0.25, {0, 3})


def test_a_softmax_at_the_end_gives_way_to_its_logits_and_returned_attention_does_not():
    def classify(w, x, _):
        attention = jax.nn.softmax(x @ w["a"])
        return attention, jax.nn.softmax(attention @ w["b"])

    read = program(classify, a=(6, 5), b=(5, 3))
    assert [site.layer.name for site in read.sites] == ["input", "w.a", "softmax(w.a)", "w.b"]
    assert (read.objective.logits[0], read.logits.layer, read.logits.guessed) == (1, 3, False)


@pytest.mark.parametrize("custom", [False, True])
def test_a_softmax_is_seen_with_and_without_its_custom_derivative(custom):
    with jax.softmax_custom_jvp(custom):
        read = program(lambda w, x, _: jax.nn.softmax(x @ w["a"]) @ w["b"], a=(6, 5), b=(5, 3))
    assert [bool(site.scores) for site in read.sites] == [False, False, True, False]


@pytest.mark.parametrize(
    ("module", "name", "changed"),
    [
        (jax.nn, "softmax", lambda x: jax.lax.while_loop(lambda _: False, lambda y: y, x)),
        (flattening, "_CALLS", {"jit"}),
        (flattening, "scanned", lambda params, operands: params["something new"]),
    ],
)
def test_a_jax_whose_operations_are_unknown_gets_one_line_and_no_pass(
    monkeypatch, module, name, changed
):
    monkeypatch.setattr(module, name, changed)
    require_known.cache_clear()
    with pytest.raises(
        initx.InputError, match=f"does not know the operations of JAX {jax.__version__}"
    ):
        program(lambda w, x, _: x @ w["a"], a=(6, 5))


@pytest.mark.parametrize(
    ("product", "shape", "fans"),
    [
        (lambda w, x: jnp.einsum("i,ihd->hd", x, w), (6, 2, 5), (6, 10)),
        (lambda w, x: jnp.einsum("hd,hdo->o", x.reshape(2, 3), w), (2, 3, 7), (6, 7)),
        (lambda w, x: jnp.einsum("ei,eio->eo", x.reshape(2, 3), w), (2, 3, 7), (3, 7)),
        (lambda w, x: w @ x, (5, 6), (6, 5)),
        (lambda w, x: x @ w.T, (5, 6), (6, 5)),
        (lambda w, x: jax.lax.conv(x.reshape(1, 2, 3), w, [1], "SAME"), (5, 2, 3), (6, 15)),
    ],
)
def test_fans_come_from_the_operation_and_not_from_the_shape(product, shape, fans):
    from initx.engine.models.jax.measure import kernels_of

    read = program(lambda w, x, _: product(w["k"], x), k=shape)
    (kernel,), (use,) = kernels_of(read).values(), read.sites[1].layer.uses
    assert (kernel.shape, kernel.fan_in, kernel.fan_out, use.fan_in) == (shape, *fans, fans[0])


@pytest.mark.parametrize(
    "stack",
    [
        lambda w, x: jax.lax.scan(lambda h, k: (h @ k, None), x, w)[0],
        lambda w, x: jax.lax.scan(jax.checkpoint(lambda h, k: (h @ k, None)), x, w)[0],
        lambda w, x: jax.lax.fori_loop(0, 3, lambda i, h: h @ w[i], x),
        lambda w, x: x @ w[0] @ w[1] @ w[2],
    ],
    ids=["scan", "remat", "fori_loop", "by hand"],
)
def test_a_stack_is_read_block_by_block(stack):
    found = layers(lambda w, x, _: stack(w["k"], x), k=(3, 6, 6))
    assert [(x.name, x.parents) for x in found] == [(f"w.k[{n}]", {n}) for n in range(3)]


@pytest.mark.parametrize(
    ("inputs", "options", "words"),
    [
        (None, {}, "needs inputs"),
        ("text", {}, "must be a NumPy or JAX array"),
        (np.array([["a"]]), {}, "must hold numbers"),
        (np.full((2, 6), np.nan), {}, "nan"),
        (ROWS[:, :5], {}, r"your code failed in the forward pass on input 4×5 .*test_layers.py"),
        (ROWS, {"device": "abacus"}, "not available"),
    ],
)
def test_bad_input_gets_one_line(inputs, options, words):
    model = Function(lambda w, x, _: x @ w["a"], {"a": np.ones((6, 2), np.float32)})
    with pytest.raises(initx.InputError, match=words) as raised:
        initx.check(model, inputs, **options)
    assert "\n" not in str(raised.value)
