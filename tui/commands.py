"""The actions that open a sheet or reach outside the explorer."""

import itertools
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.errors import InputError
from ..engine.experiments.experiment import Experiment
from ..engine.notation import syntax
from ..engine.results.formats import as_json
from ..engine.schemes.scheme import Scheme
from ..engine.theory.predict import MSE_CAVEAT
from .comparison import MAX_COMPARED
from .field import Field
from .panes.initializer import arguments_of, editable
from .sheets import texts
from .sheets.examples import ExamplesSheet
from .sheets.network import NetworkSheet
from .sheets.sheet import Prompt, Reader
from .simulations import Job

if TYPE_CHECKING:
    from ..engine.results.tuning import Tuning
    from .desk import Desk

BAND_TRIALS = 32


class Commands:
    form: NetworkSheet

    def __init__(self, desk: "Desk") -> None:
        self._desk, self._session = desk, desk.session
        self.form = NetworkSheet(self._session)
        self.tuning: Job[Tuning] | None = None
        self._being_tuned: Experiment | None = None

    def network(self) -> None:
        self._desk.sheet = self.form = NetworkSheet(self._session)

    def examples(self) -> None:
        self._desk.sheet = ExamplesSheet(self._session)

    def findings(self) -> None:
        self._desk.sheet = texts.findings(self._session, self._desk.comparison)

    def command(self) -> None:
        self._desk.sheet = texts.command(self._session)
        self.copy(1)

    def code(self) -> None:
        description = self._desk.kernel.description()
        self._desk.sheet = texts.code(self._session, description)
        self.copy(list(description.code).index(description.scheme.framework) + 1)

    def copy(self, number: int) -> None:
        sheet = self._desk.sheet
        parts = sheet.copyable if isinstance(sheet, Reader) else ()
        if number <= len(parts) and parts[number - 1]:
            self._desk.host.copy_to_clipboard(parts[number - 1])
            other = f" {number}; another number copies that part" if len(parts) > 1 else ""
            self._desk.say(f"Copied{other}. Esc closes.")

    def ask_layer(self) -> None:
        depth = self._session.depth

        def go(text: str) -> None:
            self._desk.go(syntax.whole(0, depth)(text, "layer"))

        advice = f"From 0, the input, to {depth}."
        self._desk.sheet = Prompt(self._session, "Go to layer", Field(), advice, go)

    def edit_scheme(self) -> None:
        session = self._session
        scheme = session.experiment.schemes[session.view.selected]

        def apply(text: str) -> None:
            session.replace_selected(Scheme.parse(text.rstrip(":,")))

        self._desk.sheet = Prompt(session, "Scheme", editable(scheme), arguments_of(scheme), apply)

    def reroll(self) -> None:
        """Past every seed that is on screen."""
        experiment = self._session.experiment
        offset = max(scheme.seed_offset for scheme in experiment.schemes)
        self._session.change(seed=experiment.seed + offset + experiment.trials)

    def toggle_band(self) -> None:
        self._session.change(trials=1 if self._session.experiment.trials > 1 else BAND_TRIALS)

    def toggle_theory(self) -> None:
        self._desk.toggle("theory")
        view = self._session.view
        note = self._session.series()[view.selected].run.prediction_note
        if view.theory and note:
            self._desk.say(f"No theory: {note}.")
        elif view.theory:
            caveat = MSE_CAVEAT * (
                self._session.editable and self._session.experiment.loss == "mse"
            )
            self._desk.say(f"Dotted: the theory. {caveat}")

    def export(self) -> None:
        text = as_json(self._session.finished_report().to_dict())
        stem = time.strftime("initx-%Y%m%d-%H%M%S")
        for number in itertools.count(1):
            path = Path(f"{stem}.json" if number == 1 else f"{stem}-{number}.json")
            try:
                _write_new(path, text)
            except FileExistsError:
                continue
            except OSError as error:
                raise InputError(f"cannot save {path}: {error.strerror}") from None
            self._desk.say(f"Saved {path} in {Path.cwd()}")
            return

    def tune(self) -> None:
        from ..engine.tuning.tune import tune

        session = self._session
        if session.count == MAX_COMPARED:
            raise InputError("the comparison is full; remove a scheme to make room for the result")
        self.stop_tuning()
        self._being_tuned = session.experiment.comparing([])
        experiment = session.experiment.comparing([session.scheme])
        self.tuning = Job(lambda job: tune(experiment, job.progress), lambda: session.on_change())

    def stop_tuning(self) -> None:
        if self.tuning:
            self.tuning.cancelled, self.tuning = True, None

    def collect_tuning(self) -> None:
        """Takes a finished result, unless the user is typing or the network has changed."""
        job, desk = self.tuning, self._desk
        if job and self._being_tuned != self._session.experiment.comparing([]):
            self.stop_tuning()
            desk.say("Tuning stopped, since the network changed.")
        elif job and job.done and not (desk.sheet or desk.target.field):
            self.tuning = None
            if job.result is None:
                raise InputError(job.error)
            desk.sheet = texts.tuned(self._session, job.result)
            if job.result.scheme:
                self._session.adopt(job.result)


def _write_new(path: Path, text: str) -> None:
    """Never replaces a file, and leaves no half of one behind."""
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.write(text)
    except OSError:
        path.unlink()
        raise
