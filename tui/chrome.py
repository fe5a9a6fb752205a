"""What surrounds the panes: their frames, the header and the footer."""

from collections.abc import Sequence

from .charts.cells import Line, cut, fitted, spread, width_of
from .keys import Action
from .layout import Box

_BOXES = {False: "╭╮╰╯─│", True: "┏┓┗┛━┃"}  # a heavy frame shows the focus without colour


def rule(title: str, hint: str, width: int, focused: bool) -> Line:
    stroke, frame = _BOXES[focused][4], "accent" if focused else "frame"
    left = [(stroke, frame), (f" {title} ", "accent bold" if focused else "bold")]
    right = [(f" {hint} ", "dim"), (stroke, frame)] if hint else []
    if width_of(left + right) > width:
        right = []
    fill = (stroke * (width - width_of(left + right)), frame)
    return cut([*left, fill, *right], 0, width)


def inside(box: Box) -> tuple[int, int]:
    """The size that a frame leaves, with a column of padding on each side."""
    return max(0, box.width - 4), max(0, box.height - 1 - box.closed)


def framed(lines: list[Line], title: str, hint: str, box: Box, focused: bool) -> list[Line]:
    top_left, top_right, bottom_left, bottom_right, stroke, side = list(_BOXES[focused])
    frame, (width, height) = "accent" if focused else "frame", inside(box)
    top = [(top_left, frame), *rule(title, hint, box.width - 2, focused), (top_right, frame)]
    rows = (lines + [[]] * height)[:height]
    if rows and any(width_of(line) for line in lines[height:]):
        rows[-1] = spread(cut(rows[-1], 0, width - 10), [("… z zooms", "dim")], width)
    body = [[(f"{side} ", frame), *fitted(row, width), (f" {side}", frame)] for row in rows]
    bottom = [(bottom_left + stroke * (box.width - 2) + bottom_right, frame)]
    return [top, *body, bottom][: box.height]


def header(summary: str, status: Line, width: int) -> Line:
    name = [(" initx ", "accent reverse bold"), (" ", "")] if width > 40 else []
    return spread([*name, (summary, "")], [(" ", ""), *status, (" ", "")], width)


def progress(what: str, share: float) -> Line:
    done = round(8 * share)
    bar = [("█" * done, "accent"), ("░" * (8 - done), "frame")]
    return [(f"{what} ", "dim"), *bar, (f" {share:3.0%}  ", "dim")]


def footer(actions: Sequence[Action], width: int) -> Line:
    """As many keys as fit. Help and quit always do."""

    def entry(action: Action) -> Line:
        return [(f" {action.shown} ", "accent bold"), (f"{action.label} ", "dim")]

    shown = [action for action in actions if action.label]
    pinned = [
        span for action in shown if action.label in ("help", "quit") for span in entry(action)
    ]
    line: Line = []
    for action in shown:
        if (
            action.label not in ("help", "quit")
            and width_of(line + entry(action) + pinned) <= width
        ):
            line += entry(action)
    return spread(line, pinned, width)
