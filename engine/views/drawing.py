"""Draws panels with matplotlib, without pyplot and so without a display.

A log axis holds log10 of the values under labels of our own, since matplotlib's log scale
overflows long before float64 does.
"""

import io
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..arrays import Array
from ..errors import printable
from .panels import HistogramPanel, LinePanel, MapPanel, Panel, PanelLine, Values

# Okabe and Ito's, which colour-blind readers can tell apart. The dashes do the same in grey print.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333")
_DASHES = (
    (),
    (6, 1.5),
    (6, 1.5, 1.5, 1.5),
    (2.5, 1.2),
    (10, 2),
    (4, 1, 1, 1, 1, 1),
    (4, 3),
    (1.5, 2),
)
_GREY = "#555555"
_CLASSES = LinearSegmentedColormap.from_list("classes", ["#4f46c8", "#ffffff", "#c8570a"])
_STYLE = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.handlelength": 3.4,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.08,
    "text.parse_math": False,  # a name may hold a $
    "savefig.dpi": 200,
    "svg.fonttype": "none",  # text stays text, which can be searched and edited
    "svg.hashsalt": "initx",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MARKS = {"^": (math.inf, 1, "overflows or leaves the chart"), "v": (-math.inf, 0, "becomes 0")}
"""By marker: the log10 that it stands for, its height in the panel, and its meaning."""
_PANEL_INCHES = 4.4, 3.3
_LINE_INCHES = 0.21
_LETTERS_AN_INCH = 13
_HANDLE_LETTERS = 9
_FEW_POINTS = 13
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def drawn(caption: str, panels: Sequence[Panel]) -> Figure:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, width = math.ceil(len(panels) / columns), _PANEL_INCHES[0] * max(columns, 1.3)
    letters = int(width * _LETTERS_AN_INCH)
    marks = all(p.log_y for p in panels if isinstance(p, LinePanel))
    entries = _legend([line for p in panels if isinstance(p, LinePanel) for line in p.lines], marks)
    labels = [_wrapped(label, letters - 10) for label, _ in entries]
    across, caption = _columns_of(labels, letters), _wrapped(caption, letters)
    text_lines = math.ceil(len(labels) / across) + "".join([caption, *labels]).count("\n") + 2
    with _styled():
        height = rows * _PANEL_INCHES[1] + text_lines * _LINE_INCHES
        figure = Figure((width, height), layout="constrained")
        figure.suptitle(caption, fontsize=9.5, color=_GREY)
        for number, panel in enumerate(panels, 1):
            _panel(figure.add_subplot(rows, columns, number), panel)
        if entries:
            handles, blanks = [Line2D([], [], **look) for _, look in entries], ["-"] * len(labels)
            legend = figure.legend(handles, blanks, loc="outside lower center", ncols=across)
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set_text(label)  # `legend` itself drops a label that starts with _
    return figure


def encoded(figure: Figure, format: str) -> bytes:
    """The same result always gives the same bytes."""
    content = io.BytesIO()
    with _styled():
        figure.savefig(content, format=format, metadata=_UNDATED.get(format))
    return content.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _wrapped(text: str, letters: int) -> str:
    """A no-break space keeps the dot between two settings off the start of a line."""
    lines = (printable(line).replace(" · ", "\xa0· ") for line in text.split("\n"))
    return "\n".join(textwrap.fill(line, letters, max_lines=3) for line in lines)


def _legend(lines: Sequence[PanelLine], marks: bool) -> list[tuple[str, dict[str, Any]]]:
    """Each label with its look. Expected lines share a grey entry, and so does each mark."""
    measured = [line for line in lines if line.kind == "measured"]
    entries = {(line.label, line.colour): _look(line) for line in measured}
    for line in (line for line in lines if line.kind == "expected"):
        entries[line.label, -1] = _look(line) | {"color": _GREY}
    for marker, (lost, _, meaning) in _MARKS.items():
        if marks and any((_log(line.y) == lost).any() for line in measured):
            entries[meaning, -1] = {"color": _GREY, "marker": marker, "linestyle": ""}
    return [(label, look) for (label, _), look in entries.items() if label]


