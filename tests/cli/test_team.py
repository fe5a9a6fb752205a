"""What a team keeps in its repository: ignored findings, its settings, and a pinned start."""

import json
import re
from pathlib import Path

import pytest

import initx
from initx.engine.results.findings import CODES

torch = pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
MODELS = """
import torch
import torch_models as models

def odd():
    model, x = models.mlp([64] * 7, models.he)
    model[2].weight.data[0, 0] = model[6].weight.data[0, 0] = 3
    return model, x

def gpt(scaled=True, draw=lambda p, std: torch.nn.init.normal_(p, std=std)):
    model, ids = models.language_model(blocks=4)
    for name, p in model.named_parameters():
        end = scaled and name.endswith(("out.weight", "mlp.2.weight"))
        if p.ndim > 1:
            draw(p, 0.02 / 8**0.5 if end else 0.02)
    return model, ids

def unscaled():
    return gpt(False)

def uniform():
    return gpt(draw=lambda p, std: torch.nn.init.uniform_(p, -std * 3**0.5, std * 3**0.5))
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ours.py").write_text(MODELS)


def check(cli, *flags, settings=None):
    if settings:
        Path("pyproject.toml").write_text(f"[tool.initx]\n{settings}")
    return cli("check", "ours.py:odd", "--format", "json", *flags)


def graded(done):
    return [(x["name"], x["severity"]) for x in done.json["runs"][0]["findings"]]


def test_an_ignored_finding_is_listed_but_fails_nothing_and_gets_no_fix(cli):
    done = check(cli, "--strict", "--ignore", "outliers:2.*")
    assert done.status == 1 and graded(done) == [("6.weight", "warning"), ("2.weight", "note")]
    assert done.json["fix"]["changes"] == ["6.weight"]
    done = check(cli, "--strict", "--ignore", "outliers")
    assert done.status == 0 and graded(done) == [("2.weight", "note"), ("6.weight", "note")]
    assert not done.json["fix"] and "ignored" in done.out


def test_the_project_sets_defaults_and_flags_add_to_them(cli):
    settings = 'strict = true\nignore = ["outliers:2"]\nkeep = ["6", "in_another_model"]'
    done = check(cli, settings=settings)
    assert done.status == 1 and not done.json["fix"]["code"]
    assert check(cli, "--no-fix", "--no-strict").status == 0
    assert check(cli, "--ignore", "outliers:6").status == 0


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('ignores = ["dead"]', "ignore"),
        ('ignore = ["outlier"]', "outliers"),
        ('ignore = ["dead, outliers"]', "one code"),
        ('ignore = ["dead:"]', "no glob"),
        ('strict = "yes"', "true or false"),
        ("keep = [1]", "list of strings"),
        ("strict =", "not valid TOML"),
    ],
)
def test_a_setting_that_means_nothing_is_refused_in_one_line(cli, settings, said):
    done = check(cli, settings=settings)
    assert done.status == 2 and said in done.err and "pyproject.toml" in done.err
    assert done.err.count("\n") == 1


def test_the_codes_that_can_be_ignored_are_those_of_the_manual():
    page = (ROOT / "docs/verdicts.md").read_text("utf-8")
    tables = re.findall(r"^\| Code \|.*\n((?:\|.*\n)+)", page, re.M)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    assert set(re.findall(r"`(\w+)`", "".join(cells))) == set(CODES)


@pytest.fixture
def pin(cli):
    Path("start.json").write_text(cli("check", "ours.py:gpt", "--no-fix", "--format", "json").out)
    return "start.json"


def test_a_pin_passes_for_another_seed_and_fails_when_the_scaling_by_depth_is_lost(cli, pin):
    assert cli("diff", pin, "ours.py:gpt", "--seed", 7, "--strict").status == 0
    done = cli("diff", pin, "ours.py:unscaled", "--format", "json")
    ratios = [pair["ratio"] for pair in done.json["pairs"] if pair["differs"]]
    assert done.status == 1 and ratios == pytest.approx([8**0.5] * 8, rel=0.05)
    assert re.findall(r"std=([\d.]+)", done.json["fix"]["code"]) in (["0.0071"], ["0.00707"])
    exec(MODELS, names := {})
    model = names["unscaled"]()[0]
    exec(done.json["fix"]["code"], {"model": model})
    assert initx.diff(initx.load(pin), model).ok


def test_a_pin_tells_a_uniform_from_a_normal_and_may_be_either_side(cli, pin):
    done = cli("diff", "ours.py:uniform", pin)
    assert done.status == 1 and "nothing to redraw" in " ".join(done.out.split())
    assert cli("diff", pin, pin, "--strict").status == 0


@pytest.mark.parametrize("release", ["4b80b18", "733c43f"])
def test_a_result_of_a_release_is_a_pin(release):
    saved = ROOT / "tests" / "release" / release / "check_sound.json"
    result = initx.diff(saved, saved, strict=True)
    assert result.ok and len(result.pairs) == len(initx.load(saved).parameters)


def test_any_other_result_and_a_damaged_one_are_refused(cli, pin):
    Path("other.json").write_text(cli("propagate", "--depth", 2, "--format", "json").out)
    assert "those of check and run" in cli("diff", "other.json", pin).err
    document = json.loads(Path(pin).read_text())
    document["parameters"][0]["std"] = -1
    Path("other.json").write_text(json.dumps(document))
    assert "damaged" in cli("diff", pin, "other.json").err


def test_the_settings_and_the_tests_that_the_manual_shows_work(cli, pin):
    page = (ROOT / "docs/python.md").read_text("utf-8")
    *_, settings, tests = re.findall(r"(?s)```(?:toml|python)\n(.*?)```", page)
    Path("pyproject.toml").write_text(settings)
    assert check(cli, "--no-fix").json["experiment"]["strict"]
    exec(MODELS, models := {})
    exec(tests.replace("from model import build", ""), names := {"build": models["gpt"]})
    names["test_the_start_is_sound"]()
    names["test_the_start_is_the_pinned_one"]()
    names["build"] = models["unscaled"]
    with pytest.raises(AssertionError, match="differ"):
        names["test_the_start_is_the_pinned_one"]()


def test_a_skewed_draw_passes_its_pin_under_any_seed():
    def build():
        (layer := torch.nn.Linear(8, 64)).bias.data.log_normal_(0, 1)
        return layer, torch.randn(4, 8)

    pinned = initx.check(build, fix=False)
    assert all(initx.diff(pinned, build, seed=seed, fix=False).ok for seed in range(2, 40))
