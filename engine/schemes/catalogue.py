"""Every initializer of Keras, PyTorch and JAX, as a table of names and defaults over `rules`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError, listed, quoted
from ..kernel import Kernel
from ..notation import syntax
from . import rules
from .fans import FANS, Arguments
from .notes import NOTES
from .rules import Recipe

REQUIRED: Any = ...
MAX_SEED = 2**64

INCIDENTAL = {"keras": "seed", "torch": "generator", "jax": "dtype"}
"""The argument of each framework's initializers that has no bearing on the distribution."""


@dataclass(frozen=True)
class Argument:
    default: Any
    read: syntax.Reader
    example: Any = None
    """For a parameter without a default: a value to start from."""


@dataclass(frozen=True, eq=False)
class Entry:
    framework: str
    name: str
    topic: str
    formula: str
    rule: Callable[[Kernel, Arguments], Recipe]
    parameters: Mapping[str, Argument] = field(default_factory=dict)
    """In the framework's positional order."""
    aliases: tuple[str, ...] = ()
    native: bool = True
    """Whether the framework has it. If not, it only follows that framework's layout and fans."""

    @property
    def full_name(self) -> str:
        if not self.native:
            return self.name
        flax = (self.framework, self.name) == ("jax", "default")
        return f"{'flax' if flax else self.framework}.{self.name}"

    @property
    def positional(self) -> list[str]:
        """The framework's whole signature: `parameters`, and the one that `INCIDENTAL` names."""
        names = list(self.parameters)
        seeded = self.topic not in ("zeros", "constant", "identity")
        if self.native and self.name != "default" and (seeded or self.framework == "jax"):
            later = [names.index(name) for name in ("input_axes", "lower") if name in names]
            names.insert(min(later, default=len(names)), INCIDENTAL[self.framework])
        return names

    @property
    def family(self) -> str:
        return NOTES[self.topic][0]


def _axes(given: object, what: str) -> tuple[int, ...] | None:
    if str(given).lower() == "none":
        return None
    if not (bracketed := re.fullmatch(r"[(\[](.*?),? ?[)\]]", str(given))):
        return (_axis(given, what),)
    return tuple(_axis(word, what) for word in bracketed[1].split(",") if bracketed[1].strip())


def _nonlinearity(given: object, what: str) -> str:
    known = {syntax.fold(name): name for name in rules.TORCH_GAINS}
    if syntax.fold(str(given)) not in known:
        usual = listed(name for name in rules.TORCH_GAINS if not name.startswith("conv"))
        raise InputError(f"PyTorch has no gain for the nonlinearity {quoted(given)}; use {usual}")
    return known[syntax.fold(str(given))]


def _gain(read_number: syntax.Reader) -> Argument:
    """A number, in which PyTorch's `calculate_gain(nonlinearity, param)` may stand."""

    def calculated(call: str, what: str) -> str:
        bound = syntax.Call.parse(call, what).bind("calculate_gain", ("nonlinearity", "param"), {})
        param = bound.get("param", "None")
        slope = 0.01 if param == "None" else syntax.number()(param, "calculate_gain's param")
        return repr(rules.TORCH_GAINS[_nonlinearity(bound.get("nonlinearity", ""), what)](slope))

    def read(given: object, what: str) -> float:
        pattern = r"[\w.]*calculate_gain ?\(([^()]|\([^()]*\))*\)"
        text = re.sub(pattern, lambda call: calculated(call[0], what), str(given))
        return float(read_number(text, what))

    return Argument(1.0, read)


def _real(default: float, example: float | None = None) -> Argument:
    return Argument(default, syntax.number(), example)


def _spread(default: float) -> Argument:
    return Argument(default, syntax.number(0))


def _one_of(*words: str) -> syntax.Reader:
    """Names them all when it refuses, since the nearest would be another distribution."""

    def read(given: object, what: str) -> str:
        for word in words:
            if syntax.fold(word) == syntax.fold(str(given)):
                return word
        raise InputError(f"{what} must be {listed(words)}, not {quoted(given)}")

    return read


def _word(default: str, *others: str) -> Argument:
    return Argument(default, _one_of(default, *others))


_axis = syntax.whole(-syntax.MAX_RANK, syntax.MAX_RANK)
_positive = syntax.number(0, strict=True)

