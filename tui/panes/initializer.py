"""The catalogue of schemes. The highlighted one is previewed on the charts."""

from ...engine.errors import InputError
from ...engine.notation.syntax import fold, spell
from ...engine.schemes.catalogue import FRAMEWORKS, PRESETS
from ...engine.schemes.notes import NOTES
from ...engine.schemes.scheme import Scheme, starting_points
from ..charts.cells import Line, beside, fitted, window
from ..charts.lines import PREVIEW
from ..field import Field
from ..session import Session
from .comparison import verdict
from .pane import Pane

_LIST_WIDTH = 28


def _family(scheme: Scheme) -> str:
    return NOTES["naive-small"][0] if scheme.name in PRESETS else scheme.entry.family


def arguments_of(scheme: Scheme) -> str:
    """Every argument with its value, as it would be typed."""
    given = {key: value for key, value in scheme.arguments.items() if value is not None}
    return spell("", given)[1:].replace(",", ", ")


def editable(scheme: Scheme) -> Field:
    """Ready for one more argument."""
    return Field(spell(scheme.name, dict(scheme.given)) + ("" if scheme.given else ":"))


class InitializerPane(Pane):
    scope = "initializer"
    heading = "1 Initializer"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._frameworks = list(FRAMEWORKS)
        self._filter, self._filtering = "", False
        self._index = 0
        self._typed: Scheme | None = None
        self._has_focus = False
        self._list()

    @property
    def highlighted(self) -> Scheme | None:
        return self._typed or (self._schemes[self._index] if self._schemes else None)

    def focused(self, has_focus: bool) -> None:
        self._has_focus = has_focus
        super().focused(has_focus)
        self._preview()

    def move(self, by: int) -> None:
        if self._filtering or not self.field:
            self._index = (self._index + by) % max(1, len(self._schemes))
            self._preview()

    def switch_framework(self) -> None:
        self._frameworks.append(self._frameworks.pop(0))
        self._list()
        self._preview()

    def filter(self) -> None:
        self.field, self._filtering = Field(self._filter, selected=True), True

    def edit_arguments(self) -> None:
        if self.highlighted:
            self.field = editable(self.highlighted)

    def edit(self, field: Field) -> None:
        super().edit(field)
        if self._filtering:
            self._filter = field.text
            self._list()
        else:
            self._typed = Scheme.parse(field.text.rstrip(":,"))
        self._preview()

    def submit(self) -> None:
        """Ends the filtering, or adds the scheme to the comparison."""
        if self.field and not self._filtering:
            self._typed = Scheme.parse(self.field.text.rstrip(":,"))
        if self.highlighted and not self._filtering:
            self.session.add(self.highlighted)
            self._schemes[self._index] = self.highlighted
        self.field, self._filtering, self._typed = None, False, None

    def cancel(self) -> None:
        if self._filter and (self._filtering or not self.field):
            self._filter = ""
            self._list()
        super().cancel()
        self._filtering, self._typed = False, None
        self._preview()

    def _list(self) -> None:
        """A filter looks through every framework, the current one first."""
        frameworks = self._frameworks if self._filter else self._frameworks[:1]
        schemes = [s for name in frameworks for s in starting_points(name)]
        schemes += map(Scheme.parse, PRESETS)
        words = [fold(word) for word in self._filter.split()]
        named = [s for s in schemes if all(word in fold(s.name) for word in words)]
        related = [
            s for s in schemes if all(word in fold(_family(s) + s.entry.topic) for word in words)
        ]
        found = named or related
        families = list(dict.fromkeys(map(_family, found)))
        self._schemes = sorted(found, key=lambda scheme: families.index(_family(scheme)))
        self._index = 0

    def _preview(self) -> None:
        self.error = ""
        try:
            self.session.preview(self.highlighted if self._has_focus else None)
        except InputError as error:
            self.error = str(error)

    def draw(self, width: int, height: int) -> list[Line]:
        if width >= 2 * _LIST_WIDTH:
            rest = min(80, width - _LIST_WIDTH - 2)
            blocks = (
                (self._catalogue(_LIST_WIDTH, height), _LIST_WIDTH),
                (self._details(rest), rest),
            )
            return beside(blocks)
        rows = height - min(13, height // 2)
        catalogue = (self._catalogue(width, rows) + [[]] * rows)[:rows]
        return [*catalogue, [("─" * width, "frame")], *self._details(width)]

    def _catalogue(self, width: int, height: int) -> list[Line]:
        if self.field and self._filtering:
            top = [("/", "accent"), *self.field.line(width - 1)]
        elif self._filter:
            top = [("/", "accent"), (self._filter, "bold")]
        else:
            current = self._frameworks[0]
            top = [
                (f"[{n}]", "accent bold") if n == current else (f" {n} ", "dim") for n in FRAMEWORKS
            ]
        lines: list[Line] = []
        at, family = 0, ""
        for index, scheme in enumerate(self._schemes):
            if family != _family(scheme):
                lines.append([(family := _family(scheme), "dim")])
            if index == self._index:
                at, style = len(lines), "accent reverse" if self._has_focus else "bold"
                lines.append(fitted([(f"▸ {scheme.name} ", style)], width))
            else:
                lines.append([(f"  {scheme.name}", "")])
        return [top, *window(lines or [[("nothing matches", "dim")]], at, height - 1)]

    def _details(self, width: int) -> list[Line]:
        scheme = self.highlighted
        if scheme is None:
            return []
        last = self.session.series()[-1]
        name: Line = [(scheme.label, "bold")]
        if last.slot == PREVIEW:
            name = [*last.badge, (" ", ""), *name, ("  ", ""), verdict(last)]
        editing = self.field and not self._filtering
        return [
            self.field.line(width) if self.field and editing else name,
            *self.error_lines(width),
            *self.paragraph(arguments_of(scheme) * bool(editing), width, "accent"),
            *self.paragraph(scheme.formula, width),
            *self.paragraph(scheme.note, width, "dim"),
            *self.paragraph(arguments_of(scheme) * (not editing), width, "accent"),
        ]
