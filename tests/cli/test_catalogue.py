import csv
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

import initx
from initx.engine.frameworks.defaults import KINDS
from initx.engine.schemes.scheme import Scheme

DOCS = Path(__file__).parents[2] / "docs/frameworks.md"

COMMANDS = [
    ("describe", "he", "5x5x3x6"),
    ("describe", "torch.default", "256x32x4x4", "--kind", "conv_transpose", "--stride", "2"),
    ("list",),
    *(("defaults", kind, "--in", "1024", "--out", "4096") for kind in KINDS),
]


def test_describe_prints_the_contracts_keys(cli):
    document = cli("describe", "he_normal", "5x5x3x6", "--format", "json").json
    limit = 2 * math.sqrt(2 / 75) / 0.87962566
    expected = {
        "schema": 1,
        "scheme": "he_normal",
        "resolved": "keras.he_normal",
        "shape": [5, 5, 3, 6],
        "layout": "keras",
        "receptive_field": 25,
        "fan_in": 75,
        "fan_out": 150,
        "true_fan_in": 75,
        "true_fan_out": 150,
        "distribution": "truncated_normal",
        "mean": 0,
        "std": pytest.approx(math.sqrt(2 / 75)),
        "low": pytest.approx(-limit),
        "high": pytest.approx(limit),
        "limit": pytest.approx(limit),
    }
    assert {key: document[key] for key in expected} == expected
    assert list(document["code"]) == ["keras", "torch", "jax"]
    assert document == initx.describe("he_normal", (5, 5, 3, 6)).to_dict()


def test_describe_shows_the_arithmetic_the_notes_and_the_code(cli):
    shown = cli("describe", "keras.lecun_uniform", "3x3x64x1", "--kind", "depthwise").out
    text = " ".join(shown.split())
    for words in ("fan_in 9·64 = 576", "true fans 9 / 9", "gain=8 mends it", "LecunUniform()"):
        assert words in text


def test_describe_says_where_a_framework_has_no_equivalent(cli):
    assert cli("describe", "trunc_normal:a=6,b=7", "4x4").out.count("no equivalent") == 2


def test_a_shape_may_be_typed_without_quotes(cli):
    assert cli("describe", "he", "5,", "5,", "3,", "6") == cli("describe", "he", "5x5x3x6")


def test_describe_is_one_csv_row(cli):
    (row,) = csv.DictReader(cli("describe", "he_normal", "8x4", "--format", "csv").out.splitlines())
    assert (row["shape"], row["fan_in"], row["std"]) == ("8x4", "8", "0.5")
    assert "; torch.nn.init.trunc_normal_(" in row["code_torch"]


def test_every_listed_scheme_is_usable_and_documented(cli):
    document = cli("list", "--format", "json").json
    names = [row["name"] for row in document["schemes"]]
    assert len(set(names)) == len(names)
    assert {"he", "keras.he_normal", "torch.dirac", "flax.default"} <= set(names)
    assert {"relu", "mish"} <= {row["name"] for row in document["activations"]}
    docs = DOCS.read_text(encoding="utf-8")
    for row in document["schemes"]:
        assert Scheme.parse(row["example"]).formula == row["formula"]
        assert f"{row['name'].rpartition('.')[2]}`" in docs


def test_the_documented_spellings_resolve_as_documented():
    section = DOCS.read_text(encoding="utf-8").partition("Resolves to")[2].partition("\n\n")[0]
    rows = dict(re.findall(r"\| `(.*)` \| `(.*)` \|", section))
    assert len(rows) > 5
    assert {text: Scheme.parse(text).resolved for text in rows} == rows


def test_list_keeps_to_one_framework(cli):
    rows = csv.DictReader(cli("list", "--framework", "PyTorch", "--format", "csv").out.splitlines())
    assert {row["framework"] for row in rows if row["type"] == "scheme"} == {"torch"}


def test_defaults_sets_the_frameworks_side_by_side(cli):
    lines = [
        line.split()
        for line in cli("defaults", "dense", "--in", 128, "--out", 256).out.splitlines()
    ]
    first = lines.index(["weight"]) + 1
    assert [line[:5] for line in lines[first : first + 3]] == [
        ["keras", "kernel", "128x256", "glorot_uniform", "0.0722"],
        ["torch", "weight", "256x128", "kaiming_uniform", "0.0510"],
        ["flax", "kernel", "128x256", "lecun_normal", "0.0884"],
    ]


def test_a_default_parameters_scheme_can_be_described(cli):
    document = cli("defaults", "attention", "--in", 128, "--out", 128, "--format", "json").json
    assert document["schema"] == 1
    for row in document["parameters"]:
        assert initx.describe(row["scheme"], row["shape"]).to_dict()["std"] == row["std"]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_tables_fit_80_columns_but_for_code_and_have_an_ascii_form(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    plain = cli(*command, "--ascii").out
    assert plain.isascii()
    assert "\\" not in plain
    assert max(map(len, cli(*command).out.partition("\nKeras")[0].splitlines())) <= 80


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("describe", "he\x1b[2J", "4x4"), "\\x1b[2J"),
        (("describe", "he", "4x"), "not a shape"),
        (("describe", "he", "4x4", "8"), "not a shape"),
        (("describe", "stft", "4x4"), "filter bank"),
        (("describe", "eye", "4x4x4"), "exactly 2 axes"),
        (("describe", "he", "4x4", "--format", "xml"), "unknown format"),
        (("list", "--framework", "mxnet"), "unknown framework"),
        (("defaults", "dense"), "--in 128 --out 256"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, command, message):
    finished = cli(*command)
    assert (finished.status, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert message in finished.err


def test_describe_imports_no_framework_and_no_explorer():
    command = [sys.executable, "-X", "importtime", "-m", "initx", "describe", "he", "4x4"]
    log = subprocess.run(command, capture_output=True, check=True, cwd=DOCS.parents[1]).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "jax", "keras", "flax", "scipy", "textual", "plotext"}
