"""What one scheme does to one kernel: its fans, its distribution, and the code that draws it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from ..arrays import Array, Shape
from ..errors import InputError
from ..kernel import Kernel, label_axes
from ..machine import check_size
from ..notation import syntax
from ..numbers import finite, short
from ..results.formats import header
from ..results.shown import Shown
from ..schemes.distributions import Distribution
from ..schemes.fans import Fans, fan_text
from ..schemes.rules import Recipe
from ..schemes.scheme import MAX_SEED, Scheme
from ..schemes.structured import Mirrored, Orthogonal, Structured
from . import remarks, sampling
from .code import Code, bias_snippets, snippets
from .true_fans import CONVOLUTIONS, KINDS, LayerSpec, TrueFans, read_layer, true_fans
from .written_out import DRAWN_AT_ONCE

__all__ = ["KINDS", "Description", "describe", "sample"]


@dataclass(frozen=True)
class Description(Shown):
    command: ClassVar[str] = "describe"

    scheme: Scheme
    kernel: Kernel
    recipe: Recipe
    layer: LayerSpec | None
    """The kind of layer, if it was stated."""
    fans: Fans | None
    """The framework's own. None where it computes none, as PyTorch for a vector."""
    truth: TrueFans | None
    """None for a vector or a scalar, which is no layer's kernel."""

    @property
    def fan_in(self) -> float | None:
        return _count(self.fans[0]) if self.fans else None

    @property
    def fan_out(self) -> float | None:
        return _count(self.fans[1]) if self.fans else None

    @property
    def true_fan_in(self) -> float | None:
        return _count(self.truth.fans[0]) if self.truth else None

    @property
    def true_fan_out(self) -> float | None:
        return _count(self.truth.fans[1]) if self.truth else None

    @property
    def axes(self) -> tuple[str, ...]:
        """A label for each axis, as this kind of layer uses it."""
        return (self.truth and self.truth.axes) or self.kernel.axes

    @property
    def labelled(self) -> str:
        return label_axes(self.axes, self.kernel.shape)

    @property
    def variance_factor(self) -> float | None:
        """The variance over what the true fans would give, before any gain. None without fans."""
        if not (self.recipe.scaling and self.fans and self.truth):
            return None
        return remarks.variance_factor(self.recipe.scaling.mode, self.fans, self.truth.fans)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [remarks.on_axes(self.scheme)]
        if self.layer is None and not self.scheme.axes:
            notes.append(remarks.on_heads(self.kernel) or remarks.on_layout(self.kernel))
        elif self.layer and self.layer.kind in CONVOLUTIONS:
            notes.append(remarks.on_layout(self.kernel))
        if self.truth and self.fans:
            notes.append(self.truth.reading)
            notes.append(
                remarks.on_fans(self.scheme, self.recipe.scaling, self.fans, self.truth.fans)
            )
        return tuple(filter(None, notes))

    @cached_property
    def code(self) -> Code:
        return snippets(self.scheme, self.kernel, same_shape=self._same_shape)

    @cached_property
    def bias_code(self) -> Code:
        return bias_snippets(self.scheme, self.kernel)

    @cached_property
    def true_fan_code(self) -> Code:
        """Code for the variance that the true fans give. Empty if `code` draws that already."""
        mending, gain = (self.variance_factor or 1) ** -0.5, self.scheme.gain
        if math.isclose(mending, 1) or math.isclose(gain, mending, rel_tol=1e-3):
            return {}
        return snippets(self.scheme.having(gain=gain * mending), self.kernel, same_shape=False)

    def shape_in(self, framework: str) -> Shape | None:
        """The shape of the weight that a framework's code fills; None if any shape will do."""
        kernel = self.kernel
        plain = self._same_shape and not self.scheme.axes
        if framework == "keras" and (self.code["keras"] or "").startswith(DRAWN_AT_ONCE):
            return kernel.keras_shape
        if len(kernel.shape) < 2 or not (plain or isinstance(self.recipe.weights, Structured)):
            return None
        layout = "torch" if framework == "torch" else "keras"
        return Kernel.of(kernel.window, kernel.inputs, kernel.outputs, layout).shape

    @property
    def _same_shape(self) -> bool:
        """Whether every framework stores this kind of weight alike, but for the layout."""
        return self.layer is None or self.layer.kind in ("dense", "conv")

    def measured_std(self) -> float:
        """The std of a seeded draw, capped in size so that it takes a few milliseconds."""
        return sampling.measured_std(self.recipe.weights, self.kernel, 1 + self.scheme.seed_offset)

    def facts(self) -> list[tuple[str, str]]:
        """Short labels and texts, with the arithmetic shown."""
        kernel, weights = self.kernel, self.recipe.weights
        facts = [("receptive field", _product(kernel.window, kernel.receptive_field))]
        if self.fans:
            for label, fan, channels in zip(
                ("fan_in", "fan_out"), self.fans, (kernel.inputs, kernel.outputs), strict=True
            ):
                plain = len(kernel.shape) > 1 and fan == kernel.receptive_field * channels
                facts.append(
                    (label, _product((kernel.receptive_field, channels) if plain else (), fan))
                )
        if self.truth:
            facts.append(("true fans", remarks.pair(self.truth.fans)))
        if weights.mean:
            facts.append(("mean", _figure(weights.mean)))
        shown = weights.std and self.recipe.arithmetic
        facts.append(("std", (f"{shown} = " if shown else "") + _figure(weights.std)))
        facts.append(("limit", bounds_text(weights)))
        if bias := self.recipe.bias:
            spread = bounds_text(bias) if bias.limit else f"std {_figure(bias.std)}"
            facts.append(("bias", f"{bias.name}, {spread}"))
        elif self.scheme.entry.name == "default":
            facts.append(("bias", "zeros"))
        return facts

    def to_dict(self) -> dict[str, Any]:
        bias, factor = self.recipe.bias, self.variance_factor
        return {
            **header(self.command),
            "scheme": self.scheme.label,
            "resolved": self.scheme.resolved,
            "shape": list(self.kernel.shape),
            "layout": self.kernel.layout,
            "axes": list(self.axes),
            "receptive_field": self.kernel.receptive_field,
            "fan_in": self.fan_in,
            "fan_out": self.fan_out,
            **figures(self.recipe.weights),
            "formula": self.scheme.formula,
            "kind": self.layer.kind if self.layer else None,
            "groups": self.layer.groups if self.layer else None,
            "stride": list(self.layer.stride) if self.layer and self.layer.stride else None,
            "true_fan_in": self.true_fan_in,
            "true_fan_out": self.true_fan_out,
            "variance_factor": factor,
            "mending_gain": factor**-0.5 if factor else None,
            "bias": figures(bias) if bias else None,
            "notes": list(self.notes),
            "code": dict(self.code),
            "bias_code": dict(self.bias_code) or None,
            "true_fan_code": dict(self.true_fan_code) or None,
            "note": self.scheme.note,
        }

    def __str__(self) -> str:
        lines = [f"{self.scheme.resolved} on {self.kernel} ({self.labelled})"]
        return "\n".join([*lines, *(f"{k} {v}" for k, v in self.facts()), *self.notes])


