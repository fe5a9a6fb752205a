"""The whole screen as a state machine: keys go in, and boxes of lines come out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from ..engine.errors import InputError
from ..engine.results.tuning import Tuning
from . import chrome, keys, layout
from .charts.cells import Line, fitted, wrapped
from .commands import Commands
from .layout import NUMBERS, Box
from .panes.chart import ChartPane
from .panes.comparison import ComparisonPane
from .panes.histogram import HistogramPane
from .panes.initializer import InitializerPane
from .panes.kernel import KernelPane
from .panes.pane import Pane
from .session import Session
from .sheets import texts
from .sheets.help import help_sheet
from .sheets.sheet import Sheet


class Host(Protocol):
    def quit(self) -> None: ...

    def copy_to_clipboard(self, text: str) -> None: ...


class Desk:
    session: Session
    host: Host
    commands: Commands
    initializer: InitializerPane
    kernel: KernelPane
    charts: tuple[ChartPane, ChartPane]
    histogram: HistogramPane
    comparison: ComparisonPane

    def __init__(self, session: Session, host: Host) -> None:
        self.session, self.host = session, host
        self.initializer, self.kernel = InitializerPane(session), KernelPane(session)
        self.charts = ChartPane(session, 0), ChartPane(session, 1)
        self.histogram, self.comparison = HistogramPane(session), ComparisonPane(session)
        panes = self.initializer, self.kernel, *self.charts, self.histogram, self.comparison
        self._panes: dict[str, Pane] = dict(zip(NUMBERS, panes, strict=True))
        self.commands = Commands(self)
        self.sheet: Sheet | None = None
        self._focus, self._slot, self._zoomed = 3, 4, False
        self._message = "", ""
        self._boxes: dict[str, Box] = {}
        self._numbers = (1, 2, 3, 4, 5) if session.editable else (3, 4, 5)
        self._noted: tuple[str, ...] = ()
        self._announce_notes()
        if isinstance(report := session.comparison.report, Tuning):
            self.sheet = texts.tuned(session, report)

    @property
    def target(self) -> Pane:
        """What the keys go to."""
        return self.sheet or next(p for n, p in self._panes.items() if NUMBERS[n] == self._focus)

    @property
    def actions(self) -> list[keys.Action]:
        """Those that apply now."""
        if self.target.field:
            return keys.in_scopes("field")
        everywhere = [s for s in keys.EVERYWHERE if self.session.editable or s != keys.EDIT]
        return keys.in_scopes(self.target.scope, *(() if self.sheet else everywhere))

    @property
    def animated(self) -> bool:
        """Whether the screen changes without a key."""
        working = self.commands.tuning or not all(job.done for job in self.session.jobs)
        return bool(working) or self.session.view.playing

    def press(self, key: str) -> None:
        """`key` is the character if there is a printable one, else Textual's name for the key."""
        self._message, target = ("", ""), self.target
        with self._guarded():
            if target.field and (edited := target.field.pressed(key)):
                target.edit(edited)
            elif action := next((a for a in self.actions if key in a.keys), None):
                action.run(self, action.keys[key])

    def paste(self, text: str) -> None:
        with self._guarded():
            if field := self.target.field:
                self.target.edit(field.inserted(text))

    def click(self, x: int, y: int) -> None:
        for name, box in self._boxes.items() if not self.sheet else ():
            if box.holds(x, y):
                self.focus(NUMBERS[name])
                if isinstance(pane := self._panes[name], ChartPane):
                    pane.click(x - box.x - 2)

    def tick(self) -> None:
        """A tenth of a second has passed."""
        session = self.session
        if session.view.playing:
            layer = session.view.layer + max(1, session.depth // 100)
            session.look(layer=layer, playing=layer < session.depth)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Bad input is told where it was typed."""
        try:
            yield
        except InputError as error:
            if self.target.field or self.sheet is self.commands.form:
                self.target.error = str(error)
            else:
                self.say(str(error), "error bold")
        if self.sheet and self.sheet.closed:
            self.sheet = None
        self._announce_notes()

    def _announce_notes(self) -> None:
        notes = self.session.comparison.notes
        if notes and notes != self._noted:
            self.say(" ".join(notes))
        self._noted = notes

    def say(self, message: str, style: str = "accent") -> None:
        """Shown in place of the footer until the next key."""
        self._message = self.session.text(message), style

    def go(self, layer: int) -> None:
        self.session.look(layer=layer, playing=False)

    def step(self, by: int) -> None:
        self.go(self.session.view.layer + by)

    def jump(self, by: int) -> None:
        self.step(by * max(1, round(self.session.depth / 10)))

    def play(self) -> None:
        view = self.session.view
        rewound = 0 if view.layer == self.session.depth else view.layer
        self.session.look(playing=not view.playing, layer=rewound)

    def toggle(self, setting: str) -> None:
        self.session.look(**{setting: not getattr(self.session.view, setting)})

    def cycle_histogram(self) -> None:
        self.histogram.cycle()
        self._slot = 4
        if self._focus != 3:
            self.focus(4)

    def focus(self, number: int) -> None:
        if number in self._numbers and number != self._focus:
            self.target.focused(False)
            self._focus = number
            self._slot = number if number in (1, 2) else 4
            self.target.focused(True)

    def focus_next(self, by: int) -> None:
        self.focus(self._numbers[(self._numbers.index(self._focus) + by) % len(self._numbers)])

    def zoom(self) -> None:
        self._zoomed = not self._zoomed

    def back(self) -> None:
        """Undoes one level: tuning, then the zoom, then the focus."""
        self.session.look(playing=False)
        if self.commands.tuning:
            self.commands.stop_tuning()
        elif self._zoomed:
            self._zoomed = False
        else:
            self.focus(3)

    def help(self) -> None:
        scopes = [action.scope for action in self.actions]
        scopes += ["initializer", "kernel"] * self.session.editable
        groups = (
            (scope.capitalize(), [action for action in keys.in_scopes(scope) if action.help])
            for scope in dict.fromkeys(scopes)
        )
        self.sheet = help_sheet(self.session, groups)

    def draw(self, width: int, height: int) -> list[tuple[Box, list[Line]]]:
        """The visible parts, from the back to the front."""
        with self._guarded():
            self.commands.collect_tuning()
        session = self.session
        parts = [(Box(0, 0, width, 1), [self._header(width)])]
        message, style = self._message
        footer = [chrome.footer(self._footer_actions(), width)]
        if message:
            footer = wrapped(message, width - 1, style, [(" ", "")])[: max(1, height // 3)]
        bottom = height - len(footer)
        self._boxes = layout.arrange(
            width,
            bottom + 1,
            focus=self._focus,
            slot=self._slot,
            zoomed=self._zoomed,
            schemes=session.count,
            editable=session.editable,
        )
        for name, box in self._boxes.items():
            pane, focused = self._panes[name], NUMBERS[name] == self._focus and not self.sheet
            lines = pane.draw(*chrome.inside(box))
            parts.append((box, chrome.framed(lines, pane.title, pane.hint, box, focused)))

        if sheet := self.sheet:
            rows = max(0, min(len(sheet.lines(width)), bottom - 2))
            lines = sheet.draw(width, rows)[:rows]
            lines.insert(0, chrome.rule(sheet.title, sheet.hint, width, focused=True))
            parts.append((Box(0, bottom - rows - 1, width, rows + 1), lines))
        return [*parts, (Box(0, bottom, width, len(footer)), footer)]

    def _footer_actions(self) -> list[keys.Action]:
        """Without those whose key a pane has taken for itself."""
        owners = {key: action for action in reversed(self.actions) for key in action.keys}
        return [action for action in self.actions if owners[next(iter(action.keys))] is action]

    def _header(self, width: int) -> Line:
        session, status = self.session, []
        jobs, tuning, layer = session.jobs, self.commands.tuning, session.view.layer
        if tuning:
            status = chrome.progress("tuning", tuning.share)
        elif any(job.slow for job in jobs):
            status = chrome.progress("", sum(1 if j.done else j.share for j in jobs) / len(jobs))
        if names := session.series()[0].run.names:
            status = [
                *fitted(
                    [(session.text(names[layer]), "accent")], min(width // 3, len(names[layer]))
                ),
                ("  ", ""),
            ]
        playing = "▶ " if session.view.playing else ""
        status += [(f"{playing}layer ", "dim"), (f"{layer:>{len(str(session.depth))}}", "bold")]
        status += [(f" / {session.depth}", "dim")]
        summary = session.text(session.summary)
        return chrome.header(summary, status, width)
