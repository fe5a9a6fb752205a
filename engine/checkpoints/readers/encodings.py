"""How checkpoints encode numbers, including the formats that numpy does not have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ...arrays import Array
from ...notation.files import is_bfloat16, widened


@dataclass(frozen=True)
class Encoding:
    name: str
    itemsize: int
    decode: Callable[[bytes], Array] | None
    """To float32 or float64; None for what is not a real number."""
    group: int = 1
    """How many values share `itemsize` bytes. Quantized formats pack them, with their scale."""


def native(dtype: np.dtype[Any]) -> Encoding:
    if is_bfloat16(dtype):
        return BFLOAT16
    wide = np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64

    def decode(raw: bytes) -> Array:
        return np.frombuffer(raw, dtype).astype(wide, copy=False)

    return Encoding(dtype.name, dtype.itemsize, decode if dtype.kind in "biuf" else None)


def _float8(name: str, mantissa_bits: int, bias: int, special: dict[int, float]) -> Encoding:
    """A sign, an exponent and a mantissa in one byte; `special` has the other bit patterns."""

    @cache
    def table() -> Array:
        exponent, mantissa = np.divmod(np.arange(128), 1 << mantissa_bits)
        fraction = mantissa / (1 << mantissa_bits) + (exponent > 0)
        magnitudes = np.ldexp(fraction, np.maximum(exponent, 1) - bias)
        values = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
        values[list(special)] = list(special.values())
        return values

    return Encoding(name, 1, lambda raw: table()[np.frombuffer(raw, np.uint8)])


def _power_of_two(raw: bytes) -> Array:
    exponents = np.frombuffer(raw, np.uint8).astype(np.int32)
    return np.where(exponents == 255, np.nan, np.ldexp(1.0, exponents - 127))


BFLOAT16 = Encoding("bfloat16", 2, lambda raw: widened(np.frombuffer(raw, "V2")))

_E5M2_SPECIAL = {0x7C: np.inf, 0xFC: -np.inf} | dict.fromkeys(
    (125, 126, 127, 253, 254, 255), np.nan
)

SAFETENSORS = {
    **{f"F{8 * size}": native(np.dtype(f"<f{size}")) for size in (2, 4, 8)},
    **{f"{k.upper()}{8 * n}": native(np.dtype(f"<{k}{n}")) for k in "iu" for n in (1, 2, 4, 8)},
    "BOOL": native(np.dtype(bool)),
    "C64": native(np.dtype("<c8")),
    "BF16": BFLOAT16,
    "F8_E4M3": _float8("float8_e4m3fn", 3, 7, {0x7F: np.nan, 0xFF: np.nan}),
    "F8_E5M2": _float8("float8_e5m2", 2, 15, _E5M2_SPECIAL),
    "F8_E4M3FNUZ": _float8("float8_e4m3fnuz", 3, 8, {0x80: np.nan}),
    "F8_E5M2FNUZ": _float8("float8_e5m2fnuz", 2, 16, {0x80: np.nan}),
    "F8_E8M0": Encoding("e8m0", 1, _power_of_two),
}


def by_name(dtype: str) -> Encoding:
    """The encoding that numpy or ml_dtypes calls so."""
    known = {encoding.name: encoding for encoding in SAFETENSORS.values()}
    return known.get(dtype.replace("float8_e8m0fnu", "e8m0"), Encoding(dtype, 0, None))
