import math

import pytest

import initx
from initx.engine.schemes.scheme import Scheme
from initx.engine.tuning import tune as tuning_module


def assert_holds(cli, options, tuning):
    """On seeds that tuning has not seen, as a user would try it."""
    for scale in (0.5, 2):
        flags = ["--trials", 9, "--seed", 777, "--input-scale", scale, "--check"]
        assert cli("propagate", *options, *tuning["arguments"], *flags).status == 0


def test_relu_gets_about_root_two_times_lecun():
    tuning = initx.tune("glorot_uniform")
    assert Scheme.parse(tuning.scheme).gain == pytest.approx(math.sqrt(2), rel=0.02)
    before, after = tuning.to_dict()["runs"]
    assert (before["verdict"], after["ok"]) == ("vanishing", True)
    assert set(tuning.to_dict()["code"]) == {"keras", "torch", "jax"}


def test_tanh_at_depth_100_gets_about_1_13():
    tuning = initx.tune("he", activation="tanh", depth=100)
    assert Scheme.parse(tuning.scheme).gain == pytest.approx(1.13, abs=0.03)
    assert "bias" not in tuning.arguments[1]


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_the_gated_activations_need_more_than_a_gain(cli, activation):
    options = ["--activation", activation]
    tuning = cli("tune", "--init", "he", *options, "--format", "json").json
    assert "No gain alone is robust" in tuning["reason"]
    assert "bias_std" in tuning["arguments"][1]
    assert_holds(cli, options, tuning)


@pytest.mark.parametrize(
    "options",
    [
        "--dropout 0.3 --depth 30",
        "--activation leaky_relu:slope=0.5 --depth 30",
        "--norm batch --depth 40 --width 32 --batch 64",
        "--residual plain --depth 30",
        "--kernel 3x3x3x12 --spatial 4x4 --batch 4 --depth 20",
        "--arch transformer --width 16 --tokens 4 --batch 2 --depth 4",
    ],
)
def test_the_arguments_appended_to_the_same_options_pass_the_check(cli, options):
    same = ["--init", "naive-large", *options.split()]
    finished = cli("tune", *same, "--format", "json")
    assert finished.status == 0
    assert_holds(cli, same, finished.json)


def test_the_first_kernels_shape_does_not_bend_the_gain():
    assert initx.tune(kernel="2x128", depth=5, batch=32).arguments == [
        "--init",
        "lecun_normal:gain=1.414",
    ]


def test_it_tells_of_a_warning_that_remains():
    assert "still warns of saturated" in initx.tune(activation="sigmoid", depth=20).reason


def test_where_no_gain_can_help_it_changes_the_network():
    tuning = initx.tune("he", norm="batch", depth=40, width=32, batch=64)
    assert {"--residual", "--norm"} & set(tuning.arguments)


def test_where_nothing_holds_it_says_so_and_exits_1(cli):
    options = "--width 2 --depth 60 --batch 8 --norm none --residual none --format json"
    finished = cli("tune", *options.split())
    assert (finished.status, finished.json["ok"], finished.json["arguments"]) == (1, False, [])
    assert finished.json["reason"].startswith("Nothing holds")


def test_the_confirmation_uses_fresh_seeds_at_the_users_width_and_three_input_scales(monkeypatch):
    simulated, propagate = [], tuning_module.propagate

    def recording(experiment, progress):
        simulated.append(experiment)
        return propagate(experiment, progress=progress)

    monkeypatch.setattr(tuning_module, "propagate", recording)
    initx.tune("he", width=24, depth=8)
    assert {experiment.network.width for experiment in simulated} == {24}
    assert sorted(experiment.input_scale for experiment in simulated[1:]) == [0.5, 1, 2]
    seeds = [experiment.seed + t for experiment in simulated for t in range(experiment.trials)]
    assert len(seeds) == len(set(seeds))
