"""The screen for a model, on documents written by hand."""

import re

import numpy as np
import pytest

import initx
from initx.cli import charts
from initx.cli.printer import Printer
from initx.engine.results.run import FIGURES, Run
from initx.tui.charts.gauges import Gauges
from initx.tui.panes.findings import code_lines

PARTS = ("ln", "attn.proj", "mlp.fc", "mlp.proj")
LOUD = "'h.5.mlp.proj.weight' is loud [b]."
FIX = "import torch\n\ntorch.nn.init.normal_(model.h[5].mlp.proj.weight, 0, 0.004)"


def model(blocks=12):
    """One matrix in block 5 is far too large, and so the stream is from there on."""
    names = [
        "input",
        *(f"h.{b}{part}" for b in range(blocks) for part in (*(f".{p}" for p in PARTS), "")),
    ]
    loud = names.index("h.5.mlp.proj")
    trunk = [layer for layer, name in enumerate(names) if re.fullmatch(r"h\.\d+", name)]

    def layer(index, name):
        std = (30.0 if index > loud else 0.5) if index in trunk else 30.0 if index == loud else 1e-6
        figures = {"activation_std": std, "gradient_std": 0.01}
        return dict.fromkeys(FIGURES) | figures | {"layer": index, "name": name}

    def weight(index, name):
        figures = {"mean": 0.0, "std": 12.3 if index == loud else 0.0041, "low": -1, "high": 1}
        about = {"name": f"{name}.weight", "shape": [64, 64], "layer": index, "consistent_with": []}
        return about | figures | {"gradient_std": 0.1}

    findings = [
        {
            "code": "drifting",
            "severity": "warning",
            "layer": 9,
            "message": "Early.",
            "name": names[9],
        },
        {"code": "unlike_peers", "severity": "error", "layer": None, "message": LOUD},
    ]
    findings[1]["name"] = "h.5.mlp.proj.weight"
    drifts = dict.fromkeys(("activation_drift", "gradient_drift", "cross_entropy"))
    run = {"scheme": "model.py:build", "resolved": None, "seed": 1, "prediction_note": None}
    settings = {
        "target": "model.py:build",
        "input_shape": [2, 8],
        "input_dtype": "int64",
        "seed": 1,
    }
    settings |= {"mode": "train", "dtype": "float32", "depth": len(names) - 1, "loss": "own"}
    return {
        "schema": 1,
        "command": "check",
        "experiment": settings,
        "notes": [],
        "runs": [
            run | {"findings": findings, "layers": list(map(layer, range(len(names)), names))}
        ],
        "loss": {"value": 63.2, "cross_entropy": 63.2, "classes": 50257},
        "parameters": [
            weight(i, name) for i, name in enumerate(names) if name.endswith(("proj", "fc"))
        ],
        "fix": {
            "code": FIX,
            "reason": "Draw it as its peers are.",
            "before": {"verdict": "faulty", "errors": 1} | drifts,
            "after": {"verdict": "stable", "errors": 0} | drifts,
        },
    }


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_it_opens_on_the_worst_finding_with_the_fix_in_view(explore, size):
    screen = explore(report=model(), size=size)
    header = screen.row("initx", "model.py:build", "loss 63.2 (ln 50257 = 10.8)", "1 error")
    assert ("PyTorch · 147k parameters" in header, "…" in header) == (size[0] > 80, False)
    assert screen.row("3 h.5.mlp.proj")
    assert screen.row(" proj ✕") and screen.row("▾ mlp ✕")
    assert f"unlike_peers: {LOUD}" in screen.pane("3 h.5")
    assert screen.row("weight 64×64 std 12.3")
    assert screen.row("Activation std", "Gradient std")
    assert screen.row(FIX.splitlines()[-1])
    assert "histograms were not saved" in screen.text
    assert screen.press("y").copied == [FIX]


def test_the_keys_lead_to_findings_to_names_and_through_the_tree(explore):
    screen = explore(report=model())
    assert screen.press("n").row("3 h.1.mlp.proj") and screen.row("drifting: Early.")
    assert screen.press("n").row("3 h.5.mlp.proj")
    assert screen.press("up up").row("3 h.5.mlp ─")
    assert screen.press("enter down").row("▸ mlp ✕") and " fc " not in screen.pane("1 Layers")
    assert screen.row("3 h.6 ─")
    assert screen.type("/1 attn proj").press("down").row("2 of 3")
    assert screen.press("enter").row("3 h.10.attn.proj")
    assert screen.press("right").row("3 h.10.mlp.fc")
    assert "No module or parameter is named like qq" in screen.type("/qq").press("enter").text
    assert screen.click("input").row("3 input")


