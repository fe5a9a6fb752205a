"""The parts that a result's page is made of. Each holds plain text, and is laid out later."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ..results.findings import Finding, in_brief


@dataclass(frozen=True)
class Heading:
    """What was run, and the notes on it."""

    text: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    lead: str = ""
    """What its first line starts with."""
    indent: int | None = None
    """Of the other lines; as wide as the lead, unless it is given."""


@dataclass(frozen=True)
class Facts:
    """Paragraphs, each beside its label."""

    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[object]]
    """The first is the heading."""
    right: Collection[int] = ()
    """The columns that are aligned to the right."""
    names: int | None = 1
    """How many columns name a row, and may narrow. With None, no row is ever broken."""
    titles: Mapping[int, str] = field(default_factory=dict)
    """A line to stand above the row of each number."""


@dataclass(frozen=True)
class Code:
    """Lines that are never wrapped, so that they can be pasted."""

    text: str
    indent: int = 0


class Mark(Enum):
    GAP = auto()
    CHART = auto()


GAP, CHART = Mark.GAP, Mark.CHART

Block = Heading | Text | Facts | Table | Code | Mark
Page = Iterator[Block]


def item(text: str) -> Text:
    """A paragraph in a list under a heading."""
    return Text(text, "  ", 4)


def notes(texts: Iterable[str]) -> Page:
    return (Text(text, "note: ") for text in texts)


def findings(found: Iterable[Finding]) -> Page:
    return (item(str(finding)) for finding in in_brief(found))
