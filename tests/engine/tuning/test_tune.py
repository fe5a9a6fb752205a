import itertools
from dataclasses import replace

import pytest

import initx
from initx.engine import machine
from initx.engine.experiments.experiment import Experiment
from initx.engine.schemes.scheme import Scheme
from initx.engine.simulation.propagate import propagate
from initx.engine.tuning import confirmation, racing
from initx.engine.tuning import tune as tuning_module
from initx.engine.tuning.confirmation import simulated
from initx.engine.tuning.proposals import Proposal
from initx.engine.tuning.tune import tune


def assert_holds(cli, options, tuning):
    """On seeds that tuning has not seen, as a user would try it."""
    for scale in (0.5, 2):
        flags = ["--trials", 9, "--seed", 777, "--input-scale", scale, "--check"]
        assert cli("propagate", *options, *tuning["arguments"], *flags).status == 0


def test_relu_gets_he_by_its_name_and_a_pointer_to_the_race():
    tuning = initx.tune("glorot_uniform", batch=32)
    assert tuning.scheme == "he_normal"
    assert "--train" in tuning.reason
    assert "--train" not in initx.tune("glorot_uniform", depth=5, batch=32).reason
    before, after = tuning.to_dict()["runs"]
    assert (before["verdict"], after["ok"]) == ("vanishing", True)
    assert set(tuning.to_dict()["code"]) == {"keras", "torch", "jax"}


def test_tanh_at_depth_100_gets_about_1_13():
    tuning = initx.tune("he", activation="tanh", depth=100, batch=32, dtype="float32")
    assert Scheme.parse(tuning.scheme).gain == pytest.approx(1.13, abs=0.03)
    assert "bias" not in tuning.arguments[1]


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_the_gated_activations_need_more_than_a_gain(cli, activation):
    options = ["--activation", activation, "--batch", 32, "--dtype", "float32"]
    tuning = cli("tune", "--init", "he", *options, "--format", "json").json
    assert "No gain alone is robust" in tuning["reason"]
    assert "bias_std" in tuning["arguments"][1]
    assert_holds(cli, options, tuning)


@pytest.mark.parametrize(
    "options",
    [
        "--dropout 0.3 --depth 30 --batch 32",
        "--activation leaky_relu:slope=0.5 --depth 30 --batch 32",
        "--norm batch --depth 40 --width 32 --batch 64",
        "--residual plain --depth 30 --batch 32",
        "--kernel 3x3x3x12 --spatial 4x4 --batch 4 --depth 20",
        "--arch transformer --width 16 --tokens 4 --batch 2 --depth 4",
    ],
)
def test_the_arguments_appended_to_the_same_options_pass_the_check(cli, options):
    same = ["--init", "naive-large", *options.split()]
    finished = cli("tune", *same, "--format", "json")
    assert finished.status == 0
    assert_holds(cli, same, finished.json)


@pytest.mark.parametrize("shape", [{"kernel": "2x128", "depth": 5}, {"sizes": "200,256,64,16"}])
def test_a_change_of_width_does_not_bend_the_gain(shape):
    assert initx.tune(batch=32, **shape).arguments == ["--init", "he_normal"]


def test_it_tells_of_a_warning_that_remains():
    assert "still warns of saturated" in initx.tune(activation="sigmoid", depth=20, batch=32).reason


def test_where_no_gain_can_help_it_changes_the_network():
    tuning = initx.tune("he", norm="batch", depth=40, width=32, batch=64)
    assert {"--residual", "--norm"} & set(tuning.arguments)


def test_where_nothing_holds_it_says_so_and_exits_1(cli):
    options = "--width 2 --depth 60 --batch 8 --norm none --residual none --format json"
    finished = cli("tune", *options.split())
    assert (finished.status, finished.json["ok"], finished.json["arguments"]) == (1, False, [])
    assert finished.json["reason"].startswith("Nothing holds")


