"""`scale`: trains a model for a few steps at each width, and judges how its layers follow."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import product
from typing import Any, Protocol

from ..errors import InputError, quoted
from ..models.common.practice import Schedule
from ..models.updates import Movement
from ..notation import syntax
from ..numbers import counted
from ..results.race import TITLES
from ..results.scaling import CoordinateCheck
from .trends import Trend
from .verdict import breaches, findings

WIDTHS, STEPS = (64, 128, 256, 512), 3
RATES = {"adam": 1e-3, "sgd": 1e-2}
MAX_WIDTHS, MAX_STEPS = 64, 10_000


class Family(Protocol):
    """One model at any width."""

    trials: int
    notes: tuple[str, ...]
    settings: dict[str, Any]
    title: str

    def read(self, width: int, trial: int, schedule: Schedule) -> list[Movement]:
        """Builds it, trains it and lets it go. The widths come in rising order."""


def scale(
    build: object = None,
    *,
    widths: object = None,
    steps: object = None,
    optimizer: object = None,
    lr: object = None,
    progress: Callable[[float], None] = lambda share: None,
    **options: Any,
) -> CoordinateCheck:
    """`build` is a function of the width or a Target. Without one, the network is simulated."""
    span = WIDTHS if widths is None else _read_widths(widths)
    name = "adam" if optimizer is None else syntax.choice(*RATES)(optimizer, "optimizer")
    schedule = Schedule(
        STEPS if steps is None else syntax.whole(1, MAX_STEPS)(steps, "steps"),
        name,
        RATES[name] if lr is None else syntax.number(0, strict=True)(lr, "lr"),
    )
    given = {key: value for key, value in options.items() if value is not None}
    with ExitStack() as undo:
        family: Family
        if build is None:
            from .simulated import SimulatedFamily

            family = SimulatedFamily(span, schedule, **given)
        else:
            from ..check.bench import one_at_a_time
            from .built import BuiltFamily

            undo.enter_context(one_at_a_time)
            family = BuiltFamily(build, span, (optimizer, lr) != (None, None), undo, **given)
        layers, left_out = _measured(family, span, schedule, progress)

    settings = {"steps": schedule.steps, "optimizer": name, "lr": schedule.lr} | family.settings
    sgd = "sgd" in str(settings["optimizer"]).lower()
    found = breaches(span, layers, sgd)
    faults = {breach.index: breach.rule for breach in reversed(found)}
    return CoordinateCheck(
        settings,
        " · ".join([family.title, *_described(span, settings)]),
        span,
        tuple(layer.result(faults.get(index)) for index, layer in enumerate(layers)),
        findings(layers, found, sgd),
        (*family.notes, *_notes(span, layers, left_out)),
    )


def _measured(
    family: Family, widths: tuple[int, ...], schedule: Schedule, progress: Callable[[float], None]
) -> tuple[list[Trend], int]:
    """The layers that every width has, and how many others there are."""
    by_name: dict[str, dict[int, list[Movement]]] = {}
    done, work = 0, family.trials * sum(width**2 for width in widths)
    for width, trial in product(widths, range(family.trials)):
        for movement in family.read(width, trial, schedule):
            by_name.setdefault(movement.name, {}).setdefault(width, []).append(movement)
        progress((done := done + width**2) / work)
    layers = [Trend.of(by_width) for by_width in by_name.values() if len(by_width) == len(widths)]
    return layers, len(by_name) - len(layers)


def _read_widths(given: object) -> tuple[int, ...]:
    read = syntax.sizes(MAX_WIDTHS, "whole numbers, as in 64,128,256", fewest=1)
    widths = tuple(sorted(set(read(given, "widths"))))
    if len(widths) < 3:
        raise InputError(
            "a slope needs three or more different widths, as in --widths 64,128,256, not "
            f"{quoted(given)}"
        )
    return widths


def _described(widths: tuple[int, ...], settings: dict[str, Any]) -> Iterator[str]:
    yield f"widths {', '.join(map(str, widths))}"
    steps, name, lr = (settings[key] for key in ("steps", "optimizer", "lr"))
    rule = f"{TITLES[name]} at {lr:g}" if lr else f"your {name}"
    yield f"{counted(steps, 'step')} of {rule}"
    if settings["trials"] > 1:
        yield f"{settings['trials']:,} trials"
    if settings["seed"] != 1:
        yield f"seed {settings['seed']}"


def _notes(widths: tuple[int, ...], layers: list[Trend], left_out: int) -> Iterator[str]:
    if widths[-1] < 4 * widths[0]:
        yield "The widths span less than a factor of 4, so chance may decide a slope."
    if left_out:
        yield f"Only layers that every width has are judged, which leaves out {left_out:,}."
    if still := [layer.name for layer in layers if layer.step is None]:
        more = f" and {len(still) - 1:,} more" if len(still) > 1 else ""
        yield (
            f"No step moved {quoted(still[0])}{more}, so only sizes are judged there. A layer "
            "behind zeros needs more --steps."
        )
