"""Results go to stdout in the chosen format, and progress to stderr."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..engine.errors import printable
from ..engine.notation import syntax
from ..engine.results import formats
from ..engine.results.findings import Finding, in_brief
from ..tui import plain
from . import streams

_read_format = syntax.choice("table", "json", "csv")


@dataclass(frozen=True)
class Output:
    """Lays out text for this stdout. Every method makes its text printable."""

    format: str
    ascii: bool

    @classmethod
    def of(cls, format: str, ascii: bool) -> "Output":
        unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        return cls(_read_format(format, "format"), ascii or not unicode)

    @property
    def width(self) -> int:
        return max(40, shutil.get_terminal_size((100, 24)).columns)

    def emit(
        self,
        document: Callable[[], Mapping[str, Any]],
        rows: Callable[[], formats.Rows],
        lines: Callable[[], Iterable[str]],
        notes: Iterable[str] = (),
    ) -> None:
        """Print a result. Only the form that the format needs is built.

        CSV has no place for `notes`, so then they go to stderr.
        """
        if self.format == "json":
            text = formats.as_json(document())
        elif self.format == "csv":
            text = formats.as_csv(rows())
            streams.tell("".join(f"note: {self.text(note)}\n" for note in notes))
        else:
            text = "".join(line + "\n" for line in lines())
        if self.ascii:
            text = plain.spelt(text).encode("ascii", "backslashreplace").decode()
        streams.write(text)

    def text(self, value: object) -> str:
        text = printable(str(value))
        return plain.spelt(text) if self.ascii else text

    def wrap(self, text: str, first: str = "", rest: str | None = None) -> list[str]:
        """A paragraph. `first` leads its first line; `rest`, else as many spaces, the others."""
        return textwrap.wrap(
            self.text(text),
            min(self.width, 110),
            initial_indent=self.text(first),
            subsequent_indent=" " * len(self.text(first)) if rest is None else rest,
            break_on_hyphens=False,
            break_long_words=False,
        )

    def table(self, rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> list[str]:
        """Aligned columns; those numbered in `right` are aligned to the right."""
        cells = [[self.text(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        right = set(right)
        pads = [str.rjust if index in right else str.ljust for index in range(len(widths))]
        return [
            "  ".join(pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)).rstrip()
            for row in cells
        ]

    def findings(self, findings: Iterable[Finding]) -> list[str]:
        texts = (f"{f.severity} {f.code}: {f.message}" for f in in_brief(findings))
        return [line for text in texts for line in self.wrap(text, "  ", "    ")]


@contextmanager
def progress(what: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. On a terminal, slow work shows it."""
    start = time.monotonic()
    due, shown, last = start + 0.5, 0, 0.0

    def show(share: float) -> None:
        nonlocal start, due, shown, last
        now = time.monotonic()
        start, last = now if share < last / 2 else start, share  # `tune` starts anew for each try
        if now > due and sys.stderr.isatty():
            left = (now - start) * (1 - share) / share if share and now - start > 3 else 0
            wait = f", about {left / 60:.0f} min left" * (left > 60)
            text = f"{what} {share:4.0%}{wait}".ljust(shown)
            due, shown = now + 0.1, len(text)
            streams.tell(f"\r{text}")

    try:
        yield show
    finally:
        if shown:
            streams.tell("\r" + " " * shown + "\r")
