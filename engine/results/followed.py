"""What `run` returns: the check of a script's model, and the course of its first updates."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..numbers import counted, finite
from .check import Check
from .formats import read_as, restored, typed
from .run import Run

_LAYER_KEYS = ("layers", "overflows", "histograms")


@dataclass(frozen=True, eq=False)
class History:
    steps: tuple[int, ...] = ()
    """The updates that the series have a value for: all of them, or evenly spaced ones."""
    loss: Array = field(default_factory=lambda: np.zeros(0))
    gradient_norm: Mapping[str, Array] = field(default_factory=dict)
    update_ratio: Mapping[str, Array] = field(default_factory=dict)
    snapshots: Mapping[int, Run] = field(default_factory=dict)
    """Every layer's figures on the first batch, after some numbers of updates."""

    def position(self, step: int) -> int:
        """Where the series have the update that starts from this step, or else the last before."""
        return bisect_right(self.steps, step) - 1

    def to_dict(self, start: Run) -> dict[str, Any]:
        documents = {step: run.to_dict() for step, run in {0: start, **self.snapshots}.items()}
        return {
            "steps": list(self.steps),
            "loss": list(map(finite, self.loss)),
            "gradient_norm": {n: list(map(finite, x)) for n, x in self.gradient_norm.items()},
            "update_ratio": {n: list(map(finite, x)) for n, x in self.update_ratio.items()},
            "snapshots": [
                {"step": step} | {key: run[key] for key in _LAYER_KEYS if key in run}
                for step, run in documents.items()
            ],
        }

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "History":
        """From the whole document, whose run gives the snapshots all but their layers."""
        own, start = stored["history"], stored["runs"][0]
        snapshots = {
            typed(x["step"], int): Run.from_dict(
                start | {"histograms": []} | x, stored["experiment"]
            )
            for x in own["snapshots"][1:]
        }
        history = restored(cls, own, snapshots=snapshots)
        series = history.loss, *history.gradient_norm.values(), *history.update_ratio.values()
        depths = {run.depth + 1 for run in snapshots.values()}
        if {len(x) for x in series} != {len(history.steps)} or depths - {len(start["layers"])}:
            raise ValueError("the history does not fit the run")
        return history


@dataclass(frozen=True, eq=False, repr=False)
class Followed(Check):
    command: ClassVar[str] = "run"

    script: dict[str, Any] = field(default_factory=dict)
    """Its `arguments`, how many `updates` were seen, and any `error` that cut it short."""
    optimizers: tuple[dict[str, Any], ...] = ()
    history: History = field(default_factory=History)

    @property
    def ok(self) -> bool:
        return super().ok and not self.script["error"]

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        error = read_as(str | None, stored["script"]["error"])
        own = {"history": History.read(stored), "script": stored["script"] | {"error": error}}
        return super()._own_fields(stored) | own

    def _own_keys(self) -> dict[str, Any]:
        return super()._own_keys() | {
            "script": self.script,
            "optimizers": list(self.optimizers),
            "history": self.history.to_dict(self.runs[0]),
        }

    @property
    def how(self) -> str:
        names = " and ".join(dict.fromkeys(typed(x["class"], str) for x in self.optimizers))
        return (
            f"{counted(self.script['updates'], 'update')} {f'of {names}' if names else 'by hand'}"
        )

    def __repr__(self) -> str:
        return "\n".join(filter(None, [super().__repr__(), self.script["error"]]))
