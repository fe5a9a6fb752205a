import math

import numpy as np
import pytest

import initx
from initx.engine.experiments.experiment import Experiment
from initx.engine.theory.predict import predict
from initx.engine.theory.quadrature import expectations


def predicted(scheme, *cases, **options):
    experiment = Experiment.parse(scheme, **options)
    return predict(experiment, experiment.schemes[0], *cases)


def variances(scheme, layers, **options):
    """The pre-activations' q, found from the activations' std, which rises with it."""
    stds = predicted(scheme, **options).activation_std[layers, 0]
    activation, (low, high) = (
        Experiment.parse(**options).network.activation,
        np.outer([-60, 10], stds**0),
    )
    for _ in range(60):
        middle = (low + high) / 2
        below = expectations(activation, np.exp(middle)).std < stds
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.exp(2 * low)


def test_he_with_relu_holds_the_std_of_a_rectified_normal():
    stds, gradients = predicted("he", loss="random")
    np.testing.assert_allclose(stds[1:], math.sqrt(1 - 1 / math.pi))
    np.testing.assert_allclose(gradients, 1)


def test_critical_tanh_fades_as_one_over_twice_the_depth(assert_reference):
    q = variances("lecun_normal", [50, 100, 1000], activation="tanh", depth=1000)
    assert_reference("tanh-critical-0", q)


@pytest.mark.parametrize("name", ["gelu", "silu"])
def test_he_collapses_the_gated_activations_and_no_gain_is_robust(name, assert_reference):
    assert_reference(f"he-collapse-{name}", variances("he", [100], activation=name, depth=100)[0])
    window = []
    for ratio in (0.1, 1, 10):
        low, high = 1.4, 1.6
        for _ in range(6):
            gains = np.linspace(low, high, 17)
            ends = predicted("lecun_normal", gains, activation=name, depth=100).activation_std[100]
            activation = Experiment.parse(activation=name).network.activation
            above = int(np.argmax(ends > expectations(activation, ratio * gains).std))
            low, high = gains[above - 1 : above + 1]
        window.append(low)
    assert_reference(f"gain-window-{name}", window)


@pytest.mark.parametrize("side", [8, 32])
def test_padding_drains_the_border_by_its_known_amount(side, assert_reference):
    options = {"kernel": "3x3x1x1", "spatial": side, "activation": "linear", "depth": 700}
    squares = predicted("lecun_normal", **options).activation_std[:, 0] ** 2
    found = [squares[1], squares[700] / squares[699], squares[20], squares[50]]
    assert_reference(f"conv-border-{side}", found)


def assert_agree(scheme, tolerance, **options):
    (run,) = initx.propagate(scheme, dtype="float32", **options).runs
    for key in ("activation_std", "gradient_std"):
        np.testing.assert_allclose(
            run.figures[key], run.figures[f"predicted_{key}"], rtol=tolerance
        )


@pytest.mark.parametrize(
    ("activation", "scheme", "tolerance"),
    [
        ("tanh", "lecun_normal", 0.1),
        ("sigmoid", "glorot_uniform", 0.1),
        ("elu", "he_uniform", 0.1),
        ("selu", "lecun_uniform", 0.1),
        ("relu", "he", 0.25),
    ],
)
def test_a_wide_network_follows_the_prediction(activation, scheme, tolerance):
    options = {"width": 1024, "depth": 20, "batch": 64, "trials": 3, "loss": "random"}
    assert_agree(scheme, tolerance, activation=activation, **options)


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("orthogonal:gain=1.2", {"kernel": "100x384", "activation": "tanh"}),
        ("he:bias_std=1", {"activation": "gelu"}),
        ("torch.default", {}),
        ("he", {"dropout": 0.3}),
        ("he", {"norm": "batch"}),
        ("he", {"norm": "layer", "norm_position": "post"}),
        ("he", {"norm": "rms", "activation": "silu", "dropout": 0.1}),
        ("he", {"residual": "plain"}),
        ("he", {"residual": "scaled", "kernel": "50x384"}),
        ("he", {"residual": "plain", "norm": "layer"}),
        ("he", {"residual": "plain", "norm": "rms", "norm_position": "post"}),
        ("lecun_normal", {"activation": "tanh", "loss": "mse", "input_scale": 0.3}),
        (
            "lecun_normal",
            {"kernel": "3x2x8x96", "spatial": "4x4", "batch": 16, "activation": "elu"},
        ),
    ],
    ids=str,
)
def test_every_building_block_follows_the_prediction(scheme, options):
    shared = {"kernel": "384x384", "depth": 6, "batch": 128, "trials": 7, "loss": "random"}
    assert_agree(scheme, 0.1, **shared | options)


@pytest.mark.parametrize(
    ("scheme", "options", "reason"),
    [
        ("identity", {}, "not random"),
        ("torch.uniform", {}, "mean is not zero"),
        ("he", {"arch": "transformer"}, "attention"),
        ("he", {"norm": "batch", "batch": 8}, "too noisy"),
    ],
)
def test_where_the_theory_does_not_apply_it_is_null_with_the_reason(scheme, options, reason):
    (run,) = initx.propagate(scheme, depth=2, **options).to_dict()["runs"]
    assert reason in run["prediction_note"]
    assert {row["predicted_activation_std"] for row in run["layers"]} == {None}
