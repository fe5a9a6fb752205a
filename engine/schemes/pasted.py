"""Finds the initializer in a line of code, and spells it as a call that the catalogue knows.

A pasted line is seldom a whole statement, so it is read with patterns over its `outline`, and not
with Python's parser. Whatever else would change the values is refused, never passed over.
"""

import math
import re
from dataclasses import replace

from ..errors import InputError, quoted
from ..notation.arithmetic import FUNCTIONS
from ..notation.syntax import Call, clean, fold, number, outline, split_outside_brackets
from .catalogue import COMMON, TIMM
from .reading import MODULES, is_tensor

_KEYWORD = re.compile(
    r"""\b(\w*init\w*) (?:
        \ ?=                                   # kernel_initializer=
      | :\ ? (?:\w+\.)*[A-Z][\w\[\]., ]* =     # kernel_init: Initializer =
      | ['"] \ ?:                              # "kernel_initializer":
    ) \ ?(?=[A-Za-z'"])""",
    re.VERBOSE,
)
_BESIDE_THE_KERNEL = re.compile(r"bias|recurrent|scale|gamma|beta|moving")
_LEAD = re.compile(
    r"""(?:(?:
        >>> | \.\.\. | \+ | In\ \[…+\]:        # a prompt, or a line of a diff
      | return\b | (?:if|elif|else|for|with|lambda)\b[^:]*:
      | [\w.\[…\]]+\ ?= | ['"]\w+['"]\ ?:      # what it is assigned to
    )\ ?)*""",
    re.VERBOSE,
)
_VALUE = re.compile(r"""[\w.\- ]+:.* | ('[^']*' | "[^"]*" | \(…*\) | [^,)}])*""", re.VERBOSE)
"""An argument's value, up to the comma or the bracket that ends it."""
_TYPED = re.compile(r"""[\w.\- ]+:.* | [\w.]+[- ][\w\- ]+\(…*\) | (['"]).*\1""", re.VERBOSE)
"""What is no Python: `name:key=value`, `naive-small(…)`, or a whole scheme in quotes."""
_CHAIN = re.compile(r"([A-Za-z_]\w*(\(…*\)|\[…*\])*\.)*[A-Za-z_]\w* ?(\(…*\))+")
"""Names, indices and calls that are joined by dots, and end in a call."""
_ARITHMETIC = re.compile(rf"(\w+\.)*({'|'.join(FUNCTIONS)}) ?\(…*\)")
_CAST = re.compile(r"(to|astype|cuda|float|half|detach|clone|contiguous|requires_grad_)\(.*")

_WRAPPERS = {
    **dict.fromkeys(("Parameter", "Param", "Variable", "apply", "get"), 0),
    **dict.fromkeys(("with_partitioning", "with_logical_partitioning"), 0),
    "param": 1,
}
"""Functions that leave the values alone, and which of their arguments gives those."""

_METHODS = {"normal_": "normal_", "uniform_": "uniform_", "fill_": "constant_", "zero_": "zeros_"}
"""A PyTorch tensor's own methods, and the functions of `torch.nn.init` that do the same."""

_NEW_ARRAYS = {
    r"torch\.randn(_like)?": "torch.normal",
    r"torch\.rand(_like)?": "torch.uniform",
    r"torch\.zeros(_like)?": "torch.zeros",
    r"torch\.ones(_like)?": "torch.ones",
    r"(.*\.)?(randn|standard_normal)|jax\.random\.normal": "normal:std=1",
    r"(.*\.)?rand": "uniform:minval=0,maxval=1",
    r"(j?np|numpy)\.zeros(_like)?": "zeros",
    r"(j?np|numpy)\.ones(_like)?": "ones",
}
"""Functions whose arguments give only a shape, and the scheme that each amounts to."""

_NUMPY_DRAW = re.compile(r"((np|numpy)\.random|rng)\.(?P<name>normal|uniform)")
_NUMPY_ARGUMENTS = {"normal": ("loc", "scale"), "uniform": ("low", "high")}
_LAYER = re.compile(r"Linear|Dense|Conv\w*|Embed\w*")


def call_in(line: str) -> Call:
    """The line may assign the initializer, pass it to a layer, or call it on a tensor."""
    text = clean(line, "scheme").strip("`").rstrip(",; ")
    keywords = list(_KEYWORD.finditer(text))
    kernels = [found for found in keywords if not _BESIDE_THE_KERNEL.search(found[1])]
    # A bias's initializer counts on a line of its own, but is not what a layer is pasted for.
    if chosen := kernels or [found for found in keywords if "(" not in text[: found.start()]]:
        return _passed_as(chosen[0][1], text[chosen[0].end() :])
    code = text[_length(_LEAD, text) :]
    chains = (x for x in _CHAIN.finditer(outline(code)) if not _ARITHMETIC.fullmatch(x[0]))
    if _TYPED.fullmatch(outline(code)) or not (chain := next(chains, None)):
        return Call.parse(code, "scheme")
    call = _drawn_by(code[chain.start() : chain.end()])
    return _scaled(call, code, code[: chain.start()], code[chain.end() :])


