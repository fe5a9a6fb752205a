"""A checkpoint's tensors, from one file, an index of shards or a folder."""

import json
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from .files import CONVERT, MAX_HEADER, PICKLE_SUFFIXES, Stored, reading, shown, tensors_in
from .tensors import named, some


def open_checkpoint(path: Path, resources: ExitStack) -> tuple[list[Stored], list[str]]:
    """Its tensors by name, with numbers in order, and notes on what was left out."""
    notes: list[str] = []
    with reading(path):
        if path.is_dir():
            tensors = _folder(path, resources, notes)
        elif path.suffix.lower() == ".json" and path.is_file():
            tensors = _index(path, resources)
        else:
            tensors = tensors_in(path, resources)
    if not tensors:
        raise InputError(f"{shown(path)} holds no tensors")
    return sorted(tensors, key=lambda tensor: _natural(tensor.name)), notes


def _natural(name: str) -> str:
    """Sorts h.2 before h.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _index(path: Path, resources: ExitStack) -> list[Stored]:
    if path.stat().st_size > MAX_HEADER:
        raise InputError(f"{shown(path)} is past the limit of {MAX_HEADER:,} bytes for an index")
    try:
        index = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown(path)} is not valid JSON: {error}") from None
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not (isinstance(shards, dict) and all(isinstance(file, str) for file in shards.values())):
        raise InputError(
            f"{shown(path)} is not a shard index: it has no weight_map from tensors to files"
        )
    held = {}
    for file in dict.fromkeys(shards.values()):
        if Path(file).is_absolute() or ".." in Path(file).parts or not file.isprintable():
            raise InputError(f"{shown(path)} names a shard outside its folder: {named(file)}")
        if not (path.parent / file).exists():
            raise InputError(f"{shown(path)} names the shard {named(file)}, which is missing")
        held[file] = {tensor.name: tensor for tensor in tensors_in(path.parent / file, resources)}
    for name, file in shards.items():
        if name not in held[file]:
            raise InputError(f"{shown(path)} puts {named(name)} in {named(file)}, which lacks it")
    return [t for file in held for name, t in held[file].items() if shards.get(name, file) == file]


def _folder(path: Path, resources: ExitStack, notes: list[str]) -> list[Stored]:
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    indexes = [entry for entry in entries if entry.name.endswith(".safetensors.index.json")]
    files = [entry for entry in entries if entry.suffix == ".safetensors"]
    files = files or [entry for entry in entries if entry.suffix == ".npz"]
    if len(indexes) == 1:
        tensors = _index(indexes[0], resources)
        if others := sorted(set(files) - {tensor.path for tensor in tensors}):
            notes.append(f"Not in the index, so not read: {some(file.name for file in others)}.")
        return tensors
    if not files:
        if pickles := [entry for entry in entries if entry.suffix in PICKLE_SUFFIXES]:
            raise InputError(f"{shown(pickles[0])} is a pickle, {CONVERT}")
        raise InputError(f"the folder {shown(path)} has no .safetensors or .npz file")
    tensors = [tensor for file in files for tensor in tensors_in(file, resources)]
    if max(Counter(tensor.name for tensor in tensors).values(), default=0) > 1:
        notes.append("The files share tensor names, so each name starts with its file's.")
        return [replace(tensor, name=f"{tensor.path.name}/{tensor.name}") for tensor in tensors]
    return tensors
