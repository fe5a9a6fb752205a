"""The fans that a layer really has, which a framework cannot tell from the weight's shape alone.

The true fan-in is the number of inputs summed into one output, and the true fan-out the number of
outputs that one input reaches. Both are means over the positions away from the border. Where one
weight holds several gates or projections side by side, they are the fans of one of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..arrays import Shape
from ..errors import InputError, listed
from ..kernel import Kernel
from ..notation import syntax
from ..numbers import dimensions
from ..schemes.fans import FANS, Fans
from ..schemes.rules import require
from ..schemes.scheme import Scheme


@dataclass(frozen=True)
class LayerSpec:
    """What the weight's shape does not say about its layer."""

    kind: str
    groups: int | None = None
    stride: Shape = ()

    @property
    def step(self) -> int:
        """How many positions on the finer grid there are for each one on the coarser."""
        return math.prod(self.stride)


@dataclass(frozen=True)
class TrueFans:
    fans: Fans
    reading: str = ""
    """How the shape was read, where that is not plain from its axis labels."""
    axes: tuple[str, ...] = ()
    """A label for each axis, where they are not the kernel's own."""


def _dense(layer: LayerSpec, kernel: Kernel, scheme: Scheme) -> TrueFans:
    if _names_axes(kernel, scheme):
        return _by_axes(kernel, scheme)
    require(len(kernel.shape) == 2, "it needs exactly 2 axes")
    return TrueFans((kernel.inputs, kernel.outputs))