_GAIN = {"gain": _gain(syntax.number())}
COMMON = _GAIN | {"bias_std": _spread(0.0), "seed_offset": Argument(0, syntax.whole(0, MAX_SEED))}
"""What every scheme takes, after its own parameters."""

_XAVIER = {"gain": _gain(syntax.number(0))}

# An axis argument that is left out follows the kernel's layout.
_KERAS_AXES = dict.fromkeys(("input_axes", "output_axes"), Argument(None, _axes))
_JAX_AXES = dict.fromkeys(("in_axis", "out_axis", "batch_axis"), Argument(None, _axes))
_JAX_ORTHOGONAL = {"scale": _real(1.0), "column_axis": Argument(None, _axis)}
_KAIMING = {
    "a": _real(0.0),
    "mode": _word("fan_in", "fan_out"),
    "nonlinearity": Argument("leaky_relu", _nonlinearity),
}

_CLASSICS = {
    "he": (2.0, "fan_in", "√(2/fan_in)", "√(6/fan_in)"),
    "glorot": (1.0, "fan_avg", "√(2/(fan_in+fan_out))", "√(6/(fan_in+fan_out))"),
    "lecun": (1.0, "fan_in", "√(1/fan_in)", "√(3/fan_in)"),
}
"""Scale, mode, std and the uniform's limit."""


def _classic(
    framework: str, name: str, topic: str, distribution: str, parameters: Mapping[str, Argument]
) -> Entry:
    scale, mode, std, limit = _CLASSICS[topic]
    formula = {
        "uniform": f"uniform within ±{limit}",
        "normal": f"normal, std {std}",
        "truncated_normal": f"normal cut at 2σ, widened to std {std}",
    }[distribution]

    def rule(kernel: Kernel, given: Arguments) -> Recipe:
        return rules.variance_scaling(FANS[framework](kernel, given), scale, mode, distribution)

    return Entry(framework, name, topic, formula, rule, parameters)


def _classics(framework: str, axes: Mapping[str, Argument], **aliases: str) -> list[Entry]:
    """He, Glorot and LeCun as Keras and JAX have them: their normals are truncated."""
    return [
        replace(
            _classic(framework, f"{name}_{end}", name, distribution, axes),
            aliases=(f"{aliases[name]}_{end}",) if name in aliases else (),
        )
        for name in _CLASSICS
        for end, distribution in (("normal", "truncated_normal"), ("uniform", "uniform"))
    ]


def _constants(framework: str, name: str, default: float) -> list[Entry]:
    def fixed(word: str, topic: str, value: float) -> Entry:
        flax = (f"{word}_init",) if framework == "jax" else ()
        formula = f"all {value:g}"
        return Entry(framework, word, topic, formula, lambda k, a: rules.constant(value), {}, flax)

    return [
        fixed("zeros", "zeros", 0.0),
        fixed("ones", "constant", 1.0),
        Entry(
            framework,
            "constant",
            "constant",
            f"all equal to {name}",
            lambda k, a: rules.constant(a[name]),
            {name: _real(default, example=0.01)},
        ),
    ]


def _kaiming(distribution: str, formula: str) -> Entry:
    def rule(kernel: Kernel, given: Arguments) -> Recipe:
        gain = rules.TORCH_GAINS[given["nonlinearity"]](given["a"])
        fans = FANS["torch"](kernel, given)
        return rules.variance_scaling(fans, gain**2, given["mode"], distribution)

    formula += ", where g = calculate_gain(nonlinearity, a)"
    return Entry("torch", f"kaiming_{distribution}", "he", formula, rule, _KAIMING)


def _general(framework: str, parameters: Mapping[str, Argument], **meanings: str) -> Entry:
    """`meanings` says which of our distributions the framework's word stands for."""

    def rule(kernel: Kernel, given: Arguments) -> Recipe:
        word: str = given["distribution"]
        fans = FANS[framework](kernel, given)
        return rules.variance_scaling(fans, given["scale"], given["mode"], meanings.get(word, word))

    formula = "std √(scale/fan), with the fan that mode names"
    return Entry(framework, "variance_scaling", "variance_scaling", formula, rule, parameters)


_ORTHOGONAL = "orthonormal rows or columns: std 1/√max(rows, columns)"
_IDENTITY = "1 on the diagonal, 0 elsewhere"

