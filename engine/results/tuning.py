"""What `tune` returns: the user's runs, then the recommended one, and the advice."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..errors import printable
from .formats import typed
from .race import Training
from .report import Report

Code = Mapping[str, str | None]
"""By framework; None where it has no equivalent."""

_CODES = {"code": "weights", "first_layer_code": "first layer's weights", "bias_code": "biases"}


@dataclass(frozen=True, eq=False)
class Candidate:
    """Settings that hold, and how they trained."""

    arguments: list[str]
    verdict: str
    training: Training

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"training": self.training.to_dict()}


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Report):
    command: ClassVar[str] = "tune"

    reason: str = ""
    arguments: list[str] = field(default_factory=list)
    """To append to the same options of `initx propagate`. Empty if nothing holds."""
    code: Code | None = None
    bias_code: Code | None = None
    first_layer_code: Code | None = None
    """Where `code` does not serve the first layer."""
    candidates: tuple[Candidate, ...] | None = None
    """What was raced, the smallest change first. None without `--train`, as are the next two."""
    chance: float | None = None
    baseline_accuracy: float | None = None

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        if len(stored["arguments"]) % 2:
            raise ValueError("a flag lacks its value")
        return {"reason": typed(stored["reason"], str)}

    def _own_keys(self) -> dict[str, Any]:
        advice = {"ok": self.ok, "arguments": self.arguments, "reason": self.reason}
        advice |= {key: getattr(self, key) for key in _CODES}
        if self.candidates is None:
            return advice
        marks = {"chance": self.chance, "baseline_accuracy": self.baseline_accuracy}
        return advice | marks | {"candidates": [raced.to_dict() for raced in self.candidates]}

    def _run_keys(self, index: int) -> dict[str, Any]:
        """A run that was raced has its `training`, as in a race."""
        recommended = self.ok and index == len(self.runs) - 1
        wanted = self.arguments if recommended else ["--init", self.runs[index].scheme]
        wanted = wanted[:-2] if wanted[-2] == "--last" else wanted
        found = (raced for raced in self.candidates or () if raced.arguments == wanted)
        return next(({"training": raced.training.to_dict()} for raced in found), {})

    @property
    def ok(self) -> bool:
        """Whether something was found and confirmed."""
        return bool(self.arguments)

    @property
    def scheme(self) -> str | None:
        """The recommended one."""
        return self._options.get("init")

    @property
    def changes(self) -> dict[str, str]:
        """The recommended changes to the network, by option."""
        return {name: v for name, v in self._options.items() if name not in ("init", "last")}

    @property
    def _options(self) -> dict[str, str]:
        pairs = zip(self.arguments[::2], self.arguments[1::2], strict=True)
        return {flag.removeprefix("--").replace("-", "_"): value for flag, value in pairs}

    @property
    def advice(self) -> list[str]:
        arguments = [f"# {' '.join(self.arguments)}"] if self.ok else []
        labelled = (f"# {label}\n{code}" for label, code in self.labelled_code())
        return [self.reason, *arguments, *"\n".join(labelled).splitlines()]

    def labelled_code(self) -> list[tuple[str, str]]:
        """The code that exists, by framework."""
        parts = {part: written for key, part in _CODES.items() if (written := getattr(self, key))}
        return [
            (f"{framework}, {part}" if len(parts) > 1 else framework, code)
            for framework in self.code or ()
            for part, written in parts.items()
            if (code := written.get(framework))
        ]

    def __repr__(self) -> str:
        return "\n".join(map(printable, filter(None, (self.reason, " ".join(self.arguments)))))
