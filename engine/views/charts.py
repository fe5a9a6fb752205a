"""The charts of each result, for a figure or a notebook."""

from collections.abc import Callable, Iterator
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..numbers import percent, short
from ..results.check import Check
from ..results.race import TITLES, Race
from ..results.report import Report
from ..results.run import BANDED
from ..results.scaling import FIGURES, JUDGED, CoordinateCheck
from .panels import HistogramPanel, LinePanel, PanelLine
from .picture import Picture

if TYPE_CHECKING:
    from ..simulation.layer_histograms import LayerHistograms

_TITLES = {"activation_std": "Activation std", "gradient_std": "Gradient std"}


def of_runs(report: Report) -> Picture:
    """Both passes. With trials, each run has its band and its prediction."""

    def lines(key: str) -> Iterator[PanelLine]:
        for colour, run in enumerate(report.runs):
            figures, layers = run.figures, range(run.depth + 1)
            banded = run.has(f"{key}_p05")
            band = (figures[f"{key}_p05"], figures[f"{key}_p95"]) if banded else None
            yield PanelLine(f"{run.scheme}: {run.headline}", colour, layers, figures[key], band)
            if run.trials > 1 and run.has(predicted := f"predicted_{key}"):
                yield PanelLine("theory", colour, layers, figures[predicted], kind="expected")

    spread = ", median and 5–95% of seeds" if any(run.trials > 1 for run in report.runs) else ""
    titles = {key: title + spread for key, title in _TITLES.items()}
    panels = [LinePanel(title, "layer", list(lines(key))) for key, title in titles.items()]
    return Picture(report.summary, panels)


def of_check(check: Check) -> Picture:
    """Both passes along the trunk, and the same layers after the fix if there is one."""
    run = check.runs[0]
    trunk = sorted(set(run.trunk))
    layers = np.array(trunk if len(trunk) > 1 else range(run.depth + 1))
    span = f"layer, from {run.names[layers[0]]} to {run.names[layers[-1]]}"
    states = {f"as it is: {run.headline}": (4, run.figures)}
    states["with the fix"] = 0, check.fix.figures if check.fix else {}

    def panel(key: str) -> LinePanel:
        lines = [
            PanelLine(label, colour, layers, figures[key][layers])
            for label, (colour, figures) in states.items()
            if len(figures.get(key, ())) == run.depth + 1
        ]
        title = _TITLES[key] + (" along the trunk" if len(trunk) > 1 else "")
        return LinePanel(title, span if len(span) < 56 else "layer", lines)

    return Picture(check.summary, list(map(panel, BANDED)))


def of_race(race: Race) -> Picture:
    # One scheme's loss of 1e30 would flatten all the others'.
    starts = [loss for t in race.trainings for loss in t.best().losses[:1].tolist()]
    ceiling = 100 * min(starts, default=np.inf)

    def lines(optimizer: str) -> Iterator[PanelLine]:
        for colour, (run, training) in enumerate(zip(race.runs, race.trainings, strict=True)):
            best = training.best(optimizer)
            losses = np.append(_smoothed(best.losses), [np.inf] if best.diverged else [])
            losses[losses > ceiling] = np.inf
            label = f"{run.scheme}: {training.outcome}, {percent(training.accuracy)} accuracy"
            yield PanelLine(label, colour, range(1, len(losses) + 1), losses)

    title = "Smoothed loss under {}, at the best rate"
    panels = [
        LinePanel(title.format(TITLES.get(name, name)), "step", list(lines(name)))
        for name in race.optimizers
    ]
    return Picture(race.summary, panels)


def _smoothed(losses: Array) -> Array:
    """A running mean over a twentieth of the steps or 100, since one batch's loss is noisy."""
    if (window := min(len(losses) // 20, 100)) < 2:
        return losses
    counts = np.minimum(np.arange(1, len(losses) + 1), window)
    return np.convolve(losses / window, np.ones(window))[: len(losses)] * (window / counts)


def of_widths(result: CoordinateCheck) -> Picture:
    """The layers that break one rule share a colour, as do those that break none."""
    looks: dict[str | None, tuple[str, int]] = {None: ("breaks no rule itself", 0)}
    for finding, colour in zip(result.findings, cycle((4, 2, 3, 6, 1))):
        looks[finding.rule] = f"{finding.rule.replace('_', ' ')}, at {finding.name}", colour

    def panel(key: str) -> LinePanel:
        lines = [
            PanelLine(*looks.get(fold.fault, looks[None]), result.widths, growth)
            for fold in sorted(result.folds, key=lambda fold: bool(fold.fault))
            if (growth := fold.growth(key))
        ]
        title = f"{FIGURES[key]}, relative to width {result.widths[0]:,}"
        return LinePanel(title, "width", lines, log_x=True)

    return Picture(result.summary, [panel for panel in map(panel, JUDGED) if panel.lines])


def of_histograms(result: "LayerHistograms") -> Picture:
    panels, what = [], f"{result.of} at layer {result.layer}"
    for colour, (scheme, counted) in enumerate(result.histograms):
        facts = [f"std {short(result.report.runs[colour].at(f'{result.of}_std', result.layer))}"]
        apart = {"zeros": counted.zeros, "not finite": counted.not_finite}
        facts += (f"{percent(count / counted.total)} {x}" for x, count in apart.items() if count)
        title, shares = f"{scheme}\n{', '.join(facts)}", counted.counts / counted.total
        panels.append(HistogramPanel(title, what, colour, counted.edges, shares))
    return Picture(result.report.summary, panels)


PICTURES: dict[str, Callable[[Any], Picture]] = {
    "propagate": of_runs,
    "tune": of_runs,
    "train": of_race,
    "check": of_check,
    "run": of_check,
    "scale": of_widths,
    "histogram": of_histograms,
}