def _length(pattern: re.Pattern[str], code: str) -> int:
    found = pattern.match(outline(code))
    return found.end() if found else 0


def _passed_as(keyword: str, rest: str) -> Call:
    """The initializer that the rest of the line begins with."""
    call = call_in(rest[: _length(_VALUE, rest)])
    # Only Flax calls its argument `…_init`, and its initializers are often imported bare.
    flax = re.search(r"(kernel|embedding|bias|scale)_init$", keyword)
    bare = call.name.removeprefix("initializers.")
    return replace(call, name=f"flax.{bare}") if flax and "." not in bare else call


def _scaled(call: Call, code: str, before: str, after: str) -> Call:
    """The arithmetic around a draw, as in `0.01 * randn(4, 4)`, becomes its gain."""
    if not (before or after):
        return call
    if re.fullmatch(r"-? ?|.*\* ?", before) and re.match(r" ?[*/]|$", after):
        gain, twice = (number()(f"{before}{x}{after}", "the draw's factor") for x in (1, 2))
        if math.isclose(twice, 2 * gain):
            return replace(call, keywords=(*call.keywords, ("gain", repr(gain))))
    raise InputError(
        f"scheme {quoted(code)} does more than draw and multiply; give one call that fills the "
        "weights, and any factor as gain"
    )


def _drawn_by(chain: str) -> Call:
    steps = split_outside_brackets(chain, ".")
    while len(steps) > 1 and _CAST.fullmatch(steps[-1]):
        steps.pop()
    *owners, last = steps
    # A second pair of brackets applies the initializer to a shape, or the layer to its input.
    call = Call.parse(last[: outline(last).find(")") + 1 or None], "scheme")
    path = ".".join([*owners, call.name])
    if any(re.match(r"\w+_ ?\(", owner) for owner in owners):
        raise InputError(
            f"scheme {quoted(chain)} changes the tensor twice; give the call that fills it, and "
            "any factor as gain"
        )
    if call.name in _WRAPPERS and len(call.positional) > _WRAPPERS[call.name]:
        return call_in(call.positional[_WRAPPERS[call.name]])
    if call.name == "partial" and call.positional:
        return Call(call.positional[0], call.positional[1:], call.keywords, True)
    if fresh := _new_array(path, call):
        return fresh
    known = set(map(fold, owners)) <= MODULES.keys()
    if call.name.endswith("_") and not (owners and known) and (filled := _in_place(owners, call)):
        return filled
    if _LAYER.fullmatch(call.name):
        raise InputError(
            f"{quoted(chain)} names no initializer for its weights; a framework's own is "
            "torch.default, keras.default or flax.default"
        )
    if not known and owners != ["timm"]:
        raise InputError(
            f"{quoted(path)} is no initializer that initx knows; paste the call that fills the "
            "weights, or choose a scheme from `initx list`"
        )
    return replace(call, name=path)


def _new_array(path: str, call: Call) -> Call | None:
    if any(fold(key) in map(fold, COMMON) for key, _ in call.keywords):
        return None  # torch.ones(gain=2) is a scheme, and torch.ones(2) an array
    if draw := _NUMPY_DRAW.fullmatch(path):
        first, second = _NUMPY_ARGUMENTS[draw["name"]]
        given = {first: "0", second: "1"} | call.bind(path, (first, second, "size"), {})
        return Call(draw["name"], (given[first], given[second]), ())
    schemes = (scheme for paths, scheme in _NEW_ARRAYS.items() if re.fullmatch(paths, path))
    return next((Call.parse(scheme, "scheme") for scheme in schemes), None)


def _in_place(owners: list[str], call: Call) -> Call | None:
    """PyTorch's or timm's call, whose name ends in an underscore. None if it has no tensor."""
    if owners and call.name in _METHODS:
        renamed = {"to": "b", "value": "val"}
        keywords = tuple((renamed.get(key, key), value) for key, value in call.keywords)
        return Call(f"torch.{_METHODS[call.name]}", ("tensor", *call.positional), keywords, True)
    if not (any(map(is_tensor, call.positional[:1])) or "tensor" in dict(call.keywords)):
        return None
    in_timm = any(entry.name == f"timm.{call.name[:-1]}" for entry in TIMM)
    return replace(call, name=f"{'timm' if in_timm else 'torch'}.{call.name}")
