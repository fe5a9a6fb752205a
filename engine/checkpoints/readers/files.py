"""Which format a file has, and which reader and library that takes."""

import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from ...errors import InputError
from .stored import Opened, Stored, reading, shown


@dataclass(frozen=True)
class FileFormat:
    title: str
    reader: str
    """A function's dotted path from this folder. It is imported on use, with its library."""
    library: str = "numpy"
    extra: str = ""

    def read(self, path: Path, opened: Opened) -> list[Stored]:
        try:
            import_module(self.library)
        except Exception as error:  # a broken installation raises more than ImportError
            absent = isinstance(error, ModuleNotFoundError) and error.name == self.library
            state = "is not installed" if absent else f"does not load ({type(error).__name__})"
            raise InputError(
                f"{shown(path)} is {self.title}. Reading it needs {self.library}, which {state}; "
                f'in the initx checkout, run: pip install ".[{self.extra}]"'
            ) from None
        module, _, function = self.reader.rpartition(".")
        reader = getattr(import_module(module, __package__), function)
        with reading(path, f"begins as {self.title}, but is truncated or damaged"):
            return list(reader(path, opened))


SAFETENSORS = FileFormat("a safetensors file", ".safetensors.read")
NPZ = FileFormat("an .npz archive", ".arrays.read_npz")
EQUINOX = FileFormat("an Equinox or .npy file", ".arrays.read_records")
KERAS = FileFormat("a Keras model", ".hdf5.read_archive", "h5py", "h5")
KERAS_SHARDS = FileFormat("an index of Keras shards", ".hdf5.read_shards", "h5py", "h5")
HDF5 = FileFormat("an HDF5 file", ".hdf5.read", "h5py", "h5")
MSGPACK = FileFormat("a Flax msgpack file", ".flax.read", "msgpack", "msgpack")
ORBAX = FileFormat("an Orbax checkpoint", ".orbax.read", "tensorstore", "orbax")
GGUF = FileFormat("a GGUF file", ".gguf.read", "gguf", "gguf")
TORCH = FileFormat("a PyTorch checkpoint", ".pytorch.saved.read", "torch", "torch")
DISTRIBUTED = FileFormat(
    "a distributed PyTorch checkpoint", ".pytorch.distributed.read", "torch", "torch"
)

_OLD_TORCH = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
"""The number that opens a file from before PyTorch 1.6, in a pickle of its own."""

_NPY = b"\x93NUMPY"


def tensors_in(path: Path, opened: Opened) -> list[Stored]:
    """Goes by the file's first bytes, since a name can mislead."""
    with reading(path, "is a truncated, damaged or encrypted archive"):
        if path.exists() and not path.is_file():
            raise InputError(f"{shown(path)} is not a regular file")
        with path.open("rb") as stream:
            start = stream.read(1 << 16)
        format = _format(path, start)
    return format.read(path, opened)


def _format(path: Path, start: bytes) -> FileFormat:
    if start[4:9] == b"\0\0\0\0{":
        return SAFETENSORS
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _zipped(path)
    if start.startswith(b"\x89HDF"):
        return HDF5
    if start.startswith(b"GGUF"):
        return GGUF
    # Equinox's manual suggests a line of JSON, with the hyperparameters, before the arrays.
    if (start.partition(b"\n")[2] if start[:1] == b"{" else start).startswith(_NPY):
        return EQUINOX
    if len(start) <= 8:
        raise InputError(f"{shown(path)} is {'truncated' if start else 'empty'}")
    if start[0] == 0x80 and 2 <= start[1] <= 5:
        if _OLD_TORCH in start[:32]:
            return TORCH
        raise InputError(
            f"{shown(path)} is a plain pickle, which can run code when it is loaded; save the "
            "weights with torch.save, or with numpy.savez(PATH, **arrays)"
        )
    if _opens_a_map(start):
        return MSGPACK
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{shown(path)} is a Git LFS pointer; fetch the file with `git lfs pull`")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{shown(path)} is a web page; download the file itself")
    raise InputError(
        f"{shown(path)} is in none of the formats that initx reads: safetensors, PyTorch, Keras, "
        "Flax, Orbax, Equinox, GGUF and .npz"
    )


def _opens_a_map(start: bytes) -> bool:
    """Msgpack has no signature, but Flax always writes a map whose keys are strings."""
    header = 1 if 0x81 <= start[0] <= 0x8F else {0xDE: 3, 0xDF: 5}.get(start[0])
    return header is not None and (0xA0 <= start[header] <= 0xBF or start[header] == 0xD9)


def _zipped(path: Path) -> FileFormat:
    with zipfile.ZipFile(path) as archive:
        members = {member.rpartition("/")[2] for member in archive.namelist()}
    if "constants.pkl" in members:
        raise InputError(
            f"{shown(path)} is a TorchScript program, which runs code when it is loaded; if you "
            "trust it, save its weights with torch.save(torch.jit.load(PATH).state_dict(), ...)"
        )
    if "data.pkl" in members:
        return TORCH
    if "model.weights.h5" in members:
        return KERAS
    if members and not any(member.endswith(".npy") for member in members):
        raise InputError(f"{shown(path)} is a zip archive, but not one of Keras, PyTorch or numpy")
    return NPZ
