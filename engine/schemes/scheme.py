"""A scheme: an entry of the catalogue with its arguments, read from the user's text."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from .. import syntax
from ..errors import InputError, listed, unknown
from ..kernel import Kernel
from ..syntax import Call, fold
from .catalogue import FRAMEWORKS, PRESETS, REQUIRED, Entry, Parameter
from .distributions import Constant, Normal
from .fans import AXIS_ARGUMENTS, FANS, Fans
from .notes import NOTES
from .rules import Recipe

MAX_SEED = 2**64

COMMON = {
    "gain": Parameter(1.0, syntax.number()),
    "bias_std": Parameter(0.0, syntax.number(0)),
    "seed_offset": Parameter(0, syntax.whole(0, MAX_SEED)),
}
"""What every scheme takes, after its own parameters."""

_SYNONYMS = {"std": "stddev", "stddev": "std"}
_NOT_ABOUT_THE_DISTRIBUTION = {"seed", "dtype", "generator", "tensor"}
_PREFIXES = {
    "keras": "keras",
    "tf": "keras",
    "torch": "torch",
    "pytorch": "torch",
    "jax": "jax",
    "flax": "jax",
    "init": "torch",
}
_MODULES = {"nn", "linen", "nnx", "initializers"}
_PRESETS = {fold(name): name for name in PRESETS}
_ENTRIES = {
    framework: {fold(name): entry for entry in entries for name in (entry.name, *entry.aliases)}
    for framework, entries in FRAMEWORKS.items()
}


@dataclass(frozen=True)
class Scheme:
    """Two schemes are equal if they have the same name and arguments, however those are spelt."""

    entry: Entry
    name: str
    """The preset's or the entry's name, with a framework in front if the user put one."""
    given: tuple[tuple[str, Any], ...]
    typed: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: object) -> "Scheme":
        call = Call.parse(text, "scheme")
        entry, name = _look_up(call.name)
        scheme = cls(entry, name, ())
        scheme = scheme._updated(_bind(call, entry))
        missing = [key for key, value in scheme.arguments.items() if value is REQUIRED]
        if missing:
            example = syntax.spell(name, {key: entry.parameters[key].example for key in missing})
            raise InputError(f"{entry.full_name} needs {listed(missing, 'and')}, as in {example}")
        offset_typed = any(key == "seed_offset" for key, _ in scheme.given)
        typed = " ".join(str(text).split())
        return scheme if offset_typed or not typed.isprintable() else replace(scheme, typed=typed)

    def _updated(self, texts: dict[str, str]) -> "Scheme":
        parameters = self.parameters
        values = {k: parameters[k].read(v, f"{self.name}'s {k}") for k, v in texts.items()}
        return self.having(**values)

    def having(self, **arguments: Any) -> "Scheme":
        """This scheme with other values, which are trusted, for some arguments."""
        given = dict(self.given) | arguments
        defaults = self._defaults
        kept = tuple((k, given[k]) for k in defaults if given.get(k, defaults[k]) != defaults[k])
        return Scheme(self.entry, self.name, kept)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return _parameters(self.entry)

    @property
    def _defaults(self) -> dict[str, Any]:
        defaults = {key: parameter.default for key, parameter in self.parameters.items()}
        return defaults | (_preset(self.name).arguments if self.name in PRESETS else {})

    @property
    def arguments(self) -> dict[str, Any]:
        """Every argument, defaults included."""
        return self._defaults | dict(self.given)

    @property
    def gain(self) -> float:
        return float(self.arguments["gain"])

    @property
    def seed_offset(self) -> int:
        return int(self.arguments["seed_offset"])

    @property
    def framework(self) -> str:
        return self.entry.framework

    @property
    def layout(self) -> str:
        """The layout in which this scheme's framework stores kernels."""
        return "torch" if self.framework == "torch" else "keras"

    @property
    def formula(self) -> str:
        plain_preset = self.name in PRESETS and all(key in COMMON for key, _ in self.given)
        return PRESETS[self.name].formula if plain_preset else self.entry.formula

    @property
    def note(self) -> str:
        return NOTES[PRESETS[self.name].topic][1] if self.name in PRESETS else self.entry.note

    @property
    def label(self) -> str:
        """Text that parses back to this scheme, but for its seed offset."""
        return self.typed or str(self.having(seed_offset=0))

    @property
    def resolved(self) -> str:
        """The framework's own name for it, with the arguments that are not that name's defaults."""
        full = Scheme(self.entry, self.entry.full_name, ())
        return str(full.having(**self.arguments | {"seed_offset": 0}))

    def __str__(self) -> str:
        return self.typed or syntax.spell(self.name, dict(self.given))

    @property
    def axes(self) -> dict[str, Any]:
        """The axis arguments that were given."""
        return {key: value for key, value in self.given if key in AXIS_ARGUMENTS}

    def fans(self, kernel: Kernel) -> Fans:
        """The fans that this scheme's framework computes."""
        return FANS[self.framework](kernel, self.arguments)

    def recipe(self, kernel: Kernel) -> Recipe:
        """What fills `kernel` and its bias. Raises InputError if this scheme cannot."""
        return _recipe(self, kernel)


