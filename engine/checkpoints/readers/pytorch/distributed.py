"""A folder of `torch.distributed.checkpoint`, with each tensor put together from its ranks' parts.

PyTorch's own reader does that. But it would load the folder's `.metadata` as a full pickle, which
can run code, so it is handed one that was built from its plain records alone.
"""

import pickle
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.filesystem import FileSystemReader
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata
from torch.distributed.checkpoint.state_dict_loader import load

from ....arrays import Array
from ....errors import InputError
from ..encodings import by_name
from ..stored import MAX_HEADER, Opened, Stored, shard_beside, shown
from .stand_ins import require_safe_loads, stand_in
from .values import blocks_of

_RECORDS = re.compile(
    r"torch\.distributed\.checkpoint\.metadata:(Metadata|MetadataIndex|StorageMeta|TensorProperties"
    r"|(Tensor|Bytes|Chunk)StorageMetadata|_MEM_FORMAT_ENCODING)"
    r"|torch\.distributed\.checkpoint\.filesystem:_StorageInfo"
    r"|torch:Size|torch\.serialization:_get_layout|collections:OrderedDict"
)
_OPTIMIZER = re.compile(r"(.*)param_groups\.")


class _Records(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if dtype or _RECORDS.fullmatch(f"{module}:{name}"):
            return super().find_class(module, name)
        return stand_in(f"{module}.{name}")


class _Reader(FileSystemReader):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if (index := folder / ".metadata").stat().st_size > 10 * MAX_HEADER:
            raise InputError(f"{shown(index)} is past the limit of {10 * MAX_HEADER:,} bytes")
        with index.open("rb") as stream:
            self.listing: Metadata = _Records(stream).load()
        names = {part.relative_path for part in self.listing.storage_data.values()}
        self.size = sum(shard_beside(index, name).stat().st_size for name in sorted(names))

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        return self.listing


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    require_safe_loads(path)
    reader = _Reader(path)
    entries = reader.listing.state_dict_metadata
    optimizers = tuple({f"{x[1]}state." for name in entries if (x := _OPTIMIZER.match(name))})
    for name, entry in entries.items():
        keys = ["optimizer"] if name.startswith(optimizers) else name.split(".")
        if isinstance(entry, TensorStorageMetadata) and not opened.skips(keys):
            held = sum(chunk.sizes.numel() for chunk in entry.chunks)
            if held < entry.size.numel() or held > reader.size:
                raise ValueError("the parts do not fit the shape")
            encoding = by_name(str(entry.properties.dtype).removeprefix("torch."))
            blocks = partial(_blocks, reader, name, entry) if encoding.decode else None
            yield Stored(name, tuple(entry.size), encoding.name, path, blocks, "torch")


def _blocks(reader: _Reader, name: str, entry: TensorStorageMetadata) -> Iterator[Array]:
    whole = {name: torch.empty(entry.size, dtype=entry.properties.dtype)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that this is a single process
        try:
            load(whole, storage_reader=reader, no_dist=True)
        except CheckpointException as error:  # which is no Exception
            raise ValueError("a part cannot be read") from error
    return blocks_of(whole[name])
