"""What one pass through a real model leaves behind: figures and wiring, and never a tensor."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from ..errors import InputError, quoted
from ..names import is_within, named
from ..network.profile import Profile
from ..numbers import finite
from ..results.findings import Cause, Finding
from ..results.histogram import Histogram
from ..results.statistics import Moments
from ..weights.summary import Summary
from ..weights.tensors import Tensor
from .motion import Motion
from .writes import Write

MAX_LAYERS = 20_000

FEWEST_STEPS, MOST_STEPS, MOST_LOOPS = 8, 200, 8
"""How many steps make a recurrence, for how many it is followed, and how many are followed."""

AMPLIFYING = 2.0
"""The factor from which a sum over many terms counts as raising the signal."""

OTHER_INPUTS = -1
"""Stands among a layer's parents for every input but the first, which is layer 0."""


@dataclass(frozen=True)
class Use:
    """A parameter at work. Its role comes from the function that it was given to."""

    name: str
    role: str
    """matrix, table, scale or shift."""
    direct: bool
    """False if the function got something computed from it, as with weight normalization."""
    zero: bool
    fan_in: float = math.nan
    """How many inputs really meet in one output."""
    layout: str = "torch"
    computed: Moments | None = None
    """For a matrix that is not direct, the figures of what the function got."""


@dataclass(frozen=True)
class Softmax:
    entropy: float
    even_entropy: float
    """What it would be with equal scores, among the entries that are not masked."""
    score_std: float
    terms: int = 0
    """How many products of a query and a key add up to a score; 0 if it is made otherwise."""


@dataclass(eq=False)
class Layer:
    """A call of a module or a function that yields a new tensor. Filled in as the passes go."""

    name: str
    index: int = 0
    parents: frozenset[int] = frozenset()
    signal: bool = False
    """Whether it depends on the input."""
    uses: list[Use] = field(default_factory=list)
    activation: Profile | None = None
    log_softmax: bool = False
    softmax: Softmax | None = None
    summed: tuple[str, float] | None = None
    """A sum over many terms just before it, and the factor by which that raised the signal."""
    binary: bool = False
    """Whether a sigmoid or a binary loss reads it."""
    positives: float = math.nan
    """The share of a binary layer's values that the loss wants larger."""
    normalizes: bool = False
    stale: bool = False
    """Whether it normalizes with stored statistics in place of the batch's."""
    blank: bool = False
    """Whether those statistics are known to be as they started."""
    norm_count: float = math.inf
    """How many values a batch norm takes its statistics from."""
    dropout: float = 0.0
    """The rate of an active dropout in it, or right after it."""
    merges: bool = False
    """Whether it adds two paths."""
    masked: bool = False
    """Whether some values stand for minus infinity, which makes its std meaningless."""
    shape: Shape = ()
    size: int = 0
    width: int = 0
    gradient_size: int = 0
    seen_rms: float = math.nan
    """The RMS of the tensor that its matrix multiplies."""
    figures: dict[str, float] = field(default_factory=lambda: defaultdict(lambda: math.nan))
    histograms: dict[str, Histogram] = field(default_factory=dict)
    sample: Array = field(default_factory=lambda: np.zeros(0))
    """Some of its values, which show whether a fix has changed them."""

    def place(self, index: int, parents: frozenset[int], signal: bool) -> None:
        """Makes it the next layer of a pass."""
        if index > MAX_LAYERS:
            raise InputError(
                f"the model runs more than the limit of {MAX_LAYERS:,} layers; shorten its input"
            )
        self.index, self.parents, self.signal = index, parents, signal

    def using(self, *roles: str) -> list[Use]:
        return [use for use in self.uses if use.role in roles]

    @property
    def weights(self) -> list[Use]:
        return self.using("matrix", "table") if self.uses else []

    @property
    def zero(self) -> bool:
        """Whether its weights, or its scale, are all zeros."""
        uses = self.weights or self.using("scale")
        return bool(uses) and all(use.zero for use in uses)

    @property
    def sensitivity(self) -> float:
        """How much the loss moves if the output changes by its own std. Rescaling leaves it."""
        return (
            self.figures["gradient_rms"]
            * math.sqrt(self.gradient_size)
            * self.figures["activation_std"]
        )

    @property
    def kind(self) -> tuple[object, ...]:
        """What it does. Layers of one kind can be compared."""
        activation = self.activation and self.activation.name
        return bool(self.using("matrix")), activation, self.normalizes, self.merges

    @property
    def gate(self) -> bool:
        """Whether it passes nothing for an input of zero, as a ReLU does."""
        return bool(self.activation and self.activation.flat_at_zero and not self.merges)

    def finding(self, code: str, severity: str, effect: str, cause: Cause) -> Finding:
        return Finding(code, severity, self.index, effect, cause, self.name)

    def __str__(self) -> str:
        return f"{named(self.name)} (layer {self.index})"


