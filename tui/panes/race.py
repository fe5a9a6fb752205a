"""The panes of a race: the spiral's planes, the curves, and the outcomes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from textual.app import ComposeResult

from ...engine.numbers import percent, short
from ...engine.results.race import TITLES, Attempt, Points, Training
from ...engine.training.rules import Rates
from ..charts.cells import Line, Span
from ..charts.lines import ChartedRun
from ..charts.losses import loss_chart, ratio_chart
from ..charts.planes import plane_of, planes
from ..state.racing import Lane
from ..state.session import Session
from ..widgets.table import Column, SchemeTable
from ..widgets.text import Drawing, Page
from ..wording import in_keys
from .chart import ChartPair
from .findings import verdict
from .pane import Pane, Scroller

if TYPE_CHECKING:
    from ..app import Explorer

Entries = Sequence[tuple[ChartedRun, Lane]]

_OUTCOMES = {"trains": "good bold", "slow": "warning bold"}
_REDRAWS = 50  # in the course of an attempt, since each takes time from the training


def entries(session: Session, lanes: Sequence[Lane]) -> Entries:
    """A finished lane brings its own run, which had the race's batch and float format."""
    return [
        (replace(series, run=lane.race.runs[lane.index] if lane.race else series.run), lane)
        for series, lane in zip(session.series(), lanes, strict=False)
    ]


def _best(lane: Lane, optimizer: str | None) -> Attempt | None:
    """Until there are accuracies, the one with the lowest loss."""
    if lane.training:
        return lane.training.best(optimizer)
    attempts = (attempt for attempt in lane.attempts if optimizer in (None, attempt.optimizer))
    return min(attempts, key=lambda a: (a.diverged, a.final_loss or 0), default=None)


class PlanesPane(Pane):
    NAME = "planes"
    entries: Entries = ()

    def __init__(self, session: Session, number: int, points: Points) -> None:
        super().__init__(session, number, "The class that each network gives each place")
        self._points, self._drawing = points, Drawing(self._lines)

    def compose(self) -> ComposeResult:
        yield self._drawing

    def show(self) -> None:
        self.entitle(self.title())
        self._drawing.show()

    def _lines(self, width: int, height: int) -> list[Line]:
        drawn = [
            plane_of([*one.badge, (self.session.text(one.run.scheme), "")], _best(lane, None))
            for one, lane in self.entries
        ]
        ascii = self.session.view.ascii
        tints = not (ascii or cast("Explorer", self.app).few_colours)
        return planes(self._points, drawn, width, height, tints=tints, ascii=ascii)


