"""Simulates proposals on fresh seeds until one holds."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..diagnosis.case import input_advice
from ..errors import listed
from ..experiments.experiment import DEFAULT_SCHEMES, Experiment
from ..experiments.options import MAX_TRIALS, OPTIONS
from ..frameworks.code import bias_snippets, snippets
from ..results.run import Run
from ..results.tuning import Tuning
from ..simulation.propagate import Progress, propagate
from .proposals import INPUT_SCALES, Proposal, proposals, with_gain, worst_drift

SEEDS = 12
"""For each input scale."""
WIDE_SEEDS = 4
"""From a width of 256, where seeds agree closely and each is slow."""
FAILING = 0.1
"""The share of seeds that may fail."""


@dataclass(frozen=True)
class _Trials:
    """A proposal's runs at each input scale, as far as the first that failed."""

    runs: dict[float, Run]

    @property
    def failing(self) -> float:
        return sum(run.failing_fraction or 0 for run in self.runs.values()) / len(INPUT_SCALES)

    @property
    def hold(self) -> bool:
        return self.failing <= FAILING and all(run.ok for run in self.runs.values())

    @property
    def drift(self) -> float:
        figures = [run.figures for run in self.runs.values()]
        return max(float(worst_drift(f["activation_std"], f["gradient_std"])) for f in figures)


def tune(experiment: Experiment, progress: Progress = lambda share: None) -> Tuning:
    """Never recommends what it has not confirmed. `progress` starts anew with each proposal."""
    before = propagate(experiment, progress=progress)
    # Each simulation gets seeds that neither the user's run nor an earlier proposal has seen.
    offset = max(scheme.seed_offset for scheme in experiment.schemes)
    seeds = itertools.count(experiment.seed + offset + MAX_TRIALS, MAX_TRIALS)
    result = Tuning(before.experiment, before.runs, before.notes)
    advice = input_advice(before.runs[0].figures)
    first = advice and f" But first, {advice}, and tune again."

    def attempts(proposal: Proposal) -> Iterator[tuple[Proposal, _Trials]]:
        trials = _simulate(proposal.applied_to(experiment), seeds, progress)
        yield proposal, trials
        if corrected := _corrected(proposal, trials.runs[1.0], experiment):
            yield corrected, _simulate(corrected.applied_to(experiment), seeds, progress)

    for proposed in proposals(experiment, lambda: progress(0)):
        for proposal, trials in attempts(proposed):
            if trials.hold:
                reason = _reason(experiment, proposal, trials) + first * bool(proposal.changes)
                runs = (*before.runs, trials.runs[1.0])
                return _recommending(
                    replace(result, runs=runs, reason=reason), experiment, proposal
                )
    reason = (
        f"Nothing holds: no gain, bias, norm or residual scale that this network allows keeps "
        f"both passes within 2 decades on {1 - FAILING:.0%} of seeds at width "
        f"{experiment.network.width}. Make it wider or shallower, or change the activation."
    )
    return replace(result, reason=reason + first)


def _recommending(result: Tuning, experiment: Experiment, proposal: Proposal) -> Tuning:
    scheme, kernel = proposal.scheme, proposal.applied_to(experiment).network.inner_kernel
    inherited = result.experiment["init"] != list(DEFAULT_SCHEMES)
    changes = [word for name, v in proposal.changes.items() for word in (OPTIONS[name].flag, v)]
    return replace(
        result,
        arguments=["--init", str(scheme), *changes, *["--last", "1"] * inherited],
        code=snippets(scheme, kernel),
        bias_code=bias_snippets(scheme, kernel) or None,
    )


def _simulate(experiment: Experiment, seeds: Iterator[int], progress: Progress) -> _Trials:
    count = max(experiment.trials, SEEDS if experiment.network.width < 256 else WIDE_SEEDS)
    trials = _Trials({})

    def advance(share: float) -> None:
        progress((len(trials.runs) + share) / len(INPUT_SCALES))

    for scale in sorted(INPUT_SCALES, key=lambda scale: scale != 1):
        scaled = replace(
            experiment, trials=count, seed=next(seeds), input_scale=experiment.input_scale * scale
        )
        (trials.runs[scale],) = propagate(scaled, progress=advance).runs
        if not trials.hold:
            break
    return trials


def _corrected(proposal: Proposal, run: Run, experiment: Experiment) -> Proposal | None:
    """In a narrow stack the median seed sinks below the theory, and a little more gain lifts it."""
    network = experiment.network
    sunk = (run.activation_decades + run.gradient_decades) / 2
    plain = network.norm == network.residual == "none" and not proposal.changes
    if not (plain and math.isfinite(sunk) and sunk < -0.3):
        return None
    gain = proposal.scheme.gain * 10 ** (-sunk / network.depth)
    return replace(proposal, scheme=with_gain(proposal.scheme, gain, network.depth))


def _reason(experiment: Experiment, proposal: Proposal, trials: _Trials) -> str:
    scheme, activation = proposal.scheme, experiment.network.activation.name
    weights = f"gain {scheme.gain:g} times LeCun's"
    if scheme.name == "orthogonal":
        weights = f"orthogonal weights at gain {scheme.gain:g}"
    extras = [f"{OPTIONS[name].flag} {value}" for name, value in proposal.changes.items()]
    if bias_std := scheme.arguments["bias_std"]:
        extras.append(f"a bias std of {bias_std:g}")
    lead = f"With {weights}, {activation} holds"
    if extras:
        lead = (
            f"No gain alone is robust for {activation} in this network. "
            f"With {' '.join(extras)} and {weights}, it holds"
        )
    seeds = sum(run.trials for run in trials.runs.values())
    warnings = {f.code for f in trials.runs[1.0].findings if f.severity == "warning"}
    remains = f" It still warns of {listed(sorted(warnings), 'and')}." if warnings else ""
    return (
        f"{lead}: on {seeds} fresh seeds, with the input scaled by 0.5, 1 and 2, the worst median "
        f"drift is {trials.drift:.2f} decades, and {trials.failing:.0%} of the seeds fail."
        + remains
    )
