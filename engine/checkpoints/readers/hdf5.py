"""Keras's files: .weights.h5 and its shards, the .keras archive around one, and the legacy .h5."""

import io
import json
import math
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

import h5py

from ...arrays import Array
from ...errors import InputError
from ...notation.files import seek_member
from ...weights.summary import BLOCK
from .encodings import Encoding, by_name, native
from .keras_names import variable_names
from .stored import Opened, Stored, array_blocks, reading, shard_beside, shown


def read(path: Path, opened: Opened) -> Iterator[Stored]:
    file = opened.resources.enter_context(h5py.File(path, locking=False))
    root = file.get("model_weights", file)
    if "layer_names" in root.attrs or "layer_names0" in root.attrs:
        return _legacy(path, root, opened)
    return _current(path, [file], opened)


def read_shards(path: Path, opened: Opened) -> Iterator[Stored]:
    """One layer's variables may lie in several shards."""
    places = json.loads(path.read_bytes())["weight_map"].values()
    names = {name for place in places for name in ([place] if isinstance(place, str) else place)}
    files = []
    for shard in (shard_beside(path, name) for name in sorted(names)):
        with reading(shard):
            files.append(opened.resources.enter_context(h5py.File(shard, locking=False)))
    return _current(path, files, opened)


def read_archive(path: Path, opened: Opened) -> Iterator[Stored]:
    keep = opened.resources.enter_context
    archive = keep(zipfile.ZipFile(path))
    member = next(m for m in archive.infolist() if m.filename.endswith("model.weights.h5"))
    if member.compress_type == zipfile.ZIP_STORED:
        stream: Any = _ZipMember(keep(path.open("rb")), member)
    else:  # Keras does not compress, but someone may have zipped the files again
        stream = keep(TemporaryFile())  # noqa: SIM115
        copyfileobj(keep(archive.open(member)), stream)
    return _current(path, [keep(h5py.File(stream))], opened)


class _ZipMember(io.RawIOBase):
    """An uncompressed member of a zip archive, read in place.

    Before Python 3.12, zipfile's own stream seeks backwards by reading again from the start.
    """

    def __init__(self, archive: io.BufferedReader, member: zipfile.ZipInfo) -> None:
        self._archive, self._size = archive, member.file_size
        self._start = seek_member(archive, member)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = (0, self._archive.tell() - self._start, self._size)[whence]
        return self._archive.seek(self._start + origin + offset) - self._start

    def readinto(self, buffer: Any) -> int:
        return self._archive.readinto(buffer)


def _current(path: Path, files: Sequence[h5py.File], opened: Opened) -> Iterator[Stored]:
    """Keras 3 numbers a layer's variables in a group `vars`, which has the layer's name."""
    titles: dict[str, str] = {}
    layers: dict[str, dict[int, h5py.Dataset]] = {}
    others: list[Stored] = []
    for file in files:
        for place, item in _contents(file):
            parent, _, last = f"/{place}".rpartition("/")
            if last == "vars" and "name" in item.attrs:
                titles[parent] = _text(item.attrs["name"])
            elif parent.endswith("/vars") and last.isdecimal() and isinstance(item, h5py.Dataset):
                layers.setdefault(parent.removesuffix("/vars"), {})[int(last)] = item
            elif isinstance(item, h5py.Dataset) and not _training_state(parent, opened):
                others.append(_stored(place, item, path))  # a layer may save them under any name
    if not (layers or titles):
        raise InputError(f"{shown(path)} is an HDF5 file, but not one of Keras weights")
    kept = [layer for layer in layers if not _training_state(layer, opened)]
    names = {layer: _layer_name(layer, titles) for layer in kept}
    uses = Counter(names.values())
    for layer in kept:
        name = names[layer] if uses[names[layer]] == 1 else layer.lstrip("/")
        variables = [_stored(str(i), dataset, path) for i, dataset in sorted(layers[layer].items())]
        hints = layer.rpartition("/")[2], titles.get(layer, "")
        for variable, word in zip(variables, variable_names(hints, variables), strict=True):
            yield replace(variable, name=f"{name}/{word}".lstrip("/"))
    yield from others


def _training_state(layer: str, opened: Opened) -> bool:
    groups = layer.split("/")
    return opened.skips(groups) or any("metrics" in group for group in groups)


def _layer_name(layer: str, titles: dict[str, str]) -> str:
    """The names that the user gave it and the layers around it, as in Keras's `variable.path`."""
    groups = layer.split("/")
    if layer not in titles:  # early releases of Keras 3 stored none
        return "/".join(group for group in groups if group not in ("", "layers"))
    around = ("/".join(groups[:depth]) for depth in range(2, len(groups) + 1))
    return "/".join(titles[place] for place in around if place in titles)


def _legacy(path: Path, root: h5py.Group, opened: Opened) -> Iterator[Stored]:
    """A group for each layer holds its variables under their full names."""
    if "optimizer_weights" in root.file:
        opened.skips(["optimizer"])
    # A long list of the layers is cut into layer_names0, layer_names1 and so on.
    lists = sorted(key for key in root.attrs if key.startswith("layer_names"))
    order = {_text(name): i for i, name in enumerate(n for key in lists for n in root.attrs[key])}
    contents = sorted(_contents(root), key=lambda pair: order.get(pair[0].partition("/")[0], -1))
    for place, item in contents:
        if isinstance(item, h5py.Dataset):
            layer, *rest = place.removesuffix(":0").split("/")
            if layer in rest[:-1]:  # the full name has the model's and the layer's once more
                rest = rest[rest.index(layer) + 1 :]
            yield _stored("/".join([layer, *rest]), item, path)


def _contents(root: h5py.Group) -> list[tuple[str, Any]]:
    """All that is under `root`, in the order of writing. Keras 3 writes layers in the model's."""
    found: list[tuple[str, Any]] = []
    root.visititems(lambda place, item: found.append((place, item)))
    return sorted(found, key=lambda pair: h5py.h5o.get_info(pair[1].id).addr)


def _stored(name: str, dataset: h5py.Dataset, path: Path) -> Stored:
    if (
        dataset.external
        or dataset.is_virtual
        or (dataset.size and not dataset.id.get_storage_size())
    ):
        raise InputError(f"{shown(path)} does not hold the values of {shown(dataset.name)}")
    named = dataset.attrs.get("dtype")
    encoding = native(dataset.dtype) if named is None else by_name(_text(named))
    read = partial(_blocks, dataset, encoding) if encoding.decode else None
    return Stored(name, dataset.shape, encoding.name, path, read, "keras")


def _blocks(dataset: h5py.Dataset, encoding: Encoding) -> Iterator[Array]:
    if not dataset.shape:
        yield from array_blocks(dataset[...], encoding)
        return
    rows = max(1, BLOCK // math.prod(dataset.shape[1:]))
    for start in range(0, len(dataset), rows):
        yield from array_blocks(dataset[start : start + rows], encoding)


def _text(attribute: str | bytes) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute)
