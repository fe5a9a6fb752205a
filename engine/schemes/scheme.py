"""A scheme: an entry of the catalogue with its arguments, read from the user's text."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ..errors import InputError, listed
from ..kernel import Kernel
from ..notation import syntax
from .catalogue import COMMON, FRAMEWORKS, MAX_SEED, PRESETS, REQUIRED, Argument, Entry
from .distributions import Constant, Normal
from .fans import AXIS_ARGUMENTS, FANS, Fans
from .notes import NOTES, note_on
from .pasted import call_in
from .reading import bind, look_up
from .rules import Recipe

__all__ = ["MAX_SEED", "Scheme", "starting_points"]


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
        typed = syntax.uncommented(text, "scheme")
        call = call_in(typed)
        entry, name = look_up(call.name)
        scheme = cls(entry, name, ())
        scheme = scheme._updated(bind(call, entry, name, scheme.parameters))
        missing = [key for key, value in scheme.arguments.items() if value is REQUIRED]
        if missing:
            example = syntax.spell(name, {key: entry.parameters[key].example for key in missing})
            raise InputError(f"{entry.full_name} needs {listed(missing, 'and')}, as in {example}")
        offset_typed = any(key == "seed_offset" for key, _ in scheme.given)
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
    def parameters(self) -> dict[str, Argument]:
        """The entry's own, in their order, and then the common ones."""
        return {**self.entry.parameters, **COMMON, **self.entry.parameters}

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
    def shaping(self) -> tuple[tuple[str, Any], ...]:
        """The arguments that were given and that bear on the weights' size."""
        incidental = ("bias_std", "seed_offset", "groups", "layer", *AXIS_ARGUMENTS)
        return tuple((key, value) for key, value in self.given if key not in incidental)

    @property
    def note(self) -> str:
        """Where it is used and where it fails. Its own arguments are judged by ReLU."""
        topic = PRESETS[self.name].topic if self.name in PRESETS else self.entry.topic
        shaping = self.shaping
        gain = self.gain * (self.arguments.get("scale", 1) if "orthogonal" in topic else 1)
        for shape in ((64, 64), (3, 64, 64)) if shaping else ():
            with suppress(InputError):  # some schemes fill only a convolution
                return note_on(topic, replace(self, given=shaping).recipe(Kernel(shape)), gain)
        return NOTES[topic][1]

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

    def __reduce__(self) -> tuple[Any, ...]:
        """A scheme is pickled as its text, since its entry holds lambdas."""
        return Scheme.parse, (str(self),)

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


@lru_cache
def _preset(name: str) -> Scheme:
    return Scheme.parse(PRESETS[name].stands_for)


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
