"""One table of actions, behind the keys, the footer and the help."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .desk import Desk

LOOK, EDIT, SCREEN = "Look", "Change", "Screen"
EVERYWHERE = (LOOK, EDIT, SCREEN)
"""The scopes that apply in every pane. Any other scope is one pane's or one sheet's."""


@dataclass(frozen=True)
class Action:
    scope: str
    keys: Mapping[str, int]
    """Each key, and the number that it passes to `run`."""
    shown: str
    label: str
    """For the footer; empty to leave it out."""
    help: str
    run: Callable[["Desk", int], object]
    also: str = ""
    """Its other keys, for the help."""

    @property
    def listed(self) -> str:
        return f"{self.shown} {self.also}".strip()


def _one(scope: str, keys: str, label: str, help: str, run: Callable[["Desk"], object]) -> Action:
    """An action without a direction. The first of its keys is the one that the footer shows."""
    names = {"space": " ", "esc": "escape"}
    shown, *others = keys.split()
    pressed = {names.get(key, key): 0 for key in keys.split()}
    return Action(scope, pressed, shown, label, help, lambda desk, _: run(desk), " ".join(others))


def _up_down(
    scope: str, label: str, help: str = "", keys: Mapping[str, int] | None = None
) -> Action:
    keys = keys or {"up": -1, "k": -1, "down": 1, "j": 1}
    return Action(scope, keys, "↑↓", label, help, lambda d, by: d.target.move(by), "k j")


def _close(scope: str, keys: str = "esc q") -> Action:
    return _one(scope, keys, "close", "", lambda d: d.target.cancel())


def _enter(scope: str, label: str, help: str = "", keys: str = "enter") -> Action:
    return _one(scope, keys, label, help, lambda d: d.target.submit())


def _digits(count: int) -> dict[str, int]:
    return {str(number): number for number in range(1, count + 1)}


_SIDEWAYS = {"left": -1, "h": -1, "right": 1, "l": 1}
_JUMPS = {"H": -1, "shift+left": -1, "pageup": -1, "L": 1, "shift+right": 1, "pagedown": 1}
_ENDS = {"g": 0, "home": 0, "G": 1, "end": 1}
_GAINS = {"+": 1, "=": 1, "-": -1, "_": -1}
_SCROLLS = {"up": -1, "k": -1, "down": 1, "j": 1, "pageup": -10, "pagedown": 10, " ": 10}

# fmt: off
ACTIONS = (
    _up_down("initializer", "preview", "preview a scheme on the charts"),
    _enter("initializer", "add", "add it to the comparison", "a enter"),
    _one("initializer", "e", "arguments", "edit its arguments", lambda d: d.initializer.edit_arguments()),
    _one("initializer", "/", "filter", "filter the catalogue", lambda d: d.initializer.filter()),
    _one("initializer", "F", "framework", "Keras, PyTorch or JAX", lambda d: d.initializer.switch_framework()),

    _enter("kernel", "type a shape", "type a shape; add kind=, groups= or stride= for the true fans", "enter e"),
    _up_down("kernel", "common shapes", "pick a common shape"),
    _one("kernel", "F", "layout", "Keras's or PyTorch's layout", lambda d: d.kernel.switch_layout()),
    _one("kernel", "K", "kind", "the kind of layer", lambda d: d.kernel.switch_kind()),

    _one("histogram", "o", "tensor", "", lambda d: d.histogram.cycle()),

    Action(LOOK, _SIDEWAYS, "←→", "layer", "step through the layers", lambda d, by: d.step(by), "h l"),
    Action(LOOK, _JUMPS, "H L", "", "jump a tenth of the depth", lambda d, by: d.jump(by), "pgup"),
    Action(LOOK, _ENDS, "g G", "", "first and last layer", lambda d, last: d.go(last * d.session.depth), "home"),
    _one(LOOK, ":", "", "go to a layer by its number", lambda d: d.commands.ask_layer()),
    _one(LOOK, "space", "play", "play or pause the layers", lambda d: d.play()),
    _up_down(LOOK, "select", "select a scheme"),
    _one(LOOK, "i enter", "", "read its findings in full", lambda d: d.commands.findings()),
    _one(LOOK, "f", "fit", "fit the axes to it", lambda d: d.toggle("fit")),
    _one(LOOK, "p", "", "dot in the theory's prediction", lambda d: d.commands.toggle_theory()),
    Action(LOOK, {"v": 0, "V": 1}, "v V", "", "chart another figure, left or right", lambda d, side: d.charts[side].cycle()),
    _one(LOOK, "o", "", "histograms of another tensor", lambda d: d.cycle_histogram()),

    _one(EDIT, "a", "add", "add a scheme from the catalogue", lambda d: d.focus(1)),
    _one(EDIT, "n", "network", "depth, activation, norm, dtype…", lambda d: d.commands.network()),
    _one(EDIT, "m", "examples", "open a ready-made experiment", lambda d: d.commands.examples()),
    _one(EDIT, "t", "tune", "find a stable scheme and add it", lambda d: d.commands.tune()),
    Action(EDIT, _GAINS, "+/-", "gain", "nudge the selected one's gain", lambda d, by: d.comparison.nudge(by)),
    _one(EDIT, "x delete", "remove", "remove the selected scheme", lambda d: d.session.remove_selected()),
    _one(EDIT, "e", "", "edit the selected scheme", lambda d: d.commands.edit_scheme()),
    _one(EDIT, "r", "", "reroll the seed", lambda d: d.commands.reroll()),
    _one(EDIT, "b", "", "a 5-95% band over 32 seeds", lambda d: d.commands.toggle_band()),
    _one(EDIT, "c", "command", "show and copy the command", lambda d: d.commands.command()),
    _one(EDIT, "y", "code", "Keras, PyTorch and JAX code", lambda d: d.commands.code()),
    _one(EDIT, "u", "", "undo the last change", lambda d: d.session.undo()),

    _one(SCREEN, "s", "", "save the results as JSON", lambda d: d.commands.export()),
    Action(SCREEN, _digits(5), "1-5", "panes", "focus a pane", lambda d, number: d.focus(number)),
    Action(SCREEN, {"tab": 1, "shift+tab": -1}, "tab", "", "focus the next pane", lambda d, by: d.focus_next(by)),
    _one(SCREEN, "z", "zoom", "zoom the focused pane", lambda d: d.zoom()),
    _one(SCREEN, "esc", "", "leave a field, a zoom or a pane", lambda d: d.back()),
    _one(SCREEN, "T", "", "light or dark theme", lambda d: d.toggle("light")),
    _one(SCREEN, "? f1", "help", "this help", lambda d: d.help()),
    _one(SCREEN, "q", "quit", "quit", lambda d: d.host.quit()),

    _enter("field", "apply"),
    _one("field", "esc", "cancel", "", lambda d: d.target.cancel()),
    _up_down("field", "", keys={"up": -1, "down": 1}),

    _up_down("reader", "", keys=_SCROLLS),
    Action("reader", _digits(9), "1-9", "", "", lambda d, number: d.commands.copy(number)),
    _close("reader", "esc q enter ? i c y"),

    _up_down("network", "option", keys={"up": -1, "k": -1, "shift+tab": -1, "down": 1, "j": 1, "tab": 1}),
    Action("network", _SIDEWAYS, "←→", "change", "", lambda d, by: d.commands.form.turn(by)),
    _enter("network", "type"),
    Action("network", {"0": 0} | _digits(9), "", "", "", lambda d, n: d.commands.form.type(str(n))),
    _close("network", "esc q n"),

    _up_down("examples", "choose"),
    _enter("examples", "open"),
    _close("examples", "esc q m"),
)
# fmt: on


def in_scopes(*scopes: str) -> list[Action]:
    """Where two have a key, the earlier one takes it."""
    return [action for scope in scopes for action in ACTIONS if action.scope == scope]
