"""The findings that the user has declared deliberate. They stay in the result, as notes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ..errors import InputError, quoted, unknown
from ..names import is_within
from ..results.findings import CODES, Finding


@dataclass(frozen=True)
class Ignored:
    rules: tuple[tuple[str, str], ...] = ()
    """Each is a code, and a glob that is empty for any name."""

    @classmethod
    def parse(cls, given: Iterable[str]) -> Self:
        return cls(tuple(map(_rule, given)))

    def covers(self, finding: Finding) -> bool:
        """One that stands for several parameters must be ignored for each of them."""
        globs = [glob for code, glob in self.rules if code == finding.code]

        def matches(name: str | None) -> bool:
            return any(not glob or (name and is_within(name, glob)) for glob in globs)

        if finding.concerns:
            return all(map(matches, finding.concerns))
        return matches(finding.name) or matches(finding.cause.blamed)

    def noted(self, finding: Finding) -> Finding:
        if finding.severity == "note" or not self.covers(finding):
            return finding
        return replace(finding, severity="note").remarking(f"This {finding.severity} is ignored.")


def _rule(text: str) -> tuple[str, str]:
    written, colon, glob = (part.strip() for part in text.partition(":"))
    if (code := written.lower().replace("-", "_")) not in CODES:
        if "," in code:
            raise InputError(f"ignore takes one code, not {quoted(text)}; repeat it for each")
        raise unknown("code to ignore:", written, CODES, "a finding's code follows its severity")
    if colon and not glob:
        raise InputError(f"ignore {quoted(text)} has no glob after its colon")
    return code, glob
