"""All that the judge knows of a network: what each layer is made of, and which layers are alike.

A simulation and a traced model are both described in these terms, and the judge cannot tell them
apart. Layer 0 is the input.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..names import named
from ..network.profile import Profile
from ..numbers import decades
from ..results.findings import Cause, Finding


@dataclass(frozen=True)
class Matrix:
    """Weights at work. A gain is their size times √fan_in."""

    label: str
    """What to call them in a sentence."""
    fan_in: float
    mean: float
    std: float
    activation: Profile
    """The nonlinearity whose loss they have to make up for."""
    dropout: float = 0.0
    bias: float = 0.0
    """The size of the bias that is added to its output."""
    copied: float = 0.0
    """For an identity matrix, the factor by which it copies its input."""
    normed: bool = False
    """Whether only norms read its output, so that its scale hardly matters."""
    name: str | None = None
    """Its parameter, in a real model."""

    @property
    def gain(self) -> float:
        return math.hypot(self.mean, self.std) * math.sqrt(self.fan_in)

    @property
    def off_centre(self) -> bool:
        """Whether its mean, which adds up over the inputs, outweighs its spread."""
        adds_up = self.fan_in > 1 and not self.copied
        return adds_up and abs(self.mean) * math.sqrt(self.fan_in) > self.std

    @property
    def needed_gain(self) -> float:
        return self.activation.gain * math.sqrt(1 - self.dropout)

    @property
    def mismatch(self) -> float:
        """By how many decades the weights are too large; 0 if they are all zeros."""
        return decades(self.gain, self.needed_gain) if 0 < self.gain < math.inf else 0.0


@dataclass(frozen=True)
class Makeup:
    """What one layer is made of."""

    size: int
    width: int
    place: str = "body"
    """`body` or `head` of a trunk, which is the most direct way to an output; else `branch`."""
    matrices: tuple[Matrix, ...] = ()
    activation: Profile | None = None
    merges: int = 0
    """How many times it adds two paths."""
    norms: int = 0
    post_norm: bool = False
    """Whether a norm acts on the trunk itself, and not inside a branch."""
    norm_count: float = math.inf
    """How many values a norm takes its statistics from."""
    norm_scale: tuple[str, float] | None = None
    """The name and the size of a norm's scale."""
    negative_bias: tuple[str, float] | None = None
    """The name and the mean of a bias that keeps most of its units at zero."""
    normed: bool = False
    """Whether only norms read it."""
    stale: bool = False
    """Whether it normalizes with stored statistics, which do not count among `norms`."""
    masked: bool = False
    """Whether some values stand for minus infinity, which makes its figures meaningless."""
    even_entropy: float = math.nan
    """The entropy that its softmax would have with equal scores."""
    unscaled_terms: int = 0
    """How many products add up to each of those scores, if the scores lack the factor 1/√d."""
    loud_input: float = 0.0
    """The size of what those scores are made from, if the code and no parameter makes it large."""
    summed: tuple[str, float] | None = None
    """A sum over many terms just before it, and the factor by which that raised the signal."""
    trained: bool = False
    learns: bool = True
    """Whether its gradient goes on to a parameter that training may change."""

    @property
    def gate(self) -> bool:
        """Whether its activation is flat at zero, as ReLU is."""
        return bool(self.activation and self.activation.flat_at_zero)


@dataclass(frozen=True, eq=False)
class Series:
    """Layers that do the same thing, in the order in which they run."""

    layers: Array
    trunk: bool = True
    leading: bool = True
    """Whether it begins right after the input, and so is also held against that."""
    mixed: bool = False
    """Whether they are unlike after all, so that only their growth from the input is telling."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    layers: Sequence[Makeup]
    parents: Array
    """For each layer, the one that most directly feeds it; itself if there is none."""
    series: Sequence[Series]
    dtype: str
    names: Sequence[str] = ()
    ids: bool = False
    """Whether the input is token ids, whose size means nothing."""
    largest_input: float = 0.0
    """The largest std among the other inputs."""
    mse: bool = False
    """Whether the gradient starts from the output itself."""
    strict: bool = False
    """Whether a drift earns a warning even where an allowance explains it."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """For some remedies, the flag or the command that applies them."""
    nan_sources: Mapping[str, str] = field(default_factory=dict)
    """For `activation` and `gradient`, the operation that made the first inf or nan."""
    borderless: Callable[[str], Array] | None = None
    """With zero padding, gives a tensor's predicted stds as they would be without it."""

    def column(self, fact: str) -> Array:
        """One fact of `Makeup`, for every layer."""
        if fact not in self._columns:
            self._columns[fact] = np.array([getattr(layer, fact) for layer in self.layers])
        return self._columns[fact]

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return {}

    @cached_property
    def body(self) -> Array:
        return np.asarray((self.column("place") == "body") & ~self.column("masked"))

    @cached_property
    def depth(self) -> int:
        """How many matrices it applies."""
        return sum(len(layer.matrices) for layer in self.layers)

    def where(self, layer: int) -> str:
        """A layer in a sentence."""
        return f"{named(self.names[layer])} (layer {layer})" if self.names else f"layer {layer}"

    def hint(self, remedy: str) -> str:
        return f" ({self.hints[remedy]})" if remedy in self.hints else ""

    def finding(self, code: str, severity: str, layer: int, effect: str, cause: Cause) -> Finding:
        name = self.names[layer] if self.names else None
        return Finding(code, severity, layer, effect, cause, name)