def test_the_charts_show_like_layers_alone(explore):
    screen = explore(report=model())
    assert screen.row("Activation std · h.* ")
    assert "1e-06┤" not in screen.text
    assert screen.press("r").row("Activation std · h.*.mlp.proj")
    assert "1e-06┤" in screen.text


def test_the_tree_of_5000_layers_holds_only_what_is_open(explore):
    screen = explore(report=model(1000)).press("G")
    assert screen.row("3 h.999 ") and screen.row("└ ▸ h.999")
    assert screen.app.screen.query_one("Tree").last_line < 200


def test_a_newer_result_adds_its_trunk_peers_authors_and_the_fixed_model(explore):
    document = model()
    (run,), fix = document["runs"], document["fix"]
    run["trunk"] = [row["layer"] for row in run["layers"] if re.fullmatch(r"h\.\d+", row["name"])]
    for row in run["layers"]:
        row["role"] = re.sub(r"\d+", "N", row["name"])
    for row in document["parameters"]:
        row |= {"peers": {"count": 11, "std": 0.0041}, "initialized_at": "model.py:88"}
    fix["figures"] = {
        key: [0.25] * len(run["layers"]) for key in ("activation_std", "gradient_std")
    }
    fix["training"] = {"steps": 30, "before": 9.8, "after": 4.1}
    document["experiment"]["framework"] = "keras"

    screen = explore(report=document, size=(160, 48))
    assert screen.row("initx", "Keras")
    assert screen.row("std 12.3, 3,000× its 11 peers' 0.00410 · drawn at model.py:88")
    assert screen.row("Activation std · trunk") and screen.row(
        "now 30.00  fixed 0.2500  at layer 30"
    )
    assert screen.row("4 Fix · loss after 30 steps 9.80 → 4.10")
    assert screen.press("r").row("Activation std · h.N.mlp.proj")

    screen.close()  # it has taken over stdout
    printed = [*charts.of_model(Printer("table", ascii=False), screen.session.comparison.report)]
    titles = [line for line in printed if line.startswith("Activation std")]
    assert [title.split()[3] for title in titles] == ["trunk", "h.N.mlp.proj"]
    assert sum(line.count("fixed") for line in printed) == 4


def test_a_sound_model_opens_on_a_summary_with_types_shapes_bars_and_blocks(explore):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    blocks = (nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True) for _ in range(4))
    sound = nn.Sequential(nn.Linear(8, 16), *blocks)
    screen = explore(report=initx.check(sound, torch.randn(3, 5, 8)).to_dict(), size=(160, 48))
    summary = screen.pane("3 model · Sequential")
    assert summary.startswith("No findings.") and "over 4 blocks" in summary
    assert "*.linear1.weight 4 of 32×16" in summary
    assert re.search(r" 0 +Linear +3×5×16 ━+╸? +━+", screen.text)
    assert re.search(r"block 0 +1 +2 +3 ", screen.text)


def test_a_bar_is_as_long_as_the_logarithm_of_its_std():
    figures = {"activation_std": [1, 1e-2, 1e-4, 0], "gradient_std": [1, 1, 1, float("inf")]}
    gauges = Gauges(Run("", None, 0, "float32", {k: np.array(x) for k, x in figures.items()}))
    rows = [[text.strip() for text, _ in gauges.row([], "", n, 0, 60)[-2:]] for n in range(4)]
    assert rows == [["━" * 6] * 2, ["━" * 3, "━" * 6], ["╸", "━" * 6], ["0", "inf"]]


def test_code_is_highlighted_and_stays_as_it_was():
    code = 'for n in ("[b]", 1):\n    pass  # why\n\nx = 1'
    lines = code_lines(code)
    assert "\n".join("".join(text for text, _ in line) for line in lines) == code
    styles = {text: style for line in lines for text, style in line}
    assert len({styles[word] for word in ("for", "[b]", "1", "# why", "x")}) == 5
