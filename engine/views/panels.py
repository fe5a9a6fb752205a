"""What one chart shows, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..arrays import Array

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
    """Lines on a log y axis."""

    title: str
    x_label: str
    lines: Sequence[PanelLine]
    log_x: bool = False
    """With it, the ticks are at the x of the first line."""


@dataclass(frozen=True, eq=False)
class HistogramPanel:
    title: str
    x_label: str
    colour: int
    edges: Values
    shares: Values


Panel = LinePanel | HistogramPanel
