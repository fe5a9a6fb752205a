import json
from pathlib import Path

import numpy as np
import pytest

import initx
from initx.tui.state.session import Session
from initx.tui.wording import in_keys

RELEASE = Path(__file__).parents[1] / "release" / "4b80b18"
WITH_RUNS = [p for p in sorted(RELEASE.glob("*.json")) if "runs" in json.loads(p.read_text())]


def test_every_document_of_the_first_release_opens_with_its_own_figures():
    for path in WITH_RUNS:
        session, model = Session(initx.load(path)), path.stem.startswith("check")
        session.wait(120)
        assert session.editable != model, path
        for run, series in zip(json.loads(path.read_text())["runs"], session.series(), strict=True):
            assert (series.run.rows(), series.run.verdict) == (run["layers"], run["verdict"]), path
            assert bool(series.run.histograms) != model, path


@pytest.mark.parametrize("name", ["trials", "overflow", "tune_nothing", "check_sound"])
def test_each_kind_of_them_shows_its_verdicts(explore, name):
    report = initx.load(RELEASE / f"{name}.json")
    screen = explore(report=report, size=(80, 24)).press("esc")
    assert ("not saved" in screen.press("left").text) == name.startswith("check")
    assert all(screen.row(run.scheme[:12], run.verdict) for run in report.runs)


def test_a_saved_simulation_can_be_changed_and_undo_brings_the_saved_runs_back(explore):
    document = initx.propagate("he", depth=4).to_dict()
    document["runs"][0]["layers"][1]["activation_std"] = 123
    screen = explore(report=document)
    assert screen.row("A 123.0")
    assert "123.0" not in screen.press("r").text
    assert screen.press("u").row("A 123.0")


def test_a_tuning_shows_its_reason_and_code_and_the_histograms_of_its_own_network(explore):
    tuning = initx.load(RELEASE / "tune_rebuilt.json")
    screen = explore(report=tuning)
    assert in_keys(tuning.reason)[:80] in screen.words
    assert tuning.code["torch"].splitlines()[-1] in screen.text
    assert screen.press("esc").row("B lecun_normal:gain=0.6649 --residual scaled", "stable")
    options = {
        "width": 32,
        "depth": 60,
        "batch": 64,
        "norm": "batch",
        "residual": "scaled",
        "seed": 10001,
    }
    (expected,) = initx.histogram(tuning.scheme, **options).to_dict()["histograms"]
    shown = screen.session.series()[1].run.histograms["activation", 60]
    assert shown.counts.tolist() == expected["counts"]


def test_a_histogram_opens_at_its_layer_and_tensor(explore):
    assert "gradient · layer 3" in explore(report=initx.load(RELEASE / "histogram.json")).text


@pytest.mark.parametrize("command", [initx.propagate, initx.histogram])
def test_a_result_whose_input_is_gone_opens_read_only(explore, command):
    np.save("data.npy", np.eye(4))
    document = command("he", input="data.npy", depth=2).to_dict()
    Path("data.npy").unlink()
    screen = explore(report=document)
    assert "read-only" in screen.text
    assert ("not saved" in screen.text) == (command is initx.propagate)
    assert screen.press("x r").row("A he")


def test_more_than_six_schemes_can_be_explored_but_not_changed(explore):
    screen = explore(report=initx.propagate([f"he:gain={n}" for n in range(1, 8)], depth=3))
    assert "read-only" in screen.text
    assert "Initializer" not in screen.text
    assert screen.press("x + n 1 r up").row("▸ G he:gain=7")
    assert all(series.run.histograms for series in screen.session.series())
    assert not screen.press("q").app.is_running
