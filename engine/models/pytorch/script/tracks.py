"""Keeps track of each parameter's gradient and values, between backward passes and updates."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ....arrays import Array
from ...diary import Moved
from ...motion import Motion
from ..optimizers import sampled
from ..recording.flow import version_of


@dataclass(eq=False)
class Track:
    tensor: Tensor
    motion: Motion = field(default_factory=Motion)
    reached: bool = False
    """Whether any backward pass has given it a gradient."""
    norm: float = 0.0
    """That of the gradient which waits for an update."""
    _used: bool = False
    """Whether what `.grad` holds has been through an update."""
    _cleared_after: object = None
    """The kind of pass whose gradient was cleared unused."""
    _kind: object = None
    _before: object = None
    """What `.grad` was when the pass began."""
    _lost: bool = False
    """Whether the update under way has come after its gradient was cleared."""

    def __post_init__(self) -> None:
        self.start = self.tensor.detach().clone()
        self.version, self._values = version_of(self.tensor), sampled(self.tensor)
        self.is_matrix = self.tensor.ndim > 1 and bool(self._values.any())

    def before_pass(self) -> None:
        if (self._used or self.norm) and self._is_clear():
            self._cleared_after = (
                self._kind if 0 < self.norm < math.inf and not self.changed else None
            )
            self._used, self.norm = False, 0.0
        self._before = _identity(self.tensor.grad)

    def after_pass(self, gradient: Tensor | None, kind: object, scale: float) -> None:
        if gradient is None or _identity(gradient) == self._before:  # this pass did not reach it
            return
        if self.norm == 0 and gradient is not self.tensor.grad:  # the script sets it itself
            self._used = False
        values = gradient.coalesce().values() if gradient.is_sparse else gradient
        wide = torch.promote_types(values.dtype, torch.float32)
        flat = values.detach().reshape(-1).to(wide)
        self.norm = math.sqrt(flat @ flat) / scale  # several times faster than `norm`
        self.reached, self._kind = True, kind
        # Which values get a gradient changes slowly, and a sample costs as much as the norm.
        due = not self.motion.pushed or self.motion.updates.bit_count() < 2
        if due and 0 < self.norm < math.inf:
            self.motion.push(sampled(gradient))

    def before_update(self) -> None:
        self._lost = bool(self.norm) and self._is_clear()

    def updated(self, rate: float | None, site: str) -> Moved:
        motion, before = self.motion, self._values
        motion.uncleared += self._used and bool(self.norm)
        motion.cleared += self._lost
        motion.dropped += self._cleared_after is not None and self._cleared_after == self._kind
        motion.site, self._values = site, sampled(self.tensor)
        moved = Moved(self.norm, motion.update(before, self._values, self.norm, rate))
        self._used, self.norm, self._cleared_after = self._used or bool(self.norm), 0.0, None
        self._lost = False
        return moved

    @property
    def changed(self) -> bool:
        """Whether it has other values than at the last update."""
        now: Array = sampled(self.tensor)
        return now.tobytes() != self._values.tobytes()

    def _is_clear(self) -> bool:
        gradient = self.tensor.grad
        if gradient is None or gradient.is_sparse:
            return gradient is None or not gradient.coalesce().values().any()
        return not (
            gradient[(0,) * gradient.ndim] or gradient.any()
        )  # the first nearly always tells


def _identity(gradient: Tensor | None) -> object:
    """It changes when a pass adds to a gradient. A sparse one is always taken for new."""
    if gradient is None or gradient.is_sparse:
        return object()
    return gradient.data_ptr(), version_of(gradient)
