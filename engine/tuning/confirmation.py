"""Simulates a proposal on fresh seeds, to see whether it holds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..diagnosis.decades import ERROR_DECADES
from ..experiments.experiment import Experiment
from ..results.run import BANDED, Run
from ..simulation.propagate import Progress, propagate
from .proposals import INPUT_SCALES, Proposal, with_gain, worst_drift

SEEDS = 12
"""For each input scale."""
WIDE = 256
WIDE_SEEDS = 4
"""From that width on, where seeds agree closely and each is slow."""
FAILING = 0.1
"""The share of seeds that may fail."""

_SIZES = ("activation_rms", "gradient_rms", "weight_std", "preactivation_std")


@dataclass(frozen=True)
class Confirmation:
    """A proposal's runs at each input scale, as far as the first that failed."""

    proposal: Proposal
    runs: dict[float, Run]

    @property
    def failing(self) -> float:
        return sum(run.failing_fraction or 0 for run in self.runs.values()) / len(INPUT_SCALES)

    @property
    def holds(self) -> bool:
        return self.failing <= FAILING and all(run.ok for run in self.runs.values())

    @property
    def drift(self) -> float:
        figures = [run.figures for run in self.runs.values()]
        return max(float(worst_drift(f["activation_std"], f["gradient_std"])) for f in figures)


def holding(
    experiment: Experiment, proposals: Iterable[Proposal], seeds: Iterator[int], progress: Progress
) -> Iterator[Confirmation]:
    """The proposals that hold, as they are or with a little more gain."""
    for proposal in proposals:
        confirmation = simulated(experiment, proposal, seeds, progress)
        if not confirmation.holds and (corrected := _corrected(confirmation, experiment)):
            confirmation = simulated(experiment, corrected, seeds, progress)
        if confirmation.holds:
            yield confirmation


def simulated(
    experiment: Experiment, proposal: Proposal, seeds: Iterator[int], progress: Progress
) -> Confirmation:
    experiment = proposal.applied_to(experiment)
    network = experiment.network
    narrowest, few = min(network.widths[1:]), max(experiment.trials, WIDE_SEEDS)
    counts = [few if narrowest >= WIDE else max(few, SEEDS)]
    if few < counts[0] and narrowest * network.kernel.receptive_field >= WIDE:
        counts.insert(0, few)  # a convolution sums as many inputs, so its seeds often agree as well
    confirmation = Confirmation(proposal, {})

    def advance(share: float) -> None:
        progress((len(confirmation.runs) + share) / len(INPUT_SCALES))

    for scale in sorted(INPUT_SCALES, key=lambda scale: scale != 1):
        scaled = replace(experiment, input_scale=experiment.input_scale * scale)
        while True:
            trials = replace(scaled, trials=counts[0], seed=next(seeds))
            (run,) = propagate(trials, progress=advance).runs
            if len(counts) == 1 or _is_clear(run):
                break
            del counts[0]
        confirmation.runs[scale] = run
        if not confirmation.holds:
            break
        if experiment.dtype == "float64" and _suits_float32(run):
            # Only the first run is reported, and a verdict needs no more digits than these.
            experiment = replace(experiment, dtype="float32")
    return confirmation


def _suits_float32(run: Run) -> bool:
    """Whether every tensor is so far inside float32's range that even its squares are."""
    sizes = np.array([run.figures[key] for key in _SIZES])
    return bool(np.all((sizes == 0) | np.isnan(sizes) | ((sizes > 1e-12) & (sizes < 1e12))))


@np.errstate(all="ignore")
def _is_clear(run: Run) -> bool:
    """Whether a few seeds settle it: all fail, or none does and the worst of them could drift
    further by their whole spread without an error."""
    if run.failing_fraction:
        return run.failing_fraction == 1
    low, high = ([run.figures[f"{key}_{end}"] for key in BANDED] for end in ("p05", "p95"))
    drifts = float(worst_drift(*low)), float(worst_drift(*high))
    spread = float(np.log10(np.divide(high, low)).max())
    return max(drifts) + spread < ERROR_DECADES


def _corrected(failed: Confirmation, experiment: Experiment) -> Proposal | None:
    """In a narrow stack the median seed sinks below the theory, and a little more gain lifts it."""
    network, proposal, run = experiment.network, failed.proposal, failed.runs[1.0]
    sunk = (run.activation_decades + run.gradient_decades) / 2
    plain = network.norm == network.residual == "none" and not proposal.changes
    if not (plain and math.isfinite(sunk) and sunk < -0.3):
        return None
    gain = proposal.scheme.gain * 10 ** (-sunk / network.depth)
    return replace(proposal, scheme=with_gain(proposal.scheme, gain, network.depth))
