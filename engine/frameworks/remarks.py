"""What to tell someone whose shape or fans are not what they seem."""

import math

from ..arrays import Shape
from ..kernel import Kernel
from ..numbers import dimensions
from ..schemes.fans import Fans, fan_text
from ..schemes.rules import MODES, Scaling
from ..schemes.scheme import Scheme
from . import TITLES
from .true_fans import ignores_axes


def on_layout(kernel: Kernel) -> str:
    """A window is usually small and square, so an odd one hints at the other layout."""
    other = Kernel(kernel.shape, "keras" if kernel.layout == "torch" else "torch")
    window = kernel.window
    if not window or not kernel.size:
        return ""
    usual = len(set(window)) == 1 and window[0] <= (31 if window[0] % 2 else 6)
    if usual or max(other.window) > 32 or _oddness(window) < _oddness(other.window) + 1:
        return ""
    return (
        f"{kernel} looks like {TITLES[other.layout]}'s layout ({other.labelled}), but was read in "
        f"{TITLES[kernel.layout]}'s, with a window of {dimensions(window, '×')}. "
        f"If so, use --layout {other.layout}."
    )


def _oddness(window: Shape) -> float:
    return math.log2(math.prod(window)) + (3 if len(set(window)) > 1 else 0)


def on_heads(kernel: Kernel) -> str:
    """Three axes, of which one end is the product of the others, are seldom a convolution."""
    if len(kernel.shape) != 3 or kernel.layout != "keras":
        return ""
    first, middle, last = kernel.shape
    narrow, wide = sorted((first, last))
    if first < 8 or min(narrow, middle) < 4 or narrow * middle != wide:
        return ""
    return f"{kernel} was read as a convolution. If it is split into heads, use --kind attention."


def on_axes(scheme: Scheme) -> str:
    if ignores_axes(scheme):
        return "Keras ignores input_axes and output_axes unless it is given both."
    return ""


def variance_factor(mode: str, fans: Fans, true: Fans) -> float:
    """The variance drawn, over the variance that the true fans would give."""
    used, right = MODES[mode](*fans), MODES[mode](*true)
    return right / used if used and right else 1.0


def on_fans(scheme: Scheme, scaling: Scaling | None, fans: Fans, true: Fans) -> str:
    """By what factor the variance is off, and which gain mends it."""
    factors = {mode: variance_factor(mode, fans, true) for mode in MODES}
    wrong = [mode for mode in ("fan_in", "fan_out") if not math.isclose(factors[mode], 1)]
    if not wrong:
        return ""
    counts = (
        f"{TITLES[scheme.framework]} counts fans of {pair(fans)}; the true ones are {pair(true)}."
    )
    if scaling and not math.isclose(factors[scaling.mode], 1):
        off, gain = _off(factors[scaling.mode]), factors[scaling.mode] ** -0.5
        if math.isclose(scheme.gain, gain, rel_tol=1e-3):
            return f"{counts} That would make the variance {off}; this scheme's gain mends it."
        instead = "" if scheme.gain == 1 else f" in place of {scheme.gain:.4g}"
        return f"The variance is {off}; gain={scheme.gain * gain:.4g}{instead} mends it. {counts}"
    unharmed = f"uses {scaling.mode}, so its variance is right" if scaling else "does not use them"
    others = (
        f"Scaled by {mode}, the variance would be {_off(factors[mode])}; "
        f"gain={factors[mode] ** -0.5:.4g} would mend it."
        for mode in wrong
    )
    return f"{counts} This scheme {unharmed}. {' '.join(others)}"


def pair(fans: Fans) -> str:
    return " / ".join(map(fan_text, fans))


def _off(factor: float) -> str:
    return f"{factor:.4g}× too large" if factor > 1 else f"{1 / factor:.4g}× too small"
