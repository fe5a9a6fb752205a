"""`train`: races the schemes on a small task."""

from collections.abc import Iterator
from typing import Annotated

import typer

from ..engine.experiments.experiment import Experiment
from ..engine.numbers import percent
from ..engine.results.race import TITLES, Race
from . import tables
from .options import (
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
def train(
    experiment: Experiment,
    steps: Steps = None,
    optimizer: Optimizers = None,
    lr: Rates = None,
    classes: Classes = None,
    labels: LabelsFile = None,
    plot: Plot = False,
    figure: FigureFile = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 unless every scheme trains.")
    ] = False,
    format: Format = "table",
    ascii: Ascii = False,
) -> None:
    """Train each scheme briefly on an easy task, and report which ones learn.

    It shows whether gradients can use a start, not how a real task will end. Here --batch is 64
    and --dtype is float32 unless you set them.

    \b
    Examples:
      initx train --init he --init mirrored --plot
      initx train --init lecun_normal --init orthogonal --activation tanh --depth 100
      initx train --init he --sizes 784,256,64 --input x.npy --labels y.npy --check
    """
    from ..engine.training.race import race
    from ..engine.training.regimen import Regimen

    output = Output.of(format, ascii)
    check_plot(plot, output)
    regimen = Regimen.parse(steps, optimizer, lr, classes, labels)
    with progress("training") as advance:
        result = race(experiment, regimen, advance)

    def lines() -> Iterator[str]:
        yield from tables.heading(output, result)
        if plot:
            yield from [*_curves(output, result), ""]
        labelled = zip(result.runs, result.trainings, strict=True)
        yield from tables.race(output, [(run.scheme, run.verdict, t) for run, t in labelled])
        yield from output.wrap(
            f"Accuracy on held-out examples of {result.experiment['classes']} classes after "
            f"step {regimen.steps:,}. Chance is {percent(result.chance)}, and the head alone "
            f"reaches {percent(result.baseline_accuracy)}."
        )
        for run, training in zip(result.runs, result.trainings, strict=True):
            yield from ["", *output.wrap(run.title, rest="    ")]
            yield from output.wrap(training.message, "  ")

    output.emit(result.to_dict, result.rows, lines, result.notes)
    if figure:
        result.picture().save(figure)
    if check and not result.ok:
        raise typer.Exit(1)


def _curves(output: Output, race: Race) -> list[str]:
    from ..tui.charts.cells import Line
    from ..tui.charts.lines import Series
    from ..tui.charts.losses import loss_chart

    series = [Series(slot, run) for slot, run in enumerate(race.runs)]

    def draw(optimizer: str, width: int) -> list[Line]:
        curves = [(s, t.best(optimizer)) for s, t in zip(series, race.trainings, strict=True)]
        chart = loss_chart(curves, race.experiment["steps"], width, 14, ascii=output.ascii)
        return [
            [(f"Loss by step under {TITLES[optimizer]}, at each one's best rate", "bold")],
            *chart,
        ]

    return tables.panels(output, race.optimizers, draw, series)
