"""A finding, and the verdict that several add up to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..errors import printable
from .formats import restored

SEVERITIES = ("error", "warning", "note")

CODES = (
    *("vanishing", "exploding", "gradient_vanishing", "gradient_exploding", "drifting"),
    *("overflow", "gradient_overflow", "underflow", "gradient_underflow", "variance_overflow"),
    *("dead", "dead_units", "symmetric", "saturated", "attention_saturated", "double_penalty"),
    *("input_collapse", "token_collapse", "unscaled_input", "constant_input", "input_ignored"),
    *("unlike_peers", "drowned", "tiny_weights", "off_centre", "norm_scale", "loud_adapter"),
    *("uninitialized", "duplicate_weights", "outliers", "slow_start"),
    *("overwritten", "unregistered", "not_loaded", "untied", "initialized_copy"),
    *("no_gradient", "not_moving", "bad_update", "large_update"),
    *("initial_loss", "loss_mismatch", "loud_exponent"),
    *("examples_mixed", "sees_ahead", "wrong_mode"),
)
"""Those that `check` and `run` know."""

_VERDICTS = {
    "dead": {"dead"},
    "symmetric": {"symmetric"},
    "exploding": {"exploding", "gradient_exploding", "overflow", "gradient_overflow"},
    "vanishing": {"vanishing", "gradient_vanishing", "underflow", "gradient_underflow"},
    "collapsed": {"input_collapse", "token_collapse"},
}


@dataclass(frozen=True)
class Cause:
    """Why something happened, and what to change."""

    reason: str = ""
    remedy: str = ""
    evidence: str = ""
    """The figures that show it."""
    blamed: str | None = None
    """The parameter at fault, or a typical one of several."""
    in_code: bool = False
    """Whether the mistake is in a model's code, so that no redraw should hide it."""
    explains: float | None = None
    """For a drift, the decades of it that this accounts for."""


@dataclass(frozen=True)
class Change:
    """The decades that a finding tells of, which need not span the whole network."""

    of: str
    """activation or gradient."""
    decades: float


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    layer: int | None
    effect: str
    """What happened."""
    cause: Cause = field(default_factory=Cause)
    name: str | None = None
    """The module or tensor to go and look at, for a real model."""
    remarks: tuple[str, ...] = ()
    step: int | None = None
    """In a script, how many updates had been taken when it first held."""
    drift: Change | None = None
    concerns: tuple[str, ...] = field(default=(), compare=False)
    """Every parameter that it holds for, where it stands for several. That is not stored."""

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES:
            raise ValueError("there is no such severity")

    @property
    def message(self) -> str:
        """The cause and the remedy come first, since a small screen shows little more."""
        cause = self.cause
        parts = cause.reason, cause.remedy, self.effect, cause.evidence, *self.remarks
        return " ".join(filter(None, parts))

    def remarking(self, remark: str) -> Self:
        return replace(self, remarks=(*self.remarks, remark)) if remark else self

    def to_dict(self, named: bool = False) -> dict[str, Any]:
        return {
            **{key: getattr(self, key) for key in ("code", "severity", "layer", "message")},
            **({"name": self.name} if named else {}),
            **({} if self.step is None else {"step": self.step}),
            **({"drift": dict(vars(self.drift))} if self.drift else {}),
            "effect": self.effect,
            "cause": dict(vars(self.cause)),
            "remarks": list(self.remarks),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """A document that holds only the message gets that as its effect."""
        return restored(cls, {"effect": stored["message"], **stored})

    def __str__(self) -> str:
        return printable(f"{self.severity} {self.code}: {self.message}")


def by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))


def in_brief(findings: Iterable[Finding]) -> Iterator[Finding]:
    """For reading one after another: a cause is not told twice in a row."""
    last = ("", "")
    for finding in findings:
        same = finding.cause.reason and (finding.cause.reason, finding.cause.remedy) == last
        yield replace(finding, cause=Cause("The cause is the same.")) if same else finding
        last = finding.cause.reason, finding.cause.remedy


def no_error(findings: Iterable[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)


def verdict_of(findings: Sequence[Finding]) -> str:
    if errors := {finding.code for finding in findings if finding.severity == "error"}:
        return next((word for word, codes in _VERDICTS.items() if errors & codes), "faulty")
    return "drifting" if any(finding.code == "drifting" for finding in findings) else "stable"


def headline_of(verdict: str, warned: bool) -> str:
    """The verdict as people read it, which is never "stable" above an alarm."""
    return "suspect" if warned and verdict == "stable" else verdict
