"""A report: some runs, and the settings that they share."""

from dataclasses import dataclass, field
from typing import Any

from .run import Run

SCHEMA = 1


@dataclass(frozen=True, eq=False)
class Report:
    summary: str
    """The settings in one line."""
    experiment: dict[str, Any] = field(repr=False)
    runs: tuple[Run, ...]
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no run has an error."""
        return all(run.ok for run in self.runs)

    @property
    def advice(self) -> list[str]:
        """What to change, beyond what the findings say: a sentence, then lines of code."""
        return []

    def rows(self) -> list[dict[str, Any]]:
        """Every run's layers, with a `scheme` column."""
        return [{"scheme": run.scheme} | row for run in self.runs for row in run.rows()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "experiment": self.experiment,
            "notes": list(self.notes),
            "runs": [run.to_dict() for run in self.runs],
        }

    def __str__(self) -> str:
        return "\n".join(map(str, self.runs))

    __repr__ = __str__  # pytest shows the repr of an assertion's message