def test_the_confirmation_uses_fresh_seeds_at_the_users_width_and_three_input_scales(monkeypatch):
    simulated = []

    def recording(experiment, progress):
        simulated.append(experiment)
        return propagate(experiment, progress=progress)

    monkeypatch.setattr(tuning_module, "propagate", recording)
    monkeypatch.setattr(confirmation, "propagate", recording)
    initx.tune("he", width=24, depth=8)
    assert {experiment.network.width for experiment in simulated} == {24}
    assert sorted(experiment.input_scale for experiment in simulated[1:]) == [0.5, 1, 2]
    seeds = [experiment.seed + t for experiment in simulated for t in range(experiment.trials)]
    assert len(seeds) == len(set(seeds))


QUICK = ["--width", 32, "--steps", 60, "--optimizer", "adam", "--lr", 0.003, "--classes", 3]


def test_with_train_it_passes_over_what_holds_and_is_slow(cli, tmp_path):
    options = [
        *QUICK,
        "--depth",
        40,
        "--init",
        "he",
        "--seed",
        3,
        "--norm",
        "none",
        "--residual",
        "none",
    ]
    finished = cli("tune", "--train", *options, "--format", "json")
    tuning = finished.json
    assert tuning["arguments"] == ["--init", "mirrored", "--last", "1"]
    own, *_, chosen = tuning["candidates"]
    assert own["arguments"] == ["--init", "he"]
    assert own["training"]["outcome"] != "trains"
    assert len(chosen["training"]["accuracies"]) == racing.SEEDS
    assert [run["training"] for run in tuning["runs"]] == [own["training"], chosen["training"]]
    assert cli("train", *options, *tuning["arguments"], "--seed", 77, "--check").status == 0

    (tmp_path / "tuning.json").write_text(finished.out)
    loaded = initx.load(tmp_path / "tuning.json")
    assert [candidate.to_dict() for candidate in loaded.candidates] == tuning["candidates"]


def test_with_train_it_keeps_a_scheme_that_trains_and_prints_the_command(cli):
    out = cli("tune", "--train", *QUICK, "--depth", 2, "--init", "glorot_uniform").out
    assert "glorot_uniform trains as it is" in out
    assert "--kernel 32x32 --depth 2 --steps 60 --optimizer adam --lr 0.003 --classes 3\n" in out


def test_with_train_it_exits_1_where_nothing_trains(cli):
    finished = cli("tune", "--train", "--depth", 2, "--width", 16, "--steps", 9, "--lr", 1e-9)
    assert (finished.status, "Nothing trains" in finished.out) == (1, True)


def test_a_races_options_need_train(cli):
    assert "add --train" in cli("tune", "--steps", 5).err


def test_running_out_of_memory_is_no_verdict(monkeypatch):
    def progress(share):
        monkeypatch.setattr(machine, "available_memory", lambda threads: 0)

    with pytest.raises(initx.InputError, match="of memory"):
        tune(Experiment.parse(depth=2), progress)


@pytest.mark.parametrize(("gain", "depth", "seeds"), [(1, 3, 4), (10, 3, 4), (0.52, 6, 12)])
def test_few_seeds_confirm_a_convolution_only_where_they_leave_no_doubt(gain, depth, seeds):
    """The first holds with ease, the second explodes, and the third loses nearly 2 decades."""
    experiment = Experiment.parse(kernel="3x3x32x32", spatial=8, depth=depth, batch=2)
    proposal = Proposal(Scheme.parse(f"he:gain={gain}"))
    found = simulated(experiment, proposal, itertools.count(0, 100), lambda share: None)
    assert found.runs[1.0].trials == seeds


@pytest.mark.parametrize(("input_scale", "dtype"), [(1, "float32"), (1e60, "float64")])
def test_the_other_input_scales_run_in_float32_where_the_values_fit_it(input_scale, dtype):
    experiment = Experiment.parse(depth=4, width=32, batch=32, input_scale=input_scale)
    proposal = Proposal(Scheme.parse("he"))
    found = simulated(experiment, proposal, itertools.count(0, 100), lambda share: None)
    assert [run.dtype for run in found.runs.values()] == ["float64", dtype, dtype]
    doubled = replace(experiment, input_scale=2 * input_scale, seed=200, trials=confirmation.SEEDS)
    (exact,) = propagate(doubled.comparing([proposal.scheme])).runs
    assert found.runs[2].figures["gradient_std"] == pytest.approx(
        exact.figures["gradient_std"], rel=1e-3
    )
