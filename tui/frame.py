"""One frame of the screen as rows of cells, and where it differs from the last."""

from collections.abc import Iterable
from functools import lru_cache

from rich.cells import cell_len

from . import plain
from .charts.cells import Line, Span
from .layout import Box

Row = list[Span]
"""A character and its style for each column. A wide character is followed by an empty one."""

_BLANK = " ", ""
_JUMP = 8  # fewer unchanged cells than this are cheaper to resend than to skip


def composed(
    parts: Iterable[tuple[Box, list[Line]]], width: int, height: int, ascii: bool
) -> list[Row]:
    """Later parts cover earlier ones."""
    rows = [[_BLANK] * width for _ in range(height)]
    for box, lines in parts:
        for y in range(max(box.y, 0), min(box.y + box.height, height)):
            line = lines[y - box.y] if y - box.y < len(lines) else []
            rows[y][box.x : box.x + box.width] = _cells(tuple(line), box.width, ascii)
    return rows


@lru_cache(maxsize=1024)
def _cells(line: tuple[Span, ...], width: int, ascii: bool) -> Row:
    """Exactly `width` of them."""
    row: Row = []
    for text, names in line:
        text = plain.drawn(text) if ascii else text
        if cell_len(text) == len(text):
            row += [(character, names) for character in text]
        else:
            row += [(part, names) for c in text for part in (c, "")[: cell_len(c)]]
    if len(row) > width and not row[width][0]:
        row[width - 1] = _BLANK  # half of a wide character
    return row[:width] + [_BLANK] * (width - len(row))


def changes(old: Row, new: Row) -> list[tuple[int, int]]:
    """The stretches of columns to send again."""
    stretches: list[tuple[int, int]] = []
    for x in range(len(new)) if old != new else ():
        if old[x] != new[x]:
            near = stretches and x - stretches[-1][1] < _JUMP
            stretches.append((stretches.pop()[0] if near else x - (not new[x][0]), x + 1))
    return stretches
