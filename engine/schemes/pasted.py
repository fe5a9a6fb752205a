"""Finds the initializer in a line of code, and spells it as a call that the catalogue knows."""

import re
from dataclasses import replace

from ..errors import InputError, quoted
from ..notation.syntax import Call, clean, fold
from .reading import MODULES, is_tensor

_ASSIGNED = re.compile(
    r"""(?:
        ([\w.]+) \ ?=                                   # kernel_initializer=
      | (\w*init\w*) :\ ? (?:\w+\.)*[A-Z][\w\[\]., ]* =  # kernel_init: Initializer =
      | ['"](\w+)['"] \ ?:                              # "kernel_initializer":
    ) \ ?(?=[A-Za-z'"])""",
    re.VERBOSE,
)
_LAYER_KEYWORDS = ("kernel_initializer", "kernel_init", "embeddings_initializer", "embedding_init")

_METHODS = {"normal_": "normal_", "uniform_": "uniform_", "fill_": "constant_", "zero_": "zeros_"}
"""A PyTorch tensor's own methods, and the functions of `torch.nn.init` that do the same."""


def call_in(line: str) -> Call:
    """The line may assign the initializer, pass it to a layer, or call it on a tensor."""
    text = re.sub(r"^(>>>|return) ", "", clean(line, "scheme")).strip("`").rstrip(",; ")
    if assigned := _ASSIGNED.match(text):
        value = text[assigned.end() :]
        while value.count(")") > value.count("(") and value.endswith(")"):  # of the layer's call
            value = value[:-1].rstrip(", ")
        call = call_in(value)
        # Only Flax calls its argument `…_init`, and its initializers are often imported bare.
        flax = re.search(r"(kernel|embedding)_init$", "".join(assigned.groups("")))
        bare = call.name.removeprefix("initializers.")
        return replace(call, name=f"flax.{bare}") if flax and "." not in bare else call
    if filled := re.fullmatch(r"(?:(.*?)\.)??(\w+_) ?(\(.*\))", text):
        return _in_place(filled[1] or "", filled[2], filled[3]) or Call.parse(text, "scheme")
    call = Call.parse(text, "scheme")
    for key, value in call.keywords:
        if key in _LAYER_KEYWORDS:
            return call_in(f"{key}={value}")
    return call


def _in_place(owner: str, function: str, arguments: str) -> Call | None:
    """PyTorch's call, whose name ends in an underscore. None if it needs no other spelling."""
    if re.search(r"_ ?\(", owner) or re.search(r"\)\.\w+_\(", arguments):
        raise InputError(
            f"scheme {quoted(f'{owner}.{function}{arguments}')} changes the tensor twice; give the "
            "call that fills it, and any factor as gain"
        )
    call = Call.parse(function + arguments, "scheme")
    if owner and set(map(fold, owner.split("."))) <= MODULES.keys():
        return None
    if owner and function in _METHODS:
        renamed = {"to": "b", "value": "val"}
        keywords = tuple((renamed.get(key, key), value) for key, value in call.keywords)
        return Call(f"torch.{_METHODS[function]}", ("tensor", *call.positional), keywords, True)
    given = any(map(is_tensor, call.positional[:1])) or "tensor" in dict(call.keywords)
    return replace(call, name=f"torch.{function}") if given else None
