import re
import shlex
from pathlib import Path

import pytest

import initx
from initx.engine.training.rules import TASKS
from initx.tui.charts.palette import THEMES

SCHEMES = ["naive-small", "he"]
NETWORK = {"depth": 3, "width": 16}


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setitem(TASKS, "clusters", TASKS["clusters"]._replace(steps=80))


def test_a_race_ends_as_train_does_and_is_saved_and_reopened(explore, short):
    screen = explore(SCHEMES, (80, 24), **NETWORK).press("R")
    expected = initx.train(SCHEMES, **NETWORK)
    for name, run, training in zip("AB", expected.runs, expected.trainings, strict=True):
        accuracies = (f"{training.best(o).accuracy:.0%}" for o in ("adam", "sgd"))
        assert screen.row(f"{name} {run.scheme} ", training.outcome, run.verdict, *accuracies)
    assert expected.trainings[1].message[:60] in screen.press("down").words
    assert screen.press("right").row("Adam at 0.0001", "SGD at 0.001")
    screen.press("c esc s")
    assert shlex.split(screen.copied[0])[:4] == ["initx", "train", "--init", "naive-small"]
    (saved,) = map(initx.load, Path().glob("initx-*.json"))
    assert saved.to_dict() == expected.to_dict()
    screen.close()

    screen = explore(report=saved, size=(80, 24))
    assert screen.row("B he", expected.trainings[1].outcome)
    assert not screen.session.races.jobs
    assert screen.press("T esc").row("5 Comparison")
    assert screen.app.screen.styles.background.hex.lower() == THEMES["light"]["background"]


def test_the_curves_grow_while_it_runs_and_leaving_cancels_it(explore):
    screen = explore("he", (80, 24), width=256, depth=30).press("R")
    assert screen.until(r"initx .* training [█░]", r"loss \d", "[\u2801-\u28ff]")
    (job,) = screen.session.races.jobs
    assert screen.press("esc").row("5 Comparison")
    job.thread.join(60)
    assert not (job.done or job.thread.is_alive() or screen.session.working)


def test_a_key_adds_the_scheme_that_trains_and_races_only_that(explore, short):
    screen = explore("naive-small", (80, 24), depth=3, width=32).press("R")
    assert screen.row("A naive-small")
    (first,) = screen.session.races.jobs
    assert re.search("smallest change that trains|trains best", screen.press("t").words)
    assert screen.press("esc").row("▸ B ", "trains")
    assert screen.session.races.jobs[0] is first
    assert screen.press("esc").row("▸ B ", "stable")


@pytest.mark.parametrize("ascii", [False, True])
def test_the_spiral_is_drawn_as_train_has_it_and_reopens(explore, monkeypatch, ascii):
    monkeypatch.setitem(TASKS, "spiral", TASKS["spiral"]._replace(steps=60))
    screen = explore(SCHEMES, (80, 24), ascii=ascii).press("S")
    expected = initx.train(SCHEMES, task="spiral")
    accuracy = f"{expected.trainings[1].accuracy:.0%}"
    assert screen.row("The points", f"B {accuracy} he") and screen.row("50:50")
    assert screen.row("SGD accuracy") and screen.row("Loss by step", "Update ratio by layer")
    assert ("####" in "".join(screen.text.splitlines()[2:10])) == ascii
    drawn = screen.text.splitlines()[1:]
    screen.press("c esc s")
    assert "--task spiral" in screen.copied[0]
    (saved,) = map(initx.load, Path().glob("initx-*.json"))
    assert saved.to_dict() == expected.to_dict()
    screen.close()
    assert explore(report=saved, size=(80, 24), ascii=ascii).text.splitlines()[1:] == drawn


def test_a_network_that_cannot_learn_the_spiral_says_so(explore):
    screen = explore("he", kernel="3x3x2x2", depth=1).press("S")
    assert screen.row("the spiral needs dense layers") and screen.row("5 Comparison")
