"""What every sheet has in common, and the two simplest: one to read and one to answer."""

from collections.abc import Callable, Sequence

from ..charts.cells import Line
from ..field import Field
from ..panes.pane import Pane
from ..session import Session


class Sheet(Pane):
    """It has no side borders, so that a mouse can select its text."""

    closed = False

    def lines(self, width: int) -> list[Line]:
        """All of it, however tall."""
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Line]:
        return self.lines(width)

    def cancel(self) -> None:
        self.closed = True

    def submit(self) -> None:
        self.closed = True


class Reader(Sheet):
    """Text that scrolls. `copyable` are the parts that the number keys copy."""

    scope = "reader"

    def __init__(
        self,
        session: Session,
        title: str,
        content: Callable[[int], list[Line]],
        copyable: Sequence[str] = (),
    ) -> None:
        super().__init__(session)
        self.heading, self._content, self.copyable = title, content, copyable
        self._top = self._hidden = 0

    @property
    def hint(self) -> str:
        hints = {"a number copies": len(self.copyable) > 1, "↑↓ scrolls": self._hidden}
        return " · ".join(hint for hint, applies in hints.items() if applies)

    def lines(self, width: int) -> list[Line]:
        return self._content(width)

    def move(self, by: int) -> None:
        self._top = max(0, self._top + by)

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        self._hidden = max(0, len(lines) - height)
        self._top = min(self._top, self._hidden)
        return lines[self._top :]


class Prompt(Sheet):
    """One field. `apply` raises InputError to keep it open with the message."""

    scope = "prompt"

    def __init__(
        self, session: Session, title: str, field: Field, advice: str, apply: Callable[[str], None]
    ) -> None:
        super().__init__(session)
        self.heading, self.field, self._advice, self._apply = title, field, advice, apply

    def move(self, by: int) -> None:
        pass

    def submit(self) -> None:
        self._apply(self.field.text if self.field else "")
        self.closed = True

    def lines(self, width: int) -> list[Line]:
        field = [self.field.line(min(width, 100))] if self.field else []
        return field + (self.error_lines(width) or self.paragraph(self._advice, width, "dim"))
