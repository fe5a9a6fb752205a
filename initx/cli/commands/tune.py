from typing import Annotated

from ...engine.experiments.examples import experiment_from
from ...engine.schemes.scheme import Scheme
from ...engine.views.runs import of_tuning
from ..experiment_options import ExperimentFlags, RaceFlags
from ..options import TextPrinter, switch
from ..streams import progress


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
    from ...engine.training.rules import RaceRules
    from ...engine.tuning.tune import tune

    flags["input"], race_flags["labels"] = read_together(flags["input"], race_flags["labels"])
    rules = RaceRules.if_wanted(train, **race_flags)
    experiment = rules.fitted(experiment_from(**flags)) if rules else experiment_from(**flags)
    with progress("tuning") as advance:
        tuning = tune(experiment, advance, rules)
    line = ""
    if tuning.scheme:
        tuned = experiment.comparing([]).changed(**tuning.changes)
        tuned = tuned.comparing([Scheme.parse(tuning.scheme)])
        line = rules.command(tuned) if rules else tuned.command()
    printer.emit(tuning, printer.lines(of_tuning(tuning, line)), experiment.notes)
    return 0 if tuning.ok else 1
