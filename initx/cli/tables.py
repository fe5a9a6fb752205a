"""Runs as lines of text: their heading, their summary, a race, and every layer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..engine.numbers import percent, short
from ..engine.results.report import Report
from ..engine.results.run import BANDED, Run
from .printer import Printer

if TYPE_CHECKING:
    from ..engine.results.race import Training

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


def heading(printer: Printer, report: Report) -> list[str]:
    notes = printer.notes(report.notes)
    # A note of one line stands in for the blank one, so that the default table fits 24 rows.
    return [*printer.wrap(report.summary), *notes, *[""] * (len(notes) != 1)]


def summary(printer: Printer, runs: Sequence[Run], theory: bool = False) -> list[str]:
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
        rows.append([run.scheme, run.headline, *ends(run, "{}")])
        if run.failing_fraction is not None:
            rows.append(["  5% of seeds", f"{run.failing_fraction:.0%} fail", *ends(run, "{}_p05")])
            rows.append(["  95% of seeds", "", *ends(run, "{}_p95")])
        if theory and not run.prediction_note:
            rows.append(["  theory", "", *ends(run, "predicted_{}")])
    return printer.table(rows)


def race(printer: Printer, entries: Sequence[tuple[str, str, "Training"]]) -> list[str]:
    """A row for each label, verdict and training: each optimizer's accuracy, and the best rate."""
    from ..engine.results.race import TITLES

    optimizers = list(dict.fromkeys(attempt.optimizer for attempt in entries[0][2].attempts))
    seeds = any(len(training.accuracies) > 1 for *_, training in entries)
    titles = [TITLES[name] for name in optimizers]
    rows = [["scheme", "at step 0", "outcome", *titles, "best rate", *["over seeds"] * seeds]]
    for label, verdict, training in entries:
        bests = map(training.best, optimizers)
        accuracies = ["diverged" if best.diverged else percent(best.accuracy) for best in bests]
        rate = "-" if training.outcome == "fails" else training.best().title
        ends = dict.fromkeys(percent(end(training.accuracies)) for end in (min, max))
        rows.append(
            [label, verdict, training.outcome, *accuracies, rate, *[" to ".join(ends)] * seeds]
        )
    return printer.table(rows, right=range(3, 3 + len(optimizers)))


def layer_table(printer: Printer, run: Run) -> list[str]:
    """A row for each layer, with the columns that apply."""
    names = [["layer", *map(str, range(run.depth + 1))]]
    names += [["module", *run.names]] if run.names else []
    figures = [
        [heading, *map(short, run.figures[key].tolist())]
        for key, heading in _COLUMNS.items()
        if run.has(key)
    ]
    right = {0, *range(len(names), len(names) + len(figures))}
    return printer.table(zip(*names, *figures, strict=True), right, len(names))
