"""The line that a fix would change is changed in the file, which is then run again."""

import runpy

import pytest

import initx

torch = pytest.importorskip("torch")

PROGRAM = """import torch
from torch import nn
from torch.nn import init as I

def build():
    layers = [nn.Linear(64, 64, bias=False) for _ in range(12)]
    for layer in layers:
        LINE
    return nn.Sequential(*(x for layer in layers for x in (layer, nn.ReLU()))), torch.randn(32, 64)
"""
HE = (2 / 64) ** 0.5


@pytest.fixture
def fix_for(tmp_path):
    def fix(line):
        (tmp_path / "model.py").write_text(text := PROGRAM.replace("LINE", line))
        found = initx.check(runpy.run_path(str(tmp_path / "model.py"))["build"]).fix
        assert (tmp_path / "model.py").read_text() == text
        return found

    return fix


@pytest.mark.parametrize(
    ("line", "wanted", "std"),
    [
        ("nn.init.normal_(layer.weight, 0.18)", "nn.init.normal_(layer.weight, std=0.18)", 0.18),
        ("layer.weight.data.normal_(0.18)  # é", "layer.weight.data.normal_(std=0.18)  # é", 0.18),
        ("nn.init.normal_(layer.weight, std=0.01)", "kaiming_normal_(layer.weight, nonlin", HE),
        ("nn.init.zeros_(\n            layer.weight)", "nn.init.kaiming_normal_(layer.weight", HE),
        ("I.normal_(layer.weight)", "I.kaiming_normal_(layer.weight", HE),
        ("layer.weight.data.uniform_(-1, 1)", "layer.weight.data.normal_(std=1.41 / ", HE),
        ("layer.weight = nn.Parameter(torch.randn(64, 64))", "0.18 * torch.randn(64, 64)", 0.18),
    ],
)
def test_the_line_that_is_printed_mends_the_model(fix_for, line, wanted, std):
    edit = fix_for(line).edit
    assert edit.site.endswith("model.py:8") and edit.old.split() == line.split()
    assert wanted in edit.new
    exec(PROGRAM.replace("LINE", edit.new), names := {})
    weights = torch.stack(list(names["build"]()[0].parameters()))
    assert weights.std().item() == pytest.approx(std, rel=0.02) and abs(weights.mean()) < 0.01


@pytest.mark.parametrize(
    "line",
    [
        "pass",
        "layer.weight.data.normal_().mul_(0.01)",
        "layer.weight.data = layer.weight.data.normal_() * 0.01",
        "nn.init.kaiming_normal_(layer.weight); layer.weight.data *= 5",
        "nn.init.normal_(layer.weight.T)",
        "nn.init.normal_(layer.weight)\n        layer.weight.data *= 0.01",
        "nn.init.normal_(layer.weight); nn.init.normal_(layer.weight, std=0.01)",
    ],
)
def test_no_line_is_printed_unless_one_call_of_the_users_drew_it_all(fix_for, line):
    fix = fix_for(line)
    assert fix.code and not fix.edit
