"""One of the two things that `diff` compares: a model, a checkpoint or a saved result."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..checkpoints.checkpoint import open_checkpoint
from ..checkpoints.readers.stored import Stored
from ..errors import InputError, quoted
from ..models.adapter import Listing, Setup, is_model, listing_of, subject_of
from ..models.common.numpy_listing import unrun_of
from ..models.provenance import Provenance
from ..models.target import Starting, Target, built
from ..models.user_errors import is_installed
from ..models.writes import Write
from ..names import some
from ..results.check import Check
from ..results.loading import load
from .pinned import Pinned, is_result
from .saved import SavedListing

_STATE = ("mean", "variance", "quantization")
"""The roles of tensors that nobody initializes."""


@dataclass(frozen=True, eq=False)
class Side:
    label: str
    listing: Listing | Pinned
    notes: tuple[str, ...] = ()
    uses: Callable[[], Sequence[str]] | None = None
    """Runs the model, and names its parameters in the order of use. None if it has no inputs."""
    writes: Mapping[str, Write] = field(default_factory=dict)
    gaps: Collection[str] = ()
    meta: bool = False

    @property
    def tensors(self) -> list[Stored]:
        return [
            t for t in self.listing.tensors if t.real and t.role not in _STATE and not t.tied_to
        ]

    def trained(self, fresh: str | Iterable[str]) -> str:
        """The evidence that it may hold something learned, but for what the globs call fresh."""
        unrun = unrun_of(self.tensors).knowing(written=self.writes)
        provenance = Provenance(unrun, unrun.matching(fresh, "fresh"))
        return provenance.why if provenance.protected else ""

    def in_order_of_use(self) -> list[Stored]:
        """Those that the pass does not use come last."""
        places: dict[str, int] = {}
        for name in self.uses() if self.uses else ():
            places.setdefault(name, len(places))
        return sorted(self.tensors, key=lambda tensor: places.get(tensor.name, len(places)))


@contextmanager
def opened(source: object, letter: str, setup: Setup, starting: Starting) -> Iterator[Side]:
    """An error in opening it names the side."""
    with ExitStack() as resources:
        try:
            side = _open(source, setup, starting, resources)
            if not side.tensors:
                raise InputError(f"{quoted(side.label, 200)} has no parameters")
        except InputError as error:
            raise InputError(f"{letter}: {error}") from error.__cause__
        if unread := [t.name for t in side.listing.tensors if t.size and not t.read]:
            side = replace(side, notes=(*side.notes, f"Not read, for its dtype: {some(unread)}."))
        yield replace(side, notes=tuple(f"{letter}: {note}" for note in side.notes))


def _open(source: object, setup: Setup, starting: Starting, resources: ExitStack) -> Side:
    if isinstance(source, str | os.PathLike):
        text = os.fspath(source)
        if text.endswith(".py"):
            raise InputError(f"name what builds the model, as in {quoted(text + ':build', 200)}")
        if is_result(text):
            return Side(text, Pinned.of(load(text), text))
        if not _is_target(text):
            checkpoint = resources.enter_context(open_checkpoint(text))
            return Side(text, SavedListing.of(checkpoint.tensors, setup.seed), checkpoint.notes)
        source = Target(text)
    if isinstance(source, Check):
        return Side(label := str(source.experiment["target"]), Pinned.of(source, label))
    inputs = None
    if isinstance(source, tuple | list) and len(source) == 2 and is_model(source[0]):
        source, inputs = source
    with _own_imports(source):
        given = resources.enter_context(built(source, setup.seed, starting))
    if not is_model(given.model):
        raise InputError(
            "diff takes a model, a function that builds one, a target such as model.py:build, or "
            f"the path of a checkpoint or a saved result, not {quoted(type(given.model).__name__)}"
        )
    inputs = given.inputs if inputs is None else inputs
    if inputs is not None:  # the flags are for a side that has none
        setup = Setup(seed=setup.seed)
    setup = replace(setup, weights=given.weights)
    listing = listing_of(given.model, inputs, setup)
    side = Side(
        given.label, listing, given.notes, None, given.writes, given.gaps, bool(given.weights)
    )
    if inputs is None and setup.input_shape is None and setup.data is None:
        return side

    def uses() -> Sequence[str]:
        used = subject_of(given.model, inputs, setup).trace(setup.seed).first_uses
        return [re.sub(r"(\[\d+\])+$", "", name) for name in used]  # a stack's block

    return replace(side, uses=uses)


def _is_target(text: str) -> bool:
    place, _, attribute = text.rpartition(":")
    named = place and all(part.isidentifier() for part in attribute.split("."))
    return bool(named) and not os.path.lexists(os.path.expanduser(text))  # noqa: PTH111


@contextmanager
def _own_imports(source: object) -> Iterator[None]:
    """Forgets the modules beside a target's file, since the other may have its own `layers.py`."""
    place = source.text.rpartition(":")[0] if isinstance(source, Target) else ""
    known = set(sys.modules)
    yield
    if place.endswith(".py"):
        folder = Path(place).expanduser().absolute().parent
        for name in set(sys.modules) - known:
            file = vars(sys.modules[name]).get("__file__") if sys.modules[name] else None
            beside = isinstance(file, str) and Path(file).is_relative_to(folder)
            if beside and not is_installed(str(file)) and Path(str(file)).name != Path(place).name:
                del sys.modules[name]
