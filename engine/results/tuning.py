"""What `tune` returns: the user's runs, then the recommended one, and the advice."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..errors import printable
from .formats import optional, typed
from .report import Report

Code = Mapping[str, str | None]
"""By framework; None where it has no equivalent."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Report):
    command: ClassVar[str] = "tune"

    reason: str = ""
    arguments: list[str] = field(default_factory=list)
    """To append to the same options of `initx propagate`. Empty if nothing holds."""
    code: Code | None = None
    bias_code: Code | None = None

    @classmethod
    def _own_fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        arguments = [typed(word, str) for word in stored["arguments"]]
        if len(arguments) % 2:
            raise ValueError("a flag lacks its value")
        return {"reason": typed(stored["reason"], str), "arguments": arguments} | {
            key: stored[key] and {name: optional(code, str) for name, code in stored[key].items()}
            for key in ("code", "bias_code")
        }

    def _own_keys(self) -> dict[str, Any]:
        advice = {"ok": self.ok, "arguments": self.arguments, "reason": self.reason}
        return advice | {"code": self.code, "bias_code": self.bias_code}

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
        parts = {"weights": self.code or {}, "biases": self.bias_code or {}}
        return [
            (f"{framework}, {part}" if parts["biases"] else framework, code)
            for framework in parts["weights"]
            for part, written in parts.items()
            if (code := written.get(framework))
        ]

    def __repr__(self) -> str:
        return "\n".join(map(printable, filter(None, (self.reason, " ".join(self.arguments)))))
