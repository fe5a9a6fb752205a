"""Styled text as plain data, so that drawing needs no terminal library.

A style is some names of `palette.py`, such as "series2 bold". "on-series2" gives the background a
tint of that colour, and "in-series2" the text.
"""

from collections.abc import Iterable
from itertools import accumulate, groupby
from operator import itemgetter

from ..plain import columns_of

Span = tuple[str, str]
Line = list[Span]


def width_of(line: Line) -> int:
    return sum(columns_of(text) for text, _ in line)


def _cut(line: Line, width: int) -> Line:
    """The first columns of a longer line. Half of a wide character becomes a blank."""
    parts: Line = []
    for text, style in line:
        room = width - width_of(parts)
        kept = sum(end <= room for end in accumulate(map(columns_of, text)))
        parts.append((text[:kept], style))
        if kept < len(text):
            break
    return [*parts, (" " * (width - width_of(parts)), "")]


def fitted(line: Line, width: int) -> Line:
    """Exactly `width` columns: padded, or cut with an ellipsis."""
    spare = width - width_of(line)
    if spare >= 0:
        return [*line, (" " * spare, "")] if spare else line
    return [*_cut(line, width - 1), ("…", "dim")] if width > 0 else []


def last_part(name: str, length: int) -> str:
    """A long name loses its start, since its end tells it from the others."""
    return name if len(name) <= length else "…" + name[len(name) - length + 1 :].lstrip(".*")


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each end. The left gives way."""
    return fitted([*fitted(left, max(0, width - width_of(right))), *right], width)


def beside(blocks: Iterable[tuple[list[Line], int]], gap: int = 2) -> list[Line]:
    """Blocks of lines, each with its width, side by side."""
    blocks = list(blocks)
    rows: list[Line] = [[] for _ in range(max((len(lines) for lines, _ in blocks), default=0))]
    for index, (lines, width) in enumerate(blocks):
        for y, row in enumerate(rows):
            row += [(" " * gap, "")] if index else []
            row += fitted(lines[y] if y < len(lines) else [], width)
    return rows


class Grid:
    """Cells to draw on in any order. What falls outside is dropped."""

    def __init__(self, width: int, height: int) -> None:
        self.width = max(0, width)
        self.rows = [[(" ", "")] * self.width for _ in range(height)]
        self.tints: dict[tuple[int, int], str] = {}
        """Added to the style of whatever is put in a cell."""

    def put(self, x: int, y: int, text: str, style: str = "") -> None:
        if 0 <= y < len(self.rows):
            for column, character in enumerate(text, x):
                if 0 <= column < self.width:
                    self.rows[y][column] = character, style + self.tints.get((column, y), "")

    def draw(self, x: int, y: int, mark: str, style: str) -> None:
        """A cell has one colour, but it can keep the braille dots of the line beneath."""
        if "\u2800" <= (beneath := self.rows[y][x][0]) <= "\u28ff":
            mark = chr(ord(mark) | ord(beneath))
        self.put(x, y, mark, style)

    def is_blank(self, x: int, y: int) -> bool:
        return self.rows[y][x] == (" ", "")

    def line(self, y: int) -> Line:
        runs = groupby(self.rows[y], key=itemgetter(1))
        return [("".join(map(itemgetter(0), cells)), style) for style, cells in runs]

    def lines(self) -> list[Line]:
        return [self.line(y) for y in range(len(self.rows))]
