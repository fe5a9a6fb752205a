from collections.abc import Iterable
from typing import Annotated

from ...engine.views.runs import of_race
from ..experiment_options import ExperimentFlags, RaceFlags
from ..options import ChartPrinter, switch
from ..streams import progress


def command(
    flags: ExperimentFlags,
    race_flags: RaceFlags,
    *,
    check: Annotated[bool, switch("--check", "Exit 1 unless every scheme trains.")] = False,
    printer: ChartPrinter,
) -> int:
    """Train each scheme briefly on an easy task, and report which ones learn.

    It shows whether gradients can use a start, not how a real task will end. Here --batch is 64
    and --dtype is float32 unless you set them.

    \b
    Examples:
      initx train --init he --init mirrored --plot
      initx train --task spiral --plot
      initx train --init lecun_normal --init orthogonal --activation tanh --depth 100
      initx train --init he --sizes 784,256,64 --input x.npy --labels y.npy --check
    """
    from ...engine.notation.labels import read_together
    from ...engine.training.race import race
    from ...engine.training.rules import RaceRules

    flags["input"], race_flags["labels"] = read_together(flags["input"], race_flags["labels"])
    rules = RaceRules.parse(**race_flags)
    experiment = rules.experiment(**flags)
    with progress("training") as advance:
        result = race(experiment, rules, advance)
    chart: Iterable[str] = ()
    if printer.plot:
        from .. import charts

        chart = charts.of_race(printer, result)
    printer.emit(result, printer.lines(of_race(result), chart), result.notes)
    return 1 if check and not result.ok else 0
