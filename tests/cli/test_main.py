import os
import re
import signal
import subprocess
import sys

import pytest

import initx
from initx.cli.main import COMMANDS, run

INITX = f"'{sys.executable}' -m initx"


def shell(command, **environment):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "use `initx propagate`"),
        (["propogate"], "did you mean propagate"),
        (["propagate", "--init", "he_normol"], "did you mean he_normal"),
        (["propagate", "--init", "0.02"], "write normal:std=0.02"),
        (["propagate", "--dept", "3"], "--depth"),
        (["propagate", "--depth"], "requires an argument"),
        (["propagate", "--depth", "many"], "whole number"),
        (["propagate", "--format", "xml"], "table, json or csv"),
        (["propagate", "--plot", "--format", "json"], "table only"),
        (["propagate", "--input", "absent.npy"], "No such file"),
        (["propagate", "--init", "\x1b[31m"], "\\x1b[31m"),
        (["propagate", "--init", "__import__('os').getcwd()"], "__import__"),
        (["tune", "--example", "gpt3"], "did you mean gpt2"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, arguments, message):
    finished = cli(*arguments)
    assert (finished.status, finished.out) == (2, "")
    assert message in finished.err
    assert finished.err.removesuffix("\n").isprintable()


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_help_has_examples(cli, command):
    finished = cli(*command, "--help")
    assert finished.status == 0
    assert f"initx {' '.join(command)}" in finished.out.partition("Examples:")[2]


def test_the_help_groups_the_commands_by_task(cli):
    group = cli("--help").out.partition("Find what trains:\n")[2].partition("\n\n")[0]
    assert {"train", "tune"} <= set(re.findall(r"^  (\w+)", group, re.M)) <= {*COMMANDS} - {"list"}


def test_the_version(cli):
    assert cli("--version").out == f"initx {initx.__version__}\n"


@pytest.mark.parametrize(
    ("line", "word"),
    [("prop", "propagate"), ("propagate --init he_u", "he_uniform"), ("tune --norm b", "batch")],
)
def test_the_shell_completes_commands_and_values(capsys, monkeypatch, line, word):
    words = {"COMP_WORDS": f"initx {line}", "COMP_CWORD": str(len(line.split()))}
    for name, value in (words | {"_INITX_COMPLETE": "complete_bash"}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        run([])
    assert capsys.readouterr().out.split() == [word]


def test_a_closed_pipe_is_no_error():
    rows = "histogram --depth 1 --bins 1000 --format csv"  # far more than a pipe holds
    finished = shell(f"{INITX} {rows} | head -1")
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no /dev/full")
@pytest.mark.parametrize(
    ("line", "status", "error"),
    [
        ("--help >/dev/full", 2, "initx: cannot write to stdout: No space left on device\n"),
        ("list >&-", 2, "initx: cannot write to stdout: Bad file descriptor\n"),
        ("--version | true", 0, ""),
        ("explore <&- 2>&-", 2, ""),
        ("lisp 2>/dev/full", 2, ""),
    ],
)
def test_a_full_or_closed_stream_gives_no_traceback(line, status, error):
    finished = shell(f"{INITX} {line}")
    assert (finished.returncode, finished.stdout, finished.stderr) == (status, "", error)


def test_sigterm_is_no_success():
    program = """
import os, signal, sys
from initx.cli import main, printer
printer.Printer.emit = lambda *arguments: os.kill(os.getpid(), signal.SIGTERM)
sys.argv[1:] = ["list"]
main.main()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGTERM


def test_an_ascii_stdout_gets_ascii():
    finished = shell(f"{INITX} propagate --plot", PYTHONIOENCODING="ascii")
    assert (finished.returncode, finished.stdout.isascii()) == (0, True)
    assert "0.0463 -> 2.67e-63" in finished.stdout
    assert "\\u" not in finished.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce ulimit -v")
def test_under_ulimit_the_default_runs_and_what_cannot_fit_is_refused():
    assert shell(f"ulimit -v 700000; {INITX} propagate").returncode == 0
    finished = shell(f"ulimit -v 700000; {INITX} propagate --width 8192")
    assert finished.returncode == 2
    assert "GB of memory" in finished.stderr


def test_headless_commands_load_nothing_heavy():
    program = """
import sys
from initx.cli.main import run
for line in ("propagate", "histogram", "tune --depth 3", "describe he 4x4", "list", "--help"):
    assert run(line.split()) == 0
heavy = {"textual", "plotext", "rich", "torch", "jax", "keras", "scipy", "ml_dtypes", "matplotlib"}
sys.exit(" ".join(heavy & set(sys.modules)) or 0)
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
