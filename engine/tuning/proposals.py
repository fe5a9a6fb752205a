"""Settings worth simulating, the smallest change first."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array
from ..diagnosis.decades import ERROR_DECADES, WARNING_DECADES
from ..errors import InputError
from ..experiments.experiment import Experiment
from ..experiments.options import OPTIONS
from ..machine import TooLargeError
from ..schemes.scheme import Scheme
from ..simulation.propagate import propagate
from ..theory.predict import NoTheoryError, predict
from ..training.remedies import isometric_start

INPUT_SCALES = (0.5, 1.0, 2.0)
BIAS_STDS = (1.0, 0.5, 2.0)

_LEVEL_DECADES = 0.15  # less drift than this is no better, so the usual gain wins the tie
_NEAR_HE = 0.1
_GRID = 33
_GRID_REACH = 32  # the first grid spans the usual gain times and over this


@dataclass(frozen=True)
class Proposal:
    scheme: Scheme
    changes: dict[str, str] = field(default_factory=dict)
    """To the network's options."""
    drift: float = 0.0
    """The worst that is expected, in decades."""

    @property
    def arguments(self) -> list[str]:
        changes = (word for name, v in self.changes.items() for word in (OPTIONS[name].flag, v))
        return ["--init", str(self.scheme), *changes]

    def applied_to(self, experiment: Experiment) -> Experiment:
        return experiment.comparing([]).changed(**self.changes).comparing([self.scheme])


def with_gain(scheme: Scheme, gain: float, depth: int) -> Scheme:
    """The gain is rounded to the digits that matter: its error compounds with the depth."""
    return scheme.having(gain=float(f"{gain:.{2 + math.ceil(math.log10(max(depth, 11)))}g}"))


def proposals(
    experiment: Experiment, step: Callable[[], None], training: bool = False
) -> Iterator[Proposal]:
    """Worked out one at a time, since the first usually holds.

    For `training` they include a start that keeps every direction, which needs no bias.
    """
    orthogonal = Scheme.parse("orthogonal")
    base = orthogonal if experiment.schemes[0].entry.topic == "orthogonal" else None
    base = base or Scheme.parse("lecun_normal")

    def best(scheme: Scheme, **changes: str) -> Proposal:
        try:
            changed = Proposal(scheme, changes).applied_to(experiment)
        except TooLargeError:  # it might well hold, so it must not count as tried
            raise
        except InputError:  # such as a layer norm over one unit
            return Proposal(scheme, changes, math.inf)
        return replace(_best_gain(changed, step), changes=changes)

    def ladder() -> Iterator[Proposal]:
        plain = best(base)
        if plain.drift <= WARNING_DECADES:
            yield plain
        if training and (start := isometric_start(experiment.network)):
            yield Proposal(start)
        biased = [best(base.having(bias_std=std)) for std in BIAS_STDS if _takes_bias(experiment)]
        yield from (proposal for proposal in biased if proposal.drift <= WARNING_DECADES)
        if plain.drift > WARNING_DECADES:
            yield plain
        yield from (proposal for proposal in biased if proposal.drift > WARNING_DECADES)
        if base != orthogonal and plain.drift <= ERROR_DECADES:
            yield best(orthogonal)  # it scatters less at a narrow width
        if training and experiment.input and not biased:  # the data may need one all the same
            yield best(base.having(bias_std=min(BIAS_STDS)))
        yield from (best(base, **changes) for changes in _rebuilds(experiment))

    return (proposal for proposal in ladder() if proposal.drift <= ERROR_DECADES)


def _takes_bias(experiment: Experiment) -> bool:
    """A bias holds the signal at a size where the activation's slope is right. It is no help where
    the slope is the same at every size, or where a norm or a skip connection sets the size."""
    network = experiment.network
    return network.norm == network.residual == "none" and not network.activation.profile.homogeneous


def _rebuilds(experiment: Experiment) -> Iterator[dict[str, str]]:
    """Changes to the network. What the user has set to none stays so."""
    network, barred = experiment.network, {k for k, v in experiment.given.items() if v == "none"}
    if network.norm == "none" and "norm" not in barred:
        yield {"norm": "layer"}
    if network.residual in ("none", "plain") and "residual" not in barred:
        yield {"residual": "scaled"}
    if network.norm == "batch" or (network.norm != "none" and network.norm_position == "post"):
        yield {"norm": "layer", "norm_position": "pre"}
    if network.residual in ("plain", "scaled"):
        yield {"residual": "zero"}


