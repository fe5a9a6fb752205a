"""The findings of one pass. Each says what happened, from which layer, why, and what to change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..numbers import factor
from ..results.findings import Change, Finding
from ..results.run import Figures
from . import symptoms
from .anatomy import Anatomy
from .case import Case
from .causes import explained
from .decades import ERROR_DECADES, NOTABLE_DECADES
from .drift import Drift, drifts

_STALE = "In eval mode a fresh batch norm normalizes nothing, so check the model in train mode too."


def judge(anatomy: Anatomy, figures: Figures, found: Sequence[Drift] = ()) -> Iterator[Finding]:
    """Findings are worked out as they are asked for, so the first error costs the least.

    A caller that has `found` the drifts already can hand them in.
    """
    found = found or drifts(anatomy, figures)
    errors = [drift for drift in found if drift.severity == "error"]
    alarming = errors or [drift for drift in found if drift.severity]
    overflowed = np.isinf(figures["activation_rms"][~anatomy.column("masked")]).any()
    for forward in (True, False):
        yield from (_drift(figures, drift) for drift in alarming if drift.forward == forward)
        failed = [drift for drift in errors if drift.forward == forward]
        # An overflowed activation spoils the gradient, which is no second fault.
        if forward or failed or not overflowed:
            yield from symptoms.overflow(anatomy, figures, forward)
            yield from symptoms.zeros(anatomy, figures, forward, bool(failed))
    for symptom in symptoms.OF_UNITS:
        yield from symptom(anatomy, figures)


def matrices_in(anatomy: Anatomy, span: Sequence[int]) -> int:
    """How many of these layers have weights."""
    return sum(bool(anatomy.layers[index].matrices) for index in span)


def _drift(figures: Figures, drift: Drift) -> Finding:
    anatomy = drift.anatomy
    case = Case(anatomy, figures, drift.span, drift.decades, drift.forward)
    code, severity = "drifting", "warning"
    if drift.severity == "error":
        word = "exploding" if drift.grows else "vanishing"
        code, severity = word if drift.forward else f"gradient_{word}", "error"
    claim = explained(case)
    layer = drift.crossing if claim.layer is None else claim.layer
    origin = _origin(drift)
    change = float(drift.change[drift.furthest] - drift.change[origin])
    told = Change("activation" if drift.forward else "gradient", change if drift.grows else -change)
    finding = anatomy.finding(code, severity, layer, _effect(drift, origin, change), claim.cause)
    return replace(finding, drift=told).remarking(_STALE if case.count("stale") else "")


def _origin(drift: Drift) -> int:
    """The first layer sees raw input and may have a shape of its own, so it would blur the factor
    per layer. It is left out where the later layers are an error by themselves."""
    later = abs(drift.decades) - drift.change[1] if drift.layers[0] == 0 else 0
    return int(later > max(ERROR_DECADES, abs(drift.decades) / 2))


def _effect(drift: Drift, origin: int, change: float) -> str:
    start, end = drift.layers[[origin, drift.furthest]].tolist()
    effect = (
        f"The {'signal' if drift.forward else 'gradient'} {'gains' if drift.grows else 'loses'} "
        f"{change:.{1 if change < 10 else 0}f} decades from {drift.anatomy.where(start)} to "
        f"{drift.anatomy.where(end)}"
    )
    steps = matrices_in(drift.anatomy, range(min(start, end) + 1, max(start, end) + 1))
    steady = np.diff(drift.change[origin : drift.furthest + 1]).max() < change / 2
    if steps > 1 and steady:
        effect += f", or {factor((change if drift.grows else -change) / steps)} a layer"
    allowed = change - drift.excess.max()
    if drift.severity == "warning" and change > ERROR_DECADES and allowed > NOTABLE_DECADES:
        return f"{effect}. The architecture accounts for {allowed:.1f} of them."
    return f"{effect}."
