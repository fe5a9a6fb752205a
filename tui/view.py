"""What the user has chosen to look at."""

from dataclasses import dataclass

from ..engine.results.run import BANDED


@dataclass(frozen=True)
class View:
    layer: int = 1
    selected: int = 0
    """An index into the compared schemes."""
    figures: tuple[str, str] = BANDED
    """Of the two charts."""
    tensor: str = "activation"
    fit: bool = False
    theory: bool = False
    playing: bool = False
    light: bool = False
    ascii: bool = False