KERAS = [
    *_classics("keras", _KERAS_AXES),
    _general(
        "keras",
        {
            "scale": Argument(1.0, _positive),
            "mode": _word("fan_in", "fan_out", "fan_avg"),
            "distribution": _word("truncated_normal", "untruncated_normal", "uniform", "normal"),
            **_KERAS_AXES,
        },
        normal="truncated_normal",
        untruncated_normal="normal",
    ),
    Entry(
        "keras",
        "random_normal",
        "normal",
        "normal with this mean and stddev",
        lambda k, a: rules.normal(a["mean"], a["stddev"]),
        {"mean": _real(0.0), "stddev": _spread(0.05)},
        ("normal",),
    ),
    Entry(
        "keras",
        "random_uniform",
        "uniform",
        "uniform from minval to maxval",
        lambda k, a: rules.uniform(a["minval"], a["maxval"]),
        {"minval": _real(-0.05), "maxval": _real(0.05)},
        ("uniform",),
    ),
    Entry(
        "keras",
        "truncated_normal",
        "truncated_normal",
        "normal redrawn beyond 2 stddev: std 0.8796·stddev",
        lambda k, a: rules.truncated_normal(a["mean"], a["stddev"]),
        {"mean": _real(0.0), "stddev": _spread(0.05)},
    ),
    Entry(
        "keras",
        "orthogonal",
        "orthogonal",
        _ORTHOGONAL,
        lambda k, a: rules.orthogonal(k),
        _GAIN,
        ("orthogonal_initializer",),
    ),
    Entry(
        "keras",
        "identity",
        "identity",
        _IDENTITY,
        lambda k, a: rules.identity(k),
        _GAIN,
        ("identity_initializer",),
    ),
    *_constants("keras", "value", 0.0),
    replace(_classic("keras", "default", "glorot", "uniform", {}), topic="keras.default"),
]

TORCH = [
    _kaiming("normal", "normal, std g/√fan"),
    _kaiming("uniform", "uniform within ±g·√(3/fan)"),
    _classic("torch", "xavier_normal", "glorot", "normal", _XAVIER),
    _classic("torch", "xavier_uniform", "glorot", "uniform", _XAVIER),
    Entry(
        "torch",
        "normal",
        "normal",
        "normal with this mean and std",
        lambda k, a: rules.normal(a["mean"], a["std"]),
        {"mean": _real(0.0), "std": _spread(1.0)},
    ),
    Entry(
        "torch",
        "uniform",
        "uniform",
        "uniform from a to b",
        lambda k, a: rules.uniform(a["a"], a["b"]),
        {"a": _real(0.0), "b": _real(1.0)},
    ),
    Entry(
        "torch",
        "trunc_normal",
        "truncated_normal",
        "normal redrawn outside a and b, which are values, not multiples of std",
        lambda k, a: rules.truncated_normal(
            a["mean"], a["std"], (a["a"] - a["mean"]) / a["std"], (a["b"] - a["mean"]) / a["std"]
        ),
        {"mean": _real(0.0), "std": Argument(1.0, _positive), "a": _real(-2.0), "b": _real(2.0)},
    ),
    Entry(
        "torch",
        "sparse",
        "sparse",
        "normal, with the share sparsity of each input's weights set to 0",
        lambda k, a: rules.sparse(k, a["sparsity"], a["std"]),
        {"sparsity": Argument(REQUIRED, syntax.number(0, 1), 0.1), "std": _spread(0.01)},
    ),
    Entry(
        "torch", "orthogonal", "orthogonal", _ORTHOGONAL, lambda k, a: rules.orthogonal(k), _GAIN
    ),
    Entry("torch", "eye", "identity", _IDENTITY, lambda k, a: rules.identity(k)),
    Entry(
        "torch",
        "dirac",
        "identity",
        "the identity at the window's centre, for each group",
        lambda k, a: rules.dirac(k, a["groups"]),
        {"groups": Argument(1, syntax.whole(1, syntax.MAX_AXIS))},
    ),
    *_constants("torch", "val", REQUIRED),
    Entry(
        "torch",
        "default",
        "torch.default",
        "weights and biases uniform within ±1/√fan_in",
        lambda k, a: rules.torch_default(FANS["torch"](k, a)),
    ),
]

