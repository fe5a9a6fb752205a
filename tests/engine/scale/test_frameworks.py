"""Every width is compiled anew, so these hold one width against a closed form.

The model is a head on a linear layer, times a half, and its loss is the sum of its outputs. So one
step of SGD takes rate / 2 · (the sum of the batch's hidden rows) off each column of the head.
"""

import numpy as np
import pytest

from initx.engine.models.adapter import Setup, learner_of
from initx.engine.models.common.practice import Schedule

jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")

RATE = 0.01
X, FIRST, HEAD = (
    np.random.default_rng(0).standard_normal(shape, np.float32)
    for shape in ((3, 4), (4, 5), (5, 2))
)


def by_labels():
    """Only the head learns, and only if the labels get the tree that the library's users give."""

    def labels(params):
        first = params["first"] if hasattr(params, "keys") else params.first
        return jax.tree.map(lambda leaf: "head" if leaf is not first else "first", params)

    return optax.multi_transform({"head": optax.sgd(RATE), "first": optax.set_to_zero()}, labels)


def linen():
    nn = pytest.importorskip("flax.linen")

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            first, head = self.param("first", lambda _: FIRST), self.param("head", lambda _: HEAD)
            return (x @ first @ head / 2 + 1).sum()

    return Model(), X, by_labels()


def nnx():
    nnx = pytest.importorskip("flax.nnx")

    class Model(nnx.Module):
        def __init__(self):
            self.first, self.head = (nnx.Param(jax.device_put(x)) for x in (FIRST, HEAD))

        def __call__(self, x):
            return (x @ self.first[...] @ self.head[...] / 2 + 1).sum()

    return Model(), X, by_labels()


def equinox():
    eqx = pytest.importorskip("equinox")

    class Model(eqx.Module):
        first: jax.Array
        head: jax.Array

        def __call__(self, x):
            return {"loss": len(X) * (x @ self.first @ self.head / 2 + 1).sum()}

    return Model(*jax.device_put((FIRST, HEAD))), X, by_labels()


def keras():
    keras = pytest.importorskip("keras")
    first, head = (
        keras.layers.Dense(w.shape[1], use_bias=False, kernel_initializer=lambda *_, w=w, **__: w)
        for w in (FIRST, HEAD)
    )
    first.trainable, inputs = False, keras.Input((4,))
    model = keras.Model(inputs, keras.ops.sum(head(first(inputs)) / 2 + 1))
    return model, X, keras.optimizers.SGD(RATE)


@pytest.mark.parametrize("build", [linen, nnx, equinox, keras])
def test_the_users_own_optimizer_moves_the_head_as_the_closed_form_says(build):
    first, head = learner_of(*build(), Setup()).read(1, Schedule(1, "adam", 1.0))
    hidden = X @ FIRST
    change = hidden @ hidden.sum(0) * RATE / 2
    expected = [np.sqrt(np.mean(x**2)) for x in (hidden @ HEAD, change, change)]
    assert [head.size, head.update, head.own_update] == pytest.approx(expected, rel=1e-3)
    assert (head.fan_in, head.fan_out, head.multiplier, first.step) == (5, 2, 0.5, None)


def test_attention_has_its_logits_and_the_constant_before_its_softmax():
    nn = pytest.importorskip("flax.linen")

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            q, k = (x @ self.param(name, lambda _: FIRST) for name in "qk")
            return jax.nn.softmax(q / 4 @ k.T / 2) @ x

    q, _, logits, *_ = learner_of(Model(), X, None, Setup()).read(1, Schedule(1, "adam", RATE))
    scores = X @ FIRST @ (X @ FIRST).T / 8
    assert logits.size == pytest.approx(np.sqrt(scores.var(-1).mean()), rel=1e-4)
    assert (logits.fan_in, logits.multiplier, q.attends, q.multiplier) == (5, 1 / 8, True, None)
    assert 0 < q.own_update <= RATE * np.abs(X).sum(-1).max()
