"""GGUF, the format of llama.cpp. Quantized tensors are read as the values that they stand for."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gguf
import numpy as np

from ...arrays import Array
from ...errors import InputError
from .encodings import BFLOAT16, Encoding, native
from .stored import Opened, Stored, file_at, shown


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    reader = gguf.GGUFReader(path)
    count = split.contents() if (split := reader.get_field("split.count")) else 1
    if count > 1 and f"-of-{count:05}" not in path.name:
        raise InputError(
            f"{shown(path)} is one of {count:,} parts; give them their names back, which end as "
            f"in -00001-of-{count:05}.gguf, so that all of them can be read"
        )
    for tensor in reader.tensors:
        shape = tuple(int(size) for size in reversed(tensor.shape))
        # Pages that are read through the library's memory map would stay with the process.
        opener = partial(file_at, path, int(tensor.data_offset))
        yield Stored.encoded(tensor.name, shape, _encoding(tensor), path, opener, "torch")


def _encoding(tensor: gguf.ReaderTensor) -> Encoding:
    kind = tensor.tensor_type
    if kind == gguf.GGMLQuantizationType.BF16:
        return BFLOAT16
    group, itemsize = gguf.GGML_QUANT_SIZES[kind]
    if group == 1:
        return native(tensor.data.dtype)

    @np.errstate(all="ignore")
    def decode(raw: bytes) -> Array:
        return gguf.dequantize(np.frombuffer(raw, np.uint8).reshape(-1, itemsize), kind).reshape(-1)

    try:
        decode(bytes(itemsize))
    except NotImplementedError:
        return Encoding(kind.name.lower(), itemsize, None, group)
    return Encoding(kind.name.lower(), itemsize, decode, group)
