import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import initx
from initx.engine import machine
from initx.engine.experiments.experiment import Experiment
from initx.engine.training import memory
from initx.engine.training import race as race_module
from initx.engine.training.memory import budget
from initx.engine.training.race import race
from initx.engine.training.rules import RaceRules

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "training.json").read_text())
ONE_STEP = {"steps": 1, "optimizer": "sgd", "lr": 0.01}
SMALL = {"depth": 3, "width": 16, "steps": 40, "optimizer": "adam", "lr": 0.01}


@pytest.mark.parametrize("row", [REFERENCE[0], REFERENCE[3]], ids=lambda row: row["init"])
def test_accuracies_are_those_of_the_same_race_in_pytorch(row):
    (training,) = initx.train(**{k: row[k] for k in row if k not in ("adam", "sgd")}).trainings
    for name in ("adam", "sgd"):
        assert row[name]["low"] - 0.1 <= training.best(name).accuracy <= row[name]["high"] + 0.1


def test_he_at_depth_50_is_stable_and_yet_slow_where_mirrored_trains():
    result = initx.train(["he", "mirrored"], optimizer="adam", lr=1e-4)
    he, mirrored = result.to_dict()["runs"]
    assert (he["verdict"], he["training"]["outcome"], result.ok) == ("stable", "slow", False)
    for words in ("stable at step 0, and yet", "cosine 0.9", "Jacobian", "--init mirrored"):
        assert words in he["training"]["message"]
    assert mirrored["training"]["outcome"] == "trains"


@pytest.mark.parametrize("width", [48, 192], ids=["exact", "estimated"])
@pytest.mark.parametrize(
    ("scheme", "activation", "share"),
    [
        ("orthogonal", "linear", 1),
        ("lecun_normal", "linear", 1 / 3),
        ("orthogonal:gain=1.414", "relu", 1 / 3),
        ("he", "relu", 1 / 5),
    ],
)
def test_the_jacobians_rank_is_that_of_free_probability(scheme, activation, share, width):
    result = initx.train(scheme, activation=activation, depth=2, width=width, **ONE_STEP)
    assert result.trainings[0].jacobian_rank == pytest.approx(share * width, rel=0.2)


def test_one_relu_layer_gives_unrelated_inputs_a_cosine_of_one_over_pi():
    result = initx.train("he", depth=1, width=256, classes=500, **ONE_STEP)
    assert result.trainings[0].input_cosine == pytest.approx(1 / np.pi, abs=0.015)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_narrow_format_trains_with_its_own_rounding(dtype):
    narrow, wide = (initx.train("he", classes=2, dtype=d, **SMALL) for d in (dtype, "float32"))
    gap = np.abs(narrow.trainings[0].best().losses - wide.trainings[0].best().losses)
    assert narrow.ok
    assert 1e-5 < gap.max() < 0.05


def test_with_trials_the_accuracy_is_the_median_of_the_single_seeds():
    singles = [initx.train("he", seed=seed, **SMALL).trainings[0] for seed in (1, 2, 3)]
    (training,) = initx.train("he", trials=3, **SMALL).trainings
    middle = sorted(singles, key=lambda single: single.accuracy)[1]
    assert training.accuracies == tuple(single.accuracy for single in singles)
    assert (training.accuracy, training.seed) == (middle.accuracy, middle.seed)
    np.testing.assert_array_equal(training.best().losses, middle.best().losses)


def test_neither_the_cores_nor_other_processes_change_anything(monkeypatch):
    monkeypatch.setattr(memory, "_LONG_LAYER_STEPS", 0)
    here, attempt = [], race_module.attempt
    monkeypatch.setattr(race_module, "attempt", lambda *given: here.append(1) or attempt(*given))
    documents = []
    for cores in (1, 2):
        monkeypatch.setattr(machine, "cores", lambda cores=cores: cores)
        documents.append(initx.train(depth=2, width=8, steps=5, dropout=0.1).to_dict())
    assert documents[0] == documents[1]
    assert 11 < len(here) < 22  # of the second race's eleven groups, some ran elsewhere


def test_the_work_of_a_process_that_cannot_run_is_done_here(monkeypatch):
    expected = initx.train("he", depth=2, width=8, steps=5).to_dict()
    monkeypatch.setattr(memory, "_LONG_LAYER_STEPS", 0)
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setenv("PYTHONHOME", "nowhere")
    assert initx.train("he", depth=2, width=8, steps=5).to_dict() == expected


