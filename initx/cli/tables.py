"""Runs as lines of text: the summary, the findings, every layer, and the charts."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..engine.numbers import percent, short
from ..engine.results.histogram import Histogram
from ..engine.results.race import TITLES as OPTIMIZER_TITLES
from ..engine.results.race import Training
from ..engine.results.report import Report
from ..engine.results.run import BANDED, Run
from ..tui import plain
from ..tui.charts.cells import Line, beside
from .output import Output

if TYPE_CHECKING:
    from ..tui.charts.lines import Series

_COLUMNS = {
    "activation_mean": "mean",
    "activation_std": "std",
    "activation_std_p05": "5%",
    "activation_std_p95": "95%",
    "predicted_activation_std": "theory",
    "activation_rms": "rms",
    "preactivation_std": "preact",
    "gradient_std": "gradient",
    "gradient_std_p05": "5%",
    "gradient_std_p95": "95%",
    "predicted_gradient_std": "theory",
    "weight_std": "weight",
    "weight_gradient_std": "w.grad",
    "dead_fraction": "dead",
    "saturated_fraction": "saturated",
    "input_variation": "variation",
    "attention_entropy": "entropy",
    "token_cosine": "cosine",
}


def heading(output: Output, report: Report) -> list[str]:
    notes = [line for note in report.notes for line in output.wrap(note, "note: ")]
    # A note of one line stands in for the blank one, so that the default table fits 24 rows.
    return [*output.wrap(report.summary), *notes, *[""] * (len(notes) != 1)]


def summary(output: Output, runs: Sequence[Run], theory: bool = False) -> list[str]:
    """Both ends of both passes, with the band and the prediction beneath each run."""
    depth = runs[0].depth

    def ends(run: Run, key: str) -> list[str]:
        layers = ((1, depth), (depth, 0))
        return [
            " → ".join(short(run.at(key.format(figure), layer)) for layer in pair)
            for figure, pair in zip(BANDED, layers, strict=True)
        ]

    rows = [["scheme", "verdict", f"activation std 1 → {depth}", f"gradient std {depth} → 0"]]
    for run in runs:
        rows.append([run.scheme, run.verdict, *ends(run, "{}")])
        if run.failing_fraction is not None:
            rows.append(["  5% of seeds", f"{run.failing_fraction:.0%} fail", *ends(run, "{}_p05")])
            rows.append(["  95% of seeds", "", *ends(run, "{}_p95")])
        if theory and not run.prediction_note:
            rows.append(["  theory", "", *ends(run, "predicted_{}")])
    return output.table(rows)


def race(output: Output, entries: Sequence[tuple[str, str, Training]]) -> list[str]:
    """A row for each label, verdict and training: each optimizer's accuracy, and the best rate."""
    optimizers = list(dict.fromkeys(attempt.optimizer for attempt in entries[0][2].attempts))
    seeds = any(len(training.accuracies) > 1 for *_, training in entries)
    titles = [OPTIMIZER_TITLES[name] for name in optimizers]
    rows = [["scheme", "at step 0", "outcome", *titles, "best rate", *["over seeds"] * seeds]]
    for label, verdict, training in entries:
        bests = map(training.best, optimizers)
        accuracies = ["diverged" if best.diverged else percent(best.accuracy) for best in bests]
        rate = "-" if training.outcome == "fails" else training.best().title
        ends = dict.fromkeys(percent(end(training.accuracies)) for end in (min, max))
        rows.append(
            [label, verdict, training.outcome, *accuracies, rate, *[" to ".join(ends)] * seeds]
        )
    return output.table(rows, right=range(3, 3 + len(optimizers)))


def findings(output: Output, run: Run) -> Iterator[str]:
    yield from output.wrap(run.title + ": ok" * (not run.findings), rest="    ")
    yield from output.findings(run.findings)
    if run.prediction_note:
        yield from output.wrap(f"no theory: {run.prediction_note}", "  ", "    ")


def layer_table(output: Output, run: Run) -> list[str]:
    """A row for each layer, with the columns that apply. A narrow terminal gets several tables."""
    shown = {key: run.figures[key].tolist() for key in _COLUMNS if run.has(key)}
    columns = [["layer", *map(str, range(run.depth + 1))]]
    columns += [["module", *run.names]] if run.names else []
    columns += [[_COLUMNS[key], *map(short, values)] for key, values in shown.items()]
    leading = 2 if run.names else 1
    parts = [columns[:leading]]
    for column in columns[leading:]:
        needed = sum(max(map(len, cells)) + 2 for cells in (*parts[-1], column)) - 2
        if sys.stdout.isatty() and needed > output.width and len(parts[-1]) > leading:
            parts.append(columns[:leading])
        parts[-1].append(column)
    right = [index for index in range(len(columns)) if not (run.names and index == 1)]
    tables = (["", *output.table(zip(*part, strict=True), right)] for part in parts)
    return [line for table in tables for line in table][1:]


def charts(output: Output, runs: Sequence[Run]) -> list[str]:
    from ..tui.charts.lines import TITLES, Chart, Series

    series = [Series(slot, run) for slot, run in enumerate(runs)]

    def draw(key: str, width: int) -> list[Line]:
        return [[(TITLES[key], "bold")], *Chart(series, key, width, 14, ascii=output.ascii).lines()]

    return panels(output, BANDED, draw, series)


def panels(
    output: Output,
    keys: Sequence[str],
    draw: Callable[[str, int], list[Line]],
    series: Sequence["Series"],
) -> list[str]:
    """A chart for each of one or two keys, side by side where there is room, and their legend."""
    side_by_side = output.width >= 120 and len(keys) > 1
    width = min(output.width, 200) // 2 - 1 if side_by_side else output.width
    blocks = [[*draw(key, width), []] for key in keys]
    stacked = [line for block in blocks for line in block]
    lines = beside((block, width) for block in blocks) if side_by_side else stacked
    legend = [[*s.badge, (" " + output.text(s.run.scheme), "")] for s in series]
    return [_painted(output, line) for line in lines + legend]


def histogram_chart(output: Output, slot: int, histogram: Histogram, height: int) -> list[str]:
    from ..tui.charts.bars import bars

    width = min(output.width, max(64, len(histogram.counts)))
    return [_painted(output, line) for line in bars(histogram, width, height, f"series{slot % 6}")]


def _painted(output: Output, line: Line) -> str:
    from ..tui.charts.palette import ANSI

    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    parts = []
    for text, style in line:
        codes = ";".join(str(ANSI[name]) for name in style.split() if name in ANSI)
        parts.append(f"\x1b[{codes}m{text}\x1b[0m" if coloured and codes else text)
    painted = "".join(parts).rstrip()
    return plain.drawn(painted) if output.ascii else painted
