"""The lessons that come with initx: the examples, and the course. `--example` takes any of them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..notation import syntax
from .experiment import Experiment, overridden
from .options import MAX_SCHEMES

if TYPE_CHECKING:
    from .lessons import Lesson


def _files(folder: str) -> dict[str, Path]:
    """By name, in the order of the numbers that they begin with."""
    paths = sorted((Path(__file__).parent / "shelf" / folder).glob("*.toml"))
    return {path.stem.partition("-")[2]: path for path in paths}


EXAMPLES, COURSE = _files("examples"), _files("course")
LESSONS = EXAMPLES | COURSE


def lesson_named(given: object) -> "Lesson":
    return _read(syntax.choice(*LESSONS)(given, "example"))


@cache
def _read(name: str) -> "Lesson":
    from .lessons import Lesson

    return Lesson.read(LESSONS[name], name)


def experiment_from(
    init: object = None, example: object = None, last: object = None, **options: Any
) -> Experiment:
    """An experiment as the user gave it. Schemes and options replace those of an example."""
    if last is not None:
        count = syntax.whole(1, MAX_SCHEMES)(last, "last")
        init = init[-count:] if isinstance(init, list | tuple) else init
    if example is None:
        return Experiment.parse(init, **options)
    lesson = lesson_named(example)
    first = lesson.steps[0].experiment
    given = {name: value for name, value in options.items() if value is not None}
    experiment = Experiment.parse(init or first.schemes, **overridden(first.given, given))
    return experiment if init or given else experiment.noting(lesson.summary)
