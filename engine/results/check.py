"""What `check` returns: a report of one run, with the audit of the parameters and the fix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..figures.picture import Picture
from ..numbers import dimensions, finite, short
from .formats import figure, optional, typed
from .pictures import model_panels
from .report import Report
from .run import Figures


@dataclass(frozen=True)
class Outcome:
    """A model's state in brief, before or after a fix."""

    verdict: str
    errors: int
    activation_drift: float | None
    gradient_drift: float | None
    """Signed decades between like layers."""
    cross_entropy: float | None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Outcome":
        figures = (stored[key] for key in ("activation_drift", "gradient_drift", "cross_entropy"))
        return cls(
            typed(stored["verdict"], str), typed(stored["errors"], int), *map(figure, figures)
        )


@dataclass(frozen=True)
class FinalLosses:
    """The loss after a few steps of training on a copy, without a fix and with it."""

    steps: int
    before: float | None
    """None if it diverged."""
    after: float | None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "FinalLosses":
        return cls(typed(stored["steps"], int), figure(stored["before"]), figure(stored["after"]))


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

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Fix":
        return cls(
            typed(stored["reason"], str),
            Outcome.from_dict(stored["before"]),
            Outcome.from_dict(stored["after"]) if stored["after"] else None,
            optional(stored["code"], str),
            FinalLosses.from_dict(stored["training"]) if stored.get("training") else None,
            {
                key: np.array(list(map(figure, values)), float)
                for key, values in stored.get("figures", {}).items()
            },
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "code": self.code,
            "reason": self.reason,
            "before": vars(self.before),
            "after": self.after and vars(self.after),
            "training": self.training and vars(self.training),
            "figures": {key: list(map(finite, values)) for key, values in self.figures.items()},
        }

    @property
    def ok(self) -> bool:
        return self.code is not None

    def comparison(self) -> list[list[str]]:
        """A table of before and after."""

        outcomes = [self.before, *filter(None, [self.after])]

        def drifts(key: str) -> list[str]:
            values = (getattr(outcome, key) for outcome in outcomes)
            return ["-" if drift is None else f"{drift:+.1f} decades" for drift in values]

        columns = {
            "": ["before", "after"][: len(outcomes)],
            "verdict": [outcome.verdict for outcome in outcomes],
            "activations": drifts("activation_drift"),
            "gradient": drifts("gradient_drift"),
        }
        if outcomes[-1].cross_entropy:
            columns["first loss"] = [short(outcome.cross_entropy) for outcome in outcomes]
        if trained := self.after and self.training:
            losses = (
                "diverged" if x is None else short(x) for x in (trained.before, trained.after)
            )
            columns[f"after {trained.steps} steps"] = list(losses)
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]


@dataclass(frozen=True, eq=False, repr=False)
class Check(Report):
    command: ClassVar[str] = "check"

    parameters: tuple[dict[str, Any], ...] = ()
    """Each with `initialized_at` (file and line) and `peers` (`count` and `std`), if known."""
    loss: dict[str, Any] = field(default_factory=dict)
    fix: Fix | None = None
    """None if there is nothing to mend, or if no fix was asked for."""
    recurrences: tuple[dict[str, Any], ...] = ()
    training: dict[str, Any] | None = None
    """With `steps`, the `losses` and the `outcome`."""

    def to_dict(self) -> dict[str, Any]:
        document = super().to_dict()
        if self.training:
            document["runs"] = [document["runs"][0] | {"training": self.training}]
        return document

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
            "fix": Fix.from_dict(stored["fix"]) if stored["fix"] else None,
            "recurrences": tuple(stored.get("recurrences", ())),
            "training": optional(stored["runs"][0].get("training"), dict),
        }

    def _own_keys(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "loss": self.loss,
            "parameters": list(self.parameters),
            "recurrences": list(self.recurrences),
            "fix": self.fix and self.fix.to_dict(),
        }

    @property
    def summary(self) -> str:
        settings = self.experiment
        size = sum(math.prod(parameter["shape"]) for parameter in self.parameters)
        return (
            f"{settings['target']} · {size:,} parameters · {settings['depth']} layers · "
            f"input {dimensions(settings['input_shape'], '×')} {settings['input_dtype']} · "
            f"{settings['mode']} mode · {'random' if settings['loss'] == 'random' else 'its own'} "
            f"loss · seed {settings['seed']}"
        )

    @property
    def advice(self) -> list[str]:
        """The fix as plain lines: what it did on a copy, then its code."""
        return [self.fix.reason, *(self.fix.code or "").splitlines()] if self.fix else []

    def picture(self) -> Picture:
        fixed = self.fix.figures if self.fix else {}
        return Picture(self.summary, model_panels(self.runs[0], fixed))


def _parameter(stored: dict[str, Any]) -> dict[str, Any]:
    peers = stored.get("peers") or None
    return stored | {
        "name": typed(stored["name"], str),
        "shape": [typed(size, int) for size in stored["shape"]],
        "layer": optional(stored["layer"], int),
        "consistent_with": [typed(scheme, str) for scheme in stored["consistent_with"]],
        "initialized_at": optional(stored.get("initialized_at"), str),
        "peers": peers and {"count": typed(peers["count"], int), "std": float(peers["std"])},
        **_figures(stored, "mean", "std", "low", "high", "gradient_std"),
    }


def _figures(stored: Mapping[str, Any], *keys: str) -> dict[str, float | None]:
    return {key: figure(stored[key]) for key in keys}
