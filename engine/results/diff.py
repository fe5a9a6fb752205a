"""What `diff` returns: pairs of parameters, those without a partner, and the fix."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

from ..errors import printable
from .formats import figure, header, optional, typed


@dataclass(frozen=True)
class Compared:
    """One of the two models."""

    target: str
    framework: str
    """torch, keras, flax and so on, or checkpoint."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(typed(stored["target"], str), typed(stored["framework"], str))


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

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        texts = ("a", "b", "a_scheme", "b_scheme", "message", "paired_by")
        fields: dict[str, Any] = {key: typed(stored[key], str) for key in texts}
        fields |= {key: typed(stored[key], list) for key in ("a_shape", "b_shape")}
        fields |= {key: figure(stored[key]) for key in ("a_std", "b_std", "ratio")}
        return cls(differs=typed(stored["differs"], bool), **fields)


@dataclass(frozen=True)
class Unmatched:
    side: str
    """a or b."""
    name: str
    shape: list[int]
    message: str

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        side, name, message = (typed(stored[key], str) for key in ("side", "name", "message"))
        return cls(side, name, typed(stored["shape"], list), message)


@dataclass(frozen=True)
class Remedy:
    reason: str
    code: str | None
    """Statements that make B start as A does; None if there is nothing to draw it from."""
    remaining: list[str]
    """The parameters of B that still differed after the code had been run on a copy."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        code, remaining = optional(stored["code"], str), typed(stored["remaining"], list)
        return cls(typed(stored["reason"], str), code, remaining)


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    command: ClassVar[str] = "diff"

    a: Compared
    b: Compared
    pairs: tuple[Pair, ...]
    unmatched: tuple[Unmatched, ...]
    fix: Remedy | None
    notes: tuple[str, ...]
    seed: int
    strict: bool
    stored: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """The document that it was loaded from. It may hold keys that this release does not know."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            Compared.from_dict(stored["a"]),
            Compared.from_dict(stored["b"]),
            tuple(map(Pair.from_dict, stored["pairs"])),
            tuple(map(Unmatched.from_dict, stored["unmatched"])),
            Remedy.from_dict(stored["fix"]) if stored["fix"] else None,
            tuple(typed(note, str) for note in stored["notes"]),
            typed(stored["seed"], int),
            typed(stored["strict"], bool),
            stored=stored,
        )

    def to_dict(self) -> dict[str, Any]:
        if self.stored:
            return header(self.command) | dict(self.stored)
        return header(self.command) | {
            "a": asdict(self.a),
            "b": asdict(self.b),
            "seed": self.seed,
            "strict": self.strict,
            "ok": self.ok,
            "notes": list(self.notes),
            "pairs": list(map(asdict, self.pairs)),
            "unmatched": list(map(asdict, self.unmatched)),
            "fix": self.fix and asdict(self.fix),
        }

    @property
    def ok(self) -> bool:
        """Whether there are pairs and none differs. Strict also allows no doubt."""
        doubts = self.unmatched or any(pair.paired_by == "guess" for pair in self.pairs)
        same = not any(pair.differs for pair in self.pairs)
        return bool(self.pairs) and same and not (self.strict and doubts)

    @property
    def verdict(self) -> str:
        total, alone = len(self.pairs), len(self.unmatched)
        if different := sum(pair.differs for pair in self.pairs):
            said = f"{different:,} of {total:,} pairs {'differs' if different == 1 else 'differ'}"
        elif not alone:
            said = "B starts as A does, within sampling error"
        else:
            said = "no pair differs" if total else "nothing could be paired"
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

    def __repr__(self) -> str:  # pytest shows the repr of an assertion's message
        lines = [
            f"{self.a.target} against {self.b.target}: {self.verdict}",
            *(f"  {pair.b}: {pair.message}" for pair in self.pairs if pair.differs),
            *(f"  {alone.name}: {alone.message}" for alone in self.unmatched),
            *(f"  note: {note}" for note in self.notes),
            *([self.fix.reason, *(self.fix.code or "").splitlines()] if self.fix else ()),
        ]
        return "\n".join(map(printable, lines))
