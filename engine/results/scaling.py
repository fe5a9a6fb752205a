"""What `scale` returns: each layer's figures by width, their slopes, and the layers at fault."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any, ClassVar, NamedTuple, Self

from ..errors import printable, quoted
from ..names import starred
from .findings import Finding, no_error
from .formats import Loadable, restored, typed
from .shown import Charted

FIGURES = {
    "size": "Size at the start",
    "update": "Update",
    "own_update": "Own update",
    "final_size": "Size after the last step",
}
"""Their titles. A layer has `size_slope` and `sizes`, and so on."""
JUDGED = ("size", "update", "own_update")


@dataclass(frozen=True)
class LayerScaling:
    name: str
    role: str
    """The name without the number of its block."""
    kind: str
    """input, hidden, head, norm, attention or output."""
    step: int | None
    """The one at which its updates were taken: the first that moved it."""
    figures: Mapping[str, tuple[float | None, ...]]
    """A value for each width."""
    slopes: Mapping[str, float | None]
    fault: str | None = None
    """The rule that it breaks itself."""

    def to_dict(self) -> dict[str, Any]:
        return (
            {key: getattr(self, key) for key in ("name", "role", "kind", "fault", "step")}
            | {f"{key}_slope": self.slopes[key] for key in FIGURES}
            | {f"{key}s": list(self.figures[key]) for key in FIGURES}
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        columns = {
            "figures": {key: stored[f"{key}s"] for key in FIGURES},
            "slopes": {key: stored[f"{key}_slope"] for key in FIGURES},
        }
        return restored(cls, {**stored, **columns})


@dataclass(frozen=True)
class WidthFinding(Finding):
    """A finding of `scale`. Its `layer` is a position in the list of layers, from 0."""

    rule: str = ""
    power: float | None = None
    """The power of the width by which the layer is off."""

    def to_dict(self, named: bool = True) -> dict[str, Any]:
        return super().to_dict(named) | {"rule": self.rule, "power": self.power}


class Fold(NamedTuple):
    """The layers that play one role in like blocks, and share a verdict."""

    layers: tuple[LayerScaling, ...]

    @property
    def title(self) -> str:
        """`h.*.mlp.fc1 ×12`, with a star for each number that differs."""
        first, *rest = names = [layer.name for layer in self.layers]
        shared = starred(names)
        shared = f"{first} … {rest[-1]}" if shared == "*" else shared
        return printable(f"{shared} ×{len(names)}" if rest else first)

    @property
    def fault(self) -> str | None:
        return self.layers[0].fault

    @property
    def remark(self) -> str:
        return f"✕ {printable(self.fault.replace('_', ' '))}" if self.fault else ""

    def growth(self, key: str) -> list[float]:
        """A figure at each width over that at the narrowest, as the layers' geometric mean."""
        whole = [row for layer in self.layers if all(row := layer.figures[key])]
        logs = [fmean(math.log(abs(value or 1)) for value in at) for at in zip(*whole, strict=True)]
        return [math.exp(min(log - logs[0], 700)) for log in logs]

    def slope(self, key: str) -> float | None:
        slopes = [slope for layer in self.layers if (slope := layer.slopes[key]) is not None]
        return fmean(slopes) if slopes else None

    def signed(self, key: str) -> str:
        slope = self.slope(key)
        return "-" if slope is None else f"{round(slope, 2) + 0.0:+.2f}"


@dataclass(frozen=True, eq=False, repr=False)
class CoordinateCheck(Loadable, Charted):
    command: ClassVar[str] = "scale"

    experiment: dict[str, Any]
    summary: str
    """The settings in one line."""
    widths: tuple[int, ...]
    layers: tuple[LayerScaling, ...]
    findings: tuple[WidthFinding, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        summary = printable(typed(stored["summary"], str))
        result = restored(cls, stored, stored=stored, summary=summary)
        lengths = {len(values) for layer in result.layers for values in layer.figures.values()}
        rising = all(narrow < wide for narrow, wide in pairwise((0, *result.widths)))
        if not (rising and lengths == {len(result.widths)} and len(result.widths) > 1):
            raise ValueError("the figures do not fit the widths")
        return result

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "summary": self.summary,
            "experiment": self.experiment,
            "widths": list(self.widths),
            "notes": list(self.notes),
            "findings": [finding.to_dict() for finding in self.findings],
            "layers": [layer.to_dict() for layer in self.layers],
        }

    @property
    def ok(self) -> bool:
        """Whether no layer grows or dies with the width."""
        return no_error(self.findings)

    @property
    def verdict(self) -> str:
        span = f"from width {self.widths[0]:,} to {self.widths[-1]:,}"
        if self.ok:
            return f"ok: no layer grows or stops learning {span}."
        return f"It does not scale {span}. Mend {quoted(self.findings[0].name, 200)} first."

    @property
    def folds(self) -> list[Fold]:
        alike: dict[object, list[LayerScaling]] = {}
        for layer in self.layers:
            alike.setdefault((layer.role, layer.kind, layer.fault), []).append(layer)
        return [Fold(tuple(layers)) for layers in alike.values()]

    def rows(self) -> list[dict[str, Any]]:
        """One for each layer at each width."""
        return [
            {"name": layer.name, "kind": layer.kind, "fault": layer.fault, "width": width}
            | {key: layer.figures[key][index] for key in FIGURES}
            | {f"{key}_slope": layer.slopes[key] for key in FIGURES}
            for layer in self.layers
            for index, width in enumerate(self.widths)
        ]

    def __repr__(self) -> str:  # pytest shows the repr of an assertion's message
        return "\n  ".join([self.verdict, *map(str, self.findings)])
