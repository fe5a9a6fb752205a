"""What every pane and sheet has in common."""

from typing import ClassVar

from ..charts.cells import Line, wrapped
from ..field import Field
from ..session import Session


class Pane:
    """Draws the session as lines. While it has a `field`, keys type and do not command."""

    scope: ClassVar[str]
    """Which actions of `keys.py` apply while it has the focus."""
    heading = ""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.field: Field | None = None
        self.error = ""

    @property
    def title(self) -> str:
        return self.heading

    @property
    def hint(self) -> str:
        """For the right end of the title's rule."""
        return ""

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def focused(self, has_focus: bool) -> None:
        if not has_focus:
            self.cancel()

    def move(self, by: int) -> None:
        """Up and down: by default, select another scheme."""
        self.session.look(selected=(self.session.view.selected + by) % self.session.count)

    def edit(self, field: Field) -> None:
        self.field, self.error = field, ""

    def submit(self) -> None:
        """Enter. An InputError is shown in place."""

    def cancel(self) -> None:
        self.field, self.error = None, ""

    def paragraph(
        self, text: str, width: int, style: str = "", lead: Line | None = None
    ) -> list[Line]:
        return wrapped(self.session.text(text), width, style, lead) if text else []

    def error_lines(self, width: int) -> list[Line]:
        return self.paragraph(self.error, width, "error")
