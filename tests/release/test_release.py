"""What a release promised still holds. `scripts/pin_release.py` records each folder here."""

import json
from pathlib import Path

import pin_release
import pytest

import initx
from initx.cli.main import COMMANDS

INTERFACES = {
    path.parent: json.loads(path.read_text())
    for path in Path(__file__).parent.glob("*/interface.json")
}

# A later release may judge better, so only the keys of these are held, and not their values.
JUDGED = {"findings", "fix", "verdict", "failing_fraction", "peers"}
# What CHANGELOG.md says has changed, with the step to upgrade.
RENAMED = {"normal": "normal:std=1"}
NEW_DEFAULTS = {("inspect", "layout"): "None"}
ADVISED = {"arguments", "code", "bias_code", "reason"}


def each(key):
    return [
        pytest.param(folder, name, value, id=f"{folder.name} {name}")
        for folder, interface in INTERFACES.items()
        for name, value in interface[key].items()
    ]


def assert_holds(now, then, where, values=True):
    """`now` has every key of `then`, and the same figures. Sentences may be reworded."""
    if now is None and where.endswith(".peers"):
        pass  # a parameter may have none
    elif isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}.{key}"
            assert_holds(now[key], value, f"{where}.{key}", values and key not in JUDGED)
    elif isinstance(then, list) and values:
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    elif isinstance(then, list):
        for item in now if then else ():
            assert_holds(item, then[0], where, values=False)
    elif isinstance(then, float) and values:
        # float32 sums, and the rounding to float16 after them, depend on the processor.
        assert now == pytest.approx(then, rel=2e-3, abs=1e-6 * ("mean" in where)), where
    elif then is None and ".loss." in where:
        pass  # a model that returns plain logits had no first loss, and may have one now
    elif where.endswith("_scheme"):
        assert now == RENAMED.get(then, then), where
    elif values and not (isinstance(then, str) and then.count(" ") > 3):
        assert now == then, where


@pytest.mark.parametrize(("folder", "command", "flags"), each("flags"))
def test_every_flag_remains(folder, command, flags):
    assert set(flags) <= set(pin_release.flags()[command])


@pytest.mark.parametrize("folder", INTERFACES, ids=lambda folder: folder.name)
def test_every_public_name_remains(folder):
    assert set(INTERFACES[folder]["names"]) <= set(initx.__all__)
    assert issubclass(initx.InputError, ValueError)


@pytest.mark.parametrize(("folder", "function", "then"), each("arguments"))
def test_a_function_takes_the_same_arguments_and_needs_no_new_one(folder, function, then):
    now = pin_release.arguments()[function]
    then = [[name, kind, NEW_DEFAULTS.get((function, name), value)] for name, kind, value in then]
    positional = [argument for argument in then if argument[1] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional
    assert [argument for argument in then if argument not in now] == []
    assert not [argument for argument in now if argument not in then and "_empty" in argument[2]]


@pytest.mark.parametrize(("folder", "command", "status"), each("statuses"))
def test_an_exit_status_remains(folder, command, status):
    assert pin_release.finished(command)[0] == status


@pytest.mark.parametrize(("folder", "stem", "recorded"), each("documents"))
def test_a_seeded_command_keeps_its_keys_and_figures(folder, stem, recorded):
    if "models.py" in recorded["command"]:
        pytest.importorskip("torch")
    status, text = pin_release.finished(recorded["command"])
    now, then = json.loads(text), json.loads((folder / f"{stem}.json").read_text())
    assert status == recorded["status"]
    if stem == "list":  # the catalogue may grow
        for key, rows in then.items():
            if isinstance(rows, list):
                by_name = {(row["name"], row.get("framework")): row for row in now[key]}
                now[key] = [by_name[row["name"], row.get("framework")] for row in rows]
    if stem.startswith("tune"):
        for key in ADVISED:
            assert_holds(now[key], then.pop(key), key, values=False)
        if then["ok"]:
            assert_holds(now["runs"].pop(), then["runs"].pop(), "recommendation", values=False)
    assert_holds(now, then, stem)


def test_the_latest_release_has_a_document_of_every_command():
    latest = max(INTERFACES.values(), key=lambda interface: len(interface["flags"]))
    recorded = {document["command"].split()[0] for document in latest["documents"].values()}
    assert recorded | {"explore"} == set(latest["flags"]) <= set(COMMANDS)


@pytest.mark.parametrize(
    "path",
    [path for folder in INTERFACES for path in folder.glob("*.json") if path.stem != "interface"],
    ids=lambda path: f"{path.parent.name} {path.stem}",
)
def test_what_a_release_saved_opens_whole(path):
    stored, result = json.loads(path.read_text()), initx.load(path)
    assert stored.items() <= result.to_dict().items()
    for run, then in zip(getattr(result, "runs", ()), stored.get("runs", ()), strict=True):
        now = run.to_dict() | {"training": then.get("training")}
        for finding, old in zip(now.pop("findings"), then.pop("findings"), strict=True):
            assert old.items() <= finding.items()
        assert then.items() <= now.items()
