"""Which of a model's layers to chart together: its trunk, or one role across its blocks.

All of them in one line would be a sawtooth, since unlike layers differ by decades when sound.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...engine.names import blocks_of, role_of
from ...engine.results.check import Check
from ...engine.results.run import Figures
from .lines import PREVIEW, ChartedRun

_FEWEST = 3  # layers that make a line worth drawing

RIVAL_SLOTS = {"A": 1, "B": 3, "C": 4, "D": 5, "◆": PREVIEW}
"""The labels of other starts, and last that of one which is only looked at."""


@dataclass(frozen=True)
class Selection:
    title: str
    layers: tuple[int, ...]
    series: tuple[ChartedRun, ...]
    """The model, and the fixed one if there is one. Their runs hold only these layers."""
    blocks: tuple[int, ...] | None = None

    def position(self, layer: int) -> int:
        """Of this layer among the selected ones, or of the next that is."""
        return min(bisect_left(self.layers, layer), len(self.layers) - 1)


class ModelCharts:
    def __init__(
        self,
        check: Check,
        lines: Mapping[str, Figures] | None = None,
        rivals: Mapping[str, Figures] | None = None,
    ) -> None:
        """`lines` take the places of the model and the fixed one. `rivals` go by `RIVAL_SLOTS`."""
        self._run = check.runs[0]
        self.states = lines or {
            "now": self._run.figures,
            "fixed": check.fix.figures if check.fix else {},
            **(rivals or {}),
        }
        self._roles = self._run.roles or list(map(role_of, self._run.names))
        self._peers: dict[str, list[int]] = defaultdict(list)
        for layer, role in enumerate(self._roles):
            self._peers[role].append(layer)
        self._by_role: dict[str, Selection] = {}

    @cached_property
    def trunk(self) -> Selection:
        """Where a result names none, the commonest role that comes last in its block stands in."""
        if len(layers := sorted(set(self._run.trunk))) >= 2:
            return self._selection("trunk", layers)
        commonest = max(self._peers.values(), key=lambda peers: (len(peers), peers[-1]))
        if len(commonest) >= _FEWEST:
            return self.role(commonest[0])
        return self._selection("all layers", range(self._run.depth + 1))

    def role(self, layer: int) -> Selection:
        """This layer and its like in other blocks, or the trunk if it has too few."""
        role = self._roles[layer]
        if len(self._peers[role]) < _FEWEST:
            return self.trunk
        if role not in self._by_role:
            self._by_role[role] = self._selection(role, self._peers[role])
        return self._by_role[role]

    def _selection(self, title: str, layers: Sequence[int]) -> Selection:
        series = []
        for turn, (name, figures) in enumerate(self.states.items()):
            if "activation_std" in figures and {*map(len, figures.values())} == {len(self._roles)}:
                chosen = {key: values[list(layers)] for key, values in figures.items()}
                run = replace(self._run, figures=chosen)
                series.append(
                    ChartedRun(
                        {"fixed": 2, **RIVAL_SLOTS}.get(name, turn), run, not turn, name=name
                    )
                )
        blocks = blocks_of([self._run.names[layer] for layer in layers], self._run.names)
        return Selection(title, tuple(layers), tuple(series), tuple(blocks) if blocks else None)
