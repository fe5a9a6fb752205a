"""The screen for a training script: that of its model, at any of the steps that were traced."""

import math
from dataclasses import replace

import numpy as np
from textual.app import ComposeResult
from textual.containers import Vertical

from ...engine.results.followed import Followed
from ...engine.results.run import Figures, Run
from .. import keys
from ..charts.cells import Line
from ..charts.model import ModelCharts
from ..panes.pane import Pane
from ..panes.training import TrainingPane
from ..state.session import Session
from .model import ModelScreen


class ScriptScreen(ModelScreen, inherit_bindings=False):
    SCOPES = ("script", *ModelScreen.SCOPES)
    BINDINGS = keys.bindings(*SCOPES)

    def __init__(self, session: Session) -> None:
        result = session.comparison.report
        assert isinstance(result, Followed)
        self._result, self._history = result, result.history
        self._steps = [0, *self._history.snapshots]
        self._weights = {
            p["layer"]: p["name"]
            for p in sorted(result.parameters, key=lambda p: math.prod(p["shape"]))
        }
        """The largest parameter of each layer."""
        self._runs: dict[int, Run] = {}
        self._moments: dict[int, ModelCharts] = {}
        self._training = TrainingPane(session, 5, self._history)
        self._step = 0
        super().__init__(session)
        self.panes.append(self._training)
        self._on_top: Pane = self._training
        """Where the two pairs of charts take turns, the one that is shown."""
        self._go_to_finding()

    def compose_panes(self) -> ComposeResult:
        yield Vertical(self._training, *self.panes[:-1], id="panes")

    def arrange_panes(self) -> None:
        pairs = self._training, self._charts
        self._on_top = next((pair for pair in pairs if pair is self.current), self._on_top)
        for pair in pairs:
            pair.display = pair is self._on_top or not self.compact

    def action_finding(self, by: int) -> None:
        super().action_finding(by)
        self._go_to_finding()

    def _go_to_finding(self) -> None:
        """To the first snapshot at which the module's worst finding holds."""
        for finding in self.module.findings[:1]:
            self._step = next((x for x in self._steps if x >= (finding.step or 0)), self._steps[-1])

    def _run(self, step: int) -> Run:
        if step not in self._runs:
            run = self._history.snapshots[step] if step else self._result.runs[0]
            self._runs[step] = self._with_ratios(step, run)
        return self._runs[step]

    def forget_charts(self) -> None:
        self._moments.pop(0, None)

    def charts(self, rivals: dict[str, Figures]) -> ModelCharts:
        """Other starts are only held against the first step."""
        if (step := self._step) not in self._moments:
            check = replace(self._result, runs=(self._run(0),))
            later = {"now": self._run(step).figures, "start": self._run(0).figures}
            self._moments[step] = ModelCharts(check, later if step else None, rivals)
        return self._moments[step]

    def action_add(self) -> None:
        self._step = 0
        self.action_pane(self._charts.number)
        super().action_add()

    def _with_ratios(self, step: int, run: Run) -> Run:
        """A layer without weights has the ratio of the last that has some."""
        known, at = self._ratios(step), math.nan
        ratios = [at := known.get(self._weights.get(n), at) for n in range(run.depth + 1)]
        return replace(run, figures={**run.figures, "update_ratio": np.array(ratios)})

    def _ratios(self, step: int) -> dict[str | None, float]:
        at = self._history.position(step)
        return {name: float(x[at]) for name, x in self._history.update_ratio.items() if len(x)}

    def show(self) -> None:
        self._tree.run = self._details.run = self._run(self._step)
        self._details.ratios, self._details.step = self._ratios(self._step), self._step
        layers = range(self.session.view.layer, -1, -1)
        weights = (self._weights[n] for n in (*layers, *self._weights) if n in self._weights)
        self._training.step, self._training.parameter = self._step, next(weights, "")
        super().show()

    def charted_runs(self) -> list[Run]:
        return [self._run(self._step)]

    def status(self) -> Line:
        step = [("  step ", "dim"), (str(self._step), "bold"), (f" / {self._steps[-1]}", "dim")]
        return [*super().status(), *step]

    def action_time(self, by: int) -> None:
        at = self._steps.index(self._step) + by
        self._step = self._steps[min(max(at, 0), len(self._steps) - 1)]
        self.show()
