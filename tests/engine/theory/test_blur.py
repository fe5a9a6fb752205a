import math

import pytest

import initx
from initx.engine.experiments.experiment import Experiment
from initx.engine.theory.blur import predicted_cosine


def test_relu_follows_the_arc_cosine_kernel():
    experiment, cosine = Experiment.parse("he"), 0
    for depth in range(1, 51):
        cosine = (math.sqrt(1 - cosine**2) + (math.pi - math.acos(cosine)) * cosine) / math.pi
        if depth in (1, 10, 50):
            predicted = predicted_cosine(experiment, experiment.schemes[0], depth)
            assert 1 - predicted == pytest.approx(1 - cosine, rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "gelu", "dropout": 0.1},
        {"activation": "tanh", "norm": "rms"},
        {"norm": "layer", "residual": "plain"},
        {"norm": "batch"},
    ],
    ids=str,
)
def test_the_prediction_is_the_cosine_of_a_wide_network(options):
    options = options | {"width": 384, "depth": 5, "batch": 64, "trials": 3}
    experiment = Experiment.parse("he:bias_std=0.5", **options)
    measured = (
        1 - initx.propagate("he:bias_std=0.5", **options).runs[0].at("input_variation", 5) ** 2
    )
    assert predicted_cosine(experiment, experiment.schemes[0], 5) == pytest.approx(
        measured, abs=0.05
    )


def test_propagate_notes_only_a_scheme_that_holds_and_blurs():
    report = initx.propagate(["he", "mirrored", "naive-small"], batch=16)
    (note,) = report.notes
    assert note.startswith("'he' may learn slowly") and "tune --train" in note
    assert report.runs[0].verdict == "stable"
    assert initx.propagate("he", depth=20, batch=16).notes == ()
