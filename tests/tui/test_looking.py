import re

import pytest
from textual import events

import initx
from initx.engine.experiments.examples import EXAMPLES
from initx.tui import keys

BRAILLE = re.compile("[\u2801-\u28ff]")
SMALL = 80, 24


def test_it_opens_on_the_default_experiment_with_charts_verdicts_and_decades(explore):
    screen = explore()
    for size in ((120, 40), SMALL, (200, 60)):
        text = screen.resize(size).text
        assert re.search(r"A naive-small +vanishing +-61\.2 / -62\.4 +0\.0463 → 2\.67e-63", text)
        assert re.search(r"B naive-large +exploding.*\n.*C he +stable", text)
        for part in ("Activation std", "Gradient std", "Histogram", "? help", "q quit"):
            assert part in text
        assert len(BRAILLE.findall(text)) > 100
        assert len(re.findall(r"layer 0 .*10 .*20", text)) == 1  # the x axes, side by side
        assert ("he_uniform" in text) == (size != SMALL)


def test_the_cursor_moves_stays_within_the_layers_and_shows_exact_values(explore):
    screen = explore()
    walk = {"right l": 3, "left h h h": 0, "G right": 50, "g": 0, "L L H": 5, "end pageup": 45}
    for pressed, layer in (walk | {": 3 0 enter": 30}).items():
        assert screen.press(pressed).session.view.layer == layer
    assert "layer 30 / 50" in screen.text
    assert round(float(re.search(r"C (0\.\d{4}) ", screen.text)[1]), 3) == 0.396


def test_playing_runs_to_the_last_layer_and_stops(explore):
    screen = explore(depth=4).press("space")
    assert "▶" not in screen.until("layer 4 / 4")
    assert not screen.session.view.playing


def test_each_histogram_has_its_own_axis_and_its_zeros_apart(explore):
    screen = explore().press("G")
    assert re.search(r"0 +\d\.\de-62 +0 +\d\.\de\+47 +0 +\d\.\d ", screen.text)
    assert screen.text.count("% zero") == 3
    for tensor in ("preactivation", "gradient", "weight", "activation"):
        assert f"Histogram · {tensor} · layer 50" in screen.press("o").text
        assert len(screen.row("│ std ").split("std ")) == 4
    assert "layer 0 has no weight" in screen.press("g o o o").text


def test_on_a_shared_axis_and_over_depth_the_values_shrink_and_blow_up(explore):
    def places(row):
        return {found[1]: found.start() for found in re.finditer("[▁-█]([ABC])", row)}

    screen = explore(size=SMALL).press("G d")
    a, b, c = (
        places(screen.row(f"│ {name} "))[name[0]]
        for name in ("A naive-small", "B naive-large", "C he")
    )
    one = screen.row("|value|").index(" 1 ")
    assert a < one - 25 < one + 15 < b
    assert abs(c - one) < 3

    rows = [
        places(row) for row in screen.press("d").text.splitlines() if row.startswith("│ layer ")
    ]
    smalls, larges = ([row[letter] for row in rows[1:]] for letter in "AB")
    assert len(rows) > 3
    assert (smalls, larges) == (sorted(set(smalls), reverse=True), sorted(set(larges)))


def test_one_key_fits_the_axes_to_the_selected_scheme(explore):
    screen = explore().press("up")
    assert "1e+47┤" in screen.text
    assert "1e+47┤" not in screen.press("f").text
    assert "0.1┤" in screen.text


def test_overflow_zero_and_the_formats_limits_are_marked(explore):
    text = explore(example="float16").text
    assert all(mark in text for mark in ("▲inf B", "▼0 A", "float16 max", "float16 min"))


def test_any_figure_can_be_charted(explore):
    screen = explore("he", SMALL, activation="tanh", depth=5)
    assert "running" not in screen.text
    titles = {re.search(r"3 (.+?) ━", screen.press("v").text)[1] for _ in range(11)}
    assert {"Dead fraction", "Saturated fraction", "Input variation", "Activation std"} <= titles


