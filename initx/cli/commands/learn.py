import os
from pathlib import Path
from typing import Annotated

import typer

from ...engine.errors import InputError, quoted
from ...engine.experiments.examples import COURSE, lesson_named
from ...engine.notation import syntax
from ..options import Ascii, Light, option
from ..printer import Printer
from .explore import open_explorer, require_terminal


def command(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE.toml]", help="A lesson of your own.")
    ] = None,
    lesson: Annotated[
        str | None,
        option("--lesson", "N", f"Start at this lesson: 1 to {len(COURSE)}, or its name."),
    ] = None,
    ascii: Ascii = False,
    light: Light = False,
) -> int:
    """Take the course: short lessons on why a start fails, in the explorer.

    Enter goes to the next step, and every other key of the explorer stays live.

    \b
    Examples:
      initx learn
      initx learn --lesson 5
      initx learn my-lesson.toml
    """
    from ...engine.experiments.lessons import Lesson
    from ...engine.training.rules import RaceRules
    from ...tui.state.course import Place

    if file is None:
        numbers = {str(number): name for number, name in enumerate(COURSE, 1)}
        read = syntax.choice(*COURSE, **numbers)
        chosen = lesson_named(read("1" if lesson is None else lesson, "lesson"))
    elif lesson is not None:
        raise InputError("--lesson picks one of the course's own; give that or a file")
    elif (file.isdecimal() or file in COURSE) and not os.path.exists(file):  # noqa: PTH110
        raise InputError(f"there is no file {quoted(file)}; for that lesson, use --lesson")
    else:
        chosen = Lesson.read(Path(os.path.expanduser(file)))  # noqa: PTH111  (it never raises)
        for number, step in enumerate(chosen.steps, 1):
            try:
                if step.race:
                    rules = RaceRules.parse(task=step.race)
                    rules.task(rules.fitted(step.experiment))
            except InputError as error:
                raise InputError(f"{quoted(file, 200)}: step {number}: {error}") from None
    require_terminal()
    open_explorer(Place(chosen), Printer.parse("table", ascii), light)
    return 0
