"""Training against PyTorch's, from the same weights and on the same batches."""

from itertools import count, islice

import numpy as np
import pytest

import initx
from initx.engine.experiments.experiment import Experiment
from initx.engine.simulation.draws import stream
from initx.engine.training.attempts import attempt, take_step
from initx.engine.training.model import Classifier
from initx.engine.training.optimizers import Adam
from initx.engine.training.tasks import Clusters

STEPS, CLASSES, RATES = 20, 3, (0.003, 0.02)


def losses_in_pytorch(settings, batches, optimizer, rate):
    """For weights of std 0.3 and biases of std 0.1, drawn here from the seed."""
    torch = pytest.importorskip("torch")
    from torch_network import layer_outputs

    weights, biases, masks = np.random.default_rng(1), stream(1, "bias"), stream(1, "dropout")
    held, kept = {}, 1 - settings["dropout"]

    def forward(x):
        order = count()

        def parameter(rng, shape, std):
            if (key := next(order)) not in held:
                held[key] = torch.tensor(rng.normal(0, std, shape), requires_grad=True)
            return held[key]

        *_, h = layer_outputs(
            settings,
            torch.tensor(x),
            lambda shape: (parameter(weights, shape, 0.3), parameter(biases, shape[-1], 0.1)),
            lambda h: h * torch.tensor(masks.random(h.shape) < kept) / kept,
            lambda: parameter(np.random.default_rng(0), (), 0),
        )
        width = h.shape[-1]
        head = parameter(stream(1, "head"), (width, CLASSES), width**-0.5)
        return h.reshape(len(h), -1, width).mean(1) @ head

    losses, steps = [], None
    for x, labels in batches:
        loss = torch.nn.functional.cross_entropy(forward(x), torch.tensor(labels))
        kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[optimizer]
        steps = steps or kind(held.values(), lr=rate)
        steps.zero_grad()
        loss.backward()
        steps.step()
        losses.append(loss.item())
    return losses


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "5x8"},
        {"kernel": "5x8", "norm": "batch", "activation": "tanh", "dropout": 0.2},
        {"kernel": "5x8", "norm": "layer", "norm_position": "post", "residual": "scaled"},
        {"width": 8, "residual": "zero", "activation": "hardswish"},
        {"sizes": "5,8,8,4", "residual": "plain", "norm": "rms"},
        {"kernel": "3x2x3x4", "spatial": "4x3", "norm": "batch", "dropout": 0.1},
        {"kernel": "3x4x4", "spatial": 5, "residual": "zero", "activation": "silu"},
        {"arch": "transformer", "width": 8, "heads": 2, "tokens": 3, "depth": 2},
    ],
    ids=str,
)
def test_twenty_steps_give_pytorchs_losses(options, optimizer):
    options = {"depth": 3, "batch": 6, "dtype": "float64"} | options
    scheme = "normal:std=0.3,bias_std=0.1"
    experiment = Experiment.parse(scheme, **options)
    task = Clusters(experiment, CLASSES)
    model = Classifier(experiment, experiment.schemes[0], 1, CLASSES, len(RATES))
    batches = list(islice(task.batches(), STEPS))
    task.tested = 6
    for ours in list(attempt(model, task, optimizer, RATES, STEPS))[-1]:
        theirs = losses_in_pytorch(experiment.to_dict(), batches, optimizer, ours.lr)
        np.testing.assert_allclose(ours.losses, theirs, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_the_model_is_the_network_that_propagate_simulates(dtype):
    options = {"depth": 4, "width": 16, "batch": 8, "dtype": dtype, "seed": 5}
    experiment = Experiment.parse("torch.default", **options)
    model = Classifier(experiment, experiment.schemes[0], 5, CLASSES)
    *layers, _ = model.outputs(np.random.default_rng(0).standard_normal((8, 16)))
    expected = initx.propagate("torch.default", **options).runs[0].figures["activation_std"]
    np.testing.assert_allclose([h.std() for h in layers], expected[1:], rtol=1e-5)


def test_each_matrix_can_have_a_rate_of_its_own():
    experiment = Experiment.parse("he", depth=2, width=8, batch=16, activation="tanh")
    model = Classifier(experiment, experiment.schemes[0], 1, CLASSES)
    before = [weights.copy() for weights, _ in model.matrices]
    optimizer = Adam(model.parameters, model.per_matrix([0.1, 0, 0.01], others=0))
    take_step(model, optimizer, next(Clusters(experiment, CLASSES).batches()))
    moved = [
        np.abs(now - then).max() for (now, _), then in zip(model.matrices, before, strict=True)
    ]
    assert moved == pytest.approx([0.1, 0, 0.01], rel=1e-4)  # Adam's first step is its rate


def test_a_diverged_attempt_stops_and_leaves_the_others_as_they_would_be_alone():
    def attempts(*rates):
        race = initx.train("he", depth=5, width=16, steps=20, optimizer="sgd", lr=rates)
        return race.to_dict()["runs"][0]["training"]["attempts"]

    diverged, sound = attempts(1e6, 0.01)
    assert (diverged["diverged"], diverged["accuracy"]) == (True, 0.1)
    assert 0 < len(diverged["losses"]) < 6
    assert [sound] == attempts(0.01)
    assert len(sound["losses"]) == 20
