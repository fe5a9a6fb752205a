"""Numbers as people read them and as strict JSON carries them."""

import math
from collections.abc import Iterable


def short(value: float | None, digits: int = 3) -> str:
    """A figure to a fixed number of significant digits; "-" where it does not apply."""
    if value is None or math.isnan(value):
        return "-"
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    if 1e-3 <= abs(value) < 10**digits - 0.5:
        return f"{value:#.{digits}g}".rstrip(".")
    return f"{value:.{digits - 1}e}"


def rounded(value: float, digits: int = 2) -> float:
    """To so many significant digits."""
    return float(f"{value:.{digits}g}")


def exact(value: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(value).removesuffix(".0")


def percent(share: float | None) -> str:
    """A whole percentage, which is 100% only for the whole."""
    return "-" if share is None else f"{share if share == 1 else min(share, 0.99):.0%}"


def counted(count: int, noun: str) -> str:
    """A count with its noun: 1 step, 2,000 steps."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def finite(value: float | None) -> float | None:
    """The value for strict JSON, which has neither inf nor nan."""
    return float(value) if value is not None and math.isfinite(value) else None


def decades(end: float, start: float) -> float:
    """log10(end / start), also where the ratio itself would leave the float64 range."""
    if not (0 < end < math.inf and 0 < start < math.inf):
        return math.nan
    return math.log10(end) - math.log10(start)


def factor(exponent: float) -> str:
    """10**exponent as a multiplier, with enough digits to tell it from 1."""
    if not math.isfinite(exponent):
        return f"{short(10**exponent)}×"
    if abs(exponent) >= 3:
        whole = math.floor(exponent - math.log10(0.995))  # 9.96 rounds up to the next power
        return f"{10 ** (exponent - whole):.1f}e{whole:+03d}×"
    if abs(exponent) < 0.01:
        return f"{10**exponent:.{3 if abs(exponent) > 0.001 else 4}f}×"
    return f"{short(10**exponent, 3 if exponent > 0 else 2)}×"


def dimensions(shape: Iterable[int], separator: str = "x") -> str:
    """A shape as it is typed: 5x5x3x6."""
    return separator.join(map(str, shape)) or "()"


def megabytes(count: float) -> str:
    """A number of bytes in the unit that suits it."""
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"
