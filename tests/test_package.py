import ast
import shutil
import subprocess
import sys
import zipfile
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
        if path.suffix in (".py", ".tcss", ".typed")
    }
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "barred"),
    [("engine", {"tui", "cli", "textual", "plotext", "typer", "rich"}), ("tui", {"cli", "typer"})],
)
def test_imports_run_one_way(folder, barred):
    for path in (ROOT / folder).rglob("*.py"):
        frameworks = {"jax", "keras"} | (set() if "probe" in path.parts else {"torch"})
        assert not set(imported_by(path)) & (barred | frameworks), path
