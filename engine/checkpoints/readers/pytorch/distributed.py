"""A folder of `torch.distributed.checkpoint`, with each tensor put together from its ranks' parts.

PyTorch's own reader does that. But it would load the folder's `.metadata` as a full pickle, which
can run code, so it is handed one that was built from its plain records alone.
"""

import pickle
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.filesystem import FileSystemReader
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata

from ....arrays import Array
from ....errors import InputError
from ..stored import Opened, Stored, shard_beside, shown
from .stand_ins import require_safe_loads, stand_in
from .values import blocks_of, encoding_of

_RECORDS = re.compile(
    r"torch\.distributed\.checkpoint\.metadata:(Metadata|MetadataIndex|StorageMeta|TensorProperties"
    r"|(Tensor|Bytes|Chunk)StorageMetadata|_MEM_FORMAT_ENCODING)"
    r"|torch\.distributed\.checkpoint\.filesystem:_StorageInfo"
    r"|torch:Size|torch\.serialization:_get_layout|collections:OrderedDict"
)
_MOST_BYTES = 1_000_000_000  # the metadata has a record for each rank's part of each tensor
_OPTIMIZER = re.compile(r"(.*)param_groups\.")


class _Records(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if dtype or _RECORDS.fullmatch(f"{module}:{name}"):
            return super().find_class(module, name)
        return stand_in(f"{module}.{name}")


def _metadata(index: Path) -> Metadata:
    if index.stat().st_size > _MOST_BYTES:
        raise InputError(f"{shown(index)} is past the limit of {_MOST_BYTES:,} bytes")
    with index.open("rb") as stream:
        metadata: Metadata = _Records(stream).load()
    return metadata


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    require_safe_loads(path)
    metadata, reader = _metadata(index := path / ".metadata"), FileSystemReader(path)
    files = sorted({part.relative_path for part in metadata.storage_data.values()})
    size = sum(shard_beside(index, file).stat().st_size for file in files)
    reader.set_up_storage_reader(metadata, is_coordinator=True)
    entries = metadata.state_dict_metadata
    optimizers = tuple({f"{x[1]}state." for name in entries if (x := _OPTIMIZER.match(name))})
    for name, entry in entries.items():
        keys = ["optimizer"] if name.startswith(optimizers) else name.split(".")
        if isinstance(entry, TensorStorageMetadata) and not opened.skips(keys):
            held = sum(chunk.sizes.numel() for chunk in entry.chunks)
            if held < entry.size.numel() or held > size:
                raise ValueError("the parts do not fit the shape")
            encoding = encoding_of(entry.properties.dtype)
            blocks = partial(_blocks, reader, name, entry) if encoding.decode else None
            yield Stored(name, tuple(entry.size), encoding.name, path, blocks, "torch")


def _blocks(reader: FileSystemReader, name: str, entry: TensorStorageMetadata) -> Iterator[Array]:
    whole = {name: torch.empty(entry.size, dtype=entry.properties.dtype)}
    planner = DefaultLoadPlanner()
    planner.set_up_planner(whole, Metadata({name: entry}))
    reader.read_data(planner.create_local_plan(), planner).wait()
    return blocks_of(whole[name])
