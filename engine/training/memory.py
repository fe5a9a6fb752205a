"""How a race is to use the memory and the cores, worked out before anything is allocated."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .. import machine
from ..experiments.experiment import Experiment
from ..experiments.memory import PROCESS_BYTES, room_for, tensor_values, window_values
from ..network.architecture import kernels_in
from ..network.precision import FORMATS
from ..numbers import megabytes
from .geometry import PROBES
from .optimizers import OPTIMIZERS
from .rules import RaceRules
from .spiral import PIECE

_SMALL_LAYER_BYTES = 200e3  # past this, a layer's arithmetic outweighs its numpy calls
_COPIES = 8
_LONG_LAYER_STEPS = 8000  # a shorter race is over before another process has started
_SENT_BYTES = 20e6  # more data than this is not worth sending to another process
_OPERATION_BYTES = 3000  # a layer's closures and views
_LOSS_BYTES = 80  # a step's loss as JSON


@dataclass(frozen=True)
class RaceBudget:
    copies: int
    """Attempts that share their numpy calls."""
    workers: int
    """Groups of such attempts that run side by side."""
    processes: int
    """How many of those do so in a process of their own."""
    bytes: float


def budget(experiment: Experiment, rules: RaceRules) -> RaceBudget:
    """Raises TooLargeError, with the estimate and what to reduce, if it cannot fit."""
    network, batch = experiment.network, experiment.batch
    format = FORMATS[experiment.dtype]
    itemsize = np.dtype(format.arithmetic).itemsize
    counts = Counter(map(id, network.layers))
    layers = [(layer, counts[id(layer)]) for layer in network.distinct_layers]
    matrices = [(k.size + k.outputs, n) for layer, n in layers for k in kernels_in(layer)]
    matrices.append((network.widths[-1] * rules.classes, 1))
    tensors = [(itemsize * tensor_values(network, batch, layer), n) for layer, n in layers]
    weights, largest = itemsize * sum(size * n for size, n in matrices), max(tensors)[0]

    # The parameters, their gradients and the optimizer's state; rounding takes three copies more.
    moments = max(OPTIMIZERS[name].moments for name in rules.rates)
    state = weights * (2 + moments + (3 if format.rounds else 0))
    tape = sum(size * n for size, n in tensors) + 4 * (largest + itemsize * batch * rules.classes)
    tape += itemsize * window_values(network, batch) if network.kernel.window else 0
    tape += 4 * largest * PIECE // batch if rules.spiral else 0
    example = 8 * math.prod(experiment.input_shape[1:])
    passing = 40 * max(matrices)[0] + example * (3 * batch + 6 * PROBES)
    attempts = sum(map(len, rules.rates.values())) * len(experiment.schemes)
    losses = rules.steps * attempts * (_LOSS_BYTES + 8 * experiment.trials)
    shared: float = losses + (example * rules.classes if not experiment.input else 0)

    small = largest + itemsize * max(matrices)[0] < _SMALL_LAYER_BYTES
    together = min(_COPIES, max(map(len, rules.rates.values()))) if small else 1
    starts = len(experiment.schemes) * experiment.trials
    groups = starts * sum(math.ceil(len(rates) / together) for rates in rules.rates.values())
    sent = example * rules.classes if experiment.input is None else experiment.input.rows.nbytes
    long = groups * rules.steps * sum(n for _, n in matrices) > _LONG_LAYER_STEPS
    apart = small and long and sent < _SENT_BYTES
    choices = [(together, workers) for workers in range(min(machine.cores(), groups + 1), 0, -1)]
    for copies, workers in (*choices, (1, 1)):
        # Dropping a diverged copy holds the others' state twice for a moment.
        group = copies * (state + tape) + (copies - 1) * 2 * weights
        total = workers * (group + passing + network.depth * _OPERATION_BYTES) + shared
        processes = workers - 1 if apart else 0
        total += processes * (PROCESS_BYTES + 4 * sent)
        if total <= (room := room_for(workers, crowded=workers * copies > 1)):
            return RaceBudget(copies, workers, processes, total)

    shares = {
        "the width or the depth": state,
        "the batch or the depth": tape + passing,
        "the steps or the trials": losses,
        "the classes": shared - losses,
    }
    raise machine.TooLargeError(
        f"training needs about {megabytes(total)} of memory with the optimizer's state, past the "
        f"limit of {megabytes(max(room, 0))} here; reduce {max(shares, key=shares.__getitem__)}"
    )