class CurvesPane(ChartPair):
    """The loss under each optimizer and, on the spiral, the update ratios."""

    entries: Entries = ()

    def __init__(
        self, session: Session, number: int, rates: Rates, steps: int, ratios: bool
    ) -> None:
        self._charts: list[str | None] = [*rates, None] if ratios else [*rates]
        super().__init__(session, number, [Drawing(partial(self._lines, x)) for x in self._charts])
        self._rates, self._steps = rates, steps
        self._choice = 0
        """0 for each scheme's best rate, and else a rate's place from 1."""
        self._built: dict[str | None, tuple[object, list[Line]]] = {}

    def turn(self, by: int) -> None:
        self._choice = (self._choice + by) % (1 + max(map(len, self._rates.values())))

    def _rate(self, optimizer: str | None) -> float | None:
        rates = self._rates.get(optimizer or "", ())
        chosen = self._choice or len(rates) == 1
        return rates[min(self._choice, len(rates)) - 1] if rates and chosen else None

    def chart_title(self, side: int) -> str:
        if not (optimizer := self._charts[side]):
            return "Update ratio by layer"
        rate = self._rate(optimizer)
        at = f"{rate:g}" if rate else "best rate"
        return f"Loss by step · {TITLES.get(optimizer, optimizer)} at {at}"

    def _lines(self, optimizer: str | None, width: int, height: int) -> list[Line]:
        rate, curves = self._rate(optimizer), []
        for series, lane in self.entries:
            at_rate = (a for a in lane.attempts if (a.optimizer, a.lr) == (optimizer, rate))
            if attempt := next(at_rate, None) if rate else _best(lane, optimizer):
                curves.append((replace(series, awaited=None), attempt))
        reached = [
            (s, a.lr, a.diverged, len(a.losses) * _REDRAWS // self._steps) for s, a in curves
        ]
        key = reached, width, height
        if optimizer not in self._built or self._built[optimizer][0] != key:
            chart = (
                partial(loss_chart, curves, self._steps)
                if optimizer
                else partial(ratio_chart, curves)
            )
            self._built[optimizer] = key, chart(width, height, ascii=self.session.view.ascii)
        return self._built[optimizer][1]


class OutcomesPane(Pane):
    NAME = "comparison"
    entries: Entries = ()

    def __init__(self, session: Session, number: int, rates: Rates) -> None:
        super().__init__(session, number, "Outcomes")
        self._optimizers = list(rates)
        self._table, self._text = SchemeTable(session), Page()

    def compose(self) -> ComposeResult:
        yield self._table
        yield Scroller(self._text)

    def show(self) -> None:
        session, lanes = self.session, [lane for _, lane in self.entries]
        columns: list[Column] = [("outcome  ", [_outcome(lane) for lane in lanes])]
        columns.append(("at step 0", [[verdict(series)] for series, _ in self.entries]))
        for optimizer in self._optimizers:
            cells = [_accuracy(lane, optimizer) for lane in lanes]
            columns.append((f"{TITLES.get(optimizer, optimizer)} accuracy", cells))
        columns.append(("best rate", [_best_rate(lane) for lane in lanes]))
        self._table.show([series for series, _ in self.entries], columns, self.size.width)
        self._text.show([[span] for span in _explanation(lanes[session.view.selected])])
        self.entitle(self.title())

    def on_resize(self) -> None:
        self.show()


def _outcome(lane: Lane) -> Line:
    if lane.training:
        return [(lane.training.outcome, _OUTCOMES.get(lane.training.outcome, "error bold"))]
    return [("-" if lane.error else "training…" if lane.attempts else "waiting…", "dim")]


def _accuracy(lane: Lane, optimizer: str) -> Line:
    """While it runs, its loss."""
    best = _best(lane, optimizer)
    if best is None or best.diverged:
        return [("diverged".rjust(12) if best else "", "dim")]
    if best.accuracy is None:
        return [(f"loss {best.final_loss or 0:.2g}"[:12].rjust(12), "dim")]
    return [(percent(best.accuracy).rjust(12), "")]


def _best_rate(lane: Lane) -> Line:
    learns = lane.training and lane.training.outcome != "fails"
    return [(lane.training.best().title if lane.training and learns else "-", "")]


def _by_rate(training: Training, optimizer: str) -> str:
    results = (
        f"{'diverged' if a.diverged else percent(a.accuracy)} at {a.lr:g}"
        for a in training.attempts
        if a.optimizer == optimizer
    )
    return f"{TITLES.get(optimizer, optimizer)}: {', '.join(results)}."


def _explanation(lane: Lane) -> list[Span]:
    if not (lane.race and lane.training):
        about = "Each scheme trains from its own start on the same batches."
        return [(lane.error, "error") if lane.error else (about, "dim")]
    race, training = lane.race, lane.training
    spans = [(in_keys(training.account or training.message), "")]
    if training.account and training.outcome != "trains":
        spans.append(("Press t to look for a start that trains.", ""))
    if race.low_bar:
        spans.append(("The baseline is near chance, so compare the accuracies.", "accent"))
    return [
        *spans,
        *((_by_rate(training, optimizer), "dim") for optimizer in race.optimizers),
        (
            f"Chance is {percent(race.chance)}, and the baseline is "
            f"{percent(race.baseline_accuracy)}. At step 0, two inputs end with a cosine of "
            f"{short(training.input_cosine)}, and the Jacobian has a rank of "
            f"{short(training.jacobian_rank)}.",
            "dim",
        ),
    ]
