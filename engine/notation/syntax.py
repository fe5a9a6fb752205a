"""Where text becomes a value: numbers, choices, shapes and `name:key=value` calls.

Everything here is parsed and nothing is evaluated. Each reader takes text or the Python value
that the text stands for, so the command line, the explorer and the Python API share it.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, TypeGuard

from ..arrays import Shape
from ..errors import InputError, listed, quoted, unknown
from ..numbers import exact
from .arithmetic import VariableError, value_of

MAX_TEXT = 1000
MAX_RANK = 12
MAX_AXIS = 10**9

Reader = Callable[[Any, str], Any]
"""Takes what the user gave and what to call it in an error; returns the clean value."""

_TYPOGRAPHY = str.maketrans("−–‘’“”", "--''\"\"")


def clean(given: object, what: str) -> str:
    """As text within the limit, with plain quotes, minus signs and spaces."""
    text = hex(given) if isinstance(given, int) and given.bit_length() > 3000 else str(given)
    if len(text) > MAX_TEXT:
        raise InputError(f"{what} is longer than {MAX_TEXT} characters")
    return " ".join(text.translate(_TYPOGRAPHY).split())


def fold(name: str) -> str:
    """A name without what does not matter in it: case, hyphens, underscores and spaces."""
    return re.sub(r"[-_ ]", "", name).lower()


def uncommented(given: object, what: str) -> str:
    """Lines of code as one line, without their comments."""
    clean(given, what)
    return " ".join(re.sub(r"#.*|\\$", "", str(given), flags=re.M).split())


def number(low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> Reader:
    """Reads a finite number, also as `5/3` or `2**0.5`. `strict` leaves out `low` itself."""

    def read(given: object, what: str) -> float:
        text, advice = clean(given, what), ""
        try:
            value = value_of(text)
        except VariableError as variable:
            value, advice = math.nan, f"; write a value in place of {quoted(variable)}"
        if not math.isfinite(value):
            advice = "; write decimals with a point" if re.search(r"\d,\d", text) else advice
            raise InputError(f"{what} must be a finite number, not {quoted(text)}{advice}")
        if value < low or (strict and value == low):
            raise InputError(
                f"{what} must be {'above' if strict else 'at least'} {low:g}, not {exact(value)}"
            )
        if value > high:
            raise InputError(f"{what} must be at most {high:g}, not {exact(value)}")
        return value + 0.0

    return read


def whole(low: int, high: int) -> Reader:
    """Reads a whole number, also as `10,000`, `10_000` or `1e4`."""

    def read(given: object, what: str) -> int:
        text = clean(given, what)
        digits = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
        # "1.000" is one to some people and a thousand to others, so it is not accepted.
        if re.fullmatch(r"[-+]?\d+(_\d+)*(\.0)?", digits):
            value = int(digits.removesuffix(".0"))
        elif re.fullmatch(r"\d(\.\d+)?[eE]\+?\d\d?", digits) and float(digits).is_integer():
            value = int(float(digits))
        else:
            raise InputError(f"{what} must be a whole number, not {quoted(text)}")
        if value < low:
            raise InputError(f"{what} must be at least {low:,}, not {quoted(text)}")
        if value > high:
            raise InputError(f"{what} {quoted(text)} is past the limit of {high:,}; reduce it")
        return value

    return read


def choice(*words: str, **synonyms: str) -> Reader:
    """Reads one of a few words, or a synonym of one."""
    meanings = {fold(name): word for name, word in ({w: w for w in words} | synonyms).items()}

    def read(given: object, what: str) -> str:
        text = clean(given, what)
        if fold(text) not in meanings:
            raise unknown(what, text, words)
        return meanings[fold(text)]

    return read


def shape(given: object, what: str = "shape", *, smallest: int = 1) -> Shape:
    """Reads `5x5x3x6`, `(5, 5, 3, 6)`, `5,5,3,6`, `torch.Size([6, 3, 5, 5])` or a sequence."""
    if _is_sequence(given):
        given = f"({','.join(clean(size, what) for size in islice(given, MAX_TEXT))})"
    text = clean(given, what)
    wrapped = re.fullmatch(
        r"(?:shape ?[=:] ?)?(?:torch\.Size|TensorShape)?[(\[ ]*(.*?)[,)\] ]*", text
    )
    inner = wrapped[1] if wrapped else text
    balanced = text.count("(") == text.count(")") and text.count("[") == text.count("]")
    # One kind of separator only: 1,024x512 is not three axes, nor is 1,024 two.
    separator = " ?[xX×*] ?" if re.search("[xX×*]", inner) else " ?, ?" if "," in inner else " "
    sizes = re.split(separator, inner) if inner else []
    if not (text and balanced and all(re.fullmatch(r"0|-?[1-9]\d*", size) for size in sizes)):
        raise InputError(f"{what} {quoted(text)} is not a shape such as 64x64 or 5x5x3x6")
    if len(sizes) > MAX_RANK:
        raise InputError(f"{what} has {len(sizes)} axes, past the limit of {MAX_RANK}")
    return tuple(whole(smallest, MAX_AXIS)(size, f"an axis of the {what}") for size in sizes)


def sizes(most: int, form: str, fewest: int) -> Reader:
    """Reads widths: `784,512,10`, `[784, 512, 10]`, `784-512-10` or a sequence."""

    def read(given: object, what: str) -> Shape:
        if _is_sequence(given):
            words = [clean(size, what) for size in islice(given, most + 1)]
        else:
            text = str(given).translate(_TYPOGRAPHY).strip("()[], \t\n")
            words = re.split(r"\s*(?:->|[,;xX×→])\s*|(?<=\d)-| - |\s+", text)
        if len(words) > most:
            raise InputError(f"more than {most:,} {what} is past the limit; give fewer")
        # A leading zero gives away a thousands separator, as in 1,024.
        if len(words) < fewest or not all(re.fullmatch(r"0|-?[1-9]\d*", word) for word in words):
            raise InputError(f"{what} must be {form}, not {quoted(','.join(words))}")
        return tuple(whole(1, MAX_AXIS)(word, f"each of the {what}") for word in words)

    return read


def _is_sequence(given: object) -> TypeGuard[Iterable[object]]:
    """An array without axes claims to be iterable, and is not."""
    iterable = isinstance(given, Iterable) and not isinstance(given, str)
    return iterable and getattr(given, "ndim", 1) > 0


@dataclass(frozen=True)
class Call:
    """`name:key=value,…` or `name(value, key=value, …)`, split up but not yet interpreted."""

    name: str
    positional: tuple[str, ...]
    keywords: tuple[tuple[str, str], ...]
    parenthesized: bool = False
    """Whether it is written as in code, where it may have been pasted from."""

    @classmethod
    def parse(cls, given: object, what: str) -> "Call":
        text = clean(given, what)
        if re.fullmatch(r"(['\"`]).*\1", text):
            text = text[1:-1].strip()
        match = re.fullmatch(r"([\w.\- ]+?) ?(?::(.*)|\((.*)\))?", text)
        if not match or text.count("(") != text.count(")") or text.count("[") != text.count("]"):
            raise InputError(f"{what} {quoted(text)} is not of the form name or name:key=value")
        positional: list[str] = []
        keywords: list[tuple[str, str]] = []
        for argument in split_outside_brackets(match[2] or match[3] or "", ","):
            named = re.fullmatch(r"([^(\[=]*)=(.*)", argument)
            key = (named[1] if named else argument).strip(" '\"")
            if named:
                keywords.append((key, named[2].strip(" '\"")))
            elif key and keywords:
                raise InputError(
                    f"{quoted(key)} in {what} {quoted(text)} has no key; write key=value, "
                    "with a point for decimals and brackets around lists"
                )
            elif positional and re.fullmatch(r"0\d+", key):
                raise InputError(
                    f"{quoted(f'{positional[-1]},{key}')} in {what} {quoted(text)} is ambiguous: "
                    "write one decimal number with a point, or two numbers without a leading 0"
                )
            elif key:
                positional.append(key)
        return cls(match[1], tuple(positional), tuple(keywords), match[3] is not None)

    def bind(self, owner: str, names: Iterable[str], synonyms: Mapping[str, str]) -> dict[str, str]:
        """The arguments under `names`, which are in positional order."""
        names = list(names)
        takes = f"it takes {listed(names, 'and')}" if names else "it takes no arguments"
        if len(self.positional) > len(names):
            raise InputError(f"too many arguments for {owner}; {takes}")
        spellings = {fold(a): b for a, b in synonyms.items() if b in names}
        spellings |= {fold(name): name for name in names}
        bound = dict(zip(names, self.positional, strict=False))
        for key, value in self.keywords:
            if fold(key) not in spellings:
                raise InputError(f"{owner} has no argument {quoted(key)}; {takes}")
            if spellings[fold(key)] in bound:
                raise InputError(f"{owner} got {spellings[fold(key)]} twice")
            bound[spellings[fold(key)]] = value
        return bound


def outline(code: str) -> str:
    """The code with all that is inside brackets blanked, so that a pattern sees only the rest."""
    kept, depth = [], 0
    for character in code:
        depth -= character in ")]"
        kept.append("…" if depth > 0 else character)
        depth += character in "(["
    return "".join(kept)


def split_outside_brackets(code: str, separator: str) -> list[str]:
    """Cuts at each separator that is outside all brackets."""
    cuts = [place for place, character in enumerate(outline(code)) if character == separator]
    return [code[start + 1 : end] for start, end in pairwise([-1, *cuts, len(code)])]


def spell(name: str, arguments: Mapping[str, object]) -> str:
    """The inverse of `Call.parse`: `name:key=value,…`."""

    def text(value: object) -> str:
        if isinstance(value, tuple):
            return f"[{','.join(map(str, value))}]"
        return exact(value) if isinstance(value, float) else str(value)

    pairs = ",".join(f"{key}={text(value)}" for key, value in arguments.items())
    return f"{name}:{pairs}" if pairs else name
