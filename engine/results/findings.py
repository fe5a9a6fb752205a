"""A finding, and the verdict that several add up to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import printable

SEVERITIES = ("error", "warning", "note")

_VERDICTS = {
    "dead": {"dead"},
    "symmetric": {"symmetric"},
    "exploding": {"exploding", "gradient_exploding", "overflow", "gradient_overflow"},
    "vanishing": {"vanishing", "gradient_vanishing", "underflow", "gradient_underflow"},
    "collapsed": {"input_collapse", "token_collapse"},
}


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    layer: int | None
    message: str
    name: str | None = None
    """The module or tensor, for a real model."""
    in_code: bool = field(default=False, compare=False)
    """Whether the mistake is in a model's code, so that no redraw should hide it."""

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES:
            raise ValueError("there is no such severity")

    def to_dict(self, named: bool = False) -> dict[str, Any]:
        keys = ("code", "severity", "layer", "message", *["name"] * named)
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        return printable(f"{self.severity} {self.code}: {self.message}")


def by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))


def in_brief(findings: Iterable[Finding]) -> Iterator[Finding]:
    """For reading one after another: a cause is not told twice in a row."""
    last = ""
    for finding in findings:
        what, _, why = finding.message.partition(". ")
        yield replace(finding, message=f"{what}. Same cause.") if why and why == last else finding
        last = why


def no_error(findings: Iterable[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)


def verdict_of(findings: Sequence[Finding]) -> str:
    if errors := {finding.code for finding in findings if finding.severity == "error"}:
        return next((word for word, codes in _VERDICTS.items() if errors & codes), "faulty")
    return "drifting" if any(finding.code == "drifting" for finding in findings) else "stable"


def headline_of(verdict: str, warned: bool) -> str:
    """The verdict as people read it, which is never "stable" above an alarm."""
    return "suspect" if warned and verdict == "stable" else verdict
