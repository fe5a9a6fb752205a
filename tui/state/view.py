"""What the user has chosen to look at."""

from dataclasses import dataclass

from ...engine.results.run import BANDED

HISTOGRAM_AXES = ("own", "shared", "depth")
"""An axis for each scheme, one of log magnitude for all, or that with a row for each layer."""


@dataclass(frozen=True)
class View:
    layer: int = 1
    selected: int = 0
    """An index into the compared schemes."""
    figures: tuple[str, str] = BANDED
    """Of the two charts."""
    tensor: str = "activation"
    histogram_axis: str = HISTOGRAM_AXES[0]
    fit: bool = False
    theory: bool = False
    playing: bool = False
    theme: str = "dark"
    ascii: bool = False
