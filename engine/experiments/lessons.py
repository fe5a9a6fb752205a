"""Lessons: steps that each set an experiment and a view of it, and say what to look at."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, quoted, unknown
from ..notation import syntax
from ..notation.toml import read_toml
from ..results.histogram import HISTOGRAM_AXES, read_tensor
from ..results.run import ATTENTION_FIGURES, FIGURES
from .experiment import Experiment, overridden
from .options import MAX_COMPARED, MAX_DEPTH, OPTIONS

MAX_STEPS = 200
MAX_TITLE, MAX_SAID = 40, 400
"""In characters. That much leaves room for the panes at 80×24."""

PANES = ("initializer", "kernel", "charts", "histogram", "comparison", "microscope", "planes")
_LETTERS = "ABCDEF"


@dataclass(frozen=True, eq=False)
class Step:
    say: str
    ask: str
    """A question that the next step answers."""
    experiment: Experiment
    race: str
    """The task that the schemes train on, if they do."""
    view: Mapping[str, Any]
    """Those fields of the explorer's view that are not at their defaults."""


@dataclass(frozen=True, eq=False)
class Lesson:
    name: str
    title: str
    summary: str
    steps: tuple[Step, ...]

    @classmethod
    def read(cls, path: Path, name: str = "") -> "Lesson":
        """Checks every step, so that a mistake does not wait for the class to reach it."""
        with _within(quoted(path, 200)):
            document = _keys(read_toml(path), "title", "summary", "step")
            title = _text(document.get("title", ""), "title", MAX_TITLE)
            summary = _text(document.get("summary", ""), "summary", MAX_SAID)
            tables = document.get("step")
            if not (title and isinstance(tables, list) and tables):
                raise InputError("a lesson needs a title, and a [[step]] for each of its steps")
            if len(tables) > MAX_STEPS:
                raise InputError(f"more than {MAX_STEPS} steps is past the limit; split the lesson")
            steps: list[Step] = []
            for number, table in enumerate(tables, 1):
                with _within(f"step {number}"):
                    steps.append(_step(table, steps[-1] if steps else None, summary, path.parent))
            if steps[-1].ask:
                raise InputError("the last step asks a question; add a step that answers it")
        return cls(name, title, summary, tuple(steps))


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _keys(table: object, *known: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"expected a table of keys, not {quoted(table)}")
    for key in (key for key in table if key not in known):
        if key in OPTIONS:
            raise InputError(f"{key} belongs in a step's network, as in network = {{ {key} = … }}")
        raise unknown("key", key, known)
    return table


def _text(given: object, what: str, longest: int) -> str:
    if not isinstance(given, str):
        raise InputError(f"{what} must be text in quotes")
    if len(text := " ".join(given.split())) > longest:
        raise InputError(f"{what} has {len(text):,} characters, and there is room for {longest}")
    return text


def _several(read: syntax.Reader, count: int | None = None) -> syntax.Reader:
    def read_all(given: object, what: str) -> tuple[Any, ...]:
        values = given if isinstance(given, list) else [given]
        if count not in (None, len(values)):
            raise InputError(f"{what} must be a list of {count}")
        return tuple(read(value, what) for value in values)

    return read_all


def _switch(given: object, what: str) -> bool:
    return bool(syntax.choice("true", "false")(given, what) == "true")


def _row(given: object, what: str) -> int:
    return _LETTERS.index(syntax.choice(*_LETTERS)(given, what))


_VIEW: dict[str, tuple[str, syntax.Reader]] = {
    "panes": ("panes", _several(syntax.choice(*PANES))),
    "layer": ("layer", syntax.whole(0, MAX_DEPTH)),
    "select": ("selected", _row),
    "charts": ("figures", _several(syntax.choice(*FIGURES, *ATTENTION_FIGURES), 2)),
    "tensor": ("tensor", read_tensor),
    "axis": ("histogram_axis", syntax.choice(*HISTOGRAM_AXES)),
    "fit": ("fit", _switch),
    "theory": ("theory", _switch),
}
"""For each key of a step, the view's field and its reader."""


def _step(given: object, last: Step | None, summary: str, folder: Path) -> Step:
    """It keeps what it does not name from the step before it, but for its text."""
    table = _keys(given, "say", "ask", "init", "network", "race", *_VIEW)
    ask = _text(table.get("ask", ""), "ask", MAX_SAID)
    say = _text(table.get("say", "" if ask else summary), "say", MAX_SAID - len(ask))
    if not (say or ask):
        raise InputError("it has nothing to say or to ask")
    experiment = _experiment(table, last.experiment if last else None, folder)
    view = dict(last.view if last else {})
    view |= {field: read(table[key], key) for key, (field, read) in _VIEW.items() if key in table}
    if view.get("layer", 0) > (depth := experiment.network.depth):
        raise InputError(f"there is no layer {view['layer']:,}; set layer to at most {depth:,}")
    if view.get("selected", 0) >= len(experiment.schemes):
        raise InputError(f"there is no scheme {_LETTERS[view['selected']]}; select another")
    race = table.get("race", last.race if last else "") or "none"
    race = syntax.choice("clusters", "spiral", "none")(race, "race")
    if "panes" in table:
        _check_panes(set(view["panes"]), race)
    if set(view.get("figures", ())) & set(ATTENTION_FIGURES) and not experiment.network.transformer:
        raise InputError("only a transformer has attention and tokens; set other charts")
    return Step(say, ask, experiment, "" if race == "none" else race, view)


def _check_panes(panes: set[str], race: str) -> None:
    if race != "none" and (foreign := panes - {"planes", "charts", "comparison"}):
        raise InputError(f'a race has no {min(foreign)}; end it with race = "none"')
    if "planes" in panes and race != "spiral":
        raise InputError('the planes need race = "spiral"')
    if panes and panes <= {"initializer", "kernel"}:
        raise InputError(f"the {min(panes)} takes Enter for itself, so it needs another pane too")


def _experiment(table: Mapping[str, Any], last: Experiment | None, folder: Path) -> Experiment:
    if not isinstance(network := table.get("network", {}), dict):
        raise InputError("network must be a table, as in network = { depth = 8 }")
    options = {name.replace("-", "_"): value for name, value in network.items()}
    if "input" in options:
        options["input"] = str(folder / str(options["input"]))
    init = table.get("init", last and last.schemes)
    experiment = Experiment.parse(init, **overridden(last.given if last else {}, options))
    if len(experiment.schemes) > MAX_COMPARED:
        raise InputError(f"the explorer compares up to {MAX_COMPARED} schemes; remove some")
    return experiment
