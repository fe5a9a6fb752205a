"""The pages of `propagate`, `train`, `tune` and `histogram`, whose results are simulated runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..numbers import percent, short
from ..results.report import Report
from ..results.run import BANDED, Run
from .page import CHART, GAP, Code, Heading, Page, Table, Text, findings, item

if TYPE_CHECKING:
    from ..results.race import Race, Training
    from ..results.tuning import Tuning
    from ..simulation.layer_histograms import LayerHistograms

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


def of_report(report: Report, all_layers: bool = False) -> Page:
    from ..theory.predict import MSE_CAVEAT

    theory = all_layers or report.experiment["trials"] > 1
    yield from (Heading(report.summary, report.notes), CHART, _summary(report.runs, theory))
    predicted = not all(run.prediction_note for run in report.runs)
    if theory and predicted and report.experiment["loss"] == "mse":
        yield Text(MSE_CAVEAT)
    yield GAP
    for run in report.runs:
        yield Text(run.title if run.findings else f"{run.title}: ok", indent=4)
        yield from findings(run.findings)
        if run.prediction_note:
            yield item(f"no theory: {run.prediction_note}")
        if all_layers:
            yield from (GAP, layer_table(run), GAP)


def of_race(race: "Race") -> Page:
    pairs = list(zip(race.runs, race.trainings, strict=True))
    yield from (Heading(race.summary, race.notes), CHART)
    yield _race([(run.scheme, run.headline, training) for run, training in pairs])
    yield Text(
        f"Accuracy on held-out examples of {race.experiment['classes']} classes after "
        f"step {race.experiment['steps']:,}. Chance is {percent(race.chance)}, and the "
        f"baseline is {percent(race.baseline_accuracy)}."
    )
    for run, training in pairs:
        yield from (GAP, Text(run.title, indent=4), Text(training.message, "  "))


def of_tuning(tuning: "Tuning", command: str = "") -> Page:
    """`command` is the one that runs what is recommended."""
    own = tuning.runs[:-1] if tuning.ok else tuning.runs
    yield from (Heading(tuning.summary, tuning.notes), CHART, Text("Before"), _summary(own), GAP)
    if tuning.candidates:
        raced = [(" ".join(c.arguments[1:]), c.verdict, c.training) for c in tuning.candidates]
        yield from (Text("Raced"), _race(raced), GAP)
    if tuning.ok:
        changes = (f"with --{k.replace('_', '-')} {v}" for k, v in tuning.changes.items())
        yield from (Text(", ".join(["After", *changes])), _summary(tuning.runs[-1:]), GAP)
    yield Text(tuning.reason)
    if tuning.scheme:
        yield from (GAP, Code(f"Arguments  {' '.join(tuning.arguments)}"))
        if command:
            yield Code(f"Command    {command}")
        for label, code in tuning.labelled_code():
            yield from (GAP, Code(f"# {label}\n{code}"))


def of_histograms(result: "LayerHistograms", table: bool = True) -> Page:
    """The terminal needs no `table`, as it has those figures above each scheme's bars."""
    yield Heading(result.report.summary, result.report.notes)
    yield Text(f"{result.of} at layer {result.layer}")
    if table:
        rows = [["scheme", "std", "zeros", "not finite"]]
        for run, (scheme, h) in zip(result.report.runs, result.histograms, strict=True):
            std = short(run.at(f"{result.of}_std", result.layer))
            rows.append([scheme, std, percent(h.zeros / h.total), percent(h.not_finite / h.total)])
        yield Table(rows)
    yield CHART


def _summary(runs: Sequence[Run], theory: bool = False) -> Table:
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
    return Table(rows)


def _race(entries: Sequence[tuple[str, str, "Training"]]) -> Table:
    """A row for each label, verdict and training: each optimizer's accuracy, and the best rate."""
    from ..results.race import TITLES

    optimizers = list(dict.fromkeys(attempt.optimizer for attempt in entries[0][2].attempts))
    seeds = any(len(training.accuracies) > 1 for *_, training in entries)
    titles = [f"{TITLES[name]} accuracy" for name in optimizers]
    rows = [["scheme", "at step 0", "outcome", *titles, "best rate", "over seeds" if seeds else ""]]
    for label, verdict, training in entries:
        bests = map(training.best, optimizers)
        accuracies = ["diverged" if best.diverged else percent(best.accuracy) for best in bests]
        rate = "-" if training.outcome == "fails" else training.best().title
        ends = dict.fromkeys(percent(end(training.accuracies)) for end in (min, max))
        rows.append(
            [
                label,
                verdict,
                training.outcome,
                *accuracies,
                rate,
                " to ".join(ends) if seeds else "",
            ]
        )
    return Table(rows, right=range(3, 3 + len(optimizers)))


def layer_table(run: Run) -> Table:
    """A row for each layer, with the columns that apply."""
    names = [["layer", *map(str, range(run.depth + 1))]]
    names += [["module", *run.names]] if run.names else []
    figures = [
        [heading, *map(short, run.figures[key].tolist())]
        for key, heading in _COLUMNS.items()
        if run.has(key)
    ]
    right = {0, *range(len(names), len(names) + len(figures))}
    return Table(list(zip(*names, *figures, strict=True)), right, len(names))
