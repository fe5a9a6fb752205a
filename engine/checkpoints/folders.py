"""Which files make up a checkpoint: shards, a cache, a pipeline, or the steps of a training run."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..names import named, some
from .readers.files import DISTRIBUTED, KERAS_SHARDS, ORBAX, tensors_in
from .readers.shards import all_shards, shards_of
from .readers.stored import MAX_HEADER, Opened, Stored, shard_beside, shown

_SUFFIXES = (
    (".safetensors",),
    (".distcp",),
    (".npz",),
    (".bin", ".pt", ".pth", ".ckpt"),
    (".keras",),
    (".h5", ".hdf5"),
    (".msgpack",),
    (".eqx",),
    (".gguf",),
)
"""A folder may hold one model in several formats. The first of these that it has is read."""

_NOT_WEIGHTS = re.compile(
    r"(training_args|optimizer|scheduler|scaler|rng_state|openvino)[\w-]*\.\w+"
)
_VARIANT = re.compile(r"\.(bf16|fp\d+|ema|non_ema)(?=[.-])")
_INDEX = re.compile(r".*?(\.\w+)\.index(\.\w+)?\.json|.*\.weights\.json")
_MODEL = re.compile("Model|Autoencoder")
"""The classes of a pipeline's components that have weights."""
_STEP = re.compile(r"(?:checkpoint|ckpt|step)?[-_]?(\d+)")
_ORBAX_STEP = re.compile(r"(.+)_(\d+)")


def tensors_at(path: Path, opened: Opened) -> list[Stored]:
    if not path.is_dir():
        return _file(path, opened)
    if (tensors := _folder(path, opened)) is not None:
        return tensors
    if models := sorted(path.glob("models--*")):
        examples = some(model.name for model in models)
        raise InputError(f"{shown(path)} is a cache of models; give the folder of one: {examples}")
    if (path / "saved_model.pb").exists():
        raise InputError(f"{shown(path)} is a TensorFlow SavedModel; save the model as .keras")
    raise InputError(f"the folder {shown(path)} has no file of weights that initx reads")


def is_index(path: Path) -> bool:
    """Whether a JSON file lists a checkpoint's shards or parts, going by its name or its keys."""
    if _INDEX.fullmatch(path.name) or path.name == "model_index.json":
        return True
    return path.is_file() and b'"weight_map"' in _contents(path)


def _file(path: Path, opened: Opened) -> list[Stored]:
    if not path.is_file():
        return tensors_in(path, opened)
    if path.suffix == ".distcp" or path.name == ".metadata":
        opened.note(f"{named(path.name)} is one part, so its folder is read.")
        return DISTRIBUTED.read(path.parent, opened)
    if path.suffix.lower() != ".json":
        return _with_its_shards(path, opened)
    if path.name == "model_index.json":
        return tensors_at(path.parent, opened)
    return _index(path, opened)


def _with_its_shards(file: Path, opened: Opened) -> list[Stored]:
    """A file that is one shard of several stands for them all."""
    indexes = (x for x in sorted(file.parent.glob("*.json")) if _INDEX.fullmatch(x.name))
    index = next((x for x in indexes if json.dumps(file.name).encode() in _contents(x)), None)
    shards = [] if index else shards_of(file)
    if index or len(shards) > 1:
        opened.note(f"{named(file.name)} is one shard, so the others are read with it.")
    if index:
        return _index(index, opened)
    return [tensor for shard in shards for tensor in tensors_in(shard, opened)]


def _folder(path: Path, opened: Opened) -> list[Stored] | None:
    """The tensors of a folder of any kind; None if it has no weights."""
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    names = {entry.name for entry in entries}
    if "_METADATA" in names:
        return ORBAX.read(path, opened)
    # Lightning leaves a meta.pt beside the parts, so only an export to safetensors comes first.
    suffixes = set(map(_suffix, entries))
    if ".distcp" in suffixes and ".safetensors" not in suffixes:
        return DISTRIBUTED.read(path, opened)
    if "snapshots" in names and (path.name.startswith("models--") or "blobs" in names):
        return _folder(_snapshot(path), opened)
    if names & {"model_index.json", "_CHECKPOINT_METADATA"}:  # a pipeline, or Orbax's items
        folders = [e for e in entries if e.is_dir() and not opened.skips([e.name])]
        parts = {folder.name: _folder(folder, opened) for folder in folders}
        if "model_index.json" in names:
            _require_parts(path, _components(path), parts)
        if found := {name: tensors for name, tensors in parts.items() if tensors}:
            return found["default"] if list(found) == ["default"] else _prefixed(found)
    if (tensors := _weights(entries, opened)) is not None:
        later = _after_encoder(path) if "modules.json" in names else []
        parts = {name: _folder(path / name, opened) for name in later if (path / name).is_dir()}
        _require_parts(path, [name for name in later if name.endswith("Dense")], parts)
        return tensors + _prefixed({name: part or [] for name, part in parts.items()})
    if steps := _steps(path, entries):
        latest = steps[max(steps)]
        if len(steps) > 1:
            opened.note(f"Of the {len(steps)} steps here, the last is read: {named(latest.name)}.")
        return tensors_at(latest, opened)
    return None


def _steps(run: Path, entries: Sequence[Path]) -> dict[int, Path]:
    """A training run's checkpoints by their step. Orbax lets a run choose what comes before it."""
    if usual := {int(step[1]): e for e in entries if (step := _STEP.fullmatch(e.name))}:
        return usual
    saved = (entry for entry in entries if (entry / "_CHECKPOINT_METADATA").is_file())
    found = [(step, e) for e in saved if (step := _ORBAX_STEP.fullmatch(e.name))]
    if len(prefixes := sorted({step[1] for step, _ in found})) > 1:
        raise InputError(f"{shown(run)} holds the runs {some(prefixes)}; give one step's folder")
    return {int(step[2]): entry for step, entry in found}