@dataclass(frozen=True, eq=False)
class Parameter:
    tensor: Tensor
    trainable: bool
    gradient: Moments | None
    """Its gradient's figures; None if the backward pass never reached it."""
    rounding: bool = False
    """Whether its gradient is nothing but rounding error."""
    rows: Array | None = None
    """For a table or a head, the size of each row."""
    written: Write | None = None
    aliases: tuple[str, ...] = ()
    """Its other names, if it is tied."""
    updates: int = 0
    """How many times it has been changed in place, if the framework counts that."""
    stuck: bool = False
    """Whether it has next to no gradient, and some steps of training did not move it."""
    motion: Motion | None = None
    """What the user's own updates did to it, if any were seen."""

    def to_dict(self) -> dict[str, Any]:
        return self.tensor.to_dict() | {
            "trainable": self.trainable,
            "gradient_std": finite(self.gradient.std) if self.gradient else None,
            "initialized_at": (self.written and self.written.site) or None,
            "origin": self.written and self.written.origin,
        }

    @property
    def learns(self) -> bool:
        return self.gradient is not None and self.gradient.rms > 0

    @property
    def learned_rows(self) -> range:
        """The rows outside which it is known to be fresh."""
        size, count = self.tensor.values.size, self.tensor.kernel.shape[0]
        learned = self.written.learned if self.written else range(size)
        return range(learned.start * count // size, math.ceil(learned.stop * count / size))

    @property
    def gain(self) -> float:
        return self.tensor.values.rms * math.sqrt(self.tensor.kernel.fan_in)


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Weights that are applied again and again to their own result."""

    matrices: tuple[str, ...]
    decades: Array
    """The gradient from the last step, at each step before it, against that of the last."""

    @classmethod
    def of(cls, matrices: tuple[str, ...], sizes: Sequence[float]) -> "Recurrence":
        """The recurrence whose gradient has these sizes, from the last step back."""
        logs = np.log10(sizes)
        return cls(matrices, logs - logs[0])


@dataclass(frozen=True)
class Objective:
    """What training lowers. The positions count the real-valued tensors that the model returns."""

    losses: tuple[int, ...] = ()
    """The outputs that add up to the model's own loss."""
    logits: tuple[int, int] | None = None
    """The output that holds logits, if one does, and the axis of its classes."""


@dataclass(frozen=True)
class CrossEntropy:
    value: float
    classes: int
    layer: int
    estimated: bool = False
    """Whether it is against random labels, because the model returned logits and no loss."""
    guessed: bool = False
    """Whether nothing says that the outputs are logits, except that a matrix makes them."""
    blind: float = 0.0
    """The least that a model could get on these labels while it ignores its input."""

    @property
    def excess(self) -> float:
        """The nats by which it lies above a uniform guess."""
        return self.value - math.log(self.classes)


@dataclass(frozen=True)
class Extent:
    shape: Shape
    low: float
    high: float
    rms: float


@dataclass(frozen=True)
class Shift:
    """Targets that repeat an input: the one at position t is the input's at t + `by`."""

    by: int
    input: int
    axis: int
    position: int
    """One near the middle, at which the targets count."""


@dataclass(frozen=True)
class Comparison:
    """A call that holds a layer's values against targets, or prepares them for that."""

    name: str
    site: str
    layer: int
    expects: str
    """logits, probabilities, log-probabilities, or plain values."""
    outputs: Extent
    targets: Extent | None = None
    """None where there are none, or where they are the numbers of classes."""
    crossed: bool = False
    """Whether each output meets every example's target."""
    shifts: tuple[Shift, ...] = ()
    astray: bool = False
    """Whether the outputs are log-probabilities along another axis than that of the classes."""


@dataclass(frozen=True, eq=False)
class Trace:
    layers: tuple[Layer, ...]
    outputs: frozenset[int]
    """The layers that the backward pass starts from."""
    parameters: Mapping[str, Parameter]
    buffers: tuple[Tensor, ...]
    loss: float | None
    """The model's own loss; None where a random projection stood in."""
    cross_entropy: CrossEntropy | None
    dtype: str
    largest_input: float = 0.0
    """The largest std among the inputs that are real numbers."""
    objective: Objective = field(default_factory=Objective)
    recurrences: tuple[Recurrence, ...] = ()
    zero_buffers: tuple[str, ...] = ()
    """The buffers that are all zeros, and that the pass relies on without filling them."""
    nan_sources: Mapping[str, str] = field(default_factory=dict)
    """For `activation` and `gradient`, the operation that made the first inf or nan."""
    unregistered: tuple[str, ...] = ()
    """Parameters that get a gradient, but that the model does not list among its own."""
    severed: bool = False
    """Whether a reentrant checkpoint ran with no input that needs a gradient."""
    notes: tuple[str, ...] = ()
    """One for each kind of figure that initx failed to take."""
    comparisons: tuple[Comparison, ...] = ()
    exponents: Mapping[str, float] = field(default_factory=dict)
    """The largest value that `exp` takes, by the layer or the parameter that gives it."""
    reordered: bool = False
    """Whether the pass does anything by which one example could reach another."""
    training: bool = False
    """Whether it is known to be meant as a pass of training."""
    real: bool = False
    """Whether the batch is one that the user trains on."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """Each module's, where the framework has modules."""
    followed: bool = False
    """Whether the pass is a script's own, with the modules in the modes that it left them in."""
    gaps: Mapping[str, float] = field(default_factory=dict)
    """The share that nothing wrote, of each parameter and buffer that is known to have any."""
    streamed: bool = False
    """Whether the weights are drawn as they are needed, so that no copy can be trained."""

    @classmethod
    def unrun(
        cls,
        parameters: Iterable[Parameter],
        buffers: tuple[Tensor, ...] = (),
        classes: Mapping[str, str] | None = None,
    ) -> "Trace":
        """Of a model that no signal has passed through."""
        named = {parameter.tensor.name: parameter for parameter in parameters}
        dtype = next((p.tensor.dtype for p in named.values() if p.tensor.real), "float32")
        return cls((), frozenset(), named, buffers, None, None, dtype, classes=classes or {})

    @cached_property
    def size(self) -> int:
        return sum(parameter.tensor.values.size for parameter in self.parameters.values())

    @property
    def overflowed(self) -> bool:
        """Whether a pass that began with finite weights has an inf or a nan."""
        keys = ("activation_rms", "gradient_rms", "weight_gradient_std")
        sizes = [layer.figures[key] for layer in self.layers if not layer.masked for key in keys]
        stored = (parameter.tensor.values for parameter in self.parameters.values())
        lost = math.inf in sizes or not math.isfinite(self.loss or 0)
        return lost and all(values.finite == values.size for values in stored)

    def knowing(self, **facts: Mapping[str, Any]) -> "Trace":
        """The trace with more facts about its parameters. Each keyword is one of their fields."""
        parameters = {
            name: replace(p, **{key: known[name] for key, known in facts.items() if name in known})
            for name, p in self.parameters.items()
        }
        return replace(self, parameters=parameters)

    def matching(self, globs: str | Iterable[str], flag: str = "") -> set[str]:
        """The parameters and buffers that the globs name. A module's name stands for all in it.

        With the `flag` that they came by, one that matches nothing is refused.
        """
        names = [(name, *parameter.aliases) for name, parameter in self.parameters.items()]
        names += [(buffer.name,) for buffer in self.buffers]
        found: set[str] = set()
        for glob in map(str, [globs] if isinstance(globs, str) else globs):
            matched = {aliases[0] for aliases in names if any(is_within(x, glob) for x in aliases)}
            if flag and not matched:
                raise InputError(
                    f"{flag} {quoted(glob)} matches no parameter; --all-layers lists them"
                )
            found |= matched
        return found

    def values(self, name: str) -> Summary:
        return self.parameters[name].tensor.values

    def copies_of(self, names: Iterable[str]) -> set[str]:
        """The parameters that start as one of these does, as those of a target network do."""
        starts = {(values.mean, values.std) for values in map(self.values, names)}
        return {n for n in self.parameters if (self.values(n).mean, self.values(n).std) in starts}

    def operation(self, layer: Layer) -> str:
        """What a layer does, in a word; empty if it is nothing that initx knows."""
        weight = self.weight(layer)
        looped = {name for recurrence in self.recurrences for name in recurrence.matrices}
        words = {
            "recurrent": any(use.name in looped for use in layer.weights),
            "embedding": layer.using("table"),
            "conv" if weight and weight.tensor.kernel.window else "dense": layer.weights,
            "norm": layer.normalizes,
            layer.activation.name if layer.activation else "": layer.activation,
            "softmax": layer.softmax or layer.log_softmax,
            "add": layer.merges,
        }
        return next((word for word, applies in words.items() if applies), "")

    def weight(self, layer: Layer) -> Parameter | None:
        """The parameter that stands for a layer: its largest matrix, else its scale."""
        used = [self.parameters[use.name] for use in layer.weights or layer.using("scale")]
        return max(used, key=lambda parameter: parameter.tensor.values.size, default=None)

    @cached_property
    def first_uses(self) -> dict[str, tuple[Layer, Use]]:
        found: dict[str, tuple[Layer, Use]] = {}
        for layer in self.layers:
            for use in layer.uses:
                found.setdefault(use.name, (layer, use))
        return found

    @cached_property
    def at_work(self) -> dict[str, None]:
        """The weights that the outputs are computed from, in the order of the pass."""
        needed = set(self.outputs)
        for layer in reversed(self.layers):
            if layer.index in needed:
                needed |= layer.parents
        return {use.name: None for x in self.layers if x.index in needed for use in x.weights}
