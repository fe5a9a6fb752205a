"""How far a few optimizer steps move each layer's output, in no framework's terms."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .common.practice import Schedule


@dataclass
class Movement:
    """One layer at one width. Each figure is an RMS, and nan where it does not apply."""

    name: str
    operation: str
    """matrix, table, scale, attention or output."""
    fan_in: float = 1
    """For attention, how many products add up to one logit."""
    fan_out: float = 1
    multiplier: float | None = None
    """The constant that follows the layer. For attention, the one between q·k and the softmax."""
    attends: bool = False
    """Whether it makes an attention's queries or keys."""
    seen: float = math.nan
    """The size of what its matrix multiplies, before the first step."""
    size: float = math.nan
    final_size: float = math.nan
    update: float = math.nan
    """The size of the output's change, at the first step that moved it."""
    own_update: float = math.nan
    """The size of the change that its own parameters make, with its input held as it was: ΔW·x."""
    step: int | None = None


class Learner(Protocol):
    """A model that has just been built, with its inputs and any optimizer of its own."""

    @property
    def settings(self) -> dict[str, Any]:
        """Those of a Subject. With an optimizer, also its name as `optimizer`, and `lr` as None."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def bytes(self) -> int:
        """The memory that its parameters take."""

    def read(self, seed: int, schedule: Schedule) -> list[Movement]:
        """Trains the model, and returns its layers in the order in which they run."""


class UpdateLog:
    """Compares each layer's output after a step with the one before the first."""

    def __init__(self, steps: int, rms: Callable[[Any], float]) -> None:
        self.movements: dict[Hashable, Movement] = {}
        self.step = 0
        """How many steps the model has taken."""
        self._steps, self._rms = steps, rms
        self._starts: dict[Hashable, Any] = {}
        self._moved = False

    @property
    def watching(self) -> bool:
        """Whether the pass after this step has anything to tell."""
        return bool(self._starts) or self.step in (0, self._steps)

    def start(self, key: Hashable, movement: Movement, output: Any) -> None:
        """Takes an output before the first step. Nothing may write to it afterwards."""
        self.movements[key], self._starts[key] = movement, output
        movement.size = self._rms(output)

    def see(
        self, key: Hashable, output: Any, own: Callable[[], Any] | None = None, learns: bool = True
    ) -> None:
        """Takes an output after a step. `own` gives it anew from the layer's first input.

        `learns` says whether the layer has had a gradient. Behind a head of zeros it has none at
        first, and what weight decay does to it meanwhile is no measure of its learning.
        """
        if (movement := self.movements.get(key)) is None:
            return
        if self.step == self._steps:
            movement.final_size = self._rms(output)
        if (start := self._starts.get(key)) is None:
            self._moved = True
            return
        if own:
            change = self._rms(own() - start) if learns else 0
            self._moved = change != 0
            movement.own_update = change or math.nan
        # A router may send an expert other rows than before.
        update = self._rms(output - start) if output.shape == start.shape else math.nan
        if self._moved and update != 0:
            movement.update, movement.step = update, self.step
            del self._starts[key]
        elif self.step == self._steps:
            movement.update = update


class Scaled(NamedTuple):
    """A tensor that is a layer's output times a constant, whatever its shape has become."""

    movement: Movement | None
    """The layer's; None for a product of two signals, as attention's logits are."""
    factor: float = 1.0

    def settle(self) -> None:
        """Makes the constant the layer's multiplier, unless an earlier reader has set one."""
        if self.movement and self.movement.multiplier is None:
            self.movement.multiplier = self.factor


def followed(kind: str, known: Sequence[Scaled], signals: int, factor: float = 1) -> Scaled | None:
    """What an operation makes of its operands, of which `signals` depend on the model's input.

    A layer's multiplier is the constant between it and the next nonlinearity or sum. One before a
    matrix is that matrix's instead, and is already in its input. `kind` is matrix, product (of two
    signals), linear (which also multiplies by `factor`) or other.
    """
    if kind == "matrix" or not (known or kind == "product"):
        return None
    if kind == "product":
        both = known if len(known) >= signals else ()  # unlike attention's weights and values
        for scaled in both:
            if scaled.movement:
                scaled.movement.attends = True
        return Scaled(None, factor * math.prod(scaled.factor for scaled in both))
    if kind == "linear" and len(known) >= signals and len({id(s.movement) for s in known}) == 1:
        return known[0]._replace(factor=factor * known[0].factor)
    for scaled in known:
        scaled.settle()
    # The logits keep their constant when a bias of positions is added.
    return next((s for s in known if s.movement is None and kind == "linear"), None)
