import re

import pytest

SMALL = 80, 24


def test_it_follows_the_layer_and_the_scheme_and_shows_their_arithmetic(explore):
    screen = explore(size=SMALL).press("6")
    assert re.search(r"fan +64 +64", screen.text) and screen.row("× variance", "1.00e-04")
    kept = [float(x) for x in re.search(r"= kept +(\S+) +(\S+)", screen.text).groups()]
    assert kept == pytest.approx([64 * 1e-4 / 2] * 2, rel=0.05)
    assert screen.press("up").row("× variance", "0.0313")
    assert screen.press("G").row("the inputs blur into one") and screen.row("C he", "stable")
    assert screen.press("1 down down down 2 esc").row("6 Microscope · C")


@pytest.mark.parametrize(
    ("scheme", "options", "remark"),
    [
        ("naive-large", {"activation": "tanh"}, "are saturated"),
        ("he", {"depth": 12, "width": 16}, "are dead"),
        ("constant:value=0.1", {}, "every unit is a copy"),
        ("lecun_normal", {"activation": "sigmoid"}, "the input no longer matters"),
        ("siren", {"activation": "sine"}, "slope÷30"),
        ("constant:value=0.015625", {"size": (160, 48)}, "scales the signal by 1.0000×"),
        ("zeros", {}, "Every value is zero"),
        ("normal:std=1e200", {}, "have overflowed"),
        ("he", {"arch": "transformer", "width": 8, "batch": 2}, "more terms; z zooms"),
    ],
)
def test_it_says_what_there_is_to_see(explore, scheme, options, remark):
    assert remark in explore(scheme, **{"depth": 5, "size": SMALL} | options).press("6 G").words


def test_a_tall_screen_has_it_beside_the_histograms_and_a_plain_one_gets_ascii(explore):
    text = explore("he", (160, 48), depth=3, ascii=True).text
    assert "4 Histogram" in text and "= kept" in text and text.isascii()
    assert [row for row in text.splitlines()[:-1] if "?" in row.replace("level?", "")] == []


def test_with_trials_it_stays_with_the_first_seed(explore):
    screen = explore("naive-large", SMALL, depth=3, width=16).press("6 right")
    forward, remark = screen.row("measured").split()[-3], screen.row("This layer scales")
    assert screen.press("b").row("measured").split()[-3:-1] == [forward, "-"]
    assert screen.row(remark)
