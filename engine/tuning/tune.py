"""Recommends the smallest change that holds or, given a race's rules, the smallest that trains."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..diagnosis.suspects import unscaled_input
from ..errors import listed
from ..experiments.experiment import DEFAULT_SCHEMES, Experiment
from ..experiments.options import MAX_TRIALS
from ..frameworks.code import bias_snippets, snippets
from ..names import spoken
from ..numbers import percent
from ..results.tuning import Candidate, Tuning
from ..schemes.scheme import Scheme
from ..simulation.propagate import Progress, propagate
from ..theory.blur import blur_warning
from ..training.memory import budget
from ..training.rules import RaceRules
from .confirmation import FAILING, Confirmation, holding, simulated
from .proposals import Proposal, proposals
from .racing import Entrant, raced, winner

_NAMES = {"he_normal": "He's", "lecun_normal": "LeCun's"}


def tune(
    experiment: Experiment, progress: Progress = lambda share: None, rules: RaceRules | None = None
) -> Tuning:
    """Never recommends what it has not confirmed. `progress` starts anew with each proposal."""
    if rules:
        experiment = rules.fitted(experiment)
        budget(experiment, rules), rules.task(experiment)  # each refuses before any work
    before = propagate(experiment, progress=progress)
    # Each simulation gets seeds that neither the user's run nor an earlier proposal has seen.
    offset = max(scheme.seed_offset for scheme in experiment.schemes)
    seeds = itertools.count(experiment.seed + offset + MAX_TRIALS, MAX_TRIALS)
    result = Tuning(before.experiment, before.runs, before.notes)
    unscaled = unscaled_input(before.runs[0].figures)
    first = f" {unscaled.reason} {unscaled.remedy} Then tune again." if unscaled else ""

    if rules:
        result, chosen = _by_training(result, experiment, rules, seeds, progress)
    else:
        ladder = proposals(experiment, lambda: progress(0))
        if chosen := next(holding(experiment, ladder, seeds, progress), None):
            result = replace(result, reason=_why_it_holds(experiment, chosen))
    if not chosen:
        return replace(result, reason=(result.reason or _nothing_holds(experiment)) + first)
    if chosen.proposal.changes:
        result = replace(result, reason=result.reason + first)
    return _recommending(result, experiment, chosen)


def _by_training(
    result: Tuning,
    experiment: Experiment,
    rules: RaceRules,
    seeds: Iterator[int],
    progress: Progress,
) -> tuple[Tuning, Confirmation | None]:
    """The user's own schemes come first, since they are no change at all."""
    own = list(dict.fromkeys(Scheme.parse(run.scheme) for run in result.runs if run.ok))
    ladder = proposals(experiment, lambda: progress(0), training=True)
    others = (proposal for proposal in ladder if proposal.changes or proposal.scheme not in own)
    confirmations = itertools.chain(
        (simulated(experiment, Proposal(scheme), seeds, progress) for scheme in own),
        holding(experiment, others, seeds, progress),
    )
    entrants = raced(experiment, rules, confirmations, seeds, progress)
    if not entrants:
        return replace(result, candidates=()), None

    best = winner(entrants)
    race = (best or entrants[0]).race
    result = replace(
        result,
        experiment=result.experiment | {key: race.experiment[key] for key in rules.to_dict()},
        notes=tuple(dict.fromkeys(result.notes + race.notes)),
        candidates=tuple(
            Candidate(
                e.confirmation.proposal.arguments, e.confirmation.runs[1.0].verdict, e.training
            )
            for e in entrants
        ),
        chance=race.chance,
        baseline_accuracy=race.baseline_accuracy,
    )
    if not best:
        if not (held := [entrant for entrant in entrants if entrant.confirmation.holds]):
            return result, None
        most = max(entrant.training.accuracy for entrant in held)
        reason = (
            f"Nothing trains: the best of the settings that hold reaches {percent(most)}, where "
            f"the baseline is {percent(race.baseline_accuracy)}. Give it more --steps, make "
            "it wider or shallower, or change the activation."
        )
        return replace(result, reason=reason), None
    unchanged = best.confirmation.proposal in map(Proposal, own)
    return replace(result, reason=_why_it_trains(best, unchanged)), best.confirmation


