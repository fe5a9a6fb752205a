from collections.abc import Iterable
from typing import Annotated

from ...engine.experiments.examples import experiment_from
from ...engine.views.runs import of_report
from ..experiment_options import ExperimentFlags
from ..options import ChartPrinter, switch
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
    chart: Iterable[str] = ()
    if printer.plot:
        from .. import charts

        chart = charts.of_runs(printer, report.runs)
    printer.emit(report, printer.lines(of_report(report, all_layers), chart), report.notes)
    return 1 if check and not report.ok else 0