def _conv(layer: LayerSpec, kernel: Kernel, scheme: Scheme) -> TrueFans:
    """The input axis holds one group's channels already; the output axis holds every group's."""
    groups = layer.groups or 1
    require(
        kernel.outputs % groups == 0, f"{groups} groups do not divide its {kernel.outputs} outputs"
    )
    return TrueFans((kernel.fan_in, kernel.fan_out // groups / layer.step))


def _conv_transpose(layer: LayerSpec, kernel: Kernel, scheme: Scheme) -> TrueFans:
    """Keras and PyTorch store the convolution that is being transposed, so in and out swap."""
    groups = layer.groups or 1
    flax = _stored_by_flax(kernel, scheme)
    split = f"{kernel.outputs} {'outputs' if flax else 'inputs'}"
    require(kernel.outputs % groups == 0, f"{groups} groups do not divide its {split}")
    if flax:
        return TrueFans(
            (kernel.fan_in / layer.step, kernel.fan_out // groups),
            f"Read as Flax stores it: {kernel.inputs * groups} inputs, {kernel.outputs} outputs. "
            "With transpose_kernel=True the two swap, as in Keras.",
        )
    return TrueFans(
        (kernel.fan_out // groups / layer.step, kernel.fan_in),
        f"A transposed convolution stores in and out swapped: this one has {kernel.outputs} "
        f"inputs and {kernel.inputs * groups} outputs.",
        _relabelled(kernel, "out", "in"),
    )


def _depthwise(layer: LayerSpec, kernel: Kernel, scheme: Scheme) -> TrueFans:
    """Keras stores `…, channels, multiplier`; the others, a convolution of a group a channel."""
    if kernel.layout == "torch" or (_stored_by_flax(kernel, scheme) and kernel.inputs == 1):
        require(kernel.inputs == 1, "PyTorch stores one as channels·multiplier, 1, …window")
        channels = layer.groups or kernel.outputs
        require(
            kernel.outputs % max(channels, 1) == 0,
            f"{channels} groups do not divide its {kernel.outputs} outputs",
        )
        multiplier = kernel.outputs // max(channels, 1)
        hint = "" if layer.groups else "; for a larger one, give the channels as groups"
        axes = kernel.axes
    else:
        channels, multiplier, hint = kernel.inputs, kernel.outputs, ", as Keras stores them"
        axes = _relabelled(kernel, "in", "multiplier")
        require(
            layer.groups in (None, channels),
            f"Keras stores one as …window, channels, multiplier, so groups must be {channels}",
        )
    field = kernel.receptive_field
    reading = f"Read as {channels} channels with a multiplier of {multiplier}{hint}."
    return TrueFans((field, field * multiplier / layer.step), reading, axes)


def _recurrent(gates: int, layer: LayerSpec, kernel: Kernel, scheme: Scheme) -> TrueFans:
    require(len(kernel.shape) == 2, "it needs exactly 2 axes")
    flax = _stored_by_flax(kernel, scheme)
    units, left_over = divmod(kernel.outputs, gates)
    if flax and left_over:
        return TrueFans((kernel.inputs, kernel.outputs), "Read as the kernel of a single gate.")
    require(not left_over, f"its {kernel.outputs} outputs do not split into {gates} gates")
    hint = " Flax Linen keeps a kernel for each gate; those are of kind dense." if flax else ""
    reading = f"Read as {gates} gates of {units} units; the true fans are one gate's.{hint}"
    return TrueFans((kernel.inputs, units), reading)


def _attention(layer: LayerSpec, kernel: Kernel, scheme: Scheme) -> TrueFans:
    if len(kernel.shape) == 2:
        if kernel.outputs != 3 * kernel.inputs:
            return TrueFans((kernel.inputs, kernel.outputs))
        reading = "Read as query, key and value in one weight; the true fans are those of each."
        return TrueFans((kernel.inputs, kernel.inputs), reading)
    require(
        len(kernel.shape) == 3 and kernel.layout == "keras",
        "it needs 2 axes, or Keras's and Flax's 3: width, heads, size or heads, size, width",
    )
    first, middle, last = kernel.shape
    # The model's width is the longer end, since the heads share it out, unless the axes say.
    inputs = scheme.axes.get("input_axes", scheme.axes.get("in_axis", ()))
    named = sorted(axis % 3 for axis in inputs)
    reading = ""
    if not named:
        reading = (
            "The attention layers of Keras and Flax hand the true fans to their initializer. "
            "Called on the shape alone, it sees a convolution."
        )
    if named == [0] or (named != [0, 1] and first >= last):
        return TrueFans((first, middle * last), reading, ("in", "heads", "head size"))
    return TrueFans((first * middle, last), reading, ("heads", "head size", "out"))


def _by_axes(kernel: Kernel, scheme: Scheme) -> TrueFans:
    """The user has named the input and output axes; any others are taken for a window."""
    names = {"input_axes": "in_axis", "output_axes": "out_axis"}
    axes = {names.get(key, key): value for key, value in scheme.axes.items()}
    fans = FANS["jax"](kernel, axes)
    labels = ["window"] * len(kernel.shape)
    for label in ("out", "in", "batch"):
        own = [axis for axis, name in enumerate(kernel.axes) if name == label]
        for axis in axes.get(f"{label}_axis", own):
            labels[axis] = label
    return TrueFans(fans, axes=tuple(labels))


def _names_axes(kernel: Kernel, scheme: Scheme) -> bool:
    named = bool(scheme.axes.keys() - {"column_axis"})
    return named and not ignores_axes(scheme) and kernel.size > 0 and len(kernel.shape) > 1


def _relabelled(kernel: Kernel, inputs: str, outputs: str) -> tuple[str, ...]:
    return tuple({"in": inputs, "out": outputs}.get(label, label) for label in kernel.axes)


_RULES: dict[str, Callable[[LayerSpec, Kernel, Scheme], TrueFans]] = {
    "dense": _dense,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "depthwise": _depthwise,
    "lstm": partial(_recurrent, 4),
    "gru": partial(_recurrent, 3),
    "attention": _attention,
}

KINDS = tuple(_RULES)
CONVOLUTIONS = ("conv", "conv_transpose", "depthwise")

SYNONYMS = {
    "linear": "dense",
    "convolution": "conv",
    "deconv": "conv_transpose",
    "transposed_conv": "conv_transpose",
    "depthwise_conv": "depthwise",
    "mha": "attention",
    "multihead_attention": "attention",
}
"""Other words for the kinds."""

LAYER_NAMES = {
    name.format(rank): (kind, rank)
    for name, kind in (
        ("conv{}d", "conv"),
        ("conv{}d_transpose", "conv_transpose"),
        ("conv_transpose{}d", "conv_transpose"),
        ("depthwise_conv{}d", "depthwise"),
    )
    for rank in (1, 2, 3)
}
"""The frameworks' names for convolutions, with the kind and the number of window axes."""

_read_kind = syntax.choice(
    *KINDS, **SYNONYMS, **{name: kind for name, (kind, _) in LAYER_NAMES.items()}
)
read_count = syntax.whole(1, syntax.MAX_AXIS)


def read_layer(kernel: Kernel, kind: object, groups: object, stride: object) -> LayerSpec | None:
    """The layer that the user stated, if any. Groups or a stride alone mean a convolution."""
    count = None if groups is None else read_count(groups, "groups")
    steps = () if stride is None else syntax.shape(stride, "stride")
    convolves = (count or 1) > 1 or math.prod(steps) > 1
    if kind is None and not convolves:
        return None
    word = "conv" if kind is None else _read_kind(kind, "kind")
    if word not in CONVOLUTIONS:
        if convolves:
            raise InputError(f"groups and stride go with {listed(CONVOLUTIONS)}, not with {word}")
        return LayerSpec(word)
    rank = len(kernel.window)
    if not rank:
        raise InputError(f"{kernel} is not a {word} weight: it needs a window, so 3 or more axes")
    if len(steps) not in (0, 1, rank):
        raise InputError(
            f"stride {dimensions(steps)} does not fit the window {dimensions(kernel.window)}; "
            "give one number, or one for each axis of the window"
        )
    return LayerSpec(word, count, steps if len(steps) == rank else (steps or (1,)) * rank)


def true_fans(layer: LayerSpec | None, kernel: Kernel, scheme: Scheme) -> TrueFans | None:
    """Without a layer, a matrix is dense, more axes make a convolution, and a vector has none."""
    if layer is None:
        if len(kernel.shape) < 2:
            return None
        if _names_axes(kernel, scheme):
            return _by_axes(kernel, scheme)
        return TrueFans((kernel.fan_in, kernel.fan_out))
    try:
        return _RULES[layer.kind](layer, kernel, scheme)
    except InputError as reason:
        article = "an" if layer.kind in ("lstm", "attention") else "a"
        raise InputError(f"{kernel} is not {article} {layer.kind} weight: {reason}") from None


def ignores_axes(scheme: Scheme) -> bool:
    """Keras heeds its two lists of axes only when it has both."""
    return len(scheme.axes.keys() & {"input_axes", "output_axes"}) == 1


def _stored_by_flax(kernel: Kernel, scheme: Scheme) -> bool:
    return scheme.framework == "jax" and kernel.layout == "keras"
