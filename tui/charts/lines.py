"""A chart of one figure against the layer, with a labelled line for each run."""

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...engine.arrays import Array
from ...engine.network.precision import FORMATS
from ...engine.results.run import LINEAR, Run
from .axis import Axis
from .cells import Line
from .plot import Plot

_UNITLESS = LINEAR | {"input_variation", "update_ratio"}
_LETTERS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "@$"
_SLIVER = 0.3  # of a row, which a band must cover to tint it
_EDGE = 0.021  # of the axis, by which a value may pass its end and still be drawn
_DWARFED = 0.2  # of the axis, which is less than two rows on a small terminal
PREVIEW = -1
"""The slot of a scheme that is only looked at."""


@dataclass(frozen=True)
class ChartedRun:
    """A run and how it is told from the others. A slot keeps its letter and its colour."""

    slot: int
    run: Run
    selected: bool = False
    awaited: Run | None = None
    """While `run` is out of date: the prediction for what will replace it."""
    name: str = ""
    """A word to label it with, in place of its slot's letter."""

    @property
    def letter(self) -> str:
        return self.name or ("◆" if self.slot == PREVIEW else _LETTERS[self.slot % len(_LETTERS)])

    @property
    def colour(self) -> str:
        return "preview" if self.slot == PREVIEW else f"series{self.slot % 6}"

    @property
    def style(self) -> str:
        return "dim" if self.awaited else self.colour

    @property
    def pen(self) -> tuple[str, str]:
        """Its line's marker on a plain terminal, and its style."""
        marker = "%" if self.slot == PREVIEW else "*ox#+="[self.slot % 6]
        return marker, f"{self.style} bold" if self.selected else self.style

    @property
    def badge(self) -> Line:
        return [(self.letter, f"{self.colour} bold")]


def in_focus(series: Sequence[ChartedRun]) -> ChartedRun | None:
    """The previewed one, else the selected one."""
    return next((one for one in series[::-1] if one.slot == PREVIEW or one.selected), None)


def is_dwarfed(series: Sequence[ChartedRun], figure: str) -> bool:
    """Whether the line in focus gains or loses a decade, and the others' axis would hide that."""

    def decades(chosen: Sequence[ChartedRun]) -> float:
        sizes = np.abs(np.concatenate([[], *(x.run.figures.get(figure, ()) for x in chosen)]))
        sizes = sizes[(sizes > 0) & (sizes < math.inf)]
        return math.log10(sizes.max()) - math.log10(sizes.min()) if len(sizes) else 0

    focus = in_focus(series)
    if not focus or figure in LINEAR or focus.run.verdict == "stable":
        return False
    return 1 < decades([focus]) < _DWARFED * decades(series)


