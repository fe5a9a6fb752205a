import csv
import io

import numpy as np
import pytest

import initx


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(0)
    a = {f"dense_{i}/kernel": rng.normal(0, 0.1, (16, 32)) for i in range(13)}
    b = {f"h.{i}.weight": rng.normal(0, 1, (32, 16)) for i in range(13)}
    np.savez(tmp_path / "a.npz", **a)
    np.savez(tmp_path / "b.npz", **b, **{"=extra": np.ones(3)})
    return tmp_path / "a.npz", tmp_path / "b.npz"


def test_the_table_puts_blocks_together_and_ends_in_the_fix(cli, files):
    done = cli("diff", *files)
    assert done.status == 1 and "13 of 13 pairs differ" in done.out
    assert "h.*.weight (13)" in done.out and "only in B: =extra" in done.out
    assert "for name, p in weights.items():" in done.out
    assert "h.12.weight " in cli("diff", *files, "--all-layers", "--no-fix").out


def test_a_file_agrees_with_itself(cli, files):
    done = cli("diff", files[0], files[0], "--strict", "--format", "json")
    assert done.status == 0 and done.json["ok"] and done.json["fix"] is None


def test_the_document_is_that_of_the_function_and_loads_again(cli, files, tmp_path):
    done = cli("diff", *files, "--format", "json")
    assert done.json == initx.diff(*files).to_dict()
    pair = done.json["pairs"][0]
    assert pair["ratio"] == pytest.approx(pair["b_std"] / pair["a_std"]) == pytest.approx(10, 0.2)
    (tmp_path / "saved.json").write_text(done.out)
    loaded = initx.load(tmp_path / "saved.json")
    assert loaded.to_dict() == done.json and not loaded.ok and loaded.pairs[0].differs
    assert "no layers to explore" in cli("explore", tmp_path / "saved.json").err


def test_csv_has_a_row_for_each_pair_and_each_lone_parameter(cli, files):
    rows = list(csv.DictReader(io.StringIO(cli("diff", *files, "--format", "csv").out)))
    assert len(rows) == 14 and (rows[-1]["a"], rows[-1]["b"]) == ("", "'=extra")


@pytest.mark.parametrize(
    ("b", "said"), [("none.npz", "B: cannot read"), ("model.py", "model.py:build"), ("", "B: ")]
)
def test_bad_input_gets_one_line_that_names_the_side(cli, files, b, said):
    done = cli("diff", files[0], b)
    assert done.status == 2 and said in done.err and done.err.count("\n") == 1 and not done.out