def describe(
    scheme: object,
    shape: object,
    *,
    layout: object = None,
    kind: object = None,
    groups: object = None,
    stride: object = None,
) -> Description:
    """The fans, distribution and code of a scheme on a kernel, without drawing it.

    The shape is read in the layout of the scheme's framework, unless `layout` says otherwise.
    `kind`, `groups` and `stride` say what layer the weight belongs to, for its true fans.
    """
    scheme, kernel = _read(scheme, shape, layout)
    layer = read_layer(kernel, kind, groups, stride)
    recipe = scheme.recipe(kernel)
    try:
        fans = scheme.fans(kernel)
    except InputError:  # the recipe stands, so this scheme needs no fans
        fans = None
    return Description(scheme, kernel, recipe, layer, fans, true_fans(layer, kernel, scheme))


def sample(scheme: object, shape: object, *, seed: object = 1, layout: object = None) -> Array:
    """A float64 array of this shape, drawn from `default_rng(seed + seed_offset)`."""
    scheme, kernel = _read(scheme, shape, layout)
    start = syntax.whole(0, MAX_SEED)(seed, "seed")
    weights = scheme.recipe(kernel).weights
    check_size(kernel, copies=5 if isinstance(weights, Orthogonal | Mirrored) else 2)
    return sampling.draw(weights, kernel, start + scheme.seed_offset)


def _read(scheme: object, shape: object, layout: object) -> tuple[Scheme, Kernel]:
    parsed = scheme if isinstance(scheme, Scheme) else Scheme.parse(scheme)
    if isinstance(shape, Kernel):
        layout, shape = shape.layout if layout is None else layout, shape.shape
    # An empty axis is usually a slip, but one may ask what a named framework makes of it.
    smallest = 0 if "." in parsed.name else 1
    return parsed, Kernel.parse(shape, layout, default=parsed.layout, smallest=smallest)


def figures(distribution: Distribution) -> dict[str, Any]:
    """A distribution as JSON."""
    low, high = distribution.bounds
    return {
        "distribution": distribution.name,
        "mean": distribution.mean + 0.0,
        "std": distribution.std,
        "low": finite(low + 0.0),
        "high": finite(high + 0.0),
        "limit": distribution.limit,
    }


def bounds_text(distribution: Distribution) -> str:
    low, high = distribution.bounds
    if distribution.limit:
        return f"±{_figure(high)}"
    if low == high:
        return f"all {_figure(low)}"
    return f"{_figure(low)} to {_figure(high)}" if finite(low) or finite(high) else "none"


def _figure(value: float) -> str:
    """Four digits, or fewer where they are all that there is: 0.1633, 0.05."""
    brief = f"{value + 0.0:.4g}"
    return brief if math.isclose(float(brief), value, rel_tol=1e-12) else short(value, 4)


def _product(factors: tuple[int, ...], result: float) -> str:
    return (f"{'·'.join(map(str, factors))} = " if len(factors) > 1 else "") + fan_text(result)


def _count(fan: float) -> float:
    """Whole fans are ints, so that they print and serialize as counts."""
    return int(fan) if fan == int(fan) else fan
