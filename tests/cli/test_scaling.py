import csv
from pathlib import Path

import pytest

SMALL = "scale", "--widths", "32,64,128"
EXAMPLE = Path(__file__).parents[2] / "examples" / "wide_transformer.py"


def test_the_table_folds_like_layers_and_the_plot_marks_the_culprit(cli):
    finished = cli(*SMALL, "--depth", 4, "--plot", "--ascii")
    rows = [line for line in finished.out.splitlines() if "layer.* x3" in line]
    assert (finished.status, finished.out.isascii()) == (1, True)
    assert [row.endswith("x layer.* x3") for row in rows] == [True, False]
    assert "hidden rate" in rows[1] and "Mend 'layer.2' first" in finished.out


def test_json_and_csv_hold_the_same_figures(cli):
    finished = cli(*SMALL, "--parametrization", "mup", "--format", "json")
    document = finished.json
    assert (finished.status, document["ok"], document["findings"]) == (0, True, [])
    assert (document["command"], document["widths"]) == ("scale", [32, 64, 128])
    rows = csv.DictReader(
        cli(*SMALL, "--parametrization", "mup", "--format", "csv").out.splitlines()
    )
    assert [(row["name"], float(row["update"]), float(row["size_slope"])) for row in rows] == [
        (layer["name"], update, layer["size_slope"])
        for layer in document["layers"]
        for update in layer["updates"]
    ]


def test_the_example_fails_as_pytorch_makes_it_and_passes_in_mup(cli):
    pytest.importorskip("torch")
    findings = cli(*SMALL, f"{EXAMPLE}:standard", "--format", "json").json["findings"]
    assert [f["name"] for f in findings] == ["blocks.0.qkv", "blocks.0.logits", "head"]
    assert cli(*SMALL, f"{EXAMPLE}:mup").status == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--widths 64", "three or more"),
        ("--widths 64,128,256,0", "each of the widths must be at least 1"),
        ("--widths 64,128,wide", "widths must be whole numbers"),
        ("--widths 64,128,1000000", "at width 1,000,000"),
        ("--init he --init zeros", "one scheme at a time"),
        ("--vocabulary 9", "belongs to a target"),
        ("--parametrization ntk", "unknown parametrization"),
    ],
)
def test_bad_input_gets_one_line(cli, flags, words):
    finished = cli("scale", *flags.split())
    assert (finished.status, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert words in finished.err
