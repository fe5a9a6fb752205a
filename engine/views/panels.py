"""What one chart shows, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..arrays import Array
from ..results.race import Points

Values = Sequence[float] | Array


@dataclass(frozen=True, eq=False)
class PanelLine:
    label: str
    """Its entry in the legend, which all panels share. An empty label has none."""
    colour: int
    x: Values
    y: Values
    """Where it becomes inf or 0, it gets a mark at the panel's edge. A nan leaves a gap."""
    band: tuple[Values, Values] | None = None
    kind: Literal["measured", "expected"] = "measured"
    """An expected line is thin and dotted, and does not widen the axes."""


@dataclass(frozen=True, eq=False)
class LinePanel:
    title: str
    x_label: str
    lines: Sequence[PanelLine]
    log_x: bool = False
    """With it, the ticks are at the x of the first line."""
    log_y: bool = True


@dataclass(frozen=True, eq=False)
class HistogramPanel:
    title: str
    x_label: str
    colour: int
    edges: Values
    shares: Values


@dataclass(frozen=True, eq=False)
class MapPanel:
    """Shares from 0 to 1 over a square, row by row from the top. A nan leaves its place blank."""

    title: str
    x_label: str
    shares: Array
    y_label: str = ""
    points: Points | None = None
    """With them, a share is the probability of class 1."""


Panel = LinePanel | HistogramPanel | MapPanel
