"""The schemes that come from papers: mirrored and siren."""

import numpy as np
import pytest

import initx
from initx.engine.experiments.experiment import Experiment
from initx.engine.training.model import Classifier


def features(x, **options):
    experiment = Experiment.parse("mirrored", **options)
    return Classifier(experiment, experiment.schemes[0], 1, 2).features(x)[0]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((16,), {"width": 16, "depth": 30}),
        ((9,), {"width": 9, "depth": 30, "activation": "gelu"}),
        ((1,), {"kernel": "1x8", "depth": 5}),
        ((7,), {"sizes": "7,33,12,21,4"}),
        ((4, 4, 3), {"kernel": "3x2x3x7", "spatial": 4, "depth": 5}),
    ],
)
def test_a_mirrored_stack_starts_linear(shape, options):
    a, b = np.random.default_rng(0).standard_normal((2, 5, *shape))

    def odd_part(x):
        return features(x, **options) - features(-x, **options)

    np.testing.assert_allclose(odd_part(a + 2 * b), odd_part(a) + 2 * odd_part(b), atol=1e-9)
    assert np.abs(odd_part(a)).reshape(-1, odd_part(a).shape[-1]).max(0).min() > 0.01


def test_a_first_layer_that_widens_loses_no_input_and_later_ones_keep_every_length():
    h = features(np.eye(5), kernel="5x16", depth=40)
    signal = h[:, :8] - h[:, 8:]
    np.testing.assert_allclose(signal @ signal.T, np.eye(5) * 16 / 5, atol=1e-9)


@pytest.mark.parametrize("shape", [(64, 64), (33, 65), (200, 10), (3, 16), (3, 3, 8, 8)])
def test_mirrored_weights_have_hes_variance(shape):
    expected = (2 / np.prod(shape[:-1])) ** 0.5
    assert initx.sample("mirrored", shape).std() == pytest.approx(expected, rel=0.01)
    assert initx.describe("mirrored", shape).to_dict()["std"] == pytest.approx(expected)


def test_a_single_unit_cannot_be_mirrored():
    with pytest.raises(initx.InputError, match="2 or more outputs"):
        initx.sample("mirrored", (4, 1))


def test_siren_has_its_papers_limits_and_its_prediction_holds():
    (run,) = initx.propagate("siren", activation="sine", sizes="32,256,256,256", loss="random").runs
    limits = np.array([1 / 32, *[(6 / 256) ** 0.5 / 30] * 2])
    np.testing.assert_allclose(run.figures["weight_std"][1:], limits / 3**0.5, rtol=0.02)
    for key in ("activation_std", "gradient_std"):
        np.testing.assert_allclose(run.figures[key], run.figures[f"predicted_{key}"], rtol=0.05)
