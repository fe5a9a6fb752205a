"""A place in a lesson, and the way on from it."""

from typing import TYPE_CHECKING, NamedTuple

from ...engine.experiments.examples import COURSE, lesson_named

if TYPE_CHECKING:
    from ...engine.experiments.lessons import Lesson, Step


class Place(NamedTuple):
    lesson: "Lesson"
    number: int = 0

    @property
    def step(self) -> "Step":
        return self.lesson.steps[self.number]

    @property
    def title(self) -> str:
        lesson, names = self.lesson, list(COURSE)
        lead = f"Lesson {names.index(lesson.name) + 1}: " if lesson.name in names else ""
        several = len(lesson.steps) > 1
        return (
            lead
            + lesson.title
            + (f" · {self.number + 1} of {len(lesson.steps)}" if several else "")
        )

    def turned(self, by: int) -> "Place | None":
        """The next or the previous step. Each lesson of the course leads to its neighbours."""
        if 0 <= self.number + by < len(self.lesson.steps):
            return Place(self.lesson, self.number + by)
        names = list(COURSE)
        if self.lesson.name in names and 0 <= (at := names.index(self.lesson.name) + by) < len(
            names
        ):
            lesson = lesson_named(names[at])
            return Place(lesson, 0 if by > 0 else len(lesson.steps) - 1)
        return None
