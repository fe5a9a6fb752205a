"""A finding, with the changes that would mend it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from ...models.plan import Change
from ...results.findings import Cause, Finding

Changes = Mapping[str, Change | None]
"""The change to each parameter. None asks for a fresh start, as its place calls for."""


@dataclass(frozen=True)
class Fault:
    finding: Finding
    changes: Changes = field(default_factory=dict)

    @classmethod
    def of(
        cls, code: str, severity: str, effect: str, cause: Cause, changes: Changes | None = None
    ) -> Self:
        """The fault of the parameter that the cause blames."""
        return cls(Finding(code, severity, None, effect, cause, cause.blamed), changes or {})

    @classmethod
    def in_code(
        cls, code: str, severity: str, name: str, reason: str, remedy: str, effect: str = ""
    ) -> Self:
        """A mistake that no redraw mends. `name` is what to go and look at."""
        return cls.of(code, severity, effect, Cause(reason, remedy, blamed=name, in_code=True))

    def about(self, names: Iterable[str]) -> Self:
        return replace(self, finding=replace(self.finding, concerns=tuple(names)))

    def at(self, step: int | None) -> Self:
        return replace(self, finding=replace(self.finding, step=step))
