"""The spiral's square: its points, and the class that a network gives each place in it."""

from collections.abc import Sequence

import numpy as np

from ...engine.arrays import Array
from ...engine.numbers import percent
from ...engine.results.race import SIDE, Attempt, Points
from .cells import Grid, Line, Span, beside, fitted

Plane = tuple[Line, Array | None, str]
"""A heading, and a boundary or else a word on why there is none."""
Cells = dict[tuple[int, int], Span]

_QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_UNDECIDED = 0.03  # from a probability of a half, within which a plane is left blank
_GAP = 2


def plane_of(name: Line, attempt: Attempt | None) -> Plane:
    if attempt is None or attempt.boundary is None:
        return (
            [name[0], (" ", ""), *name[1:]],
            None,
            "diverged" if attempt and attempt.diverged else "",
        )
    accuracy = [] if attempt.accuracy is None else [(f"{percent(attempt.accuracy)} ", "bold")]
    heading = [name[0], (" ", ""), *accuracy, *name[1:]]
    if np.abs(attempt.boundary - 0.5).max() <= _UNDECIDED:
        return heading, None, "50:50"
    return heading, attempt.boundary, ""


def planes(
    points: Points, drawn: Sequence[Plane], width: int, height: int, *, tints: bool, ascii: bool
) -> list[Line]:
    """The points, then each boundary. They take two rows where that makes them larger.

    Without `tints` one class is filled in and the other blank, and no points lie over them.
    """
    count = len(drawn) + 1

    def side(rows: int) -> int:
        return min((width + _GAP) // -(-count // rows) - _GAP, 2 * (height // rows - 1))

    rows = max((1, 2), key=side)
    across, wide = -(-count // rows), side(rows)
    each, tall = (width + _GAP) // across - _GAP, (wide + 1) // 2
    if tall < 2:
        return []
    dots = _dots(points, wide, tall, tints)
    blocks = [[[("The points", "bold")], *_plane(None, "", dots, wide, tall).lines()]]
    for heading, boundary, why in drawn:
        cells = _regions(boundary, wide, tall, tints, ascii) if boundary is not None else None
        grid = _plane(cells, why, dots if tints else {}, wide, tall)
        blocks.append([fitted(heading, each), *grid.lines()])
    return [
        line
        for first in range(0, count, across)
        for line in beside(((block, each) for block in blocks[first : first + across]), _GAP)
    ]


def _plane(regions: Cells | None, why: str, dots: Cells, width: int, height: int) -> Grid:
    """A cell has two colours, so one that the boundary crosses has none left for a point."""
    grid = Grid(width, height)
    for place, (mark, style) in (regions or {}).items():
        grid.put(*place, mark, style)
    for place, (mark, style) in dots.items():
        under, beneath = (regions or {}).get(place, (" ", ""))
        if under == " ":
            grid.put(*place, mark, f"{style} {beneath}")
    why = why and f" {why} "
    grid.put(max(0, (width - len(why)) // 2), height // 2, why, "bold")
    return grid


def _dots(points: Points, width: int, height: int, tints: bool) -> Cells:
    """A cell shows the points of one class. Without tints, only a letter can tell the two apart."""
    xs = ((points.x + 1) * width).astype(int).clip(0, 2 * width - 1).tolist()
    ys = ((1 - points.y) * 2 * height).astype(int).clip(0, 4 * height - 1).tolist()
    found: dict[tuple[int, int], list[int]] = {}
    for x, y, label in zip(xs, ys, (points.classes > 0).tolist(), strict=True):
        found.setdefault((x // 2, y // 4), [0, 0])[label] |= _DOTS[y % 4][x % 2]
    labels = {
        place: int(one.bit_count() > zero.bit_count()) for place, (zero, one) in found.items()
    }
    return {
        place: (chr(0x2800 + found[place][c]) if tints else "ox"[c], f"class{c}")
        for place, c in labels.items()
    }


def _regions(boundary: Array, width: int, height: int, tints: bool, ascii: bool) -> Cells:
    """Each cell has four quarters, or on a plain terminal one."""
    fine = 1 if ascii else 2
    down, across = (_interpolation(fine * size) for size in (height, width))
    lean = down @ boundary.reshape(SIDE, SIDE) @ across.T - 0.5
    quarters = lean.reshape(height, fine, width, fine).swapaxes(1, 2).reshape(height, width, -1)
    masks = (quarters > 0) @ np.array([15] if ascii else [1, 2, 4, 8])
    cells: Cells = {}
    for y, x in np.ndindex(height, width):
        mask = int(masks[y, x])
        if not tints:
            cells[x, y] = (
                (_QUADRANTS[mask], "class1") if mask else ("." if ascii else "·", "class0")
            )
        elif mask in (0, 15):
            cells[x, y] = " ", f"on-class{mask // 15}"
        else:
            cells[x, y] = _QUADRANTS[mask], "in-class1 on-class0"
    return cells


def _interpolation(count: int) -> Array:
    """The matrix that takes values along a side to the middles of this many equal parts."""
    middles = (np.arange(count) + 0.5) / count * (SIDE - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(middles[:, None] - np.arange(SIDE))))
