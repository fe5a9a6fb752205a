import pytest

from initx.engine.experiments.examples import COURSE, EXAMPLES, lesson_named
from initx.engine.training.rules import TASKS

SMALL = 80, 24
TITLES = {
    "kernel": "2 Kernel",
    "charts": "Gradient std",
    "histogram": "4 Histogram",
    "comparison": "5 Comparison",
    "microscope": "= kept",
}


def play(screen, lesson):
    for step in lesson.steps:
        assert f"{step.say} {step.ask}".strip() in screen.words, screen.text
        assert screen.session.experiment == step.experiment
        assert ("Loss by step" in screen.text) == bool(step.race)
        if (panes := step.view.get("panes")) and not step.race:
            assert {name for name, title in TITLES.items() if title in screen.text} == set(panes)
        assert ("enter: the answer" in screen.text) == bool(step.ask)
        if screen.session.place.turned(1):
            screen.press("enter")


def test_enter_plays_the_whole_course_on_a_small_screen(explore, monkeypatch):
    for name, task in TASKS.items():  # the engine's tests run these races to their ends
        monkeypatch.setitem(TASKS, name, task._replace(steps=2))
    screen = explore(size=SMALL, depth=2).press("C enter")
    for name in COURSE:
        play(screen, lesson_named(name))
    assert screen.press("backspace").row("Race of 2 steps") and screen.row("4 of 5")
    assert screen.press("esc esc").row("Histogram", "Microscope") and "Lesson" not in screen.text


def test_each_example_plays_and_inherits_nothing_of_the_last_view(explore):
    screen = explore(size=SMALL, depth=2)
    for name in EXAMPLES:
        if name in ("gpt2", "overflow"):  # which are slow, and have nothing of their own to show
            continue
        screen.press("G o d p m")
        while f"--example {name} " not in screen.words:
            screen.press("down")
        view = screen.press("enter").session.view
        assert (view.layer, view.tensor, view.histogram_axis, view.theory) == (
            1,
            "activation",
            "fixed",
            False,
        )
        play(screen, lesson_named(name))


@pytest.mark.parametrize("size", [SMALL, (160, 48)])
def test_the_keys_stay_live_and_a_step_sets_the_view_anew(explore, size):
    lesson = lesson_named("small-and-large")
    screen = explore(lesson=lesson, size=size).press("right right + x n 5 enter esc")
    assert screen.row("depth 5", "layer 3 / 5") and lesson.steps[0].ask in screen.words
    assert "Gradient std" not in screen.text and "Gradient std" in screen.press("3").text
    assert "he_uniform" in screen.press("a").text
    assert screen.press(".").row("depth 8", "layer 8 / 8") and screen.session.count == 3
    assert "◆" not in screen.text and "he_uniform" not in screen.text


def test_undo_stops_at_the_step_and_ascii_names_the_arrow_keys(explore):
    screen = explore(lesson=lesson_named("symmetry"), ascii=True).press("enter + u u")
    assert screen.row("nothing to undo in this step") and "Press Down to" in screen.words
