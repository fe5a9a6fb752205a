"""Finds the weights that are applied again and again to their own result, in a scan or a loop.

A backward pass from the last step alone then shows how far back its gradient reaches.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ....arrays import Array
from ...common.outputs import projections
from ...trace import FEWEST_STEPS, MOST_LOOPS, MOST_STEPS
from .graph import Value
from .layers import Site
from .primitives import scanned


@dataclass(frozen=True, eq=False)
class Loop:
    matrices: tuple[str, ...]
    steps: Sequence[Value]
    """A value for each step, or for a scan a single one that is stacked by step."""
    last: Value
    end: tuple[int, ...] = ()
    """Where the last step lies in `last`."""
    reverse: bool = False

    def push(self, active: bool) -> Array:
        """The gradient of `last` that a backward pass starts from."""
        last, push = self.last, self.last.zeros()
        if active:
            push[*last.steps, *self.end] = projections([last.shape[len(self.end) :]], 0)[0]
        return push


def loops(sites: Sequence[Site]) -> list[Loop]:
    found: dict[tuple[str, ...], Loop] = {}
    repeats: dict[tuple[str, ...], list[Value]] = defaultdict(list)
    for site in sites:
        matrices = [x for x in site.applied if x.role == "matrix"]
        recurrent = tuple(x.part.name for x in matrices if "carry" in x.seen.sources)
        if recurrent and (loop := _of_scan(site.value, recurrent)):
            found.setdefault(recurrent, loop)
        elif matrices:
            repeats[tuple(x.part.name for x in matrices)].append(site.value)
    for names, steps in repeats.items():
        if len(steps) > FEWEST_STEPS:
            found[names] = Loop(names, steps[-MOST_STEPS:-1], steps[-1])
    return list(found.values())[:MOST_LOOPS]


def _of_scan(last: Value, matrices: tuple[str, ...]) -> Loop | None:
    scan = last.maker
    if not (scan and scan.name == "scan" and scan.params["length"] >= FEWEST_STEPS):
        return None
    (_, carry, stacked), reverse = scanned(scan.params, scan.inputs), scan.params["reverse"]
    end = (0 if reverse else -1,) if scan.outputs.index(last) >= len(carry) else ()
    given = [value for value in stacked if value.signal and value.real and value.place]
    return Loop(matrices, given[:1], last, end, reverse) if given else None
