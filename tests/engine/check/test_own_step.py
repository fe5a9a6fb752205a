"""`check` with the user's data, loss and optimizer."""

import copy
import re

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
from models import mistakes  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as fn  # noqa: E402

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 16, 8)).astype("float32")
Y = X[..., :3].argmax(-1)
ARRAYS = list(zip(X, Y, strict=True))
BATCHES = [(torch.tensor(x), torch.tensor(y)) for x, y in ARRAYS]


def mlp(depth=1):
    hidden = (x for _ in range(depth) for x in (nn.Linear(32, 32), nn.ReLU()))
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), *hidden, nn.Linear(32, 3))


def alarms(report):
    return [(x.code, x.name) for x in report.runs[0].findings if x.severity != "note"]


def test_a_copy_trains_as_the_users_own_loop_would_and_nothing_of_theirs_changes():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    before, state = copy.deepcopy(model), torch.get_rng_state()
    step = {"data": iter(BATCHES), "loss": fn.cross_entropy, "optimizer": optimizer}
    report = initx.check(model, steps=11, **step)
    assert not optimizer.state and torch.equal(state, torch.get_rng_state())
    assert all(map(torch.equal, model.parameters(), before.parameters()))
    losses = []
    for x, y in (BATCHES[:9] * 2)[:11]:  # the last three are held out
        optimizer.zero_grad()
        (loss := fn.cross_entropy(model(x), y)).backward()
        optimizer.step()
        losses.append(loss.item())
    held_out = np.mean([fn.cross_entropy(model(x), y).item() for x, y in BATCHES[9:]])
    assert report.loss["value"] == pytest.approx(losses[0])
    assert report.training["losses"] == pytest.approx(losses)
    assert report.training["held_out"] == pytest.approx(held_out)
    assert (report.training["optimizer"], report.training["lr"]) == ("SGD", 0.1)


def test_a_fix_says_what_it_was_trained_on():
    model = mlp(depth=10)
    assert "of Adam on made-up labels" in initx.check(model, BATCHES[0][0]).fix.reason
    assert (
        "of Adam on one batch" in initx.check(model, BATCHES[0], loss=fn.cross_entropy).fix.reason
    )
    step = {
        "data": BATCHES,
        "loss": fn.cross_entropy,
        "optimizer": torch.optim.RMSprop(model.parameters(), 1e-3),
    }
    assert "of RMSprop on fresh batches, the held-out loss" in initx.check(model, **step).fix.reason


def test_a_builder_may_return_the_whole_step_and_an_optimizer_that_misses_a_layer_is_named():
    def build():
        model = mlp()
        optimizer = torch.optim.Adam(model[2:].parameters())
        return {"model": model, "data": BATCHES, "loss": fn.cross_entropy, "optimizer": optimizer}

    assert alarms(initx.check(build)) == [("not_moving", "0.weight")]


def test_a_model_in_eval_mode_is_not_switched_without_a_word():
    model = mlp().eval()
    assert "came in eval mode" in initx.check(model, X[0]).notes[0]
    assert not initx.check(model, X[0], mode="eval").notes
    assert not initx.check(model.train(), X[0]).notes


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"data": []}, "holds no batch"),
        ({"data": 3}, "iterable of batches"),
        ({"data": BATCHES, "inputs": X[0]}, "not both"),
        ({"data": BATCHES, "loss": "cross_entropy"}, "must be a function"),
        ({"data": BATCHES[0], "loss": fn.cross_entropy}, "(inputs, targets)"),
        ({"data": BATCHES}, "give a loss"),
        ({"data": BATCHES, "loss": fn.cross_entropy, "input_shape": "4x8"}, "neither data nor"),
        ({"data": BATCHES, "loss": fn.cross_entropy, "optimizer": "adam"}, "torch.optim"),
        ({"data": (1 / 0 for _ in "a")}, "as the data was read"),
    ],
)
def test_a_step_that_cannot_be_used_is_refused_with_its_cause(step, said):
    with pytest.raises(initx.InputError, match=re.escape(said)):
        initx.check(mlp(), **step)


@pytest.mark.parametrize("case", mistakes.CASES)
def test_a_mistake_gets_an_alarm_at_its_culprit_and_no_error_once_mended(case):
    build, culprit, _ = mistakes.CASES[case]
    broken, mended = (initx.check(lambda x=x: build(x), fix=False) for x in (True, False))
    assert any(re.search(culprit, name) for _, name in set(alarms(broken)) - set(alarms(mended)))
    assert mended.ok, mended


def test_flax_trains_with_optax_as_a_loop_by_hand_does():
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(8, 16, rngs=rngs), nnx.relu, nnx.Linear(16, 3, rngs=rngs))

    def loss(logits, labels):
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    report = initx.check(model, data=BATCHES, loss=loss, optimizer=optax.sgd(0.1), steps=2)
    assert not alarms(report)
    first, gradients = nnx.value_and_grad(lambda model: loss(model(X[0]), Y[0]))(model)
    nnx.update(model, jax.tree.map(lambda p, g: p - 0.1 * g, nnx.state(model), gradients))
    assert report.training["losses"] == pytest.approx(
        [float(first), float(loss(model(X[1]), Y[1]))], rel=1e-5
    )
    twice = initx.check(nnx.Sequential(model, nnx.softmax), data=ARRAYS, loss=loss, fix=False)
    assert "loss_mismatch" in dict(alarms(twice))
    column = nnx.Linear(8, 1, rngs=rngs)
    crossed = initx.check(column, (X[0], X[0, :, 0]), loss=lambda out, y: ((out - y) ** 2).mean())
    assert "broadcasts" in crossed.runs[0].findings[0].message


@pytest.mark.parametrize(
    ("units", "activation", "loss", "from_logits", "sound"),
    [
        (3, "softmax", "SparseCategoricalCrossentropy", False, True),
        (3, "softmax", "SparseCategoricalCrossentropy", True, False),
        (3, None, "SparseCategoricalCrossentropy", True, True),
        (1, "sigmoid", "BinaryCrossentropy", False, True),
        (1, "sigmoid", "BinaryCrossentropy", True, False),
        (1, None, "BinaryCrossentropy", False, False),
    ],
)
def test_a_compiled_keras_model_brings_its_loss_and_optimizer(
    units, activation, loss, from_logits, sound
):
    keras = pytest.importorskip("keras")
    head = keras.layers.Dense(units, activation, kernel_regularizer="l2")
    model = keras.Sequential([keras.Input((8,)), head])
    model.compile(keras.optimizers.SGD(0.1), getattr(keras.losses, loss)(from_logits=from_logits))
    data = [(x, y % max(2, units)) for x, y in ARRAYS]
    report = initx.check(model, data=data, steps=2, fix=False)
    assert ("loss_mismatch" not in dict(alarms(report))) == sound, report
    assert int(model.optimizer.iterations.value) == 0
    if sound:
        model.train_on_batch(*data[0])
        model.reset_metrics()
        assert report.training["losses"][1] == pytest.approx(
            model.test_on_batch(*data[1]), rel=1e-4
        )


def test_an_optimizer_of_lazy_layers_holds_them():
    model = nn.Sequential(nn.LazyLinear(16), nn.ReLU(), nn.LazyLinear(3))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    report = initx.check(model, data=BATCHES, loss=fn.cross_entropy, optimizer=optimizer, steps=2)
    assert not alarms(report) and all(p["update_ratio"] > 0 for p in report.parameters)
