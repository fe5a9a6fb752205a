"""Styled text as plain data, so that drawing needs no terminal library.

A style is some names of `palette.py`, such as "series2 bold"; "on-series2" tints the background.
"""

import textwrap
from collections.abc import Iterable
from itertools import groupby

Span = tuple[str, str]
Line = list[Span]


def width_of(line: Line) -> int:
    return sum(len(text) for text, _ in line)


def cut(line: Line, start: int, stop: int) -> Line:
    """The columns from `start` up to `stop`."""
    parts, x = [], 0
    for text, style in line:
        if part := text[max(0, start - x) : max(0, stop - x)]:
            parts.append((part, style))
        x += len(text)
    return parts


def fitted(line: Line, width: int) -> Line:
    """Exactly `width` columns: padded, or cut with an ellipsis."""
    spare = width - width_of(line)
    if spare >= 0:
        return [*line, (" " * spare, "")] if spare else line
    return [*cut(line, 0, width - 1), ("…", "dim")] if width > 0 else []


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each end. The left gives way."""
    return fitted([*fitted(left, max(0, width - width_of(right))), *right], width)


def wrapped(text: str, width: int, style: str = "", lead: Line | None = None) -> list[Line]:
    """A paragraph, hanging from `lead`."""
    indent = width_of(lead or [])
    rows = textwrap.wrap(text, max(8, width - indent), break_on_hyphens=False) or [""]
    starts = [lead or [], *[[(" " * indent, "")]] * (len(rows) - 1)]
    return [[*start, (row, style)] for start, row in zip(starts, rows, strict=True)]


def beside(blocks: Iterable[tuple[list[Line], int]], gap: int = 2) -> list[Line]:
    """Blocks of lines, each with its width, side by side."""
    blocks = list(blocks)
    rows: list[Line] = [[] for _ in range(max((len(lines) for lines, _ in blocks), default=0))]
    for index, (lines, width) in enumerate(blocks):
        for y, row in enumerate(rows):
            row += [(" " * gap, "")] if index else []
            row += fitted(lines[y] if y < len(lines) else [], width)
    return rows


def window(lines: list[Line], at: int, height: int) -> list[Line]:
    """`height` of the lines, scrolled to keep line `at` near the middle."""
    top = max(0, min(at - height // 2, len(lines) - height))
    return lines[top : top + max(0, height)]


class Grid:
    """Cells to draw on in any order. What falls outside is dropped."""

    def __init__(self, width: int, height: int) -> None:
        self.width = max(0, width)
        self.rows = [[(" ", "")] * self.width for _ in range(height)]
        self.tints: dict[tuple[int, int], str] = {}
        """Added to the style of whatever ends up in a cell."""

    def put(self, x: int, y: int, text: str, style: str = "") -> None:
        if 0 <= y < len(self.rows):
            for column, character in enumerate(text, x):
                if 0 <= column < self.width:
                    self.rows[y][column] = character, style

    def is_blank(self, x: int, y: int) -> bool:
        return self.rows[y][x] == (" ", "")

    def line(self, y: int) -> Line:
        row = [(c, style + self.tints.get((x, y), "")) for x, (c, style) in enumerate(self.rows[y])]
        runs = groupby(row, key=lambda cell: cell[1])
        return [("".join(character for character, _ in cells), style) for style, cells in runs]

    def lines(self) -> list[Line]:
        return [self.line(y) for y in range(len(self.rows))]
