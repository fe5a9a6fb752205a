"""What the name of a dtype says of the values that it holds."""

import re

_ROUNDING = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 1e-5, "float64": 1e-5}
"""The relative error that storage adds; for the wide formats, that of summing in float32."""


def is_real(dtype: str) -> bool:
    """Whether a dtype holds weights, as opposed to indices, counts or flags."""
    return "float" in dtype or dtype == "e8m0" or quantized_bits(dtype) is not None


def quantized_bits(dtype: str) -> int | None:
    """The bits a value of a quantized dtype has, such as GGUF's q4_k or PyTorch's qint8."""
    match = re.match(r"(?:[it]?q|qu?int|mxfp|nvfp)(\d{1,2})", dtype)
    return int(match[1]) if match else None


def rounding_of(dtype: str) -> float:
    if bits := quantized_bits(dtype):
        return 2.0**-bits
    return _ROUNDING.get(dtype, 2**-3 if dtype.startswith("float8") else 1e-5)
