"""`initx inspect` as a user runs it."""

import csv
import io
import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture
def checkpoint(tmp_path):
    rng = np.random.default_rng(0)
    weights = {"fc.weight": 0.02 * rng.standard_normal((64, 32)), "fc.bias": np.zeros(64)}
    np.savez(tmp_path / "weights.npz", **weights, **{"=cmd\x1b[2J": np.arange(3.0)})
    return tmp_path / "weights.npz"


def test_inspect_works_without_pytorch(checkpoint):
    absent = "import sys; sys.modules.update(torch=None, ml_dtypes=None, textual=None)"
    code = f"{absent}\nfrom initx.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "inspect", checkpoint], capture_output=True)
    assert done.returncode == 0


def test_inspect_exits_1_on_a_mismatch_and_2_on_a_glob_without_a_match(cli, checkpoint):
    assert cli("inspect", checkpoint, "--expect", "*.weight=normal:std=0.02").status == 0
    done = cli("inspect", checkpoint, "--expect", "*.weight=he", "--format", "json")
    assert done.status == 1 and not done.json["ok"]
    assert [(f["code"], f["name"]) for f in done.json["findings"]] == [
        ("unexpected_std", "fc.weight")
    ]
    assert done.json["tensors"][-1]["expected_std"] == pytest.approx((2 / 32) ** 0.5)
    assert cli("inspect", checkpoint, "--expect", "conv*=he").status == 2


def test_inspect_prints_a_table_and_csv_in_which_names_stay_text(cli, checkpoint):
    table, rows = cli("inspect", checkpoint), cli("inspect", checkpoint, "--format", "csv")
    assert "normal:std=0.02" in table.out and "\x1b" not in table.out + rows.out
    cells = [(row["name"], row["shape"]) for row in csv.DictReader(io.StringIO(rows.out))]
    assert cells == [("'=cmd\\x1b[2J", "3"), ("fc.bias", "64"), ("fc.weight", "64x32")]
