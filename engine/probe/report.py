"""What `check` returns: a report of one run, with the audit of the parameters and the fix."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import printable
from ..report import Report

if TYPE_CHECKING:
    from .fix import Fix


@dataclass(frozen=True, eq=False, repr=False)
class Check(Report):
    parameters: tuple[dict[str, Any], ...] = field(default=())
    loss: dict[str, Any] = field(default_factory=dict)
    fix: Fix | None = None
    """None if the model has no error, or if no fix was asked for."""

    @property
    def advice(self) -> list[str]:
        """The fix as plain lines: what it did on a copy, then its code."""
        if not self.fix:
            return []
        return [printable(self.fix.reason), *(self.fix.code or "").splitlines()]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "ok": self.ok,
            "loss": self.loss,
            "parameters": list(self.parameters),
            "fix": self.fix and self.fix.to_dict(),
        }

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.advice])

    __repr__ = __str__