def test_the_theory_can_be_dotted_in_and_says_where_it_does_not_apply(explore):
    screen = explore(["he", "identity"])
    plain = len(BRAILLE.findall(screen.text))
    assert len(BRAILLE.findall(screen.press("p").text)) > plain
    assert "No theory: the weights are not random" in screen.press("down").text


def test_slow_work_shows_its_prediction_and_its_progress_at_once(explore):
    screen = explore("he", width=1024, depth=1000)
    assert screen.until("The dotted lines are the theory's", "running…", r"░ +\d+%")


def test_the_band_fills_in_as_trials_finish(explore):
    screen = explore("he", trials=10_000)
    assert screen.until("░" * 12, r"\d+ of \d+")
    assert screen.session.working


def test_a_small_screen_names_its_hidden_panes_and_scrolls_the_diagnosis(explore):
    screen = explore(size=SMALL).press("down")
    assert screen.row("1 Initializer │ 2 Kernel │ 4 Histogram")
    assert "gains 47 decades" not in screen.words
    read = screen.words + "".join(screen.press("]").words for _ in range(4))
    for text in (read, screen.press("[ [ [ [ 5").words, screen.press("esc i").words):
        assert all(part in text for part in ("gains 45 decades", "gains 47 decades"))
    assert "double_penalty" in screen.words
    for opening, part in (("esc 1", "he_uniform"), ("tab", "fan_in"), ("tab tab", "% zero")):
        text = screen.press(opening).text
        assert all(shown in text for shown in (part, "Gradient std", "C he"))
    assert "fan_in" in screen.click("2 Kernel").text


def test_an_examples_lesson_stays_through_changes_until_it_is_hidden(explore):
    screen, lesson = explore(example="symmetric", size=SMALL), EXAMPLES["symmetric"].text
    assert screen.row("C he ", "stable")
    assert lesson in screen.press("right down r +").words
    assert lesson not in screen.press("esc").words


def test_the_focus_shows_without_colour_and_a_pane_zooms(explore):
    screen = explore(size=(112, 32), depth=3)
    for key, title in {"1": "Initializer", "2": "Kernel", "tab": "Activation", "4": "Hist"}.items():
        assert re.search(rf"┏━ \d {title}", screen.press(key).text)
    assert "Comparison" not in screen.press("z").text
    assert "Comparison" in screen.press("esc").text
    assert "┏━ 5 Comparison" in screen.press("tab").text


def test_the_mouse_moves_the_cursor_selects_and_previews(explore):
    screen = explore()
    assert screen.click("layer 0").session.view.layer == 0
    assert screen.click("0    40").session.view.layer in (29, 30)  # under the label 30
    assert screen.press("g").mouse("layer 0", events.MouseScrollDown).session.view.layer == 1
    assert screen.click("+45.5").row("▸ B naive-large")
    assert screen.mouse("+45.5", events.MouseScrollDown).row("▸ C he")
    assert screen.click("lecun_uniform").row("◆ lecun_uniform")
    assert screen.click("torch").row("[torch]")


def test_the_help_lists_every_key_and_the_palette_runs_a_command_by_name(explore):
    screen = explore(size=(160, 48), depth=3).press("?")
    assert "does not guarantee that a network trains well" in screen.words
    scopes = ("initializer", "kernel", "look", "compare", "change", "screen")
    text = screen.text
    assert all(action.help[:24] in text for scope in scopes for action in keys.SCOPES[scope])
    screen.press("esc ctrl+p pagedown pageup").type("light or").until("Light or dark theme")
    assert not screen.app.focused.cursor_blink
    screen.press("enter").until(r"\? help")
    assert screen.app.theme == "light"


@pytest.mark.parametrize("ascii", [False, True])
def test_wide_characters_break_no_frame(explore, ascii):
    from rich.cells import cell_len

    document = initx.propagate("he", depth=2).to_dict()
    document["runs"][0]["scheme"] = "初期化" * 9
    document["experiment"]["input"] = "データ" * 9
    rows = explore(report=document, size=(61, 24), ascii=ascii).text.splitlines()
    assert {cell_len(row) for row in rows} == {61}
    assert all(row[-1] in "│|" for row in rows if row[0] in "│|")
    assert sum(("????" if ascii else "初期化") in row for row in rows) >= 2
