"""A fix as data: which tensors change, and how. `check` and `diff` both speak this language."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..arrays import Shape
from ..kernel import Kernel
from ..numbers import rounded
from ..schemes.distributions import Constant, Distribution
from .regions import Region, spelt


@dataclass(frozen=True)
class Draw:
    """Draws from a normal distribution."""

    std: float
    gain: float | None = None
    """The std times √fan_in, where the std follows from that and the fan-in from the shape."""
    centred: bool = False
    """Whether each unit's weights are then shifted to sum to zero."""
    rescaled: bool = False
    """Whether the values that are there take the place of new ones, and only get this std."""


@dataclass(frozen=True)
class Orthogonalize:
    """Draws a matrix with orthonormal rows or columns, times `gain`."""

    gain: float = 1.0
    centred: bool = False
    at_centre: bool = False
    """Whether it fills only the middle of a convolution's window, with zeros around it."""
    paired_inputs: bool = False
    paired_outputs: bool = False
    """Whether every second unit is the negative of the one before it."""

    def drawn(self, kernel: Kernel) -> str:
        """The subscript of the part that is drawn; empty for the whole."""
        window = [str((size - 1) // 2) if self.at_centre else ":" for size in kernel.window]
        steps = ("::2" if paired else ":" for paired in (self.paired_inputs, self.paired_outputs))
        return _subscript(kernel, [*window, *steps])

    def mirrors(self, kernel: Kernel) -> Iterator[tuple[str, str]]:
        """The subscripts of each part that is then copied, and of where its negative goes."""
        for axis, paired in ((-2, self.paired_inputs), (-1, self.paired_outputs)):
            if paired:
                even, odd = [":"] * len(kernel.shape), [":"] * len(kernel.shape)
                even[axis], odd[axis] = "::2", "1::2"
                yield _subscript(kernel, even), _subscript(kernel, odd)


def _subscript(kernel: Kernel, parts: Sequence[str]) -> str:
    """`parts` are in the order `…window, in, out`."""
    return spelt([parts[kernel.keras_axes.index(axis)] for axis in range(len(parts))])


@dataclass(frozen=True)
class Fill:
    value: float


@dataclass(frozen=True)
class Scale:
    factor: float


@dataclass(frozen=True)
class Patch:
    """Replaces only the values that are not within ±limit, with the mean of the others."""

    limit: float


@dataclass(frozen=True)
class Rows:
    """Draws only some rows, with the mean and the std that each column has in the others."""

    start: int
    stop: int


@dataclass(frozen=True)
class Regions:
    """Draws each region from its own distributions. Where they overlap, the later one holds."""

    regions: Sequence[Region]


Change = Draw | Orthogonalize | Fill | Scale | Patch | Rows | Regions


def throughout(shape: Shape, draw: Distribution) -> Regions:
    return Regions([Region(tuple(map(range, shape)), (draw,))])


def regions_of(change: Fill | Regions, kernel: Kernel) -> Sequence[Region]:
    """A constant is a region that covers the whole."""
    if isinstance(change, Fill):
        change = throughout(kernel.shape, Constant(rounded(change.value, 3)))
    return change.regions


_STATISTICS = {"running_mean": Fill(0), "running_var": Fill(1), "num_batches_tracked": Fill(0)}


def statistic_start(buffer: str) -> Fill | None:
    """How a buffer starts, if it is one of a norm's running statistics."""
    return _STATISTICS.get(buffer.rpartition(".")[2])


@dataclass(frozen=True)
class Call:
    """A function of the user's, which initializes the model."""

    module: str
    function: str
    spared: Collection[str] = ()
    """The parameters and buffers that are put back after it, where a framework's code can."""

    @property
    def imported(self) -> str:
        if all(part.isidentifier() for part in self.module.split(".")):
            return f"from {self.module} import {self.function}"
        return f"{self.function} = __import__({self.module!a}, fromlist=['*']).{self.function}"


@dataclass(frozen=True)
class Plan:
    what: str
    """What it does, in a sentence."""
    changes: Mapping[str, Change]
    """The change to each parameter or buffer."""
    call: Call | None = None
    """What runs in place of the changes, which are then empty."""
