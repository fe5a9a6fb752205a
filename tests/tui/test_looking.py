import re

import pytest

import initx
from initx.tui import keys

BRAILLE = re.compile("[\u2801-\u28ff]")


@pytest.mark.parametrize("size", [(80, 24), (120, 40), (200, 60)])
def test_it_opens_on_the_default_experiment_with_charts_and_verdicts(explore, size):
    screen = explore(size=size)
    for words in (["naive-small", "vanishing"], ["naive-large", "exploding"], ["he", "stable"]):
        assert screen.row(*words)
    for text in ("Activation std", "Gradient std", "Histogram", "0.0463 → 2.67e-63", "? help"):
        assert text in screen.text
    assert len(BRAILLE.findall(screen.text)) > 100
    assert ("Initializer" in screen.text) == (size[0] > 80)


@pytest.mark.parametrize(
    ("pressed", "layer"),
    [
        ("right l", 3),
        ("left h h", 0),
        ("G right", 50),
        ("G g", 0),
        ("L L H", 6),
        (": 3 0 enter", 30),
    ],
)
def test_the_cursor_moves_and_stays_within_the_layers(explore, pressed, layer):
    assert re.search(rf"layer +{layer} / 50", explore().press(pressed).text)


def test_the_cursor_shows_exact_values(explore):
    std = explore().press(": 3 0 enter").row("C he", "stable").partition("stable")[2].split()[0]
    assert (len(std), round(float(std), 3)) == (6, 0.396)


def test_playing_runs_to_the_last_layer_and_stops(explore):
    screen = explore(depth=4).press("space")
    assert "▶" in screen.text
    for _ in range(5):
        screen.desk.tick()
    assert "layer 4 / 4" in screen.text
    assert not screen.desk.animated


def test_each_histogram_has_its_own_axis_and_its_zeros_apart(explore):
    screen = explore().press("G")
    assert re.search(r"0 +\d\.\de-62 +0 +\d\.\de\+47 +0 +\d\.\d ", screen.text)
    assert screen.text.count("% zero") == 3
    for tensor in ("preactivation", "gradient", "weight", "activation"):
        assert f"Histogram · {tensor} · layer 50" in screen.press("o").text
    assert "layer 0 has no weight" in screen.press("g o o o").text


def test_one_key_fits_the_axes_to_the_selected_scheme(explore):
    screen = explore().press("up")
    assert "1e+80┤" in screen.text
    assert "1e+80┤" not in screen.press("f").text
    assert "0.1┤" in screen.text


def test_overflow_zero_and_the_formats_limits_are_marked(explore):
    text = explore(example="float16").text
    assert all(mark in text for mark in ("▲inf B", "▼0 A", "float16 max", "float16 min"))


def test_any_figure_can_be_charted(explore):
    screen, titles = explore(activation="tanh", depth=5), set()
    for _ in range(11):
        titles.add(re.search(r"3 (.+?) ━", screen.press("v").text)[1])
    assert {"Dead fraction", "Saturated fraction", "Input variation", "Activation std"} <= titles


def test_the_theory_can_be_dotted_in_and_says_where_it_does_not_apply(explore):
    screen = explore("he")
    plain = len(BRAILLE.findall(screen.text))
    assert len(BRAILLE.findall(screen.press("p").text)) > plain
    assert "No theory: the weights are not random" in explore("identity").press("p").text


def test_slow_work_shows_its_prediction_and_its_progress_at_once(explore):
    screen = explore("he", width=1024, depth=1000)
    screen.until("The dotted lines are the theory's")
    text = screen.draw()
    assert "running…" in text
    assert re.search(r"░ +\d+%", text)


def test_the_band_fills_in_as_trials_finish(explore):
    screen = explore("he", trials=10_000)
    screen.until(" of ")
    screen.until("░░░░░░░░░")
    assert screen.desk.animated


def test_findings_can_be_read_in_full_on_a_small_screen(explore):
    text = " ".join(explore(size=(80, 24)).press("down i").text.split())
    assert all(part in text for part in ("gains 45 decades", "gains 47 decades", "double_penalty"))


def test_an_examples_text_does_not_hide_its_verdict(explore):
    assert explore(example="symmetric", size=(80, 24)).row("C he ", "stable")


def test_the_focus_shows_without_colour_and_a_pane_zooms(explore):
    screen = explore()
    for number, title in enumerate(["Initializer", "Kernel", "Activation", "Histogram"], 1):
        assert f"┏━ {number} {title}" in screen.press(str(number)).text
    assert "Comparison" not in screen.press("z").text
    assert "Comparison" in screen.press("esc").text
    assert "┏━ 5 Comparison" in screen.press("tab").text


def test_a_small_screen_shares_one_slot_among_three_panes(explore):
    screen = explore(size=(80, 24))
    for key, title in (("1", "Initializer"), ("2", "Kernel"), ("4", "Histogram")):
        assert all(part in screen.press(key).text for part in (title, "Activation std", "stable"))


def test_the_help_lists_every_key_and_the_caveat(explore):
    text = explore(size=(200, 60)).press("?").text
    assert "does not guarantee that a network trains well" in " ".join(text.split())
    assert all(action.help[:24] in text for action in keys.ACTIONS if action.help)


def test_a_finished_report_can_be_explored_but_not_changed(explore):
    screen = explore(report=initx.propagate([f"he:gain={gain}" for gain in range(1, 8)], depth=5))
    before = screen.text
    assert "Initializer" not in before
    assert screen.press("x + n 1 r").session.count == 7
    assert screen.press("q").ended
