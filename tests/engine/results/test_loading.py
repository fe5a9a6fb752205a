import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import initx
from initx.engine.experiments.experiment import Experiment
from initx.engine.results import loading
from initx.engine.simulation.propagate import propagate
from initx.engine.simulation.simulate import HistogramRequest

RELEASED = Path(__file__).parents[2] / "release" / "4b80b18"
COMMANDS = {
    stem: recorded["command"].split()[0]
    for stem, recorded in json.loads((RELEASED / "interface.json").read_text())["documents"].items()
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "result.json").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "result.json"

    return save


@pytest.mark.parametrize(("stem", "command"), COMMANDS.items())
def test_what_the_first_release_wrote_opens_whole(stem, command):
    stored = json.loads((RELEASED / f"{stem}.json").read_text())
    result = initx.load(RELEASED / f"{stem}.json")
    assert result.to_dict() == stored | {"command": command}
    assert result.ok == stored.get("ok", all(run["ok"] for run in stored.get("runs", ())))
    for run, then in zip(getattr(result, "runs", ()), stored.get("runs", ()), strict=True):
        now = run.to_dict()
        for finding, old in zip(now.pop("findings"), then.pop("findings"), strict=True):
            assert old.items() <= finding.items()
        assert then.items() <= now.items()


def test_a_models_result_opens_with_its_fix_and_without_pytorch():
    program = (
        "import sys; sys.modules['torch'] = None; import initx; "
        f"print(initx.load({str(RELEASED / 'check_broken.json')!r}).fix.code)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "kaiming_normal_" in done.stdout, done.stderr


def test_a_tuning_keeps_its_recommendation():
    tuning = initx.load(RELEASED / "tune_rebuilt.json")
    assert (tuning.scheme, tuning.changes) == ("lecun_normal:gain=0.6649", {"residual": "scaled"})


def test_a_run_comes_back_with_its_overflows_missing_values_and_histograms(saved):
    report = propagate(Experiment.parse(dtype="float16", depth=7, trials=2), HistogramRequest())
    for run, back in zip(report.runs, initx.load(saved(report.to_dict())).runs, strict=True):
        assert back.to_dict() == run.to_dict() and back.histograms.keys() == run.histograms.keys()
        for key, values in run.figures.items():
            np.testing.assert_array_equal(back.figures[key], values)
    assert report.runs[1].at("activation_std", 7) == math.inf


def test_an_overflow_is_recognized_in_a_document_that_does_not_mark_it():
    large = initx.load(RELEASED / "overflow.json").runs[1]
    assert large.at("activation_std", 9) == math.inf and math.isnan(large.at("weight_std", 0))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_document_that_a_shell_or_an_editor_saved_again_opens(saved, encoding):
    stored = json.loads((RELEASED / "normed.json").read_text()) | {"later": "key"}
    text = json.dumps(stored, indent=2).replace("\n", "\r\n")
    assert stored.items() <= initx.load(saved(text.encode(encoding))).to_dict().items()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ((RELEASED / "default.json").read_text()[:-200], "cut short"),
        ("", "cut short"),
        (b"\x93NUMPY\xff", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ([1, 2], "not a result that initx wrote"),
        ({"schema": 1, "name": "other"}, "not a result that initx wrote"),
        ({"schema": 2, "runs": []}, "from a later initx"),
        ({"schema": 1, "runs": []}, "lacks the key 'experiment'"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_one_line(saved, content, words):
    with pytest.raises(initx.InputError, match=words) as raised:
        initx.load(saved(content))
    assert "\n" not in str(raised.value)


def test_a_missing_or_oversized_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(initx.InputError, match="cannot read"):
        initx.load(tmp_path / "missing.json")
    monkeypatch.setattr(loading, "MAX_BYTES", 100)
    with pytest.raises(initx.InputError, match="past the limit"):
        initx.load(RELEASED / "default.json")


@settings(max_examples=200)
@given(st.sampled_from(["check_broken", "tune", "transformer", "inspect"]), st.data())
def test_a_damaged_document_opens_or_gets_an_input_error(saved, stem, data):
    stored = node = json.loads((RELEASED / f"{stem}.json").read_text())
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, "x", -1, 10**400, 0.5, math.nan, [], {}, [[]]]))
    try:
        result = initx.load(saved(stored))
    except initx.InputError:
        return
    assert str(result) and json.dumps(result.to_dict(), allow_nan=False)


def test_a_finding_comes_back_with_its_parts(saved):
    report = initx.propagate("naive-large", dtype="float16", depth=10)
    assert any(finding.remarks for finding in report.runs[0].findings)
    assert initx.load(saved(report.to_dict())).runs[0].findings == report.runs[0].findings


@pytest.mark.parametrize("layer", [0, 1])
def test_a_models_result_in_which_a_layer_has_no_name_is_refused(layer, tmp_path):
    saved = Path(__file__).parents[2] / "release" / "733c43f" / "check_sound.json"
    document = json.loads(saved.read_text())
    del document["runs"][0]["layers"][layer]["name"]
    (tmp_path / "saved.json").write_text(json.dumps(document))
    with pytest.raises(initx.InputError, match="lacks the key 'name'"):
        initx.load(tmp_path / "saved.json")
