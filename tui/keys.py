"""One table of actions, behind the bindings, the footer, the help and the command palette."""

from collections.abc import Mapping
from dataclasses import dataclass

from textual.binding import Binding, BindingType


@dataclass(frozen=True)
class Action:
    calls: Mapping[str, str]
    """Textual's action for each group of keys. A pair of groups is the two directions."""
    label: str = ""
    """For the footer; empty to leave it out."""
    help: str = ""
    shown: str = ""
    """Its keys in the help, if not as in `calls`. The footer has the part before two spaces."""

    @property
    def listed(self) -> str:
        return self.shown or "  ".join(self.calls).replace(",", "  ").replace("escape", "esc")


def _up_down(action: str, label: str = "", help: str = "") -> Action:
    return Action({"up,k": f"{action}(-1)", "down,j": f"{action}(1)"}, label, help, "↑↓  k j")


def _digits(action: str, count: int) -> dict[str, str]:
    return {str(number): f"{action}({number})" for number in range(1, count + 1)}


# fmt: off
SCOPES = {
    "initializer": (
        _up_down("move", "preview", "preview a scheme on the charts"),
        Action({"a,enter": "add"}, "add", "add it to the comparison"),
        Action({"e": "edit"}, "arguments", "edit its arguments"),
        Action({"/": "filter"}, "filter", "filter the catalogue"),
        Action({"F": "framework"}, "framework", "Keras, PyTorch or JAX"),
        Action({"escape": "cancel"}, "back"),
    ),
    "kernel": (
        Action({"e": "type"}, "type a shape", "type a shape; add kind=, groups= or stride= for the true fans", "0-9  enter"),
        _up_down("move", "common shapes", "pick a common shape"),
        Action({"F": "switch_layout"}, "layout", "Keras's or PyTorch's layout"),
        Action({"K": "switch_kind"}, "kind", "the kind of layer"),
        Action({"escape": "screen.leave"}, "back"),
    ),
    "histogram": (
        Action({"d": "screen.histogram_axis"}, "next axis"),
        Action({"o": "screen.tensor"}, "tensor"),
    ),
    "lesson": (
        Action({"enter,full_stop": "turn(1)"}, "next", "the lesson's next step", "enter  ."),
        Action({"backspace,comma": "turn(-1)"}, "", "its previous step", "backspace  ,"),
    ),
    "look": (
        Action({"left,h": "step(-1)", "right,l": "step(1)"}, "layer", "step through the layers", "←→  h l"),
        Action({"H,shift+left,pageup": "jump(-1)", "L,shift+right,pagedown": "jump(1)"}, "", "jump a tenth of the depth", "H L  pgup"),
        Action({"g,home": "jump_to_end(0)", "G,end": "jump_to_end(1)"}, "", "first and last layer", "g G  home"),
        Action({":": "ask_layer"}, "", "go to a layer by its number"),
        Action({"space": "play"}, "", "play or pause the layers"),
        Action({"i,enter": "findings"}, "", "read the findings in full"),
        Action({"v": "figure(0)"}, "", "choose the left chart's figure"),
        Action({"V": "figure(1)"}, "", "choose the right chart's figure"),
        Action({"f": "fit"}, "", "fit the axes to the selected line"),
        Action({"o": "tensor"}, "", "histograms of another tensor"),
        Action({"s": "save"}, "", "save the results as JSON"),
    ),
    "compare": (
        _up_down("select", "scheme", "select a scheme"),
        Action({"p": "theory"}, "", "dot in the theory's prediction"),
        Action({"d": "histogram_axis"}, "", "the histograms' next axis: fixed, log, over depth, or their own"),
    ),
    "change": (
        Action({"6": "pane(6)"}, "microscope", "look into the layer with the microscope"),
        Action({"a": "pane(1)"}, "add", "add a scheme from the catalogue"),
        Action({"n": "network"}, "network", "change the depth, activation, norm, dtype…"),
        Action({"m": "examples"}, "examples", "open a ready-made experiment"),
        Action({"C": "course"}, "course", "open a lesson of the course"),
        Action({"R": "race('clusters')"}, "race", "train the schemes in a race"),
        Action({"S": "race('spiral')"}, "spiral", "watch the schemes learn a spiral"),
        Action({"t": "tune"}, "tune", "find a stable scheme and add it"),
        Action({"+,=": "nudge(1)", "-,_": "nudge(-1)"}, "gain", "nudge the selected one's gain", "+/-"),
        Action({"x,delete": "remove"}, "remove", "remove the selected scheme"),
        Action({"e": "edit"}, "edit", "edit the selected scheme"),
        Action({"r": "reroll"}, "", "reroll the seed"),
        Action({"b": "band"}, "band", "a 5-95% band over 32 seeds"),
        Action({"c": "command"}, "command", "show and copy the command"),
        Action({"y": "code"}, "code", "Keras, PyTorch and JAX code"),
        Action({"u": "undo"}, "undo", "undo the last change"),
    ),
    "race": (
        _up_down("select", "scheme", "select a scheme"),
        Action({"r": "reroll"}, "again", "race again from other seeds"),
        Action({"t": "tune"}, "find one that trains", "add the scheme that tune --train finds"),
        Action({"left,h": "rate(-1)", "right,l": "rate(1)"}, "learning rate", "chart another learning rate", "←→  h l"),
        Action({"S": "other_task"}, "spiral/clusters", "change between the spiral and the clusters"),
        Action({"c": "command"}, "command", "show and copy the command"),
        Action({"s": "save"}, "save", "save the race as JSON"),
        Action({"escape,R": "leave"}, "back", "stop the race and go back"),
    ),
    "model": (
        _up_down("walk", "module", "move through the modules"),
        Action({"n": "finding(1)", "N": "finding(-1)"}, "next finding", "go to the next or the previous finding", "n  N"),
        Action({"/": "search"}, "search", "search for a module by its name"),
        Action({"y,c": "copy_fix"}, "copy the fix", "copy the fix"),
        Action({"R": "race"}, "race", "race other starts against the model's own"),
        Action({"a": "add"}, "add", "draw another start over the model's own"),
        Action({"x,delete": "remove"}, "", "remove the start that was added last"),
        Action({"r": "role"}, "trunk/role", "chart the trunk, or this role across the blocks"),
    ),
    "starts": (
        _up_down("select", "start", "select a start"),
        Action({"y,c": "copy"}, "copy its code", "copy the selected start's code"),
        Action({"s": "save"}, "save", "save the results as JSON"),
        Action({"escape,R": "leave"}, "back", "stop the race and go back"),
    ),
    "script": (
        Action({"comma,less_than_sign": "time(-1)", "full_stop,greater_than_sign": "time(1)"}, "step", "step back and forth through training", ",.  < >"),
    ),
    "widths": (
        _up_down("walk", "layer", "select a layer"),
        Action({"n": "finding(1)", "N": "finding(-1)"}, "next finding", "go to the next or the previous finding", "n  N"),
        Action({"v": "figure(0)"}, "figure", "choose the left chart's figure"),
        Action({"V": "figure(1)"}, "", "choose the right chart's figure"),
    ),
    "modules": (
        Action({"enter": "fold"}, "", "open or close a module"),
        Action({"escape": "end_search"}, "end the search"),
    ),
    "screen": (
        Action(_digits("pane", 6), "", "focus a pane by its number", "1-6"),
        Action({"tab": "next_pane(1)", "shift+tab": "next_pane(-1)"}, "", "focus the next pane", "tab"),
        Action({"[,shift+up": "scroll_text(-1)", "],shift+down": "scroll_text(1)"}, "", "scroll a pane's text", "[ ]"),
        Action({"z": "zoom"}, "zoom", "zoom the focused pane"),
        Action({"escape": "leave"}, "", "leave a field, a zoom, a pane, a note or a lesson"),
        Action({"P": "picture"}, "", "save the view as a figure"),
        Action({"T": "theme"}, "", "light or dark theme"),
        Action({"ctrl+p": "app.command_palette"}, "commands", "search the commands by name", "^p"),
        Action({"?,f1": "help"}, "help", "list the keys"),
        Action({"q": "app.quit"}, "quit", "quit"),
    ),
    "app": (
        Action({"ctrl+c,ctrl+q": "quit"}),
        Action({"ctrl+z": "suspend_process"}),
    ),
    "input": (
        Action({"enter": "submit"}, "apply"),
    ),
    "field": (
        Action({"escape": "cancel"}, "cancel"),
    ),
    "choice": (
        _up_down("screen.move", "option"),
        Action({"enter,space": "show_overlay"}, "list"),
        Action({"e": "screen.type"}, "type"),
    ),
    "prompt": (
        Action({"escape": "close"}, "cancel"),
    ),
    "start": (
        Action({"up": "move(-1)", "down": "move(1)"}, "preview", shown="↑↓"),
        Action({"escape": "close"}, "cancel"),
    ),
    "reader": (
        _up_down("scroll_text", "scroll"),
        Action({"pageup": "scroll_text(-10)", "pagedown,space": "scroll_text(10)"}),
        Action(_digits("copy", 9), "copy", shown="1-9"),
        Action({"escape,q,enter,?,i,c,y": "close"}, "close"),
    ),
    "network": (
        _up_down("move", "option"),
        Action({"shift+tab": "move(-1)", "tab": "move(1)"}),
        Action({"left,h": "turn(-1)", "right,l": "turn(1)"}, "change", shown="←→"),
        Action({"e": "type"}, "type", shown="enter"),
        Action({"escape,q,n": "close"}, "close"),
    ),
    "menu": (
        _up_down("move", "choose"),
        Action({"enter": "choose"}, "open"),
        Action({"escape,q,m,C,v,V": "close"}, "close"),
    ),
}
"""A scope is a pane, a sheet, or a group of a screen's keys."""
# fmt: on


def bindings(*scopes: str) -> list[BindingType]:
    """Where two scopes have a key, the earlier one takes it unless its action does not apply."""
    found: list[BindingType] = []
    for scope in scopes:
        for action in SCOPES[scope]:
            pairs = [(key, call) for keys, call in action.calls.items() for key in keys.split(",")]
            for index, (key, call) in enumerate(pairs):
                binding = Binding(
                    key,
                    call,
                    action.label,
                    show=bool(action.label) and index == 0,
                    key_display=action.listed.partition("  ")[0],
                    priority=scope == "app",
                )
                found.append(binding)
    return found
