"""A run: per-layer figures and findings for one scheme or model, and never a tensor."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from ..errors import printable
from ..numbers import decades, finite
from .findings import Finding, headline_of, no_error, verdict_of
from .formats import read_as, restored, typed
from .histogram import Histogram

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
PREDICTED = tuple(f"predicted_{key}" for key in BANDED)
_OPTIONAL_FIGURES = (
    *ATTENTION_FIGURES,
    *PREDICTED,
    *(f"{key}_{end}" for key in BANDED for end in ("p05", "p95")),
)

TITLES = {
    "activation_std": "Activation std",
    "gradient_std": "Gradient std",
    "weight_gradient_std": "Weight gradient std",
    "preactivation_std": "Pre-activation std",
    "activation_rms": "Activation RMS",
    "activation_mean": "Activation mean, unsigned",
    "gradient_rms": "Gradient RMS",
    "weight_std": "Weight std",
    "input_variation": "Input variation",
    "dead_fraction": "Dead fraction",
    "saturated_fraction": "Saturated fraction",
    "attention_entropy": "Attention entropy",
    "token_cosine": "Token cosine",
    "update_ratio": "Update ratio",
}
"""Of the figures that can be charted."""
LINEAR = {"dead_fraction", "saturated_fraction", "attention_entropy", "token_cosine"}

Figures = Mapping[str, Array]
"""A value for each layer from 0: inf where the tensor overflowed, nan where none applies."""

Histograms = Mapping[tuple[str, int], Histogram]
"""By tensor and layer."""


def title_of(figure: str) -> str:
    return TITLES[figure] + (" ← right to left" if "gradient" in figure else "")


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
    roles: tuple[str, ...] = field(default=(), repr=False)
    """For each layer of a real model, a label that it shares with its like in other blocks."""
    operations: tuple[str, ...] = field(default=(), repr=False)
    """What each layer of a real model does, such as dense or norm; empty where that is unknown."""
    shapes: tuple[Shape, ...] = field(default=(), repr=False)
    """Of each output of a real model."""
    trunk: tuple[int, ...] = field(default=(), repr=False)
    """The like layers along a real model's most direct way from the input to the output."""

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
        """Without a layer, nothing is known to be stable."""
        return "audited" if self.ok and not self.depth else verdict_of(self.findings)

    @property
    def headline(self) -> str:
        return headline_of(self.verdict, any(x.severity == "warning" for x in self.findings))

    @property
    def activation_decades(self) -> float:
        """The last layer's std over layer 1's."""
        return decades(self.at("activation_std", self.depth), self.at("activation_std", 1))

    @property
    def gradient_decades(self) -> float:
        """Layer 0's std over the last layer's. Token ids have none, so then layer 1's."""
        first = int(bool(self.names) and math.isnan(self.at("gradient_std", 0)))
        return decades(self.at("gradient_std", first), self.at("gradient_std", self.depth))

    def decided(self, tensor: str) -> float:
        """The decades of the worst finding on a pass, or else those from end to end."""
        told = (x.drift.decades for x in self.findings if x.drift and x.drift.of == tensor)
        return next(told, float(getattr(self, f"{tensor}_decades")))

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
        if self.roles:
            columns["role"] = list(self.roles)
        for key, values in self.figures.items():
            columns[key] = [finite(value) for value in values.tolist()]
        if self.shapes:
            columns |= {"operation": list(self.operations), "shape": list(map(list, self.shapes))}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        trials = {"failing_fraction": self.failing_fraction}
        histograms = [
            {"of": tensor, "layer": layer} | counted.to_dict(edges=False)
            for (tensor, layer), counted in self.histograms.items()
        ]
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
            "trials": self.trials,
            **({"trunk": list(self.trunk)} if self.trunk else {}),
            "layers": self.rows(),
            "overflows": {
                key: layers
                for key, values in self.figures.items()
                if (layers := np.flatnonzero(np.isinf(values)).tolist())
            },
            **({"histograms": histograms} if histograms else {}),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], settings: Mapping[str, Any]) -> "Run":
        """The inverse of `to_dict`, given the settings of the run's document."""
        rows, findings = stored["layers"], read_as(tuple[Finding, ...], stored["findings"])
        if not (named := any("name" in row for row in rows)) and len(rows) < 2:
            raise ValueError("a simulation has layers")
        keys = FIGURES + tuple(key for key in _OPTIONAL_FIGURES if key in rows[0])
        figures = {key: read_as(Array, [row[key] for row in rows]) for key in keys}
        overflows = stored.get("overflows")
        if overflows is None:
            overflows = _evident_overflows(figures, findings, named)
        for key, layers in overflows.items():
            if key in figures:
                figures[key][layers] = math.inf
        run = restored(
            cls,
            {"trials": settings.get("trials", 1), **stored, "dtype": settings["dtype"]},
            figures=figures,
            findings=findings,
            histograms={
                (typed(one["of"], str), typed(one["layer"], int)): Histogram.from_dict(one)
                for one in stored.get("histograms", ())
            },
            names=tuple(typed(row["name"], str) for row in rows) if named else (),
            **{
                f"{key}s": tuple(read_as(kind, row[key]) for row in rows)
                for key, kind in (("role", str), ("operation", str), ("shape", Shape))
                if key in rows[0]
            },
        )
        if not all(0 <= (n or 0) < len(rows) for n in (*run.trunk, *(f.layer for f in findings))):
            raise ValueError("there is no such layer")
        return run

    def __str__(self) -> str:
        lines = [printable(f"{self.scheme}: {self.headline}"), *map(str, self.findings)]
        return "\n  ".join(lines)


def _evident_overflows(
    figures: Figures, findings: Iterable[Finding], named: bool
) -> dict[str, list[int]]:
    """For a document without `overflows`, in which an overflow and a missing value are both null.

    A simulated layer always has both stds. A model's may lack one, so only its findings tell.
    """
    overflows: dict[str, list[int]] = {}
    for tensor, code in (("activation", "overflow"), ("gradient", "gradient_overflow")):
        nulls = np.flatnonzero(np.isnan(figures[f"{tensor}_std"])).tolist()
        told = {finding.layer for finding in findings if finding.code == code}
        layers = [layer for layer in nulls if layer in told or not named]
        overflows |= {f"{tensor}_std": layers, f"{tensor}_rms": layers}
    return overflows