@lru_cache(maxsize=512)
def _recipe(scheme: Scheme, kernel: Kernel) -> Recipe:
    arguments = scheme.arguments
    try:
        recipe = scheme.entry.rule(kernel, arguments)
        weights = recipe.weights.scaled(scheme.gain)
        if not (math.isfinite(weights.mean) and math.isfinite(weights.std)):
            raise InputError("its weights are too large for float64")
    except InputError as reason:
        raise InputError(f"{scheme.name} cannot fill a {kernel} kernel: {reason}") from None
    arithmetic = recipe.arithmetic
    if arithmetic and scheme.gain != 1:
        arithmetic = f"{abs(scheme.gain):.4g}·{arithmetic}"
    return Recipe(
        weights if weights.std else Constant(weights.mean + 0.0),
        arithmetic,
        Normal(0.0, arguments["bias_std"]) if arguments["bias_std"] else recipe.bias,
        recipe.scaling,
    )


def _parameters(entry: Entry) -> dict[str, Parameter]:
    return {**entry.parameters, **COMMON} | dict(entry.parameters)


@lru_cache
def _preset(name: str) -> Scheme:
    return Scheme.parse(PRESETS[name].stands_for)


def _look_up(path: str) -> tuple[Entry, str]:
    """Find `he_normal`, `keras.HeNormal` or `torch.nn.init.kaiming_normal_` in the catalogue."""
    *modules, name = map(fold, path.split("."))
    if not modules and name in _PRESETS:
        return _preset(_PRESETS[name]).entry, _PRESETS[name]
    for module in modules:
        if module not in _PREFIXES and module not in _MODULES:
            raise unknown("framework", module, ("keras", "torch", "jax", "flax"))
    named = [_PREFIXES[module] for module in modules if module in _PREFIXES][:1]
    for framework in named or FRAMEWORKS:
        if entry := _ENTRIES[framework].get(name):
            return entry, entry.full_name if named else entry.name
    if name in ("stft", "stftinitializer"):
        raise InputError(
            "keras.STFT is a fixed filter bank, not a random initializer; initx omits it"
        )
    entries = [entry for framework in FRAMEWORKS for entry in FRAMEWORKS[framework]]
    if elsewhere := [found[name].full_name for found in _ENTRIES.values() if name in found]:
        raise InputError(
            f"{named[0]} has no {elsewhere[0].partition('.')[2]}; use {listed(elsewhere)}"
        )
    if named:
        known = [entry.full_name for entry in FRAMEWORKS[named[0]]]
    else:
        known = [*PRESETS, *(entry.name for entry in entries)]
    raise unknown("scheme", path, known, "`initx list` shows them all")


def _bind(call: Call, entry: Entry) -> dict[str, str]:
    """Name the call's arguments, leaving out what pasted framework code has besides."""
    positional = call.positional
    if entry.framework == "torch" and positional[:1] and positional[0][0].isalpha():
        is_number = positional[0].startswith(("sqrt", "math.", "np.", "nan", "inf"))
        positional = positional if is_number else positional[1:]  # the tensor to fill
    keywords = tuple(kv for kv in call.keywords if kv[0] not in _NOT_ABOUT_THE_DISTRIBUTION)
    parameters = _parameters(entry)
    # Only these schemes have `gain` as a positional argument in their framework.
    own = len(entry.parameters) or int(entry.topic in ("orthogonal", "identity"))
    if len(positional) > own:
        raise InputError(
            f"too many unnamed arguments for {entry.full_name}; write key=value for "
            f"{listed(parameters)}"
        )
    return Call(call.name, positional, keywords).bind(entry.full_name, parameters, _SYNONYMS)


def starting_points(framework: str) -> list[Scheme]:
    """A usable scheme for each of a framework's entries; required arguments get an example."""
    schemes = []
    for entry in FRAMEWORKS[framework]:
        bare = framework == "keras" and entry.name != "default"
        examples = {k: p.example for k, p in entry.parameters.items() if p.default is REQUIRED}
        schemes.append(
            Scheme(entry, entry.name if bare else entry.full_name, ()).having(**examples)
        )
    return schemes
