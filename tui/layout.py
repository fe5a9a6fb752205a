"""Where each pane goes, for a terminal of any size."""

from typing import NamedTuple

NUMBERS = {"initializer": 1, "kernel": 2, "left": 3, "right": 3, "histogram": 4, "comparison": 5}
"""Each pane's number. The two charts share one."""

_WIDE = 112, 32
_USABLE = 40, 14


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    closed: bool = True
    """Whether it has a bottom border. Where rows are scarce, the next title rule is enough."""

    def holds(self, x: int, y: int) -> bool:
        return 0 <= x - self.x < self.width and 0 <= y - self.y < self.height


def arrange(
    width: int, height: int, *, focus: int, slot: int, zoomed: bool, schemes: int, editable: bool
) -> dict[str, Box]:
    """The visible panes, between the header and the footer.

    `slot` is the pane that a small screen shows under the charts.
    """
    rows = max(0, height - 2)
    name = {number: name for name, number in NUMBERS.items()}
    if zoomed or width < _USABLE[0] or height < _USABLE[1]:
        whole = Box(0, 1, width, rows, closed=rows > 8)
        if focus == 3:  # where no chart would fit, the verdicts take its place
            return _charts(whole) if rows > 4 else {"comparison": whole}
        return {name[focus]: whole}

    if width >= _WIDE[0] and height >= _WIDE[1]:
        side = (36 if width < 180 else 42) if editable else 0
        comparison = schemes + (6 if rows < 40 else 10 if rows < 52 else 12) + 4 * (not editable)
        histogram = max(7, (rows - comparison) * 2 // 5)
        charts, kernel = rows - comparison - histogram, max(13, min(comparison, rows // 3 + 2))
        boxes = _charts(Box(side, 1, width - side, charts))
        boxes["histogram"] = Box(side, 1 + charts, width - side, histogram)
        boxes["comparison"] = Box(side, 1 + rows - comparison, width - side, comparison)
        if editable:
            boxes["initializer"] = Box(0, 1, side, rows - kernel)
            boxes["kernel"] = Box(0, 1 + rows - kernel, side, kernel)
        return boxes

    comparison = min(schemes + 3 + max(0, rows - 22) // 4 + 3 * (not editable), rows // 3 + 1)
    charts = (rows - comparison) * 5 // 9 + 1
    comparison = min(comparison, schemes + 1) if focus in (1, 2) else comparison
    lower = rows - comparison - charts
    boxes = _charts(Box(0, 1, width, charts, closed=False))
    if focus == 5:  # it takes the slot too, for the findings
        return boxes | {"comparison": Box(0, 1 + charts, width, rows - charts, closed=False)}
    boxes[name[slot]] = Box(0, 1 + charts, width, lower, closed=False)
    return boxes | {"comparison": Box(0, 1 + charts + lower, width, comparison, closed=False)}


def _charts(box: Box) -> dict[str, Box]:
    """Side by side or stacked, whichever is nearer a chart's shape; one where two would not fit."""
    x, y, width, height, closed = box
    if width >= 60 and width >= 3.5 * height:
        half = width // 2
        return {
            "left": box._replace(width=half),
            "right": Box(x + half, y, width - half, height, closed),
        }
    if height >= 12:
        half = height // 2
        return {
            "left": box._replace(height=half),
            "right": Box(x, y + half, width, height - half, closed),
        }
    return {"left": box}
