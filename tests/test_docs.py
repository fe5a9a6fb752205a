import json
import re
import shlex
from pathlib import Path

import pytest

from initx.engine.experiments.examples import COURSE, EXAMPLES
from initx.engine.experiments.lessons import PANES, Lesson
from initx.engine.experiments.options import OPTIONS
from initx.engine.results.run import ATTENTION_FIGURES, FIGURES

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for text in PAGES.values() for block in re.findall(pattern, text, re.M | re.S)]


COMMANDS = [
    line for block in blocks("sh") for line in block.splitlines() if line.startswith("initx")
]

# What a quick command is shown to print. The others train, or need a framework or a file.
QUICK = r"initx (?:propagate|histogram|describe|defaults|tune(?! --train)|scale$)"
TRANSCRIPTS = {
    command: shown
    for block in blocks("console")
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$).*\n)+)", block, re.M)
    if re.match(QUICK, command)
}


@pytest.mark.parametrize("command", dict.fromkeys(COMMANDS))
def test_a_command_in_the_docs_runs(cli, command):
    finished = cli(*shlex.split(command, comments=True)[1:])
    assert finished.status == 0, finished.err
    assert finished.out


@pytest.mark.parametrize("command", TRANSCRIPTS)
def test_a_command_prints_what_the_docs_show(cli, command, monkeypatch):
    """A line of three dots stands for lines that are left out."""
    monkeypatch.setenv("COLUMNS", "100")
    printed = cli(*shlex.split(command)[1:]).out.rstrip() + "\n"
    pattern = r"(?:.*\n)+".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", TRANSCRIPTS[command])))
    assert re.fullmatch(pattern, printed), printed


@pytest.mark.parametrize(
    "code",
    [c for c in blocks("python") if "import initx" in c and "def test_" not in c],
    ids=lambda c: "",
)
def test_a_program_in_the_docs_runs_and_its_assertions_hold(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    if "torch" in code:
        pytest.importorskip("torch")
    assert "assert" in code
    exec(code, {})


def test_every_link_leads_somewhere():
    changelog = ROOT / "CHANGELOG.md"
    for page, text in (PAGES | {changelog: changelog.read_text("utf-8")}).items():
        for file, anchor in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", text)
        ):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target].lower(), re.M)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page, anchor)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands", [*(option.flag for option in OPTIONS.values()), *EXAMPLES]),
        ("explorer", [*COURSE, *PANES]),
        ("json", FIGURES + ATTENTION_FIGURES),
    ],
    ids=["options", "lessons", "figures"],
)
def test_the_manual_leaves_nothing_out(page, names):
    assert [name for name in names if name not in PAGES[ROOT / "docs" / f"{page}.md"]] == []


def keys_in(value):
    """Leaves out the keys that are the names of options, arguments, modules or parameters."""
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item)}
    if not isinstance(value, dict):
        return set()
    named = {"experiment", "arguments", "common_arguments", "modules"}
    return {*value, *keys_in([item for key, item in value.items() if key not in named])}


def test_one_page_has_the_keys_of_every_released_document():
    files = set(ROOT.glob("tests/release/*/*.json")) - set(ROOT.glob("tests/*/*/interface.json"))
    keys = keys_in([json.loads(file.read_text("utf-8")) for file in files])
    shown = re.findall(r"`([\w.]+)`", PAGES[ROOT / "docs/json.md"])
    flags_of_defaults = {"in", "out", "window", "heads", "context", "flax"}
    assert keys - set(".".join(shown).split(".")) == flags_of_defaults


def test_the_lesson_in_the_docs_loads(tmp_path):
    (text,) = (block for block in blocks("toml") if "[[step]]" in block)
    (tmp_path / "lesson.toml").write_text(text, "utf-8")
    assert Lesson.read(tmp_path / "lesson.toml").steps[0].ask
