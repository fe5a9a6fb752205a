"""Makes sense of a script's backward passes and updates, however they take turns."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ...diary import Diary, Row, Start
from ...step import MOST_BATCHES, MOST_VALUES, Feed
from ...trace import Trace
from ...user_errors import own_line
from ..ledger import Ledger
from ..optimizers import copy_of, needs_closure, rate_of
from ..recording.gradients import upstream
from ..subject import TorchSubject, require_measurable
from ..values import measurable
from . import owners
from .tape import Pass, Tape
from .tracks import Track

_MOST_PASSES = 1024
"""Without an update, after which none is expected any more."""


class Kind:
    """The passes that one line starts through the same modules."""

    def __init__(self, first: Pass, tracks: list[Track]) -> None:
        self.passes, self.tracks, self.modes = [first], tracks, first.modes
        self.times = 1
        """How many of them the first update took."""
        self.optimizers: dict[Optimizer, None] = {}
        """Those that have stepped right after one."""
        self.size = 0


class Loop:
    def __init__(self, diary: Diary, ledger: Ledger) -> None:
        self._diary, self._ledger = diary, ledger
        self._tracks: dict[int, Track] = {}
        self._kinds: dict[object, Kind] = {}
        self._names: dict[int, str] = {}
        self._buffers: list[tuple[Tensor, Tensor]] = []
        self._optimizers: dict[Optimizer, Optimizer] = {}
        """Each that has stepped, with a copy from before it did."""
        self._counts = Counter[Optimizer | None]()
        self._waiting: list[tuple[Kind, float]] = []
        """The passes since the last update, with their losses."""
        self._inside: int | None = None
        """While an optimizer steps, how many passes were waiting when it began."""

    def before_pass(self, taped: Pass, loss: Tensor) -> Kind:
        self._diary.follower, value = self, float(loss.detach().sum()) / taped.scale
        if not self._optimizers:
            self._update_by_hand()
            if self._diary.full:
                self._diary.end(None)
        kind = self._kind_of(taped, loss)
        if not math.isfinite(value):
            self._incident("nan", taped)
        elif kind.modes != taped.modes:
            self._incident("modes", taped)
        for track in self._tracks.values():
            track.before_pass()
        if self._inside is not None:  # of a closure's passes, as in a line search, one counts
            del self._waiting[self._inside :]
        self._waiting.append((kind, value))
        return kind

    def after_pass(self, kind: Kind, taped: Pass, returned: Mapping[int, Tensor | None]) -> None:
        """`returned` are the gradients by id, if they have not gone to `.grad`."""
        for track in kind.tracks:
            gradient = returned.get(id(track.tensor)) if returned else track.tensor.grad
            track.after_pass(gradient, kind if self._inside is None else object(), taped.scale)
        if taped.scale == 1 and not all(math.isfinite(track.norm) for track in kind.tracks):
            self._incident("nan", taped)
        if len(self._waiting) > _MOST_PASSES:
            self._diary.end(None)

    def _kind_of(self, taped: Pass, loss: Tensor) -> Kind:
        key = own_line(), frozenset(taped.modes)
        if kind := self._kinds.get(key):
            if len(kind.passes) < MOST_BATCHES and kind.size < MOST_VALUES:
                kind.passes.append(taped)
                kind.size += sum(x.numel() for x in taped.given if not isinstance(x, nn.Parameter))
            return kind
        leaves = [node.variable for node in upstream([loss.grad_fn]) if hasattr(node, "variable")]
        called = [p for module in taped.modes for p in module.parameters(recurse=False)]
        tensors = {id(x): x for x in (*called, *leaves) if x.requires_grad and measurable(x)}
        self._tracks |= {key: Track(x) for key, x in tensors.items() if key not in self._tracks}
        known = {id(buffer) for buffer, _ in self._buffers}
        buffers = (x for module in taped.modes for x in module.buffers(recurse=False))
        self._buffers += [(x, x.clone()) for x in buffers if id(x) not in known]
        self._names = owners.variables() | self._names
        return self._kinds.setdefault(key, Kind(taped, [self._tracks[key] for key in tensors]))

    def _update_by_hand(self) -> None:
        """Without an optimizer, an update only shows afterwards, in weights that have changed."""
        if self._waiting and any(track.changed for track in self._tracks.values()):
            self._updated(None, dict.fromkeys(self._tracks.values()), {})
            self._snapshot()

    def before_step(self, optimizer: Optimizer) -> None:
        if optimizer not in self._optimizers:
            self._optimizers[optimizer] = copy_of(optimizer)
        if self._counts[optimizer] == self._diary.step:
            self._snapshot()
        for track in self._held_by(optimizer):
            track.before_update()
        self._inside = len(self._waiting)

    def after_step(self, optimizer: Optimizer) -> None:
        self._inside, number = None, list(self._optimizers).index(optimizer)
        rates = {(number, n): rate_of(group) for n, group in enumerate(optimizer.param_groups)}
        for group, rate in zip(
            self._optimizers[optimizer].param_groups, rates.values(), strict=False
        ):
            if rate and rate > group["lr"]:
                group["lr"] = rate
        for kind, _ in self._waiting:
            kind.optimizers[optimizer] = None
        self._updated(optimizer, self._held_by(optimizer), rates)
        if self._diary.full:
            self._diary.end(None)

    def _held_by(self, optimizer: Optimizer) -> dict[Track, float | None]:
        groups = (
            (id(p), rate_of(group)) for group in optimizer.param_groups for p in group["params"]
        )
        return {self._tracks[key]: rate for key, rate in groups if key in self._tracks}

    def _updated(
        self,
        optimizer: Optimizer | None,
        tracks: Mapping[Track, float | None],
        rates: dict[tuple[int, int], float | None],
    ) -> None:
        diary, site = self._diary, own_line() if optimizer else ""
        for kind, times in Counter(kind for kind, _ in self._waiting).items():
            kind.times = kind.times if self._counts[optimizer] else times
        moved = {track.motion: track.updated(rate, site) for track, rate in tracks.items()}
        row = Row(self._counts[optimizer], sum(loss for _, loss in self._waiting), moved, rates)
        diary.write(row, {x.motion: moved[x.motion] for x in tracks if x.is_matrix and x.reached})
        self._counts[optimizer] += 1
        self._waiting.clear()

    @cached_property
    def _model(self) -> tuple[nn.Module, str]:
        """It is settled when it is first needed, so that every trace has the same layers."""
        held = {
            id(p)
            for x in owners.alive(Optimizer)
            for g in getattr(x, "param_groups", ())
            for p in g["params"]
        }
        # A leaf that is neither a parameter nor updated is an input whose gradient is wanted.
        tensors = [
            track.tensor
            for key, track in self._tracks.items()
            if isinstance(track.tensor, nn.Parameter)
            or key in held
            or not torch.equal(track.tensor, track.start)
        ]
        modules = {module: None for kind in self._kinds.values() for module in kind.modes}
        model, words = owners.model_of(modules, tensors, self._names)
        require_measurable(model)
        return model, words

    @cached_property
    def _traced(self) -> list[Kind]:
        """As few kinds of pass as reach all the parameters, the widest first."""
        left, chosen = {x for x in self._tracks.values() if x.reached}, list[Kind]()
        while left or not chosen:
            # Of a GAN's passes, the last is the one that goes back through both networks.
            chosen.append(
                max(reversed(self._kinds.values()), key=lambda x: len(left.intersection(x.tracks)))
            )
            left.difference_update(chosen[-1].tracks)
        return chosen

    def _tape(self, passes: Sequence[tuple[Pass, float]]) -> Tape:
        return Tape.of(passes, self._model[0].parameters())

    def _subject(self, tape: Tape) -> TorchSubject:
        return TorchSubject(self._model[0], tape, True, None, Feed(tape))

    @cached_property
    def _first(self) -> Tape:
        return self._tape([(kind.passes[0], kind.times) for kind in self._traced])

    def _snapshot(self, last: bool = False) -> None:
        diary = self._diary
        if diary.step and self._kinds and (last or diary.due):
            diary.snapshots[diary.step] = self._subject(self._first).trace(
                diary.seed, None, diary.histograms
            )

    def _incident(self, what: str, taped: Pass) -> None:
        diary = self._diary
        if diary.step and what not in diary.incidents:
            tape = replace(self._tape([(taped, 1)]), autocast=True)
            diary.incidents[what] = diary.step, self._subject(tape).trace(diary.seed)

    def rewound(self) -> Start:
        if not self._optimizers:
            self._update_by_hand()
        self._snapshot(last=True)
        model, words = self._model
        for tensor, start in (
            *self._buffers,
            *((x.tensor, x.start) for x in self._tracks.values()),
        ):
            if tensor.shape == start.shape:
                tensor.data.copy_(start)
        optimizers = [x for x in owners.alive(Optimizer) if hasattr(x, "param_groups")]
        held = {id(p) for x in optimizers for group in x.param_groups for p in group["params"]}
        tracks = {
            n: self._tracks[id(p)] for n, p in model.named_parameters() if id(p) in self._tracks
        }
        for key, track in self._tracks.items():
            track.motion.held = key in held if optimizers else None
        for parameter in model.parameters() if self._optimizers else ():
            # What nothing reaches and nothing holds is as good as frozen, as a target network is.
            key = id(parameter)
            if key in self._tracks and not (key in held or self._tracks[key].reached):
                parameter.requires_grad_(False)
        writes, versions = self._ledger.of(model), {name: x.version for name, x in tracks.items()}

        def informed(trace: Trace) -> Trace:
            return trace.knowing(written=writes, updates=versions)

        groups = [
            (
                type(x).__name__,
                [
                    [self._tracks[id(p)].motion for p in g["params"] if id(p) in self._tracks]
                    for g in x.param_groups
                ],
            )
            for x in self._optimizers
        ]
        return Start(
            self._training_subject(),
            informed,
            {n: x.motion for n, x in tracks.items()},
            groups,
            words,
        )

    def _training_subject(self) -> TorchSubject:
        """Copies train on later passes of the traced kinds, with the optimizers that followed."""
        first, kinds = self._first, self._traced
        rounds = list(zip(*(kind.passes for kind in kinds), strict=False))[1:]
        tapes = [
            self._tape([(x, k.times) for x, k in zip(one, kinds, strict=True)]) for one in rounds
        ]
        others = [tape for tape in tapes if not _is_same(tape.args, first.args)]
        own: list[Any] = [
            self._optimizers[x] for x in dict.fromkeys(x for k in kinds for x in k.optimizers)
        ]
        own = [] if any(map(needs_closure, own)) else own
        return replace(self._subject(first), feed=Feed(first, others), optimizers=tuple(own))


def _is_same(one: Sequence[Tensor], other: Sequence[Tensor]) -> bool:
    return len(one) == len(other) and all(map(torch.equal, one, other))
