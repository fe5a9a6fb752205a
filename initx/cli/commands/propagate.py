from collections.abc import Iterator
from typing import Annotated

from ...engine.experiments.examples import experiment_from
from ...engine.results.report import Report
from ...engine.results.run import Run
from .. import tables
from ..experiment_options import ExperimentFlags
from ..options import ChartPrinter, switch
from ..printer import Printer
from ..streams import progress


def command(
    flags: ExperimentFlags,
    *,
    all_layers: Annotated[bool, switch("--all-layers", "Print every layer's figures.")] = False,
    check: Annotated[bool, switch("--check", "Exit 1 if a run has an error.")] = False,
    printer: ChartPrinter,
) -> int:
    """Send a batch through a network and back, and report where it breaks.

    \b
    Examples:
      initx propagate
      initx propagate --init glorot_uniform --init he_normal --depth 30 --plot
      initx propagate --init he --kernel 3x3x3x16 --trials 20 --check
      initx propagate --arch transformer --init normal:std=0.02 --format json
    """
    from ...engine.simulation.propagate import annotated, propagate

    experiment = experiment_from(**flags)
    with progress("simulating") as advance:
        report = annotated(propagate(experiment, progress=advance), experiment)
    printer.emit(report, _lines(printer, report, all_layers), report.notes)
    return 1 if check and not report.ok else 0


def _lines(printer: Printer, report: Report, all_layers: bool) -> Iterator[str]:
    from ...engine.theory.predict import MSE_CAVEAT

    yield from tables.heading(printer, report)
    if printer.plot:
        from .. import charts

        yield from charts.of_runs(printer, report.runs)
    theory = all_layers or report.experiment["trials"] > 1
    yield from tables.summary(printer, report.runs, theory)
    predicted = not all(run.prediction_note for run in report.runs)
    if theory and predicted and report.experiment["loss"] == "mse":
        yield from printer.wrap(MSE_CAVEAT)
    yield ""
    for run in report.runs:
        yield from _findings(printer, run)
        if all_layers:
            yield from ["", *tables.layer_table(printer, run), ""]


def _findings(printer: Printer, run: Run) -> Iterator[str]:
    yield from printer.wrap(run.title + ": ok" * (not run.findings), rest="    ")
    yield from printer.findings(run.findings)
    if run.prediction_note:
        yield from printer.item(f"no theory: {run.prediction_note}")
