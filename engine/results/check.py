"""What `check` returns: a report of one run, with the audit of the parameters and the fix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..numbers import counted, dimensions, finite
from .findings import headline_of
from .formats import read_as, typed
from .report import Report
from .run import Figures
from .starts import StartRace

_LOSSES = {"random": "random", "given": "your"}


@dataclass(frozen=True)
class Outcome:
    """A model's state in brief, before or after a fix."""

    verdict: str
    errors: int
    activation_drift: float | None
    gradient_drift: float | None
    """Signed decades between like layers."""
    cross_entropy: float | None
    warnings: int = 0

    @property
    def headline(self) -> str:
        return headline_of(self.verdict, self.warnings > 0)


@dataclass(frozen=True)
class FinalLosses:
    """The loss after a few steps of training on a copy, without a fix and with it."""

    steps: int
    before: float | None
    """None if it diverged."""
    after: float | None
    optimizer: str = "adam"
    on: str = ""
    """made-up labels, one batch, or fresh batches, for which the losses are held out."""


def titled(optimizer: str) -> str:
    """initx's own Adam has a small letter in documents."""
    return "Adam" if optimizer == "adam" else optimizer


@dataclass(frozen=True)
class Edit:
    """One line of the user's, and what it should say. initx never changes the file."""

    site: str
    old: str
    new: str
    reason: str

    @property
    def lines(self) -> list[str]:
        return [
            *(f"- {x}" for x in self.old.splitlines()),
            *(f"+ {x}" for x in self.new.splitlines()),
        ]


@dataclass(frozen=True, eq=False)
class Fix:
    reason: str
    before: Outcome
    after: Outcome | None = None
    code: str | None = None
    """Statements that act on `model`; None if nothing helped."""
    training: FinalLosses | None = None
    figures: Figures = field(default_factory=dict, repr=False)
    """The mended model's `activation_std` and `gradient_std`, if it has the same layers."""
    changes: tuple[str, ...] = ()
    """The parameters and buffers that the code changes."""
    edit: Edit | None = None
    """What will do in place of the code."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "code": self.code,
            "changes": list(self.changes),
            "reason": self.reason,
            "edit": self.edit and vars(self.edit),
            "before": vars(self.before),
            "after": self.after and vars(self.after),
            "training": self.training and vars(self.training),
            "figures": {key: list(map(finite, values)) for key, values in self.figures.items()},
        }

    @property
    def ok(self) -> bool:
        return self.code is not None


@dataclass(frozen=True, eq=False, repr=False)
class Check(Report):
    command: ClassVar[str] = "check"

    parameters: tuple[dict[str, Any], ...] = ()
    """Each with `initialized_at` (file and line), `origin` and `peers`, if they are known."""
    loss: dict[str, Any] = field(default_factory=dict)
    fix: Fix | None = None
    """None if there is nothing to mend, or if no fix was asked for."""
    recurrences: tuple[dict[str, Any], ...] = ()
    training: dict[str, Any] | None = None
    """With `steps`, the `losses` and the `outcome`."""
    modules: dict[str, str] = field(default_factory=dict, kw_only=True)
    """Each module's class, by its name."""
    race: StartRace | None = field(default=None, kw_only=True)
    unwritten: dict[str, float] = field(default_factory=dict, kw_only=True)
    """The share that nothing wrote, of each parameter and buffer that has any."""

    def _run_keys(self, index: int) -> dict[str, Any]:
        return {"training": self.training} if self.training else {}

    @property
    def ok(self) -> bool:
        """Whether there is no error and, if the check is strict, no warning."""
        barred = ("error", "warning") if self.experiment.get("strict") else ("error",)
        return not any(finding.severity in barred for finding in self.runs[0].findings)

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "parameters": tuple(map(_parameter, stored["parameters"])),
            "loss": stored["loss"] | _figures(stored["loss"], "value", "cross_entropy"),
            "fix": read_as(Fix | None, stored["fix"]),
            "training": read_as(dict | None, stored["runs"][0].get("training")),
        }

    def _own_keys(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "loss": self.loss,
            "parameters": list(self.parameters),
            "modules": self.modules,
            "unwritten": self.unwritten,
            "recurrences": list(self.recurrences),
            "fix": self.fix and self.fix.to_dict(),
            **({"race": self.race.to_dict()} if self.race else {}),
        }

    def rows(self) -> list[dict[str, Any]]:
        """Its layers, or without a pass its parameters."""
        return super().rows() if self.runs[0].depth else list(self.parameters)

    @property
    def summary(self) -> str:
        settings = self.experiment
        size = sum(math.prod(parameter["shape"]) for parameter in self.parameters)
        parts = [settings["target"], counted(size, "parameter"), "no pass"]
        if depth := settings["depth"]:
            batch = f"input {dimensions(settings['input_shape'], '×')} {settings['input_dtype']}"
            parts[-1:] = counted(depth, "layer"), batch, self.how
        return " · ".join(map(str, [*parts, f"seed {settings['seed']}"]))

    @property
    def how(self) -> str:
        """How the model was run."""
        settings = self.experiment
        return f"{settings['mode']} mode · {_LOSSES.get(settings['loss'], 'its own')} loss"

    @property
    def advice(self) -> list[str]:
        """The fix as plain lines: what it did on a copy, then its code."""
        raced = [self.race.verdict] if self.race else []
        if not (fix := self.fix):
            return raced
        edit = [fix.edit.reason, *fix.edit.lines] if fix.edit else []
        return [*raced, fix.reason, *(fix.code or "").splitlines(), *edit]


def _parameter(stored: dict[str, Any]) -> dict[str, Any]:
    peers = stored.get("peers") or None
    return stored | {
        "name": typed(stored["name"], str),
        "shape": read_as(list[int], stored["shape"]),
        "layer": read_as(int | None, stored["layer"]),
        "consistent_with": read_as(list[str], stored["consistent_with"]),
        "initialized_at": read_as(str | None, stored.get("initialized_at")),
        "origin": read_as(str | None, stored.get("origin")),
        "peers": peers and {"count": typed(peers["count"], int), "std": float(peers["std"])},
        **_figures(stored, "mean", "std", "low", "high", "gradient_std"),
    }


def _figures(stored: Mapping[str, Any], *keys: str) -> dict[str, float | None]:
    return {key: read_as(float | None, stored[key]) for key in keys}
