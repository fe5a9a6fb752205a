"""A change of a signal or a gradient that is to be explained, and what a suspect makes of it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..network.profile import LINEAR, Profile
from ..results.findings import Cause
from ..results.run import Figures
from .anatomy import Anatomy, Makeup, Matrix


class Claim(NamedTuple):
    """What a suspect accounts for."""

    decades: float
    """In the direction of the change."""
    cause: Cause
    layer: int | None = None
    """The one layer at fault, if one is."""


@dataclass(frozen=True, eq=False)
class Case:
    """Some layers, across which one pass changes by some signed decades."""

    anatomy: Anatomy
    figures: Figures
    span: range
    change: float
    forward: bool = True

    @property
    def grows(self) -> bool:
        return self.change > 0

    @cached_property
    def layers(self) -> list[Makeup]:
        return [self.anatomy.layers[index] for index in self.span]

    @cached_property
    def matrices(self) -> list[tuple[int, Matrix]]:
        """The matrices with their layers, the one that does most for the change first.

        Those behind a norm count only if there are no others.
        """
        found = [(i, matrix) for i in self.span for matrix in self.anatomy.layers[i].matrices]
        found = [pair for pair in found if not pair[1].normed] or found
        return sorted(found, key=lambda pair: -self.along(pair[1].mismatch))

    @property
    def typical(self) -> Matrix | None:
        return self.matrices[len(self.matrices) // 2][1] if self.matrices else None

    @property
    def activation(self) -> Profile:
        """The first of the layers' own."""
        return next((layer.activation for layer in self.layers if layer.activation), LINEAR)

    @property
    def merges(self) -> int:
        """How many branches are added to the trunk."""
        return sum(layer.merges for layer in self.layers if layer.place != "branch")

    def along(self, decades: float) -> float:
        """Signed decades, counted in the direction of the change."""
        return decades if self.grows else -decades

    def count(self, fact: str) -> int:
        return int(self.anatomy.column(fact)[self.span].sum())

    def effect_of(self, mismatch: Callable[[Matrix], float]) -> float:
        """The signed decades that the layers would make, if each matrix were off by so many.

        A matrix on the trunk multiplies the signal. A branch of gain g multiplies its mean square
        by 1 + g², or adds g² to it if the branch is normalized.
        """
        total, branch, branches = 0.0, 0.0, list[float]()
        for layer in self.layers:
            own = sum(mismatch(matrix) for matrix in layer.matrices if not matrix.normed)
            if layer.place == "branch":
                branch += own
            elif layer.merges:
                branches += [(branch + own) / layer.merges] * layer.merges
                branch = 0.0
            else:
                total += own
        if self.count("norms"):
            return total + branch + _root_of_squares([0, *branches])
        return total + branch + sum(_root_of_squares([0, gain]) for gain in branches)


def _root_of_squares(logs: Iterable[float]) -> float:
    """log10 √Σx², from each log10 x."""
    *_, top = ordered = sorted(logs)
    return top + math.log10(sum(100 ** (log - top) for log in ordered)) / 2
