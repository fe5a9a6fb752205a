"""`GLOB=SCHEME`: what some tensors should have been drawn from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..errors import InputError, quoted
from ..names import named, some, split
from ..notation.syntax import MAX_TEXT
from ..numbers import short
from ..results.findings import Finding
from ..schemes.distributions import Distribution
from ..schemes.scheme import Scheme
from ..weights.audit import blaming
from ..weights.matching import has_moments, has_range
from ..weights.tensors import Tensor
from .defaults import default_of, drawn_bias, embedding_default
from .readers.stored import Stored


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
    as_embedding: Distribution | None = None
    """What it would be as an embedding, if its name leaves open whether it is one."""


def assign(
    expectations: Sequence[Expectation], stored: Sequence[Stored]
) -> tuple[dict[str, Expected], list[str]]:
    """What each tensor should be, the last match winning, and notes on those left unchecked."""
    tensors = {tensor.name: tensor for tensor in stored if tensor.real}
    scaled = {split(t.name)[0] for t in stored if t.role == "quantization"}
    outcomes: dict[str, Expected | str] = {}
    for expectation in expectations:
        names = [name for name in tensors if expectation.matches(name)]
        if not names:
            examples = f"; names look like {some(list(tensors)[:2])}" if tensors else ""
            raise InputError(
                f"the glob {named(expectation.glob)} matches no floating-point tensor{examples}"
            )
        refusals = []
        for name in names:
            tensor = tensors[name]
            rescaled = tensor.dtype.startswith("float8") and split(name)[0] in scaled
            try:
                if rescaled or tensor.role == "quantization":
                    outcomes[name] = "quantization has rescaled the values"
                else:
                    outcomes[name] = _expected(expectation.scheme, tensor, tensors)
            except InputError as refusal:
                outcomes[name] = "the scheme cannot fill that shape"
                refusals.append(refusal)
        if len(refusals) == len(names):
            raise InputError(f"for {named(names[0])}, {refusals[0]}")
    reasons = dict.fromkeys(why for why in outcomes.values() if isinstance(why, str))
    notes = [
        f"Not checked, as {reason}: {some(n for n, why in outcomes.items() if why == reason)}."
        for reason in reasons
    ]
    return {name: it for name, it in outcomes.items() if isinstance(it, Expected)}, notes


def _expected(scheme: Scheme, tensor: Stored, tensors: Mapping[str, Stored]) -> Expected | str:
    """What it should be, or the reason that there is no telling."""
    if scheme.entry.name != "default":
        bias = drawn_bias(scheme, tensor, tensors) if tensor.name.endswith("bias") else None
        return Expected(scheme, bias or scheme.recipe(tensor.kernel).weights)
    if not (default := default_of(scheme, tensor, tensors)):
        return f"the name does not tell which default of {scheme} applies"
    return Expected(scheme, default, None if tensor.role else embedding_default(scheme, tensor))


def likely_embeddings(tensors: Sequence[Tensor], expected: Mapping[str, Expected]) -> list[str]:
    """Matrices of unknown role that have an embedding's default, and not a kernel's."""

    def fits(tensor: Tensor, distribution: Distribution | None) -> bool:
        values, dtype = tensor.values, tensor.dtype
        return (
            distribution is not None
            and has_moments(values, distribution, tensor.kernel, dtype)
            and has_range(values, distribution, dtype)
        )

    return [
        tensor.name
        for tensor in tensors
        if (wanted := expected.get(tensor.name))
        and fits(tensor, wanted.as_embedding)
        and not fits(tensor, wanted.distribution)
    ]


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
        yield blaming(tensor, "unexpected_std", "error", f"has {has}, {gives} {should}", "")
    elif not has_range(values, wanted, tensor.dtype):
        low, high = wanted.bounds
        bounds = f" from {short(low)} to {short(high)}" if high < float("inf") else ""
        what = (
            f"has the right std, but spans {short(values.low)} to {short(values.high)}, {gives} a "
            f"{wanted.name.replace('_', ' ')}{bounds}"
        )
        yield blaming(tensor, "unexpected_distribution", "warning", what, "")
