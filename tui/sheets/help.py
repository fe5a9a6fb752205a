"""The help: every key from the table of actions, those of the focused pane first."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..charts.cells import Line, beside, wrapped
from ..session import Session
from .sheet import Reader

if TYPE_CHECKING:
    from ..keys import Action

_COLUMN = 38
_CAVEAT = (
    "A pass is stable within 1 decade of where it began, drifting within 2, and an error beyond. "
    "Stability at initialization does not guarantee that a network trains well."
)


def help_sheet(session: Session, groups: Iterable[tuple[str, list["Action"]]]) -> Reader:
    groups = [(title, actions) for title, actions in groups if actions]

    def content(width: int) -> list[Line]:
        across = max(1, min(4, (width + 2) // (_COLUMN + 2)))
        each = min(56, (width + 2) // across - 2)
        columns: list[list[Line]] = [[] for _ in range(across)]
        for title, actions in groups:
            column = min(columns, key=len)
            column += [[]] * bool(column) + [[(title, "bold")]]
            for action in actions:
                keys = [(f"{action.listed:10} ", "accent")]
                column += wrapped(session.text(action.help), each, "", keys)
        return [*wrapped(_CAVEAT, width, "dim"), [], *beside((c, each) for c in columns)]

    return Reader(session, "Help", content)
