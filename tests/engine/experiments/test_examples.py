"""Each example shows what its text says."""

import numpy as np
import pytest

import initx
from initx.engine.experiments.examples import EXAMPLES, lesson_named


def layers_of(run):
    return {finding.code: finding.layer for finding in run.findings}


def growth(run):
    return (run.at("activation_rms", run.depth) / run.at("activation_rms", 0)) ** 2


def default(small, large, he):
    assert (round(small.activation_decades), round(large.activation_decades)) == (-61, 45)
    assert he.verdict == "stable"


def tanh(small, large, lecun, glorot, he):
    assert small.verdict == "vanishing"
    assert {"saturated", "gradient_exploding"} <= set(layers_of(large))
    assert abs(large.activation_decades) < 0.05 and large.at("saturated_fraction", 10) > 0.8
    assert all(-1.3 < run.activation_decades < -0.5 for run in (lecun, glorot))
    assert 0.3 < he.gradient_decades < 2


def glorot_vs_he(glorot, he):
    assert glorot.activation_decades == pytest.approx(-7, abs=1)
    assert glorot.activation_decades - he.activation_decades == pytest.approx(-49 * np.log10(2) / 2)
    assert he.verdict == "stable"


def symmetric(constant, zeros, he):
    assert (constant.verdict, zeros.verdict, he.ok) == ("symmetric", "dead", True)
    assert constant.activation_decades == pytest.approx(0)


def overflow(small, large, he):
    assert (layers_of(large)["variance_overflow"], layers_of(large)["overflow"]) == (165, 335)
    assert layers_of(small)["underflow"] == 259


def frameworks(keras, torch, flax, he):
    assert all("gradient_vanishing" in layers_of(run) for run in (keras, torch, flax))
    assert "input_collapse" in layers_of(torch)
    assert "vanishing" not in layers_of(torch)
    assert he.ok


def batchnorm(*runs):
    for run in runs:
        assert abs(run.activation_decades) < 0.05
        assert 10 ** (run.gradient_decades / run.depth) == pytest.approx(1.2, abs=0.03)


def residual(plain, scaled):
    assert growth(plain) ** (1 / plain.depth) == pytest.approx(2, rel=0.07)
    assert scaled.verdict == "stable"


def gpt2(plain, scaled):
    assert growth(plain) == pytest.approx(280, rel=0.15)
    (as_gpt2,) = initx.propagate("normal:std=0.02", example="gpt2", residual="scaled").runs
    assert [growth(scaled), growth(as_gpt2)] == pytest.approx([3, 3], rel=0.15)


def race(*runs):
    assert [run.verdict for run in runs] == ["stable"] * 3
    # One of the five attempts, to save time. The screenshot of the race has them all.
    he, orthogonal, mirrored = initx.train(example="race", optimizer="adam", lr=1e-4).trainings
    assert [t.outcome for t in (he, orthogonal, mirrored)] == ["slow", "slow", "trains"]
    assert min(he.input_cosine, orthogonal.input_cosine) > 0.95 > 0.5 > mirrored.input_cosine


def float16(small, large, he):
    assert (layers_of(large)["overflow"], layers_of(small)["underflow"]) == (5, 7)
    assert not he.findings


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_shows_what_its_text_says(name):
    report = initx.propagate(example=name)
    globals()[name.replace("-", "_")](*report.runs)
    assert report.notes[0] == lesson_named(name).summary == lesson_named(name).steps[0].say


def test_options_and_schemes_replace_an_examples_and_its_text_goes():
    report = initx.propagate("he", example="batchnorm", kernel="8x4", depth=2)
    assert (report.experiment["norm"], report.experiment["kernel"]) == ("batch", [8, 4])
    assert ([run.scheme for run in report.runs], report.notes) == (["he"], ())