class Chart:
    """Built once; the cursor is then laid over it at no cost."""

    def __init__(
        self,
        series: Sequence[ChartedRun],
        figure: str,
        width: int,
        height: int,
        *,
        fit: bool = False,
        theory: bool = False,
        ascii: bool = False,
        blocks: Sequence[int] | None = None,
        layers: Sequence[int] | None = None,
    ) -> None:
        """`fit` takes the axis's range from the series in focus alone. `layers` numbers the runs'
        figures where they are a selection of the layers, and `blocks` then label the axis."""
        self._figure, self._theory = figure, theory
        newest = [s.awaited or s.run for s in series]
        self._depth = max((run.depth for run in newest), default=1)
        self._layers = layers or range(self._depth + 1)
        dtype = newest[0].dtype if newest and figure not in _UNITLESS else None
        format = FORMATS.get(dtype or "")
        self._limits = {"max": format.largest, "min": format.smallest} if format else {}
        fitted = [s for s in series if fit and s is in_focus(series)] or series
        drawn = (values for s in fitted for values in self._curves(s) if values is not None)
        self._axis = Axis.covering(
            drawn, figure not in LINEAR, () if fit else self._limits.values()
        )

        longest = max((len(one.letter) for one in series), default=1) + int(fit)
        self._plot = Plot(
            self._axis.ticks,
            "block" if blocks else "layer",
            blocks or self._layers,
            (width, height),
            longest_label=longest,
            ascii=ascii,
        )
        self._grid = self._plot.grid
        if self._plot.has_room:
            ordered = sorted(series, key=lambda s: (s.selected, s.slot == PREVIEW))
            for draw in (self._draw_band, self._draw_prediction, self._draw_line):
                for one in ordered:
                    draw(one)
            self._draw_labels(ordered)
            self._draw_limits(dtype)
        self._lines = self._grid.lines()

    def lines(self, cursor: int | None = None) -> list[Line]:
        if cursor is None:
            return self._lines
        return self._plot.with_cursor(self._lines, cursor)

    def layer_at(self, x: int) -> int:
        return self._layers[self._plot.position_at(x)]

    def _values(self, run: Run | None, key: str) -> Array | None:
        """Over this chart's layers, which an outdated run may not share."""
        if run is None or key not in run.figures:
            return None
        values = run.figures[key][: self._depth + 1]
        return np.append(values, np.full(self._depth + 1 - len(values), math.nan))

    def _curves(self, series: ChartedRun) -> list[Array | None]:
        """Measured, predicted, and the band's low and high edge."""
        run, figure = series.run, self._figure
        predicting = series.awaited or (run if self._theory or not run.trials else None)
        return [
            self._values(run, figure),
            self._values(predicting, f"predicted_{figure}"),
            *(self._values(run, f"{figure}_{edge}") for edge in ("p05", "p95")),
        ]

    def _draw_limits(self, dtype: str | None) -> None:
        """In the cells that the lines have left free, and named where there is room."""
        for name, value in self._limits.items():
            height = float(self._axis.heights(np.array(value)))
            if -0.001 <= height <= 1.001:
                y, label = self._plot.row(height), f" {dtype} {name} "
                columns = range(self._plot.left, self._plot.left + self._plot.columns)
                rule = "".join("╌" if self._grid.is_blank(x, y) else "\0" for x in columns)
                rule = rule.replace("╌" * (len(label) + 2), f"╌{label}╌", 1)
                for x, character in zip(columns, rule, strict=True):
                    self._grid.put(x, y, character.strip("\0"), "limit")

    def _draw_band(self, series: ChartedRun) -> None:
        """It tints the background, which stays behind whatever is drawn later. Where a terminal
        has too few colours for that, a shade shows."""
        *_, low, high = self._curves(series)
        if low is None or high is None:
            return
        plot, layers = self._plot, np.arange(self._depth + 1)
        across = np.linspace(0, self._depth, plot.columns)
        lows, highs = (
            np.interp(across, layers, self._axis.heights(edge).clip(-1, 2)).tolist()
            for edge in (low, high)
        )
        for x, (bottom, top) in enumerate(zip(lows, highs, strict=True), plot.left):
            if top >= 0 and bottom <= 1 and top - bottom > _SLIVER / plot.rows:
                trim = min(_SLIVER / plot.rows, (top - bottom) / 2)
                for y in range(plot.row(top - trim), plot.row(bottom + trim) + 1):
                    self._grid.tints[x, y] = f" on-{series.style}"
                    self._grid.put(x, y, "░", f"{series.style} dim in-{series.style}")

    def _draw_prediction(self, series: ChartedRun) -> None:
        if (values := self._curves(series)[1]) is not None:
            self._trace(values, ".", series.colour, dotted=True)

    def _draw_line(self, series: ChartedRun) -> None:
        if (values := self._curves(series)[0]) is not None:
            self._trace(values, *series.pen)

    def _trace(self, values: Array, marker: str, style: str, dotted: bool = False) -> None:
        heights = self._axis.heights(values)
        inside = (heights > -_EDGE) & (heights < 1 + _EDGE)
        # A line that leaves the range is drawn as far as the edge.
        near = np.convolve(inside, [1, 1, 1])[1:-1] > 0
        shown = np.where(
            (inside if dotted else near) & np.isfinite(heights), heights.clip(0, 1), math.nan
        )
        self._plot.line(shown, marker, style, dotted)

    def _draw_labels(self, ordered: Sequence[ChartedRun]) -> None:
        """A letter at each line's right end. Of lines that end together, each has its letter on
        the line where it runs apart from the others, if it does anywhere. One that ends off the
        scale has an arrow."""
        lines: dict[ChartedRun, Array] = {}
        for series in reversed(ordered):
            curves = [self._axis.heights(v) for v in self._curves(series)[:2] if v is not None]
            if (heights := next((h for h in curves if not np.isnan(h).all()), None)) is not None:
                self._mark_losses(series, heights)
                if not np.isinf(heights[-1]):  # else its mark has its letter
                    lines[series] = heights
        ends = {series: float(heights[~np.isnan(heights)][-1]) for series, heights in lines.items()}
        rows, in_margin = list(map(self._plot.row, ends.values())), []
        for (series, heights), row in zip(lines.items(), rows, strict=True):
            others = [h for other, h in lines.items() if other is not series]
            crowded, (letter, style) = rows.count(row) > 1 and not series.name, series.badge[0]
            if not -_EDGE < ends[series] < 1 + _EDGE:
                in_margin.append(
                    (ends[series], (letter + ("↑" if ends[series] > 1 else "↓"), style))
                )
            elif crowded and (layer := self._furthest_apart(heights, others)):
                place = self._plot.column(layer), self._plot.row(heights[layer])
                self._grid.put(*place, letter, style)
            else:  # those in one row go in the order in which their lines run
                level = list(ends.values())[rows.index(row)]
                tilt = 1e-6 * float(np.nanmean(heights.clip(0, 1)))
                in_margin.append((level + tilt, (letter, style)))
        self._plot.label(in_margin)

    def _furthest_apart(self, heights: Array, others: list[Array]) -> int | None:
        """The layer, clear of the chart's sides, where this line has the most room: over a row."""
        layers = np.linspace(0.1 * self._depth, 0.9 * self._depth, 17).round().astype(int)
        own = heights[layers]
        layers, own = (values[(own >= 0) & (own <= 1)] for values in (layers, own))
        room = np.fmin(np.abs([other[layers] - own for other in others]), 1).min(0)
        return int(layers[room.argmax()]) if room.max(initial=0) * self._plot.rows > 1 else None

    def _mark_losses(self, series: ChartedRun, heights: Array) -> None:
        backward = "gradient" in self._figure
        for lost, text, y, inward in (
            (math.inf, "▲inf", 0, 1),
            (-math.inf, "▼0", self._plot.rows - 1, -1),
        ):
            if len(layers := np.flatnonzero(heights == lost)):
                x = self._plot.column(int(layers[-1 if backward else 0]))
                x = min(x, self._plot.left + self._plot.columns - len(text) - self._plot.right)
                taken = any(c in "▲▼" for c, _ in self._grid.rows[y][max(0, x - 4) : x + 5])
                self._grid.put(
                    x, y + inward * taken, f"{text} {series.letter}", f"{series.style} bold"
                )