def _best_gain(experiment: Experiment, step: Callable[[], None]) -> Proposal:
    """The gain with the least drift over both passes and the input scales."""
    network, (scheme,) = experiment.network, experiment.schemes
    usual = network.activation.profile.gain * math.sqrt(1 - network.dropout)

    def choose(gains: Array, drifts: Array) -> tuple[float, float]:
        index = np.argmin(np.maximum(drifts, _LEVEL_DECADES) + 0.01 * np.abs(np.log(gains / usual)))
        return float(gains[index]), float(drifts[index])

    # Behind a norm and without a skip connection, the weights' size makes no difference.
    matters = network.norm == "none" or network.residual != "none"
    gain, reach = usual, float(_GRID_REACH)
    try:
        while True:
            gains = gain * reach ** np.linspace(-1, 1, _GRID) if matters else np.array([usual])
            gain, drift = choose(gains, _predicted_drifts(experiment, gains, step))
            reach **= 2 / (_GRID - 1)
            if not matters or network.depth * math.log10(reach) < 0.02:
                break
    except NoTheoryError:
        gains = usual / 2.0 ** np.arange(5 if matters else 1)
        gain, drift = choose(gains, _simulated_drifts(experiment, gains, step))
    if scheme.name == "lecun_normal" and abs(gain / math.sqrt(2) - 1) < _NEAR_HE:
        he = Scheme.parse("he_normal").having(bias_std=scheme.arguments["bias_std"])
        scheme, gain = he, gain / math.sqrt(2)
    return Proposal(with_gain(scheme, gain, network.depth), drift=drift)


def _predicted_drifts(experiment: Experiment, gains: Array, step: Callable[[], None]) -> Array:
    cases = np.repeat(gains, len(INPUT_SCALES)), np.tile(INPUT_SCALES, len(gains))
    drifts = _objective(experiment, *predict(experiment, experiment.schemes[0], *cases, step=step))
    return np.asarray(drifts.reshape(len(gains), -1).max(1))


def _simulated_drifts(experiment: Experiment, gains: Array, step: Callable[[], None]) -> Array:
    """One seed stands in for the theory. A gain with any error is out."""
    schemes = [experiment.schemes[0].having(gain=gain) for gain in gains.tolist()]
    drifts = []
    for scale in INPUT_SCALES:
        scaled = replace(experiment, trials=1, input_scale=experiment.input_scale * scale)
        runs = propagate(scaled.comparing(schemes), progress=lambda share: step()).runs
        stds = ([run.figures[key] for run in runs] for key in ("activation_std", "gradient_std"))
        drift = _objective(experiment, *map(np.transpose, stds))
        drifts.append(np.where([run.ok for run in runs], drift, math.inf))
    return np.asarray(np.max(drifts, axis=0))


def _objective(experiment: Experiment, activation_std: Array, gradient_std: Array) -> Array:
    """The drift from layer 1, as long as that from the input stays within a decade of it.

    What the first layer does to the input's scale happens once, and so does what its shape does to
    the input's gradient. A gain that fought either would pay for that at every layer. A later
    change of width spreads the gradient over other units, so the gradient counts by its norm.
    """
    network = experiment.network
    kernel = network.kernel
    gradient_std = gradient_std * np.sqrt(np.divide(network.widths, network.width))[:, None]
    if kernel.inputs != kernel.outputs:
        gradient_std = gradient_std[1:]
    compounding = worst_drift(activation_std[1:], gradient_std)
    return np.asarray(np.maximum(compounding, worst_drift(activation_std, gradient_std) - 1))


@np.errstate(all="ignore")
def worst_drift(activation_std: Array, gradient_std: Array) -> Array:
    """In decades, for stds by layer and then by case. A lost std counts as 1000."""
    forward, backward = np.log10(activation_std), np.log10(gradient_std)
    drift = np.maximum(np.abs(forward - forward[0]).max(0), np.abs(backward - backward[-1]).max(0))
    return np.asarray(np.nan_to_num(drift, nan=1000, posinf=1000))
