"""One module of a model: its findings, its parameters beside their peers, and its histograms."""

import math
from typing import Any

from textual.app import ComposeResult

from ...engine.numbers import counted, dimensions, short
from ...engine.results.histogram import TENSORS
from ..charts.bars import apart, bars
from ..charts.cells import Line, beside, spread
from ..state.outline import Module
from ..state.session import Session
from ..widgets.text import Drawing, Page
from .findings import paragraphs
from .pane import Pane, Scroller

_MOST_PARAMETERS = 12
_NARROWEST = 16
_GAP = 3
_ROOM_FOR_BOTH = 16  # rows, for the summary and the histograms of the last layer
_UNLIKE = 3  # times its peers' std, from which a parameter's stands out
_VERBS = {"constant": "set", "loaded": "loaded", "trained": "trained", "unwritten": "allocated"}


class DetailsPane(Pane):
    def __init__(self, session: Session, number: int, module: Module, summary: list[Line]) -> None:
        """`summary` is what it says of the whole model."""
        super().__init__(session, number)
        self._summary = summary
        self.module, self.run = module, session.series()[0].run
        self.step, self.ratios = 0, dict[str | None, float]()
        """For a script, the step that `run` is of, and each parameter's update ratio there."""
        self._text, self._histograms = Page(), Drawing(self._histogram_lines)

    def compose(self) -> ComposeResult:
        self._histograms.set_class(not self.run.histograms, "-absent")
        yield Scroller(self._text)
        yield self._histograms

    def show(self) -> None:
        module = self.module
        self.heading = ("module " if module.path.isdigit() else "") + (module.path or module.label)
        details = module.kind, f"step {self.step}" if self.ratios else ""
        self.entitle(self.title("".join(f" · {detail}" for detail in details if detail)))
        findings = module.findings or [f for m in module.walk() for f in m.findings]
        self._text.show(paragraphs(findings) + (self._facts() if module.parent else self._summary))
        self._histograms.display = bool(module.parent) or self.size.height > _ROOM_FOR_BOTH
        self._histograms.show()

    def on_resize(self) -> None:
        self.show()

    def _facts(self) -> list[Line]:
        module = self.module
        inside = [module] if module.parameters else module.walk()
        parameters = list({p["name"]: p for m in inside for p in m.parameters}.values())
        rows = list(map(self._parameter, parameters[:_MOST_PARAMETERS]))
        if (hidden := len(parameters) - _MOST_PARAMETERS) > 0:
            rows.append([(f"and {counted(hidden, 'more parameter')}", "dim")])
        return rows + self._figures() if module.parameters else self._figures() + rows

    def _figures(self) -> list[Line]:
        if (layer := self.module.last_layer) is None:
            return []
        text = f"std {short(self.run.at('activation_std', layer))}"
        if not math.isnan(gradient := self.run.at("gradient_std", layer)):
            text += f" · gradient {short(gradient)}"
        for share in ("dead", "saturated"):
            if (fraction := self.run.at(f"{share}_fraction", layer)) >= 0.005:
                text += f" · {fraction:.0%} {share}"
        shape = f"{dimensions(self.run.shapes[layer], '×')} " if self.run.shapes else ""
        return [[("output ", "bold"), (shape, "dim"), (text, "")]]

    def _parameter(self, row: dict[str, Any]) -> Line:
        name = row["name"].removeprefix(f"{self.module.path}.")
        line = [(f"{name} ", "bold"), (f"{dimensions(row['shape'], '×')} ", "dim")]
        if not math.isnan(ratio := self.ratios.get(row["name"], math.nan)):
            line.append(
                (f"update ratio {short(ratio)} · " + ("began with " if self.step else ""), "")
            )
        constant = row["std"] == 0 and row["mean"] is not None
        line.append((f"all {row['mean']:.3g}" if constant else f"std {short(row['std'])}", ""))
        if (peers := row.get("peers")) and peers["std"] and row["std"] is not None:
            ratio = row["std"] / peers["std"]
            times = f"{ratio:,.0f}" if 10 <= ratio < 1e6 else short(ratio, 2)
            text = f", {times}× its {peers['count']} peers' {short(peers['std'])}"
            line.append((text, "" if 1 / _UNLIKE < ratio < _UNLIKE else "warning bold"))
        if row["consistent_with"] and not constant:
            line.append((f" · like {row['consistent_with'][0]}", "dim"))
        if row.get("initialized_at"):
            verb = _VERBS.get(row.get("origin") or "", "drawn")
            line += [(f" · {verb} at ", "dim"), (str(row["initialized_at"]), "accent")]
        return line

    def _histogram_lines(self, width: int, height: int) -> list[Line]:
        """As many tensors as fit, from the chosen one on."""
        if not self.run.histograms:
            return [[("The histograms were not saved (see --histograms).", "dim")]]
        layer, first = self.module.last_layer, TENSORS.index(self.session.view.tensor)
        found = [
            (tensor, histogram)
            for tensor in TENSORS[first:] + TENSORS[:first]
            if layer is not None and (histogram := self.run.histograms.get((tensor, layer)))
        ][: max(1, (width + _GAP) // (_NARROWEST + _GAP))]
        each = min(48, (width + _GAP) // max(1, len(found)) - _GAP)
        blocks = []
        for tensor, histogram in found:
            name = [("output" if tensor == "activation" else tensor, "bold")]
            heading = spread(name, [(apart(histogram), "dim")], each)
            blocks.append(([heading, *bars(histogram, each, height - 1, "series0")], each))
        return beside(blocks, _GAP)
