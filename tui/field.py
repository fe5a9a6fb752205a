"""A line of text being edited.

Textual's Input takes its keys from a queue of its own. When keys arrive in a burst, as over a slow
link, some would reach it before it has the focus and act as commands. This one is edited in the
same step as every other key.
"""

from dataclasses import dataclass

from ..engine.notation.syntax import MAX_TEXT
from .charts.cells import Line, cut


@dataclass(frozen=True)
class Field:
    before: str = ""
    after: str = ""
    """The text on each side of the cursor."""
    selected: bool = False
    """Whether typing replaces it all."""

    @property
    def text(self) -> str:
        return self.before + self.after

    def inserted(self, text: str) -> "Field":
        before, after = ("", "") if self.selected else (self.before, self.after)
        typed = "".join(c if c.isprintable() else " " for c in text.strip("\r\n"))
        return Field((before + typed)[: MAX_TEXT + 1], after)

    def pressed(self, key: str) -> "Field | None":
        """None for a key that does not edit."""
        before, after = self.before, self.after
        if len(key) == 1:
            return self.inserted(key)
        if self.selected and key in ("backspace", "delete"):
            return Field()
        return {
            "backspace": Field(before[:-1], after),
            "delete": Field(before, after[1:]),
            "left": Field(before[:-1], before[-1:] + after),
            "right": Field(before + after[:1], after[1:]),
            **dict.fromkeys(("home", "ctrl+a"), Field("", self.text)),
            **dict.fromkeys(("end", "ctrl+e"), Field(self.text)),
            "ctrl+u": Field("", after),
            "ctrl+k": Field(before),
        }.get(key)

    def line(self, width: int) -> Line:
        """Scrolled so that the cursor shows."""
        style = "accent reverse" if self.selected else "bold underline"
        rest = self.after[1:].ljust(width - len(self.before) - 1)
        line = [(self.before, style), (self.after[:1] or " ", "reverse"), (rest, "bold underline")]
        start = max(0, len(self.before) + 1 - width)
        return cut(line, start, start + max(0, width))