def test_the_users_rows_are_judged_on_a_fifth_that_was_never_trained_on():
    rng = np.random.default_rng(0)
    x, options = rng.standard_normal((200, 40)), SMALL | {"width": 64, "steps": 100}
    noise = initx.train("he", input=x, labels=rng.integers(2, size=200), **options)
    assert noise.trainings[0].best().final_loss < 0.01
    assert noise.trainings[0].outcome == "fails"
    assert "low bar" in noise.notes[-1]
    assert "only 40" in noise.notes[-2]

    x[:, 0] = np.where(np.arange(200) < 150, 6, -6)
    sound = initx.train("he", input=x, labels=["cat"] * 150 + ["dog"] * 50, **options)
    assert (sound.trainings[0].accuracy, sound.ok) == (1, True)
    assert 0.6 < sound.chance < 0.9  # always guessing "cat"


ROWS = np.random.default_rng(0).standard_normal((100, 4))


def test_a_class_with_a_single_row_gets_a_note():
    labels = ["cat", "dog"] * 49 + ["cat", "Dog"]
    assert (
        "'Dog' has a single row"
        in initx.train("he", input=ROWS, labels=labels, **ONE_STEP).notes[1]
    )


@pytest.mark.parametrize("options", [{"input_scale": 1e308, "dtype": "float64"}, {"lr": 1e300}])
def test_overflow_is_a_divergence_and_no_warning(options):
    (training,) = initx.train("he", depth=2, steps=3, **options).trainings
    assert "every attempt diverges" in training.message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"input": ROWS}, "--labels"),
        ({"labels": [0, 1]}, "--input"),
        ({"input": ROWS, "labels": [0, 1] * 49}, "100 rows, but the list of labels has 98"),
        ({"input": ROWS, "labels": [7] * 100}, "a single class"),
        ({"input": ROWS, "labels": range(100)}, "no label twice"),
        ({"input": ROWS[:4], "labels": [0, 1] * 2}, "5 or more rows"),
        ({"input": np.r_[ROWS, [[np.nan] * 4] * 2], "labels": [0, 1] * 51}, "nan .* row 100"),
        ({"input": ROWS, "labels": [0, 1] * 50, "classes": 5}, "leave --classes out"),
        ({"classes": 1}, "at least 2"),
        ({"steps": 0}, "at least 1"),
        ({"lr": [0.1, 0]}, "above 0"),
        ({"optimizer": "adamm"}, "did you mean adam"),
        ({"width": 8192, "depth": 100}, "optimizer's state.*reduce the width"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, words):
    with pytest.raises(initx.InputError, match=words):
        initx.train("he", **options)


def test_the_memory_estimate_covers_the_peak_which_does_not_grow_with_the_steps(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 1)
    experiment = RaceRules.parse().experiment("he", width=256, depth=6, batch=250)
    initx.propagate(depth=1)  # the first simulation primes the allocator
    peaks = []
    for steps in (2, 12):
        rules = RaceRules.parse(steps, "adam", 1e-3)
        tracemalloc.start()
        race(experiment, rules)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.02 * peaks[0]
    assert peaks[1] < budget(experiment, rules).bytes < 2 * peaks[1]


@pytest.mark.parametrize("cores", [1, 2])
def test_a_watcher_sees_the_losses_grow_and_can_abandon_the_race(cores, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    seen, shares = [], []

    def watch(index, attempts):
        seen.append(len(attempts[0].losses))
        if len(seen) == 3:
            raise TimeoutError

    experiment = Experiment.parse("he", depth=2, width=8)
    with pytest.raises(TimeoutError):
        race(experiment, RaceRules.parse(100_000, "sgd", 0.01), shares.append, watch)
    assert seen[0] == 1 < seen[1] < seen[2]
    assert max(shares) == pytest.approx(seen[2] / 100_000)


def test_on_a_spiral_a_start_is_held_to_what_a_sound_network_reaches():
    rng = np.random.default_rng(0)
    radius, labels = rng.uniform(0.1, 1, 1500), rng.integers(2, size=1500)
    angle = np.pi * (3 * radius + labels)
    x = 2 * radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    options = {"input": x, "labels": labels, "depth": 3, "optimizer": "adam", "lr": 3e-3}
    alone, both = initx.train("he", **options), initx.train(["he", "he:bias_std=1"], **options)
    assert alone.baseline_accuracy > 0.95 and "no biases" in alone.trainings[0].message
    assert alone.trainings[0].outcome == both.trainings[0].outcome != "trains"
    assert both.trainings[1].outcome == "trains"
    assert "bias_std" in initx.tune("he", train=True, **options).reason
    hobbled = options | {"input": 30 * x, "depth": 1, "width": 8, "optimizer": "sgd"}
    assert initx.train("he", **hobbled).baseline_accuracy > 0.95
