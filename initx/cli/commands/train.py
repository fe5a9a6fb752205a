from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from ...engine.experiments.examples import experiment_from
from ...engine.numbers import percent
from .. import tables
from ..experiment_options import ExperimentFlags, RaceFlags
from ..options import ChartPrinter, switch
from ..printer import Printer
from ..streams import progress

if TYPE_CHECKING:
    from ...engine.results.race import Race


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
      initx train --init lecun_normal --init orthogonal --activation tanh --depth 100
      initx train --init he --sizes 784,256,64 --input x.npy --labels y.npy --check
    """
    from ...engine.notation.labels import read_together
    from ...engine.training.race import race
    from ...engine.training.rules import RaceRules

    flags["input"], race_flags["labels"] = read_together(flags["input"], race_flags["labels"])
    experiment, rules = experiment_from(**flags), RaceRules.parse(**race_flags)
    with progress("training") as advance:
        result = race(experiment, rules, advance)
    printer.emit(result, _lines(printer, result), result.notes)
    return 1 if check and not result.ok else 0


def _lines(printer: Printer, race: "Race") -> Iterator[str]:
    yield from tables.heading(printer, race)
    if printer.plot:
        from .. import charts

        yield from charts.of_race(printer, race)
    pairs = list(zip(race.runs, race.trainings, strict=True))
    yield from tables.race(printer, [(run.scheme, run.headline, t) for run, t in pairs])
    yield from printer.wrap(
        f"Accuracy on held-out examples of {race.experiment['classes']} classes after "
        f"step {race.experiment['steps']:,}. Chance is {percent(race.chance)}, and the "
        f"baseline is {percent(race.baseline_accuracy)}."
    )
    for run, training in pairs:
        yield from ["", *printer.wrap(run.title, rest="    ")]
        yield from printer.wrap(training.message, "  ")
