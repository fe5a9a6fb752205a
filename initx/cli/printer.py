"""Lays out a result as text, and prints it in the chosen format."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..engine.errors import InputError
from ..engine.notation import syntax
from ..engine.results import formats
from ..engine.views.page import CHART, Code, Facts, Heading, Page, Table, Text, notes
from ..tui import plain
from . import streams
from .figure_file import FigureFile

FORMATS = ("table", "json", "csv")
_LONGEST_LINE = 110  # of a paragraph, beyond which it is hard to read
_GAP = "  "
_LABEL_WIDTH = 17


@dataclass(frozen=True)
class Printer:
    """What the flags ask of the output. Every method makes its text printable."""

    format: str
    ascii: bool
    plot: bool = False
    figure: FigureFile | None = None

    @classmethod
    def parse(
        cls, format: str, ascii: bool, plot: bool = False, figure: Path | None = None
    ) -> "Printer":
        format = syntax.choice(*FORMATS)(format, "format")
        if plot and format != "table":
            raise InputError(f"--plot goes with the table only, not with --format {format}")
        unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        return cls(format, ascii or not unicode, plot, FigureFile(figure) if figure else None)

    @property
    def width(self) -> int:
        return max(40, shutil.get_terminal_size((100, 24)).columns)

    def emit(
        self,
        result: Any,
        lines: Iterable[str],
        remarks: Iterable[str] = (),
        rows: Callable[[Mapping[str, Any]], formats.Rows] | None = None,
    ) -> None:
        """Prints the result's `to_dict()`, its `rows()` or its `lines`, and saves its figure.

        CSV has no place for `remarks`, so then they go to stderr. For a result that has no rows of
        its own, `rows` makes them of its document.
        """
        if self.figure:
            self.figure.require_unread()
        if self.format == "json":
            text = formats.as_json(result.to_dict())
        elif self.format == "csv":
            text = formats.as_csv(rows(result.to_dict()) if rows else result.rows())
            streams.tell("".join(f"note: {self.text(note)}\n" for note in remarks))
        else:
            text = "".join(line + "\n" for line in lines)
        if self.ascii:
            text = plain.spelt(text).encode("ascii", "backslashreplace").decode()
        streams.write(text)
        if self.figure:
            result.picture().save(self.figure.path)

    def text(self, value: object) -> str:
        return plain.shown(str(value), self.ascii)

    def wrap(self, text: str, first: str = "", rest: str | None = None) -> list[str]:
        """A paragraph. `first` leads its first line; `rest`, else as many spaces, the others."""
        return textwrap.wrap(
            self.text(text),
            min(self.width, _LONGEST_LINE),
            initial_indent=self.text(first),
            subsequent_indent=" " * len(self.text(first)) if rest is None else rest,
            break_on_hyphens=False,
            break_long_words=False,
        )

    def lines(self, page: Page, chart: Iterable[str] = ()) -> Iterator[str]:
        """A result's page. `chart` has the lines of its chart, if that is wanted."""
        for block in page:
            match block:
                case Heading(text, texts):
                    below = list(self.lines(notes(texts)))
                    yield from [*self.wrap(text), *below]
                    # One line of notes stands in for the gap, so the default table fits 24 rows.
                    yield from [] if len(below) == 1 else [""]
                case Text(text, lead, indent):
                    yield from self.wrap(text, lead, None if indent is None else " " * indent)
                case Facts(rows):
                    for label, text in rows:
                        yield from self.wrap(text, label.ljust(_LABEL_WIDTH))
                case Table(rows, right, names, titles):
                    for number, line in enumerate(self.table(rows, right, names)):
                        yield from [self.text(titles[number])] if number in titles else []
                        yield f" {line}" if titles else line
                case Code(text, indent):
                    yield from (" " * indent + self.text(line) for line in text.splitlines())
                case _:
                    yield from chart if block is CHART else [""]

    def table(
        self, rows: Iterable[Sequence[object]], right: Collection[int] = (), names: int | None = 1
    ) -> list[str]:
        """Aligned columns; those numbered in `right` are aligned to the right.

        The first `names` columns name a row. A pipe gets one line for each row, as does a
        terminal if `names` is None.
        """
        cells = zip(*([self.text(cell) for cell in row] for row in rows), strict=True)
        columns = [
            _Column(own, max(map(plain.columns_of, own)), index in right)
            for index, own in enumerate(cells)
            if any(own)
        ]
        if names and sys.stdout.isatty():
            return _fitted(columns[:names], columns[names:], self.width)
        return _aligned(columns)


class _Column(NamedTuple):
    cells: Sequence[str]
    """The heading comes first."""
    width: int
    right: bool


def _width(columns: Sequence[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _fitted(names: list[_Column], others: list[_Column], room: int) -> list[str]:
    """The column of names narrows. If that is not enough, the last ones form a second table."""
    *before, name = names
    width = name.width - max(0, _width(names + others) - room)
    if width >= len(name.cells[0]) or len(others) == 1:
        return _aligned([*before, name._replace(width=max(width, len(name.cells[0]))), *others])
    count = max(1, sum(_width(names + others[:n]) <= room for n in range(1, len(others))))
    return [*_fitted(names, others[:count], room), "", *_fitted(names, others[count:], room)]


def _aligned(columns: Sequence[_Column]) -> list[str]:
    """A cell that is wider than its column ends the line, and the row goes on in the next."""
    lines = []
    for row in zip(*(column.cells for column in columns), strict=True):
        parts = []
        for index, (cell, column) in enumerate(zip(row, columns, strict=True)):
            spare = column.width - plain.columns_of(cell)
            parts.append(" " * spare + cell if column.right else cell + " " * spare)
            if spare < 0:
                lines.append(_GAP.join(parts))
                parts = [" " * _width(columns[: index + 1])]
        lines.append(_GAP.join(parts).rstrip())
    return lines
