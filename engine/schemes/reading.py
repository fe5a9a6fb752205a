"""From a scheme's text, typed or pasted from code, to an entry and its named arguments."""

import re
from collections.abc import Iterable

from ..errors import InputError, listed, quoted, unknown
from ..notation.syntax import Call, fold
from .catalogue import FRAMEWORKS, INCIDENTAL, PRESETS, PUBLISHED, TIMM, Entry
from .rules import MODES, TORCH_GAINS

MODULES = {
    **dict.fromkeys(("keras", "tf", "tensorflow"), "keras"),
    **dict.fromkeys(("torch", "pytorch", "init"), "torch"),
    **dict.fromkeys(("jax", "flax", "linen", "nnx"), "jax"),
    **dict.fromkeys(("nn", "initializers")),
}
"""The framework that each part of a dotted path gives away, if any."""


def _by_name(entries: Iterable[Entry]) -> dict[str, Entry]:
    return {fold(name): entry for entry in entries for name in (entry.name, *entry.aliases)}


_PRESETS = {fold(name): name for name in PRESETS}
_ENTRIES = {framework: _by_name(entries) for framework, entries in FRAMEWORKS.items()}
_OTHERS = _by_name([*PUBLISHED, *TIMM])
_SYNONYMS = {"std": "stddev", "stddev": "std"}

_INCIDENTAL_VALUES = {
    "seed": r"-?\d+|[A-Za-z_].*",
    "generator": r"[A-Za-z_].*",
    "dtype": r"None|.*(float|dtype).*",
}
"""Anything else in that place is a value meant for another argument, or is not a real float."""


def look_up(path: str) -> tuple[Entry, str]:
    """Find `he_normal`, `keras.HeNormal` or `torch.nn.init.kaiming_normal_`, and our name."""
    if re.fullmatch(r"\d*\.?\d+(e-?\d+)?", path):
        raise InputError(f"a scheme needs a name; for a std of {path}, write normal:std={path}")
    *modules, name = map(fold, path.split("."))
    if modules[:1] == ["self"]:
        raise InputError(f"{quoted(path)} is a variable; paste the initializer that it holds")
    if not modules and name in _PRESETS:
        preset = _PRESETS[name]
        return look_up(PRESETS[preset].stands_for.partition(":")[0])[0], preset
    if entry := _OTHERS.get(fold(path)):
        return entry, entry.name
    framework = _framework(modules)
    for candidate in [framework] if framework else FRAMEWORKS:
        if entry := _ENTRIES[candidate].get(name):
            return entry, entry.full_name if framework else entry.name
    raise _not_found(path, name, framework)


def _framework(modules: list[str]) -> str | None:
    for module in modules:
        if module not in MODULES:
            raise unknown("framework", module, ("keras", "torch", "jax", "flax"))
    if modules == ["nn", "initializers"]:  # after `import flax.linen as nn`
        return "jax"
    return next(filter(None, map(MODULES.get, modules)), None)


def _not_found(path: str, name: str, framework: str | None) -> InputError:
    if name in ("stft", "stftinitializer"):
        return InputError(
            "keras.STFT is a fixed filter bank, not a random initializer; initx omits it"
        )
    elsewhere = [found[name] for found in (*_ENTRIES.values(), _OTHERS) if name in found]
    if framework and elsewhere:
        like, ending = elsewhere[0], elsewhere[0].name.rpartition("_")[2]
        kin = [entry for entry in FRAMEWORKS[framework] if entry.topic == like.topic]
        nearest = [entry for entry in kin if entry.name.endswith(ending)] or kin
        names = listed(entry.full_name for entry in (*nearest, *elsewhere))
        return InputError(f"{framework} has no {quoted(path.rpartition('.')[2])}; use {names}")
    if framework:
        known = [entry.full_name for entry in FRAMEWORKS[framework]]
    else:
        groups = (*FRAMEWORKS.values(), PUBLISHED)
        known = [*PRESETS, *(entry.name for entries in groups for entry in entries)]
    begun = [k for k in dict.fromkeys(known) if fold(k.rpartition(".")[2]).startswith(name)]
    if len(name) > 1 and begun:
        return InputError(f"unknown scheme {quoted(path)}; did you mean {listed(begun)}?")
    return unknown("scheme", path, known, "`initx list` shows them all")


def bind(call: Call, entry: Entry, name: str, parameters: Iterable[str]) -> dict[str, str]:
    """Name the call's arguments, leaving out what pasted framework code has besides."""
    parameters = list(parameters)
    owner = name if name in PRESETS else entry.full_name
    positional, keywords = call.positional, call.keywords
    if call.parenthesized and entry.framework == "torch":
        positional = positional[bool(positional) and is_tensor(positional[0]) :]
        keywords = tuple(pair for pair in keywords if pair[0] != "tensor")
    order = entry.positional
    if len(positional) > len(order):
        raise InputError(
            f"too many unnamed arguments for {owner}; write key=value for {listed(parameters)}"
        )

    named = []
    for key, value in (*zip(order, positional, strict=False), *keywords):
        if fold(key) == "seed" and not (call.parenthesized and entry.framework == "keras"):
            raise InputError(
                f"{owner} draws from the run's seed, which seed_offset shifts; "
                f"it takes {listed(parameters, 'and')}"
            )
        if key != INCIDENTAL[entry.framework]:
            named.append((key, value))
        elif not re.fullmatch(_INCIDENTAL_VALUES[key], value):
            raise InputError(
                f"{owner} takes its {key} where it got {quoted(value)}; "
                f"write key=value for {listed(parameters)}"
            )
    bound = Call(call.name, (), tuple(named)).bind(owner, parameters, _SYNONYMS)

    # `normal:0.02` is meant as a spread, but would set the mean. Framework code means what it says.
    shifts = entry.topic in ("normal", "uniform", "truncated_normal") and entry.framework != "jax"
    pasted = call.parenthesized and "." in name
    if shifts and not pasted and len(positional) == 1 and order[1] not in bound:
        raise InputError(
            f"one unnamed value would set {owner}'s {order[0]}, not its spread; "
            f"write {order[0]}=... or {order[1]}=..."
        )
    return bound


def is_tensor(text: str) -> bool:
    """Whether the first argument of a PyTorch call names the tensor to fill."""
    value = re.match(r"(math|np)\.|sqrt\b|(nan|inf)$|.*calculate_gain", text)
    return text.lstrip("_")[:1].isalpha() and not value and text not in (*MODES, *TORCH_GAINS)
