"""Everything that `--init` and `--activation` accept."""

from dataclasses import dataclass
from typing import Any

from ..network.activations import FUNCTIONS
from ..notation import syntax
from ..results.formats import header
from ..schemes.catalogue import COMMON, FRAMEWORKS, PRESETS, PUBLISHED, REQUIRED
from ..schemes.scheme import Scheme, starting_points

_read_framework = syntax.choice(*FRAMEWORKS, pytorch="torch", flax="jax", tf="keras")


@dataclass(frozen=True)
class Catalogue:
    schemes: tuple[Scheme, ...]
    """Presets, the frameworks' entries, then those from papers, with any required argument."""

    def rows(self) -> list[dict[str, Any]]:
        """Schemes and activations in one table, with each one's arguments as text."""
        document = self.to_dict()
        return [
            {"type": group.removesuffix("s")} | row | {"arguments": signature(row["arguments"])}
            for group in ("schemes", "activations")
            for row in document[group]
        ]

    def to_dict(self) -> dict[str, Any]:
        activations = [
            {"name": name, "formula": function.formula, "arguments": dict(function.parameters)}
            for name, function in FUNCTIONS.items()
        ]
        return {
            **header("list"),
            "schemes": [_row(scheme) for scheme in self.schemes],
            "activations": activations,
            "common_arguments": {name: parameter.default for name, parameter in COMMON.items()},
        }


def catalogue(framework: object = None) -> Catalogue:
    """The schemes of all frameworks and the presets, or those of one framework."""
    names = list(FRAMEWORKS) if framework is None else [_read_framework(framework, "framework")]
    presets = [Scheme.parse(name) for name in PRESETS if framework is None]
    published = [Scheme.parse(entry.name) for entry in PUBLISHED if framework is None]
    native = (scheme for name in names for scheme in starting_points(name))
    return Catalogue((*presets, *native, *published))


def _row(scheme: Scheme) -> dict[str, Any]:
    entry, preset = scheme.entry, scheme.name in PRESETS
    name = scheme.name if preset else entry.full_name
    defaults = {key: parameter.default for key, parameter in entry.parameters.items() if not preset}
    return {
        "name": name,
        "framework": scheme.framework if entry.native else None,
        "family": "Preset" if preset else entry.family,
        "formula": scheme.formula,
        "arguments": {key: None if value is REQUIRED else value for key, value in defaults.items()},
        "required": [key for key, value in defaults.items() if value is REQUIRED],
        "aliases": [] if preset else [alias for alias in entry.aliases if alias != entry.name],
        "example": name if preset else scheme.resolved,
        "resolved": scheme.resolved,
        "note": scheme.note,
    }


def signature(arguments: dict[str, Any]) -> str:
    """`mean=0, std=1`; an argument without a default value is only named."""
    return ", ".join(
        key if value is None else syntax.spell("", {key: value}).removeprefix(":")
        for key, value in arguments.items()
    )
