"""A report: some runs, and the settings that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ..errors import printable
from ..numbers import dimensions
from .formats import Loadable, restored, typed
from .run import Run
from .shown import Charted


@dataclass(frozen=True, eq=False, repr=False)
class Report(Loadable, Charted):
    """What `propagate` returns. Other commands' reports add to it."""

    command: ClassVar[str] = "propagate"

    experiment: dict[str, Any]
    runs: tuple[Run, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        settings = typed(stored["experiment"], dict)
        runs = tuple(Run.from_dict(run, settings) for run in stored["runs"])
        if len({run.depth for run in runs}) != 1:
            raise ValueError("the runs do not share a depth")
        return restored(cls, stored, stored=stored, runs=runs, **cls._own_fields(stored))

    def _document(self) -> dict[str, Any]:
        runs = [run.to_dict() | self._run_keys(index) for index, run in enumerate(self.runs)]
        shared = {"experiment": self.experiment, "notes": list(self.notes), "runs": runs}
        return self._own_keys() | shared

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a subclass's fields that are not simply the document's keys of their names."""
        return {}

    def _own_keys(self) -> dict[str, Any]:
        """The keys that a subclass adds to the document."""
        return {}

    def _run_keys(self, index: int) -> dict[str, Any]:
        """The keys that a subclass adds to a run."""
        return {}

    @property
    def ok(self) -> bool:
        """Whether no run has an error."""
        return all(run.ok for run in self.runs)

    @property
    def summary(self) -> str:
        """The settings in one line."""
        return summary_of(self.experiment)

    @property
    def advice(self) -> list[str]:
        """What to change, beyond what the findings say: a sentence, then lines of code."""
        return []

    def rows(self) -> list[dict[str, Any]]:
        """Every run's layers, with a `scheme` column."""
        return [{"scheme": run.scheme} | row for run in self.runs for row in run.rows()]

    def __repr__(self) -> str:  # pytest shows the repr of an assertion's message
        return "\n".join([*map(str, self.runs), *map(printable, self.advice)])


def summary_of(settings: Mapping[str, Any]) -> str:
    """An experiment's settings in one line, for a heading."""
    shape = dimensions(settings["kernel"], "×")
    if settings["layout"] == "torch":
        shape += " (out, in first)"
    if sizes := settings.get("sizes"):
        shape = " → ".join(map(str, sizes if len(sizes) < 9 else [*sizes[:4], "…", *sizes[-3:]]))
    if settings["spatial"]:
        shape += f" on {dimensions(settings['spatial'], '×')}"
    if settings["arch"] == "transformer":
        shape = "transformer {width}, {heads} heads, {tokens} tokens".format_map(settings)
    templates = {
        "{activation}": True,
        "{norm_position} {norm} norm": settings["norm"] != "none",
        "{residual} residual": settings["residual"] != "none",
        "dropout {dropout:g}": settings["dropout"],
        "depth {depth}": True,
        "batch {batch}": True,
        "{dtype}": True,
        "random loss": settings["loss"] == "random",
        "{input}": settings["input"],
        "input ×{input_scale:g}": settings["input_scale"] != 1,
        "{trials} trials": settings["trials"] > 1,
        "seed {seed}": settings["seed"] != 1,
    }
    parts = (template.format_map(settings) for template, shown in templates.items() if shown)
    return printable(" · ".join([shape, *parts]))
