"""`initx check` as a user runs it."""

import csv
import io
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = f"{Path(__file__).parents[2] / 'examples' / 'deep_convnet.py'}:build"
SOUND = "def build():\n    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))"

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes model.py, whose own lines start at 3, in the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(source, name="model.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("import torch\nfrom torch import nn\n" + textwrap.dedent(source))
        return f"{name}:build"

    return write


def python(code, *arguments):
    command = [sys.executable, "-c", f"{code}\nfrom initx.cli.main import main; main()"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


@needs_torch
def test_a_deep_stack_fails_with_its_cause_charts_and_code_to_paste(cli, write):
    target = write("""
        def build():
            return nn.Sequential(*(m for _ in range(12) for m in (nn.Linear(32, 32), nn.ReLU())))
    """)
    done = cli("check", target, "--input-shape", "16x32", "--plot", "--ascii")
    assert done.status == 1 and done.out.isascii()
    for words in ("Activation std", "*.weight (12)", "gradient_vanishing", "before  vanishing"):
        assert words in done.out
    compile(done.out[done.out.index("import torch") :], "pasted", "exec")


@needs_torch
def test_the_json_is_propagates_with_names_parameters_and_a_fix(cli, write):
    done = cli("check", write(SOUND), "--input-shape", "4x8", "--format", "json")
    document, simulated = done.json, cli("propagate", "--depth", 2, "--format", "json").json
    assert done.status == 0 and document["fix"] is None
    assert simulated.keys() <= document.keys()
    [run], model_run = document["runs"], simulated["runs"][0]
    assert run.keys() == model_run.keys() | {"trunk"}
    own = {"name", "role", "operation", "shape"}
    assert run["layers"][1].keys() == model_run["layers"][1].keys() | own
    assert [(row["operation"], row["shape"]) for row in run["layers"][1:3]] == [
        ("dense", [4, 16]),
        ("relu", [4, 16]),
    ]
    assert document["modules"] == {"": "Sequential", "0": "Linear", "1": "ReLU", "2": "Linear"}
    assert [row["name"] for row in run["layers"]] == ["input", "0", "1", "2"]
    first = document["parameters"][0]
    assert (first["name"], first["fan_in"], first["fan_out"]) == ("0.weight", 8, 16)
    assert "torch.default" in first["consistent_with"]


@needs_torch
def test_no_fix_skips_the_search_and_findings_carry_names(cli):
    done = cli("check", EXAMPLE, "--no-fix", "--format", "json")
    [run] = done.json["runs"]
    assert done.status == 1 and done.json["fix"] is None and run["findings"]
    assert all(run["layers"][f["layer"]]["name"] == f["name"] for f in run["findings"])


@needs_torch
def test_the_seed_governs_the_build(cli, write):
    arguments = "check", write(SOUND), "--input-shape", "4x8", "--format", "json", "--seed"
    stds = [cli(*arguments, seed).json["parameters"][0]["std"] for seed in (1, 1, 2)]
    assert stds[0] == stds[1] != stds[2]


@needs_torch
def test_a_target_may_be_a_module_in_a_package_with_a_file_as_input(cli, write):
    write("net = nn.Linear(3, 5)", "nets_of_mine/small.py")
    data = np.arange(300.0).reshape(100, 3)
    np.save("data.npy", data)
    done = cli("check", "nets_of_mine.small:net", "--input", "data.npy", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert float(rows[0]["activation_std"]) == pytest.approx(data[:32].std(), rel=1e-5)
    assert "32 of the 100 rows" in done.err


def test_nothing_that_the_users_code_prints_reaches_stdout(tmp_path):
    source = """
        import atexit, ctypes, os, subprocess, sys
        print("at import")
        atexit.register(print, "at exit")

        def build():
            os.write(1, b"by descriptor")
            ctypes.CDLL(None).puts(b"from C")
            subprocess.run(["echo", "from a child"])
            print("to the original", file=sys.__stdout__)
    """
    (tmp_path / "loud.py").write_text(textwrap.dedent(source))
    done = python("", "check", f"{tmp_path / 'loud.py'}:build")
    assert (done.returncode, done.stdout) == (2, "")  # since it builds no model
    for words in ("at import", "at exit", "descriptor", "from C", "a child", "original"):
        assert words in done.stderr


@needs_torch
def test_the_json_stays_whole_beside_a_model_that_prints(cli, write):
    target = write("""
        def build():
            model = nn.Linear(4, 4)
            model.register_forward_hook(lambda *_: print("a pass"))
            return model, torch.randn(8, 4)
    """)
    done = cli("check", target, "--format", "json")
    assert done.json["ok"] and "a pass" in done.err


@needs_torch
def test_a_modules_name_stays_text(cli, write):
    target = write(r"""
        def build():
            model = nn.Sequential()
            model.add_module('=1+"\x1b[2J', nn.Linear(4, 4))
            nn.init.ones_(model[0].weight)
            return model, torch.randn(8, 4)
    """)
    table, rows = cli("check", target, "--all-layers"), cli("check", target, "--format", "csv")
    assert "leaves no alarm" in " ".join(table.out.split())
    assert "\x1b" not in table.out + rows.out
    assert list(csv.DictReader(io.StringIO(rows.out)))[1]["name"].startswith("'=1+")


@needs_torch
def test_explore_opens_the_report_with_histograms(cli, write, monkeypatch):
    from initx.cli.commands import explore

    opened = []
    monkeypatch.setattr(explore, "require_terminal", lambda: None)
    monkeypatch.setattr(explore, "open_explorer", lambda report, *_, live: opened.append(report))
    done = cli("check", write(SOUND), "--input-shape", "4x8", "--explore")
    assert (done.status, done.out) == (0, "")
    assert opened[0].runs[0].histograms["activation", 1].total == 4 * 16


@needs_torch
@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("def build():\n    return 1 / 0", [], "model.py:4 ('return 1 / 0'): ZeroDivisionError"),
        ("def build(:", [], "model.py:3"),
        ("import not_installed_anywhere", [], "your code failed while 'model.py' was imported"),
        ("def build():\n    raise SystemExit(0)", [], "SystemExit"),
        ("def built(): ...", [], "did you mean built?"),
        ("def build(): ...", [], "gives 'NoneType'"),
        (SOUND, [], "--input-shape"),
        (SOUND, ["--input-shape", "4x9"], "your code failed in '0' on input 4×9"),
        (SOUND, ["--input-shape", "4xx"], "input shape"),
        (SOUND, ["--input", "absent.npy"], "cannot read 'absent.npy'"),
        (SOUND, ["--vocabulary", "9"], "goes with an input shape"),
        (SOUND, ["--plot", "--format", "json"], "--plot goes with the table"),
        (SOUND, ["--explore"], "needs a terminal"),
    ],
)
def test_bad_input_to_check_gets_one_line(cli, write, source, arguments, words):
    done = cli("check", write(source), *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err


@needs_torch
@pytest.mark.parametrize("target", ["model.py", "absent.py:build", "absent.net:build", "a.pt:x"])
def test_a_target_that_is_not_there_gets_one_line(cli, target):
    done = cli("check", target)
    assert (done.status, done.err.count("\n")) == (2, 1) and target.split(":")[0] in done.err


def test_without_pytorch_check_says_how_to_install_it():
    absent = "import sys; sys.modules.update(torch=None, ml_dtypes=None, textual=None)"
    done = python(absent, "check", EXAMPLE)
    assert done.returncode == 2 and "pip install" in done.stderr


@pytest.mark.parametrize(
    ("package", "example", "remedy"),
    [
        ("jax", "flax_stack.py:Stack", 'pip install ".[jax]"'),
        ("keras", "keras_convnet.py:build", 'pip install ".[keras,jax]"'),
    ],
)
def test_without_its_framework_check_says_how_to_install_that(
    cli, monkeypatch, package, example, remedy
):
    monkeypatch.setitem(sys.modules, package, None)
    done = cli("check", Path(__file__).parents[2] / "examples" / example)
    assert done.status == 2 and remedy in done.err


def test_the_help_says_that_check_runs_the_users_code(cli):
    assert "runs your code" in " ".join(cli("check", "--help").out.split())


@needs_torch
@pytest.mark.parametrize("marker", ["__init__.py", "README"])
def test_a_model_file_may_import_its_neighbours_relatively(cli, write, marker):
    write("WIDTH = 8", "project/sizes.py")
    write("", f"project/{marker}")
    write("from ..sizes import WIDTH\nlayer = nn.Linear(WIDTH, 2)", "project/nets/parts.py")
    target = write("from .parts import layer\ndef build(): return layer", "project/nets/model.py")
    try:
        done = cli("check", target, "--input-shape", "4x8")
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "project"]:
            del sys.modules[name]
    assert done.status == 0, done.err


@needs_torch
def test_a_sound_model_shows_its_first_loss_and_its_training(cli, write):
    out = cli("check", write(SOUND), "--input-shape", "4x8", "--steps", 5).out
    assert "First loss: cross-entropy about" in out and "in 5 steps of Adam" in out


@needs_torch
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_strict_fails_on_a_warning(cli, write):
    target = write(
        "def build(): return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8), 2)"
    )
    arguments = "check", target, "--input-shape", "5x4x8", "--no-fix"
    assert [cli(*arguments).status, cli(*arguments, "--strict").status] == [0, 1]
