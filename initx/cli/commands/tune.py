from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from ...engine.experiments.examples import experiment_from
from ...engine.experiments.experiment import Experiment
from ...engine.experiments.options import OPTIONS
from ...engine.schemes.scheme import Scheme
from .. import tables
from ..experiment_options import ExperimentFlags, RaceFlags
from ..options import TextPrinter, switch
from ..printer import Printer
from ..streams import progress

if TYPE_CHECKING:
    from ...engine.results.tuning import Tuning
    from ...engine.training.rules import RaceRules


def command(
    flags: ExperimentFlags,
    *,
    train: Annotated[
        bool, switch("--train", "Race the settings that hold, as `train` does.")
    ] = False,
    race_flags: RaceFlags,
    printer: TextPrinter,
) -> int:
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
    from ...engine.notation.labels import read_together
    from ...engine.training.rules import RaceRules, for_training
    from ...engine.tuning.tune import tune

    flags["input"], race_flags["labels"] = read_together(flags["input"], race_flags["labels"])
    experiment, rules = experiment_from(**flags), RaceRules.if_wanted(train, **race_flags)
    experiment = for_training(experiment) if rules else experiment
    with progress("tuning") as advance:
        tuning = tune(experiment, advance, rules)
    printer.emit(tuning, _lines(printer, tuning, experiment, rules), experiment.notes)
    return 0 if tuning.ok else 1


def _lines(
    printer: Printer, tuning: "Tuning", experiment: Experiment, rules: "RaceRules | None"
) -> Iterator[str]:
    yield from tables.heading(printer, tuning)
    before = len(experiment.schemes)
    yield from ["Before", *tables.summary(printer, tuning.runs[:before]), ""]
    if tuning.candidates:
        raced = [(" ".join(c.arguments[1:]), c.verdict, c.training) for c in tuning.candidates]
        yield from ["Raced", *tables.race(printer, raced), ""]
    if tuning.ok:
        changes = "".join(f", with {OPTIONS[k].flag} {v}" for k, v in tuning.changes.items())
        yield from [f"After{changes}", *tables.summary(printer, tuning.runs[before:]), ""]
    yield from printer.wrap(tuning.reason)
    if tuning.scheme:
        tuned = experiment.comparing([]).changed(**tuning.changes)
        tuned = tuned.comparing([Scheme.parse(tuning.scheme)])
        line = tuned.command("train", rules.arguments) if rules else tuned.command()
        yield from ["", f"Arguments  {' '.join(tuning.arguments)}", f"Command    {line}"]
        for label, code in tuning.labelled_code():
            yield from ["", f"# {label}", *printer.code(code)]
