"""Fits each layer's figures to a power of the width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import linear_regression
from typing import Self

from ..models.updates import Movement
from ..names import role_of
from ..numbers import finite
from ..results.scaling import FIGURES, LayerScaling

_WIDENS = 0.25
"""The slope from which a fan counts as growing with the width."""


@dataclass(frozen=True, eq=False)
class Trend:
    """One layer over the widths. A slope is nan where there is nothing to fit."""

    name: str
    kind: str
    attends: bool
    step: int | None
    figures: dict[str, list[float]]
    slopes: dict[str, float]
    """Those of the figures, and of `fan_in`, `fan_out`, `multiplier` and `seen`."""

    @classmethod
    def of(cls, by_width: Mapping[int, Sequence[Movement]]) -> Self:
        """Several movements at one width, as from trials, count as one."""
        groups = list(by_width.values())
        figures = {key: [_pooled(group, key) for group in groups] for key in FIGURES}
        shape = {
            key: [abs(getattr(group[0], key) or 1) for group in groups]
            for key in ("fan_in", "fan_out", "multiplier", "seen")
        }
        slopes = {key: slope(list(by_width), values) for key, values in (figures | shape).items()}
        first = groups[0][0]
        kind = {"table": "input", "scale": "norm"}.get(first.operation, first.operation)
        if kind == "matrix":
            reads, writes = (slopes[key] > _WIDENS for key in ("fan_in", "fan_out"))
            kind = "input" if not reads else "hidden" if writes else "head"
        step = max((m.step for group in groups for m in group if m.step), default=None)
        return cls(first.name, kind, first.attends, step, figures, slopes)

    def result(self, fault: str | None) -> LayerScaling:
        figures = {key: tuple(map(finite, self.figures[key])) for key in FIGURES}
        slopes = {key: finite(self.slopes[key]) for key in FIGURES}
        role = role_of(self.name)
        return LayerScaling(self.name, role, self.kind, self.step, figures, slopes, fault)


def slope(widths: Sequence[int], values: Sequence[float]) -> float:
    """The p of value ∝ width^p, by least squares on the logarithms. It leaves out 0 and inf."""
    pairs = zip(widths, values, strict=True)
    points = [(math.log(width), math.log(value)) for width, value in pairs if 0 < value < math.inf]
    if len(points) < 2:
        return math.nan
    return linear_regression([x for x, _ in points], [y for _, y in points]).slope


def _pooled(movements: Sequence[Movement], key: str) -> float:
    """The RMS over all, with the constant that follows a layer counted in."""
    factor = 1 if movements[0].operation == "attention" else movements[0].multiplier or 1
    values = [factor * getattr(movement, key) for movement in movements]
    known = [value for value in values if not math.isnan(value)]
    return math.hypot(*known) / math.sqrt(len(known)) if known else math.nan
