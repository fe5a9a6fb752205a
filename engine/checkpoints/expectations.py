"""`GLOB=SCHEME`: what some tensors should have been drawn from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..errors import InputError, quoted
from ..kernel import Kernel
from ..notation.syntax import MAX_TEXT
from ..numbers import short
from ..results.findings import Finding
from ..schemes.distributions import Distribution
from ..schemes.scheme import Scheme
from .matching import has_moments, has_range
from .tensors import Tensor, named, some


@dataclass(frozen=True)
class Expectation:
    glob: str
    scheme: Scheme

    @classmethod
    def parse(cls, given: object) -> "Expectation":
        glob, equals, scheme = (part.strip() for part in str(given).partition("="))
        if not (glob and equals and scheme) or len(glob) > MAX_TEXT:
            raise InputError(
                f"expect {quoted(given)} is not of the form GLOB=SCHEME, "
                "such as '*.weight=normal:std=0.02'"
            )
        return cls(glob, Scheme.parse(scheme))

    def matches(self, name: str) -> bool:
        """A name matches itself, even with brackets in it."""
        return name == self.glob or fnmatchcase(name, self.glob)


@dataclass(frozen=True)
class Expected:
    scheme: Scheme
    distribution: Distribution


def assign(
    expectations: Sequence[Expectation], kernels: Mapping[str, Kernel]
) -> tuple[dict[str, Expected], list[str]]:
    """What each tensor should be, the last match winning, and notes on those left unchecked."""
    expected: dict[str, Expected] = {}
    unfit: dict[str, InputError] = {}
    for expectation in expectations:
        names = [name for name in kernels if expectation.matches(name)]
        if not names:
            examples = f"; names look like {some(list(kernels)[:2])}" if kernels else ""
            raise InputError(
                f"the glob {named(expectation.glob)} matches no floating-point tensor{examples}"
            )
        for name in names:
            try:
                distribution = _distribution(expectation.scheme, name, kernels)
                expected[name] = Expected(expectation.scheme, distribution)
                unfit.pop(name, None)
            except InputError as reason:
                expected.pop(name, None)
                unfit[name] = reason
        if all(name in unfit for name in names):
            raise InputError(f"for {named(names[0])}, {unfit[names[0]]}")
    notes = [f"Not checked, as the scheme cannot fill that shape: {some(unfit)}."] if unfit else []
    return expected, notes


def _distribution(scheme: Scheme, name: str, kernels: Mapping[str, Kernel]) -> Distribution:
    """A scheme that draws biases does so from the fans of the weight beside them."""
    if name.endswith("bias"):
        stem = name.removesuffix("bias")
        weight = kernels.get(stem + "weight") or kernels.get(stem + "kernel")
        if weight and len(weight.shape) > 1 and (bias := scheme.recipe(weight).bias):
            return bias
    return scheme.recipe(kernels[name]).weights


def mismatches(tensor: Tensor, expected: Expected) -> Iterator[Finding]:
    """A wrong mean or std is an error. The right ones from another distribution do no harm."""
    values, wanted = tensor.values, expected.distribution
    gives = f"where {expected.scheme} gives"
    if not has_moments(values, wanted, tensor.kernel, tensor.dtype):
        has, should = f"std {short(values.std)}", f"std {short(wanted.std)}"
        if not abs(values.mean - wanted.mean) < abs(values.std - wanted.std):
            has = f"mean {short(values.mean)} and {has}"
            should = f"mean {short(wanted.mean)} and {should}"
        elif wanted.std:
            should += f": {short(values.std / wanted.std)} times as much"
        message = f"{named(tensor.name)} has {has}, {gives} {should}."
        yield Finding("unexpected_std", "error", None, message, tensor.name)
    elif not has_range(values, wanted, tensor.dtype):
        low, high = wanted.bounds
        bounds = f" from {short(low)} to {short(high)}" if high < float("inf") else ""
        message = (
            f"{named(tensor.name)} has the right std, but spans {short(values.low)} to "
            f"{short(values.high)}, {gives} a {wanted.name.replace('_', ' ')}{bounds}."
        )
        yield Finding("unexpected_distribution", "warning", None, message, tensor.name)