JAX = [
    *_classics("jax", _JAX_AXES, he="kaiming", glorot="xavier"),
    _general(
        "jax",
        {
            "scale": Argument(REQUIRED, syntax.number(0), 2.0),
            "mode": Argument(REQUIRED, _one_of(*rules.MODES), "fan_in"),
            "distribution": Argument(REQUIRED, _one_of(*rules.WITH_STD), "normal"),
            **_JAX_AXES,
        },
    ),
    Entry(
        "jax",
        "normal",
        "normal",
        "normal with this stddev",
        lambda k, a: rules.normal(0.0, a["stddev"]),
        {"stddev": _spread(0.01)},
    ),
    Entry(
        "jax",
        "uniform",
        "uniform",
        "uniform from 0 to scale",
        lambda k, a: rules.uniform(*sorted((0.0, a["scale"]))),
        {"scale": _real(0.01)},
    ),
    Entry(
        "jax",
        "truncated_normal",
        "truncated_normal",
        "normal redrawn outside lower and upper, which are multiples of stddev",
        lambda k, a: rules.truncated_normal(0.0, a["stddev"], a["lower"], a["upper"]),
        {"stddev": _spread(0.01), "lower": _real(-2.0), "upper": _real(2.0)},
    ),
    Entry(
        "jax",
        "orthogonal",
        "orthogonal",
        _ORTHOGONAL,
        lambda k, a: rules.orthogonal(k, a["scale"], a["column_axis"]),
        _JAX_ORTHOGONAL,
    ),
    Entry(
        "jax",
        "delta_orthogonal",
        "delta_orthogonal",
        "an orthogonal matrix at the window's centre, 0 elsewhere",
        lambda k, a: rules.delta_orthogonal(k, a["scale"], a["column_axis"]),
        _JAX_ORTHOGONAL,
    ),
    *_constants("jax", "value", REQUIRED),
    replace(_classic("jax", "default", "lecun", "truncated_normal", {}), topic="flax.default"),
]

FRAMEWORKS = {"keras": KERAS, "torch": TORCH, "jax": JAX}
"""In the order in which a bare name is looked up."""

_LAYER = _word("auto", "first", "hidden")

PUBLISHED = [
    Entry(
        "keras",
        "mirrored",
        "mirrored",
        "[[U, −U], [−U, U]] with U orthogonal, or [U, −U] on data: std √(2/fan_in)",
        lambda k, a: rules.mirrored(k, a["layer"]),
        _GAIN | {"layer": _LAYER},
        ("looks_linear",),
        native=False,
    ),
    Entry(
        "keras",
        "siren",
        "siren",
        "uniform within ±√(6/fan_in)/omega, or ±1/fan_in in the first layer",
        lambda k, a: rules.siren(k, a["omega"], a["layer"]),
        {"omega": Argument(30.0, syntax.number(0.001, 1000)), "layer": _LAYER},
        native=False,
    ),
]
"""Schemes from papers, which no framework has."""

TIMM = [
    replace(entry, name=f"timm.{entry.name}", native=False)
    for entry in (
        _classic("torch", "lecun_normal", "lecun", "truncated_normal", {}),
        _general(
            "torch",
            {
                "scale": _spread(1.0),
                "mode": _word("fan_in", "fan_out", "fan_avg"),
                "distribution": _word("normal", "truncated_normal", "uniform"),
            },
        ),
        Entry(
            "torch",
            "trunc_normal_tf",
            "truncated_normal",
            "normal redrawn outside a and b, which are multiples of std",
            lambda k, a: rules.truncated_normal(a["mean"], a["std"], a["a"], a["b"]),
            {"mean": _real(0.0), "std": _spread(1.0), "a": _real(-2.0), "b": _real(2.0)},
        ),
    )
]
"""What timm adds to PyTorch's. They are for pasted code, and `list` leaves them out."""


@dataclass(frozen=True)
class Preset:
    """A short name for a Keras initializer with some arguments filled in."""

    stands_for: str
    topic: str
    formula: str


PRESETS = {
    "naive-small": Preset("random_normal:stddev=0.01", "naive-small", "normal, std 0.01"),
    "naive-large": Preset("random_normal:stddev=1.5", "naive-large", "normal, std 1.5"),
    "he": Preset(
        "variance_scaling:scale=2,distribution=untruncated_normal", "he", "normal, std √(2/fan_in)"
    ),
}