def _columns_of(labels: Sequence[str], letters: int) -> int:
    """How many of a legend's entries fit side by side."""
    widths = [_HANDLE_LETTERS + len(label) for label in labels] or [letters]
    return len(widths) if sum(widths) < letters else max(1, letters // max(widths))


def _look(line: PanelLine) -> dict[str, Any]:
    colour = _COLOURS[line.colour % len(_COLOURS)]
    if line.kind == "expected":
        return {"color": colour, "linestyle": ":", "linewidth": 1.1}
    marker = "o" if len(line.x) <= _FEW_POINTS and np.isfinite(line.y).all() else ""
    dashes = (0, _DASHES[line.colour % len(_DASHES)])
    return {"color": colour, "linestyle": dashes, "linewidth": 1.7, "marker": marker, "ms": 3.5}


def _panel(axes: Axes, panel: Panel) -> None:
    axes.set(title=_wrapped(panel.title, 46), xlabel=printable(panel.x_label))
    axes.grid(axis="y")
    if isinstance(panel, HistogramPanel):
        _histogram(axes, panel)
        return
    if isinstance(panel, MapPanel):
        _map(axes, panel)
        return
    if not panel.log_y:
        for line in panel.lines:
            axes.plot(line.x, line.y, **_look(line))
        return
    marked: Counter[tuple[str, float]] = Counter()
    for line in panel.lines:
        _line(axes, line, _log(line.x) if panel.log_x else np.asarray(line.x, float), marked)
    _fit_y(axes, [line for line in panel.lines if line.kind == "measured"])
    if panel.log_x and panel.lines:
        xs = _apart(list(panel.lines[0].x))
        axes.set_xticks(_log(xs), [f"{x:g}" for x in xs])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axes.margins(x=0.02)


def _line(axes: Axes, line: PanelLine, x: Array, marked: Counter[tuple[str, float]]) -> None:
    """`marked` counts the marks at each place, so that a later one does not hide an earlier."""
    y, look = _log(line.y), _look(line)
    known = np.isfinite(y)
    if look.get("marker") == "" and (lone := known & ~_beside(known)).any():
        look |= {"marker": "o", "markevery": lone.tolist()}  # a line needs two points
    axes.plot(x, np.where(known, y, np.nan), **look)
    if line.kind == "expected":
        return
    if line.band:
        low, high = map(_log, line.band)
        axes.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)
    edge = {"transform": axes.get_xaxis_transform(), "clip_on": False, "ms": 7}
    for marker, (lost, height, _) in _MARKS.items():
        for place in x[_borders(y == lost)].tolist():
            inwards = (0.5 - height) * 0.08 * marked[marker, place]
            marked[marker, place] += 1
            axes.plot(place, height + inwards, marker, color=look["color"])[0].set(**edge)


def _fit_y(axes: Axes, lines: Sequence[PanelLine]) -> None:
    shown = [y for line in lines for y in (line.y, *(line.band or ()))]
    values = _log(np.concatenate([[], *shown]))
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    margin = max(0.05 * (high - low), (1 - (high - low)) / 2)  # a level line should look level
    axes.set_yticks(*_log_ticks(low - margin, high + margin))
    axes.set_ylim(low - margin, high + margin)


def _apart(xs: list[float]) -> list[float]:
    """Those of rising values whose labels have room on a log axis."""
    kept, least = xs[:1], (xs[-1] / xs[0]) ** (1 / 8.5)
    for x in xs[1:]:
        if x >= kept[-1] * least:
            kept.append(x)
    return kept


def _beside(chosen: Array) -> Array:
    """Where either neighbour is one of the chosen."""
    padded = np.pad(chosen, 1)
    return np.asarray(padded[:-2] | padded[2:])


def _borders(gap: Array) -> Array:
    """Where a gap begins or ends, since a gradient is lost from the last layer backwards."""
    return np.asarray(np.arange(len(gap)) == 0 if gap.all() else gap & _beside(~gap))


@np.errstate(all="ignore")
def _log(values: Values) -> Array:
    return np.asarray(np.log10(np.asarray(values, float)))


def _log_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    """Round powers of ten, or over few decades 1, 2 and 5 times each power."""
    if high - low > 3:
        locator = MaxNLocator(8, steps=[1, 2, 5, 10], integer=True)
        ticks = [(1, int(power)) for power in locator.tick_values(low, high)]
    else:
        ticks = [(m, p) for p in range(math.floor(low), math.ceil(high) + 1) for m in (1, 2, 5)]
    places = {math.log10(m) + p: (m, p) for m, p in ticks if low <= math.log10(m) + p <= high}
    if all(abs(power) <= 3 for _, power in places.values()):
        return list(places), [f"{m * 10.0**power:g}" for m, power in places.values()]
    return list(places), [
        (f"{m}×" if m != 1 else "") + _power(power) for m, power in places.values()
    ]


def _power(exponent: int) -> str:
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}" if exponent else "1"


def _histogram(axes: Axes, panel: HistogramPanel) -> None:
    if not np.any(panel.shares):  # then the edges are arbitrary, and an axis would mislead
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "every value is 0 or not finite", color=_GREY, ha="center", va="center")
        return
    edges = np.asarray(panel.edges, float)
    if abs(power := math.floor(math.log10(np.abs(edges).max()))) > 2:
        edges = edges / 10.0 ** (power // 2) / 10.0 ** (power - power // 2)  # 1e-324 is 0
        axes.set_xlabel(f"{axes.get_xlabel()} (× {_power(power)})")
    axes.stairs(panel.shares, edges, fill=True, color=_COLOURS[panel.colour % len(_COLOURS)])
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.set(ylabel="share of values", ylim=(0, None))


def _map(axes: Axes, panel: MapPanel) -> None:
    look: dict[str, Any] = {"cmap": "Blues", "aspect": "auto", "vmin": -0.3, "vmax": 1}
    if points := panel.points:
        look = {"cmap": _CLASSES, "vmin": 0, "vmax": 1}
        axes.scatter(points.x, points.y, 9, points.classes, edgecolors="w", linewidths=0.3, **look)
        look |= {"alpha": 0.35, "interpolation": "bilinear"}
    axes.imshow(panel.shares, extent=(-1, 1, -1, 1), **look)
    axes.set(xticks=[], yticks=[], ylabel=panel.y_label, frame_on=False)
