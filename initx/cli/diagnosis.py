"""What `check` and `run` share: their flags, and how their result is shown."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from ..engine.errors import InputError
from ..engine.results.findings import CODES
from ..engine.views.audits import of_check
from .options import FlagGroup, Fresh, NoFix, option, scheme_names, switch
from .printer import Printer
from .project import Project

if TYPE_CHECKING:
    from ..engine.results.check import Check
    from ..tui.state.rivals import Live


@dataclass(frozen=True)
class Diagnosis:
    seed: str
    no_fix: bool
    keep: list[str] | None
    fresh: list[str] | None
    race: bool
    init: list[str] | None
    ignore: list[str] | None
    strict: bool | None
    all_layers: bool
    explore: bool
    histograms: bool

    @property
    def doing(self) -> str:
        return "racing" if self.race or self.init else "checking"

    def options(self, printer: Printer) -> dict[str, Any]:
        """The engine's keywords, once it is clear that the result can be shown."""
        if self.explore:
            from .commands.explore import require_terminal

            if printer.plot or printer.format != "table":
                raise InputError("--explore goes with neither --plot nor --format")
            require_terminal()
        project = Project.read()
        return {
            "seed": self.seed,
            "fix": not self.no_fix,
            "keep": self.keep or (),
            "fresh": self.fresh or (),
            "keep_if_there": project.keep,
            "race": self.race,
            "init": self.init or (),
            "ignore": [*project.ignore, *(self.ignore or ())],
            "strict": project.is_strict(self.strict),
            "histograms": self.explore or self.histograms,
        }

    def show(self, report: "Check", printer: Printer, live: "Live | None") -> int:
        """Returns the exit status. Without a `live` model there was no pass, and so no chart."""
        printer = printer if live else replace(printer, plot=False, figure=None)
        if self.explore and live:
            from .commands.explore import open_explorer

            report = open_explorer(report, printer, live=live) or report
        else:
            chart: Iterable[str] = ()
            if printer.plot:
                from . import charts

                chart = charts.of_model(printer, report)
            lines = printer.lines(of_check(report, self.all_layers), chart)
            printer.emit(report, lines, report.notes)
        return 0 if report.ok else 1


def _switch(flag: str, help: str) -> tuple[Any, bool]:
    return Annotated[bool, switch(flag, help)], False


_Keep = Annotated[
    list[str] | None, option("--keep", "GLOB", "Parameters that no fix may touch. Repeat it.")
]
_Init = Annotated[
    list[str] | None,
    option(
        "--init",
        "START",
        "Race this start: gain, isometric, gpt2, lsuv, a scheme, or file.py:function. Repeat it.",
        lambda: ["gain", "isometric", "gpt2", "lsuv", *scheme_names()],
    ),
]
_Ignore = Annotated[
    list[str] | None,
    option("--ignore", "CODE[:GLOB]", "Make such findings notes. Repeat it.", CODES),
]
_Strict = Annotated[bool | None, switch("--strict/--no-strict", "Exit 1 on a warning too.")]
DiagnosisFlags = Annotated[
    Diagnosis,
    FlagGroup(
        Diagnosis,
        seed=(Annotated[str, option("--seed", "N", "Seed of the build and the passes.")], "1"),
        no_fix=(NoFix, False),
        keep=(_Keep, None),
        fresh=(Fresh, None),
        race=_switch("--race", "Train copies from several starts, and rank them."),
        init=(_Init, None),
        ignore=(_Ignore, None),
        strict=(_Strict, None),
        all_layers=_switch("--all-layers", "Print every layer and every parameter."),
        explore=_switch("--explore", "Open the result in the explorer."),
        histograms=_switch("--histograms", "Put histograms in the JSON, for `initx explore`."),
    ),
]
