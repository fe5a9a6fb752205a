"""The kernel's fans and the scheme's std on it, worked out as a shape is typed."""

import re
from functools import lru_cache

from ...engine.errors import InputError
from ...engine.frameworks.description import Description, describe
from ...engine.frameworks.true_fans import KINDS
from ...engine.kernel import Kernel
from ...engine.notation import syntax
from ...engine.numbers import short
from ..charts.cells import Line, beside, cut
from ..field import Field
from ..session import Session
from .pane import Pane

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


class KernelPane(Pane):
    scope = "kernel"
    heading = "2 Kernel"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._common = 0
        self._stated: dict[Kernel, str] = {}
        """What was typed after the shape that is applied."""

    @property
    def hint(self) -> str:
        return f"{self._kernel.layout} layout"

    @property
    def _kernel(self) -> Kernel:
        return self.session.experiment.network.kernel

    @property
    def _text(self) -> str:
        applied = f"{self._kernel} {self._stated.get(self._kernel, '')}".strip()
        return self.field.text if self.field else applied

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

    def move(self, by: int) -> None:
        self._common = (self._common + by) % len(COMMON)
        self.edit(Field(self._laid_out(list(COMMON)[self._common]), selected=True))

    def _laid_out(self, common: str) -> str:
        shape, _, layer = common.partition(" ")
        *window, inputs, outputs = syntax.shape(shape)
        if self._kernel.layout == "torch" and "depthwise" in layer:
            inputs, outputs = outputs, inputs
        return f"{Kernel.of(tuple(window), inputs, outputs, self._kernel.layout)} {layer}".strip()

    def submit(self) -> None:
        """Starts typing, or applies what was typed to the network."""
        if not self.field:
            self.edit(Field(self._text, selected=True))
            return
        self._apply(*self._read())
        self.cancel()

    def switch_layout(self) -> None:
        """The same layer, written the other way."""
        old = self._kernel
        other = "torch" if old.layout == "keras" else "keras"
        self._apply(Kernel.of(old.window, old.inputs, old.outputs, other), {})

    def switch_kind(self) -> None:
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

    def _apply(self, kernel: Kernel, layer: dict[str, str]) -> None:
        describe(self.session.scheme, kernel, **layer)
        if kernel != self._kernel:
            self.session.change(kernel=kernel.shape, layout=kernel.layout)
        self._stated = {kernel: " ".join(f"{key}={value}" for key, value in layer.items())}

    def draw(self, width: int, height: int) -> list[Line]:
        side = width if width < 64 else min(48, width // 2 - 1)
        top = self._shape_lines(max(1, side - 6))
        try:
            description = self.description()
        except InputError as error:
            return top + self.paragraph(self.error or str(error), width, "error")
        top += self.paragraph(description.labelled, side, "accent")
        facts = self._facts(description, side)
        uses = [
            use for text, use in COMMON.items() if self.field and self._laid_out(text) == self._text
        ]
        notes = self.error_lines(side)
        notes += [
            line for note in description.notes for line in self.paragraph(note, side, "warning")
        ]
        notes += self.paragraph("".join(uses), side, "dim")
        if side == width:
            return top + notes + facts if self.error else top + facts + notes
        fans = next(i for i, line in enumerate(facts) if line[0][0].startswith("scheme"))
        right = notes + facts[fans:] if self.error else facts[fans:] + notes
        return beside([(top + facts[:fans], side), (right, side)])

    def _shape_lines(self, width: int) -> list[Line]:
        """A long text takes a second line before it scrolls."""
        starts = range(0, min(2 * width, len(self._text) + 1), width)
        line = self.field.line(width * len(starts)) if self.field else [(self._text, "bold")]
        return [[("      " if x else "shape ", "dim"), *cut(line, x, x + width)] for x in starts]

    def _facts(self, description: Description, width: int) -> list[Line]:
        facts = description.facts()
        at = next(i for i, (label, _) in enumerate(facts) if label in ("mean", "std"))
        facts.insert(at, ("scheme", description.scheme.label))
        at = next(i for i, (label, _) in enumerate(facts) if label == "std")
        facts.insert(at + 1, ("measured", short(_measured_std(description), 4)))
        return [
            line
            for label, text in facts
            for line in self.paragraph(text, width, "", [(f"{label:9} ", "dim")])
        ]
