"""What `diff` returns: pairs of parameters, those without a partner, and the fix."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from ..errors import printable
from ..names import some
from .formats import Loadable


@dataclass(frozen=True)
class Compared:
    """One of the two models."""

    target: str
    framework: str
    """torch, keras, flax and so on, or checkpoint."""


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    a_shape: list[int]
    b_shape: list[int]
    a_scheme: str
    b_scheme: str
    a_std: float | None
    b_std: float | None
    """None for values that are not finite."""
    ratio: float | None
    """B's std over A's; 1 if both are 0, and None if only A's is."""
    differs: bool
    message: str
    paired_by: str
    """name, shape, order or guess."""


@dataclass(frozen=True)
class Unmatched:
    side: str
    """a or b."""
    name: str
    shape: list[int]
    message: str


@dataclass(frozen=True)
class Remedy:
    reason: str
    code: str | None
    """Statements that make B start as A does; None if there is nothing to draw it from."""
    remaining: list[str]
    """The parameters of B that still differed after the code had been run on a copy."""


@dataclass(frozen=True, eq=False, repr=False)
class Diff(Loadable):
    command: ClassVar[str] = "diff"

    a: Compared
    b: Compared
    pairs: tuple[Pair, ...]
    unmatched: tuple[Unmatched, ...]
    fix: Remedy | None
    notes: tuple[str, ...]
    seed: int
    strict: bool
    unwritten: tuple[str, ...] = ()
    """B's parameters and buffers that nothing writes, in whole or in part, though A's are."""

    def _document(self) -> dict[str, Any]:
        return {
            "a": asdict(self.a),
            "b": asdict(self.b),
            "seed": self.seed,
            "strict": self.strict,
            "ok": self.ok,
            "notes": list(self.notes),
            "pairs": list(map(asdict, self.pairs)),
            "unmatched": list(map(asdict, self.unmatched)),
            "unwritten": list(self.unwritten),
            "fix": self.fix and asdict(self.fix),
        }

    @property
    def ok(self) -> bool:
        """Whether there are pairs and none differs. Strict also allows no doubt."""
        doubts = self.unmatched or any(pair.paired_by == "guess" for pair in self.pairs)
        same = not (self.unwritten or any(pair.differs for pair in self.pairs))
        return bool(self.pairs) and same and not (self.strict and doubts)

    @property
    def verdict(self) -> str:
        total, alone = len(self.pairs), len(self.unmatched)
        if different := sum(pair.differs for pair in self.pairs):
            said = f"{different:,} of {total:,} pairs {'differs' if different == 1 else 'differ'}"
        elif not (alone or self.unwritten):
            said = "B starts as A does, within sampling error"
        else:
            said = "no pair differs" if total else "nothing could be paired"
        said += f"; B leaves {some(self.unwritten)} unwritten" if self.unwritten else ""
        have = "parameter has" if alone == 1 else "parameters have"
        return f"{said}; {alone:,} {have} no partner" if alone else said

    def rows(self) -> list[dict[str, Any]]:
        """The pairs, then each parameter without a partner with the other side's cells empty."""
        alone = (
            {x.side: x.name, f"{x.side}_shape": x.shape, "message": x.message}
            for x in self.unmatched
        )
        blank = dict.fromkeys(Pair.__dataclass_fields__)
        return [*map(asdict, self.pairs), *(blank | row for row in alone)]

    @property
    def _summary(self) -> str:
        return f"{self.a.target} against {self.b.target}: {self.verdict}"

    @property
    def _advice(self) -> list[str]:
        """The fix as plain lines: what it did on a copy, then its code."""
        return [self.fix.reason, *(self.fix.code or "").splitlines()] if self.fix else []

    def __repr__(self) -> str:  # pytest shows the repr of an assertion's message
        lines = [
            self._summary,
            *(f"  {pair.b}: {pair.message}" for pair in self.pairs if pair.differs),
            *(f"  {alone.name}: {alone.message}" for alone in self.unmatched),
            *(f"  note: {note}" for note in self.notes),
            *self._advice,
        ]
        return "\n".join(map(printable, lines))
