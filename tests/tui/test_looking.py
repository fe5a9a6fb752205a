import re
from pathlib import Path

import pytest
from textual import events

import initx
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
    assert "▶ layer" not in screen.until("layer 4 / 4")
    assert not screen.session.view.playing


def test_the_first_screen_says_what_it_shows_and_its_histograms_differ_in_size(explore):
    screen = explore(size=SMALL)
    assert screen.row("Each line is an initializer") and screen.row("Gradient std ← right to left")
    assert screen.row("│ 0 ").count("4.0") == 3
    # The positive half of N(0, 12²) has 74% of its values beyond 4.
    assert screen.row("74% off the axis ▶")
    small, large, he = (screen.text.splitlines()[-10][x : x + 24] for x in (2, 28, 54))
    assert small.count("█") <= 2 < 6 < he.count("█") and "█" not in large
    assert "Each line is" not in screen.press("+").text


def test_each_histogram_can_have_its_own_axis_and_has_its_zeros_apart(explore):
    screen = explore().press("G d d d")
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


def test_a_line_that_the_axis_would_hide_is_fitted_and_the_others_get_arrows(explore):
    screen = explore(["naive-small", "naive-large", "glorot_normal", "he"])
    assert "fitted" not in screen.text
    assert screen.press("down down").row("Activation std · fitted to C")
    left = "\n".join(row[30:76] for row in screen.text.splitlines()[:18])
    assert "B↑" in left and "A↓" in left and "1e+47" not in left
    assert "fitted" not in screen.press("down").text
    assert "1e+47┤" in screen.press("up f").text


def test_any_figure_can_be_chosen_from_a_list(explore):
    screen = explore("he", SMALL, activation="tanh", depth=5)
    assert "running" not in screen.text
    listed = screen.press("v").text
    assert all(title in listed for title in ("Dead fraction", "Input variation", "Weight std"))
    assert "Attention" not in listed and screen.row("3 Activation std", "Gradient std")
    assert screen.press("up enter").row("3 Saturated fraction", "Gradient std")
    assert screen.press("ctrl+p").type("left chart").until("Choose the left chart's figure")


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_the_table_has_the_decades_that_the_findings_tell(explore, activation):
    screen = explore(example="tanh", activation=activation, size=(160, 48))
    runs, checked = screen.text and [one.run for one in screen.session.series()], 0
    for letter, run in zip("ABCDE", runs, strict=True):
        row = screen.row(f"{letter} {run.scheme} ", " → ")
        cells = dict(
            zip(
                ("signal", "gradient"),
                re.search(r"([-+]\S+) / +([-+]\S+)", row).groups(),
                strict=True,
            )
        )
        for finding in run.findings:
            if told := re.search(r"The (\w+) (gains|loses) (\S+) decades", finding.effect):
                figure = float(told[3]) * (1 if told[2] == "gains" else -1)
                assert float(cells[told[1]]) == pytest.approx(
                    figure, abs=0.5 if abs(figure) > 9 else 0
                )
                checked += 1
    assert checked >= 5


def test_histograms_that_find_no_room_are_named(explore):
    screen = explore(example="tanh", size=SMALL)
    assert screen.row("A naive-small", "C lecun_normal", "+D") and screen.row("+E")
    assert screen.press("up").row("E he_normal", "+A")


def test_advice_names_keys_and_no_flags(explore):
    for options in (
        {"activation": "gelu"},
        {"residual": "plain"},
        {"width": 4},
        {"norm": "batch"},
    ):
        screen = explore("he", SMALL, depth=40, **options).press("i")
        by_flags = str(initx.propagate("he", depth=40, **options).runs[0])
        assert re.search("--|`initx", by_flags), by_flags
        assert "key " in screen.words and not re.search(r"--\w|`initx", screen.words)
        screen.close()


def test_one_key_saves_the_view_as_a_figure(explore):
    pytest.importorskip("matplotlib")
    screen = explore("he", SMALL, depth=2, width=8)
    for count, pane in enumerate("346", 1):
        assert "running" not in screen.press(pane).text
        assert screen.press("P").until("Saved initx-.*png")
        assert len({path.read_bytes() for path in Path().glob("*.png")}) == count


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
    assert "A factor of ten." in screen.press("pagedown pagedown").words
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


def test_a_drift_past_two_decades_that_is_no_error_is_marked(explore):
    screen = explore("he", SMALL, norm="batch", depth=30, loss="random")
    assert re.search(r"drifting .* / \+2\.\d\*", screen.text) and screen.row("*such networks")


def test_work_that_ends_as_the_app_does_finds_no_screen_and_no_fault(explore):
    screen = explore(depth=2)
    screen.close()
    screen.app.on_outdated()
    assert not screen.app.screen_stack
