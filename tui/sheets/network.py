"""The form for every option of the experiment. Each change applies at once."""

from ...engine.errors import InputError
from ...engine.experiments.options import OPTIONS, Option
from ..charts.cells import Line, beside, fitted
from ..field import Field
from ..session import Session
from .sheet import Sheet

_FIRST = ("depth", "activation", "width", "batch", "loss", "trials", "seed")
_LADDERS: dict[str, tuple[float, ...]] = {
    "depth": (1, 2, 5, 10, 20, 30, 50, 100, 200, 400, 1000, 2000, 5000, 10000),
    "trials": (1, 8, 32, 100, 300, 1000),
    "dropout": (0, 0.1, 0.2, 0.3, 0.5),
    "input_scale": (0.01, 0.028, 0.1, 0.5, 1, 2, 10, 100),
    **dict.fromkeys(("width", "batch", "heads", "tokens"), tuple(2**k for k in range(14))),
}
_COLUMN = 25


class NetworkSheet(Sheet):
    scope = "network"
    heading = "Network"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._name = _FIRST[0]

    @property
    def _values(self) -> dict[str, str]:
        """The options that apply to this network, the most used first."""
        experiment = self.session.experiment
        texts = {"input": ""} | experiment.texts() | {"width": str(experiment.network.width)}
        return {name: texts[name] for name in (*_FIRST, *OPTIONS) if name in texts}

    @property
    def _option(self) -> Option:
        return OPTIONS[self._name]

    def move(self, by: int) -> None:
        if self.field:
            self.submit()
        names = list(self._values)
        self._name, self.error = names[(names.index(self._name) + by) % len(names)], ""

    def turn(self, by: int) -> None:
        """The next choice, or the next usual number."""
        text, choices = self._values[self._name], self._option.choices
        if choices:
            at = choices.index(text.partition(":")[0])
            self._set(choices[(at + by) % len(choices)])
        elif self._name.endswith("seed"):
            self._set(max(0, int(text) + by))
        elif self._name in _LADDERS:
            beyond = [v for v in _LADDERS[self._name][::by] if (v - float(text)) * by > 0]
            self._set(beyond[0] if beyond else text)
        else:
            raise InputError(f"press Enter to type the {self._name}")

    def type(self, start: str) -> None:
        self.edit(Field(start))

    def submit(self) -> None:
        """Starts typing, or applies what was typed. An empty field puts the default back."""
        if self.field:
            self._set(self.field.text.strip() or None)
            self.field = None
        else:
            self.edit(Field(self._values[self._name], selected=True))

    def cancel(self) -> None:
        self.closed, self.field, self.error = not self.field, None, ""

    def _set(self, value: object) -> None:
        self.error, kernel = "", self.session.experiment.network.kernel
        if self._name == "width" and value is not None:
            # A convolution keeps its window, and a first layer its own number of inputs.
            width = self._option.read(value, "width")
            inputs = width if kernel.inputs == kernel.outputs else kernel.inputs
            self.session.change(kernel=kernel.with_channels(inputs, width).shape)
        else:
            self.session.change(**{self._name: value})

    def lines(self, width: int) -> list[Line]:
        across = max(1, min(4, (width + 1) // (_COLUMN + 1)))
        each = min(36, (width + 1) // across - 1)
        cells = [self._cell(name, text, each) for name, text in self._values.items()]
        rows = -(-len(cells) // across)
        table = beside([(cells[at : at + rows], each) for at in range(0, len(cells), rows)], gap=1)
        advice = self.error_lines(width) or self.paragraph(self._option.help, width, "dim")
        return [*table, *advice, *[[]] * (2 - len(advice))]

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        at = next((y for y, line in enumerate(lines) if any("▸" in text for text, _ in line)), 0)
        return lines[max(0, min(at, len(lines) - height)) :]

    def _cell(self, name: str, text: str, width: int) -> Line:
        label, value = f"{name.replace('_', ' '):14}", self.session.text(text) or "-"
        if name != self._name:
            return [(f"  {label}", "dim"), (value, "")]
        shown = self.field.line(width - 16) if self.field else [(value, "accent reverse")]
        return fitted([(f"▸ {label}", "accent bold"), *shown], width)
