"""What Keras, PyTorch and Flax give each parameter of a fresh layer."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from ..arrays import Shape
from ..errors import InputError, listed
from ..kernel import Kernel
from ..notation import syntax
from ..numbers import dimensions
from ..results.formats import header
from ..results.shown import Shown
from ..schemes.scheme import Scheme
from .description import figures
from .true_fans import CONVOLUTIONS, LAYER_NAMES, SYNONYMS, read_count

FRAMEWORKS = ("keras", "torch", "flax")


@dataclass(frozen=True)
class Sizes:
    """The layer that was asked for, in no framework's terms."""

    kind: str
    inputs: int
    outputs: int
    window: Shape = ()
    groups: int = 1
    heads: int = 1
    context: int = 0
    """The width of the keys and values that attention reads."""
    flax: str = "linen"

    def __str__(self) -> str:
        parts = [f"{self.kind} {self.inputs} → {self.outputs}"]
        parts += [f"window {dimensions(self.window, '×')}"] if self.window else []
        parts += [f"groups {self.groups}"] if self.groups > 1 else []
        parts += [f"heads {self.heads}"] if self.kind == "attention" else []
        parts += [f"context {self.context}"] if self.context not in (0, self.inputs) else []
        return " · ".join(parts)


@dataclass(frozen=True)
class Weight:
    """One parameter of one framework's layer."""

    framework: str
    role: str
    """What it is for, in the same words in every framework."""
    name: str
    shape: Shape
    initializer: str
    """A scheme of this framework."""
    forget_bias: bool = False
    """Whether the forget gate's quarter is set to 1 afterwards."""

    @property
    def scheme(self) -> Scheme:
        return Scheme.parse(f"{self.framework}.{self.initializer}")

    def to_dict(self) -> dict[str, Any]:
        scheme = self.scheme
        drawn = figures(scheme.recipe(Kernel(self.shape, scheme.layout)).weights)
        if self.forget_bias:
            drawn |= {"mean": 1 / 4, "std": math.sqrt(1 / 4 * 3 / 4), "high": 1.0}
        return {
            "framework": self.framework,
            "name": self.name,
            "role": self.role,
            "shape": list(self.shape),
            "scheme": scheme.resolved,
            **drawn,
            "note": "the forget gate's quarter is 1" if self.forget_bias else None,
        }


_keras, _torch, _flax = (partial(Weight, framework) for framework in FRAMEWORKS)

_TORCH_LINEAR = f"kaiming_uniform:a={math.sqrt(5)!r}"


def _within(fan: int) -> str:
    """PyTorch's U(±1/√fan)."""
    return f"uniform:a={-1 / math.sqrt(fan)!r},b={1 / math.sqrt(fan)!r}"


def _plain(size: Sizes, keras: Shape | None, torch: Shape, flax: Shape | None) -> Iterator[Weight]:
    """A kernel of these shapes and a bias. None where a framework has no such layer."""
    bias = (size.outputs,)
    if keras:
        yield _keras("weight", "kernel", keras, "glorot_uniform")
        yield _keras("bias", "bias", bias, "zeros")
    yield _torch("weight", "weight", torch, _TORCH_LINEAR)
    yield _torch("bias", "bias", bias, _within(math.prod(torch[1:])))
    if flax:
        yield _flax("weight", "kernel", flax, "lecun_normal")
        yield _flax("bias", "bias", bias, "zeros")


def _conv(size: Sizes) -> Iterator[Weight]:
    """A dense layer is the case without a window."""
    inputs = size.inputs // size.groups
    kernel = (*size.window, inputs, size.outputs)
    return _plain(size, kernel, (size.outputs, inputs, *size.window), kernel)


