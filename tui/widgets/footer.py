"""Textual's footer, without the keys that it would cut in half."""

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer

_ALWAYS = ("help", "quit", "close", "back")
_GAPS = 3  # columns inside and after each entry


class FittedFooter(Footer):
    def __init__(self) -> None:
        super().__init__(show_command_palette=False, compact=True)
        self._labels: list[tuple[str, str]] = []

    def bindings_changed(self, screen: Screen[object]) -> None:
        """Textual says so far more often than they do, and a rebuild takes as long as a chart."""
        # Only those of `keys.py` have a key_display. Textual's own are not worded for this footer.
        active = (one.binding for one in screen.active_bindings.values())
        shown = [binding for binding in active if binding.show and binding.key_display]
        room, labels = self.app.size.width, []
        for binding in sorted(shown, key=lambda binding: binding.description not in _ALWAYS):
            label = self.app.get_key_display(binding), binding.description
            if (width := len("".join(label)) + _GAPS) <= room:
                room -= width
                labels.append(label)
        if labels != self._labels and screen.is_active and self.app.app_focus:
            self._labels = labels
            super().bindings_changed(screen)

    def compose(self) -> ComposeResult:
        for entry in super().compose():
            if (vars(entry)["key_display"], vars(entry)["description"]) in self._labels:
                yield entry

    def on_resize(self) -> None:
        self.screen.refresh_bindings()
