import math
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import initx
from initx.engine.views.panels import LinePanel, PanelLine
from initx.engine.views.picture import Picture

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")

HOSTILE = '_<script>$\\frac$</script>&"\x1b'
SHOWN = '_<script>$\\frac$</script>&"\\x1b'
SMALL = ("--width", 4, "--depth", 3)


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.text += text


@pytest.fixture
def hostile():
    report = initx.propagate("he", width=4, depth=3)
    return replace(report, runs=(replace(report.runs[0], scheme=HOSTILE),), notes=(HOSTILE,))


@pytest.mark.parametrize(
    ("arguments", "name", "start"),
    [
        (("propagate", "--trials", 2), "a.PDF", b"%PDF"),
        (("histogram", "--init", "normal:std=1e-100", "--init", "zeros"), "a.png", b"\x89PNG"),
        (("train", "--steps", 2, "--lr", 1e30), "a.svg", b"<?xml"),
    ],
)
def test_a_figure_is_saved_beside_the_result(cli, tmp_path, arguments, name, start):
    finished = cli(*arguments, *SMALL, "--figure", tmp_path / name, "--format", "json")
    assert (finished.status, finished.json["command"]) == (0, arguments[0])
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.jpg", "must end in .png, .svg or .pdf"), ("no/a.png", "folder"), ("a.png", "pip install")],
)
def test_what_cannot_be_saved_is_refused_before_the_work(cli, tmp_path, monkeypatch, name, message):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    finished = cli("propagate", "--figure", tmp_path / name)
    assert (finished.status, finished.out) == (2, "")
    assert message in finished.err


def test_a_line_shows_its_run_across_the_whole_float_range_and_marks_where_it_is_lost():
    stds = [0, 1e-300, 1, 1e300, math.inf, math.inf]
    panel = LinePanel("std", "layer", [PanelLine("a", 0, range(6), stds)])
    (axes,) = Picture("", [panel]).figure().axes
    line, overflow, zero = axes.lines
    np.testing.assert_array_equal(line.get_ydata(), [np.nan, -300, 0, 300, np.nan, np.nan])
    assert (list(overflow.get_xdata()), list(zero.get_xdata())) == ([4], [0])
    labels = {tick.get_position()[1]: tick.get_text() for tick in axes.get_yticklabels()}
    assert (labels[-200], labels[0]) == ("10⁻²⁰⁰", "1")


def test_a_lone_value_shows_and_marks_at_one_place_do_not_hide_each_other():
    lines = [PanelLine("", colour, range(20), [1] + [0] * 19) for colour in range(2)]
    (axes,) = Picture("", [LinePanel("std", "layer", lines)]).figure().axes
    first, mark, _, other_mark = axes.lines
    assert first.get_marker() == "o" and np.flatnonzero(first.get_markevery()).tolist() == [0]
    assert mark.get_xdata() == other_mark.get_xdata() and mark.get_ydata() < other_mark.get_ydata()


def test_a_histogram_of_zeros_says_so_in_place_of_an_axis():
    (axes,) = initx.histogram("zeros", width=4, depth=1).figure().axes
    assert not axes.get_xticklabels() and "every value is 0" in axes.texts[0].get_text()


def test_a_log_x_axis_has_a_tick_at_each_point_that_has_room():
    line = PanelLine("a", 0, [10, 11, 100], [1, 1, 2])
    (axes,) = Picture("", [LinePanel("size", "width", [line], log_x=True)]).figure().axes
    ticks = [(tick.get_position()[0], tick.get_text()) for tick in axes.get_xticklabels()]
    assert ticks == [(1, "10"), (2, "100")]


def test_a_name_stays_text_in_a_figure(hostile):
    texts = ElementTree.fromstring(hostile.picture().encoded(".svg")).itertext()
    assert f"{SHOWN}: {hostile.runs[0].verdict}" in texts


def test_a_notebook_gets_a_table_and_a_chart_in_which_names_stay_text(hostile):
    page = Page(hostile)
    assert {"table", "img"} <= page.tags
    assert "script" not in page.tags
    assert SHOWN in page.text


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (lambda: initx.train("he", width=4, depth=2, steps=2), "Accuracy"),
        (lambda: initx.tune("he", depth=2, batch=8), "torch.nn.init"),
        (lambda: initx.histogram("he", depth=2), "pip install matplotlib"),
        (lambda: initx.describe("he_normal", "5x5x3x6"), "25·3 = 75"),
        (lambda: initx.defaults("dense", 128, 256), "0.0722"),
    ],
    ids=["train", "tune", "histogram", "describe", "defaults"],
)
def test_without_matplotlib_a_notebook_still_gets_the_table(monkeypatch, result, words):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = Page(result())
    assert ("table" in page.tags, "img" in page.tags, words in page.text) == (True, False, True)


def test_a_model_s_chart_is_its_trunk_with_the_fix_drawn_over_it():
    saved = initx.load(Path(__file__).parents[2] / "release/4b80b18/check_broken.json")
    run = replace(saved.runs[0], trunk=(2, 4, 6))
    fix = replace(saved.fix, figures={"activation_std": np.arange(run.depth + 1.0)})
    now, fixed = replace(saved, runs=(run,), fix=fix).picture().panels[0].lines
    assert list(now.y) == [run.at("activation_std", layer) for layer in (2, 4, 6)]
    assert list(fixed.x) == list(fixed.y) == [2, 4, 6]


@pytest.mark.parametrize(
    "path",
    [
        x
        for x in sorted(Path(__file__).parents[2].glob("release/*/*.json"))
        if x.stem != "interface"
    ],
    ids=lambda path: f"{path.parent.name} {path.stem}",
)
def test_a_saved_result_shows_in_a_notebook_with_each_of_its_findings(monkeypatch, path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    if hasattr(result := initx.load(path), "_repr_html_"):
        page = Page(result)
        runs = result.runs if result.command in ("propagate", "check") else ()
        assert "table" in page.tags
        assert all(finding.message in page.text for run in runs for finding in run.findings)
    else:
        assert result.command in repr(result)
