"""What `check` and `run` share: their flags, and how their result is shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from ..engine.errors import InputError
from ..engine.views.audits import of_check
from .options import FlagGroup, Fresh, NoFix, option, switch
from .printer import Printer

if TYPE_CHECKING:
    from ..engine.results.check import Check


@dataclass(frozen=True)
class Diagnosis:
    seed: str
    no_fix: bool
    keep: list[str] | None
    fresh: list[str] | None
    strict: bool
    all_layers: bool
    explore: bool
    histograms: bool

    def options(self, printer: Printer) -> dict[str, Any]:
        """The engine's keywords, once it is clear that the result can be shown."""
        if self.explore:
            from .commands.explore import require_terminal

            if printer.plot or printer.format != "table":
                raise InputError("--explore goes with neither --plot nor --format")
            require_terminal()
        return {
            "seed": self.seed,
            "fix": not self.no_fix,
            "keep": self.keep or (),
            "fresh": self.fresh or (),
            "strict": self.strict,
            "histograms": self.explore or self.histograms,
        }

    def show(self, report: "Check", printer: Printer) -> int:
        """Returns the exit status."""
        if self.explore:
            from .commands.explore import open_explorer

            open_explorer(report, printer)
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
DiagnosisFlags = Annotated[
    Diagnosis,
    FlagGroup(
        Diagnosis,
        seed=(Annotated[str, option("--seed", "N", "Seed of the build and the passes.")], "1"),
        no_fix=(NoFix, False),
        keep=(_Keep, None),
        fresh=(Fresh, None),
        strict=_switch("--strict", "Exit 1 on a warning too."),
        all_layers=_switch("--all-layers", "Print every layer and every parameter."),
        explore=_switch("--explore", "Open the result in the explorer."),
        histograms=_switch("--histograms", "Put histograms in the JSON, for `initx explore`."),
    ),
]
