"""The findings of one pass. Each says what happened, from which layer, why, and what to change."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..numbers import factor, short
from ..results.findings import Finding
from ..results.run import Figures
from . import symptoms
from .anatomy import Anatomy
from .causes import Case, cause
from .drift import ERROR_DECADES, Drift, drifts


def judge(anatomy: Anatomy, figures: Figures, found: Sequence[Drift] = ()) -> Iterator[Finding]:
    """Findings are worked out as they are asked for, so the first error costs the least.

    A caller that has `found` the drifts already can hand them in.
    """
    found = found or drifts(anatomy, figures)
    errors = [drift for drift in found if drift.severity == "error"]
    told = errors or [drift for drift in found if drift.severity]
    overflowed = np.isinf(figures["activation_rms"][~anatomy.column("masked")]).any()
    for forward in (True, False):
        yield from (_drift(figures, drift) for drift in told if drift.forward == forward)
        failed = [drift for drift in errors if drift.forward == forward]
        # An overflowed activation spoils the gradient, which is no second fault.
        if forward or failed or not overflowed:
            yield from symptoms.overflow(anatomy, figures, forward)
            yield from symptoms.zeros(anatomy, figures, forward, bool(failed))
    yield from symptoms.units(anatomy, figures)
    yield from symptoms.attention(anatomy, figures)


def matrices_in(anatomy: Anatomy, span: Sequence[int]) -> int:
    """How many of these layers have weights."""
    return sum(bool(anatomy.layers[index].matrices) for index in span)


def _drift(figures: Figures, drift: Drift) -> Finding:
    anatomy, tensor = drift.anatomy, "activation" if drift.forward else "gradient"
    # The first layer sees raw input and may have a shape of its own, so it would blur the factor
    # per layer. It is left out where the later layers are an error by themselves.
    later = abs(drift.decades) - drift.change[1] if drift.layers[0] == 0 else 0
    origin = int(later > max(ERROR_DECADES, abs(drift.decades) / 2))
    start, end = drift.layers[[origin, drift.furthest]].tolist()
    change = drift.change[drift.furthest] - drift.change[origin]
    steps = matrices_in(anatomy, range(min(start, end) + 1, max(start, end) + 1))
    rate = f"{factor((change if drift.grows else -change) / steps)} a layer, " if steps > 1 else ""
    what = (
        f"The {'activation std' if drift.forward else 'gradient'} "
        f"{'gains' if drift.grows else 'loses'} {change:.{int(change < 10)}f} decades from "
        f"{anatomy.where(start)} to {anatomy.where(end)} "
        f"({rate}to {'' if drift.forward else 'std '}{short(figures[f'{tensor}_std'][end])})"
    )
    if drift.crossing != end:
        what += (
            f", {100 if drift.severity == 'error' else 10}× off by {anatomy.where(drift.crossing)}"
        )
    if drift.severity == "warning" and change > ERROR_DECADES:
        what += f"; the architecture explains {change - drift.excess.max():.1f} of them"
    case = Case(anatomy, figures, drift.span, drift.decades, drift.forward)
    layer = next((suspect[0] for suspect in (case.culprit, *case.sums) if suspect), drift.crossing)
    code = ("" if drift.forward else "gradient_") + ("exploding" if drift.grows else "vanishing")
    code, severity = (code, "error") if drift.severity == "error" else ("drifting", "warning")
    return anatomy.finding(code, severity, layer, f"{what}.", cause(case))
