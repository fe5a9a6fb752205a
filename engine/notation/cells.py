"""The cells of a table as numbers, in the ways that people's programs write them."""

import array
import math
import re

import numpy as np

from ..arrays import Array
from ..errors import InputError, quoted

MISSING = {"", "nan", "<na>", "n/a", "#n/a", "na", "null"}

_BLOCK = 100_000
_TRUTHS = {"true": "1", "false": "0"}


def number(cell: str) -> float | None:
    text = cell.strip().lower().replace("−", "-").replace(",", ".")
    try:
        return float(_TRUTHS.get(text, text))
    except ValueError:
        return None


class Numbers:
    """Gathers rows. It objects to a cell only in `array`, as a file may be read for its labels."""

    def __init__(self, name: str) -> None:
        self._name, self._values, self._count = name, array.array("d"), 0
        # Pixels take two bytes in a file, and would take eight here.
        self._packed, self._dtype = bytearray(), np.dtype(np.int8)
        self._objection = self._comma = ""
        self._points = self._decimal = False

    def add(self, cells: list[str], line: int) -> None:
        self._count += 1
        self._points = self._points or "." in "".join(cells)
        try:
            self._values.extend(list(map(float, cells)))
        except ValueError:
            self._values.extend(self._read(cell.strip(), line) for cell in cells)
        if len(self._values) > _BLOCK:
            self._pack()

    def _pack(self) -> None:
        """Moves the latest values to the others, in the narrowest type that holds them all."""
        block, self._values = np.frombuffer(self._values), array.array("d")
        largest = np.abs(block).max(initial=0)
        whole = largest < 2**53 and not (block % 1).any()
        dtype = np.promote_types(
            self._dtype, np.min_scalar_type(-1 - int(largest)) if whole else float
        )
        if dtype != self._dtype:
            earlier = np.frombuffer(self._packed, self._dtype)
            self._packed, self._dtype = bytearray(earlier.size * dtype.itemsize), dtype
            np.frombuffer(self._packed, dtype)[:] = earlier
        self._packed += block.astype(dtype).tobytes()

    def _read(self, text: str, line: int) -> float:
        """0,5 is a half, unless the file's commas may as well set off thousands."""
        if (value := number(text)) is None and not self._objection:
            word = text[:1].isalpha() and text.lower() not in MISSING
            advice = "; name a column of classes as in FILE:COLUMN, and remove other text"
            self._objection = (
                f"{quoted(text) if text else 'an empty cell'} in line {line}, where it needs a "
                f"number{advice if word else ''}"
            )
        if "," in text:
            self._comma = self._comma or f"{quoted(text)} in line {line}"
            self._decimal = self._decimal or not re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}", text)
        return math.nan if value is None else value

    def array(self) -> Array:
        if self._objection:
            raise InputError(f"{self._name} has {self._objection}")
        if self._comma and (self._points or not self._decimal):
            raise InputError(
                f"{self._name} has {self._comma}, whose comma may mark decimals or thousands; "
                "save numbers with a decimal point and no other mark"
            )
        if self._values:
            self._pack()
        return np.frombuffer(self._packed, self._dtype).reshape(
            self._count, -1 if self._packed else 0
        )
