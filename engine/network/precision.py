"""Float formats as accelerators use them: stored narrow, but accumulated in float32."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class Format:
    largest: float
    smallest_normal: float
    smallest: float
    arithmetic: type[np.floating]
    store: Callable[[Array], Array]
    """Rounds values to this format, and returns them in the type `arithmetic`."""

    @property
    def rounds(self) -> bool:
        """Whether it stores less than it computes."""
        return self.largest < float(np.finfo(self.arithmetic).max)


def _bfloat16(values: Array) -> Array:
    """A bfloat16 is the top half of a float32. Round to nearest, ties to even."""
    bits = values.astype(np.float32).view(np.uint32)
    bits += 0x7FFF + (bits >> 16 & 1)
    bits &= 0xFFFF0000
    return bits.view(np.float32)


def _native(stored: type[np.floating], arithmetic: type[np.floating]) -> Format:
    def narrowed(values: Array) -> Array:
        return values.astype(stored).astype(arithmetic)

    store = partial(np.asarray, dtype=stored) if stored is arithmetic else narrowed
    info = np.finfo(stored)
    limits = float(info.max), float(info.smallest_normal), float(info.smallest_subnormal)
    return Format(*limits, arithmetic, store)


FORMATS = {
    "float64": _native(np.float64, np.float64),
    "float32": _native(np.float32, np.float32),
    "bfloat16": Format((2 - 2**-7) * 2.0**127, 2.0**-126, 2.0**-133, np.float32, _bfloat16),
    "float16": _native(np.float16, np.float32),
}
