"""What the user asks of a diagnosis, whether of a model or of a script."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from ..experiments.options import OPTIONS
from ..notation import syntax
from .ignoring import Ignored
from .race.entries import read_entries

MAX_STEPS = 100_000
_FEWEST_RACE_STEPS = 5
_SHORT_RACE, LONG_RACE = 100, 400
"""A small transformer's starts change places until step 300, but few batches are soon learned."""


@dataclass(frozen=True)
class Wishes:
    """Plain values, which JSON can carry to a script's process. Only a start may be a function."""

    seed: int
    steps: int
    """For how many copies are trained: in the race, or else as the model is. 0 is the default."""
    fix: bool
    strict: bool
    histograms: bool
    race: bool
    init: list[Any]
    ignore: list[str]
    fresh: list[str]
    keep: list[str]
    keep_if_there: list[str]
    """Globs that a project sets for all its models, and that need not match in this one."""

    @classmethod
    def parse(
        cls,
        steps: int,
        *,
        seed: object = 1,
        fix: object = True,
        strict: object = False,
        histograms: object = False,
        race: object = False,
        init: object = (),
        ignore: object = (),
        fresh: object = (),
        keep: object = (),
        keep_if_there: object = (),
    ) -> Self:
        starts: list[Any] = [x if callable(x) else str(x) for x in _listed(init)]
        texts = [list(map(str, _listed(x))) for x in (ignore, fresh, keep, keep_if_there)]
        switches = bool(fix), bool(strict), bool(histograms), bool(race or starts)
        if steps and (race or starts):
            syntax.whole(_FEWEST_RACE_STEPS, MAX_STEPS)(steps, "the steps of a race")
        read_entries(starts)
        Ignored.parse(texts[0])
        return cls(OPTIONS["seed"].read(seed, "seed"), steps, *switches, starts, *texts)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that a result records."""
        return {"seed": self.seed, "strict": self.strict, "ignore": self.ignore}

    def race_steps(self, batches: int) -> int:
        return self.steps or min(max(batches, _SHORT_RACE), LONG_RACE)


def _listed(given: object) -> list[object]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]
