"""Fits each layer's figures to a power of the width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import linear_regression

from ..probe.updates import Movement
from ..results.scaling import FIGURES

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
    """Of the figures, and of `fan_in`, `fan_out`, `multiplier` and `seen`."""


def slope(widths: Sequence[int], values: Sequence[float]) -> float:
    """The p of value ∝ width^p, by least squares on the logarithms. It leaves out 0 and inf."""
    pairs = zip(widths, values, strict=True)
    points = [(math.log(width), math.log(value)) for width, value in pairs if 0 < value < math.inf]
    if len(points) < 2:
        return math.nan
    return linear_regression([x for x, _ in points], [y for _, y in points]).slope


def trends(widths: Sequence[int], movements: Sequence[Sequence[Movement]]) -> list[Trend]:
    """Of the layers that every width has. Movements of one name, as from trials, count as one."""
    by_name: dict[str, list[list[Movement]]] = {}
    for index, found in enumerate(movements):
        for movement in found:
            by_name.setdefault(movement.name, [[] for _ in widths])[index].append(movement)
    return [_trend(widths, by_width) for by_width in by_name.values() if all(by_width)]


def _trend(widths: Sequence[int], by_width: list[list[Movement]]) -> Trend:
    figures = {key: [_pooled(movements, key) for movements in by_width] for key in FIGURES}
    shape = {
        key: [abs(getattr(movements[0], key) or 1) for movements in by_width]
        for key in ("fan_in", "fan_out", "multiplier", "seen")
    }
    slopes = {key: slope(widths, values) for key, values in (figures | shape).items()}
    first = by_width[0][0]
    kind = {"table": "input", "scale": "norm"}.get(first.operation, first.operation)
    if kind == "matrix":
        reads, writes = (slopes[key] > _WIDENS for key in ("fan_in", "fan_out"))
        kind = "input" if not reads else "hidden" if writes else "head"
    step = max((m.step for movements in by_width for m in movements if m.step), default=None)
    return Trend(first.name, kind, first.attends, step, figures, slopes)


def _pooled(movements: list[Movement], key: str) -> float:
    """The RMS over all, with the constant that follows a layer counted in."""
    factor = 1 if movements[0].operation == "attention" else movements[0].multiplier or 1
    values = [factor * getattr(movement, key) for movement in movements]
    known = [value for value in values if not math.isnan(value)]
    return math.hypot(*known) / math.sqrt(len(known)) if known else math.nan
