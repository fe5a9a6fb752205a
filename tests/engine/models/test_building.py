"""A build is seeded and watched, whichever framework it turns out to import."""

import subprocess
import sys

import pytest


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_pytorch_is_imported_only_by_the_build_and_is_then_seeded_and_watched():
    pytest.importorskip("torch")
    python(
        """
import sys
from initx.engine.models.building import building
import initx.engine.check.check

with building(7):
    assert "torch" not in sys.modules
with building(7) as ledger_of:
    import torch
    model = torch.nn.Linear(2, 2)
torch.manual_seed(7)
assert torch.equal(model.weight, torch.nn.Linear(2, 2).weight)
assert ledger_of(model).of(model)["weight"].site == "<string>:10"
"""
    )
