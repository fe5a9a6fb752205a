"""The place that every line chart is drawn on: its two axes, and a margin for the lines' labels."""

import math
from collections.abc import Callable, Sequence

from ...engine.arrays import Array
from .axis import Ticks, round_step
from .cells import Grid, Line, Span, fitted
from .trace import trace


class Plot:
    """A height goes from 0 at the bottom to 1 at the top. A position indexes `numbers`.

    The numbers are evenly spaced, unless `shares` gives each one's place from 0 to 1.
    """

    def __init__(
        self,
        ticks: Callable[[int], Ticks],
        x_label: str,
        numbers: Sequence[int],
        size: tuple[int, int],
        *,
        shares: Sequence[float] | None = None,
        longest_label: int = 1,
        ascii: bool = False,
    ) -> None:
        self.grid, self.rows = Grid(*size), size[1] - 1
        y_ticks = ticks(self.rows)
        self.left = max(len(x_label), *(len(label) for _, label in y_ticks)) + 1
        self.right = 1 + longest_label
        self.columns = size[0] - self.left - self.right
        self.has_room = self.rows >= 2 and self.columns >= 4
        self._last, self._ascii = len(numbers) - 1, ascii
        if self.has_room:
            self._draw_y_axis(y_ticks)
            self._draw_x_axis(x_label, numbers, shares)

    def column(self, position: float) -> int:
        dots = 1 if self._ascii else 2
        share = min(1, position / self._last)
        return self.left + int(0.5 + share * (dots * self.columns - 1)) // dots

    def row(self, height: float) -> int:
        dots = 1 if self._ascii else 4
        return self.rows - 1 - int(0.5 + min(max(height, 0), 1) * (dots * self.rows - 1)) // dots

    def position_at(self, x: int) -> int:
        share = (x - self.left) / max(1, self.columns - 1)
        return round(min(max(share, 0), 1) * self._last)

    def line(self, heights: Array, marker: str, style: str, dotted: bool = False) -> None:
        """`marker` stands in for braille dots on a plain terminal."""
        marker = marker if self._ascii else "braille"
        for x, y, character in trace(heights, self.columns, self.rows, marker, dotted):
            self.grid.draw(self.left + x, y, character, style)

    def with_cursor(self, lines: list[Line], position: float) -> list[Line]:
        """The grid's `lines`, with a rule laid over them."""
        x, lines = self.column(position), lines.copy()
        for y, row in enumerate(self.grid.rows[: self.rows] if self.has_room else ()):
            cell = row[x]
            if cell[0] in " ░":
                self.grid.put(x, y, "│", "cursor")
            else:
                row[x] = cell[0], f"{cell[1]} bold"
            lines[y], row[x] = self.grid.line(y), cell
        return lines

    def label(self, ends: Sequence[tuple[float, Span]]) -> None:
        """Labels in the margin, each near its line's last height and in the order of those.

        Where there are too few rows, the first ones get them.
        """
        ordered = sorted(ends[: self.rows], key=lambda end: -end[0])
        room, y = self.right - 1, -1
        for index, (height, (text, style)) in enumerate(ordered):
            y = min(max(self.row(height), y + 1), self.rows - len(ordered) + index)
            # The whole text goes into one cell, since it may have wide characters.
            text = "".join(part for part, _ in fitted([(text, style)], room))
            self.grid.rows[y][-room:] = [(text, style), *[("", style)] * (room - 1)]

    def _draw_y_axis(self, ticks: Ticks) -> None:
        for y in range(self.rows):
            self.grid.put(self.left - 1, y, "│", "frame")
        for height, label in sorted(ticks, key=lambda tick: tick[1] == "1"):
            self.grid.put(0, self.row(height), label.rjust(self.left - 1), "dim")
            self.grid.put(self.left - 1, self.row(height), "┤", "frame")

    def _draw_x_axis(
        self, label: str, numbers: Sequence[int], shares: Sequence[float] | None
    ) -> None:
        self.grid.put(0, self.rows, label, "dim")
        firsts: Sequence[int] = range(len(numbers))
        if not isinstance(numbers, range):  # a block's layers share its number
            firsts = [i for i in firsts if not i or numbers[i] != numbers[i - 1]]
        least = (len(firsts) - 1) / max(1, self.columns // (len(str(numbers[-1])) + 3))
        counting = numbers[-1] == len(firsts) - 1
        step = int(round_step(least)) if counting else max(1, math.ceil(least))
        free = 0
        for index in firsts[:: 1 if shares else step]:
            text, position = str(numbers[index]), shares[index] * self._last if shares else index
            x = max(self.column(position) - len(text) // 2, self.left)
            if (x := min(x, self.grid.width - len(text))) >= free:
                self.grid.put(x, self.rows, text, "dim")
                free = x + len(text) + 1
