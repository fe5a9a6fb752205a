"""Records what a release promises, for tests/release: `python scripts/pin_release.py NAME`.

Run it on the released commit. It writes the flags, the public functions' arguments and the exit
statuses to interface.json, and each seeded command's JSON document to a file of its own. What the
explorer's `s` saves goes to explore.json.
"""

import contextlib
import inspect
import io
import json
import shlex
import sys
from pathlib import Path
from typing import Any

import typer

import initx
from initx.cli.main import build, run
from initx.engine.experiments.experiment import Experiment
from initx.engine.results.formats import as_json
from initx.tui.state.session import Session

RELEASES = Path(__file__).parents[1] / "tests" / "release"

DOCUMENTS = {
    "default": "propagate --depth 12",
    "trials": "propagate --init he --init glorot_uniform --depth 8 --trials 5 --seed 7",
    "convolution": "propagate --init torch.default --kernel 3x3x3x8 --depth 4 --activation gelu",
    "normed": "propagate --init he --norm batch --dropout 0.1 --depth 6 --loss random",
    "residual": "propagate --init orthogonal --kernel 16x32 --residual scaled --norm rms --depth 6",
    "transformer": "propagate --init normal:std=0.02 --arch transformer --depth 2 --dtype float32",
    "overflow": "propagate --example float16 --depth 9",
    "histogram": "histogram --init he --layer 3 --depth 4 --of gradient --bins 8",
    "tune": "tune --init glorot_uniform --depth 8",
    "tune_rebuilt": "tune --init he --norm batch --depth 60 --width 32 --batch 64",
    "tune_nothing": "tune --init he --norm none --residual none --width 2 --depth 30 --batch 2",
    "describe": "describe keras.he_normal 5x5x3x6",
    "defaults": "defaults dense --in 128 --out 256",
    "list": "list",
    "check_sound": "check models.py:sound",
    "check_broken": "check models.py:broken",
    "inspect": "inspect weights.npz --expect 'fc.weight=normal:std=0.02'",
    "train": "train --init he --init naive-small --depth 4 --steps 30 --dtype float64",
    "tune_train": "tune --train --init he --depth 3 --width 32 --steps 30 --dtype float64",
    "check_steps": "check models.py:precise --steps 5 --histograms",
    "diff": "diff models.py:broken models.py:plain",
    "scale": "scale --widths 16,32,64 --dtype float64",
    "scale_model": "scale models.py:plain --widths 16,32,64",
}

STATUSES = (
    "--version",
    "propagate --init he --depth 5 --check",
    "propagate --init naive-small --depth 5 --check",
    "propagate --init naive-small --depth 5",
    "propagate --depth 0",
    "propagate --init nothing",
    "propagate --no-such-flag",
    "tune --norm none --residual none --width 2 --depth 30 --batch 2",
    "describe he 0.5",
    "check models.py:missing",
    "inspect missing.npz",
    "explore",
    "no-such-command",
)


def finished(command: str) -> tuple[int, str]:
    """The exit status and the output of a command line, run in tests/release."""
    out = io.StringIO()
    with contextlib.chdir(RELEASES), contextlib.redirect_stdout(out):
        status = run(shlex.split(command))
    return status, out.getvalue()


def flags() -> dict[str, list[str]]:
    commands = typer.main.get_command(build()).commands  # type: ignore[attr-defined]
    return {
        name: [flag for parameter in command.params for flag in parameter.opts]
        for name, command in commands.items()
    }


def arguments() -> dict[str, list[list[Any]]]:
    """Each public function's arguments, with their kinds and defaults."""
    functions = {name: getattr(initx, name) for name in initx.__all__}
    return {
        name: [
            [argument.name, argument.kind.name, repr(argument.default)]
            for argument in inspect.signature(function).parameters.values()
        ]
        for name, function in functions.items()
        if inspect.isfunction(function)
    }


def explored() -> str:
    session = Session(Experiment.parse(depth=2, width=8, batch=8))
    session.wait(60)
    return as_json(session.finished_report().to_dict())


def main(name: str) -> None:
    folder = RELEASES / name
    folder.mkdir()
    statuses = {command: finished(command)[0] for command in STATUSES}
    documents = {}
    for stem, command in DOCUMENTS.items():
        status, text = finished(f"{command} --format json")
        (folder / f"{stem}.json").write_text(text)
        documents[stem] = {"command": f"{command} --format json", "status": status}
    (folder / "explore.json").write_text(explored())
    interface = {"names": initx.__all__, "arguments": arguments(), "flags": flags()}
    interface |= {"statuses": statuses, "documents": documents}
    (folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
