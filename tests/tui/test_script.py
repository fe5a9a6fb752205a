"""The screen for a script, on a document written by hand."""

import copy
import json
from pathlib import Path

import pytest

import initx
from initx.engine.results.run import FIGURES

NAMES = ("input", "fc1", "relu1", "fc2", "relu2", "head")


def layers(std):
    figures = dict.fromkeys(FIGURES) | {"activation_std": std, "gradient_std": 0.01}
    return [figures | {"layer": index, "name": name} for index, name in enumerate(NAMES)]


def histograms(high):
    counts = {"low": 0.0, "high": high, "counts": [1, 2, 1], "zeros": 0, "not_finite": 0}
    return [{"of": "activation", "layer": layer} | counts for layer in range(len(NAMES))]


def weight(layer):
    figures = {"mean": 0.0, "std": 0.1, "low": -1, "high": 1, "gradient_std": 0.1}
    about = {"name": f"{NAMES[layer]}.weight", "shape": [8, 8], "consistent_with": []}
    return about | figures | {"layer": layer}


DIED = {"code": "dead_units", "severity": "warning", "layer": 4, "name": "relu2", "step": 2}
RUN = {"scheme": "train.py", "resolved": None, "seed": 1, "prediction_note": None}
SETTINGS = {"target": "train.py", "input_shape": [2, 8], "input_dtype": "float32", "seed": 1}
SCRIPT = {
    "schema": 1,
    "command": "run",
    "experiment": SETTINGS | {"mode": "train", "dtype": "float32", "depth": 5, "loss": "given"},
    "runs": [
        RUN
        | {"findings": [DIED | {"message": "They died."}], "trunk": [1, 3, 5]}
        | {"layers": layers(0.5), "histograms": histograms(11.0)}
    ],
    "parameters": [weight(1), weight(3), weight(5)],
    "loss": {"value": 2.25, "cross_entropy": None},
    "fix": None,
    "script": {"arguments": ["train.py"], "updates": 3, "error": None},
    "optimizers": [{"class": "SGD", "groups": []}],
    "history": {
        "steps": [0, 1, 2],
        "loss": [2.25, 1.75, 1.25],
        "gradient_norm": {},
        "update_ratio": {"fc1.weight": [0.011, 0.012, 0.013], "fc2.weight": [0.021, 0.022, None]},
        "snapshots": [
            {"step": step, "layers": layers(0.5 + step), "histograms": histograms(11.0 + step)}
            for step in range(4)
        ],
    },
}


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_it_opens_at_the_step_of_a_finding_and_keys_go_through_time(size, explore):
    screen = explore(report=SCRIPT, size=size)
    for text in (
        "step 2 / 3",
        "1.25 at step 2",
        "They died.",
        "Update ratio · fc2.weight",
        ",. step",
    ):
        assert text in screen.words
    screen.press(", k")
    for text in ("step 1 / 3", "1.75 at step 1", "std 1.50", "update ratio 0.0220", " 12"):
        assert text in screen.words
    assert "now 1.500 start 0.5000" in screen.press("2").words
    assert "step 0 / 3" in screen.press(", ,").words
    assert "step 2 / 3" in screen.press("n").words
    assert "step 3 / 3" in screen.press(". . .").words


def test_the_update_ratio_is_charted_by_depth(explore):
    screen = explore(report=SCRIPT, size=(160, 48)).press(", V down enter")
    assert "Update ratio · trunk" in screen.words and "now 0.02200 start 0.02100" in screen.words


def test_a_script_without_an_update_opens(explore):
    document = copy.deepcopy(SCRIPT)
    document["history"] |= {"steps": [], "loss": [], "update_ratio": {}, "snapshots": []}
    assert "There was no update." in explore(report=document).press(". n j").words


def test_a_history_that_does_not_fit_its_run_is_refused(tmp_path):
    document = copy.deepcopy(SCRIPT)
    document["history"]["loss"].pop()
    Path(path := tmp_path / "saved.json").write_text(json.dumps(document))
    with pytest.raises(initx.InputError, match="damaged"):
        initx.load(path)
