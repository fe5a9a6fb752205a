from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from ...engine.experiments.examples import experiment_from
from ...engine.numbers import short
from ...engine.results.histogram import BINS, TENSORS
from ...engine.views.runs import of_histograms
from ..experiment_options import ExperimentFlags
from ..options import ChartPrinter, option
from ..printer import Printer
from ..streams import progress

if TYPE_CHECKING:
    from ...engine.simulation.layer_histograms import LayerHistograms


def command(
    flags: ExperimentFlags,
    *,
    layer: Annotated[
        str | None, option("--layer", "N", "0 is the input; default: the last.")
    ] = None,
    of: Annotated[str, option("--of", "NAME", f"{', '.join(TENSORS)}.", TENSORS)] = "activation",
    bins: Annotated[str, option("--bins", "N", "Equal bins.")] = str(BINS),
    printer: ChartPrinter,
) -> int:
    """Show the values of one tensor at one layer, for each scheme.

    Exact zeros are counted apart, so that ReLU's spike does not flatten the rest. Here --plot
    draws taller bars.

    \b
    Examples:
      initx histogram --layer 30
      initx histogram --init he --activation tanh --layer 5 --of gradient --format csv
    """
    from ...engine.simulation.layer_histograms import layer_histograms

    experiment = experiment_from(**flags)
    with progress("simulating") as advance:
        result = layer_histograms(experiment, layer, of, bins, advance)
    printer.emit(
        result,
        printer.lines(of_histograms(result, table=False), _bars(printer, result)),
        experiment.notes,
    )
    return 0


def _bars(printer: Printer, result: "LayerHistograms") -> Iterator[str]:
    from ...tui.charts.bars import apart
    from .. import charts

    for slot, (scheme, histogram) in enumerate(result.histograms):
        std = f"std {short(result.report.runs[slot].at(f'{result.of}_std', result.layer))}"
        yield from ["", printer.text(", ".join(filter(None, (scheme, std, apart(histogram)))))]
        yield from charts.of_histogram(printer, slot, histogram)
