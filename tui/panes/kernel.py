"""The kernel's fans and the scheme's std on it, worked out as a shape is typed."""

import re
from functools import lru_cache

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Label

from ...engine.errors import InputError
from ...engine.frameworks.description import Description, describe
from ...engine.frameworks.true_fans import KINDS
from ...engine.kernel import Kernel
from ...engine.notation import syntax
from ...engine.numbers import short
from .. import keys
from ..charts.cells import Line
from ..state.session import Session
from ..widgets.fields import SettingInput
from ..widgets.text import Prose
from .pane import Notice, Pane, Scroller

COMMON = {
    "64x64": "a small MLP",
    "256x256": "a wider MLP",
    "784x256": "flattened MNIST",
    "1000x200": "a narrowing layer",
    "128x1024 kind=lstm": "an LSTM's four gates",
    "5x5x3x6": "LeNet on colour images",
    "3x3x32x32": "a 3×3 convolution",
    "3x3x64x1 kind=depthwise": "a depthwise convolution",
    "4x4x32x64 kind=conv_transpose stride=2": "an upsampling layer",
    "3x3x3x8x8": "a 3-D convolution",
}
"""In Keras's layout. What follows a shape is for the true fans alone."""

_LAYER_KEYS = ("kind", "groups", "stride")


@lru_cache(maxsize=64)
def _measured_std(description: Description) -> float:
    return description.measured_std()


def _facts(description: Description, badge: Line) -> dict[str, Line]:
    facts = {
        "axes": [(description.labelled, "accent")],
        "scheme": [*badge, (f" {description.scheme.label}", "")],
    }
    for label, text in description.facts():
        facts[label.removeprefix("receptive ")] = [(text, "")]
        if label == "std":
            facts["measured"] = [(short(_measured_std(description), 4), "")]
    return facts


class KernelPane(Pane):
    NAME = SCOPE = "kernel"
    BINDINGS = keys.bindings(SCOPE)

    def __init__(self, session: Session, number: int, heading: str) -> None:
        super().__init__(session, number, heading)
        self._common = 0
        self._stated: dict[Kernel, str] = {}
        """What was typed after the shape that is applied."""
        self._error = ""
        self._shown: object = None
        self._shape = SettingInput(self._applied)
        self._problem, self._fans, self._draw, self._notes = Prose(), Prose(), Prose(), Prose()

    def compose(self) -> ComposeResult:
        yield Horizontal(Label("shape"), self._shape, id="shape")
        yield Scroller(self._problem, Horizontal(self._fans, self._draw, id="facts"), self._notes)

    def on_resize(self) -> None:
        self.set_class(self.size.width >= 64, "-wide")

    def on_focus(self) -> None:
        self.screen.set_focus(self._shape)

    @property
    def entry(self) -> Widget:
        return self._shape

    @property
    def _kernel(self) -> Kernel:
        return self.session.experiment.network.kernel

    def _applied(self) -> str:
        return f"{self._kernel} {self._stated.get(self._kernel, '')}".strip()

    @property
    def _text(self) -> str:
        return self._shape.value if self._shape.typing else self._applied()

    def description(self) -> Description:
        kernel, layer = self._read()
        return describe(self.session.scheme, kernel, **layer)

    def _read(self) -> tuple[Kernel, dict[str, str]]:
        """`4x1x3x3 kind=conv groups=4`, or with the flags of `initx describe`."""
        shape, *words = re.split(rf"[ ,]+-*({'|'.join(_LAYER_KEYS)})[ =]+", self._text.strip())
        if not shape:
            raise InputError("type a shape such as 64x64 or 5x5x3x6")
        layer = dict(zip(words[::2], words[1::2], strict=True))
        return Kernel.parse(shape, default=self._kernel.layout), layer

    def show(self) -> None:
        session, badge = self.session, self.session.described.badge
        self.entitle(self.title(f" · {self._kernel.layout} layout"))
        self._shape.show()
        subject = self._text, self._kernel, session.scheme, badge, self._error, self.app.theme
        if self._shown == subject:
            return
        self._shown = subject
        try:
            description = self.description()
        except InputError as reason:
            error, facts, notes = self._error or str(reason), {}, []
        else:
            error, facts = self._error, _facts(description, badge)
            notes = [[(note, "warning")] for note in description.notes]
            uses = (use for shape, use in COMMON.items() if self._laid_out(shape) == self._text)
            notes += [[(use, "dim")] for use in uses if self._shape.typing]
        self._problem.show([[(error, "error")]] if error else [])
        fans = [label for label in facts if label in ("axes", "field") or "fan" in label]
        for prose, labels in (self._fans, fans), (self._draw, [x for x in facts if x not in fans]):
            prose.show([facts[x] for x in labels], [[(f"{x:9}", "dim")] for x in labels])
        self._notes.show(notes)

    def on_input_changed(self) -> None:
        self._error = ""
        self.show()

    def on_input_submitted(self) -> None:
        try:
            self._apply(*self._read())
        except InputError as error:
            self._error = str(error)
            self.show()
        else:
            self._shape.action_cancel()

    def action_type(self) -> None:
        self._shape.begin()

    def action_move(self, by: int) -> None:
        self._common = (self._common + by) % len(COMMON)
        self._shape.begin(self._laid_out(list(COMMON)[self._common]))

    def _laid_out(self, common: str) -> str:
        shape, _, layer = common.partition(" ")
        *window, inputs, outputs = syntax.shape(shape)
        if self._kernel.layout == "torch" and "depthwise" in layer:
            inputs, outputs = outputs, inputs
        return f"{Kernel.of(tuple(window), inputs, outputs, self._kernel.layout)} {layer}".strip()

    def action_switch_layout(self) -> None:
        """The same layer, written the other way."""
        old = self._kernel
        other = "torch" if old.layout == "keras" else "keras"
        self._apply(Kernel.of(old.window, old.inputs, old.outputs, other), {})

    def action_switch_kind(self) -> None:
        """The next kind of layer that this shape can belong to."""
        kernel, layer = self._read()
        later = KINDS[KINDS.index(layer["kind"]) + 1 :] if layer.get("kind") in KINDS else KINDS
        self._stated = {}
        for kind in later:
            try:
                describe(self.session.scheme, kernel, kind=kind)
            except InputError:
                continue
            self._stated = {kernel: f"kind={kind}"}
            break
        self.show()

    def _apply(self, kernel: Kernel, layer: dict[str, str]) -> None:
        describe(self.session.scheme, kernel, **layer)
        if kernel != self._kernel:
            self.post_message(
                Notice(self.session.change(kernel=kernel.shape, layout=kernel.layout))
            )
        self._stated = {kernel: " ".join(f"{key}={value}" for key, value in layer.items())}
