"""What the user has chosen to look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ...engine.results.histogram import HISTOGRAM_AXES
from ...engine.results.run import BANDED

Item = TypeVar("Item")


@dataclass(frozen=True)
class View:
    layer: int = 1
    selected: int = 0
    """An index into the compared schemes, or into the like layers of a result of `scale`."""
    figures: tuple[str, str] = BANDED
    """Of the two charts."""
    tensor: str = "activation"
    histogram_axis: str = HISTOGRAM_AXES[0]
    fit: bool | None = None
    """Whether the axes follow the line in focus; None for wherever it would be too flat to read."""
    panes: tuple[str, ...] = ()
    """The names of those that a lesson shows; empty for all."""
    theory: bool = False
    playing: bool = False
    theme: str = "dark"
    ascii: bool = False


def following(items: Sequence[Item], item: Item, by: int = 1) -> Item:
    """The next or the previous one, in a circle. From anything else, the first."""
    return items[(items.index(item) + by) % len(items) if item in items else 0]
