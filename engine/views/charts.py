"""The charts of each result, for a figure or a notebook."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..names import blocks_of
from ..numbers import percent, short
from ..results.check import Check
from ..results.race import SIDE, TITLES, Race
from ..results.report import Report
from ..results.run import BANDED, LINEAR, Figures, title_of
from ..results.scaling import FIGURES, JUDGED, CoordinateCheck
from ..results.starts import OWN, StartRace
from .panels import HistogramPanel, LinePanel, MapPanel, Panel, PanelLine, Values
from .picture import Picture

if TYPE_CHECKING:
    from ..network.activations import Activation
    from ..simulation.closeups import Closeup
    from ..simulation.layer_histograms import LayerHistograms


def of_runs(report: Report, keys: Sequence[str] = BANDED) -> Picture:
    """Both passes. With trials, each run has its band and its prediction."""

    def lines(key: str) -> Iterator[PanelLine]:
        for colour, run in enumerate(report.runs):
            if key not in run.figures:
                continue
            figures, layers = run.figures, range(run.depth + 1)
            banded = run.has(f"{key}_p05")
            band = (figures[f"{key}_p05"], figures[f"{key}_p95"]) if banded else None
            yield PanelLine(f"{run.scheme}: {run.headline}", colour, layers, figures[key], band)
            if run.trials > 1 and run.has(predicted := f"predicted_{key}"):
                yield PanelLine("theory", colour, layers, figures[predicted], kind="expected")

    def panel(key: str) -> LinePanel:
        banded = any(run.has(f"{key}_p05") for run in report.runs)
        title = title_of(key) + ("\nmedian and 5–95% of seeds" if banded else "")
        return LinePanel(title, "layer", list(lines(key)), log_y=key not in LINEAR)

    return Picture(report.summary, list(map(panel, keys)))


def of_check(
    check: Check,
    keys: Sequence[str] = BANDED,
    layers: Sequence[int] = (),
    states: Mapping[str, Figures] | None = None,
) -> Picture:
    """By default both passes along the trunk, and the same after the fix if there is one."""
    run, trunk = check.runs[0], sorted(set(check.runs[0].trunk))
    layers = list(layers or (trunk if len(trunk) > 1 else range(run.depth + 1)))
    blocks = blocks_of([run.names[layer] for layer in layers], run.names)
    x: Values = layers
    if blocks:  # a block's layers share the stretch up to the next
        first, end = (np.searchsorted(blocks, blocks, side) for side in ("left", "right"))
        x = blocks + (np.arange(len(blocks)) - first) / (end - first)
    unit = "block" if blocks else "layer"
    span = f"{unit}, from {run.names[layers[0]]} to {run.names[layers[-1]]}"
    fixed = check.fix.figures if check.fix else {}
    drawn = states or {f"as it is: {run.headline}": run.figures, "with the fix": fixed}

    def panel(key: str) -> LinePanel:
        lines = [
            PanelLine(label, colour, x, figures[key][layers])
            for colour, (label, figures) in zip((4, 0, 1, 2, 3, 5), drawn.items(), strict=False)
            if len(figures.get(key, ())) == run.depth + 1
        ]
        title = title_of(key) + (", along the trunk" if layers == trunk else "")
        return LinePanel(title, span if len(span) < 56 else unit, lines, log_y=key not in LINEAR)

    raced = of_starts(check.race).panels if check.race and not states else ()
    return Picture(check.summary, [*map(panel, keys), *raced])


def of_starts(race: StartRace) -> Picture:
    lines = []
    for colour, start in zip(cycle((0, 1, 2, 3, 5)), race.starts):
        losses = _smoothed(start.losses.clip(max=race.ceiling))
        label, own = race.mark(start) + start.name, start.name == OWN
        lines.append(PanelLine(label, 4 if own else colour, range(1, len(losses) + 1), losses))
    log = all(min(line.y, default=1) > 0 for line in lines)
    return Picture(race.how, [LinePanel("Smoothed loss of each start", "step", lines, log_y=log)])


def of_race(race: Race) -> Picture:
    # One scheme's loss of 1e30 would flatten all the others'.
    starts = [loss for t in race.trainings for loss in t.best().losses[:1].tolist()]
    ceiling = 100 * min(starts, default=np.inf)

    labels = [
        f"{run.scheme}: {training.outcome}, "
        + ("diverged" if training.best().diverged else f"{percent(training.accuracy)} accuracy")
        for run, training in zip(race.runs, race.trainings, strict=True)
    ]

    def lines(optimizer: str) -> Iterator[PanelLine]:
        for colour, (label, training) in enumerate(zip(labels, race.trainings, strict=True)):
            best = training.best(optimizer)
            losses = np.append(_smoothed(best.losses), [np.inf] if best.diverged else [])
            losses[losses > ceiling] = np.inf
            yield PanelLine(label, colour, range(1, len(losses) + 1), losses)

    title = "Smoothed loss under {}, at the best rate"
    panels = [
        LinePanel(title.format(TITLES.get(name, name)), "step", list(lines(name)))
        for name in race.optimizers
    ]
    if not race.points:
        return Picture(race.summary, panels)

    planes, ratios = [], []
    for colour, (label, training) in enumerate(zip(labels, race.trainings, strict=True)):
        best = training.best()
        shares = np.full(SIDE * SIDE, np.nan) if best.boundary is None else best.boundary
        planes.append(MapPanel(label, best.title, shares.reshape(SIDE, SIDE), points=race.points))
        if (values := best.update_ratios) is not None:
            ratios.append(PanelLine(label, colour, range(1, len(values) + 1), values))
    return Picture(race.summary, [*planes, *panels, LinePanel("Update ratio", "layer", ratios)])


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


def of_closeup(caption: str, closeup: "Closeup", activation: "Activation") -> Picture:
    shares = np.where(closeup.shades > 0, closeup.shades / closeup.shades.max(initial=1), np.nan)
    panels: list[Panel] = [MapPanel("Values; a zero is blank", "units", shares, "examples")]
    if inputs := closeup.inputs:
        z = np.linspace(-1, 1, 201) * min(max(4, -inputs.low, inputs.high), 1e100)
        with np.errstate(all="ignore"):
            value, slope = np.broadcast_arrays(*activation(z))
        lines = [PanelLine(activation.name, 0, z, value), PanelLine("its slope", 1, z, slope)]
        panels[:0] = [
            LinePanel("The activation", "its input", lines, log_y=False),
            HistogramPanel("Its inputs", "input", 0, inputs.edges, inputs.counts / inputs.total),
        ]
    return Picture(caption, panels)


PICTURES: dict[str, Callable[[Any], Picture]] = {
    "propagate": of_runs,
    "tune": of_runs,
    "train": of_race,
    "check": of_check,
    "run": of_check,
    "scale": of_widths,
    "histogram": of_histograms,
}
