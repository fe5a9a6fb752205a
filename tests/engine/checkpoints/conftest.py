import json
import struct

import pytest

_DTYPES = {"float16": "F16", "float32": "F32", "float64": "F64", "int64": "I64", "bool": "BOOL"}


@pytest.fixture(scope="session")
def encode():
    """Arrays as the bytes of a .safetensors file, written from the format's description."""

    def encode(arrays):
        header, body = {"__metadata__": {"format": "pt"}}, b""
        for name, array in arrays.items():
            offsets = [len(body), len(body) + array.nbytes]
            dtype = _DTYPES[array.dtype.name]
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
            body += array.tobytes()
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + body

    return encode


@pytest.fixture
def save(tmp_path, encode):
    def save(arrays, name="model.safetensors"):
        (tmp_path / name).write_bytes(encode(arrays))
        return tmp_path / name

    return save
