"""Makes sense of a script's backward passes and updates, however they take turns."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from torch import Tensor
from torch._C import DisableTorchFunction
from torch.optim import Optimizer

from ....errors import InputError
from ...diary import Diary, Row, Start
from ...user_errors import own_line
from ..ledger import Ledger
from ..optimizers import copy_of, rate_of
from . import owners
from .seen import Kind, Seen
from .tape import Pass
from .tracks import Track

_MOST_PASSES = 1024
"""Without an update, after which none is expected any more."""

_MOST_OPTIMIZERS = 8
"""That take turns in one step. A script with more makes new ones as it goes."""


class Loop:
    def __init__(self, diary: Diary, ledger: Ledger) -> None:
        self._diary, self._ledger, self._seen = diary, ledger, Seen(diary.most_batches)
        self._copies: dict[Optimizer, Optimizer] = {}
        """Each optimizer that has stepped, with a copy from before it did."""
        self._turns: list[set[Track]] = []
        """What each update of the current step has held. The next on the same begins another."""
        self._waiting: list[tuple[Kind, float]] = []
        """The passes since the last update, with their losses."""
        self._passes = 0
        """How many there have been, with those that a gradient scaler let go."""
        self._earlier: int | None = None
        """While an optimizer steps, how many of those came before it began."""

    def before_pass(self, taped: Pass, loss: Tensor) -> Kind:
        self._diary.follower = self
        if self._updated_by_hand():
            if self._diary.full:
                self._diary.end(None)
            self._snapshot()
        kind = self._seen.add(taped, loss)
        if not math.isfinite(taped.value):
            self._incident("nan", taped)
        elif kind.modes != taped.modes:
            self._incident("modes", taped)
        for track in self._seen.tracks.values():
            track.before_pass()
        # Passes whose gradient has been thrown away, as those of an attack are, train nothing.
        if self._earlier is None and not any(track.norm for track in self._seen.weights):
            self._waiting.clear()
        # Of a closure's passes, as in a line search, only the first counts.
        if self._earlier in (None, len(self._waiting)):
            self._waiting.append((kind, taped.value))
        return kind

    def after_pass(self, kind: Kind, taped: Pass, returned: Mapping[int, Tensor | None]) -> None:
        """`returned` are the gradients by id, if they have not gone to `.grad`."""
        if kind.passes[0] is taped and not self._diary.step:
            self._seen.adopt(kind)
        for track in kind.tracks:
            gradient = returned.get(id(track.tensor)) if returned else track.tensor.grad
            track.after_pass(gradient, kind if self._earlier is None else object(), taped.scale)
        if not all(math.isfinite(track.norm) for track in kind.tracks):
            if taped.scale == 1:
                self._incident("nan", taped)
            else:  # the scaler will skip the update, and lower its scale
                self._waiting.clear()
        self._passes += 1
        if self._passes > _MOST_PASSES:
            self._diary.end(None)

    def before_step(self, optimizer: Optimizer) -> None:
        if optimizer not in self._copies and len(self._copies) < _MOST_OPTIMIZERS:
            self._copies[optimizer] = copy_of(optimizer)
        if self._begins_step(held := self._held_by(optimizer)):
            self._snapshot()
        with DisableTorchFunction():  # the hooks would double the cost of each call
            for track in held:
                track.before_update()
        self._earlier = len(self._waiting)

    def after_step(self, optimizer: Optimizer) -> None:
        self._earlier, rates = None, dict[tuple[int, int], float | None]()
        if copy := self._copies.get(optimizer):
            number = list(self._copies).index(optimizer)
            for index, group in enumerate(optimizer.param_groups[: len(copy.param_groups)]):
                rate = rates[number, index] = rate_of(group)
                if rate:  # as a scheduler notes the rate that its warm-up leads to
                    copied = copy.param_groups[index]
                    copied["initial_lr"] = max(rate, copied.get("initial_lr", 0))
            for kind, _ in self._waiting:
                kind.optimizers[copy] = None
        self._update(self._held_by(optimizer), rates, own_line())
        if self._diary.full:
            self._diary.end(None)

    def _begins_step(self, tracks: Iterable[Track]) -> bool:
        return set(tracks) in self._turns or len(self._turns) in (0, _MOST_OPTIMIZERS)

    def _held_by(self, optimizer: Optimizer) -> dict[Track, float | None]:
        """Each with its rate."""
        return {x: rate_of(group) for group in optimizer.param_groups for x in self._in(group)}

    def _in(self, group: Mapping[str, list[Tensor]]) -> list[Track]:
        return list(filter(None, (self._seen.tracks.get(id(p)) for p in group["params"])))

    def _updated_by_hand(self) -> bool:
        """Without an optimizer, an update only shows afterwards, in weights that have changed."""
        if self._copies or not self._waiting or self._has_optimizer:
            return False
        if not any(track.changed for track in self._seen.weights):
            return False
        self._update(dict.fromkeys(self._seen.tracks.values()), {}, "")
        return True

    @cached_property
    def _has_optimizer(self) -> bool:
        return not owners.held().keys().isdisjoint(self._seen.tracks)

    def _update(
        self,
        tracks: Mapping[Track, float | None],
        rates: dict[tuple[int, int], float | None],
        site: str,
    ) -> None:
        begins = self._begins_step(tracks)
        self._turns = [set(tracks)] if begins else [*self._turns, set(tracks)]
        step = self._diary.step if begins else self._diary.step - 1
        for kind, times in Counter(kind for kind, _ in self._waiting).items():
            kind.times = kind.times or times
        with DisableTorchFunction():
            moved = {track.motion: track.updated(rate, site) for track, rate in tracks.items()}
        row = Row(step, sum(loss for _, loss in self._waiting), moved, rates)
        self._diary.write(
            row, [track.motion for track in tracks if track.is_matrix and track.reached]
        )
        self._waiting, self._passes = [], 0

    def _snapshot(self) -> None:
        if self._diary.due and self._diary.follower:
            self._diary.trace(self._seen.first)

    def _incident(self, what: str, taped: Pass) -> None:
        diary = self._diary
        if diary.step and what not in diary.incidents:
            with suppress(InputError):
                diary.incidents[what] = diary.step, self._seen.alone(taped).trace(diary.seed)

    def rewound(self) -> Start:
        self._updated_by_hand()
        seen, held = self._seen, owners.held()
        if self._diary.step:
            self._diary.trace(seen.first)
        model, words = seen.model
        for track in seen.tracks.values():
            if not track.motion.updates and track.changed:  # as from master weights in float32
                track.updated(None, "")
        seen.rewind()
        tracks = {
            n: seen.tracks[id(p)] for n, p in model.named_parameters() if id(p) in seen.tracks
        }
        for track in tracks.values():
            track.motion.held = id(track.tensor) in held if held else None
            # What nothing reaches and nothing holds is as good as frozen, as a target network is.
            if track.motion.held is False and not track.reached:
                track.tensor.requires_grad_(False)
        versions = {name: track.version for name, track in tracks.items()}
        optimizers = [
            (type(one).__name__, [[x.motion for x in self._in(g)] for g in one.param_groups])
            for one in self._copies
        ]
        return Start(
            seen.trainable(),
            {"written": self._ledger.of(model), "updates": versions},
            {name: track.motion for name, track in tracks.items()},
            optimizers,
            words,
            seen.opposed,
        )
