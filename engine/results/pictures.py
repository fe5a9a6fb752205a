"""Runs as the panels of a picture."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..figures.panels import LinePanel, PanelLine
from .run import BANDED, Figures, Run

_TITLES = {"activation_std": "Activation std", "gradient_std": "Gradient std"}


def run_panels(runs: Sequence[Run]) -> list[LinePanel]:
    """Both passes of simulated runs. With trials, each has its band and its prediction."""

    def lines(key: str) -> Iterator[PanelLine]:
        for colour, run in enumerate(runs):
            figures, layers = run.figures, range(run.depth + 1)
            band = (figures[f"{key}_p05"], figures[f"{key}_p95"]) if run.has(f"{key}_p05") else None
            yield PanelLine(f"{run.scheme}: {run.verdict}", colour, layers, figures[key], band)
        for colour, run in enumerate(runs):
            if run.trials > 1 and run.has(f"predicted_{key}"):
                predicted = run.figures[f"predicted_{key}"]
                yield PanelLine("theory", colour, range(run.depth + 1), predicted, kind="expected")

    spread = ", median and 5–95% of seeds" * any(run.trials > 1 for run in runs)
    return [LinePanel(_TITLES[key] + spread, "layer", list(lines(key))) for key in BANDED]


def model_panels(run: Run, fixed: Figures) -> list[LinePanel]:
    """Both passes along a model's trunk, and the same layers after the fix if there is one."""
    trunk = sorted(set(run.trunk))
    layers = np.array(trunk if len(trunk) > 1 else range(run.depth + 1))
    span = f"layer, from {run.names[layers[0]]} to {run.names[layers[-1]]}"
    states = {f"as it is: {run.verdict}": (4, run.figures), "with the fix": (0, fixed)}
    return [
        LinePanel(
            _TITLES[key] + " along the trunk" * (len(trunk) > 1),
            span if len(span) < 56 else "layer",
            [
                PanelLine(label, colour, layers, figures[key][layers])
                for label, (colour, figures) in states.items()
                if len(figures.get(key, ())) == run.depth + 1
            ],
        )
        for key in BANDED
    ]
