"""Each scheme's verdict and figures, and the selected one's findings."""

import math

from ...engine.numbers import short
from ...engine.results.findings import in_brief
from ...engine.results.run import Run
from ..charts.cells import Line, Span, fitted, window
from ..charts.lines import Series
from .pane import Pane

_MARKS = {"error": "✕", "warning": "!", "note": "·"}
_NUDGES = 16  # to a doubling, so that eight make √2


def verdict(series: Series) -> Span:
    run = series.run
    if series.awaited or not run.trials:
        return "running…", "dim"
    if not run.has("activation_std"):
        return "-", "dim"
    return run.verdict, {"stable": "good", "drifting": "warning"}.get(run.verdict, "error bold")


class ComparisonPane(Pane):
    scope = "comparison"
    heading = "5 Comparison"

    @property
    def hint(self) -> str:
        count = len(self._selected.run.findings)
        return f"i: {count} finding{'s' * (count > 1)}" if count else ""

    @property
    def _selected(self) -> Series:
        return self.session.series()[self.session.view.selected]

    def nudge(self, by: int) -> None:
        scheme = self.session.experiment.schemes[self.session.view.selected]
        steps = round(_NUDGES * math.log2(abs(scheme.gain))) + by if scheme.gain else 0
        gain = float(f"{2 ** min(steps / _NUDGES, 1000):.4g}")
        self.session.replace_selected(scheme.having(gain=math.copysign(gain, scheme.gain)))

    def draw(self, width: int, height: int) -> list[Line]:
        heading, *rows = self._table(width)
        lines = [heading] * (height > len(rows))
        lines += window(rows, self.session.view.selected, height - len(lines))
        findings = self.findings(width)
        if height - len(lines) > len(findings):
            lines.append([])
        room = height - len(lines)
        if 0 < room < len(findings):
            findings[room - 1] = fitted([*findings[room - 1], (" …", "dim")], width)
        return lines + findings[: max(0, room)]

    def findings(self, width: int) -> list[Line]:
        """The selected scheme's, in full."""
        session, series = self.session, self._selected
        run = series.run
        if error := session.selected_job and session.selected_job.error:
            return self.paragraph(error, width, "error")
        if series.awaited or not run.trials:
            predicted = (series.awaited or run).has("predicted_activation_std")
            theory = " The dotted lines are the theory's." * predicted
            return self.paragraph(f"Simulating.{theory}", width, "dim")
        lines: list[Line] = []
        for finding in in_brief(run.findings):
            mark = [(f"{_MARKS[finding.severity]} ", f"{finding.severity} bold")]
            first, *rest = self.paragraph(f"{finding.code}: {finding.message}", width, "", mark)
            code, _, message = first[1][0].partition(":")
            lines += [[*mark, (code, finding.severity), (f":{message}", "")], *rest]
        if not lines:
            lines = self.paragraph(f"No findings: both passes survive {run.scheme}.", width, "good")
        if session.view.theory and run.prediction_note:
            lines += self.paragraph(f"No theory: {run.prediction_note}.", width, "dim")
        return lines

    def _table(self, width: int) -> list[Line]:
        """Columns are dropped from the right until the rest fit."""
        session, layer, depth = self.session, self.session.view.layer, self.session.depth
        series = session.series()[: session.count]
        runs = [one.run for one in series]

        def column(title: str, texts: list[str], least: int = 0) -> tuple[int, list[Span]]:
            title, *texts = map(session.text, (title, *texts))
            styles = ("dim" if one.awaited else "" for one in series)
            cells = list(zip(texts, styles, strict=True))
            return max(least, len(title), *map(len, texts)), [(title, "dim"), *cells]

        def ends(figure: str, start: int, end: int) -> list[str]:
            return [f"{short(r.at(figure, start))} → {short(r.at(figure, end))}" for r in runs]

        longest, names = column("scheme", [run.scheme for run in runs])
        columns = [(min(longest, max(14, width // 2 - 12)), names)]
        columns.append((9, [("verdict", "dim"), *map(verdict, series)]))
        if any(run.failing_fraction is not None for run in runs):
            columns.append(column("seeds fail", [_failing(run) for run in runs]))
        columns.append(column(f"activation 1 → {depth}", ends("activation_std", 1, depth), 19))
        columns.append(column(f"gradient {depth} → 0", ends("gradient_std", depth, 0), 19))
        at_cursor = []
        for figure in session.view.figures:
            values = [short(run.at(figure, layer), 4) for run in runs]
            title = (
                figure.removesuffix("_std").removesuffix("_fraction").replace("activation", "act.")
            )
            title = title.replace("gradient", "grad.").replace("_", " ")
            at_cursor.append(column(f"{title} @{layer:<{len(str(depth))}}", values, 10))
        columns[-2:-2] = at_cursor
        changes = [f"{_signed(r.activation_decades)} / {_signed(r.gradient_decades)}" for r in runs]
        columns.append(column("decades", changes))

        lines: list[Line] = [[("   ", "")]]
        lines += [[("▸ " if one.selected else "  ", "accent"), *one.badge] for one in series]
        used = 3
        for index, (size, cells) in enumerate(columns):
            gap = 2 if index else 1
            if (used := used + gap + size) > width and index > 1:
                break
            for line, (text, style), one in zip(lines, cells, [None, *series], strict=True):
                bold = " bold" if one and one.selected and not index else ""
                line += [(" " * gap, ""), *fitted([(text, style + bold)], size)]
        return lines


def _failing(run: Run) -> str:
    share = run.failing_fraction
    return "-" if share is None else f"{round(share * run.trials)} of {run.trials}"


def _signed(decades: float) -> str:
    return "-" if math.isnan(decades) else f"{decades:+z.1f}"
