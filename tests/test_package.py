import ast
import graphlib
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_and_only_one_top_level_package(tmp_path):
    """Built without the two links, as from a clone on a system that has none."""
    for name in ("engine", "tui", "initx"):
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("engine", "tui")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    sources = {
        "initx/" + path.relative_to(tmp_path).as_posix().removeprefix("initx/")
        for path in tmp_path.glob("*/**/*")
        if path.suffix in (".py", ".tcss", ".typed", ".toml")
    }
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def test_a_clone_whose_links_are_plain_files_runs_from_its_root(tmp_path):
    """That is how Git checks them out on Windows."""
    for name in ("engine", "tui", "initx"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    for name in ("engine", "tui"):
        (tmp_path / "initx" / name).unlink()
        (tmp_path / "initx" / name).write_text(f"../{name}")
    program = (
        "import initx.tui.themes as t, initx.engine.errors as e; print(t.__file__, e.__file__)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(tmp_path / x) for x in ("tui/themes.py", "engine/errors.py")]


def imports(path):
    """The modules that a file imports anywhere in it; ours as paths from the root."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (Path(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = path.relative_to(ROOT).parents[node.level - 1] if node.level else Path()
            module = base.joinpath(*(node.module or "").split("."))
            inside = (module / alias.name for alias in node.names)
            yield from (m if (ROOT / m).with_suffix(".py").exists() else module for m in inside)


@pytest.mark.parametrize(
    ("folder", "barred"),
    [("engine", {"tui", "cli", "textual", "plotext", "typer", "rich"}), ("tui", {"cli", "typer"})],
)
def test_imports_run_one_way_and_only_an_adapter_knows_its_framework(folder, barred):
    adapters = {"torch": {"pytorch"}, "jax": {"jax"}, "flax": {"jax"}, "keras": {"keras", "jax"}}
    for path in (ROOT / folder).rglob("*.py"):
        parts = path.relative_to(ROOT).parts
        home = parts[2] if parts[1] == "models" else parts[3] if "readers" in parts else None
        foreign = {package for package, folders in adapters.items() if home not in folders}
        assert not {module.parts[0] for module in imports(path)} & (barred | foreign), path


@pytest.mark.parametrize("depth", [2, None], ids=["folders", "modules"])
def test_the_engine_has_no_import_circle(depth):
    graph = defaultdict(set)
    for path in (ROOT / "engine").rglob("*.py"):
        # A result imports its view only when it is asked to show itself.
        if path.name == "shown.py":
            continue
        own = path.relative_to(ROOT).with_suffix("").parts[:depth]
        graph[own] |= {module.parts[:depth] for module in imports(path)} - {own}
    assert ("engine", "errors") in graph[("engine", "notation", "syntax")[:depth]]
    graphlib.TopologicalSorter(graph).prepare()
