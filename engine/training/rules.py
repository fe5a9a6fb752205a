"""How a race trains: its steps, its optimizers and their rates, and what it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import InputError
from ..experiments.examples import experiment_from
from ..experiments.experiment import Experiment, overridden
from ..notation import syntax
from ..notation.labels import MAX_CLASSES, Labels
from .optimizers import OPTIMIZERS
from .spiral import Spiral
from .tasks import Clusters, Labelled, Task

OPTIONS = ("task", "steps", "optimizer", "lr", "classes", "labels")
MAX_STEPS, MAX_RATES = 10_000_000, 64

Rates = dict[str, tuple[float, ...]]
"""By optimizer."""


class Defaults(NamedTuple):
    """What a task brings, where the user has not chosen."""

    steps: int
    classes: int
    optimizers: tuple[str, ...]
    rates: Rates
    options: dict[str, Any]


_TRAINING = {"batch": 64, "dtype": "float32"}
TASKS = {
    # No single rate is fair: a start that trains at one may diverge at the next.
    "clusters": Defaults(
        200,
        10,
        ("adam", "sgd"),
        {"adam": (1e-4, 1e-3, 3e-3), "sgd": (1e-3, 1e-2)},
        _TRAINING,
    ),
    # This one is there to be watched, so it is short. Adam would hide a gradient that is small.
    "spiral": Defaults(
        600,
        2,
        ("sgd",),
        {"adam": (3e-3,), "sgd": (0.03,)},
        _TRAINING | {"depth": 10, "width": 32},
    ),
}
_SPIRAL_SCHEMES = ("naive-small", "naive-large", "glorot_normal", "he")

BASELINE_RATES = {"adam": (1e-2, 1e-1), "sgd": (1e-1, 1.0)}
"""The head alone also gets these, since one layer needs longer steps than many."""

_read_optimizer = syntax.choice(*OPTIMIZERS)


@dataclass(frozen=True)
class RaceRules:
    steps: int
    rates: Rates
    classes: int
    labels: Labels | None
    task_name: str

    @classmethod
    def parse(
        cls,
        steps: object = None,
        optimizer: object = None,
        lr: object = None,
        classes: object = None,
        labels: object = None,
        task: object = None,
    ) -> "RaceRules":
        """From options as the user gave them. An option of None takes its default."""
        task_name = "clusters" if task is None else syntax.choice(*TASKS)(task, "task")
        usual = TASKS[task_name]
        names = _each(optimizer, _read_optimizer, "optimizer") or usual.optimizers
        rates = _each(lr, syntax.number(0, strict=True), "lr")
        if len(rates) > MAX_RATES:
            raise InputError(f"more than {MAX_RATES} rates is past the limit; try fewer")
        count = None if classes is None else syntax.whole(2, MAX_CLASSES)(classes, "classes")
        if task_name == "spiral" and (labels is not None or count not in (None, usual.classes)):
            raise InputError(
                "the spiral has two classes of its own; leave --classes and --labels out"
            )
        known = None if labels is None else Labels.read(labels)
        if known and count not in (None, known.classes, known.classes - known.headed):
            raise InputError(f"{known.name} sets the number of classes; leave --classes out")
        return cls(
            usual.steps if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps"),
            {name: rates or usual.rates[name] for name in names},
            known.classes if known else count or usual.classes,
            known,
            task_name,
        )

    @classmethod
    def if_wanted(cls, wanted: bool, **options: object) -> "RaceRules | None":
        """For a command that trains only on request."""
        for name in (name for name, value in options.items() if value is not None and not wanted):
            raise InputError(f"--{name} belongs to a race; add --train")
        return cls.parse(**options) if wanted else None

    @property
    def baseline_rates(self) -> Rates:
        return {
            name: tuple(dict.fromkeys(rates + BASELINE_RATES[name]))
            for name, rates in self.rates.items()
        }

    @property
    def spiral(self) -> bool:
        return self.task_name == "spiral"

    def command(self, experiment: Experiment) -> str:
        """The shell command for this race, with the flags that differ from the defaults."""
        words = ["--task", self.task_name] if self.spiral else []
        defaults = RaceRules.parse(task=self.task_name).to_dict()
        for name, value in self.to_dict().items():
            if value != defaults[name] and not (name == "classes" and self.labels):
                for one in value if isinstance(value, list) else [value]:
                    words += [f"--{name}", str(one)]
        return self.fitted(experiment).command("train", words, TASKS[self.task_name].options)

    def fitted(self, experiment: Experiment) -> Experiment:
        """With the task's own defaults for the options that the user has not set."""
        options = overridden(TASKS[self.task_name].options, experiment.given)
        unset = {name: value for name, value in options.items() if name not in experiment.given}
        if self.spiral and (experiment.input or experiment.network.positions):
            raise InputError("the spiral needs dense layers, and brings its own input")
        experiment = experiment.changed(**unset) if unset else experiment
        if not self.spiral or (network := experiment.network).kernel.inputs == 2:
            return experiment
        if network.sizes:
            return experiment.changed(sizes=(2, *network.sizes[1:]))
        return experiment.changed(kernel=network.kernel.with_channels(2, network.width).shape)

    def experiment(self, init: object = None, **options: Any) -> Experiment:
        """As the user gave it. The spiral has schemes of its own to show."""
        own = self.spiral and not (init or options.get("example"))
        return self.fitted(experiment_from(_SPIRAL_SCHEMES if own else init, **options))

    def task(self, experiment: Experiment) -> Task:
        if self.spiral:
            return Spiral(experiment)
        if experiment.input and self.labels:
            return Labelled(experiment, experiment.input, self.labels)
        if experiment.input:
            raise InputError("to train on --input, give each row's class with --labels")
        if self.labels:
            raise InputError("--labels needs the rows that they belong to; give them with --input")
        return Clusters(experiment, self.classes)

    def to_dict(self) -> dict[str, Any]:
        """Every setting, under its option's name."""
        shared = set(self.rates.values())
        usual = TASKS[self.task_name].rates
        defaults = all(rates == usual[name] for name, rates in self.rates.items())
        return {
            "task": self.task_name,
            "steps": self.steps,
            "optimizer": list(self.rates),
            "lr": None if defaults else list(shared.pop()),
            "classes": self.classes,
            "labels": str(self.labels) if self.labels else None,
        }


def _each(given: object, read: syntax.Reader, what: str) -> tuple[Any, ...]:
    """Reads an option that may be repeated."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values: Any = (
        given
        if several and getattr(given, "ndim", True)
        else ([given] if given is not None else [])
    )
    return tuple(dict.fromkeys(read(value, what) for value in values))
