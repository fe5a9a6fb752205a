"""What a build did to a parameter, as the ledger tells it."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Mishap:
    """Something that a build was to do for a parameter, and did not."""

    kind: str
    """`missed` by a load, initialized on a `copy`, or `split` from one that it was tied to."""
    site: str
    other: str = ""
    """The checkpoint's key for it, or the parameter that it was tied to."""


@dataclass(frozen=True)
class Write:
    """A value that some line of code gave to a parameter while the model was built."""

    site: str
    origin: str | None = None
    """drawn, constant, loaded, trained or unwritten; None if it is not known."""
    learned: range = range(0)
    """The positions, in C order, outside which its values are known to be fresh."""
    undone: "Write | None" = None
    """What this one replaced: loaded values, or a deliberate value along with others' defaults."""
    mean: float = math.nan
    std: float = math.nan
    mishap: Mishap | None = None
    by_loader: bool = False
    """Whether a loader wrote it, if only with the fresh values of another model."""
    drawn_at: str = ""
    """The line that last set all its values. Any later one has only built on those."""
    asked_mean: float = 0.0
    """The mean that `normal_` was given, which is often meant as the std."""
