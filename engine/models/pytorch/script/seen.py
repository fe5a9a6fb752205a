"""What has been seen of a script's passes, and the Subjects that can be made of that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ...step import MOST_VALUES, Feed
from ...user_errors import own_line
from ..optimizers import needs_closure
from ..recording.gradients import upstream
from ..subject import TorchSubject, require_measurable
from ..values import measurable
from . import owners
from .tape import Pass, Tape
from .tracks import Track

_MOST_KINDS = 16
"""Past this many, as when layers are skipped at random, only the line tells passes apart."""


@dataclass(eq=False)
class Kind:
    """The passes that one line starts through the same modules."""

    tracks: list[Track]
    modes: dict[nn.Module, bool]
    passes: list[Pass] = field(default_factory=list)
    size: int = 0
    """How many values of the data those hold."""
    times: int = 0
    """How many of them the first update that used any took."""
    optimizers: dict[Optimizer, None] = field(default_factory=dict)
    """Copies of those that have stepped right after one."""


class Seen:
    def __init__(self, most_batches: int) -> None:
        self._most_batches = most_batches
        self.tracks: dict[int, Track] = {}
        """By the tensor's id."""
        self._kinds: dict[object, Kind] = {}
        self._buffers: dict[int, tuple[Tensor, Tensor]] = {}
        self._names: dict[int, str] = {}

    @property
    def weights(self) -> list[Track]:
        """Beside parameters, another leaf is most likely an input that is being attacked."""
        tracks = list(self.tracks.values())
        return [track for track in tracks if isinstance(track.tensor, nn.Parameter)] or tracks

    def add(self, taped: Pass, loss: Tensor) -> Kind:
        key = own_line(), frozenset(taped.modes) if len(self._kinds) < _MOST_KINDS else None
        kind = self._kinds[key] = self._kinds.get(key) or self._new_kind(taped, loss)
        if len(kind.passes) < self._most_batches and kind.size < MOST_VALUES:
            kind.passes.append(taped)
            kind.size += sum(x.numel() for x in taped.given if not x.requires_grad)
        return kind

    def _new_kind(self, taped: Pass, loss: Tensor) -> Kind:
        leaves = [node.variable for node in upstream([loss.grad_fn]) if hasattr(node, "variable")]
        called = [p for module in taped.modes for p in module.parameters(recurse=False)]
        tensors = {id(x): x for x in (*called, *leaves) if x.requires_grad and measurable(x)}
        self.tracks |= {key: Track(x) for key, x in tensors.items() if key not in self.tracks}
        for buffer in (x for module in taped.modes for x in module.buffers(recurse=False)):
            if id(buffer) not in self._buffers:
                self._buffers[id(buffer)] = buffer, buffer.clone()
        self._names = owners.variables() | self._names
        return Kind([self.tracks[key] for key in tensors], taped.modes)

    def adopt(self, kind: Kind) -> None:
        """After a first pass, takes the parameters that it reached out of sight of its graph."""
        for key, tensor in owners.held().items():
            if tensor.grad is not None and key not in self.tracks and measurable(tensor):
                kind.tracks.append(self.tracks.setdefault(key, Track(tensor)))

    def rewind(self) -> None:
        own = filter(None, (self.tracks.get(id(p)) for p in self.model[0].parameters()))
        starts = ((track.tensor, track.start) for track in own)
        for tensor, start in (*self._buffers.values(), *starts):
            if tensor.shape == start.shape:
                tensor.data.copy_(start)

    @cached_property
    def model(self) -> tuple[nn.Module, str]:
        """With the script's words for it. It is settled once, so that all traces are alike."""
        held = owners.held()
        # A leaf that is neither a parameter nor updated is an input whose gradient is wanted.
        tensors = [
            x.tensor
            for key, x in self.tracks.items()
            if isinstance(x.tensor, nn.Parameter)
            or key in held
            or (x.motion.updates and x.motion.lost < 1)
        ]
        modules = {module for kind in self._kinds.values() for module in kind.modes}
        model, words = owners.model_of(modules, tensors, self._names)
        require_measurable(model)
        return model, words

    @cached_property
    def _traced(self) -> list[Kind]:
        """As few kinds of pass as reach all the parameters, the widest first."""
        kinds = [kind for kind in self._kinds.values() if kind.times] or [*self._kinds.values()]
        left, chosen = {x for kind in kinds for x in kind.tracks if x.reached}, list[Kind]()
        while left or not chosen:
            # Of a GAN's passes, the last is the one that goes back through both networks.
            chosen.append(max(kinds[::-1], key=lambda kind: len(left.intersection(kind.tracks))))
            left.difference_update(chosen[-1].tracks)
        return chosen

    @property
    def opposed(self) -> bool:
        """Whether optimizers step on losses of their own, of which the traced passes lack some."""

        def stepping(kinds: Iterable[Kind]) -> set[frozenset[Optimizer]]:
            return {frozenset(kind.optimizers) for kind in kinds if kind.times}

        return stepping(self._kinds.values()) != stepping(self._traced)

    def _tape(self, passes: Iterable[Pass]) -> Tape:
        times = (kind.times or 1 for kind in self._traced)
        return Tape.of(list(zip(passes, times, strict=True)), self.model[0].parameters())

    def _subject(self, tape: Tape) -> TorchSubject:
        return TorchSubject(self.model[0], tape, True, None, Feed(tape))

    def alone(self, taped: Pass) -> TorchSubject:
        return self._subject(Tape.of([(taped, 1)], self.model[0].parameters()))

    @cached_property
    def first(self) -> TorchSubject:
        return self._subject(self._tape(kind.passes[0] for kind in self._traced))

    def trainable(self) -> TorchSubject:
        """Its copies train on the later passes, with the optimizers that followed them."""
        first, kinds = self.first.inputs, self._traced
        tapes = map(self._tape, zip(*(kind.passes[1:] for kind in kinds), strict=False))
        others = [tape for tape in tapes if not _are_equal(tape.args, first.args)]
        own = tuple({optimizer: None for kind in kinds for optimizer in kind.optimizers})
        own = () if any(map(needs_closure, own)) else own
        return replace(self.first, feed=Feed(first, others), optimizers=own)


def _are_equal(one: Sequence[Tensor], other: Sequence[Tensor]) -> bool:
    dense = ([x for x in tensors if x.layout == torch.strided] for tensors in (one, other))
    return len(one) == len(other) and all(map(torch.equal, *dense))
