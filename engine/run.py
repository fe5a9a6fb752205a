"""A run: per-layer figures and findings for one scheme or model, and never a tensor."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .arrays import Array
from .errors import printable
from .histogram import Histogram
from .numbers import decades, finite

FIGURES = (
    "activation_mean",
    "activation_std",
    "activation_rms",
    "preactivation_std",
    "gradient_std",
    "gradient_rms",
    "weight_std",
    "weight_gradient_std",
    "dead_fraction",
    "saturated_fraction",
    "input_variation",
)
ATTENTION_FIGURES = ("attention_entropy", "token_cosine")
BANDED = ("activation_std", "gradient_std")

Figures = Mapping[str, Array]
"""A value for each layer from 0: inf where the tensor overflowed, nan where none applies."""

Histograms = Mapping[tuple[str, int], Histogram]
"""By tensor and layer."""

SEVERITIES = ("error", "warning", "note")

_VERDICTS = {
    "dead": {"dead"},
    "symmetric": {"symmetric"},
    "exploding": {"exploding", "gradient_exploding", "overflow", "gradient_overflow"},
    "vanishing": {"vanishing", "gradient_vanishing", "underflow", "gradient_underflow"},
    "collapsed": {"input_collapse", "token_collapse"},
}


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    layer: int | None
    message: str
    name: str | None = None
    """The module or tensor, for a real model."""

    def to_dict(self, named: bool = False) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if named or key != "name"}

    def __str__(self) -> str:
        return printable(f"{self.severity} {self.code}: {self.message}")


def by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))


def in_brief(findings: Iterable[Finding]) -> Iterator[Finding]:
    """For reading one after another: a cause is not told twice in a row."""
    last = ""
    for finding in findings:
        what, _, why = finding.message.partition("; ")
        yield replace(finding, message=f"{what}; same cause") if why and why == last else finding
        last = why


def no_error(findings: Iterable[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)


@dataclass(frozen=True, eq=False)
class Run:
    scheme: str
    resolved: str | None
    seed: int
    dtype: str
    figures: Figures = field(repr=False)
    findings: tuple[Finding, ...] = ()
    histograms: Histograms = field(default_factory=dict, repr=False)
    prediction_note: str | None = None
    """Why the predicted figures are missing, if they are."""
    trials: int = 1
    """How many the figures are the median of; 0 while there is only the prediction."""
    failing_fraction: float | None = None
    names: tuple[str, ...] = field(default=(), repr=False)
    """Each layer's module, for a real model."""

    @property
    def depth(self) -> int:
        return len(self.figures["activation_std"]) - 1

    @property
    def title(self) -> str:
        """The scheme, what it resolved to, and its seed."""
        resolved = f" = {self.resolved}" if self.resolved not in (None, self.scheme) else ""
        return f"{self.scheme}{resolved}, seed {self.seed}"

    @property
    def ok(self) -> bool:
        return no_error(self.findings)

    @property
    def verdict(self) -> str:
        errors = {finding.code for finding in self.findings if finding.severity == "error"}
        if errors:
            return next((word for word, codes in _VERDICTS.items() if errors & codes), "faulty")
        return "drifting" if any(f.code == "drifting" for f in self.findings) else "stable"

    @property
    def activation_decades(self) -> float:
        """The last layer's std over layer 1's."""
        return decades(self.at("activation_std", self.depth), self.at("activation_std", 1))

    @property
    def gradient_decades(self) -> float:
        """Layer 0's std over the last layer's. Token ids have none, so then layer 1's."""
        first = int(bool(self.names) and math.isnan(self.at("gradient_std", 0)))
        return decades(self.at("gradient_std", first), self.at("gradient_std", self.depth))

    def at(self, figure: str, layer: int) -> float:
        """nan where there is no such figure or layer."""
        values = self.figures.get(figure, ())
        return float(values[layer]) if layer < len(values) else math.nan

    def has(self, figure: str) -> bool:
        """Whether the figure applies at any layer."""
        return figure in self.figures and not np.isnan(self.figures[figure]).all()

    def rows(self) -> list[dict[str, Any]]:
        """One flat, JSON-ready row for each layer."""
        columns: dict[str, list[Any]] = {"layer": list(range(self.depth + 1))}
        if self.names:
            columns["name"] = list(self.names)
        for key, values in self.figures.items():
            columns[key] = [finite(value) for value in values.tolist()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        trials = {"failing_fraction": self.failing_fraction}
        return {
            "scheme": self.scheme,
            "resolved": self.resolved,
            "seed": self.seed,
            "verdict": self.verdict,
            "ok": self.ok,
            "activation_decades": finite(self.activation_decades),
            "gradient_decades": finite(self.gradient_decades),
            **({} if self.failing_fraction is None else trials),
            "prediction_note": self.prediction_note,
            "findings": [finding.to_dict(bool(self.names)) for finding in self.findings],
            "layers": self.rows(),
        }

    def __str__(self) -> str:
        lines = [printable(f"{self.scheme}: {self.verdict}"), *map(str, self.findings)]
        return "\n  ".join(lines)