def _recommending(result: Tuning, experiment: Experiment, chosen: Confirmation) -> Tuning:
    scheme, network = chosen.proposal.scheme, chosen.proposal.applied_to(experiment).network
    inherited = result.experiment["init"] != list(DEFAULT_SCHEMES)
    code = snippets(scheme, network.inner_kernel)
    first = snippets(scheme, network.kernels[0])
    return replace(
        result,
        runs=(*result.runs, chosen.runs[1.0]),
        arguments=[*chosen.proposal.arguments, *["--last", "1"] * inherited],
        code=code,
        first_layer_code=None if first == code else first,
        bias_code=bias_snippets(scheme, network.inner_kernel) or None,
    )


def _nothing_holds(experiment: Experiment) -> str:
    return (
        f"Nothing holds: no gain, bias, norm or residual scale that this network allows keeps "
        f"both passes within 2 decades on {1 - FAILING:.0%} of seeds at width "
        f"{min(experiment.network.widths[1:])}. Make it wider or shallower, or change the "
        "activation."
    )


def _why_it_holds(experiment: Experiment, chosen: Confirmation) -> str:
    proposal, activation = chosen.proposal, experiment.network.activation.name
    scheme = proposal.scheme
    weights = f"{_NAMES.get(scheme.name, scheme.name)} weights"
    weights += f" at gain {scheme.gain:g}" if scheme.gain != 1 else ""
    extras = proposal.arguments[2:]
    if bias_std := scheme.arguments["bias_std"]:
        extras.append(f"a bias std of {bias_std:g}")
    lead = f"With {weights}, {activation} holds"
    if extras:
        lead = (
            f"No gain alone is robust for {activation} in this network. "
            f"With {' '.join(extras)} and {weights}, it holds"
        )
    return f"{lead}: {_evidence(chosen)}{_doubt(proposal.applied_to(experiment), chosen)}"


def _doubt(tuned: Experiment, chosen: Confirmation) -> str:
    """Where theory expects that a start which holds will still be slow to learn."""
    network, (scheme,) = tuned.network, tuned.schemes
    doubt = blur_warning(tuned, scheme, chosen.runs[1.0])
    # Independent weights leave the Jacobian a rank of at most width / (1 + depth).
    deep = network.residual == "none" and network.depth >= max(network.widths)
    if deep and not doubt and scheme.entry.topic != "orthogonal":
        doubt = "at this depth the gradient passes along few directions"
    pointer = "so it may learn slowly; add --train to choose by training."
    return doubt and f" But theory says that {doubt}, {pointer}"


def _why_it_trains(best: Entrant, unchanged: bool) -> str:
    training, race = best.training, best.race
    what = spoken(" ".join(best.confirmation.proposal.arguments[1:]))
    lead = f"{what} is the smallest change that trains"
    if unchanged:
        lead = f"{what} trains as it is"
    elif best.lead < 0:
        lead = f"{what} trains best, though with little to spare"
    count = len(training.accuracies)
    seeds = f"at least {percent(min(training.accuracies))} on {count} fresh seeds"
    return (
        f"{lead}: it reaches {seeds if count > 1 else percent(training.accuracy)}, where the "
        f"baseline is {percent(race.baseline_accuracy)}. It also holds: "
        + _evidence(best.confirmation)
    )


def _evidence(chosen: Confirmation) -> str:
    seeds = sum(run.trials for run in chosen.runs.values())
    warnings = {f.code for f in chosen.runs[1.0].findings if f.severity == "warning"}
    remains = f" It still warns of {listed(sorted(warnings), 'and')}." if warnings else ""
    return (
        f"on {seeds} fresh seeds, with the input scaled by 0.5, 1 and 2, the worst median "
        f"drift is {chosen.drift:.2f} decades, and {chosen.failing:.0%} of the seeds fail."
        + remains
    )
