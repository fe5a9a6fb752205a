"""The race in Keras, Flax and Equinox. Each model's start is far too small to learn from."""

import numpy as np
import pytest

import initx

jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=(8, 32))
X = np.float32(RNG.normal(size=(3, 16))[Y] + RNG.normal(size=(8, 32, 16)) / 2)
BATCHES = list(zip(X, Y, strict=True))
SHAPES = (16, 16), (16, 16), (16, 3)
KERNELS = [np.float32(RNG.normal(0, 0.003, shape)) for shape in SHAPES]


def loss(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def by_hand(kernels, steps):
    """The losses under SGD at 0.1."""

    def of(kernels, x, y):
        return loss(jax.nn.relu(jax.nn.relu(x @ kernels[0]) @ kernels[1]) @ kernels[2], y)

    step = jax.jit(jax.value_and_grad(of))
    for x, y in (BATCHES[:6] * steps)[:steps]:
        value, gradients = step(kernels, x, y)
        kernels = [w - 0.1 * np.asarray(g) for w, g in zip(kernels, gradients, strict=True)]
        yield float(value)


def in_linen():
    nn = pytest.importorskip("flax.linen")
    layers = [x for _, size in SHAPES for x in (nn.Dense(size, use_bias=False), nn.relu)][:-1]
    params = {f"layers_{2 * n}": {"kernel": w} for n, w in enumerate(KERNELS)}
    model = nn.Sequential(layers).bind({"params": params})
    return model, lambda model: jax.tree.leaves(model.variables)


def in_equinox():
    eqx = pytest.importorskip("equinox")
    model = eqx.nn.MLP(16, 3, 16, 2, use_bias=False, use_final_bias=False, key=jax.random.key(0))
    weights = [jax.device_put(w.T) for w in KERNELS]
    model = eqx.tree_at(lambda m: [x.weight for x in m.layers], model, weights)
    return model, lambda model: [x.weight.T for x in model.layers]


def in_keras():
    keras = pytest.importorskip("keras")
    blank = {"use_bias": False, "kernel_initializer": "zeros"}
    layers = [keras.layers.Dense(n, "relu" if n > 3 else None, **blank) for _, n in SHAPES]
    (model := keras.Sequential([keras.Input((16,)), *layers])).set_weights(KERNELS)
    return model, lambda model: model.get_weights()


@pytest.mark.parametrize("built", [in_linen, in_equinox, in_keras])
def test_both_starts_train_as_a_loop_by_hand_does_and_the_winner_is_the_fix(built):
    model, kernels_of = built()
    sgd = pytest.importorskip("keras").optimizers.SGD if built is in_keras else optax.sgd
    step = {"data": BATCHES, "loss": loss, "optimizer": sgd(0.1)}
    report = initx.check(model, init="isometric", steps=20, **step)
    winner, own = report.race.starts
    assert "slow_start" in str(report) and report.fix.code == winner.code
    assert own.losses == pytest.approx(list(by_hand(KERNELS, 20)), rel=1e-4)
    np.testing.assert_equal(list(map(np.asarray, kernels_of(model))), KERNELS)
    np.random.seed(1)
    exec(winner.code, names := {"model": model})
    mended = list(by_hand(list(map(np.asarray, kernels_of(names["model"]))), 20))
    assert winner.losses == pytest.approx(mended, rel=1e-3) and mended[-1] < own.losses[-1] / 2


def test_nnx_races_without_an_optimizer():
    nnx = pytest.importorskip("flax.nnx")
    blank = {"kernel_init": nnx.initializers.zeros, "rngs": nnx.Rngs(0)}
    layers = [nnx.Linear(*shape, **blank) for shape in SHAPES]
    model = nnx.Sequential(layers[0], nnx.relu, layers[1], nnx.relu, layers[2])
    winner, own = initx.check(model, data=BATCHES, loss=loss, init="gain", steps=30).race.starts
    assert own.loss == pytest.approx(np.log(3), rel=0.03) and winner.loss < 0.3