def _components(pipeline: Path) -> list[str]:
    """The folders that configure a model, and those that the pipeline says hold one."""
    configured = [x.parent.name for x in sorted(pipeline.glob("*/config.json"))]
    listing = json.loads(_contents(pipeline / "model_index.json"))
    kinds = {name: str(x[-1]) for name, x in listing.items() if x and isinstance(x, list)}
    return [*configured, *(name for name, kind in kinds.items() if _MODEL.search(kind))]


def _after_encoder(folder: Path) -> list[str]:
    """Sentence Transformers keeps the layers after the encoder in folders such as 2_Dense."""
    modules = json.loads(_contents(folder / "modules.json"))
    return [Path(module["path"]).name for module in modules if module["path"].strip(".")]


def _require_parts(folder: Path, names: list[str], parts: dict[str, list[Stored] | None]) -> None:
    for name in names:
        if not parts.get(name):
            raise InputError(f"{shown(folder / name)} has no file of weights that initx reads")


def _snapshot(cache: Path) -> Path:
    """The revision of a model in the Hugging Face cache that `main` points to, or its only one."""
    snapshots = {entry.name: entry for entry in sorted((cache / "snapshots").iterdir())}
    main = cache / "refs" / "main"
    commit = main.read_text("utf-8").strip() if main.is_file() else None
    if commit in snapshots or len(snapshots) == 1:
        return snapshots.get(commit or "") or snapshots.popitem()[1]
    if not snapshots:
        raise InputError(f"{shown(cache)} has no snapshot; download the model again")
    raise InputError(f"{shown(cache)} has no main revision; give one of the folders in snapshots/")


def _weights(entries: Sequence[Path], opened: Opened) -> list[Stored] | None:
    """The tensors of a folder's own files, in one format and one variant."""
    files = [e for e in entries if not e.is_dir() and not _NOT_WEIGHTS.fullmatch(e.name)]
    kinds = ([file for file in files if _suffix(file) in suffixes] for suffixes in _SUFFIXES)
    files, *other_formats = [kind for kind in kinds if kind] or [[]]
    if not files:
        return None
    # model.fp16.safetensors is model.safetensors once more. Of two such, the plainer is read.
    variants: dict[str, list[Path]] = {}
    usual = any(file.name.startswith("model") for file in files)
    for file in files:
        mistrals = usual and file.name.startswith("consolidated")  # the same, under other names
        variant = "consolidated" if mistrals else "".join(_VARIANT.findall(file.name))
        variants.setdefault(variant, []).append(file)
    files = variants.pop(min(variants))
    if others := [f for group in (*variants.values(), *other_formats) for f in group]:
        names = some(dict.fromkeys(re.sub(r"-\d+-of-\d+", "-*", file.name) for file in others))
        opened.note(f"Another format or variant, so not read: {names}.")

    indexes = [file for file in files if file.suffix == ".json"]
    files = [file for file in files if file not in indexes]
    indexed = [_index(index, opened) for index in indexes]  # each, for the shards that it misses
    if len(indexes) == 1 or not files:
        tensors = indexed[0]
        read = {tensor.path for tensor in tensors}
        if indexes[0] not in read and (strays := sorted(set(files) - read)):
            opened.note(f"Not in the index, so not read: {some(file.name for file in strays)}.")
        return tensors
    all_shards(files)  # for those that are missing
    parts = {file.name: tensors_in(file, opened) for file in files}
    tensors = [tensor for part in parts.values() for tensor in part]
    if len(parts) > 1 and len({tensor.name for tensor in tensors}) < len(tensors):
        opened.note("The files share tensor names, so each name starts with its file's.")
        return _prefixed(parts)
    return tensors


def _suffix(file: Path) -> str:
    """The suffix of a file, or of the shards that it is the index of."""
    index = _INDEX.fullmatch(file.name)
    return (index[1] or ".h5" if index else file.suffix).lower()


def _prefixed(parts: dict[str, list[Stored]]) -> list[Stored]:
    return [
        replace(t, name=f"{prefix}/{t.name}", tied_to=t.tied_to and f"{prefix}/{t.tied_to}")
        for prefix, tensors in parts.items()
        for t in tensors
    ]


def _contents(index: Path) -> bytes:
    if index.stat().st_size > MAX_HEADER:
        raise InputError(f"{shown(index)} is past the limit of {MAX_HEADER:,} bytes for an index")
    return index.read_bytes()


def _index(path: Path, opened: Opened) -> list[Stored]:
    contents = _contents(path)
    try:
        index = json.loads(contents)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown(path)} is not valid JSON: {error}") from None
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if isinstance(shards, dict) and any(".weights.h5" in str(file) for file in shards.values()):
        return KERAS_SHARDS.read(path, opened)
    if not (isinstance(shards, dict) and all(isinstance(file, str) for file in shards.values())):
        raise InputError(
            f"{shown(path)} is not a shard index: it has no weight_map from tensors to files"
        )
    held = {
        file: {tensor.name: tensor for tensor in tensors_in(shard_beside(path, file), opened)}
        for file in dict.fromkeys(shards.values())
    }
    listed = [path.parent / file for file in held]
    if strays := all_shards(listed) - set(listed):
        raise InputError(f"{shown(path)} leaves out the shard {named(min(strays).name)}")
    for name, file in shards.items():
        # An index of HDF5 shards spells names as TensorFlow does, and not as the reader.
        if name not in held[file] and not file.endswith(".h5"):
            raise InputError(f"{shown(path)} puts {named(name)} in {named(file)}, which lacks it")
    return [t for file in held for name, t in held[file].items() if shards.get(name, file) == file]
