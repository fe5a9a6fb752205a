"""An Orbax folder: `_METADATA` lists a pytree's leaves, and each is a Zarr array."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tensorstore

from ...arrays import Array
from ...errors import InputError
from .encodings import Encoding, by_name
from .pytrees import laid_out, leaf_name, without_optax
from .stored import MAX_HEADER, Opened, Stored, array_blocks, shown

_ARRAYS = ("jax.Array", "np.ndarray", "scalar")


def read(path: Path, opened: Opened) -> list[Stored]:
    with (path / "_METADATA").open("rb") as stream:
        metadata = json.loads(stream.read(MAX_HEADER))
    context, tensors = tensorstore.Context(), []
    for leaf in metadata["tree_metadata"].values():
        keys, value = [str(key["key"]) for key in leaf["key_metadata"]], leaf["value_metadata"]
        if value["value_type"] not in _ARRAYS or value.get("skip_deserialize"):
            continue
        if opened.skips(keys):
            continue
        spec = _spec(path, ".".join(keys), metadata)
        array = tensorstore.open(spec, read=True, context=context).result()
        encoding = by_name(array.dtype.name)
        read = partial(_blocks, array, encoding) if encoding.decode else None
        tensors.append(Stored(leaf_name(keys), tuple(array.shape), encoding.name, path, read))
    return laid_out(without_optax(tensors, opened))


def _spec(path: Path, key: str, metadata: dict[str, Any]) -> dict[str, Any]:
    if ".." in Path(key).parts:
        raise InputError(f"{shown(path)} names an array outside its folder: {shown(key)}")
    store: dict[str, Any] = {"driver": "file", "path": f"{path.resolve()}/"}
    if metadata.get("use_ocdbt", (path / "manifest.ocdbt").exists()):
        store = {"driver": "ocdbt", "base": store}
    return {
        "driver": "zarr3" if metadata.get("use_zarr3") else "zarr",
        "kvstore": store,
        "path": key,
        # Otherwise a chunk that was lost in copying would read as zeros.
        "fill_missing_data_reads": not metadata.get("store_array_data_equal_to_fill_value"),
    }


def _blocks(array: tensorstore.TensorStore, encoding: Encoding) -> Iterator[Array]:
    """Orbax compresses an array as one chunk, as a rule, so it is read whole."""
    return array_blocks(array.read().result(), encoding)
