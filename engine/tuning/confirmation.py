"""Simulates a proposal on fresh seeds, to see whether it holds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..experiments.experiment import Experiment
from ..results.run import Run
from ..simulation.propagate import Progress, propagate
from .proposals import INPUT_SCALES, Proposal, with_gain, worst_drift

SEEDS = 12
"""For each input scale."""
WIDE_SEEDS = 4
"""From a width of 256, where seeds agree closely and each is slow."""
FAILING = 0.1
"""The share of seeds that may fail."""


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
    narrow = min(experiment.network.widths[1:]) < 256
    count = max(experiment.trials, SEEDS if narrow else WIDE_SEEDS)
    confirmation = Confirmation(proposal, {})

    def advance(share: float) -> None:
        progress((len(confirmation.runs) + share) / len(INPUT_SCALES))

    for scale in sorted(INPUT_SCALES, key=lambda scale: scale != 1):
        scaled = replace(
            experiment, trials=count, seed=next(seeds), input_scale=experiment.input_scale * scale
        )
        (confirmation.runs[scale],) = propagate(scaled, progress=advance).runs
        if not confirmation.holds:
            break
    return confirmation


def _corrected(failed: Confirmation, experiment: Experiment) -> Proposal | None:
    """In a narrow stack the median seed sinks below the theory, and a little more gain lifts it."""
    network, proposal, run = experiment.network, failed.proposal, failed.runs[1.0]
    sunk = (run.activation_decades + run.gradient_decades) / 2
    plain = network.norm == network.residual == "none" and not proposal.changes
    if not (plain and math.isfinite(sunk) and sunk < -0.3):
        return None
    gain = proposal.scheme.gain * 10 ** (-sunk / network.depth)
    return replace(proposal, scheme=with_gain(proposal.scheme, gain, network.depth))
