import json

import numpy as np
import pytest

import initx
from initx.engine.results.race import SIDE
from initx.engine.training.attempts import attempt
from initx.engine.training.model import Classifier
from initx.engine.training.race import race
from initx.engine.training.rules import RaceRules


@pytest.fixture(scope="module")
def default():
    return initx.train(task="spiral")


def test_he_plainly_wins_by_default(default):
    assert [t.outcome for t in default.trainings] == ["fails", "fails", "slow", "trains"]
    assert default.trainings[3].accuracy > default.trainings[2].accuracy + 0.25


def test_the_points_lie_on_two_spirals_that_are_half_a_turn_apart(default):
    z = default.points.x + 1j * default.points.y
    off = np.angle(z * np.exp(-1j * (3 * np.pi * abs(z) / 0.9 + np.pi * default.points.classes)))
    assert np.median(abs(off)) < 0.2 and 0.4 < default.points.classes.mean() < 0.6


@pytest.mark.parametrize("norm", ["none", "batch"])
def test_a_boundary_has_the_networks_answer_at_each_of_the_points(norm):
    rules = RaceRules.parse(task="spiral")
    experiment = rules.experiment("he", norm=norm, depth=3, input_scale=3)
    task, model = (
        rules.task(experiment),
        Classifier(experiment, experiment.schemes[0], 1, 2, biased=True),
    )
    *_, (last,) = attempt(model, task, "adam", [0.003], 60)
    x, y = task.points.x, task.points.y
    answers = model.logits(3 * 2 / 0.9 * np.stack([x, y], axis=1))[0].argmax(-1)
    rows, columns = (np.rint((1 + at) / 2 * (SIDE - 1)).astype(int) for at in (-y, x))
    assert 0.2 < answers.mean() < 0.8
    assert ((last.boundary.reshape(SIDE, SIDE)[rows, columns] > 0.5) == answers).mean() > 0.9


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_an_update_ratio_is_the_change_of_the_weights_over_their_size(optimizer):
    rules = RaceRules.parse(task="spiral")
    experiment = rules.experiment("he", dtype="float64", depth=3)
    model = Classifier(experiment, experiment.schemes[0], 1, 2, biased=True)
    before = [weights.copy() for weights, _ in model.matrices[:-1]]
    *_, (last,) = attempt(model, rules.task(experiment), optimizer, [0.01], 1)
    pairs = zip(before, model.matrices, strict=False)
    ratios = [np.linalg.norm(new - old) / np.linalg.norm(new) for old, (new, _) in pairs]
    assert last.update_ratios == pytest.approx(ratios)


def test_abreast_the_schemes_take_each_step_together_and_end_the_same():
    rules, steps = RaceRules.parse(task="spiral", steps=30), []
    experiment = rules.experiment(["he", "glorot_normal"])
    together = race(
        experiment, rules, watch=lambda i, a: steps.append((len(a[0].losses), i)), abreast=True
    )
    assert steps[:60] == [(step, index) for step in range(1, 31) for index in (0, 1)]
    assert together.to_dict() == race(experiment, rules).to_dict()


@pytest.mark.parametrize(
    ("options", "kernel", "depth"),
    [({}, [2, 32], 10), ({"width": 8, "depth": 50}, [2, 8], 50), ({"sizes": "9,7,5"}, [2, 7], 2)],
)
def test_the_network_takes_two_inputs_and_its_command_gives_the_same(cli, options, kernel, depth):
    rules = RaceRules.parse(task="spiral", steps=2)
    result = initx.train(task="spiral", steps=2, **options)
    assert (result.experiment["kernel"], result.experiment["depth"]) == (kernel, depth)
    words = rules.command(rules.experiment(**options)).split()[1:]
    assert cli(*words, "--format", "json").json == result.to_dict()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--kernel 3x3x2x2", "dense"),
        ("--arch transformer", "dense"),
        ("--classes 3", "two classes"),
    ],
)
def test_what_does_not_fit_the_spiral_gets_one_line(cli, flags, cause):
    finished = cli("train", "--task", "spiral", *flags.split())
    assert finished.status == 2 and cause in finished.err


def test_it_is_plotted_drawn_and_saved(cli, tmp_path, default):
    out = cli("train", "--task", "spiral", "--steps", 30, "--plot", "--ascii").out
    assert all(part in out for part in ("The points", "####", "diverged", "Update ratio by layer"))
    (path := tmp_path / "spiral.json").write_text(json.dumps(document := default.to_dict()))
    loaded = initx.load(path)
    assert (loaded.trainings[3].best().boundary == default.trainings[3].best().boundary).all()
    document["runs"][3]["training"]["attempts"][0]["boundary"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(initx.InputError, match="damaged"):
        initx.load(path)
    pytest.importorskip("matplotlib")
    assert [len(axes.images) for axes in loaded.figure().axes] == [1, 1, 1, 1, 0, 0]


def test_neither_a_short_race_nor_divergence_is_blamed_on_blurred_inputs():
    short, steep = (initx.train("he", task="spiral", steps=30, lr=lr) for lr in (0.03, 1e3))
    assert "Try more --steps" in short.trainings[0].message
    assert "Try a smaller --lr" in steep.trainings[0].message
