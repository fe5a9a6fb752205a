"""How a race trains: its steps, its optimizers and their rates, and what it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..experiments.experiment import TRAINING_DEFAULTS, Experiment
from ..notation import syntax
from ..notation.labels import MAX_CLASSES, Labels
from .optimizers import OPTIMIZERS
from .tasks import Clusters, Labelled, Task

OPTIONS = ("steps", "optimizer", "lr", "classes", "labels")
STEPS, CLASSES = 200, 10
MAX_STEPS, MAX_RATES = 10_000_000, 64

RATES = {"adam": (1e-4, 1e-3, 3e-3), "sgd": (1e-3, 1e-2)}
"""No single rate is fair: a start that trains at one may diverge at the next."""

BASELINE_RATES = {"adam": (1e-2, 1e-1), "sgd": (1e-1, 1.0)}
"""The head alone also gets these, since one layer needs longer steps than many."""

Rates = dict[str, tuple[float, ...]]
"""By optimizer."""

_read_optimizer = syntax.choice(*OPTIMIZERS)


@dataclass(frozen=True)
class RaceRules:
    steps: int
    rates: Rates
    classes: int
    labels: Labels | None

    @classmethod
    def parse(
        cls,
        steps: object = None,
        optimizer: object = None,
        lr: object = None,
        classes: object = None,
        labels: object = None,
    ) -> "RaceRules":
        """From options as the user gave them. An option of None takes its default."""
        names = _each(optimizer, _read_optimizer, "optimizer") or tuple(RATES)
        rates = _each(lr, syntax.number(0, strict=True), "lr")
        if len(rates) > MAX_RATES:
            raise InputError(f"more than {MAX_RATES} rates is past the limit; try fewer")
        count = None if classes is None else syntax.whole(2, MAX_CLASSES)(classes, "classes")
        known = None if labels is None else Labels.read(labels)
        if known and count not in (None, known.classes, known.classes - known.headed):
            raise InputError(f"{known.name} sets the number of classes; leave --classes out")
        return cls(
            STEPS if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps"),
            {name: rates or RATES[name] for name in names},
            known.classes if known else count or CLASSES,
            known,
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
    def arguments(self) -> list[str]:
        """The flags that differ from the defaults."""
        settings, defaults = self.to_dict(), RaceRules.parse().to_dict()
        words = []
        for name, value in settings.items():
            if value != defaults[name] and not (name == "classes" and self.labels):
                for one in value if isinstance(value, list) else [value]:
                    words += [f"--{name}", str(one)]
        return words

    def task(self, experiment: Experiment) -> Task:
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
        defaults = all(rates == RATES[name] for name, rates in self.rates.items())
        return {
            "steps": self.steps,
            "optimizer": list(self.rates),
            "lr": None if defaults else list(shared.pop()),
            "classes": self.classes,
            "labels": str(self.labels) if self.labels else None,
        }


def for_training(experiment: Experiment) -> Experiment:
    """With a race's own defaults for the options that the user has not set."""
    unset = {name: v for name, v in TRAINING_DEFAULTS.items() if name not in experiment.given}
    return experiment.changed(**unset) if unset else experiment


def _each(given: object, read: syntax.Reader, what: str) -> tuple[Any, ...]:
    """Reads an option that may be repeated."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values: Any = (
        given
        if several and getattr(given, "ndim", True)
        else ([given] if given is not None else [])
    )
    return tuple(dict.fromkeys(read(value, what) for value in values))