def _conv_transpose(size: Sizes) -> Iterator[Weight]:
    torch = (size.inputs, size.outputs // size.groups, *size.window)
    if size.groups > 1:
        return _plain(size, None, torch, None)
    keras = (*size.window, size.outputs, size.inputs)
    return _plain(size, keras, torch, (*size.window, size.inputs, size.outputs))


def _depthwise(size: Sizes) -> Iterator[Weight]:
    keras = (*size.window, size.inputs, size.outputs // size.inputs)
    return _plain(size, keras, (size.outputs, 1, *size.window), (*size.window, 1, size.outputs))


def _embedding(size: Sizes) -> Iterator[Weight]:
    table = (size.inputs, size.outputs)
    yield _keras("table", "embeddings", table, "random_uniform")
    yield _torch("table", "weight", table, "normal")
    yield _flax("table", "embedding", table, "variance_scaling(1, fan_in, normal, out_axis=0)")


def _recurrent(gates: str, size: Sizes) -> Iterator[Weight]:
    """`gates` are Flax's letters for them."""
    lstm, cell = size.kind == "lstm", f"{size.kind}_cell"
    inputs, units, fused = size.inputs, size.outputs, len(gates) * size.outputs
    yield _keras("input weight", f"{cell}/kernel", (inputs, fused), "glorot_uniform")
    yield _keras("recurrent weight", f"{cell}/recurrent_kernel", (units, fused), "orthogonal")
    yield _keras("bias", f"{cell}/bias", (fused,) if lstm else (2, fused), "zeros", lstm)

    yield _torch("input weight", "weight_ih_l0", (fused, inputs), _within(units))
    yield _torch("recurrent weight", "weight_hh_l0", (fused, units), _within(units))
    yield _torch("bias", "bias_ih_l0", (fused,), _within(units))
    yield _torch("bias", "bias_hh_l0", (fused,), _within(units))

    nnx = size.flax == "nnx"
    width = fused if nnx else units
    for i, h in [("dense_i", "dense_h")] if nnx else [(f"i{g}", f"h{g}") for g in gates]:
        yield _flax("input weight", f"{i}/kernel", (inputs, width), "lecun_normal")
        yield _flax("recurrent weight", f"{h}/kernel", (units, width), "orthogonal")
        yield _flax("bias", f"{h if lstm else i}/bias", (width,), "zeros")
        if h == "hn":  # the reset gate multiplies this one, so it cannot merge with the other
            yield _flax("bias", "hn/bias", (width,), "zeros")


def _attention(size: Sizes) -> Iterator[Weight]:
    width, heads = size.inputs, (size.heads, size.inputs // size.heads)
    sources = {"query": width, "key": size.context, "value": size.context}
    role = "query, key and value weights"

    def by_heads(make: Callable[..., Weight], output: str, scheme: str) -> Iterator[Weight]:
        for name, source in sources.items():
            yield make(role, f"{name}/kernel", (source, *heads), scheme.format([0], [1, 2]))
            yield make("bias", f"{name}/bias", heads, "zeros")
        shape = (*heads, size.outputs)
        yield make("output weight", f"{output}/kernel", shape, scheme.format([0, 1], [2]))
        yield make("bias", f"{output}/bias", (size.outputs,), "zeros")

    yield from by_heads(_keras, "attention_output", "glorot_uniform(input_axes={}, output_axes={})")
    if size.context == width:
        yield _torch(role, "in_proj_weight", (3 * width, width), "xavier_uniform")
    else:
        for name, source in sources.items():
            yield _torch(role, f"{name[0]}_proj_weight", (width, source), "xavier_uniform")
    yield _torch("bias", "in_proj_bias", (3 * width,), "zeros")
    yield _torch("output weight", "out_proj.weight", (width, width), _TORCH_LINEAR)
    yield _torch("bias", "out_proj.bias", (width,), "zeros")
    yield from by_heads(_flax, "out", "lecun_normal(in_axis={}, out_axis={})")


_LAYERS: dict[str, Callable[[Sizes], Iterator[Weight]]] = {
    "dense": _conv,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "depthwise": _depthwise,
    "embedding": _embedding,
    "lstm": partial(_recurrent, "ifgo"),
    "gru": partial(_recurrent, "rzn"),
    "attention": _attention,
}

KINDS = tuple(_LAYERS)

_NOTES: tuple[tuple[Callable[[Sizes], bool], str], ...] = (
    (
        lambda size: size.kind in ("dense", "conv"),
        "PyTorch's kaiming_uniform with a=√5 is not He: it has a sixth of He's variance.",
    ),
    (
        lambda size: size.kind == "conv_transpose" and size.groups == 1,
        "Keras and PyTorch store in and out swapped, and so swap the fans. So does Flax with "
        "transpose_kernel=True.",
    ),
    (
        lambda size: size.kind == "conv_transpose" and size.groups > 1,
        "Only PyTorch has a transposed convolution with groups.",
    ),
    (
        lambda size: size.kind == "depthwise",
        "Keras counts every channel into the fan-in, though an output reads only one.",
    ),
    (
        lambda size: size.kind in ("lstm", "gru") and size.flax == "linen",
        "Flax Linen draws each gate on its own. NNX fuses them, which makes the recurrent weights "
        "smaller; see --flax nnx.",
    ),
    (
        lambda size: size.kind == "lstm" and size.flax == "nnx",
        "This is NNX's OptimizedLSTMCell; its LSTMCell draws each gate on its own, as Linen does.",
    ),
    (
        lambda size: size.kind == "attention" and size.context == size.inputs,
        "PyTorch draws query, key and value as one weight, √2 smaller than three separate ones.",
    ),
    (
        lambda size: size.kind == "attention" and size.outputs != size.inputs,
        "PyTorch's attention has as many outputs as inputs, so its rows ignore --out.",
    ),
)

_OPTIONS = {
    "window": CONVOLUTIONS,
    "groups": CONVOLUTIONS,
    "heads": ("attention",),
    "context": ("attention",),
}
"""The kinds that each option goes with."""

_read_name = syntax.choice(
    *KINDS, **SYNONYMS, embed="embedding", **{name: name for name in LAYER_NAMES}
)


@dataclass(frozen=True)
class Defaults(Shown):
    command: ClassVar[str] = "defaults"

    sizes: Sizes
    parameters: tuple[Weight, ...]
    notes: tuple[str, ...]

    def rows(self) -> list[dict[str, Any]]:
        return [parameter.to_dict() for parameter in self.parameters]

    def to_dict(self) -> dict[str, Any]:
        size = self.sizes
        attention = size.kind == "attention"
        return {
            **header(self.command),
            "kind": size.kind,
            "in": size.inputs,
            "out": size.outputs,
            "window": list(size.window) or None,
            "groups": size.groups if size.window else None,
            "heads": size.heads if attention else None,
            "context": size.context if attention else None,
            "flax": size.flax,
            "parameters": self.rows(),
            "notes": list(self.notes),
        }


def defaults(
    kind: object,
    inputs: object,
    outputs: object = None,
    *,
    window: object = None,
    groups: object = None,
    heads: object = None,
    context: object = None,
    flax: object = None,
) -> Defaults:
    """Every parameter of a fresh layer of this kind, in Keras, PyTorch and Flax.

    For an embedding, `inputs` counts the tokens; for a recurrent layer, `outputs` counts the units.
    Depthwise and attention layers have as many outputs as inputs unless told otherwise.
    """
    name = _read_name(kind, "kind")
    name, rank = LAYER_NAMES.get(name, (name, 0))
    for option, value in zip(_OPTIONS, (window, groups, heads, context), strict=True):
        if value is not None and name not in _OPTIONS[option] and str(value) != "1":
            raise InputError(f"--{option} goes with {listed(_OPTIONS[option])}, not with {name}")
    if inputs is None or (outputs is None and name not in ("depthwise", "attention")):
        raise InputError(f"give the layer's size, as in: initx defaults {name} --in 128 --out 256")
    count_in = read_count(inputs, "--in")
    sizes = Sizes(
        name,
        count_in,
        count_in if outputs is None else read_count(outputs, "--out"),
        _read_window(window, rank) if name in CONVOLUTIONS else (),
        _read_or(groups, "--groups", count_in if name == "depthwise" else 1),
        _read_or(heads, "--heads", math.gcd(count_in, 8) if name == "attention" else 1),
        _read_or(context, "--context", count_in) if name == "attention" else 0,
        syntax.choice("linen", "nnx")("linen" if flax is None else flax, "Flax API"),
    )
    _check(sizes)
    notes = tuple(note for applies, note in _NOTES if applies(sizes))
    return Defaults(sizes, tuple(_LAYERS[name](sizes)), notes)


def _read_or(given: object, what: str, default: int) -> int:
    return default if given is None else read_count(given, what)


def _read_window(given: object, rank: int) -> Shape:
    """`rank` is what a name such as conv2d says, else 0. There, one number is a square."""
    window = (3,) * (rank or 2) if given is None else syntax.shape(given, "window")
    window *= rank if rank and len(window) == 1 else 1
    if len(window) not in ((rank,) if rank else (1, 2, 3)):
        wanted = f"{rank} for this layer" if rank else "1, 2 or 3"
        raise InputError(f"the window {dimensions(window)} has {len(window)} axes; give {wanted}")
    return window


def _check(size: Sizes) -> None:
    if size.kind == "depthwise" and size.groups != size.inputs:
        raise InputError(f"a depthwise layer has one group for each of its {size.inputs} inputs")
    if size.kind == "depthwise" and size.outputs % size.inputs:
        raise InputError(
            f"a depthwise layer's outputs are a multiple of its {size.inputs} inputs, "
            f"and {size.outputs} is not"
        )
    for count, what in ((size.inputs, "inputs"), (size.outputs, "outputs")):
        if count % size.groups:
            raise InputError(f"{size.groups} groups do not divide the {count} {what}")
    if size.inputs % size.heads:
        raise InputError(f"{size.heads} heads do not divide the {size.inputs} inputs")
