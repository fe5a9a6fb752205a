"""The commands that simulate an experiment: propagate, histogram and tune."""

from collections.abc import Iterator
from typing import Annotated

import typer

from ..engine.experiments.experiment import Experiment
from ..engine.experiments.options import OPTIONS
from ..engine.numbers import short
from ..engine.results.histogram import BINS, TENSORS
from ..engine.schemes.scheme import Scheme
from . import tables
from .options import (
    AllLayers,
    Ascii,
    Classes,
    FigureFile,
    Format,
    LabelsFile,
    Optimizers,
    Plot,
    Rates,
    Steps,
    check_plot,
    with_experiment,
)
from .output import Output, progress


@with_experiment
def propagate(
    experiment: Experiment,
    all_layers: AllLayers = False,
    plot: Plot = False,
    figure: FigureFile = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a run has an error.")] = False,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Send a batch through a network and back, and report where it breaks.

    \b
    Examples:
      initx propagate
      initx propagate --init glorot_uniform --init he_normal --depth 30 --plot
      initx propagate --init he --kernel 3x3x3x16 --trials 20 --check
      initx propagate --arch transformer --init normal:std=0.02 --format json
    """
    from ..engine.simulation.propagate import annotated, propagate
    from ..engine.theory.predict import MSE_CAVEAT

    output = Output.of(format, ascii)
    check_plot(plot, output)
    with progress("simulating") as advance:
        report = annotated(propagate(experiment, progress=advance), experiment)

    def lines() -> Iterator[str]:
        yield from tables.heading(output, report)
        if plot:
            yield from [*tables.charts(output, report.runs), ""]
        theory = all_layers or experiment.trials > 1
        yield from tables.summary(output, report.runs, theory)
        if theory and experiment.loss == "mse" and not all(r.prediction_note for r in report.runs):
            yield from output.wrap(MSE_CAVEAT)
        yield ""
        for run in report.runs:
            yield from tables.findings(output, run)
            if all_layers:
                yield from ["", *tables.layer_table(output, run), ""]

    output.emit(report.to_dict, report.rows, lines, report.notes)
    if figure:
        report.picture().save(figure)
    if check and not report.ok:
        raise typer.Exit(1)


@with_experiment
def histogram(
    experiment: Experiment,
    layer: Annotated[
        str | None, typer.Option("--layer", metavar="N", help="0 is the input; default: the last.")
    ] = None,
    of: Annotated[
        str,
        typer.Option(
            "--of", metavar="NAME", help=f"{', '.join(TENSORS)}.", autocompletion=lambda: TENSORS
        ),
    ] = "activation",
    bins: Annotated[str, typer.Option("--bins", metavar="N", help="Equal bins.")] = str(BINS),
    plot: Annotated[bool, typer.Option("--plot", help="Draw taller bars.")] = False,
    figure: FigureFile = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Show the values of one tensor at one layer, for each scheme.

    Exact zeros are counted apart, so that ReLU's spike does not flatten the rest.

    \b
    Examples:
      initx histogram --layer 30
      initx histogram --init he --activation tanh --layer 5 --of gradient --format csv
    """
    from ..engine.simulation.layer_histograms import layer_histograms
    from ..tui.charts.bars import apart

    output = Output.of(format, ascii)
    check_plot(plot, output)
    with progress("simulating") as advance:
        result = layer_histograms(experiment, layer, of, bins, advance)

    def lines() -> Iterator[str]:
        yield from tables.heading(output, result.report)
        yield f"{result.of} at layer {result.layer}"
        for slot, (run, (_, counted)) in enumerate(
            zip(result.report.runs, result.histograms, strict=True)
        ):
            std = f"std {short(run.at(f'{result.of}_std', result.layer))}"
            yield from ["", output.text(", ".join(filter(None, (run.scheme, std, apart(counted)))))]
            yield from tables.histogram_chart(output, slot, counted, 12 if plot else 5)

    output.emit(result.to_dict, result.rows, lines, experiment.notes)
    if figure:
        result.picture().save(figure)


@with_experiment
def tune(
    experiment: Experiment,
    train: Annotated[
        bool, typer.Option("--train", help="Race the settings that hold, as `train` does.")
    ] = False,
    steps: Steps = None,
    optimizer: Optimizers = None,
    lr: Rates = None,
    classes: Classes = None,
    labels: LabelsFile = None,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Find the settings that keep a network stable, and confirm them by simulation.

    It tries a gain, then a bias, then a norm or a residual scale, which `--norm none` and
    `--residual none` rule out. With --train it recommends the smallest change that also
    trains. It exits 1 if it finds nothing.

    \b
    Examples:
      initx tune --init glorot_uniform
      initx tune --activation tanh --depth 100 --train
      initx tune --activation gelu --format json
    """
    from ..engine.training.regimen import Regimen, for_training
    from ..engine.tuning.tune import tune

    output = Output.of(format, ascii)
    regimen = Regimen.if_wanted(
        train, steps=steps, optimizer=optimizer, lr=lr, classes=classes, labels=labels
    )
    experiment = for_training(experiment) if regimen else experiment
    with progress("tuning") as advance:
        tuning = tune(experiment, advance, regimen)

    def lines() -> Iterator[str]:
        yield from tables.heading(output, tuning)
        before = len(experiment.schemes)
        yield from ["Before", *tables.summary(output, tuning.runs[:before]), ""]
        if tuning.candidates:
            raced = [(" ".join(c.arguments[1:]), c.verdict, c.training) for c in tuning.candidates]
            yield from ["Raced", *tables.race(output, raced), ""]
        if tuning.ok:
            changes = "".join(f", with {OPTIONS[k].flag} {v}" for k, v in tuning.changes.items())
            yield from [f"After{changes}", *tables.summary(output, tuning.runs[before:]), ""]
        yield from output.wrap(tuning.reason)
        if tuning.scheme:
            tuned = experiment.comparing([]).changed(**tuning.changes)
            yield from ["", f"Arguments  {' '.join(tuning.arguments)}"]
            tuned = tuned.comparing([Scheme.parse(tuning.scheme)])
            flags = regimen.arguments if regimen else []
            yield f"Command    {tuned.command('train' if regimen else 'propagate', flags)}"
            for label, code in tuning.labelled_code():
                yield from ["", f"# {label}", *code.splitlines()]

    output.emit(tuning.to_dict, tuning.rows, lines, experiment.notes)
    if not tuning.ok:
        raise typer.Exit(1)
